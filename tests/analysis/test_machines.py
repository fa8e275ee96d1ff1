"""A machine that cycles by no clock: its switching is no news, and its faults are."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.signal import lfilter

from anomaly import times

FAULTY = 17


def lengths(rng, jitter=0.15):
    """Of 30 runs and the rests after them."""
    return np.round([[24], [36]] * np.exp(jitter * rng.normal(size=(2, 30)))).astype(int)


def power(rng, spells, heights=1.0, form="plain"):
    starts = np.append(0, spells.sum(axis=0).cumsum())
    load = np.c_[np.ones(spells.shape[1]) * heights, np.zeros(spells.shape[1])].ravel().repeat(spells.T.ravel())
    if form == "inrush":
        load[starts[:-1]] *= rng.uniform(1.2, 1.8, len(starts) - 1)
    if form == "sagging":
        load *= 1 - 0.004 * (np.arange(len(load)) - starts[:-1].repeat(spells.sum(axis=0)))
    load = lfilter([0.6], [1, -0.4], load) if form == "ramps" else load
    noise = rng.normal(size=len(load))
    return (load * (100 + noise) if form == "silent" else 5 + 100 * load + noise), starts


def timed(values):
    stamps = np.datetime64("2025-01-06", "ms") + np.arange(len(values)) * np.timedelta64(5, "m")
    return pl.DataFrame({"time": stamps, "watts": values})


def flagged(values, **options):
    table = times(timed(values), **options).table
    return table["anomaly"].arg_true().to_numpy(), " ".join(table["reason"].drop_nulls().unique())


@pytest.mark.parametrize("form", ["plain", "inrush", "sagging", "ramps", "silent"])
@pytest.mark.parametrize(("jitter", "spread"), [(0.08, 0.0), (0.3, 0.0), (0.15, 0.03)])
def test_a_healthy_machine_gets_about_one_flag(form, jitter, spread):
    counts = []
    for rng in map(np.random.default_rng, range(10)):
        values, _ = power(rng, lengths(rng, jitter), np.exp(spread * rng.normal(size=30)), form)
        counts.append(len(flagged(values)[0]))
    assert np.mean(counts) <= 2.5


@pytest.mark.parametrize("state", [0, 1])
def test_a_stuck_spell_is_flagged_from_when_it_was_due_to_end(state):
    spells = lengths(rng := np.random.default_rng(0))
    due, spells[state, FAULTY] = np.median(spells[state]), 150
    values, starts = power(rng, spells)
    first = starts[FAULTY] + state * spells[0, FAULTY]
    rows, reasons = flagged(values)
    assert set(range(first + int(due) + 2, first + 150)) <= set(rows)
    assert len(rows) <= 150 - due + 4
    assert "for far longer than usual" in reasons
    assert set(flagged(values, direction=("down", "up")[state])[0]).isdisjoint(range(first + 50, first + 150))


@pytest.mark.parametrize("factor", [1.7, 0.6])
def test_a_regular_machine_is_flagged_for_three_runs_on_end_that_are_a_little_off(factor):
    spells = lengths(rng := np.random.default_rng(0), 0.05)
    spells[0, FAULTY : FAULTY + 3] = spells[0, FAULTY : FAULTY + 3] * factor
    values, starts = power(rng, spells)
    rows = flagged(values)[0]
    assert np.count_nonzero((rows >= starts[FAULTY]) & (rows < starts[FAULTY + 3])) > 30 > len(rows) - 130


def test_the_longest_of_very_uneven_spells_is_seldom_stuck():
    reasons = [flagged(power(rng, lengths(rng, 1.0).clip(1))[0])[1] for rng in map(np.random.default_rng, range(60))]
    assert sum("far longer" in each for each in reasons) <= 4


def test_short_cycling_is_one_episode():
    spells = lengths(rng := np.random.default_rng(0))
    spells[:, FAULTY : FAULTY + 6] = [[5], [6]]
    values, starts = power(rng, spells)
    rows, reasons = flagged(values)
    assert set(range(starts[FAULTY + 1], starts[FAULTY + 5])) <= set(rows)
    assert len(rows) <= 70
    assert "far sooner than usual" in reasons


@pytest.mark.parametrize("spread", [0.0, 0.02])
def test_one_run_that_draws_more_is_flagged_and_so_is_the_first_of_many(spread):
    spells = lengths(rng := np.random.default_rng(0))
    heights = np.exp(spread * rng.normal(size=30))
    for faulty in np.arange(30) == FAULTY, np.arange(30) >= FAULTY:
        values, starts = power(rng, spells, heights * (1 + 0.25 * faulty))
        rows, reasons = flagged(values)
        assert np.abs(rows - starts[FAULTY]).min() <= 1
        assert np.count_nonzero((rows < starts[FAULTY]) | (rows >= starts[FAULTY + 1])) <= 4
        assert "shifts up to a level of about 1" in reasons


@pytest.mark.parametrize(("offset", "size"), [(10, 12), (-10, 12), (0, 150)])
def test_a_spike_is_flagged_in_a_run_in_a_rest_and_at_a_start(offset, size):
    values, starts = power(rng := np.random.default_rng(0), lengths(rng), form="inrush")
    values[starts[FAULTY] + offset] += size
    assert starts[FAULTY] + offset in flagged(values)[0]


def test_holes_make_no_spell_brief_or_long():
    values, starts = power(rng := np.random.default_rng(0), lengths(rng))
    values[starts[5] + 3 : starts[9] + 20] = values[starts[FAULTY] + 2 : starts[FAULTY] + 30] = np.nan
    assert len(flagged(values)[0]) <= 3


def test_weekends_that_recur_are_no_stuck_spells():
    rng = np.random.default_rng(0)
    values = np.concatenate([power(rng, lengths(rng))[0] for _ in range(4)])[: 3 * 2016]
    weekend = np.arange(len(values)) % 2016 >= 5 * 288
    values[weekend] = 5 + rng.normal(size=weekend.sum())
    assert len(flagged(values)[0]) <= 4


def test_machines_among_other_series_are_judged_as_they_are_alone():
    rng, spells = np.random.default_rng(0), lengths(np.random.default_rng(1))
    spells[0, FAULTY] = 150
    all_values = [rng.normal(size=700), power(rng, spells)[0], rng.normal(size=50), power(rng, lengths(rng))[0]]
    all_values += [all_values[1].cumsum(), rng.poisson(9, 300).cumsum() * 1.0]
    parts = [timed(values).with_columns(unit=pl.lit(f"u{at}")) for at, values in enumerate(all_values)]
    alone = pl.concat(times(part, by="unit", period=0).table for part in parts)
    assert_frame_equal(times(pl.concat(parts), by="unit", period=0).table, alone)


def test_a_stuck_machine_is_named_among_other_columns():
    spells = lengths(rng := np.random.default_rng(0))
    spells[0, FAULTY] = 150
    values, starts = power(rng, spells)
    table = timed(values).insert_column(1, pl.Series("room", rng.normal(size=len(values))))
    assert times(table).table["reason"][int(starts[FAULTY]) + 100].startswith("watts stays at about 10")


def test_a_service_that_starts_to_flap_is_no_machine():
    rng = np.random.default_rng(0)
    flaps = np.tile([1.0, 0.0], 20).repeat(rng.integers(6, 20, 40))
    errors = np.r_[np.zeros(1500), flaps, np.zeros(800)]
    rows, reasons = flagged(0.01 + 0.6 * errors + 0.003 * rng.normal(size=len(errors)))
    assert errors[rows].sum() >= flaps.sum() / 2
    assert "longer than usual" not in reasons


def test_a_machine_that_starts_late_is_flagged_where_it_starts():
    values, _ = power(rng := np.random.default_rng(0), lengths(rng))
    rows, reasons = flagged(np.append(5 + rng.normal(size=400), values))
    assert 400 in rows
    assert len(rows) <= 4
    assert "shifts up" in reasons


@pytest.mark.parametrize(("offset", "reading"), [(10, 5), (-10, 105), (-10, 400)])
def test_each_of_many_dropouts_and_spikes_is_flagged_alone(offset, reading):
    values, starts = power(rng := np.random.default_rng(0), lengths(rng))
    values[faults := starts[3::5] + offset] = reading
    rows, _ = flagged(values)
    assert set(faults) <= set(rows)
    assert len(rows) <= len(faults) + 3


def test_a_sensor_that_freezes_is_flagged_throughout_and_with_its_reading():
    values, starts = power(rng := np.random.default_rng(0), lengths(rng))
    values[frozen := starts[FAULTY] + 25 + np.arange(25)] = -9999
    rows, reasons = flagged(values)
    assert set(frozen) <= set(rows)
    assert "is frozen at -9,999" in reasons


def long_power(rng, days):
    return np.concatenate([power(rng, lengths(rng))[0] for _ in range(days // 5 + 1)])[: days * 288]


def test_a_timer_on_the_same_meter_is_left_to_the_seasons():
    values = long_power(np.random.default_rng(0), 17)
    hours = np.arange(len(values)) % 288 / 12
    assert len(flagged(values + 12 * ((hours > 8) & (hours < 18)))[0]) <= 30


def test_several_outages_in_a_long_record_are_all_flagged():
    values = long_power(rng := np.random.default_rng(0), 40)
    for start in (firsts := [900, 1300, 4100, 7000, 9900]):
        values[start : start + 200] = 5 + rng.normal(size=200)
    assert {start + 150 for start in firsts} <= set(flagged(values)[0])


def test_a_machine_that_rests_at_night_is_flagged_for_a_day_that_it_misses():
    rng = np.random.default_rng(0)
    on = np.tile([1, 0], 400).repeat(rng.integers(5, 10, 800))[: 14 * 288]
    days, hours = np.divmod(np.arange(len(on)) / 12, 24)
    rows, _ = flagged(5 + 100 * on * ((hours > 7) & (hours < 19) & (days != 9)) + rng.normal(size=len(on)))
    assert 9 * 288 + 144 in rows
    assert np.count_nonzero(np.abs(days[rows] - 9) > 1) <= 4


def test_an_office_in_its_first_week_is_no_machine():
    for rng in map(np.random.default_rng, range(10)):
        hours, (opens, closes) = np.arange(288) / 12, [[8], [17.5]] + 0.7 * rng.normal(size=(2, 7))
        busy = (hours > opens[:, None]) & (hours < closes[:, None]) & (np.arange(7) < 5)[:, None]
        assert "longer than usual" not in flagged(20 + 60 * busy.ravel() + 2 * rng.normal(size=busy.size))[1]


def test_a_first_stage_of_varying_length_is_seldom_flagged():
    counts = []
    for rng in map(np.random.default_rng, range(10)):
        values, starts = power(rng, spells := lengths(rng, 0.2) * 5 // 2)
        for start, run in zip(starts[:-1], spells[0], strict=True):
            values[start : start + run // 4] += 20
        counts.append(len(flagged(values)[0]))
    assert np.mean(counts) <= 6


def test_a_meter_with_a_constant_standby_load_is_not_frozen():
    for rng in map(np.random.default_rng, range(5)):
        totals = (power(rng, lengths(rng), form="silent")[0] / 100 + 0.001).cumsum().round(4)
        assert len(flagged(totals)[0]) <= 4
        assert len(flagged(np.diff(totals))[0]) <= 4


def test_a_machine_is_known_by_the_growth_of_its_meter_through_a_reset_and_a_hole():
    spells = lengths(rng := np.random.default_rng(0))
    spells[0, FAULTY] = 150
    values, starts = power(rng, spells, form="silent")
    totals = values.cumsum()
    totals[starts[5] + 10 :] -= totals[starts[5] + 9]
    totals[starts[8] + 10 : starts[8] + 13] = np.nan
    table = times(timed(totals)).table
    stuck = slice(starts[FAULTY] + 30, starts[FAULTY] + 150)
    assert table["reason"][stuck].str.starts_with("the growth of watts stays at about").all(ignore_nulls=False)
    assert table["anomaly"].sum() <= 130
    assert table["probability"].null_count() == 3
    assert (table["expected"] - table["watts"]).abs().quantile(0.99) < 5
