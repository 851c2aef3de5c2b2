"""Exported C as firmware takes it: named, beside other models, from C++, on AVR, on a set stack."""

import re
from dataclasses import replace

import numpy as np
import pytest
from circuits import random_classifier
from firmware import STRICT, Compiled, emulated, run
from version_1.write import FOLDER, PROBES
from version_2.write import FOLDER as NEWER

from vanishing import export, load
from vanishing._cli import main
from vanishing._errors import InputError
from vanishing._export.c import c_source, packaged
from vanishing._fitting.training.quantize import quantized
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.quantizer import REACH, Quantizer
from vanishing._model.steps import Absolute, Linear

pytestmark = pytest.mark.usefixtures("hasty")

CLASSIFIERS = {
    "dense": FOLDER / "VCAClassifier.npz",
    **{name: NEWER / f"{name}.npz" for name in ("sparse", "routed", "int8", "unknown")},
}
MODELS = {**CLASSIFIERS, "laws": FOLDER / "VCA.npz", "watch": NEWER / "detector.npz"}
MODELS["formula"] = NEWER / "formula.npz"


def classes_at_probes(name):
    return load(MODELS[name])._model.scores(PROBES.to_numpy(np.float32)).argmax(axis=1).tolist()


def literal(X):
    return "{" + ", ".join("{" + ", ".join(f"{v:.9e}f" for v in row) + "}" for row in X) + "}"


@pytest.mark.parametrize(
    ("compiler", "included", "linked"),
    [("cc -std=c99", "c", ""), ("c++ -xc++", "h", ""), ("cc -std=c99", "h", "c")],
)
def test_many_models_share_one_program(compiler, included, linked, tmp_path):
    for name, path in MODELS.items():
        for suffix in "ch":
            export(load(path), tmp_path / f"{name}.{suffix}", name=name)
    includes = "".join(f'#include "{name}.{included}"\n' for name in MODELS)
    calls = "".join(
        f'for (i = 0; i < {len(PROBES)}; i++) {{ printf("%d ", {name}_predict(rows[i])); }}\n'
        for name in CLASSIFIERS
    )
    (tmp_path / "main.c").write_text(
        f"#include <stdio.h>\n{includes}{includes}"
        f"static const float rows[][INT8_N_COLUMNS] = {literal(PROBES.to_numpy(np.float32))};\n"
        f"int main(void) {{ int i;\n{calls} return 0; }}\n"
    )
    (tmp_path / "other.c").write_text(includes)
    others = " ".join(["other.c", *(f"{name}.c" for name in MODELS)]) if linked else ""
    run(f"{compiler} {STRICT} main.c {others} -lm", tmp_path)
    expected = [each for name in CLASSIFIERS for each in classes_at_probes(name)]
    assert [*map(int, run("./a.out", tmp_path).split())] == expected


def test_cpp_gives_the_functions_c_linkage(tmp_path):
    export(load(MODELS["int8"]), tmp_path / "model.cpp", name="soil")
    run("c++ -c model.cpp", tmp_path)
    symbols = run("nm -g --defined-only model.o", tmp_path).decode().split()[2::3]
    own = "classes columns predict predict_int probabilities quantize scores scores_int"
    assert [each for each in symbols if "soil" in each] == [f"soil_{each}" for each in own.split()]


def test_the_name_leaves_the_users_text_alone(rng, tmp_path):
    names = ["vanishing_a", 'x" VANISHING_B "', "\nint vanishing_c", "\nextern d", *"efg"]
    source = c_source(random_classifier(rng, np.float32), names)
    compiled = Compiled(packaged(source, "soil", is_header=False), tmp_path)
    assert compiled.strings("soil_columns", 7) == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "2nd"}, "cannot start a name in C"),
        ({"name": "a b"}, "cannot start a name in C"),
        ({"name": "soil", "to": "onnx"}, "Leave it out for onnx"),
        ({"to": "rust"}, "to must be 'c'"),
    ],
)
def test_bad_settings_write_nothing(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export(load(MODELS["dense"]), tmp_path / "out", **settings)
    with pytest.raises(InputError, match="takes the estimator first"):
        export("model.npz", tmp_path / "out")
    with pytest.raises(InputError, match="Give to='onnx'"):
        export(load(MODELS["dense"]), tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("to", "name"), [("c", "soil"), ("sympy", "vanishing")])
def test_python_writes_what_the_command_does(to, name, tmp_path):
    first, second, path = tmp_path / "a.h", tmp_path / "b.h", FOLDER / "train.npz"
    export(load(path), first, to, name)
    assert main(["export", str(path), "--to", to, "--name", name, "-o", str(second)]) == 0
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("name", ["dense", "int8"])
def test_probabilities(name, rng, tmp_path):
    model = load(MODELS[name])._model
    X = (rng.normal(size=(200, 3)) * np.geomspace(0.1, 1e3, 200)[:, None]).astype(np.float32)
    compiled, n_classes = Compiled(c_source(model, "uvw"), tmp_path), len(model.classes)
    found = compiled.written("vanishing_probabilities", X, n_classes)
    np.testing.assert_allclose(found, model.probabilities(X), atol=2e-5)
    assert np.isnan(compiled.written("vanishing_probabilities", X[:1] * np.inf, n_classes)).all()


def stated_stack(source):
    """For 64-bit processors, and for the others."""
    return [*map(int, re.search(r"STACK_BYTES .* \? (\d+) : (\d+)", source).groups())]


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(("core", "level"), [("M0", "-O0"), ("M0", "-O3"), ("M4F", "-Os")])
def test_the_stated_stack_holds_on_cortex_m(name, core, level):
    source = c_source(load(MODELS[name])._model, "uvw")
    firmware = emulated(source, "vanishing_probabilities", core, [level])
    for row in PROBES.to_numpy(np.float32):
        firmware(row)
    assert 0 < firmware.stack <= stated_stack(source)[1]


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O3 -march=native"])
def test_the_stated_stack_holds_here(flags, rng, tmp_path):
    """Even the frames of all functions together, and the red zone."""
    (tmp_path / "model.c").write_text(source := c_source(layered(rng, "float"), [""] * 16))
    run(f"cc {flags} -fstack-usage -c model.c", tmp_path)
    lines = [line.split("\t") for line in (tmp_path / "model.su").read_text().splitlines()]
    frames = {line[0].rpartition(":")[2]: int(line[1]) for line in lines}
    outermost = [frames.pop(f"vanishing_{each}") for each in ("predict", "probabilities")]
    assert sum(frames.values()) + max(outermost) + 128 <= stated_stack(source)[0]


def layered(rng, precision):
    """A classifier of about 10 kB, with a dense step and a sparse one."""
    width = 350 if precision == "int8" else 100
    weights = rng.normal(size=(width, 16)), rng.normal(size=(26, width))
    columns, limit = rng.permutation(16), np.full(16, 9.0)
    circuit = Circuit.of(Projection(16, columns, weights[0], np.ones(width), np.ones(16), limit))
    circuit = circuit.then(Absolute(circuit.outputs))
    head = weights[1] * (rng.random((26, width)) < 0.3)
    bias = -head @ circuit.tape(rng.normal(size=(99, 16)))[circuit.outputs].mean(axis=1)
    circuit, integers = circuit.then(Linear(circuit.outputs, head, bias, True)), []
    if precision == "int8":
        tables = rng.integers(10, 13, 16), rng.integers(9, size=16), *np.full((2, 16), REACH)
        quantizer = Quantizer(16, np.arange(16), *tables[:2], -tables[2], tables[3])
        circuit, *integers = quantized(circuit, quantizer, rng.normal(size=(500, 16)))
    else:
        circuit = circuit.astype(np.float32)
    return Classifier(circuit, np.arange(26), np.zeros(width, int), 1, *integers)


_ON_AVR = """
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include "model.h"

static const float rows[][16] = ROWS;

static void put(int letter)
{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (uint8_t)letter;
}

int main(void)
{
    UCSR0B = _BV(TXEN0);
    for (unsigned i = 0; i < sizeof rows / sizeof *rows; i++)
        put('A' + vanishing_predict(rows[i]));
    put('\\n');
    cli();
    sleep_mode();
}
"""


@pytest.mark.parametrize(
    ("precision", "language"), [("int8", "c"), ("int8", "c++"), ("float", "c")]
)
def test_an_atmega328p_keeps_the_tables_in_flash(precision, language, rng, tmp_path):
    model, X = layered(rng, precision), rng.normal(size=(4, 16)).astype(np.float32)
    model = replace(model, is_quick=language == "c++")
    (tmp_path / "model.h").write_text(
        packaged(c_source(model, [""] * 16), "vanishing", is_header=True)
    )
    (tmp_path / "main.c").write_text(_ON_AVR.replace("ROWS", literal(X)))
    standard = "-std=c99" if language == "c" else "-xc++"
    run(f"avr-gcc -mmcu=atmega328p -Os {standard} -Wall -Wextra -Werror main.c", tmp_path)
    text, data, zeroed = map(int, run("avr-size a.out", tmp_path).split()[6:9])
    assert 10_000 < model.n_bytes < text
    assert data + zeroed == X.nbytes
    printed = run("simavr -m atmega328p -f 16000000 a.out", tmp_path, merged=True).decode()
    assert "".join(chr(ord("A") + each) for each in model.predict(X)) in printed
