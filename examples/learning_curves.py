"""Figure 3 of Livni et al.: error against sample size on the toy problem of section 8.1."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from vanishing import AVI, VCAFeatures

SIZES = (20, 40, 100, 200)


def sample(size, mixing, rng):
    """Half on the ellipsoid and half on the cylinder, with noise, mapped into 10 dimensions."""
    half = size // 2
    sphere = rng.standard_normal((half, 3))
    ellipsoid = sphere / np.linalg.norm(sphere, axis=1, keepdims=True) * [1, 10, 1]
    angle, radius = rng.uniform(0, 2 * np.pi, half), np.sqrt(1.4)
    height = rng.uniform(-10, 10, half)
    cylinder = np.column_stack([radius * np.cos(angle), height, radius * np.sin(angle)])
    X = np.vstack([ellipsoid, cylinder]) + rng.normal(0, 0.1, (2 * half, 3))
    return X @ mixing, np.repeat([0, 1], half)


def random_mixing(rng):
    """A standard normal 3 x 10 matrix in which any two columns have a correlation of 0.5."""
    return (rng.standard_normal((3, 10)) + rng.standard_normal((3, 1))) / np.sqrt(2)


class Quadrics(TransformerMixin, BaseEstimator):
    """Each class's features of degree 2: all of them, or only the most vanishing one.

    Seven linear generators describe the mixing matrix. They and their multiples are zero on both
    classes, and are left out so that the head does not learn from their rounding errors.
    """

    def __init__(self, method=None, only_one=False):
        self.method = method
        self.only_one = only_one

    def fit(self, X, y):
        self.features_ = VCAFeatures(self.method)
        informative = self.features_.fit_transform(X, y).max(axis=0) > 1e-9
        self.kept_ = np.flatnonzero(informative & (self.features_.degrees_ == 2))
        if self.only_one:
            classes = self.features_.feature_classes_[self.kept_]
            self.kept_ = self.kept_[np.unique(classes, return_index=True)[1]]
        return self

    def transform(self, X):
        # A constant column keeps the head usable at a tolerance so tight that no quadric vanishes.
        return np.column_stack([self.features_.transform(X)[:, self.kept_], np.ones(len(X))])


def models():
    def with_head(features):
        return make_pipeline(features, StandardScaler(), LogisticRegression(max_iter=1000))

    def tuned_avi(normalization, tolerances):
        model = with_head(Quadrics(AVI(max_degree=2, normalization=normalization)))
        return GridSearchCV(model, {"quadrics__method__tol": tolerances}, cv=3)

    svm = make_pipeline(StandardScaler(), SVC(kernel="poly", gamma=0.1, coef0=1))
    svm_settings = {"svc__degree": [2, 3, 4], "svc__C": [1, 10, 100, 1000]}
    return {
        "VCA, two features": with_head(Quadrics(only_one=True)),
        "AVI, published test": tuned_avi("paper", 0.0002 * 2.0 ** np.arange(8)),
        "AVI, distance test": tuned_avi("gradient", 0.05 * 2.0 ** np.arange(6)),
        "polynomial SVM": GridSearchCV(svm, svm_settings, cv=3),
    }


def trial(size, seed):
    """The training and test error of each model, in percent."""
    rng = np.random.default_rng(seed)
    mixing = random_mixing(rng)
    test, train = sample(2000, mixing, rng), sample(size, mixing, rng)
    fitted = [model.fit(*train) for model in models().values()]
    return [[100 * (1 - model.score(*part)) for part in (train, test)] for model in fitted]


def main(folder, sizes=SIZES, n_trials=20):
    errors = np.array([[trial(size, seed) for seed in range(n_trials)] for size in sizes])
    means, spreads = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(n_trials)
    figure, panel = plt.subplots(figsize=(6.5, 4), layout="constrained")
    for k, name in enumerate(models()):
        panel.errorbar(sizes, means[:, k, 1], spreads[:, k, 1], color=f"C{k}", label=name)
        panel.plot(sizes, means[:, k, 0], "--", color=f"C{k}")
        for size, (train, test), spread in zip(sizes, means[:, k], spreads[:, k, 1], strict=True):
            print(f"{name}, {size} points: train {train:.1f}%, test {test:.1f}% +- {spread:.1f}")
    panel.set(xscale="log", xlabel="training points", ylabel="error (%)", ylim=0)
    panel.set_xticks(sizes, sizes)
    panel.minorticks_off()
    panel.legend(title="solid: test, dashed: train")
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "learning-curves.png", dpi=80)
    plt.close(figure)
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the picture")
    main(parser.parse_args().folder)
