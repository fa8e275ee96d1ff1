"""Faults that come again and again stay flagged, and habits that look like them are learned."""

import numpy as np
import pytest
from feeding import noise, verdicts_on

DAY = 288
TICKS = np.arange(30 * DAY)


def sensor(seed=0):
    return 50 + 2 * noise(len(TICKS), 1, seed)[:, 0]


def spells(seed, count, lengths, apart):
    """Slices at irregular times."""
    rng = np.random.default_rng(seed)
    slack = len(TICKS) - 300 - count * apart
    starts = 300 + np.sort(rng.integers(0, slack, count)) + apart * np.arange(count)
    return [slice(start, start + length) for start, length in zip(starts, rng.integers(*lengths, count), strict=True)]


def holding(values, held):
    return values[np.maximum.accumulate(np.where(held, 0, TICKS))]


def flagged_by(version, values):
    verdicts = verdicts_on(values, preset="light")
    return np.array([verdict.ready and verdict.versions[version].anomaly for verdict in verdicts])


@pytest.mark.parametrize("seed", range(3))
def test_a_sensor_that_keeps_freezing_is_flagged_each_time(seed):
    values, freezes = sensor(seed), spells(seed, 10, (20, 200), 240)
    for freeze in freezes:
        values[freeze] = values[freeze.start]
    found = flagged_by("frozen", values)
    assert all(found[freeze].any() for freeze in freezes)


def irregular(seed, count, lengths, apart):
    held = np.zeros(len(TICKS), bool)
    held[np.r_[tuple(spells(seed, count, lengths, apart))]] = True
    return held


@pytest.mark.parametrize(
    ("values", "most"),
    [
        (holding(sensor(), TICKS % DAY > 250), 3),
        (holding(sensor(), TICKS % (7 * DAY) // 30 == 20), 2),
        (holding(sensor(), TICKS % 700 > 660), 4),
        (np.where(irregular(0, 12, (20, 60), 100), 50, sensor()), 3),
        (np.where(irregular(0, 12, (20, 60), 100), 0, sensor().round()).cumsum(), 3),
        (holding(sensor(), irregular(0, 40, (60, 140), 150)), 8),
    ],
    ids=["nightly", "weekly", "steady pace", "setpoint", "idle counter", "half of the time"],
)
def test_holding_by_habit_is_soon_learned(values, most):
    assert (np.diff(flagged_by("frozen", values).astype(int)) > 0).sum() <= most


@pytest.mark.parametrize(("count", "lengths"), [(50, (3, 8)), (80, (1, 2)), (20, (10, 20))])
def test_frequent_outages_stay_flagged(count, lengths):
    values, outages = sensor(), spells(1, count, lengths, lengths[1] + 2)
    values[np.r_[tuple(outages)]] = 0
    found = flagged_by("burst", values)
    assert np.mean([found[outage.start] for outage in outages]) >= 0.9


@pytest.mark.parametrize(
    "stopped",
    [TICKS % 170 > 163, TICKS % DAY > 275, irregular(0, 60, (20, 80), 90), noise(len(TICKS), 1, 1)[:, 0] > 1.5],
    ids=["steady pace", "nightly", "a third of the time", "many single points"],
)
def test_zeros_by_habit_are_soon_learned(stopped):
    found = flagged_by("burst", np.where(stopped, 0, sensor()))
    assert found[2000:][stopped[2000:]].mean() < 0.01
