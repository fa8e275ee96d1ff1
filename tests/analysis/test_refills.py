"""A tank's refills are ordinary, and hide nothing."""

import numpy as np
import pytest

import anomaly


def tank(seed, waits=(150, 500), rate=100.0, count=12):
    """It drains, and is filled to 100 at `rate` a row. Gives the rows at which it is full too."""
    random, levels, full = np.random.default_rng(seed), [100.0], []
    for wait in random.integers(*waits, count):
        levels += list(100 - random.gamma(4, 0.04, wait).cumsum())
        while levels[-1] < 100:
            levels.append(min(levels[-1] + rate, 100))
        full.append(len(levels) - 1)
    return random.normal(levels[:-30], 0.2), full[:-1]


def flagged(values, **options):
    return anomaly.times(values, **options).table["anomaly"].arg_true().to_numpy()


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("shape", [{}, {"waits": (260, 320)}, {"rate": 5.0}, {"count": 6}])
def test_refills_get_no_more_flags_than_noise_does(shape, way):
    assert sum(len(flagged(way * tank(seed, **shape)[0])) for seed in range(5)) <= 12


def test_the_expected_values_are_in_the_units_of_the_tank():
    values, _ = tank(0)
    assert np.abs(anomaly.times(values).table["expected"].to_numpy() - values).max() < 2


@pytest.mark.parametrize(("rows", "change"), [(1, 4), (40, -6), (None, -8)], ids=["spike", "dip", "theft"])
def test_a_change_far_smaller_than_a_refill_is_flagged(rows, change):
    values, full = tank(1, waits=(260, 320))
    start = full[4] + 100
    values[start : start + rows if rows else full[5]] += change
    assert np.abs(flagged(values) - start).min() <= 1


def test_a_refill_that_stops_short_is_flagged():
    values, full = tank(2, waits=(260, 320))
    values[full[4] : full[5]] -= 22
    assert np.abs(flagged(values) - full[4]).min() <= 1


def test_three_refills_are_no_routine():
    values, full = tank(3, count=4)
    assert set(full) <= set(flagged(values))
