"""Theorem 3.2 of Livni et al.: a Gram matrix's null space holds only the zero function."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import null_space

from vanishing import VCA
from vanishing.kernels import gram, monomial_null_space


def main(folder):
    angle = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    X = np.column_stack([np.cos(angle), np.sin(angle)])
    axis = np.linspace(-2, 2, 101)
    plane = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

    # Each null vector a gives a function sum_i a_i k(x, x_i) that vanishes on the points.
    null = null_space(gram(X, kernel="polynomial", degree=2))
    powers, coefficients = monomial_null_space(X, degree=2)
    functions = {
        "null space of the Gram matrix": gram(plane, X, "polynomial", degree=2) @ null,
        "null space of the monomials": np.prod(plane[:, None] ** powers, axis=2) @ coefficients.T,
        "VCA": VCA(max_degree=2).fit(X).transform(plane),
    }

    figure, panels = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
    for panel, (title, values) in zip(panels, functions.items(), strict=True):
        largest = np.abs(values).max(axis=1).reshape(len(axis), -1)
        summary = f"functions: {values.shape[1]}, largest value: {largest.max():.2g}"
        print(f"{title}: {summary}")
        image = panel.imshow(largest, extent=(-2, 2, -2, 2), origin="lower", vmin=0, vmax=1)
        panel.plot(*X.T, ".", color="white")
        panel.set_title(f"{title}\n{summary}", fontsize=10)
    figure.colorbar(image, label="largest absolute value", extend="max")
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "kernel-null-space.png", dpi=80)
    plt.close(figure)
    return plane, list(functions.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the picture")
    main(parser.parse_args().folder)
