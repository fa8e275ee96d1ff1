"""Series whose days follow one clock while their times are told by another."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

from anomaly import times, watch

CHANGES = [
    ("Europe/Berlin", datetime(2025, 3, 30, tzinfo=UTC)),
    ("Europe/London", datetime(2025, 10, 26, tzinfo=UTC)),
    ("America/Los_Angeles", datetime(2025, 3, 9, tzinfo=UTC)),
    ("America/New_York", datetime(2006, 10, 29, tzinfo=UTC)),
    ("Australia/Sydney", datetime(2025, 10, 5, tzinfo=UTC)),
    ("Pacific/Auckland", datetime(2025, 9, 28, tzinfo=UTC)),
]


def traffic(zone, change, days_before=18, days_after=10, seed=0):
    """Every 15 minutes in UTC, peaking at 15:00 in the `zone`."""
    stamps = pl.datetime_range(change - timedelta(days_before), change + timedelta(days_after), "15m", eager=True)
    local = stamps.dt.convert_time_zone(zone)
    hours = local.dt.hour().to_numpy() + local.dt.minute().to_numpy() / 60
    rates = 500 + 400 * np.cos(2 * np.pi * (hours - 15) / 24)
    return pl.DataFrame({"time": stamps, "hits": np.random.default_rng(seed).poisson(rates).astype(float)})


def summer_notes(result):
    return [note for note in result.notes if "summer time" in note]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize("days_after", [2, 10])
def test_people_told_in_utc_are_expected_as_if_their_zone_were_given(zone, change, days_after):
    table = traffic(zone, change, days_after=days_after)
    found, told = times(table), times(table, timezone=zone)
    assert summer_notes(found)
    assert not summer_notes(told)
    assert not any("holes" in note or "repeat" in note for note in found.notes)
    assert len(found.anomalies) <= 4
    assert (found.table["expected"] - told.table["expected"]).abs().quantile(0.99) < 10


def test_a_zone_that_is_given_is_kept_to():
    result = times(traffic(*CHANGES[0], days_after=2), timezone="UTC")
    assert not summer_notes(result)
    assert len(result.anomalies) > 20


def test_a_logger_that_keeps_standard_time_changes_at_its_own_hour():
    table = traffic(*CHANGES[4]).with_columns(pl.col("time").dt.replace_time_zone(None) + timedelta(hours=10))
    assert len(times(table).anomalies) <= 4


@pytest.mark.parametrize("keeps_zone", [True, False])
def test_the_sun_told_by_a_wall_clock_keeps_its_own_time(keeps_zone):
    wall = pl.col("time").dt.convert_time_zone("Europe/Berlin")
    table = traffic("UTC", CHANGES[0][1]).with_columns(wall if keeps_zone else wall.dt.replace_time_zone(None))
    assert summer_notes(result := times(table))
    assert len(result.anomalies) <= 4


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_days_that_keep_to_their_times_are_left_alone(zone, change):
    on_the_wall = traffic(zone, change).with_columns(pl.col("time").dt.convert_time_zone(zone))
    for table in (
        traffic("UTC", change),
        on_the_wall,
        on_the_wall.with_columns(pl.col("time").dt.replace_time_zone(None)),
    ):
        assert not summer_notes(times(table))


def test_days_that_move_on_another_sunday_are_flagged():
    table = traffic(*CHANGES[0], days_after=2).with_columns(pl.col("time") + timedelta(weeks=9))
    assert not summer_notes(result := times(table))
    assert len(result.anomalies) > 20


def test_each_series_has_its_own_clock_and_an_outage_after_the_change_is_found():
    parts = {zone: traffic(zone, CHANGES[0][1], days_before=30) for zone in ("Europe/Paris", "America/Denver", "UTC")}
    for part in parts.values():
        part[list(range(3030, 3036)), "hits"] = 0.0
    table = pl.concat(part.with_columns(site=pl.lit(zone)) for zone, part in parts.items())
    result = times(table.sample(fraction=1.0, shuffle=True, seed=1))
    assert "of 2 series" in summer_notes(result)[0]
    assert result.anomalies["hits"].eq(0).sum() == 18
    assert len(result.anomalies) <= 30


def test_the_column_that_shows_it_moves_the_others():
    table = traffic(*CHANGES[2])
    noise = pl.Series("noise", np.random.default_rng(1).normal(size=len(table)))
    assert len(times(table.insert_column(1, noise)).anomalies) <= 4


def test_watch_lets_no_later_day_move_an_earlier_one():
    table = traffic(*CHANGES[0], days_before=8, days_after=3).gather_every(4)
    early, late = (watch(part, period="day").table["expected"][:200] for part in (table[:200], table))
    assert_series_equal(early, late)
