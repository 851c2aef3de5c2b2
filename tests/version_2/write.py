"""Write a model file of each kind that format 2 adds, and the results that it must always give.

    cd tests && python -m version_2.write

These files stand for the ones that users hold. Once the format is released, do not rewrite them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from version_1 import write as version_1

from vanishing import VCA, LawRegressor, VCAClassifier, VCAOutlierDetector, save

FOLDER = Path(__file__).parent


def results(estimator):
    """What a user can see of a fitted estimator, as JSON."""
    if isinstance(estimator, LawRegressor):
        law, (_, std) = estimator.law_, estimator.predict(version_1.PROBES, return_std=True)
        errors = {"std": std.tolist(), "covariance": law.covariance.tolist(), "law_": str(law)}
        return version_1.results(estimator) | errors
    if not hasattr(estimator, "laws_"):
        found = version_1.results(estimator) | {"n_bytes_": estimator.n_bytes_}
        if estimator.unknown is not None:
            found["is_unknown"] = estimator.is_unknown(version_1.PROBES).tolist()
        return found
    laws = [[law.verdict, f"{law.share!s:.6}", " ".join(law.columns)] for law in estimator.laws_]
    return version_1.results(estimator) | {"laws_": laws}


def fitted_estimators():
    rings, radius = version_1.two_rings()
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-2, 2, (2, 300))
    crossed = pd.DataFrame({"u": u, "v": np.where(v > 0, u, 1 - 0.37 * u), "w": 0.1})
    crossed.v += rng.normal(0, 0.01, 300)
    sectors = np.floor(np.arctan2(rings.iloc[:, 1], rings.iloc[:, 0]) * 2.5 + radius) % 3
    rate = 2.6 * rings.u * np.exp(-0.43 * rings.v) + np.random.default_rng(1).normal(0, 0.01, 300)
    gappy = rings.mask(np.random.default_rng(1).random(rings.shape) < 0.05)
    gappy[gappy.columns[2]] = rings.iloc[:, 2].round().astype("category")
    return {
        "sparse": VCAClassifier(60, random_state=0).fit(rings, sectors),
        "routed": VCAClassifier(60, random_state=0, max_bytes=1500).fit(rings, sectors),
        "int8": VCAClassifier(200, random_state=0, precision="int8").fit(rings, sectors),
        "unknown": VCAClassifier(200, random_state=0, unknown=0.05).fit(rings, sectors),
        "gaps": VCAClassifier(200, random_state=0, precision="int8").fit(gappy, sectors),
        "groups": VCA(max_degree=2).fit(rings, groups=radius),
        "union": VCA().fit(crossed, groups=rng.integers(2, size=300)),
        "tol": VCA(tol=0.005, max_degree=2).fit(rings, groups=radius),
        "formula": LawRegressor().fit(rings, rate.rename("rate")),
        "detector": VCAOutlierDetector(max_degree=2).fit(rings[:150]),
        "small-detector": VCAOutlierDetector(0.05, max_degree=2, max_ops=120).fit(rings[:150]),
    }


if __name__ == "__main__":
    for name, estimator in fitted_estimators().items():
        save(estimator, path := FOLDER / f"{name}.npz")
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in results(estimator).items())
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
