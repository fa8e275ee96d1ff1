"""Outages are found, bounded and named. A machine that is on and off in turn has none."""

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
        pytest.param([150, 20, 170, 25, 140, 20, 100], id="three outages"),
        pytest.param([60, 45, 70, 50, 65], id="two long outages"),
    ],
)
def test_a_state_that_is_rare_or_seldom_entered_is_flagged(spells, noise):
    found, ends = flags(spells, noise), np.cumsum(spells)
    assert all(found[start : start + 3].any() for start in ends[:-1:2])


def test_a_stop_for_good_is_flagged():
    assert flags([*RUNS[:6], 170], 0.0).nonzero()[0].tolist() == [sum(RUNS[:6])]


@pytest.mark.parametrize("lengths", [[2], [5], [3, 3], [4, 2, 5, 3]])
def test_brief_outages_of_a_flat_line_are_flagged(lengths):
    starts, up = 70 + 230 * np.arange(len(lengths)), np.ones(1000)
    for start, length in zip(starts, lengths, strict=True):
        up[start : start + length] = 0
    found = anomaly.times(up).table["anomaly"].to_numpy()
    assert found[starts].all()
    assert not found[up == 1].any()


def test_the_calm_between_two_outages_is_not_flagged():
    found = flags([900, 20, 80, 25, 900], 0.0)
    assert found[[900, 1000]].all()
    assert not found[922:998].any()


def test_five_outages_in_a_long_series_are_all_flagged():
    spells = [1500, 12, 2300, 20, 1100, 31, 1900, 15, 2700, 26, 1300]
    assert flags(spells, 0.04)[np.cumsum(spells)[:-1:2]].all()


@pytest.mark.parametrize(("factor", "words"), [(0.1, "shifts down"), (3, "shifts up")])
def test_a_shift_that_takes_its_noise_along_is_told_as_a_shift(factor, words):
    values = np.random.default_rng(0).normal(100, 3, 2000) * np.where(np.arange(2000) < 1000, 1, factor)
    assert words in anomaly.times(values).table["reason"][1000]


@pytest.mark.parametrize("rows", [slice(2000, 2030), slice(2000, None), slice(-10, None)], ids=["spell", "step", "end"])
def test_a_level_never_seen_is_flagged_among_ordinary_jumps_as_large(rows):
    rng = np.random.default_rng(0)
    speeds = np.repeat(rng.permuted(np.tile([100.0, 1200, 2400], 25)), rng.integers(30, 90, 75))[:3000]
    speeds += rng.normal(0, 10, 3000)
    assert not anomaly.times(speeds).table["anomaly"][rows][:1].any()
    speeds[rows] += 3600
    assert "shifts up" in anomaly.times(speeds).table["reason"][rows][0]


def test_two_outages_are_flagged_throughout_however_brief_the_calm_between():
    found = flags([500, 60, 15, 60, 400], 0.04)
    assert found[500:560].all()
    assert found[575:635].all()


def test_a_trend_that_goes_on_through_a_hole_is_no_shift():
    used = 100 + np.random.default_rng(0).normal(0.3, 1, 1000).cumsum()
    used[500:850] = np.nan
    assert not anomaly.times(used).table["reason"].str.contains("shifts").any()


def test_a_job_that_keeps_its_schedule_on_a_flat_line_is_no_outage():
    running = (np.arange(4 * 168) % 168 // 3 == 20).astype(float)
    assert not anomaly.times(running).table["anomaly"].any()
