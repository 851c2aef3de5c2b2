"""Section 6 of Livni et al.: AVI depends on the order of the variables, and repeats itself."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from vanishing import AVI, OAVI, VCA

#: Five points leave one conic, and cubics that can be chosen in many ways.
POINTS = np.array([[-1.0, -0.4], [-0.3, 0.9], [0.2, -1.0], [0.7, 0.6], [1.1, -0.3]])


def zero_sets(method, order, panel):
    """Fit with the columns in `order`, and draw the zero sets in the original coordinates."""
    axis = np.linspace(-2, 2, 200)
    plane = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    values = method(tol=0).fit(POINTS[:, order]).transform(plane[:, order])
    for k, generator in enumerate(values.T):
        panel.contour(axis, axis, generator.reshape(len(axis), -1), [0], colors=f"C{k}")
    panel.plot(*POINTS.T, "o", color="black")
    names = ", ".join("xy"[i] for i in order)
    panel.set(title=f"{method.__name__}, columns {names}", aspect="equal", xticks=[], yticks=[])
    return values


def change(first, second):
    """How far the worst of the `first` generators is from any of the `second`, up to sign."""
    gaps = np.abs(np.abs(first[:, :, None]) - np.abs(second[:, None])).max(axis=0)
    return gaps.min(axis=1).max() / np.abs(first).max()


def on_the_axis(count):
    return np.column_stack([np.zeros(count), np.linspace(-1, 1, count)])


def main(folder):
    figure = plt.figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplot_mosaic([["AVI", "AVI'", "counts"], ["VCA", "VCA'", "counts"]])
    changes, counts, sizes = {}, {}, range(2, 13)
    for method in (AVI, VCA):
        name = method.__name__
        changes[name] = change(
            zero_sets(method, [0, 1], panels[name]), zero_sets(method, [1, 0], panels[f"{name}'"])
        )
        print(f"{name}: swapping the columns changes a generator by {changes[name]:.1e}")
    for method, style in [(AVI, "o-"), (OAVI, "s-"), (VCA, "x--")]:
        name = method.__name__
        counts[name] = [len(method(tol=0).fit(on_the_axis(size)).degrees_) for size in sizes]
        panels["counts"].plot(sizes, counts[name], style, label=name)
        print(f"{name} on 5 points with x1 = 0: {method(tol=0).fit(on_the_axis(5)).equations()}")
    panels["counts"].set(xlabel="points with $x_1 = 0$", ylabel="generators", ylim=0)
    panels["counts"].legend()
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "avi-claims.png", dpi=80)
    plt.close(figure)
    return changes, counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the picture")
    main(parser.parse_args().folder)
