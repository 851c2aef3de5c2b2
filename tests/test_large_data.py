"""Memory maps, streamed parts and Dask collections give what an array in memory gives."""

import operator
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from tables import part_rows

from vanishing import AVI, OAVI, VCA, VCAClassifier, VCAFeatures, VCAOutlierDetector
from vanishing._blocks import ArrayRows, Block, Reduction
from vanishing._errors import InputError

pytestmark = pytest.mark.usefixtures("hasty")

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

#: Empty blocks, and blocks shorter than the number of candidates.
CHUNKS = (0, 3, 1, 0, 250, 7, 339, 0)


def curve(n_rows=600, noise=0.0):
    """Points, in order, of a sphere's intersection with a cubic."""
    angle = np.linspace(0, 2 * np.pi, n_rows)
    z = 0.5 * np.cos(3 * angle)
    X = np.column_stack([np.cos(angle), np.sin(angle), z])
    return X + noise * np.random.default_rng(0).normal(size=X.shape) + [5, 0, -2]


def streamed(X, labels=None, names=None):
    edges = np.cumsum(CHUNKS)[:-1]
    pieces = [None] * len(CHUNKS) if labels is None else np.split(labels, edges)
    parts = [lambda block=block: [block] for block in map(Block, np.split(X, edges), pieces)]
    return part_rows([*parts, list], X.shape[1], X.dtype, names, has_labels=labels is not None)


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


SOURCES = {
    "memory map": mapped,
    "parts": lambda X, _: streamed(X),
    "dask array": lambda X, _: da.from_array(X, chunks=(CHUNKS, 2)),
    "dask frame": lambda X, _: dd.from_pandas(pd.DataFrame(X), npartitions=9),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("noise", "tol"), [(0, 0), (0, "auto"), (1e-3, 3e-3), (1e-3, "auto")])
def test_the_same_generators_from_every_source(source, noise, tol, rng, tmp_path):
    X = curve(noise=noise)
    expected = VCA(tol=tol, max_degree=3).fit(X)
    found = VCA(tol=tol, max_degree=3).fit(SOURCES[source](X, tmp_path))
    assert found.degrees_.tolist() == expected.degrees_.tolist()
    assert found.degrees_[[0, -1]].tolist() == [2, 3]
    probes = X.mean(axis=0) + rng.normal(size=(100, 3))
    assert subspace_angles(found.transform(probes), expected.transform(probes)).max() < 1e-8


@pytest.fixture(scope="module")
def table():
    """Sorted labels, one of which is absent from most blocks."""
    frame = pd.DataFrame(curve(noise=0.05), columns=["a", "b", "c"])
    return frame.assign(kind=np.repeat(["low", "mid", "rare"], [300, 270, 30]))


def pairs(table, folder):
    X, y, names = table[["a", "b", "c"]].to_numpy(), table.kind.to_numpy(), ["a", "b", "c"]
    array, frame = da.from_array(X, chunks=(CHUNKS, 3)), dd.from_pandas(table, npartitions=7)
    frame.to_parquet(folder)
    parquet = dd.read_parquet(folder)
    return {
        "parts": (streamed(X, y, names), None),
        "array and list": (array, y.tolist()),
        "arrays chunked differently": (array, da.from_array(y.astype(str), chunks=97)),
        "array and series": (array, frame.kind),
        "frame and series": (frame[names], frame.kind.astype("category")),
        "frame and pandas": (frame[names], table.kind),
        "nullable parquet": (parquet[names].astype("Float64"), parquet[["kind"]]),
        "pandas and series": (table[names], frame.kind),
    }


def test_labels_go_with_their_rows(table, tmp_path):
    X = table[["a", "b", "c"]].to_numpy()
    expected = VCAFeatures().fit(X, table.kind).transform(X)
    for case, (rows, labels) in pairs(table, tmp_path).items():
        found = VCAFeatures().fit(rows, labels)
        assert found.classes_.tolist() == ["low", "mid", "rare"], case
        if not case.startswith("array"):
            assert found.feature_names_in_.tolist() == ["a", "b", "c"], case
        np.testing.assert_allclose(found._model.features(X), expected, atol=1e-8, err_msg=case)


def test_row_wise_methods_read_nothing_until_computed():
    X, reads = curve(), []
    fitted = VCA(tol=0, max_degree=3).fit(X)
    watched = da.from_array(X, chunks=(CHUNKS, 3)).map_blocks(
        lambda block: reads.append(len(block)) or block, meta=X[:0]
    )
    values, gradients = fitted.transform(watched), fitted.gradient(watched)
    assert (values.shape, gradients.shape) == (fitted.transform(X).shape, fitted.gradient(X).shape)
    assert not reads
    np.testing.assert_allclose(values.compute(), fitted.transform(X), atol=1e-12)
    np.testing.assert_allclose(gradients.compute(), fitted.gradient(X), atol=1e-12)
    assert sum(reads) == 2 * len(X)


def test_a_fit_may_be_the_first_use_of_dask_in_a_process():
    code = (
        "import dask.array as da, vanishing\n"
        "print(vanishing.VCA(tol=0).fit(da.arange(3.0, chunks=2)[:, None]).degrees_)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[3]\n"


def test_a_frames_columns_are_checked_by_name(table):
    fitted = VCAFeatures().fit(table[["a", "b", "c"]], table.kind)
    frame = dd.from_pandas(table, npartitions=3)
    lazy = fitted.transform(frame[["a", "b", "c"]])
    np.testing.assert_allclose(lazy.compute(), fitted.transform(table[["a", "b", "c"]]), atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame[["b", "a", "c"]])


def test_bad_input_is_refused(table):
    frame, X = dd.from_pandas(table, npartitions=4), da.from_array(curve(), chunks=(200, 3))
    numbers = frame[["a", "b", "c"]]
    for rows, labels, message in [
        (frame, frame.kind, r"Not real numbers: kind"),
        (X[:, 0], frame.kind, "known number of columns"),
        (X[:0], [], "no rows"),
        (X, None, "needs y"),
        (X, table.kind[1:], "600 rows, but there are 599 labels"),
        (X, da.zeros(601), "600 rows, but there are 601 labels"),
        (X, X, "must be a vector"),
        (X, X[:, 0], "continuous"),
        (numbers, frame.kind[frame.a > 5], "A partition of X has 150 rows"),
        (numbers, frame.kind.where(frame.a > 5), "no label"),
        (numbers.where(numbers < 5.9), frame.kind, "NaN in column 1"),
    ]:
        with pytest.raises(InputError, match=message):
            VCAFeatures().fit(rows, labels)


def test_a_failed_fit_leaves_no_old_model_beside_the_new_columns():
    estimator = VCA(tol=0, max_degree=2).fit(curve())
    with pytest.raises(InputError, match="NaN"):
        estimator.fit(np.full((5, 2), np.nan))
    with pytest.raises(NotFittedError):
        estimator.transform(np.zeros((1, 2)))


def test_memory_does_not_grow_with_a_maps_rows(tmp_path):
    def peak(n_rows):
        X = mapped(curve(n_rows, noise=1e-3).astype(np.float32), tmp_path)
        tracemalloc.start()
        try:
            VCA(tol=3e-3, max_degree=2).fit(X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_500_000) < 1.2 * peak(300_000)


@pytest.mark.parametrize("length", [1, 15, 16, 17, 256, 257, 4400])
def test_a_tree_takes_every_item_once_in_order_and_is_shallow(length):
    in_order = Reduction(None, operator.add, 1).merged([[item] for item in range(length)])
    assert in_order == [list(range(length))]
    assert Reduction(None, lambda *depths: max(depths) + 1, 1).merged([0] * length)[0] <= 3 * 16


def test_a_labels_rows_lose_the_label():
    rows = ArrayRows(np.eye(3), np.array([0, 1, 0]))
    assert rows.map(lambda block: block).has_labels
    assert not rows.labelled(0).has_labels
    assert rows.labelled(0).reduce(lambda block: block.X.sum(axis=0), operator.add).tolist() == [
        1,
        0,
        1,
    ]


def test_the_classifier_is_the_same_from_any_source_and_predicts_lazily(table, tmp_path):
    X = table[["a", "b", "c"]]
    fit = VCAClassifier(max_ops=30, random_state=0).fit
    expected = fit(X, table.kind).predict_proba(X)
    sources = pairs(table, tmp_path)
    np.testing.assert_array_equal(fit(*sources["parts"]).predict_proba(X), expected)
    frame, labels = sources["frame and series"]
    model = fit(frame, labels)
    for method in [model.predict, model.predict_proba, model.decision_function]:
        assert isinstance(lazy := method(frame), da.Array)
        assert lazy.compute() == pytest.approx(method(X), abs=1e-4)
    assert model.score(X, table.kind) > 0.9


@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (VCAOutlierDetector(max_degree=2), ["score_samples", "predict", "broken_equations"]),
        (VCA(max_degree=2, robust=True), ["distance", "project", "is_outlier"]),
        (AVI(max_degree=2), ["transform"]),
        (OAVI(max_degree=2), ["transform"]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_other_estimator_agrees_on_dask_and_stays_lazy(estimator, methods):
    X = np.random.default_rng(0).permutation(curve(noise=1e-3))
    lazy = da.from_array(X, chunks=(CHUNKS, 3))
    expected, found = clone(estimator).fit(X), clone(estimator).fit(lazy)
    for method in methods:
        result = getattr(found, method)(lazy).compute()
        assert result.size
        np.testing.assert_allclose(result, getattr(expected, method)(X), rtol=1e-6, atol=1e-9)


def test_groups_go_with_their_rows():
    angle, radius = np.tile(np.linspace(0, 6, 200), 3), np.repeat([1.0, 2.0, 3.5], 200)
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    lazy = da.from_array(X, chunks=(CHUNKS, 2)), da.from_array(radius, chunks=77)
    for rows, groups in [lazy, (X, lazy[1]), (streamed(X, radius), None)]:
        assert str(VCA(max_degree=2).fit(rows, groups=groups).conserved()) == "[x1**2 + x2**2]"
    with pytest.raises(InputError, match="X has 600 rows"):
        VCA().fit(X, groups=radius[1:])
    with pytest.raises(InputError, match="no label or group"):
        VCA().fit(X, groups=np.where(angle > 5, np.nan, radius))
