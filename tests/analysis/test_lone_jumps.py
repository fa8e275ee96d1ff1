"""A jump in a series that drifts, where the means of two windows often differ by as much."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import anomaly
from anomaly.detectors.changes.lone_jumps import lone_jumps

DRIFTS = {"walk": [1, -1], "slow return": [1, -0.95], "smooth": [1, -1.8, 0.81]}


def flagged(values):
    return anomaly.times(values).table["anomaly"].arg_true().to_numpy()


@pytest.mark.parametrize("length", [150, 3000])
@pytest.mark.parametrize("drift", DRIFTS)
def test_a_jump_of_fourteen_usual_steps_is_flagged_where_it_happens(drift, length):
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        values, row = lfilter([1], DRIFTS[drift], rng.normal(size=length)), rng.integers(length // 4, length - 30)
        values[row:] += 14 * np.diff(values).std() * (-1) ** seed
        found += (np.abs(flagged(values) - row) <= 1).any()
    assert found >= 9


def test_its_reason_says_which_way():
    values = np.random.default_rng(1).normal(size=2000).cumsum()
    values[900:] -= 12
    assert "shifts down" in anomaly.times(values).table["reason"][900]


def test_spikes_do_not_hide_it():
    values = np.random.default_rng(1).normal(size=2000).cumsum()
    values[900:] -= 12
    values[[100, 290, 460, 700, 1210, 1500, 1830]] += 30
    assert 900 in flagged(values)


@pytest.mark.parametrize("freedom", [1, 2, 4, 100])
def test_the_largest_steps_of_a_heavy_tailed_walk_are_seldom_jumps(freedom):
    walks = np.random.default_rng(freedom).standard_t(freedom, (200, 1000)).cumsum(axis=1)
    found = lone_jumps(walks, walks, np.abs(np.diff(walks)), np.zeros(walks.shape, bool), np.full(200, 1000))
    assert len(list(found)) <= 0.25 * 200


def test_the_way_back_from_a_spell_is_no_second_jump():
    values = np.random.default_rng(0).normal(size=3000).cumsum()
    values[1500:1540] += 25
    assert set(flagged(values)) & set(range(1490, 1560)) == set(range(1500, 1540))


def test_a_steady_drain_does_not_jump_when_the_clock_goes_back():
    stamps = pl.Series(np.datetime64("2024-10-24", "ms") + np.arange(2000) * 300_000).dt.replace_time_zone("UTC")
    for seed in range(6):
        level = 10_000 - np.random.default_rng(seed).normal(3, 0.5, 2000).cumsum() + 9 * np.sin(np.arange(2000) / 45.84)
        table = anomaly.times(pl.DataFrame({"at": stamps.dt.convert_time_zone("Europe/Berlin"), "v": level})).table
        assert not table["reason"].str.contains("shifts").any()


def test_a_brief_outage_as_the_clock_goes_back_is_not_excused_as_such_a_jump():
    stamps = pl.Series(np.datetime64("2024-10-24", "ms") + np.arange(2000) * 300_000).dt.replace_time_zone("UTC")
    up = np.ones(2000)
    up[outages := np.array([875, 876, 1100, 1101, 1730, 1731])] = 0
    table = anomaly.times(pl.DataFrame({"at": stamps.dt.convert_time_zone("Europe/Berlin"), "up": up})).table
    assert table["anomaly"].to_numpy()[outages].all()
