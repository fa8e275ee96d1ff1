import runpy
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clean_data import CLEAN, CONTINUOUS, SKEWED
from ets_data import ets_values, monthly
from polars.testing import assert_frame_equal
from scipy.stats import binom, norm

from anomaly import fit_ets, watch
from anomaly.errors import InputError, SettingError
from anomaly.stats.past import forecasts as past_forecasts
from anomaly.stats.past.cleaning import clean_past
from anomaly.stats.past.collapses import find_collapses

TAILS = ["auto", "assumed", "gpd", "empirical"]


def by_series(result, column, count):
    return result.table[column].cast(pl.Float64).to_numpy().reshape(count, -1)


def flagged(result):
    return result.table["anomaly"].arg_true().to_list()


def timed(values, minutes, zone=None):
    times = (np.datetime64("2024-03-04", "m") + minutes * np.arange(len(values))).astype("M8[us]")
    return pl.DataFrame({"t": times, "y": values}, nan_to_null=True).with_columns(
        pl.col("t").dt.replace_time_zone(zone and "UTC").dt.convert_time_zone(zone) if zone else "t"
    )


@pytest.fixture(scope="module")
def shops():
    """Twelve shops, eight of which break in July 2004."""
    values = ets_values(1, 12, 58)
    values[:8, 54] += 200
    return monthly(values)


def test_the_assumed_tail_is_the_z_test_of_a_fit_to_the_past():
    y = ets_values(0, 2, 37)[1]
    fit, row = fit_ets(y[:36], 12), watch(y, period=12, tail="assumed").table.row(36, named=True)
    assert row["probability"] == pytest.approx(2 * norm.sf(abs(y[36] - fit.mean) / fit.sd))
    assert (row["lower"], row["upper"]) == pytest.approx(norm.interval(0.999, fit.mean, fit.sd))


def test_the_pbs_run_judges_the_published_values_and_flags_about_as_many(data_dir, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["surveillance.py", str(data_dir / "reference/pbs.csv.gz")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/surveillance.py"))
    (judged, found), *months = (line.split() for line in capsys.readouterr().out.splitlines()[1:])
    assert int(judged) == 13_983 and 220 <= int(found) <= 340
    assert {"1997-12", "1999-03", "2001-12", "2008-02"} <= {month[0][:7] for month in months}


def test_leading_zeros_and_holes_are_not_history():
    y = np.r_[0, np.nan, 0, np.random.default_rng(0).normal(10, 1, 50)]
    y[[20, 45]] = np.nan
    table = watch(y).table
    assert table["probability"].is_not_null().arg_true().to_list() == [*range(40, 45), *range(46, 53)]
    assert table.null_count().drop("value", "reason").row(0) == (41,) * 6
    assert_frame_equal(table[3:], watch(y[3:]).table)


@pytest.mark.parametrize("seed", range(12))
def test_no_later_value_changes_an_earlier_result(seed):
    rng = np.random.default_rng(seed)
    minutes, length = [(1440, 90), (60, 420), (15, 1150)][seed % 3]
    y = rng.poisson([5, 0.2][seed % 5 == 4] * (2 + np.sin(np.arange(length) * minutes / 229))).astype(float)
    y[rng.random(length) < 0.03] = np.nan
    y[rng.integers(length, size=3)] = 500
    options = {"tail": TAILS[seed % 4], "alpha": 0.05, "refit_every": [7, None, None][seed % 3]}
    cut, zone = int(rng.integers(0.8 * length, length)), [None, "America/New_York"][seed % 2]
    before = watch(timed(y, minutes, zone), **options)
    n_periods = before.table["probability"][:cut].count()
    for later in ([], [-1e200], np.zeros(50), 1e6 * np.sin(np.arange(300))):
        after = watch(timed(np.r_[y[:cut], later], minutes, zone), **options)
        assert_frame_equal(after.table[:cut], before.table[:cut], check_exact=True)
        assert_frame_equal(after.periods[:n_periods], before.periods[:n_periods], check_exact=True)


def test_false_alarms_keep_to_alpha_on_series_from_ets_models():
    probability = watch(monthly(ets_values(2, 210, 132)), refit_every=12).table["probability"].drop_nulls()
    for alpha in (0.01, 0.001):
        assert alpha / 4 <= (probability < alpha).mean() <= 2 * alpha


@pytest.mark.parametrize("kind", CLEAN)
def test_false_alarms_keep_to_alpha_on_clean_data(kind):
    values = CLEAN[kind](np.random.default_rng(4), (3000, 16)).T
    table = pl.DataFrame({"s": np.repeat(np.arange(16), 3000), "y": values.ravel()})
    probability = by_series(watch(table, by="s", value="y", refit_every=150), "probability", 16)
    for alpha, judged in ((0.01, probability[:, :500]), (0.001, probability)):
        share = (judged < alpha).sum() / np.isfinite(judged).sum()
        assert alpha / 4 * (kind in CONTINUOUS) <= share <= 2 * alpha


@pytest.mark.parametrize("kind", SKEWED)
def test_false_alarms_keep_to_alpha_from_the_first_verdict_on_skewed_data(kind):
    values = SKEWED[kind](np.random.default_rng(5), (136, 300)).T
    probability = watch(monthly(values), period=0, refit_every=12).table["probability"].drop_nulls()
    assert (probability < 0.01).mean() <= 0.02 and (probability < 0.001).mean() <= 0.002


def test_the_band_of_log_normal_data_is_near_its_true_quantiles():
    result = watch(monthly(np.random.default_rng(7).lognormal(3, 0.8, (20, 400))), period=0, refit_every=50, alpha=0.01)
    band = [np.median(by_series(result, name, 20)[:, -1]) for name in ("lower", "expected", "upper")]
    assert band == pytest.approx(np.exp(3 + 0.8 * np.array([-2.576, 0, 2.576])), rel=0.1, abs=1)


@pytest.mark.parametrize("noise", ["normal", "poisson"])
def test_a_spike_is_still_found_in_amounts_that_are_not_skewed(noise):
    values = getattr(np.random.default_rng(9), noise)(4, size=(100, 51)).astype(float)
    values[:, 50] += 12 * values.std()
    assert by_series(watch(monthly(values), period=0, refit_every=12), "anomaly", 100)[:, 50].sum() >= 95


def test_an_hour_that_is_closed_each_day_does_not_hide_a_doubling():
    values = np.random.default_rng(0).normal(200, 12, 480) * (np.arange(480) % 24 > 0)
    values[[420, 470]] *= 2
    assert flagged(watch(timed(values, 60)))[-2:] == [420, 470]


def test_a_gross_break_is_flagged_at_once_and_alone():
    values = ets_values(3, 30, 40)
    values[:, 36] += 200
    flags = by_series(watch(monthly(values)), "anomaly", 30)
    assert flags[:, 36].all() and flags[:, 37:].sum() <= 1


@pytest.mark.parametrize(
    ("places", "added"), [(0, 1e12), (10, -1e300), (35, 1e9), (40, 1e12), (40, 200), (slice(40, None), 1e6)]
)
def test_an_absurd_value_or_shift_blinds_nothing(places, added):
    values = ets_values(4, 10, 56)
    values[:, places] += added
    values[:, 55] += 200
    flags = by_series(watch(monthly(values), refit_every=5), "anomaly", 10)
    assert flags[:, 55].all() and flags[:, 44:55].sum() <= 2


@pytest.mark.parametrize("start", range(91, 98))
def test_an_outage_of_five_days_does_not_hide_the_next(start):
    values = 100 + 20 * np.sin(np.arange(150) * 2 * np.pi / 7) + np.random.default_rng(0).normal(0, 2, 150)
    values[start : start + 5] = values[140] = 0
    assert 140 in flagged(watch(values, period=7))


@pytest.mark.parametrize("start", range(70, 77))
def test_a_shift_is_measured_apart_from_the_move_of_the_season(start):
    values = 100 * np.sin(np.arange(100) * 2 * np.pi / 7) + np.random.default_rng(0).normal(0, 0.5, 100)
    values[start:] += 15
    assert clean_past(values, np.array([0, 100]), (7,), 36).offset[-1] == pytest.approx(15, abs=4)


@pytest.mark.parametrize("closed", range(7))
def test_the_day_on_which_a_series_opens_does_not_widen_its_band(closed):
    values = np.random.default_rng(0).normal(200, 10, 100) * np.where(np.arange(100) % 7 == closed, 0.1, 1)
    table = watch(values, period=7).table
    assert (table["upper"] - table["expected"]).median() < 50


def test_one_large_error_leaves_the_band_of_a_young_series_narrow():
    values = np.random.default_rng(8).normal(size=(30, 56))
    values[:, 38] += 6.5
    values[:, 55] += 12
    result = watch(monthly(values), period=0)
    reach = by_series(result, "upper", 30) - by_series(result, "expected", 30)
    assert np.median(reach[:, 39:55], axis=0).max() < 8 and by_series(result, "anomaly", 30)[:, 55].sum() >= 27


@pytest.mark.parametrize("noise", [0, 1])
def test_a_year_after_a_collapse_the_old_seasons_are_forgotten(noise):
    rng = np.random.default_rng(9)
    values = rng.normal(1000 + 100 * np.sin(np.arange(90) * np.pi / 6), 10, (15, 90))
    values[:, 60:] = rng.normal(10, noise, (15, 30))
    values[:, 80] += 20
    values[:, 65] = np.nan
    whole = watch(monthly(values))
    flags = by_series(whole, "anomaly", 15)
    assert flags[:, 80].all() and flags[:, 73:].sum() <= 17
    for cut in (72, 73, 74):
        early = by_series(watch(monthly(values[:3, :cut])), "upper", 3)
        np.testing.assert_array_equal(early, by_series(whole, "upper", 15)[:3, :cut])


@pytest.mark.parametrize("window", [12, 13, 52])
def test_a_collapse_is_found_in_its_own_series_and_ends_at_the_next(window):
    noise = np.random.default_rng(10).normal(20, 1, 8 * window)
    y = noise * np.repeat([1e8, 1e4, 1], [3 * window, 3 * window, 2 * window])
    values, edges = np.r_[y, noise / 1e4, y], 8 * window * np.arange(4)
    starts, stops = find_collapses(values, edges, window)
    assert (starts / window).tolist() == [3, 6, 19, 22] and (stops / window).tolist() == [7, 8, 23, 24]


def test_a_series_that_rests_at_the_least_float_is_judged():
    assert watch(np.r_[np.full(50, 5e-324), 1.0]).table["anomaly"][36:].to_list() == [False] * 14 + [True]


def test_a_flat_series_flags_its_steps_until_they_are_usual():
    y = np.full(300, 7.0)
    y[60::30] = 8
    y[299] = 20
    assert flagged(watch(y, refit_every=10)) == [60, 90, 299]


@pytest.mark.parametrize(("minutes", "length"), [(5, 12_000), (60, 1500)])
def test_long_seasons_are_learned_so_that_a_missing_peak_is_flagged(minutes, length):
    clock = minutes * np.arange(length)
    job = (clock % 1440 == 180) & (clock // 1440 % 7 < 5)
    y = 100 + 10 * np.sin(clock * np.pi / 720) + 15 * job + np.random.default_rng(5).normal(size=length)
    *usual, missed = np.flatnonzero(job)[-8:]
    y[missed] -= 15
    found = flagged(watch(timed(y, minutes)))
    assert missed in found and not set(usual) & set(found)
    assert sum(row > length / 2 for row in found) <= 0.002 * length / 2 + 2


@pytest.mark.parametrize(
    ("tail", "shape"), [*((tail, np.asarray) for tail in TAILS), ("auto", np.exp), ("gpd", np.exp)]
)
def test_a_value_is_flagged_just_when_it_leaves_its_band(tail, shape):
    table = watch(shape(np.random.default_rng(6).standard_t(5, 400)), tail=tail, alpha=0.05, refit_every=20).table
    table = table.drop_nulls("probability")
    outside = ~table["value"].is_between(table["lower"], table["upper"])
    assert outside.to_list() == table["anomaly"].to_list() and 8 <= outside.sum() <= 36


@pytest.mark.parametrize("shape", ["daily", "rising"])
def test_the_start_of_the_second_week_is_ordinary(shape):
    hours = np.arange(220)
    usual = {"daily": 300 + 180 * np.sin((hours - 8) * np.pi / 12), "rising": 100 + 3.0 * hours}[shape]
    series = np.random.default_rng(0).poisson(usual, (12, 220)).astype(float)
    assert sum(watch(timed(y, 60, None)).table["anomaly"][168:].sum() for y in series) <= 3


@pytest.mark.parametrize(("minutes", "cycle"), [(5, 288), (1440, 365)])
def test_a_long_season_sets_in_without_a_jump(minutes, cycle):
    usual = 500 + 300 * np.cos(np.arange(cycle + 30) * 2 * np.pi / cycle)
    series = np.random.default_rng(0).poisson(usual, (8, len(usual))).astype(float)
    assert sum(watch(timed(y, minutes, None)).table["anomaly"][cycle:].sum() for y in series) < len(series)


def test_the_week_does_not_replay_what_the_second_day_missed():
    hours = np.arange(230)
    series = np.random.default_rng(0).poisson(np.where((hours - 9) % 24 < 8, 300, 30), (12, 230)).astype(float)
    assert sum(watch(timed(y, 60, None)).table["anomaly"][168:].sum() for y in series) <= 3


def test_columns_are_judged_together_and_filters_only_take_flags_away():
    a, b = np.random.default_rng(7).normal(size=(2, 70))
    a[50], b[60] = 15, -25
    table = pl.DataFrame({"a": a, "b": b})
    result = watch(table)
    assert flagged(result) == [50, 60] and result.table["reason"][60].startswith("b is -25, below")
    assert "judged together" in watch(table.with_columns(c=a + b), refit_every=50).notes[-1]
    assert flagged(watch(table, direction="up")) == [50] and flagged(watch(table, min_deviation=20)) == [60]


def test_row_order_and_other_series_change_nothing(shops):
    whole = watch(shops, refit_every=6).table
    shuffled = shops.filter(pl.col("shop") < "s3").sample(fraction=1, shuffle=True, seed=0)
    answer = shuffled.join(whole.drop("sales"), on=["shop", "month"], maintain_order="left")
    assert_frame_equal(watch(shuffled, refit_every=6).table, answer, check_exact=True)


def test_periods_count_the_flags_and_judge_them_by_the_earlier_rate(shops):
    result = watch(shops, alpha=0.01)
    periods = result.periods
    assert periods.columns == ["month", "monitored", "flagged", "expected", "probability", "anomaly"]
    np.testing.assert_array_equal(periods["flagged"], by_series(result, "anomaly", 12)[:, 36:].sum(axis=0))
    rate = max(periods["flagged"][:18].sum() / (18 * 12), 0.01)
    assert periods["probability"][18] == pytest.approx(binom.sf(periods["flagged"][18] - 1, 12, rate))
    assert periods.filter("anomaly")["month"].to_list() == [date(2004, 7, 1)] and periods["anomaly"].null_count() == 12
    unusual = next(trace for trace in result.plot_periods().data if trace.name == "unusual period")
    assert list(unusual.y) == [periods["flagged"][18]]


@pytest.mark.parametrize("tail", ["auto", "assumed"])
def test_since_gives_its_rows_and_periods_the_results_of_the_whole_run(shops, tail):
    whole, newest = (watch(shops, tail=tail, refit_every=4, since=since) for since in (None, "2004-07"))
    late = pl.col("month") >= date(2004, 7, 1)
    assert_frame_equal(newest.table.filter(late), whole.table.filter(late), check_exact=True)
    assert_frame_equal(newest.periods, whole.periods.filter(late), check_exact=True)
    assert newest.table.filter(~late).count().row(0)[3:] == (0,) * 7


@pytest.mark.parametrize(("minute", "lag"), [(0, 0), (30, 0), (30, 100)])
def test_series_whose_times_waver_share_their_periods(shops, minute, lag):
    hour, shop = np.tile(np.arange(58), 12), np.repeat(np.arange(12), 58)
    seconds = 3600 * hour + 60 * minute + lag * shop + np.random.default_rng(0).integers(-90, 90, len(hour))
    table = shops.with_columns(month=(np.datetime64("2024-03-04", "s") + seconds).astype("M8[us]"))
    options = {"period": 12, "refit_every": 6}
    assert_frame_equal(watch(table, **options).periods[:, 1:], watch(shops, **options).periods[:, 1:])
    assert watch(table, since="last 2", **options).periods["monitored"].to_list() == [12, 12]


def test_the_last_period_is_the_newest_that_has_a_value(shops):
    blank = shops.with_columns(sales=pl.when(pl.col("month") <= date(2004, 7, 1)).then("sales"))
    result = watch(blank.cast({"month": pl.Datetime}), since="last", refit_every=6)
    assert len(result.anomalies) == 8 and result.summary()[-2] == "1 unusual of 1 period, across series."
    assert result.summary()[-1].startswith("2004-07-01  ")
    with pytest.raises(InputError, match="too few values"):
        watch(shops.with_columns(sales=np.nan), value="sales", since="last")


def test_since_spares_the_z_test_the_earlier_forecasts(shops, monkeypatch):
    made, real = [], past_forecasts.rolling_forecasts

    def counting(*args, **options):
        mean, sd = real(*args, **options)
        made.append(np.isfinite(mean).sum())
        return mean, sd

    monkeypatch.setattr(past_forecasts, "rolling_forecasts", counting)
    assert "of 12 rows" in repr(watch(shops, tail="assumed", since="last")) and sum(made) == 12


DAYS = timed(np.arange(50.0) % 3 + 1, 1440)["t"]
PARIS = timed(np.arange(50.0) % 3 + 1, 60, "Europe/Paris")["t"]


@pytest.mark.parametrize(
    ("times", "since"),
    [
        *((DAYS, since) for since in ("2024-04-20", "20 April 2024", date(2024, 4, 20), np.datetime64("2024-04-20"))),
        *((PARIS, since) for since in ("2024-03-06 00:00", "2024-03-05T23:00Z", datetime(2024, 3, 5, 23, tzinfo=UTC))),
        *((DAYS.dt.epoch("s").alias("timestamp"), since) for since in (1713571200, "2024-04-20")),
        *((pl.Series("year", range(1970, 2020)), since) for since in (2017, "2017", "last 3")),
        *((None, since) for since in (47, "last 3")),
    ],
)
def test_since_is_in_the_terms_of_the_time_column(times, since):
    table = pl.DataFrame({"y": np.random.default_rng(0).normal(size=50)}).hstack([] if times is None else [times])
    judged = watch(table, since=since, tail="assumed").table["probability"].is_not_null()
    assert judged.arg_true().to_list() == [47, 48, 49]


def test_a_pandas_frame_comes_back_as_one(shops):
    frame = pytest.importorskip("pandas").DataFrame(shops[:116].to_dict(as_series=False), index=range(100, 216))
    result = watch(frame, refit_every=12)
    assert list(result.table.index) == list(frame.index) and list(result.periods["monitored"]) == [2] * 22


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"min_history": 3}, SettingError, "min_history"),
        ({"refit_every": 0}, SettingError, "refit_every"),
        ({"method": "stl"}, SettingError, "method"),
        ({"since": "soon"}, SettingError, "a time such as 2004-10-01"),
        ({"since": "2004-13-45"}, SettingError, "--since"),
        ({"min_history": 58}, InputError, "the longest has 58"),
    ],
)
def test_what_cannot_be_done_names_its_cause(shops, options, error, said):
    with pytest.raises(error, match=said):
        watch(shops, **options)


@pytest.mark.parametrize(
    ("since", "words"), [("last", "newest period is"), ("last 3", "newest 3 periods are"), (40, "rows from 40 on are")]
)
def test_the_note_says_in_words_what_since_leaves(since, words):
    assert f"Only the {words} judged." in watch(np.random.default_rng(0).normal(size=45), since=since).notes


def running_total(seed, length, cycle):
    return np.random.default_rng(seed).poisson(5000 + 2000 * np.sin(np.arange(length) * 2 * np.pi / cycle)).cumsum()


@pytest.mark.parametrize("seed", range(3))
def test_a_counter_is_judged_by_its_growth_and_not_at_a_reset_or_after_a_hole(seed):
    y = running_total(seed, 400, 24).astype(float)
    y[200:] -= y[200] - 700
    y[250:256] = np.nan
    y[380:] -= y[380] - y[379]
    table = watch(timed(y, 60), alpha=1e-5).table
    assert table["anomaly"].arg_true().to_list() == [380]
    assert (table["probability"][36:].is_null().arg_true() + 36).to_list() == [200, *range(250, 257)]
    assert y[379] < table["lower"][380] < table["expected"][380] < table["upper"][380] < y[379] + 8000


@pytest.mark.parametrize("start", ["2024-03-26", "2024-10-22"])
@pytest.mark.parametrize("minutes", [15, 60])
def test_a_change_of_the_clock_is_no_event_in_a_counter_and_changes_no_earlier_result(start, minutes):
    y = np.random.default_rng(0).normal(1e6, 1e3, 6 * 1440 // minutes).cumsum()
    times = pl.Series(np.datetime64(start, "us") + np.timedelta64(minutes, "m") * np.arange(len(y)))
    table = pl.DataFrame({"t": times.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris"), "y": y})
    whole, change = watch(table, alpha=1e-5).table, 121 * 60 // minutes
    assert not whole["anomaly"].any() and whole["probability"][change] is None
    assert_frame_equal(watch(table[:change], alpha=1e-5).table, whole[:change], check_exact=True)


@pytest.mark.parametrize("factor", [0.0, 0.8, 1.5])
def test_one_bad_reading_of_a_daily_total_is_flagged_once(factor):
    y = running_total(1, 120, 7).astype(float)
    y[100] *= factor
    assert flagged(watch(timed(y, 1440), alpha=1e-5)) == [100]


def test_no_later_value_changes_whether_a_series_was_a_counter():
    y = running_total(2, 300, 24) % 400_000.0
    y[[120, 170]] = np.nan, 0.9 * y[170]
    whole = watch(timed(np.r_[y, np.random.default_rng(0).normal(size=100)], 60)).table
    for cut in (37, 49, 81, 122, 171, 172, 300):
        assert_frame_equal(watch(timed(y[:cut], 60)).table, whole[:cut], check_exact=True)


def weekly(seed, count, length):
    return np.random.default_rng(seed).normal(100 + 30 * np.sin(np.arange(length) * 2 * np.pi / 7), 3, (count, length))


def fleet(values, minutes):
    return pl.concat(timed(y, minutes).with_columns(s=at) for at, y in enumerate(values))


@pytest.mark.parametrize(("length", "factor"), [(3, 0.0), (16, 0.0), (6, 0.7), (9, 3.0)])
def test_an_outage_or_surge_is_not_flagged_as_it_ends_and_leaves_the_band_as_it_was(length, factor):
    values, end = weekly(0, 6, 150), 100 + length
    usual = watch(fleet(values, 1440), by="s")
    values[:, 100:end] *= factor
    result = watch(fleet(values, 1440), by="s")
    flags = by_series(result, "anomaly", 6)
    assert flags[:, 100].all() and flags[:, end:].sum() <= 1
    now, before = ((by_series(one, "upper", 6) - by_series(one, "lower", 6))[:, end:].mean() for one in (result, usual))
    assert now < 1.25 * before


def test_an_outage_of_over_a_year_ends_without_a_new_history():
    values = np.random.default_rng(0).normal(1000 + 200 * np.sin(np.arange(100) * np.pi / 6), 10, (4, 100))
    values[:, 60:76] = 0
    values[:, 90] *= 1.15
    assert [np.flatnonzero(row[74:]).tolist() for row in by_series(watch(monthly(values)), "anomaly", 4)] == [[16]] * 4


def test_a_closed_day_is_no_return_from_a_lasting_fall():
    values = np.random.default_rng(0).normal(200, 5, 160) * (np.arange(160) % 7 > 1)
    values[100:] /= 2
    assert max(flagged(watch(timed(values, 1440)))) < 112


@pytest.mark.parametrize(("factor", "added"), [(0.5, 0), (2, 0), (1, 30)])
def test_a_season_is_carried_over_to_a_new_level(factor, added):
    values = weekly(2, 6, 150)
    values[:, 100:] = factor * values[:, 100:] + added
    result = watch(fleet(values, 1440), by="s")
    reach = by_series(result, "upper", 6) - by_series(result, "expected", 6)
    assert reach[:, 108:].mean() < 1.4 * max(factor, 1) * reach[:, 60:100].mean()
    assert by_series(result, "anomaly", 6)[:, 108:].sum() <= 1


def test_an_event_that_comes_each_week_is_learned():
    values = weekly(1, 1, 260)[0] + 40 * ((np.arange(260) >= 98) & (np.arange(260) % 7 < 3))
    table = watch(timed(values, 1440)).table
    assert (table["y"] - table["expected"])[-28:].abs().max() < 15


@pytest.mark.parametrize("seed", range(3))
def test_the_end_of_an_event_changes_no_earlier_result(seed):
    y = weekly(seed, 1, 420)[0]
    y[20:32] += 200
    y[44:56] += 200
    y[300:310] *= [0, 0.7, 2][seed]
    y[330:] *= 0.6
    whole = watch(timed(y, 60)).table
    for cut in (44, 45, 301, 305, 310, 311, 312, 335, 360):
        assert_frame_equal(watch(timed(y[:cut], 60)).table, whole[:cut], check_exact=True)


def test_a_sharp_edge_is_expected_the_second_time():
    hours = np.arange(3 * 288) / 12 % 24
    values = np.random.default_rng(0).normal(np.where((hours >= 9) & (hours < 17), 300, 100), 5, (4, len(hours)))
    result = watch(fleet(values, 5), by="s", alpha=1e-4)
    assert by_series(result, "anomaly", 4)[:, 288:].sum() <= 2
    assert by_series(result, "expected", 4)[:, 288 + 9 * 12] == pytest.approx(300, abs=25)


def test_the_second_and_third_weekends_are_expected():
    hours = np.arange(22 * 96) / 4
    usual = np.where((hours % 24 >= 9) & (hours % 24 < 17) & (hours % 168 < 120), 300, 100)
    result = watch(fleet(np.random.default_rng(0).normal(usual, 5, (3, len(usual))), 15), by="s")
    assert np.abs(by_series(result, "expected", 3) - usual)[:, 7 * 96 :].max() < 50  # a quarter of the edge


@pytest.mark.parametrize("growth", [0, 0.015])
def test_months_near_zero_keep_to_alpha_and_hide_nothing(growth):
    usual = np.tile([3, 3, 200, 260, 300, 380, 450, 420, 330, 280, 220, 180], (40, 6)) * np.exp(growth * np.arange(72))
    values = np.random.default_rng(0).poisson(usual).astype(float)
    values[:, -4] *= 1.5
    result = watch(monthly(values), refit_every=6)
    flags = by_series(result, "anomaly", 40)
    assert np.nansum(flags[:, :-4]) <= 3 and flags[:, -4].sum() >= 36
    assert np.median(by_series(result, "expected", 40)[:, 60]) == pytest.approx(usual[0, 60], abs=3)


def test_a_closed_day_is_flagged_when_it_opens_and_not_after_an_outage():
    values = np.random.default_rng(0).normal(200, 8, 160) * (np.arange(160) % 7 > 0)
    values[100:110], values[140] = 0, 120
    assert [day for day in flagged(watch(timed(values, 1440))) if day >= 110] == [140]


def test_a_shift_that_leaves_the_noise_alone_leaves_the_band_alone():
    values = np.random.default_rng(0).normal(np.repeat([50, 150], [70, 60]), 4, (8, 130))
    result = watch(fleet(values, 1440), by="s")
    assert (by_series(result, "upper", 8) - by_series(result, "expected", 8))[:, 80:].mean() < 5 * 4


@pytest.mark.parametrize(("levels", "noises"), [((50, 150), (4, 4)), ((500, 50), (20, 2)), ((150, 50), (12, 4))])
@pytest.mark.parametrize("swing", [0, 0.2])
def test_after_a_shift_the_band_fits_the_new_noise(levels, noises, swing):
    usual = np.repeat(levels, [70, 60]) * (1 + swing * np.sin(np.arange(130) * 2 * np.pi / 7))
    values = np.random.default_rng(1).normal(usual, np.repeat(noises, [70, 60]), (12, 130))
    result = watch(fleet(values, 1440), by="s", refit_every=6)
    reach = (by_series(result, "upper", 12) - by_series(result, "expected", 12))[:, 80:]
    assert reach.mean() < 5.5 * noises[1] and by_series(result, "anomaly", 12)[:, 80:].sum() <= 3


@pytest.mark.parametrize("length", [1, 40])
def test_the_old_level_is_news_once_a_shift_has_lasted_and_is_flagged_once(length):
    values = weekly(3, 6, 170)
    values[:, 100:130] *= 2
    values[:, 130 + length :] *= 2
    values[:, 160] *= 1.5
    flags = by_series(watch(fleet(values, 1440), by="s", refit_every=6, alpha=2e-3), "anomaly", 6)
    assert flags[:, [130, 160]].all() and flags[:, 108:].sum() <= 14


@pytest.mark.parametrize(
    "events",
    [
        [(100, 200, 1.5), (120, 126, 0.0)],  # an outage soon after a shift
        [(100, 105, 0.0), (107, 112, 0.0)],  # two outages a week apart
        [(100, 114, 0.0), (116, 117, 1.6)],  # the backlog after an outage
        [(100, 110, 0.0), (110, 120, 0.5)],  # a recovery in stages
    ],
)
def test_a_second_event_blinds_nothing_and_changes_no_earlier_result(events):
    values = weekly(4, 6, 170)
    for start, stop, factor in events:
        values[:, start:stop] *= factor
    values[:, 162] *= 0.6
    whole = watch(fleet(values, 1440), by="s", refit_every=6)
    flags = by_series(whole, "anomaly", 6)
    assert flags[:, 162].all() and flags[:, events[1][1] : 162].sum() <= 2
    for cut in range(107, 131):
        early = watch(timed(values[0, :cut], 1440), refit_every=6).table
        assert early["upper"].to_list() == whole.table["upper"][:cut].to_list()


def test_a_drop_in_a_steady_rise_is_measured_apart_from_the_rise():
    values = 1000 + 5 * np.arange(300) + np.random.default_rng(0).normal(size=300)
    values[250:] -= 1000
    assert flagged(watch(timed(values, 60), since="last 50")) == [250, 251, 252]


@pytest.mark.parametrize(("floor", "noise"), [(1000, 4), (1000, 0), (250, 0)])
def test_a_sawtooth_is_known_from_its_second_tooth_and_hides_nothing(floor, noise):
    rng = np.random.default_rng(0)
    y = floor + np.concatenate([rng.normal(10, 2, length).cumsum() for length in (45, 37, 41, 33, 46, 39, 43, 40)])
    y += rng.normal(0, noise, len(y))
    y[260:284] += 100
    y[310] -= 900
    whole = watch(timed(y, 60), alpha=1e-4).table
    assert [row for row in whole["anomaly"].arg_true() if row > 50] in ([260, 310], [260, 310, 311])
    for cut in (46, 82, 83, 84, 124):
        assert_frame_equal(watch(timed(y[:cut], 60), alpha=1e-4).table, whole[:cut], check_exact=True)


def test_a_daily_tooth_that_fails_to_fall_is_flagged():
    y = np.random.default_rng(0).normal(1000 + np.arange(500) % 24 * 10, 2)
    y[480:] += 240
    assert 480 in flagged(watch(timed(y, 60)))


def test_a_closed_day_that_opens_in_two_weeks_running_is_flagged_twice():
    values = np.random.default_rng(0).normal(200, 8, 160) * (np.arange(160) % 7 > 0)
    values[[133, 140]] = 70
    assert [day for day in flagged(watch(timed(values, 1440))) if day >= 110] == [133, 140]


def test_a_weekend_that_opens_for_good_is_flagged_when_it_closes_again():
    days = np.arange(190)
    values = np.random.default_rng(0).normal(200, 8, (40, 190)) * ((days % 7 > 1) | (days >= 98))
    values[:, 182] = 0
    assert by_series(watch(fleet(values, 1440), by="s", refit_every=6), "anomaly", 40)[:, 182].sum() >= 30


@pytest.mark.parametrize(("slope", "widest"), [(3, 42), (6, 65)])
def test_a_change_of_slope_is_taken_for_no_shift_and_no_skew(slope, widest):
    days = np.arange(190)
    usual = 100 + 30 * np.sin(days * 2 * np.pi / 7) + slope * np.maximum(days - 100, 0) + 50 * (days == 180)
    result = watch(fleet(np.random.default_rng(0).normal(usual, 3, (30, 190)), 1440), by="s", refit_every=6)
    assert np.median((by_series(result, "upper", 30) - by_series(result, "expected", 30))[:, 130]) < widest
    assert by_series(result, "anomaly", 30)[:, 180].sum() >= 22


def test_a_large_fall_beside_quiet_weekends_leaves_the_band_narrow():
    days = np.arange(160)
    means = np.where(days % 7 > 1, 1000, 30) * np.where(days < 100, 1, 0.3)
    values = np.random.default_rng(2).poisson(means, (40, 160))
    result = watch(fleet(values * 1.0, 1440), by="s", refit_every=12)
    assert (by_series(result, "upper", 40) - by_series(result, "expected", 40))[:, 107:].mean(axis=1).max() < 300


def kettle(rng, length):
    boiling = np.convolve(rng.random(length) < 0.02, np.ones(4), "same") > 0
    return rng.normal(0.3, 0.05, length) + 2 * boiling


def disk(rng, length):
    return rng.normal(40, 0.005, length) + np.cumsum((rng.random(length) < 0.02) * rng.uniform(0.2, 0.6, length))


@pytest.mark.parametrize("make", [kettle, disk])
def test_jumps_that_are_a_habit_are_not_flagged_but_a_far_larger_one_is(make):
    values = np.array([make(np.random.default_rng(seed), 1600) for seed in range(4)])
    values[:, -1] += 20
    whole = watch(fleet(values, 5), by="s", refit_every=96)
    flags = by_series(whole, "anomaly", 4)
    assert flags[:, 800:-1].mean() < 0.004 and flags[:, -1].all()
    early = watch(timed(values[0, :900], 5), refit_every=96).table
    assert early["probability"].to_list() == whole.table["probability"][:900].to_list()


@pytest.mark.parametrize(("added", "length", "first_flag"), [(-40, 1, 0), (12, 1, 0), (40, 10, 1)])
def test_a_habit_of_spikes_excuses_no_other_kind_of_jump(added, length, first_flag):
    values = np.random.default_rng(0).normal(size=3000)
    values[100:2900:251] += 40
    values[2950 : 2950 + length] += added
    late = [place for place in flagged(watch(values, refit_every=96)) if place % 251 == 100 or place >= 2950]
    assert late[:7] == [*range(100, 1600, 251), 2950 + first_flag]


@pytest.mark.parametrize(("length", "factor"), [(3, 0), (50, 2)])
def test_five_incidents_and_the_edges_of_a_season_make_no_habit(length, factor):
    hours, starts = np.arange(2400), 10 + 168 * np.array([4, 6, 9, 11, 13])
    usual = np.where((hours % 24 > 8) & (hours % 24 < 18) & (hours // 24 % 7 < 5), 500, 50)
    values = np.random.default_rng(0).normal(usual, 0.03 * usual + 1)
    for start in starts:
        values[start : start + length] *= factor
    assert set(starts) <= set(flagged(watch(timed(values, 60), refit_every=96)))


def test_one_spell_of_flapping_is_no_habit():
    values = np.random.default_rng(0).normal(100, 2, 1500)
    values[500:560:6] = values[1400] = 0
    assert 1400 in flagged(watch(values, refit_every=96))


def irregular_starts(rng, count, length):
    return np.sort(rng.choice(np.arange(100, length - 100, 20), count, replace=False))


@pytest.mark.parametrize(("length", "factor"), [(1, 0.0), (5, 0.0), (14, 0.5), (3, 2.0)])
def test_outages_that_keep_coming_are_no_habit(length, factor):
    rng = np.random.default_rng(1)
    values, starts = rng.normal(100, 2, 6000), irregular_starts(rng, 15, 6000)
    values[starts[:, None] + np.arange(length)] *= factor
    whole = watch(values, refit_every=96)
    assert set(starts) <= set(flagged(whole))
    early = watch(values[: starts[10] + 1], refit_every=96).table
    assert early["probability"].to_list() == whole.table["probability"][: len(early)].to_list()


def test_a_job_that_runs_about_once_a_working_day_is_a_habit():
    rng, days = np.random.default_rng(0), np.flatnonzero(np.arange(21) % 7 < 5)
    values, starts = rng.normal(100, 2, 21 * 288), 100 + 288 * days + rng.integers(-6, 7, len(days))
    values[starts[:, None] + np.arange(3)] = 0
    assert not set(starts[6:]) & set(flagged(watch(values, refit_every=96)))


def test_seldom_steps_that_last_are_a_habit():
    rng = np.random.default_rng(1)
    starts = irregular_starts(rng, 15, 6000)
    values = rng.normal(100, 2, 6000) + 50 * np.isin(np.arange(6000), starts).cumsum()
    assert len(set(starts[8:]) & set(flagged(watch(values, refit_every=96)))) <= 1
