"""Two rings that no line separates become linearly separable under each explicit embedding."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.svm import SVC

from vanishing.kernels import embed

EMBEDDINGS = {
    "none: $(u_1, u_2)$": {"kernel": "linear"},
    r"$(u_1, u_2, \|u\|^2)$": {"kernel": "paraboloid"},
    r"$(u_1^2, u_2^2, \sqrt{2} u_1 u_2)$": {"degree": 2, "coef0": 0},
    "all 6 monomials up to degree 2": {"degree": 2, "coef0": 1},
}


def ring(count, radius, rng):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.1, (count, 2))


def side_view(embedded, normal):
    """Coordinates along the separating plane's widest direction, and across the plane."""
    normal = normal / np.linalg.norm(normal)
    within = embedded - np.outer(embedded @ normal, normal)
    widest = np.linalg.svd(within - within.mean(axis=0))[2][0]
    return embedded @ widest, embedded @ normal


def main(folder):
    rng = np.random.default_rng(0)
    X, y = np.vstack([ring(24, 2, rng), ring(16, 1, rng)]), np.repeat([1, -1], [24, 16])
    figure, panels = plt.subplots(1, 4, figsize=(11, 3.1), layout="constrained")
    errors = []
    for panel, (title, settings) in zip(panels, EMBEDDINGS.items(), strict=True):
        embedded = embed(X, **settings)
        svm = SVC(kernel="linear", C=100).fit(embedded, y)
        errors.append(int(np.sum(svm.predict(embedded) != y)))
        print(f"{settings}: {errors[-1]} of {len(y)} points on the wrong side")
        if settings.get("kernel") == "linear":
            along, across = X.T
            panel.set(xlabel="$u_1$", ylabel="$u_2$", aspect="equal")
        else:
            along, across = side_view(embedded, svm.coef_[0])
            panel.axhline(-svm.intercept_[0] / np.linalg.norm(svm.coef_), color="black", lw=1)
            panel.set(xlabel="along the plane", ylabel="across the plane")
        panel.plot(along[y > 0], across[y > 0], "+")
        panel.plot(along[y < 0], across[y < 0], "o", fillstyle="none")
        panel.set_title(f"{title}\n{errors[-1]} errors", fontsize=10)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "two-rings.png", dpi=80)
    plt.close(figure)
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the picture")
    main(parser.parse_args().folder)
