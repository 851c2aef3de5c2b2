"""A circle among noisy points and outliers, drawn beside each degree's spectrum."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from vanishing import VCA, plots


def main(folder):
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 400)
    points = pd.DataFrame({"x": 5 * np.cos(angle), "y": 5 * np.sin(angle)})
    points += rng.normal(0, 0.1, points.shape)
    points[:20] = rng.uniform(-6, 6, (20, 2))
    vca = VCA(robust=True).fit(points)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    plots.zero_set(vca, points, left)
    plots.spectrum(vca, right)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "discovery.png", dpi=80)
    plt.close(figure)
    return vca.equations()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the picture")
    print(main(parser.parse_args().folder))
