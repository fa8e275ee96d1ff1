"""Outages and surges that keep coming are all flagged, and nothing between them. Jobs and rhythms are not."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import anomaly
from anomaly.detectors.changes.far_spells import far_spells

N, DAY = 8640, 288
WAVE = np.sin(2 * np.pi * np.arange(N) / DAY)
USUAL = {
    "flat": (np.full(N, 100.0), lambda rng, mean: mean + rng.normal(size=N)),
    "wave": (100 + 30 * WAVE, lambda rng, mean: mean + 2 * rng.normal(size=N)),
    "requests": (200 + 120 * WAVE, lambda rng, mean: rng.poisson(mean).astype(float)),
    "latency": (100 * np.exp(0.3 * WAVE), lambda rng, mean: mean * np.exp(0.15 * rng.normal(size=N))),
    "up": (np.ones(N), lambda rng, mean: mean.copy()),
}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def draw(kind, rng):
    mean, noisy = USUAL[kind]
    return noisy(rng, mean)


def spells(rng, count, length=10):
    inside = np.zeros(N, bool)
    for start in 60 * rng.choice(np.arange(2, N // 60 - 1), count, replace=False) + rng.integers(0, 20, count):
        inside[start : start + length] = True
    return inside


def timed(values, **columns):
    times = np.datetime64("2025-01-06", "ms") + np.arange(len(values)) * np.timedelta64(5, "m")
    return pl.DataFrame({"time": times, "load": values, **columns})


def flags(values, **options):
    return anomaly.times(timed(values), **options).table["anomaly"].fill_null(False).to_numpy()


@pytest.mark.parametrize("count", [2, 10, 30])
@pytest.mark.parametrize("kind", USUAL)
def test_every_outage_is_flagged_and_little_else(rng, kind, count):
    inside = spells(rng, count)
    found = flags(draw(kind, rng) * ~inside)
    assert found[inside].all()
    assert found[~inside].sum() <= 4


@pytest.mark.parametrize("kind", ["flat", "wave", "requests"])
def test_so_is_every_surge(rng, kind):
    inside = spells(rng, 15)
    found = flags(draw(kind, rng) * (1 + 3 * inside))
    assert found[inside].all()
    assert found[~inside].sum() <= 4


@pytest.mark.parametrize("kind", ["wave", "requests", "latency"])
def test_what_was_expected_in_an_outage_is_the_usual_value(rng, kind):
    inside = spells(rng, 12, 30)
    result = anomaly.times(timed(draw(kind, rng) * ~inside))
    table = result.table.filter(inside)
    assert np.abs(table["expected"].to_numpy() / USUAL[kind][0][inside] - 1).mean() < 0.05
    assert ((table["lower"] < table["expected"]) & (table["expected"] < table["upper"])).all()
    assert table["reason"].str.starts_with("load shifts down to a level of about 0, from the usual").all()


def test_outages_hide_neither_a_spike_nor_a_shift(rng):
    values, inside = draw("flat", rng), spells(rng, 20)
    values[50] += 9
    values[4010:] += 5
    found = flags(values * ~inside)
    assert found[50]
    assert found[4008:4013].any()


def test_the_stalls_of_a_counter_are_flagged(rng):
    inside = spells(rng, 15)
    result = anomaly.times(timed((draw("requests", rng) * ~inside).cumsum()))
    assert result.table["anomaly"].to_numpy()[inside].all()
    assert result.table["anomaly"].sum() <= inside.sum() + 4
    assert result.table.filter(inside)["reason"].str.starts_with("the growth of load shifts down").all()


def test_holes_and_other_columns_change_nothing(rng):
    inside, known = spells(rng, 15), rng.random(N) > 0.05
    table = timed(draw("wave", rng), errors=draw("flat", rng) * ~inside).filter(known)
    judged = anomaly.times(table).table
    assert judged.filter(inside[known])["reason"].str.starts_with("errors shifts down").all()
    assert judged.filter(~inside[known])["anomaly"].sum() <= 4


def test_a_series_in_a_fleet_gets_the_table_that_it_gets_alone(rng):
    parts = [
        timed(draw(kind, rng) * ~spells(rng, count)) for kind, count in (("wave", 9), ("flat", 0), ("latency", 14))
    ]
    fleet = pl.concat(part.with_columns(host=pl.lit(f"web-{number}")) for number, part in enumerate(parts))
    together = anomaly.times(fleet, by="host", period=DAY).table.drop("host")
    assert_frame_equal(together, pl.concat(anomaly.times(part, period=DAY).table for part in parts))


def test_the_summary_and_the_report_list_each_outage_once(rng, tmp_path):
    inside = spells(rng, 5, 30)
    result = anomaly.times(timed(draw("wave", rng) * ~inside))
    starts = result.table["time"].filter(inside & ~np.roll(inside, 1))
    assert sorted(line[:19] for line in result.summary() if line.endswith("(30 rows)")) == list(map(str, starts))
    result.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("(30 rows)") == 5


@pytest.mark.parametrize("rows", [500, 3000])
def test_random_walks_have_no_far_spells(rows):
    walks = np.random.default_rng(0).normal(0.1, 1, (1_500_000 // rows, rows)).cumsum(axis=1).ravel()
    assert not list(far_spells(walks, walks, np.arange(0, len(walks) + 1, rows), ()))


def test_direction_applies(rng):
    inside = spells(rng, 15)
    assert not flags(draw("flat", rng) * ~inside, direction="up")[inside].any()


def test_spells_that_the_baseline_has_too_are_normal(rng):
    inside = spells(rng, 30)
    assert flags(draw("flat", rng) * (1 + inside), baseline=N // 2)[inside].mean() < 0.2


@pytest.mark.parametrize(("wait", "jitter"), [(DAY, 3), (DAY, 8), (200, 30)])
def test_the_runs_of_a_job_or_a_thermostat_are_not_taken_for_surges(rng, wait, jitter):
    running = np.zeros(N, bool)
    for start in np.arange(40, N - 40, wait):
        running[start + rng.integers(-jitter, jitter + 1) :][:10] = True
    assert flags(draw("flat", rng) + 50 * running)[running].mean() < 0.2


def test_a_machine_that_is_off_for_much_of_the_time_has_no_outages(rng):
    inside = spells(rng, 70, 25)
    assert flags(draw("flat", rng) * ~inside)[inside].mean() < 0.1


def test_the_band_takes_in_the_spells_that_a_tiny_alpha_lets_pass(rng):
    inside = spells(rng, 10)
    table = anomaly.times(timed(draw("flat", rng) - 20 * inside), alpha=1e-12).table.filter(inside)
    assert not table["anomaly"].any()
    assert (table["lower"] <= table["load"]).all()


@pytest.mark.parametrize(("unit", "far"), [(1e-300, 1e30), (1.0, 1e308), (-1e306, 1e308)])
def test_spells_of_absurd_values_overflow_nothing(rng, unit, far):
    inside = spells(rng, 10)
    assert flags(np.where(inside, far, unit * draw("flat", rng)))[inside].all()


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_every_burst_among_rare_errors_is_flagged(rng, rate):
    inside = spells(rng, 15)
    found = flags(rng.poisson(rate + 200 * inside))
    assert found[inside].all()
    assert found[~inside].sum() <= 4


@pytest.mark.parametrize("code", [85, -127])
def test_so_is_every_spell_of_a_coarse_gauge_at_its_error_code(rng, code):
    inside = spells(rng, 15)
    found = flags(np.where(inside, code, np.round(rng.normal(20 + 2 * WAVE, 0.2))))
    assert found[inside].all()
    assert found[~inside].sum() <= 4


def test_the_band_of_a_flat_line_takes_in_the_outages_that_a_tiny_alpha_lets_pass(rng):
    table = anomaly.times(timed(draw("up", rng) * ~spells(rng, 10)), alpha=1e-30, tail="empirical").table
    assert not table["anomaly"].any()
    assert (table["lower"].to_numpy() <= table["load"].to_numpy()).all()
