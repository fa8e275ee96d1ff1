"""Vector operations, and the small kernels that stand in for NumPy, against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anomaly.stats.lanes.aligned import aligned_rows, aligned_zeros
from anomaly.stats.lanes.folds import greatest_of, least_of, marked, sum_of
from anomaly.stats.lanes.pairs import dot_of_pairs, pairs, plus_products, unpaired, within
from anomaly.stats.lanes.runs import counting, load_until, pack, running_totals, store_until, zeros
from anomaly.stats.lanes.tables import blend, transpose
from anomaly.stats.lanes.vectors import (
    doubles,
    filled,
    fused,
    greater,
    lane,
    lesser,
    load,
    root,
    singles,
    size_of,
    store,
    where,
)
from anomaly.stats.products import product
from anomaly.stats.selection import quantile


@numba.njit
def every_operation(values, out):
    a, b = load(values, 1, 8), load(values, 9, 8)
    store(out, 0, (a + b) * a - 2.0 / b)
    store(out, 8, root(size_of(a)))
    store(out, 16, lesser(a, b))
    store(out, 24, greater(a, 0.0))
    store(out, 32, where((a < b) & (a > 0.0) | (a == b), a, filled(a, lane(b, 2))))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_vectors_give_the_bits_that_numpy_does(kind):
    values, out = np.random.default_rng(0).normal(size=17).astype(kind), np.empty((5, 8), kind)
    values[[3, 12]], values[5] = np.nan, values[13]
    every_operation(values, out)
    a, b = values[1:9], values[9:]
    chosen = np.where((a < b) & (a > 0) | (a == b), a, b[2])
    assert_array_equal(out, [(a + b) * a - 2 / b, np.abs(a) ** 0.5, np.where(a < b, a, b), np.fmax(a, 0), chosen])


@pytest.mark.parametrize("count", [1, 2, 7, 500])
def test_quantiles_are_those_of_numpy(count):
    values, shares = np.random.default_rng(count).normal(size=count).round(1), [0.0, 0.01, 0.5, 0.75, 0.98, 1.0]
    assert_array_equal([quantile(values, share, np.empty(count + 8)) for share in shares], np.quantile(values, shares))


def test_a_row_of_a_product_does_not_depend_on_the_other_rows():
    rng = np.random.default_rng(0)
    left, right = rng.random((5, 9)), rng.random((9, 45))
    assert_allclose(product(left, right), left @ right, rtol=1e-14)
    assert_array_equal(product(left, right)[1:], product(left[1:], right))


@numba.njit(boundscheck=True)
def first_of_eight(values, offset):
    return lane(load(values, offset, 8), 0)


def test_a_vector_past_either_end_is_an_error_when_bounds_are_checked():
    assert first_of_eight(np.arange(10.0), 2) == 2
    for offset in (-1, 3):
        with pytest.raises(IndexError):
            first_of_eight(np.arange(10.0), offset)


@numba.njit
def fold_and_fuse(values, out):
    a, b = load(values, 0, 8), load(values, 8, 8)
    store(out, 0, running_totals(a) + counting() + zeros())
    store(out, 8, doubles(fused(singles(a), 3, singles(b))))
    return sum_of(a), least_of(a), greatest_of(a), marked(a > b)


def test_folds_and_running_totals_are_those_of_numpy():
    (a, b), out = (values := np.random.default_rng(0).integers(-99, 99, (2, 8)) / 4), np.empty((2, 8))
    assert fold_and_fuse(values, out) == (a.sum(), a.min(), a.max(), (a > b).sum())
    assert_array_equal(out, [a.cumsum() + np.arange(8), 3 * a + b])


@numba.njit(boundscheck=True)
def move_some(values, stop, out):
    some = load_until(values, 1, stop)
    store(out, 0, some)
    store_until(out, 8, 7 + stop, some)
    pack(out, 16, some, some > 0.0)


@pytest.mark.parametrize("stop", [0, 1, 2, 8, 9, 12])
def test_a_ragged_end_is_neither_read_nor_written(stop):
    values, out = np.random.default_rng(0).normal(size=stop), np.full((3, 8), 9.0)
    move_some(values, stop, out)
    some = values[1:9]
    assert_array_equal(out[:2], [[*some, *[rest] * (8 - len(some))] for rest in (np.nan, 9)])
    assert_array_equal(out[2, : (some > 0).sum()], some[some > 0])
    with pytest.raises(IndexError):
        move_some(values[:4], 5, out)


@numba.njit
def turn_and_blend(source, target):
    transpose(source, 2, source.shape[1], target, 8, 16)
    blend(target, 8, (0, 1), (2.0, -0.5))


def test_rows_are_transposed_and_blended():
    source, target = np.random.default_rng(0).normal(size=(8, 11)), np.zeros((9, 16))
    turn_and_blend(source, target)
    assert_array_equal(target[:8], np.hstack([np.zeros((8, 8)), source[:, 2:10].T]))
    assert_array_equal(target[8], 2 * target[0] - target[1] / 2)


@numba.njit
def multiply_pairs(values, rounded, sums, near):
    left, right = pairs(load(values, 0, 16)), pairs(load(values, 16, 16))
    store(rounded, 0, unpaired(left))
    totals = plus_products(load(sums, 0, 8), left, lane(right, 1))
    store(sums, 0, totals)
    store(near, 0, where(within(totals, -7, 500_000), 1.0, 0.0))
    return dot_of_pairs(left, right)


def test_the_products_of_pairs_are_exact():
    values = np.random.default_rng(0).uniform(-2000, 2000, (2, 16)).astype(np.float32)
    (left, right), rounded = values.round().astype(int), np.empty(16, np.float32)
    sums, near = np.arange(8, dtype=np.int32), np.empty(8)
    assert multiply_pairs(values, rounded, sums, near) == left @ right
    assert_array_equal(rounded, left)
    assert_array_equal(sums, np.arange(8) + left.reshape(8, 2) @ right[2:4])
    assert_array_equal(near, abs(sums + 7) < 500_000)
    assert 0 < near.sum() < 8


def test_aligned_arrays_start_on_a_cache_line_in_kernels_and_out():
    def make(count):
        return aligned_zeros(count, np.float32), aligned_rows(3, count)

    for maker in (make, numba.njit(make)):
        for count, (flat, rows) in [(count, maker(count)) for count in range(1, 30)]:
            assert flat.tolist() == [0] * count
            assert len(rows) == 3
            assert count <= rows.shape[1] < count + 8
            assert {each.ctypes.data % 64 for each in (flat, *rows)} == {0}
