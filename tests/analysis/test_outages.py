"""A machine that is on and off in turn is not shifting, but one that stops for good is."""

import numpy as np
import pytest

import anomaly

RUNS = [31, 44, 27, 38, 49, 29, 41, 35]


def flags(spells, noise):
    on = np.repeat(np.arange(len(spells)) % 2, spells)
    values = 3 + 2 * on + noise * np.random.default_rng(0).normal(size=len(on))
    return anomaly.times(values, period=0).table["anomaly"].to_numpy()


@pytest.mark.parametrize("noise", [0.0, 0.04, 0.2])
def test_a_few_ordinary_runs_are_not_flagged(noise):
    assert flags(RUNS, noise).sum() <= 2


@pytest.mark.parametrize("noise", [0.0, 0.04, 0.2])
@pytest.mark.parametrize(
    "spells",
    [
        pytest.param([150, 20, 170, 25, 190, 20, 100], id="three outages"),
        pytest.param([60, 45, 70, 50, 65], id="two long outages"),
    ],
)
def test_a_state_that_is_rare_or_seldom_entered_is_flagged(spells, noise):
    found, ends = flags(spells, noise), np.cumsum(spells)
    assert all(found[start : start + 3].any() for start in ends[:-1:2])


def test_a_stop_for_good_is_flagged():
    assert flags([*RUNS[:6], 250], 0.0)[sum(RUNS[:6])]
