"""scikit-learn's own checks, with those for column names and `set_output` that it leaves out."""

import pytest
from sklearn.utils import estimator_checks

from vanishing import (
    AVI,
    OAVI,
    VCA,
    LawRegressor,
    VCAClassifier,
    VCAFeatures,
    VCAOutlierDetector,
    VCARegressor,
)
from vanishing._fitting.formulas.forms import VARIANTS
from vanishing.kernels import GramTransformer

pytestmark = pytest.mark.usefixtures("hasty")

TRANSFORMERS = [
    VCA(),
    VCA(tol=0.3, max_degree=3),
    VCAFeatures(),
    VCAFeatures(VCA(tol=0.5)),
    AVI(),
    AVI(0.3, 2),
    OAVI(),
    OAVI(0.3, 2, test="abm"),
    GramTransformer(),
    GramTransformer("laplacian", gamma="median"),
]
ESTIMATORS = [*TRANSFORMERS, VCAClassifier(), VCAClassifier(refine=False), VCAOutlierDetector()]
ESTIMATORS += [LawRegressor(), VCARegressor(max_ops=24)]


@pytest.fixture(autouse=True)
def two_standard_forms(monkeypatch):
    """The checks' targets are mostly noise, to which fitting all the forms takes long."""
    few = {name: VARIANTS[name] for name in ("decay", "Gaussian peak")}
    monkeypatch.setattr("vanishing._fitting.formulas.search.VARIANTS", few)


# scikit-learn 1.9.0 hands pytest a generator, which pytest deprecates.
CHECKS = estimator_checks.parametrize_with_checks(ESTIMATORS)


@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
def test_default_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
def test_named_output(estimator, check):
    check(type(estimator).__name__, estimator)
