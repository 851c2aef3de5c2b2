import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tables import part_rows

from vanishing._blocks import ArrayRows, Block, ColumnSummary
from vanishing._errors import InputError
from vanishing._fitting.sample import sample


def in_parts(X, labels, cuts):
    blocks = map(Block, np.split(X, cuts), np.split(labels, cuts))
    return part_rows([lambda b=b: [b] for b in blocks], X.shape[1], X.dtype, has_labels=True)


@given(st.integers(0, 999), st.integers(1, 80), st.booleans(), st.sampled_from([int, str, object]))
def test_order_and_blocking_change_nothing(seed, size, stratified, kind):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(300, 3)).astype(float)
    labels = rng.choice(4, size=300, p=[0.7, 0.2, 0.09, 0.01]).astype(kind)
    whole = sample(ArrayRows(X, labels), size, stratified=stratified)
    order = np.argsort(labels) if seed % 2 else rng.permutation(300)
    parts = in_parts(X[order], labels[order], np.sort(rng.integers(300, size=25)))
    np.testing.assert_equal(vars(sample(parts, size, stratified=stratified)), vars(whole))

    assert len(whole.X) <= size
    for number, row in enumerate(whole.X):
        copies = (row == X).all(axis=1) & (labels == whole.labels[number] if stratified else True)
        assert whole.repeats[number] == copies.sum()


@pytest.mark.parametrize("size", [1, 7, 60])
def test_a_full_sample_still_counts_later_copies_and_admits_a_late_class(rng, size):
    X, labels = rng.integers(12, size=(2000, 2)).astype(float), np.arange(2000) // 1900
    for stratified in (False, True):
        whole = sample(ArrayRows(X, labels), size, stratified=stratified)
        parts = in_parts(X, labels, np.arange(50, 2000, 50))
        np.testing.assert_equal(vars(sample(parts, size, stratified=stratified)), vars(whole))


def test_column_order_changes_nothing(rng):
    X, order = rng.normal(size=(500, 4)), [2, 0, 3, 1]
    first, second = (
        sample(rows, 20, columns=ColumnSummary.of(rows))
        for rows in (ArrayRows(X), ArrayRows(X[:, order]))
    )
    np.testing.assert_array_equal(first.X[:, order], second.X)


def test_rare_classes_are_kept_whole_and_weights_restore_the_counts(rng):
    labels = np.repeat(["common", "less", "rare"], [5000, 400, 4])
    taken = sample(ArrayRows(rng.normal(size=(5404, 2)), labels), 104, stratified=True)
    assert taken.classes.tolist() == ["common", "less", "rare"]
    assert taken.class_counts.tolist() == [5000, 400, 4]
    assert [np.sum(taken.labels == label) for label in taken.classes] == [50, 50, 4]
    totals = [taken.weights[taken.labels == label].sum() for label in taken.classes]
    assert totals == pytest.approx([5000, 400, 4])


@pytest.mark.parametrize("values", [(0.0, 1.0), (-1.0, 1.0), (1.0, 1 + 2**-52)])
def test_rows_of_two_values_are_told_apart_and_drawn_evenly(values):
    powers = 2 ** np.arange(16)
    rows = ArrayRows(np.where(np.arange(2**16)[:, None] & powers, *values))
    assert len(sample(rows, 2**17).X) == 2**16
    drawn = values[0] == sample(rows, 4000).X
    assert np.abs(drawn.mean(axis=0) - 0.5).max() < 0.03
    assert stats.kstest(drawn @ powers / 2**16, "uniform").pvalue > 0.001


def test_the_seed_chooses(rng):
    rows = ArrayRows(rng.normal(size=(1000, 1)))
    assert len(np.intersect1d(sample(rows, 100, 1).X, sample(rows, 100, 2).X)) < 25


def test_signed_zeros_are_one_value():
    assert sample(ArrayRows(np.array([[0.0], [-0.0]])), 5).repeats.tolist() == [2]


def test_nan_is_refused_even_outside_the_sample(rng):
    X = rng.normal(size=(1000, 2))
    X[700, 1] = np.nan
    with pytest.raises(InputError, match="NaN in column 2"):
        sample(ArrayRows(X), 1)
