"""Write a model file of each kind, and beside it the results that it must always give.

    python tests/version_1/write.py

These files stand for the ones that users hold. Once the format is released, do not rewrite them.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from vanishing import AVI, OAVI, VCA, VCAClassifier, VCAFeatures, VCAOutlierDetector, save
from vanishing._cli import main

FOLDER = Path(__file__).parent
PROBES = pd.DataFrame([[0.6, 0.8, 2.2], [0, -2, -4], [-1.2, 0.3, 0], [2.5, 2, 6]], columns=[*"uvw"])

_METHODS = "transform distance is_outlier broken_equations predict predict_proba decision_function"
_ATTRIBUTES = "classes_ degrees_ hilbert_function_ stop_reason_ units_ n_ops_ offset_"
#: Rows that only a record of the training table makes readable: an id, and then u, v and w.
UNNAMED = "1;0,600;0,800;2,200\n2;0;-999;-4\n3;0;-2;-4\n"


def results(estimator):
    """What a user can see of a fitted estimator, as JSON."""
    names = [name for name in _ATTRIBUTES.split() if hasattr(estimator, name)]
    found = {name: getattr(estimator, name) for name in names}
    for name in _METHODS.split():
        if hasattr(estimator, name):
            found[name] = getattr(estimator, name)(PROBES)
    for name in ("equations", "conserved"):
        if hasattr(estimator, name):
            found[name] = str(getattr(estimator, name)())
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def predicted(model, folder):
    """What `vanishing predict` writes for the UNNAMED rows."""
    (folder / "rows.csv").write_text(UNNAMED)
    assert main(["predict", str(model), str(folder / "rows.csv"), "-o", str(folder / "out")]) == 0
    return (folder / "out").read_text()


def two_rings():
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, 2 * np.pi, 300), np.repeat([1.0, 2.0], 150)
    points = (
        radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) @ [[1, 0, 1], [0, 1, 2]]
    )
    return pd.DataFrame(rng.normal(points, 0.002), columns=PROBES.columns), radius


def write_by_command(folder):
    rings, radius = two_rings()
    labelled = rings.assign(ring=np.where(radius == 1, "+1", "02"))
    for command, table, flags in [
        ("train", labelled, ["--max-ops", "50"]),
        ("discover", rings[:150], []),
    ]:
        table.to_csv(source := folder / "table.csv", sep=";", decimal=",", index_label="id")
        model = FOLDER / f"{command}.npz"
        assert main([command, str(source), "-o", str(model), "--missing", "-999", *flags]) == 0
        model.with_suffix(".csv").write_text(predicted(model, folder))


def fitted_estimators():
    rings, radius = two_rings()
    circle, labels = rings[:150], np.where(radius == 1, "inner", "outer").astype(object)
    seed = np.random.RandomState(0)
    return [
        VCA(max_degree=2).fit(rings, groups=radius),
        AVI(max_degree=2).fit(circle),
        OAVI(max_degree=2).fit(circle),
        VCAFeatures(VCA(tol=np.array([0.01, 0.01, 0.02]), max_degree=2)).fit(rings, radius > 1),
        VCAClassifier(50, class_weight={"inner": 2.0}, random_state=seed).fit(rings, labels),
        VCAOutlierDetector(max_degree=2).fit(circle),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_by_command(Path(folder))
    for estimator in fitted_estimators():
        path = FOLDER / f"{type(estimator).__name__}.npz"
        save(estimator, path)
        lines = (f'  "{name}": {json.dumps(value)}' for name, value in results(estimator).items())
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
