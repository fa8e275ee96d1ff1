"""A sensor that sticks again and again, and the holds that are a series' own way."""

import numpy as np
import polars as pl
import pytest

import anomaly

DAY = 288
TICKS = np.arange(30 * DAY)
WAVE = np.sin(2 * np.pi * TICKS / DAY)
SENSORS = {
    "wave": lambda rng: 50 + 10 * WAVE + rng.normal(size=len(TICKS)),
    "walk": lambda rng: rng.normal(size=len(TICKS)).cumsum(),
    "tenths": lambda rng: (20 + 3 * WAVE + rng.normal(0, 0.3, len(TICKS))).round(1),
    "counts": lambda rng: rng.poisson(40 + 20 * WAVE).astype(float),
}
HOLDS = {
    "twice a day": (TICKS % DAY < 15) | ((TICKS + 200) % DAY < 15),
    "on three weekdays": (TICKS % DAY < 30) & np.isin(TICKS // DAY % 7, (0, 2, 3)),
    "at weekends": TICKS // DAY % 7 > 4,
    "off the calendar": (TICKS + 100) % 407 < 25,
}


def judged(values):
    return anomaly.times(pl.DataFrame({"at": np.datetime64("2024-01-01", "ms") + TICKS * 300_000, "v": values})).table


def held(values, during):
    return values[np.maximum.accumulate(np.where(during, 0, TICKS))]


@pytest.mark.parametrize("count", [3, 4, 10, 25])
@pytest.mark.parametrize("sensor", SENSORS)
def test_each_freeze_is_flagged_with_its_own_value_and_nothing_between(sensor, count):
    rng, stuck = np.random.default_rng(count), np.zeros(len(TICKS), bool)
    starts = 70 * rng.choice(np.arange(1, 120), count, replace=False)
    for start in starts:
        stuck[start : start + rng.integers(25, 50)] = True
    table = judged(held(SENSORS[sensor](rng), stuck))
    flags = table["anomaly"].to_numpy()
    assert flags[stuck].mean() > 0.9
    assert (flags & ~stuck).sum() <= 3 * count + 3
    told = table[starts + 10].drop_nulls("reason").select("v", pl.col("reason").str.extract(r"frozen at (-?[\d.]+)"))
    np.testing.assert_allclose(told["reason"].cast(float), told["v"], rtol=0.01)


def test_the_rows_between_two_near_freezes_are_not_called_frozen():
    stuck = ((TICKS >= 3000) & (TICKS < 3050)) | ((TICKS >= 3070) & (TICKS < 3100))
    table = judged(held(SENSORS["wave"](np.random.default_rng(0)), stuck))
    assert table["anomaly"].to_numpy()[stuck].all()
    assert not table["anomaly"][3053:3066].any()


@pytest.mark.parametrize("hold", HOLDS)
def test_holds_that_keep_a_schedule_are_no_freezes(hold):
    table = judged(held(SENSORS["walk"](np.random.default_rng(0)), HOLDS[hold]))
    assert not table["reason"].str.contains("frozen").any()


def test_a_cap_that_is_often_reached_is_no_freeze():
    rng = np.random.default_rng(0)
    load = 5 * np.sin(TICKS / 97) + 3 * np.sin(TICKS / 41) + rng.normal(0, 0.2, len(TICKS))
    assert not judged(load.clip(-7, 7))["reason"].str.contains("frozen").any()


def test_a_freeze_is_found_where_each_reading_is_sent_three_times():
    values = held(SENSORS["wave"](np.random.default_rng(0)), (TICKS % 3 > 0) | ((TICKS > 4000) & (TICKS < 4120)))
    assert "frozen" in judged(values)["reason"][4060]
