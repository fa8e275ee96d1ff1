"""A reading that is rounded to about its own noise hides no spike."""

import numpy as np
import pytest

import anomaly


def readings(noise, seed, length=4000):
    random = np.random.default_rng(seed)
    values = np.round(20 + 3 * np.sin(np.arange(length) * np.pi / 144) + random.normal(0, noise, length))
    values[spike := random.integers(100, length - 100)] += 10
    return values, spike


@pytest.mark.parametrize("method", ["auto", "hampel"])
@pytest.mark.parametrize("noise", [0.1, 0.3, 0.4, 0.6])
def test_a_spike_of_ten_ticks_is_flagged_and_single_ticks_are_not(method, noise):
    others = 0
    for seed in range(5):
        values, spike = readings(noise, seed)
        flags = anomaly.times(values, method=method, period=288).table["anomaly"]
        assert flags[int(spike)]
        others += flags.sum() - 1
    assert others <= 15


@pytest.mark.parametrize("method", ["hampel", "spectral"])
@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_a_tick_of_a_tenth_is_judged_as_a_tick_of_one(method, noise):
    values, _ = readings(noise, 0, 8640)
    whole, tenths = (anomaly.times(values * tick, method=method).table["anomaly"] for tick in (1, 0.1))
    assert whole.any()
    assert whole.equals(tenths)


@pytest.mark.parametrize(("period", "cycles"), [(7, 100), (24, 60)])
def test_a_count_of_runs_is_no_gauge_so_a_missed_a_double_and_a_stray_run_are_flagged(period, cycles):
    runs = (np.arange(period * cycles) % period == 3).astype(float)
    odd = [15 * period + 5, 20 * period + 3, 30 * period + 3]
    runs[odd] = 1, 2, 0
    assert anomaly.times(runs, period=period).table["anomaly"].arg_true().to_list() == odd
