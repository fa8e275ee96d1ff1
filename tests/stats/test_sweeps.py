"""Formulas that kernels sweep along arrays, against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anomaly.stats.lanes.formulas import extremes
from anomaly.stats.lanes.powers import exp2, lane_exp, lane_log, log2
from anomaly.stats.lanes.sweeps import summed
from anomaly.stats.lanes.vectors import fused, load, store


@summed(2)
def mix(out, x, level):
    written = out.write(((x > 0) ^ (x.place >= 3)).choose(1 / x, abs(level - x).at_most(1)))
    return written, x.polynomial(2, 3, 4)


@summed(0)
def there_and_back(powers, logs, x):
    logs.write(log2(powers.write(exp2(x))))


@numba.njit
def sweep(out, x, count):
    return mix(out, 2, x, 1, 0.5, count), extremes(x, 1, count)


@pytest.mark.parametrize("count", [-1, 0, 1, 7, 8, 9, 29])
def test_a_sweep_touches_just_the_values_that_it_is_given(count):
    values, out = np.random.default_rng(0).normal(size=40), np.full(40, 9.0)
    x = values[1 : max(count, 0) + 1]
    values[0] = values[len(x) + 1 :] = 1e9
    sums, ends = sweep(out, values, count)
    expected = np.where((x > 0) ^ (np.arange(len(x)) >= 3), 1 / x, np.minimum(abs(0.5 - x), 1))
    assert_array_equal(out, [9, 9, *expected, *[9] * (38 - len(x))])
    assert_allclose(sums, [expected.sum(), np.polyval([2, 3, 4], x).sum()], rtol=1e-13)
    assert ends == (x.max(initial=-np.inf), -x.min(initial=np.inf))


def test_the_largest_ignores_nan():
    assert sweep(np.empty(20), np.array([0, np.nan, 3, -2, *[np.nan] * 8]), 11)[1] == (3, 2)


def test_powers_and_logarithms_are_as_close_as_they_say():
    x, (powers, logs) = np.random.default_rng(0).uniform(-1020, 1020, 999), np.empty((2, 999))
    numba.njit(lambda powers, logs, x: there_and_back(powers, 0, logs, 0, x, 0, len(x)))(powers, logs, x)
    assert_allclose(powers, 2**x, rtol=1e-10)
    assert_allclose(logs, np.log2(powers), rtol=0, atol=1e-11)


def test_numbers_and_short_vectors_are_repeated():
    x, out = np.arange(16.0), np.empty(16)
    numba.njit(lambda x, out: store(out, 0, fused(load(x, 1, 8), load(x, 0, 16), 3)))(x, out)
    assert_array_equal(out, np.tile(x[1:9], 2) * x + 3)


def test_the_exponential_and_logarithm_of_one_number_are_as_close_as_they_say():
    for x in np.random.default_rng(0).uniform(-700, 700, 99):
        assert_allclose(lane_exp(x, False), np.exp(x), rtol=1e-11)
        assert_allclose(lane_exp(x, True), np.exp(x), rtol=2e-13)
        assert_allclose(lane_log(np.exp(x)), x, rtol=0, atol=1e-12)
