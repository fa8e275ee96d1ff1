"""What is usual at its time of day is no change, and what is not still is."""

import numpy as np
import polars as pl
import pytest

from anomaly import times


def flags_of(values, minutes):
    stamps = np.datetime64("2025-01-06", "ms") + np.arange(len(values)) * np.timedelta64(minutes, "m")
    return times(pl.DataFrame({"time": stamps, "load": values})).table["anomaly"].to_numpy()


def plant(days, seed, spread=0.1):
    """Every 15 minutes. It works from 8 to 18, a little harder on some days."""
    rng, hours = np.random.default_rng(seed), np.arange(96 * days) % 96 / 4
    sizes = np.exp(spread * rng.normal(size=days)).repeat(96)
    return 20 + 80 * sizes * ((hours >= 8) & (hours < 18)) + rng.normal(size=len(hours))


@pytest.mark.parametrize("days", [5, 12, 40])
def test_the_busiest_of_days_that_vary_is_seldom_flagged(days):
    assert sum(flags_of(plant(days, seed), 15).sum() > 7 for seed in range(20)) <= 2


@pytest.mark.parametrize(("spread", "size"), [(0.1, 2.2), (0.03, 0.5), (0.0, 0.85)])
def test_a_day_well_outside_the_others_is_flagged(spread, size):
    for seed in range(5):
        values, day = plant(12, seed, spread), slice(96 * 8 + 32, 96 * 8 + 72)
        values[day] += (size * 80 + 20) - values[day].mean()
        assert flags_of(values, 15)[day].mean() > 0.9


def test_a_slight_dip_within_a_day_is_flagged_though_the_days_vary_more():
    for seed in range(5):
        values, dip = plant(12, seed, 0.05), slice(96 * 8 + 46, 96 * 8 + 58)
        values[dip] -= 20
        assert flags_of(values, 15)[dip].mean() > 0.7


def test_a_step_that_lasts_is_flagged_though_it_starts_with_a_day():
    for seed in range(5):
        values, start = plant(12, seed, 0.03), 96 * 8 + 32
        values[start:] += 20
        assert flags_of(values, 15)[start - 2 : start + 3].any()


@pytest.mark.parametrize(("minutes", "days", "busy_days", "hours"), [(5, 7, 7, (5, 5.3)), (15, 30, 5, (8, 18))])
def test_a_rest_about_as_long_as_a_window_is_no_odd_shape(minutes, days, busy_days, hours):
    day, hour = np.divmod(np.arange(days * 1440 // minutes) * minutes / 60, 24)
    busy = (day % 7 < busy_days) & (hour >= hours[0]) & (hour < hours[1])
    for seed in range(10):
        assert flags_of(20 + 50 * busy + np.random.default_rng(seed).normal(size=len(day)), minutes).sum() <= 6


@pytest.mark.parametrize(("rows", "size", "busy_days"), [(np.arange(96), 10, 7), (np.r_[0:16, 96:112], 25, 5)])
def test_an_incident_is_excused_neither_by_its_own_end_nor_by_one_other(rows, size, busy_days):
    for seed in range(5):
        day, hour = np.divmod(np.arange(7 * 96) / 4, 24)
        values = 50 + 100 * ((hour >= 8) & (hour < 18) & (day < busy_days))
        values = values + 1.5 * np.random.default_rng(seed).normal(size=len(day))
        values[low := 96 * 3 + 44 + rows] -= size
        assert flags_of(values, 15)[low].mean() > 0.7
