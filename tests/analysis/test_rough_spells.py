"""Bursts of noise that come again and again."""

import numpy as np
import polars as pl
import pytest

import anomaly

DAY = 288
TICKS = np.arange(30 * DAY)


def flags(rough, seed=0, **options):
    noise = np.random.default_rng(seed).normal(size=len(TICKS))
    values = 50 + 10 * np.sin(2 * np.pi * TICKS / DAY) + noise * np.where(rough, 8, 1)
    table = pl.DataFrame({"at": np.datetime64("2024-01-01", "ms") + TICKS * 300_000, "v": values})
    return anomaly.times(table, **options).table["anomaly"].to_numpy()


def bursts(count):
    rng = np.random.default_rng(count)
    rows = [170 * at + np.arange(rng.integers(25, 60)) for at in rng.choice(np.arange(1, 49), count, replace=False)]
    return rows, np.isin(TICKS, np.concatenate(rows))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [8, 14])
def test_most_of_many_bursts_are_flagged_and_little_else(count, seed):
    rows, rough = bursts(count)
    found = flags(rough, seed)
    assert np.mean([found[burst].mean() > 0.5 for burst in rows]) >= 0.8
    assert (found & ~rough).sum() <= 5 * count


def test_bursts_that_the_baseline_has_too_are_ordinary():
    _, rough = bursts(14)
    assert flags(rough, baseline=20 * DAY).sum() < 0.1 * rough.sum()


@pytest.mark.parametrize(
    "rough",
    [TICKS % DAY < 20, (TICKS % DAY < 25) & (TICKS // DAY % 7 < 5), TICKS % 701 < 40],
    ids=["daily", "on working days", "off the calendar"],
)
def test_bursts_that_keep_a_schedule_are_ordinary(rough):
    assert flags(rough).sum() < 0.1 * rough.sum()
