"""Early exits beside one model of the same mean cost, on a table with noisy classes.

    python benchmarks/exits.py

It reads phoneme.csv.gz from $VANISHING_SHARED/data. table1.py does the same for the larger sets.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import calibration_error, print_table, split

from vanishing import VCAClassifier

SPLITS, BUDGETS = 3, (150, 600)


def measured(X, y, X_test, y_test, **settings):
    model = VCAClassifier(**settings).fit(X, y)
    found = model.predict_proba(X_test)
    error = 1 - model.score(X_test, y_test)
    return model.mean_ops_, model.n_ops_, 100 * error, 100 * calibration_error(y_test, found)


if __name__ == "__main__":
    table = pd.read_csv(Path(os.environ["VANISHING_SHARED"], "data", "phoneme.csv.gz"))
    y, X, rows = table.pop("oral").to_numpy(int), table.to_numpy(), []
    for settings in ({name: ops} for ops in BUDGETS for name in ("max_ops", "mean_ops")):
        found = [measured(*split(X, y, k), random_state=k, **settings) for k in range(SPLITS)]
        rows.append([settings, *np.mean(found, axis=0).round(2)])
    print_table(["settings", "`mean_ops_`", "`n_ops_`", "error %", "ECE %"], rows)
