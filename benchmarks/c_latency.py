"""The time that an exported classifier takes for one row."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from vanishing._export.c import c_source

#: In strict C99, GCC fuses no multiply with its add unless it is told that it may.
NATIVE = ("-O3", "-march=native", "-ffp-contract=fast")
_MAX_ROWS = 1000

_DRIVER = r"""
#include <stdio.h>
#include <time.h>

int vanishing_predict(const float *x);
static float rows[N_ROWS][N_COLUMNS];
static int classes[N_ROWS];

int main(void)
{
    double best = 1e9;
    if (fread(rows, sizeof rows, 1, stdin) != 1)
        return 1;
    for (int round = 0; round < 10; round++) {
        const clock_t start = clock();
        double calls = 0, elapsed;
        do {
            for (int i = 0; i < N_ROWS; i++)
                classes[i] = vanishing_predict(rows[i]);
            calls += N_ROWS;
            elapsed = (double)(clock() - start) / CLOCKS_PER_SEC;
        } while (elapsed < 0.05);
        best = elapsed / calls < best ? elapsed / calls : best;
    }
    printf("%g\n", best);
    for (int i = 0; i < N_ROWS; i++)
        printf("%d\n", classes[i]);
    return 0;
}
"""


def c_latency(classifier, X, flags=NATIVE):
    """Seconds per call of ``vanishing_predict`` on the first rows of `X`, with warm caches.

    The model is compiled apart from its caller, and its answers are checked against Python's.
    """
    X = np.ascontiguousarray(np.asarray(X)[:_MAX_ROWS], dtype=np.float32)
    sizes = [f"-DN_ROWS={len(X)}", f"-DN_COLUMNS={X.shape[1]}"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.c").write_text(c_source(classifier._model, classifier._names))
        (folder / "main.c").write_text(_DRIVER)
        build = [os.environ.get("CC", "cc"), "-std=c99", *flags, *sizes, "model.c", "main.c"]
        subprocess.run([*build, "-o", "run"], cwd=folder, check=True)
        run = subprocess.run([folder / "run"], input=X.tobytes(), capture_output=True, check=True)
    seconds, *indices = run.stdout.split()
    indices = np.array(indices).astype(int)
    agreed = (indices >= 0) & (classifier.classes_[indices] == classifier._model.predict(X))
    if agreed.mean() < 0.995:  # Rounding may tip a near tie.
        raise RuntimeError(f"C and Python agree on only {agreed.sum()} of {len(X)} rows.")
    return float(seconds)
