"""pandas, polars and Arrow frames behave alike, and what cannot be used is named."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vanishing import VCA, VCAClassifier, VCAFeatures, export, save
from vanishing._errors import FitWarning, InputError

_rng = np.random.default_rng(0)
COLUMNS = {
    "soil": [None, *_rng.choice(["clay", "loam", "sand"], 59).tolist()],
    "rain": [*_rng.uniform(0, 40, 59).tolist(), None],
    "plots": _rng.integers(9, size=60).tolist(),
    "low": [True, False, None] * 20,
}
Y = [soil == "clay" for soil in COLUMNS["soil"]]


@pytest.fixture(params=["polars", "pyarrow"])
def frame(request):
    library = pytest.importorskip(request.param)
    return library.table if request.param == "pyarrow" else library.DataFrame


def classifier():
    return VCAClassifier(20, refine=False, random_state=0)


@pytest.fixture(scope="module")
def model():
    return classifier().fit(pd.DataFrame(COLUMNS), Y)


def test_every_library_gives_the_same_model(frame, model):
    expected = model.predict_proba(pd.DataFrame(COLUMNS))
    assert np.array_equal(model.predict_proba(frame(COLUMNS)), expected)
    fitted = classifier().fit(frame(COLUMNS), frame({"y": Y})["y"])
    assert np.array_equal(fitted.predict_proba(pd.DataFrame(COLUMNS)), expected)


def test_other_columns_are_refused_in_every_library(frame, model):
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(COLUMNS.items()))))
    with pytest.raises(InputError, match=r"not numbers: \['soil'\]"):
        VCA().fit(frame(COLUMNS))
    with pytest.raises(InputError, match=r"NaN in these columns: \['rain'\]"):
        VCA(tol=0.1).fit(frame({"rain": COLUMNS["rain"]}))


def test_numerals_that_are_declared_as_categories_are_categories(frame):
    X = frame({"zone": ["10", "20", "30"] * 5})
    if hasattr(X, "set_column"):
        X = X.set_column(0, "zone", X["zone"].dictionary_encode())
    else:
        X = X.cast(pytest.importorskip("polars").Categorical)
    assert classifier().fit(X, [0, 1, 0] * 5)._fitted.categories == (("10", "20", "30"),)


def test_arrow_numerals_with_a_null():
    kind = pd.ArrowDtype(pytest.importorskip("pyarrow").string())
    X = pd.DataFrame({"x": pd.array(["1", None, "2"] * 10, kind)})
    assert VCAClassifier(random_state=0).fit(X, [0, 1, 2] * 10).score(X, [0, 1, 2] * 10) == 1
    with pytest.raises(InputError, match=r"NaN in these columns: \['x'\]"):
        VCA(tol=0.1).fit(X)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_a_gap_among_text_labels_is_named(gap, container):
    for estimator in (VCAClassifier(), VCAFeatures()):
        with pytest.raises(InputError, match="no label"):
            estimator.fit(np.eye(4), container(["a", "b", gap, "a"]))
    with pytest.raises(InputError, match="no label or group"):
        VCA().fit(np.eye(4), groups=container(["a", "b", gap, "a"]))


def test_decimal_commas_are_named():
    X = pd.DataFrame({"mass": [f"{n},5" for n in range(30)]})
    with pytest.warns(FitWarning, match="'mass' .* decimal commas .* '0,5'"):
        classifier().fit(X, np.arange(30) > 14)
    with pytest.raises(InputError, match=r"'mass', it has numbers with decimal commas"):
        VCA().fit(X)


def test_a_category_that_is_typed_another_way_is_told(model):
    with pytest.warns(FitWarning, match="only in case or spacing: 'Clay'"):
        model.predict(pd.DataFrame(COLUMNS).replace({"clay": "Clay", "sand": "peat"}))


@pytest.mark.parametrize("write", [export, save])
def test_the_refusal_of_a_wrapper_tells_what_the_inner_model_lacks(write, tmp_path):
    search = GridSearchCV(VCA(), {})
    search.best_estimator_ = VCA()
    for wrapper, told in [
        (make_pipeline(StandardScaler(), VCAClassifier()), "other steps.*: standardscaler.$"),
        (FixedThresholdClassifier(VCAClassifier(), threshold=0.2), "loses the threshold"),
        (search, "best_estimator_.$"),
    ]:
        with pytest.raises(InputError, match=told):
            write(wrapper, tmp_path / "out")


def test_a_lazy_frame_is_told_to_collect():
    pl = pytest.importorskip("polars")
    with pytest.raises(ValueError, match=r"collect\(\)"):
        VCAClassifier().fit(pl.DataFrame({"x": [1.0, 2.0]}).lazy(), [0, 1])
