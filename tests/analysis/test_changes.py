"""What `auto` finds beyond single values, and what it leaves alone."""

import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from clean_data import CLEAN
from numpy.testing import assert_array_equal

import anomaly
from anomaly.errors import SettingError
from anomaly.evaluation import auc_pr

N, START, STOP = 1500, 700, 760
TICKS = np.arange(N)
WAVE = 10 * np.sin(TICKS * 2 * np.pi / 48)
AFTER, INSIDE = TICKS >= START, (TICKS >= START) & (TICKS < STOP)
PEAK = np.abs(TICKS - 734) <= 4

# From two draws of noise: the data, words of the reason, and the last row that may be flagged.
CHANGES = {
    "shift": (lambda e, f: e + 5 * AFTER, "shifts up", START + 2),
    "drop in a trend": (lambda e, f: e + 0.1 * TICKS - 8 * AFTER, "shifts down", START + 2),
    "shift in a wave": (lambda e, f: e + WAVE + 8 * AFTER, "shifts up", START + 2),
    "plateau": (lambda e, f: e + 5 * INSIDE, "shifts up", STOP + 2),
    "plateau in a wave": (lambda e, f: e + WAVE + 7 * INSIDE, "shifts up", STOP + 2),
    "more noise": (lambda e, f: e * (1 + 4 * AFTER), "noisier", START + 30),
    "less noise": (lambda e, f: e / (1 + 4 * AFTER), "quieter", START + 30),
    "burst of noise": (lambda e, f: WAVE + e * (1 + 5 * INSIDE), "noisier", STOP + 25),
    "frozen": (lambda e, f: np.where(INSIDE, 3.0, WAVE + e), "frozen at 3", STOP + 2),
    "square wave": (lambda e, f: np.where(INSIDE, 10 * np.sign(WAVE), WAVE) + e / 2, "shape", STOP + 25),
    "faster wave": (lambda e, f: np.where(INSIDE, 10 * np.sin(TICKS / 2.5), WAVE) + e / 2, "shape", STOP + 25),
    "relation": (lambda e, f: np.c_[e, np.where(INSIDE, -e, e) + f / 10], "relation", STOP + 5),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flagged(data, **options):
    return np.flatnonzero(anomaly.times(data, **options).table["anomaly"].fill_null(False))


def hourly(values, zone="UTC", start="2024-03-04"):
    times = pl.Series(np.datetime64(start, "ms") + np.arange(len(values)) * 3_600_000)
    return pl.DataFrame({"at": times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone), "load": values})


@pytest.mark.parametrize("change", CHANGES)
def test_a_clear_change_is_one_episode_that_says_what_it_is(rng, change):
    make, words, last = CHANGES[change]
    right = 0
    for _ in range(10):
        result = anomaly.times(make(*rng.normal(size=(2, N))))
        told = result.episodes.filter(pl.col("reason").str.contains(words))
        right += len(told) == 1 and abs(told["start"][0] - START) <= 25 and told["end"][0] <= last
        assert result.table["anomaly"].sum() <= STOP - START + 30
        assert (np.diff(result.table.sort("surprisal")["probability"]) <= 0).all()
    assert right >= 8


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_data_seldom_shows_a_change(rng, kind):
    table = pl.DataFrame({"key": np.arange(20).repeat(600), "y": CLEAN[kind](rng, (600, 20)).T.ravel()})
    episodes = anomaly.times(table, by="key", value="y").episodes
    assert episodes["reason"].str.contains("shifts|becomes|frozen|shape").sum() <= 1


@pytest.mark.parametrize("baseline", [None, 1000])
def test_a_small_flaw_in_a_chaotic_series_ranks_first(rng, baseline):
    values = [1.2] * 18
    for _ in range(6200):
        values.append(0.9 * values[-1] + 0.2 * values[-18] / (1 + values[-18] ** 10))
    values, labels = np.array(values[200:]), np.zeros(6018, bool)
    values[4000:4050], labels[4000:4050] = values[4000:4050][::-1].copy(), True
    scores = anomaly.times(values + rng.normal(0, 0.01, 6018), baseline=baseline).table["surprisal"]
    assert auc_pr(labels, scores) > 0.6


@pytest.mark.parametrize("alpha", [None, 0.01])
def test_a_spike_in_noise_is_not_smeared(rng, alpha):
    beside = 0
    for _ in range(10):
        values = rng.normal(size=600)
        values[300] += 12
        rows = flagged(values, alpha=alpha)
        assert 300 in rows
        beside += (np.abs(rows - 300) <= 8).sum() - 1
    assert beside <= 5


def test_changes_of_several_kinds_and_an_absurd_value_do_not_hide_each_other(rng):
    values = rng.normal(size=4000)
    values[500], values[1000], values[1500:1560] = 1e200, 12, 0.5
    values[2200:] += 6
    values[3200:] = 6 + 5 * rng.normal(size=800)
    rows = flagged(values)
    for place in (500, 1000, 1500, 2200, 3200):
        assert np.abs(rows - place).min() <= 25
    assert len(rows) < 120


def test_holes_neither_make_a_change_nor_hide_one(rng):
    values = WAVE + rng.normal(size=N) + 8 * AFTER
    values[rng.random(N) < 0.05] = values[200:290] = values[START] = np.nan
    result = anomaly.times(values)
    assert_array_equal(result.table["probability"].is_null(), np.isnan(values))
    changes = result.episodes.filter(~pl.col("reason").str.contains("the expected") | (pl.col("rows") > 1))
    assert len(changes) == 1
    assert abs(changes["start"][0] - START) <= 2


def test_a_value_outside_its_band_is_flagged_even_beside_a_change(rng):
    table = anomaly.times(pl.DataFrame({"y": rng.standard_t(4, N) + 6 * INSIDE}), alpha=0.02).table
    outside = table.filter(~pl.col("y").is_between("lower", "upper"))
    assert len(outside) and outside["anomaly"].all()


def test_alpha_moves_no_probability(rng):
    values = WAVE + rng.normal(size=N) + 9 * INSIDE
    assert_array_equal(*(anomaly.times(values, alpha=alpha).table["probability"] for alpha in (None, 0.05)))


@pytest.mark.parametrize("hours", [1, 6])
def test_night_time_values_at_the_daily_peak_are_one_episode(rng, hours):
    values = 50 - 40 * np.cos(np.arange(720) * np.pi / 12) + rng.normal(0, 2, 720)
    values[370 : 370 + hours] = rng.normal(10, 2, hours)
    result = anomaly.times(hourly(values))
    assert result.table["anomaly"][370 : 370 + hours].all()
    assert result.episodes["rows"][0] <= hours + 2


def test_a_clock_change_sets_off_no_burst(rng):
    table = hourly(np.zeros(1200), "Europe/Paris")
    load = 10 + 40 * table["at"].dt.hour().is_between(9, 17).to_numpy() + rng.normal(size=1200)
    assert len(flagged(table.with_columns(load=load), timezone="Europe/Paris")) <= 3


@pytest.mark.parametrize("rows", [6, 8, 11])
def test_an_outage_in_the_last_few_rows_is_flagged(rng, rows):
    values = rng.poisson(200 + 10 * WAVE).astype(float)
    values[-rows:] = 0
    assert (flagged(values) >= N - rows).any()


@pytest.mark.parametrize("rows", [40, 48, 60])
def test_a_shift_in_a_short_series_is_flagged(rng, rows):
    assert 25 in flagged(rng.normal(size=rows) + 20 * (TICKS[:rows] >= 25))


def test_a_long_hole_in_a_wave_is_no_change_of_shape(rng):
    values = 20 * np.sin(TICKS[:300] * 2 * np.pi / 24) + rng.normal(size=300)
    values[150:180] = np.nan
    assert len(flagged(values)) <= 2


def test_scattered_values_among_zeros_are_no_shift(rng):
    values = (rng.random(20_000) < 0.05) * rng.exponential(10, 20_000)
    found = anomaly.times(pl.DataFrame({"key": np.arange(20).repeat(1000), "y": values}), by="key", value="y")
    assert not found.anomalies["reason"].str.contains("shifts").any()


def test_a_burst_among_zeros_is_not_told_by_its_end(rng):
    for _ in range(10):
        values = rng.poisson(0.05, 1000)
        values[500:520] = rng.poisson(5, 20)
        assert not anomaly.times(values).anomalies["reason"].str.contains("down to a level of about 0,").any()


@pytest.mark.parametrize("mean", [0.2, 0.5, 1.0, 2.0])
@pytest.mark.parametrize("totalled", [False, True])
def test_small_counts_and_their_totals_keep_to_alpha(rng, mean, totalled):
    counts = rng.poisson(mean, (40, 500))
    table = pl.DataFrame({"key": np.arange(40).repeat(500), "y": (counts.cumsum(1) if totalled else counts).ravel()})
    judged = anomaly.times(table, by="key", value="y", alpha=0.01).table
    assert judged["anomaly"].mean() <= 0.02
    rises = pl.col("probability").sort_by("surprisal").diff().max()
    assert judged.group_by("key").agg(rises)["probability"].max() <= 0


def test_rare_events_that_bunch_by_chance_are_seldom_a_shift(rng):
    table = pl.DataFrame({"key": np.arange(100).repeat(1000), "y": rng.poisson(0.2, 100_000)})
    assert anomaly.times(table, by="key", value="y").episodes["reason"].str.contains("shifts").sum() <= 2


def test_a_counter_of_rare_events_is_judged_by_its_growth(rng):
    growth = rng.poisson(0.1, N)
    growth[400] = 15
    table = anomaly.times(growth.cumsum()).table
    assert table["anomaly"][400]
    assert table["expected"][400] == pytest.approx(growth[:400].sum(), abs=0.5)
    assert table["anomaly"].sum() <= 4


def test_a_strange_stretch_does_not_hide_spikes_in_the_baseline(rng):
    spikes = [30, 90, 150, 210, 450]
    for _ in range(10):
        values = rng.normal(size=500)
        values[spikes] += 12
        values[300:360] += 30 * np.sin(TICKS[:60] / 2)
        assert anomaly.times(values, baseline=250, alpha=0.01).table["anomaly"][spikes].all()


def test_a_counter_is_judged_by_its_growth_and_may_reset(rng):
    growth = rng.poisson(20, N).astype(float)
    growth[400] = 150
    total = growth.cumsum()
    total[900:] -= total[899]
    table = anomaly.times(total).table
    assert table["anomaly"][400]
    assert not table["anomaly"][401:405].any()
    assert not table["anomaly"][897:904].any()
    assert table["expected"][400] == pytest.approx(total[399] + 20, abs=4)
    assert table["probability"].null_count() == 0


def test_a_spike_on_a_trend_that_never_falls_is_not_taken_for_growth(rng):
    values = 50.0 * TICKS + rng.normal(size=N) + 10
    values[START] += 12
    rows = flagged(values)
    assert_array_equal(rows[np.abs(rows - START) < 5], [START])


@pytest.mark.parametrize("trend", [0.05 * TICKS, np.exp(TICKS / 300), (TICKS / 100.0 - 7) ** 2])
def test_the_ends_of_a_trend_are_not_flagged(rng, trend):
    rows = np.concatenate([flagged(trend + rng.normal(size=N)) for _ in range(5)])
    assert ((rows < 30) | (rows >= N - 30)).sum() <= 1


def test_a_constant_column_that_jumps_is_named_and_outranks_a_wobble(rng):
    steady = np.full(N, 20.0)
    steady[300], steady[900] = 20.0001, 35.0
    table = anomaly.times(pl.DataFrame({"noise": rng.normal(size=N), "steady": steady})).table
    assert table["reason"][900].startswith("steady is 35")
    assert table["surprisal"].arg_max() == 900


def test_a_huge_spike_in_one_of_ten_columns_names_that_column_alone(rng):
    values = rng.normal(size=(500, 1)) + rng.normal(0, 0.2, (500, 10))
    values[250, 3] = 1e6
    reason = anomaly.times(pl.DataFrame(values, schema=list("abcdefghij"))).table["reason"][250]
    assert reason.startswith("d is 1,000,000")
    assert ";" not in reason


def test_a_switch_that_keeps_flipping_after_the_baseline_is_routine(rng):
    pulses = (TICKS > 500) & (TICKS % 100 == 0)
    table = pl.DataFrame({"load": rng.normal(size=N), "valve": pulses.astype(float)})
    assert not pulses[flagged(table, baseline=400)].any()


def test_a_drop_that_growth_hides_is_told_in_the_units_of_the_values(rng):
    steps = np.arange(1000)
    values = 20 * np.exp(steps / 300 + np.sin(steps * np.pi / 12) / 2 + rng.normal(0, 0.02, 1000))
    values[600:] *= 0.75
    reason = anomaly.times(values, period=[24, 168], min_deviation=10).table["reason"][600]
    now, usual = map(float, re.fullmatch(r".* shifts down .* about (.+), from the usual (.+)", reason).groups())
    assert now / usual == pytest.approx(0.75, abs=0.1)


def test_direction_applies_to_a_shift(rng):
    values = rng.normal(size=N) - 8 * AFTER
    near = [np.abs(flagged(values, direction=side) - START) <= 3 for side in ("up", "down")]
    assert [side.any() for side in near] == [False, True]


@pytest.mark.parametrize("analyse", [anomaly.times, anomaly.rows, anomaly.watch])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"direction": {"a": "up"}}, [100, 140, 160]),
        ({"direction": {"a": "up", "*": "down"}}, [100, 160]),
        ({"min_deviation": {"b": 100}}, [100, 120]),
    ],
)
def test_filters_can_be_set_for_each_column(rng, analyse, options, expected):
    values = rng.normal(size=(200, 2))
    values[[100, 120, 140, 160], [0, 0, 1, 1]] = 40, -40, 40, -40
    flags = analyse(pl.DataFrame(values, schema=["a", "b"]), **options).table["anomaly"]
    assert [row for row in (100, 120, 140, 160) if flags[row]] == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [({"direction": {"c": "up"}}, "'c'"), ({"direction": {"a": "high"}}, "high"), ({"min_deviation": {"a": -1}}, "-1")],
)
def test_a_wrong_filter_is_refused_by_name(rng, options, words):
    with pytest.raises(SettingError, match=words):
        anomaly.times(pl.DataFrame({"a": rng.normal(size=50)}), **options)


def test_the_order_of_rows_does_not_depend_on_the_thread_count():
    code = (
        "import anomaly, numpy as np, zlib;"
        "y = np.sin(np.arange(9000) / 9) + np.random.default_rng(0).normal(0, .1, 9000);"
        "y[5000:5040] = 0; print(zlib.crc32(anomaly.times(y).table['surprisal'].to_numpy().tobytes()))"
    )
    names = ("OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")
    one, two = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | dict.fromkeys(names, count))
        for count in "12"
    )
    assert one == two


@pytest.mark.parametrize(("rows", "share"), [(100, 0.2), (100, 0.1), (300, 0.35)])
def test_scattered_values_among_zeros_keep_to_alpha(rng, rows, share):
    values = (rng.random(30_000) < share) * rng.exponential(10, 30_000)
    table = pl.DataFrame({"key": np.arange(30_000) // rows, "y": values})
    probability = anomaly.times(table, by="key", value="y", period=0).table["probability"]
    assert 0.0025 < (probability < 0.01).mean() < 0.02
    assert (probability < 0.001).mean() < 0.002


def test_a_large_value_among_scattered_ones_is_flagged(rng):
    values = (rng.random(300) < 0.2) * rng.exponential(10, 300)
    values[150] = 300
    assert flagged(values).tolist() == [150]


def test_absurd_values_are_frozen_only_if_equal_and_are_told_as_they_are(rng):
    values = rng.normal(size=N)
    values[START:STOP] = 1e200 * rng.uniform(1, 2, STOP - START)
    assert not anomaly.times(values).anomalies["reason"].str.contains("frozen").any()
    values[START:STOP] = np.finfo(float).max
    assert "frozen at 1.798e+308" in anomaly.times(values).episodes["reason"][0]


@pytest.mark.parametrize("analyse", ["times", "rows", "watch"])
def test_a_spike_among_absurd_values_is_flagged(rng, analyse):
    values = 1e200 * (1 + rng.normal(size=200) / 100)
    values[120] = 1.2e200
    row = getattr(anomaly, analyse)(values).table.row(120, named=True)
    assert row["anomaly"]
    assert row["expected"] == pytest.approx(1e200, rel=0.02) and 1.01e200 < row["upper"] < 1.2e200


@pytest.mark.parametrize(("days", "closed", "noted"), [(10, 5, True), (10, 2, False), (21, 5, False)])
def test_a_note_doubts_weekend_flags_until_the_week_can_be_a_season(rng, days, closed, noted):
    day = np.arange(24 * days) // 24  # from a Monday
    values = np.where((day == closed) | (day == closed + 1), 10, 50) + rng.normal(size=len(day))
    result = anomaly.times(hourly(values), alpha=1e-5)
    assert len(result.anomalies)
    assert any("weekend" in note for note in result.notes) == noted


def shifts_in(series):
    table = pl.DataFrame({"key": np.arange(len(series)).repeat(series.shape[1]), "y": series.ravel()})
    return anomaly.times(table, by="key", value="y", period=0).episodes["reason"].str.contains("shifts").sum()


def test_a_tick_of_a_coarse_gauge_is_no_shift_but_a_jump_is():
    gauge = np.repeat(
        [20.0, 21, 20, 21, 20, 21, 22, 21, 22, 21, 22, 23], [90, 40, 1, 1, 28, 80, 50, 1, 1, 18, 100, 70]
    )[None]
    assert shifts_in(gauge) == 0
    assert shifts_in(gauge + 5 * (TICKS[:480] >= 360)) == 1


def test_a_gauge_that_flickers_between_two_readings_has_no_shift_but_a_flat_line_or_a_switch_has():
    flickering = np.repeat(np.arange(10) % 2, [200, 1, 2, 2, 1, 60, 1, 1, 200, 1])[None].astype(float)
    spiky = np.repeat(np.arange(9) % 2, [50, 1, 60, 1, 90, 60, 100, 1, 100])[None].astype(float)
    step = (TICKS[None, :480] >= 300).astype(float)
    assert shifts_in(20 + flickering) == 0
    for values in (20 + step, 20 + spiky, flickering, 200 + 300 * flickering):
        assert shifts_in(values) == 1


def test_a_wet_spell_is_no_shift_but_a_long_or_heavy_one_is():
    dry = np.zeros((3, 600))
    for start in range(20, 600, 90):
        dry[:, start : start + 9] = 3 + np.sin(start + np.arange(9))
    dry[1, 330:370], dry[2, 330:342] = 3 + np.sin(np.arange(40)), 30 + np.sin(np.arange(12))
    assert shifts_in(dry[:1]) == 0
    assert anomaly.times(dry[1], period=0).table["anomaly"][330:370].any()
    assert anomaly.times(dry[2], period=0).table["anomaly"][330:342].any()


def test_a_value_while_a_shop_is_closed_is_not_judged_by_the_noise_of_the_day(rng):
    hour = TICKS[:480] % 24
    values = ((hour > 8) & (hour < 18)) * (100 + 30 * np.sin((hour - 9) / 3)) * rng.normal(1, 0.1, (30, 480))
    values[:, 243] = 20
    table = pl.DataFrame({"key": np.arange(30).repeat(480), "y": values.ravel()})
    assert anomaly.times(table, by="key", value="y", period=24).table["anomaly"][243::480].mean() > 0.4


@pytest.mark.parametrize(
    ("length", "swing", "mean", "factor", "seed"),
    [
        pytest.param(8064, 0.6, 10, 3, 22, id="the season lags"),
        pytest.param(8064, 0.0, 2, 3, 2, id="a chance dip follows"),
        pytest.param(2016, 0.6, 200, 1.5, 1, id="the windows across it are odd"),
        pytest.param(2016, 0.0, 0.5, 4, 25, id="the noise steps too"),
    ],
)
def test_a_lasting_step_in_counts_is_flagged_only_at_its_start(length, swing, mean, factor, seed):
    rng, rows = np.random.default_rng(seed), np.arange(length)
    step = int(length * rng.uniform(0.3, 0.8))
    counts = rng.poisson(mean * (1 + swing * np.sin(2 * np.pi * rows / 288)) * np.where(rows < step, 1, factor))
    flagged = np.flatnonzero(anomaly.times(counts, period=288 if swing else 0).table["anomaly"])
    assert np.abs(flagged - step).min() <= 3
    assert len(flagged) <= 5


def test_an_outage_soon_after_a_step_is_not_taken_for_the_lag_of_the_season():
    rows = np.arange(4032)
    means = 20 * (1 + 0.6 * np.sin(2 * np.pi * rows / 288)) * np.where(rows < 2000, 1, 3)
    means[2620:2740] /= 4
    flags = anomaly.times(np.random.default_rng(0).poisson(means), period=288).table["anomaly"].to_numpy()
    assert flags[2618:2623].any()
    assert flags.sum() - flags[2618:2742].sum() <= 5
