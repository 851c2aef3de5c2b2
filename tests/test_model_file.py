"""Models come back from their files unchanged, and every other file is refused in one line."""

import copy
import hashlib
import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from circuits import random_classifier
from sklearn.datasets import make_circles
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from version_1.write import FOLDER, PROBES, predicted, results
from version_2 import write as version_2
from version_3 import write as version_3

from vanishing import VCA, VCAFeatures, VCARegressor, load, save
from vanishing._errors import InputError
from vanishing._export import symbolic
from vanishing._export.c import c_source
from vanishing._export.formula import exported
from vanishing._io import model_file
from vanishing._io.model_file import (
    MODELS,
    SavedModel,
    Settings,
    arrays_in,
    manifest_in,
    pack,
    read_model,
    write_model,
)
from vanishing._io.tables.record import open_model
from vanishing._model.fitted_formula import GroupedRegression, Regression
from vanishing._model.tree import Tree

X, y = make_circles(60, noise=0.01, random_state=0)
RELEASED = [FOLDER / f"{kind}.npz" for kind in MODELS if not kind.endswith("Regressor")]
FILES = [*RELEASED, *sorted(FOLDER.parent.glob("version_[23]/*.npz"))]
RESULTS = {
    FOLDER: results,
    version_2.FOLDER: version_2.results,
    version_3.FOLDER: version_3.results,
}
FILE_IDS = [f"{file.parent.name}-{file.stem}" for file in FILES]


@pytest.fixture
def path(tmp_path):
    """A file that holds a small classifier."""
    model = random_classifier(np.random.default_rng(1), np.float32, n_columns=2, depth=1)
    saved = SavedModel(Settings("VCAClassifier", {}), model, 2, ("u", "v"), {"label": "kind"})
    write_model(saved, tmp_path / "model")
    return tmp_path / "model"


def unpacked(path):
    return manifest_in(path.read_bytes()), arrays_in(path.read_bytes())


def rewrite(path, name, contents, compression=zipfile.ZIP_STORED):
    """Replace one member, and make every checksum fit."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in {**members, name: contents}.items():
            archive.writestr(member, data, compression if member == name else zipfile.ZIP_STORED)
        archive.comment = bytes(64)
    body = path.read_bytes()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


@pytest.mark.parametrize(
    "classes",
    [
        np.array([3, -7], np.int8),
        np.array([False, True]),
        np.array([1.0, 2.0]),
        np.array(["é", "=1+1"]),
        np.array(["007", "nan"], object),
    ],
    ids=lambda classes: classes.dtype.name,
)
def test_labels_names_and_nested_settings_come_back(classes, tmp_path):
    frame = pd.DataFrame(X, columns=["größe", "a\nb"])
    fitted = VCAFeatures(VCA(tol=np.float32(0.02), max_degree=2)).fit(frame, classes[y])
    save(fitted, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded) == repr(fitted)
    for name in ["classes_", "feature_names_in_", "degrees_"]:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fitted, name), strict=True)
    np.testing.assert_array_equal(loaded.transform(frame), fitted.transform(frame))


def test_settings_of_every_usual_type_come_back(path):
    used = np.random.RandomState(5)
    used.normal()  # Leaves a second Gaussian waiting in the state.
    parameters = {
        "class_weight": {1: 2.5, "1": 3, np.int64(4): np.inf, False: None},
        "tol": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "nested": [(1, "a"), {"type": "array", "value": 0}, 2**80, np.bool_(True), np.str_("s")],
        "labels": np.array([1, "a"], object),
    }
    settings = Settings("VCAClassifier", {**parameters, "random_state": used})
    write_model(SavedModel(settings, read_model(path).model, 2), path)
    back = read_model(path).settings.parameters
    np.testing.assert_array_equal(back.pop("random_state").normal(size=9), used.normal(size=9))
    assert repr(back) == repr(parameters)


def test_load_then_save_gives_the_same_bytes_and_a_refit_drops_the_reading(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    model, reading = VCA(tol=0.2, max_degree=2).fit(X), {"index_base": 0, "left_out": ["id"]}
    write_model(
        SavedModel(Settings("VCA", model.get_params()), model._model, 2, None, reading), first
    )
    save(load(first), second)
    assert second.read_bytes() == first.read_bytes()
    save(load(first).fit(X), second)
    assert read_model(second).reading is None


def test_numpy_opens_the_file(path):
    with np.load(path, allow_pickle=False) as archive:
        assert json.loads(archive["manifest.json"])["version"] == 3
        np.testing.assert_array_equal(
            archive["1"], read_model(path).model.circuit.projection.weights
        )


def test_reading_needs_numpy_alone(path):
    code = (
        "import sys; from vanishing._io.model_file import read_model; read_model(sys.argv[1]);"
        "assert not {'sklearn', 'scipy', 'pandas', 'sympy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 0


def test_what_cannot_be_saved_leaves_the_old_file(path):
    before, fitted = path.read_bytes(), VCA(tol=0.2, max_degree=2).fit(X)
    with pytest.raises(NotFittedError):
        save(VCA(), path)
    with pytest.raises(InputError, match="Swap the two"):
        save(path, fitted)
    with pytest.raises(InputError, match="given a Pipeline"):
        save(make_pipeline(fitted), path)
    with pytest.raises(InputError, match="cannot hold <built-in function len>"):
        save(fitted.set_params(tol=len), path)
    assert path.read_bytes() == before


def npz_bytes(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "contents",
    [b"", b"x,y\n1,2\n", pickle.dumps([1]), npz_bytes(X=X), pack({"version": 1}, []), pack([], [])],
    ids=["empty", "csv", "pickle", "npz", "other manifest", "list"],
)
def test_foreign_files(contents, path):
    path.write_bytes(contents)
    with pytest.raises(InputError, match="is not a vanishing model file"):
        load(path)


def test_a_model_of_another_kind_than_its_estimator(path):
    manifest, arrays = unpacked(path)
    manifest["contents"]["value"]["settings"]["value"]["kind"] = "VCA"
    path.write_bytes(pack(manifest, arrays))
    with pytest.raises(InputError, match="does not belong to its estimator"):
        load(path)


def test_a_newer_format_is_named_before_anything_else_is_judged(path):
    path.write_bytes(pack({"format": "vanishing-model", "version": 4}, [])[:-1] + b"?")
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        load(path)


def test_a_later_release_opens_this_format(path, monkeypatch):
    monkeypatch.setattr(model_file, "VERSION", model_file.VERSION + 1)
    assert read_model(path).column_names == ("u", "v")


def test_truncations_and_every_changed_byte(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        flipped = bytearray(whole)
        flipped[place] ^= 1 << place % 8
        for contents in [flipped, whole[:place]] if place % 16 == 0 else [flipped]:
            path.unlink()  # Much faster than overwriting.
            path.write_bytes(contents)
            with pytest.raises(InputError, match=r"damaged or altered|not a vanishing|Upgrade"):
                read_model(path)


def npy_header(descr, shape):
    buffer = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "compression", "cause"),
    [
        ("1.npy", npy_header("|O", (1,)) + pickle.dumps([1]), 0, "not of plain numbers"),
        ("1.npy", npy_header("<f4", (10**6, 10**6)), 0, "does not match its size"),
        ("1.npy", npy_header("<U0", (10**12,)), 0, "does not match its size"),
        ("1.npy", npy_header("<U1", (1,)) + b"\xff" * 4, 0, "not Unicode"),
        ("1.npy", npy_header("<f4", (1,)).replace(b"}", b"("), 0, "header"),
        ("1.npy", bytes(10**7), zipfile.ZIP_DEFLATED, "compressed"),
        ("manifest.json", b" " * 10**7, zipfile.ZIP_DEFLATED, "cannot be read"),
        ("manifest.json", b"[" * 10**5, 0, "cannot be read"),
    ],
    ids=["pickle", "shape", "no items", "text", "header", "array bomb", "manifest bomb", "nesting"],
)
def test_sizes_are_checked_before_memory_is_taken(path, name, contents, compression, cause):
    rewrite(path, name, contents, compression)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_model(path)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def places(node):
    """Every (container, key) in a JSON document."""
    keys = range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else []
    for key in keys:
        yield node, key
        yield from places(node[key])


def mutated(manifest, arrays, rng):
    manifest, arrays = copy.deepcopy(manifest), list(arrays)
    if rng.random() < 0.5:
        spots = list(places(manifest["contents"]))
        (node, key), (other, other_key) = (spots[i] for i in rng.integers(len(spots), size=2))
        odd = [None, True, -1, 0, 10**12, 10**400, 0.5, "", "os.system", [], {}]
        node[key] = copy.deepcopy(other[other_key]) if rng.random() < 0.5 else odd[rng.integers(11)]
        if rng.random() < 0.15:
            del node[key]
    else:
        number = rng.integers(len(arrays))
        array = arrays[number]
        odd = [array[None], array.T, array.ravel()[1:], array.ravel()[:0], array.astype(str)]
        odd += [np.zeros_like(array), np.full(array.shape, np.nan), np.full(array.shape, 10**12)]
        odd += [np.full(array.shape, -1), np.array(1), arrays[rng.integers(len(arrays))]]
        arrays[number] = odd[rng.integers(len(odd))]
    return pack(manifest, arrays)


def use(path, folder):
    """Do with a model file all that a user can. Only an InputError may come of it."""
    estimator, saved = load(path), open_model(path)[0]
    rows = np.resize(PROBES, (2, estimator.n_features_in_))
    is_grouped = isinstance(saved.model, GroupedRegression)
    groups = {"groups": [next(iter(estimator.laws_))] * 2} if is_grouped else {}
    for method in ["transform", "predict", "distance"]:
        if hasattr(estimator, method):
            assert len(getattr(estimator, method)(rows, **groups)) == 2
    save(estimator, folder / "again")
    if is_grouped or isinstance(saved.model, Regression):
        for target in ("c", "latex", "sympy"):
            exported(saved.model, estimator._names, target)
        return
    c_source(saved.model, estimator._names)
    is_routed = isinstance(getattr(saved.model, "circuit", None), Tree)
    is_regressor = isinstance(estimator, VCARegressor)
    if not (is_routed or is_regressor or getattr(saved.model, "quantizer", None)):
        symbolic.latex(saved.model, estimator._names)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("field", "factor"), [("degrees", 0), ("factor", 0), ("factor", 1e300), ("within", 0)]
)
def test_arrays_of_the_right_shape_that_make_no_sense(field, factor, path):
    manifest, arrays = unpacked(FOLDER / "VCA.npz")
    for node, key in places(manifest):
        if key == field:
            arrays[node[key]["value"]] *= factor
    path.write_bytes(pack(manifest, arrays))
    with pytest.raises(InputError):
        symbolic.latex(read_model(path).model, ["u", "v", "w"])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("file", FILES, ids=FILE_IDS)
def test_a_changed_file_with_a_valid_checksum_is_refused_or_works(file, rng, tmp_path):
    manifest, arrays = unpacked(file)
    n_trials, n_used = int(os.environ.get("VANISHING_FUZZ_TRIALS", 50)), 0
    for trial in range(n_trials):
        (path := tmp_path / str(trial)).write_bytes(mutated(manifest, arrays, rng))
        with suppress(InputError):
            use(path, tmp_path)
            n_used += 1
    assert 0 < n_used < n_trials


@pytest.mark.parametrize("file", FILES, ids=FILE_IDS)
def test_saved_files_give_the_results_that_they_gave(file):
    expected = json.loads(file.with_suffix(".json").read_text())
    found = RESULTS[file.parent](load(file))
    assert found.keys() >= expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            # Their weights are float32.
            tol = 1e-5 if file.stem in ("VCAClassifier", "exits") else 1e-9
            np.testing.assert_allclose(found[name], values, rtol=tol, atol=tol, err_msg=name)
        else:
            assert found[name] == values


@pytest.mark.parametrize("command", ["train", "discover"])
def test_files_of_version_1_read_new_rows_as_they_did(command, tmp_path):
    found = predicted(FOLDER / f"{command}.npz", tmp_path)
    assert found == (FOLDER / f"{command}.csv").read_text()


def test_the_names_that_files_hold():
    """Renaming one needs a migration. Adding one needs a default, and a new format version."""
    stored = {
        kind.__name__: " ".join(
            [each.name for each in fields(kind)] if is_dataclass(kind) else kind
        )
        for kind in model_file._PERMITTED
    }
    assert stored == {
        "Absolute": "inputs",
        "Circuit": "projection steps outputs",
        "ClassIdeals": "classes ideals",
        "Classifier": "circuit classes owners degree quantizer unit novelty threshold encoding "
        "is_quick mean_ops frontier",
        "Frontier": "table error linear_ops linear_error",
        "Regressor": "circuit targets units offsets low high is_vector quantizer encoding "
        "is_quick frontier errors ranges",
        "Encoding": "categories columns matches values",
        "Quantizer": "n_columns columns exponents offsets low high logged",
        "Conserved": "moments within leading others",
        "Detector": "circuit offset ideal is_summed cells gap_circuit omissions noisy_level rules "
        "n_bits",
        "Cells": "scales weights reach",
        "Scales": "knees center spread",
        "Rule": "text names absolute relative",
        "Estimate": "columns formula spread held_out_error",
        "Expression": "columns factors scale origin",
        "Factor": "monomials coefficients",
        "Formula": "functions owners numbers is_free",
        "Function": "sum exp log sin cos asin atan sinh cosh tanh abs",
        "Ideal": "circuit degrees hilbert_function spectra stop_reason units scatter conserved",
        "Law": "expression verdict share noise rms_value slopes limit precision middle extent "
        "is_independent estimates",
        "Laws": "laws column_units scope hilbert_function spectra conserved bounds",
        "Linear": "inputs weights bias sparse",
        "Logarithm": "inputs",
        "Minimum": "inputs",
        "Moments": "center scale degree factor stride radius rounding n_rows",
        "Noise": "absolute relative least_slopes",
        "Products": "left right",
        "Projection": "n_columns columns weights bias center limit sparse logged",
        "Regression": "n_columns target candidates choice verdict share rms_error absolute "
        "relative counting student rivals remarks twin",
        "GroupedRegression": "n_columns target candidates choice verdict share rms_error "
        "absolute relative counting student rivals remarks twin labels parts group",
        "NamedFormula": "kinds operands names constants title",
        "SavedModel": "settings model n_columns column_names reading",
        "Scatter": "moments slopes codimension noise tails unevenness",
        "Scope": "n_rows dense_degree n_linked stop_reason n_passed_over",
        "Settings": "kind parameters",
        "Spectrum": "levels n_vanishing",
        "StopReason": "complete max_degree size_limit unstable too_few_rows outliers",
        "Tree": "tests pieces margins",
        "Verdict": "exact within_noise approximate",
    }


@pytest.mark.parametrize("file", FILES, ids=FILE_IDS)
def test_saving_a_loaded_model_loses_nothing(file, tmp_path):
    loaded = load(file)
    save(loaded, tmp_path / "again")
    assert RESULTS[file.parent](load(tmp_path / "again")) == RESULTS[file.parent](loaded)
