"""Tables with categories and gaps, from Python and the command line through to C and ONNX."""

import ctypes
import decimal
import json

import numpy as np
import pandas as pd
import pytest
from firmware import Compiled, session, table_bytes
from haste import haste
from sklearn.base import clone

from vanishing import VCAClassifier, export, load, save
from vanishing._categories import category_name
from vanishing._cli import main
from vanishing._errors import FitWarning, InputError
from vanishing._estimators.frames import with_codes

SOILS = ["clay", 'lo"am', "sand ", "tuff é", "*/"]


def plots(rng, n_rows):
    """A plot is wet by its soil's level and its rain. It is never wet if its depth is unknown."""
    soil, zone = rng.integers(5, size=n_rows), rng.integers(3, size=n_rows)
    rain, is_low, has_depth = rng.normal(size=n_rows), *(rng.random((2, n_rows)) < [[0.5], [0.8]])
    frame = pd.DataFrame(
        {
            "soil": pd.array(np.array(SOILS)[soil], "string"),
            "zone": pd.Categorical(np.array([30, 10, 20])[zone]),
            "rain": 500 + 100 * rain,
            "low": pd.array(is_low, "boolean"),
            "depth": np.where(has_depth, rng.normal(size=n_rows), np.nan),
        }
    )
    for column in ("soil", "zone", "low"):
        frame.loc[rng.random(n_rows) < 0.02, column] = None
    level = np.array([2, -2, 1, -1, 0])[soil] + 2 * (zone == 2) - is_low
    return frame, np.where((level + rain > 0) & has_depth, "wet", "dry")


@pytest.fixture(scope="module", params=[("float", None), ("int8", 0.05)], ids=str)
def model(request):
    precision, unknown = request.param
    model = VCAClassifier(150, random_state=0, max_bytes=900, precision=precision, unknown=unknown)
    return model.fit(*plots(np.random.default_rng(1), 1000))


def test_categories_and_gaps_are_learned_within_the_budgets(model, rng):
    X, y = plots(rng, 2000)
    before = X.copy()
    assert model.score(X, y) > 0.93
    assert model.n_ops_ <= 150
    assert model.n_bytes_ <= 900
    pd.testing.assert_frame_equal(X, before)


def test_a_categorys_type_and_order_do_not_matter(model, rng, tmp_path):
    X, _ = plots(rng, 100)
    other = X.astype({"soil": "category", "zone": float, "low": object})
    other["soil"] = other.soil.cat.reorder_categories(other.soil.cat.categories[::-1])
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(other), model.predict_proba(X))
    with pytest.warns(UserWarning, match="valid feature names"):
        assert np.array_equal(model.predict(X.to_numpy()), model.predict(X))


def test_unseen_categories_are_all_alike_and_no_error(model, rng):
    X, _ = plots(rng, 50)
    first, second = (model.predict_proba(X.assign(soil=new, zone=0)) for new in ("peat", 1))
    assert np.array_equal(first, second)
    assert not np.allclose(first, model.predict_proba(X.assign(soil="clay", zone=0)))


def test_c_and_onnx_take_the_same_rows(model, rng, tmp_path):
    frame, _ = plots(rng, 400)
    frame.loc[::7, "soil"], frame.loc[::11, "rain"] = "peat", np.nan
    export(model, tmp_path / "out.c")
    export(model, tmp_path / "out.onnx", "onnx")
    compiled = Compiled(source := (tmp_path / "out.c").read_text(), tmp_path)
    runner = session((tmp_path / "out.onnx").read_bytes())
    soils, zones, *others = json.loads(runner.get_modelmeta().custom_metadata_map["categories"])
    assert (soils, zones, others) == (sorted(map(str.strip, SOILS)), ["10", "20", "30"], [None] * 3)
    (index_of := compiled.library.vanishing_category).restype = ctypes.c_float
    assert [index_of(0, each.encode()) for each in [*soils, "cla", "clays", "Clay", "10"]] == [
        *range(5),
        *[-1] * 4,
    ]
    assert [index_of(column, b"20") for column in (-1, 1, 2, 5)] == [-1, 1, -1, -1]

    X = frame.assign(
        soil=frame.soil.map(lambda name: index_of(0, name.strip().encode()), na_action="ignore"),
        zone=frame.zone.astype(float) / 10 - 1,
    )
    X = X.astype("Float32").to_numpy(np.float32, na_value=np.nan)
    X[0, 2] = np.inf
    expected = [-1, *(model.predict(frame[1:]) == "wet")]
    assert compiled.returned("vanishing_predict", X).tolist() == expected
    assert runner.run(None, {"X": X})[2].tolist() == expected
    found = compiled.written("vanishing_probabilities", X[1:], 2)
    np.testing.assert_allclose(found, model.predict_proba(frame[1:]), atol=1e-3)
    assert table_bytes(source.partition("vanishing_categories")[0]) == model.n_bytes_


@pytest.mark.parametrize("precision", ["float", "int8"])
@pytest.mark.parametrize("max_bytes", [60, 150])
def test_the_smallest_budgets_hold(precision, max_bytes, rng):
    model = VCAClassifier(12, random_state=0, max_bytes=max_bytes, precision=precision)
    model.fit(*plots(rng, 55))
    assert model.n_ops_ <= 12
    assert model.n_bytes_ <= max_bytes


def test_only_a_model_that_has_met_gaps_or_categories_takes_gaps(rng):
    X = rng.normal(size=(50, 3))
    y, gappy, model = X[:, 0] > 0, np.where(np.eye(50, 3), np.nan, X), VCAClassifier(random_state=0)
    with pytest.raises(InputError, match="NaN in column"):
        clone(model).fit(X, y).predict(gappy)
    gappy[:, 1] = np.nan
    assert model.fit(gappy, y).score(X, y) > 0.9
    with pytest.raises(InputError, match="infinity in column 1"):
        model.predict([[np.inf, 0, 0]])


def test_wrong_frames_are_refused(model, rng, tmp_path):
    X, y = plots(rng, 20)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])
    with pytest.raises(InputError, match=r"not numbers: \['rain'\]"):
        model.predict(X.assign(rain="heavy"))
    with pytest.raises(InputError, match=r"not numbers: \['day'\]"):
        clone(model).fit(X.assign(day=pd.Timestamp(0)), y)
    with pytest.raises(InputError, match="to c or onnx"):
        export(model, tmp_path / "out", "sympy")


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([7, 7.0, "007", " +7.00", np.float32(7)], "7"),
        ([1000, "1e3"], "1000"),
        ([0, -0.0], "0"),
        ([True, "TRUE"], "true"),
        (["e\u0301", "é"], "é"),
        (["1e999999"], "1e999999"),
    ],
)
def test_spellings_of_one_category(values, name):
    assert {category_name(value) for value in values} == {name}


@pytest.fixture
def table(rng, tmp_path):
    X, y = plots(rng, 400)
    tickets = [f"PC {n}" if n % 4 == 0 else str(17000 + 7 * n) for n in rng.permutation(400)]
    X["soil"] = X.soil.replace("clay", "NA")
    X.assign(ticket=tickets, state=y).to_csv(tmp_path / "plots.csv", index=False)
    return str(tmp_path / "plots.csv"), str(tmp_path / "model")


def test_without_the_flags_they_are_named(table, capsys):
    assert main(["train", table[0], "--label", "state", "--max-ops", "30", "-o", table[1]]) == 0
    told = capsys.readouterr().err
    assert "Left out 'soil' (text), 'ticket' (text)" in told
    assert "--categorical" in told
    assert "--keep-gaps" in told
    assert load(table[1]).feature_names_in_.tolist() == ["zone", "rain", "low", "depth"]


@pytest.mark.parametrize(("flag", "n_named"), [("auto", 1), ("soil,2", 2)])
@haste()
def test_the_commands_agree_with_python(flag, n_named, table, capsys):
    file, path = table
    flags = ["--categorical", flag, "--keep-gaps", "--keep-label", "NA", "--missing", "1"]
    assert main(["train", file, *flags, "--label", "7", "--test", file, "--json", "-o", path]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["features"]) == (400, 5)
    assert main(["predict", path, file]) == 0
    found = [line.split(",")[0] for line in capsys.readouterr().out.splitlines()[1:]]
    frame = pd.read_csv(file, keep_default_na=False, na_values=[""])
    frame["low"] = frame.low.astype("boolean").replace(True, pd.NA)  # As --missing 1 has it.
    assert found == load(path).predict(frame.iloc[:, :5]).tolist()
    assert np.mean(found != frame.state) == summary["test_error"] < 0.08
    assert main(["inspect", path, "--json"]) == 0
    categories = json.loads(capsys.readouterr().out)["categories"]
    assert len(categories) == n_named
    assert "NA" in categories["soil"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--categorical", "state"], "which is the label"),
        (["--categorical", "soil", "--columns", "rain"], "not among --columns"),
        (["--categorical", "oil"], "--categorical: "),
        (["--columns", "soil,rain"], "give it to --categorical"),
    ],
)
def test_wrong_flags_are_told(flags, message, table, capsys):
    assert main(["train", table[0], "--label", "state", *flags, "-o", table[1]]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([b"a", b"b", b"c"], ["a", "b", "c"]),
        (["a", None, "c"], ["a", " ", "c"]),
        (["a", "", "c"], ["a", None, "c"]),
        (pd.Categorical([0.1, 0.2, 0.3]), np.float32([0.1, 0.2, 0.3])),
        (pd.Categorical(np.float32([0.1, 0.2, np.nan])), [0.1, 0.2, np.nan]),
    ],
    ids=["bytes", "blank", "empty", "float32", "float32 categories"],
)
def test_a_frames_cells_are_read_as_a_files_are(fitted, given):
    X, other = (pd.DataFrame({"kind": cells}) for cells in (fitted, given))
    model = VCAClassifier(random_state=0).fit(X, [0, 1, 2], sample_weight=20)
    assert model.predict(other).tolist() == [0, 1, 2]
    assert np.array_equal(model.predict_proba(other), model.predict_proba(X))


def test_c_finds_a_category_by_the_spellings_that_python_takes(tmp_path):
    names = ["007", "-07.50", "0.0", ".5", "100", "True", "FALSE", " a b ", "-", "1.2.3", "9" * 26]
    X = pd.DataFrame({"code": names * 2})
    model = VCAClassifier(30, random_state=0).fit(X, np.arange(22) % 11 > 5)
    export(model, tmp_path / "out.c")
    compiled = Compiled((tmp_path / "out.c").read_text(), tmp_path)
    (index_of := compiled.library.vanishing_category).restype = ctypes.c_float
    texts = [*names, "+7.", "-7.5", "-0", "-.00", "00.50", "100.0", "10", "tRUE\r\n", "a b", "A B"]
    texts += [".", "+", "-.", "7-", "70", "-7", "", "  ", "." + "5" * 25, "0" * 40 + "7", None]
    with pytest.warns(FitWarning, match="'A B'"):
        expected = with_codes(pd.DataFrame({"code": texts}), model._fitted.categories).code
    found = [index_of(0, None if text is None else text.encode()) for text in texts]
    np.testing.assert_array_equal(found, expected)


def test_arrow_dictionaries_are_categories():
    arrow = pytest.importorskip("pyarrow")
    cells = arrow.array(["a", "b", None] * 10).dictionary_encode()
    X, y = pd.DataFrame({"kind": pd.arrays.ArrowExtensionArray(cells)}), [0, 1, 2] * 10
    assert VCAClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_none_in_a_list_is_a_gap():
    X, y = [[1.0], [None], [2.0]] * 10, [0, 1, 2] * 10
    assert VCAClassifier(random_state=0).fit(X, y).score(X, y) == 1
    with pytest.raises(InputError, match="NaN in column"):
        VCAClassifier(random_state=0).fit([[1.0], [2.0]], [0, 1]).predict(X)


def test_a_stray_mark_among_numbers_is_told():
    X = pd.DataFrame({"age": ["?", *map(str, range(39))]})
    with pytest.warns(FitWarning, match=r"'age' is read as categories, because it has \['\?'\]"):
        VCAClassifier(random_state=0).fit(X, np.arange(40) > 20)


def predicted(model, text, tmp_path, capsys):
    (tmp_path / "rows.csv").write_text(text)
    capsys.readouterr()
    assert main(["predict", model, str(tmp_path / "rows.csv")]) == 0
    return [line.split(",")[0] for line in capsys.readouterr().out.splitlines()[1:]]


def trained(text, tmp_path):
    (file := tmp_path / "train.csv").write_text(text)
    path = str(tmp_path / "model")
    assert main(["train", str(file), "--label", "3", "--categorical", "1,2", "-o", path]) == 0
    return path


@pytest.mark.parametrize("header", ["", "colour,size,kind\n", "blue,size,kind\n"])
def test_a_table_of_words_keeps_its_first_row(header, tmp_path, capsys):
    rows = "pink,big,a\npink,small,a\ngrey,huge,b\nblue,small,c\nblue,huge,c\n"
    model = trained(header + rows * 8, tmp_path)
    assert "Trained on 40 rows" in capsys.readouterr().out
    assert predicted(model, "grey,huge\n", tmp_path, capsys) == ["b"]
    assert predicted(model, "pink,tiny\nblue,small\n", tmp_path, capsys) == ["a", "c"]
    assert predicted(model, header + "grey,huge,b\n", tmp_path, capsys) == ["b"]


def test_a_category_with_a_decimal_comma_is_one_with_or_without_words_beside_it(tmp_path, capsys):
    model = trained("bore;make;kind\n" + "1,5;x;a\n2,5;x;b\nother;x;c\n" * 10, tmp_path)
    assert predicted(model, "bore;make\n1,5;x\n2,5;x\n", tmp_path, capsys) == ["a", "b"]


def test_a_table_of_categories_alone_is_learned_from_its_repeated_rows(rng):
    codes = rng.integers(60, size=1200)
    X, y = pd.DataFrame({"cell": pd.Categorical(codes)}), codes % 2
    # A budget of 400 would let the model read only 50 of the 60 indicators.
    model = VCAClassifier(800, random_state=0).fit(X, y ^ (rng.random(1200) < 0.1))
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize(
    ("file", "to"), [("a.onnx", "onnx"), ("a.tex", "latex"), ("a.py", "sympy")]
)
def test_c_is_not_written_under_another_formats_name(file, to, model, tmp_path):
    with pytest.raises(InputError, match=f"Give to='{to}'"):
        export(model, tmp_path / file)


@pytest.mark.parametrize("codes", [["1_11", "11_1", "2"], ["1.1", "1.10", "2"]], ids=str)
@haste()
def test_codes_that_read_as_one_number_stay_apart(codes, tmp_path, capsys):
    X, y = pd.DataFrame({"code": codes * 10}), [*"abc"] * 10
    for frame in (X, X.astype("category")):
        assert VCAClassifier(random_state=0).fit(frame, y).score(frame, y) == 1
    rows = "code,make,kind\n" + "".join(f"{a},x,{b}\n" for a, b in zip(X.code, y, strict=True))
    model = trained(rows, tmp_path)
    assert predicted(model, rows, tmp_path, capsys) == y
    export(load(model), tmp_path / "out.c")
    compiled = Compiled((tmp_path / "out.c").read_text(), tmp_path)
    (index_of := compiled.library.vanishing_category).restype = ctypes.c_float
    assert sorted(index_of(0, code.encode()) for code in codes) == [0, 1, 2]


def test_names_do_not_depend_on_the_decimal_context():
    with decimal.localcontext(prec=4, traps=[]):
        names = [*map(category_name, ["12345", "12346.0", "1.2345e4", "0.123450", "clay"])]
    assert names == ["12345", "12346", "12345", "0.12345", "clay"]


def test_the_commands_count_unseen_values(tmp_path, capsys):
    model = trained("soil,make,kind\n" + "clay,x,a\nsand,x,b\n" * 10, tmp_path)
    assert "no category" not in capsys.readouterr().err
    (file := tmp_path / "more.csv").write_text(
        "soil,make,kind\nClay,x,a\nsand,x,b\nSand,x,b\n,x,a\n"
    )
    train = ["train", str(tmp_path / "train.csv"), "--categorical", "1,2", "-o", model]
    for command in (["predict", model], [*train, "--test"]):
        assert main([*command, str(file)]) == 0
        told = capsys.readouterr().err
        assert told.count("no category") == told.count("no category for 2 values of 'soil'") == 1
        assert "It has 'clay', 'sand'." in told
