"""Write a model file of each kind that format 3 adds, and the results that it must always give.

    cd tests && python -m version_3.write

These files stand for the ones that users hold. Once the format is released, do not rewrite them.
"""

import json
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from version_1.write import PROBES, two_rings
from version_2 import write as version_2

from vanishing import VCA, LawRegressor, VCAClassifier, VCAOutlierDetector, VCARegressor, save

FOLDER = Path(__file__).parent
DIGITS = [each[:800] for each in load_digits(return_X_y=True)]


def results(estimator):
    """What a user can see of a fitted estimator, as JSON."""
    if isinstance(estimator, LawRegressor) and hasattr(estimator, "laws_"):
        groups = np.resize(list(estimator.laws_), len(PROBES))
        values, std = estimator.predict(PROBES, return_std=True, groups=groups)
        laws = [f"{group}: {law}" for group, law in estimator.laws_.items()]
        return {"predict": values.tolist(), "std": std.tolist(), "laws_": laws}
    if isinstance(estimator, VCAClassifier):
        costs = {"n_ops_": estimator.n_ops_, "mean_ops_": estimator.mean_ops_}
        return costs | {"predict_proba": estimator.predict_proba(DIGITS[0][:10]).tolist()}
    if isinstance(estimator, VCARegressor):
        sizes = [list(each) for each in estimator.frontier_]
        return {"predict": estimator.predict(PROBES).tolist(), "frontier_": sizes}
    found = version_2.results(estimator)
    if isinstance(estimator, VCAOutlierDetector):
        found["column_scores"] = estimator.column_scores(PROBES).tolist()
    return found


def fitted_estimators():
    rings, radius = two_rings()
    noise = np.random.default_rng(1).normal(0, 0.01, 300)
    rate = (2.6 * radius * np.exp(-0.43 * rings.v) + noise).rename("rate")
    logged = rings.assign(u=np.exp(rings.v), w=(rings.u * rings.v).round(3))
    summed = rings.assign(w=(rings.u + rings.v).round(3))
    gappy = rings.assign(u=rings.u.mask(rings.index % 9 == 0))
    return {
        "logarithm": VCA().fit(logged, groups=radius),
        "exits": VCAClassifier(1150, random_state=0, mean_ops=600).fit(*DIGITS),
        "int8": VCAClassifier(1150, random_state=0, mean_ops=600, precision="int8").fit(*DIGITS),
        "formula": LawRegressor(formula="a*exp(-k*v)").fit(rings, rate),
        "groups": LawRegressor(formula="a*exp(-k*v)").fit(rings, rate, groups=radius),
        "regressor": VCARegressor(60, random_state=0).fit(rings, rate),
        "regressor_int8": VCARegressor(60, precision="int8", random_state=0).fit(gappy, summed),
        "detector": VCAOutlierDetector(max_degree=2, rules=["u <= 3"]).fit(summed),
    }


if __name__ == "__main__":
    for name, estimator in fitted_estimators().items():
        save(estimator, path := FOLDER / f"{name}.npz")
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in results(estimator).items())
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
