"""Vector operations, and the small kernels that stand in for NumPy, against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anomaly.stats.products import product
from anomaly.stats.quantiles import quantile
from anomaly.stats.vectors import filled, greater, lane, lesser, load, root, size_of, store, where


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
