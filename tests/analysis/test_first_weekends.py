"""In under two weeks a quiet weekend is ordinary, and so is a day that is a little busier than the next."""

import numpy as np
import polars as pl
import pytest

import anomaly


def traffic(days, weekend, minutes=5, first_day=0, seed=0, peak=200, spread=0.0):
    """Counts that follow office hours, from a Monday plus `first_day`."""
    random, day = np.random.default_rng(seed), 1440 // minutes
    steps = np.arange(days * day)
    hour, off = steps % day * 24 / day, (steps // day + first_day) % 7 >= 5
    busy = 1 / (1 + np.exp(2.5 * (8.5 - hour))) / (1 + np.exp(2 * (hour - 17.5)))
    sizes = np.where(off, weekend, 1) * random.uniform(1 - spread, 1 + spread, days).repeat(day)
    times = np.datetime64("2025-01-06", "ms") + (steps + first_day * day) * np.timedelta64(minutes, "m")
    return times, random.poisson(peak * (0.12 + busy * sizes)).astype(float)


def flagged(times, values):
    return anomaly.times(pl.DataFrame({"time": times, "requests": values})).table["anomaly"].arg_true().to_numpy()


@pytest.mark.parametrize("minutes", [5, 60])
@pytest.mark.parametrize("weekend", [0, 0.5, 1.6])
@pytest.mark.parametrize("days", [7, 12])
def test_a_weekend_of_another_size_is_not_flagged(days, weekend, minutes):
    assert sum(len(flagged(*traffic(days, weekend, minutes, first, first))) for first in (0, 2, 4)) <= 9


def test_the_expected_values_follow_it():
    times, values = traffic(7, 0.3)
    expected = anomaly.times(pl.DataFrame({"time": times, "requests": values})).table["expected"].to_numpy()
    assert expected[5 * 288 + 144 :][:24].mean() == pytest.approx(200 * 0.42, rel=0.1)


def test_such_days_in_the_middle_of_the_week_are_flagged():
    times, values = traffic(7, 0.3, first_day=3)
    assert {2, 3} & set(flagged(times - np.timedelta64(3, "D"), values) // 288)


@pytest.mark.parametrize(("rows", "factor", "added"), [(1, 1, 150), (18, 0, 0), (18, 2, 50), (9999, 1, 150)])
def test_what_is_sudden_is_flagged_at_a_weekend_too(rows, factor, added):
    times, values = traffic(9, 0.5)
    own = slice(6 * 288 + 156, 6 * 288 + 156 + rows)
    values[own] = values[own] * factor + added
    assert np.abs(flagged(times, values) - own.start).min() <= 2


def test_so_is_a_weekend_on_which_even_the_nights_are_dead():
    times, values = traffic(9, 1)
    values[5 * 288 : 7 * 288] = 0
    assert {5, 6} & set(flagged(times, values) // 288)


def test_each_series_has_its_own_first_day():
    parts = [traffic(8, 0.3, first_day=first, seed=first) for first in (0, 3)]
    frames = [pl.DataFrame({"time": times, "requests": values, "site": str(times[0])}) for times, values in parts]
    assert anomaly.times(pl.concat(frames), by="site").table["anomaly"].sum() <= 6


def test_days_that_differ_by_a_few_per_cent_are_no_shifts_but_one_that_is_a_third_down_is():
    assert sum(len(flagged(*traffic(21, 1, seed=seed, peak=2000, spread=0.07))) for seed in range(4)) <= 12
    times, values = traffic(21, 1, peak=2000, spread=0.07)
    values[9 * 288 + 96 : 9 * 288 + 216] *= 2 / 3
    assert 9 * 288 + 150 in flagged(times, values)


@pytest.mark.parametrize("minutes", [5, 60])
@pytest.mark.parametrize("weekend", [1, 0.6])
def test_an_outage_of_four_hours_on_a_saturday_is_no_closing(weekend, minutes):
    times, values = traffic(10, weekend, minutes)
    outage = np.arange((5 * 24 + 11) * 60 // minutes, (5 * 24 + 15) * 60 // minutes)
    values[outage] = 0
    assert np.isin(outage, flagged(times, values)).any()


@pytest.mark.parametrize("hours", [(4, 23), (8, 20)])
def test_a_sensor_that_freezes_on_a_saturday_is_flagged(hours):
    times, values = traffic(10, 1)
    start, stop = (5 * 288 + 12 * hour for hour in hours)
    values[start:stop] = values[start]
    assert start + 50 in flagged(times, values)


def test_a_lasting_step_of_a_tenth_is_flagged_in_five_days():
    times, values = traffic(5, 1, peak=5000)
    values[(step := 2 * 288 + 156) :] *= 0.9
    assert np.abs(flagged(times, values) - step).min() <= 2


@pytest.mark.parametrize("unknown", [np.nan, 0])
def test_a_series_may_begin_on_its_first_saturday(unknown):
    times, values = traffic(10, 0.4, first_day=5)
    values[:40] = unknown
    assert len(flagged(times, values)) <= 5
