from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import anomaly
from anomaly import AnomalyError

METHODS = ["auto", "hampel", "stl", "spectral"]
VERDICT = ["surprisal", "probability", "anomaly", "reason"]


def noise(n=300, seed=0, **spikes):
    values = np.random.default_rng(seed).normal(size=n)
    for place, size in spikes.items():
        values[int(place.removeprefix("at"))] += size
    return values


def daily(values):
    return pl.DataFrame({"day": [date(2024, 1, 1) + timedelta(n) for n in range(len(values))], "sales": values})


def flagged(result):
    return result.findings.table["anomaly"].arg_true().to_list()


@pytest.mark.parametrize("method", METHODS)
def test_a_result_says_when_how_odd_and_what_was_expected(method):
    result = anomaly.times(daily(100 + noise(at200=25)), method=method)
    assert result.table.columns == ["day", "sales", "expected", "lower", "upper", *VERDICT]
    top = result.anomalies.row(0, named=True)
    assert top["day"] == date(2024, 7, 19) and top["probability"] < 1e-4
    assert top["lower"] < top["expected"] < top["upper"] < top["sales"] and abs(top["expected"] - 100) < 4
    assert top["reason"].startswith("sales is 12") and "above the expected" in top["reason"]
    assert result.expected_by_chance == pytest.approx(0.3)


@pytest.mark.parametrize("tail", ["auto", "gpd", "empirical", "assumed"])
@pytest.mark.parametrize("method", METHODS)
def test_flags_band_and_probability_agree_and_probability_falls_with_surprisal(method, tail):
    table = anomaly.times(np.random.default_rng(1).standard_t(4, 800), method=method, tail=tail, alpha=0.02).table
    outside = (table["value"] > table["upper"]) | (table["value"] < table["lower"])
    assert table["anomaly"].to_list() == (table["probability"] < 0.02).to_list() == outside.to_list()
    assert table["anomaly"].any() and table.sort("surprisal")["probability"].is_sorted(descending=True)


@pytest.mark.parametrize("method", METHODS)
def test_unsorted_rows_and_holes_line_up_with_the_input(method):
    table = daily(noise(at150=20)).with_columns(pl.col("sales").replace(noise()[[0, 40, 41]], None))
    table = table.filter(~pl.int_range(pl.len()).is_in([90, 91, 92]))
    order = np.random.default_rng(0).permutation(len(table))
    in_order = anomaly.times(table, method=method).table
    assert_frame_equal(anomaly.times(table[order], method=method).table, in_order[order])
    assert in_order["probability"].is_null().to_list() == table["sales"].is_null().to_list()
    assert in_order.row(40)[2:] == (None,) * 7 and in_order["anomaly"][147]


@pytest.mark.parametrize("method", METHODS)
def test_repeated_times_are_each_judged(method):
    table = pl.concat([daily(noise()), daily(noise(seed=1, at100=25))[95:105]])
    result = anomaly.times(table, method=method)
    assert result.table["probability"].null_count() == 0 and 305 in flagged(result)
    assert 100 not in flagged(result)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2000-01-31", periods=200, freq="ME"),
        pd.bdate_range("2024-01-01", periods=200),
        pd.date_range("2024-03-25", periods=200, freq="h", tz="Europe/Paris"),
        pd.date_range("2024-01-01", periods=200, freq="min") + pd.to_timedelta(noise(200) * 3, "s"),
        pd.to_datetime(np.random.default_rng(0).exponential(600, 200).cumsum() + 1.7e9, unit="s"),
    ],
    ids=["month ends", "business days", "a clock change", "jitter", "no step"],
)
def test_irregular_calendars_work_and_keep_their_times(times):
    result = anomaly.times(pd.Series(noise(200, at120=15), index=times, name="load"))
    assert result.table.index.equals(times) and result.table["probability"].notna().all()
    assert result.anomalies.index[0] == result.episodes["peak"].iloc[0] == times[120]


def test_a_table_comes_back_as_the_kind_that_went_in(tmp_path):
    table = daily(noise(at10=15))
    table.write_csv(tmp_path / "sales.csv")
    indexed = table.to_pandas().set_axis([f"r{n}" for n in range(300)])
    kinds = [
        (table, pl.DataFrame),
        (tmp_path / "sales.csv", pl.DataFrame),
        (table.to_arrow(), pa.Table),
        (indexed, pd.DataFrame),
    ]
    for data, kind in kinds:
        result = anomaly.times(data)
        assert all(isinstance(part, kind) for part in (result.table, result.anomalies, result.episodes))
        assert flagged(result) == [10]
    assert result.anomalies.index.tolist() == ["r10"]


@pytest.mark.parametrize("method", ["auto", "hampel", "spectral"])
def test_each_series_of_a_long_table_is_judged_as_it_would_be_alone(method):
    parts = {
        "a": daily(noise(300, 1, at7=15)),
        "b": daily(1e6 + 1e3 * noise(2000, 2)),
        "c": daily(noise(280, 3)),
        "short": daily(noise(4)),
    }
    long = pl.concat(part.with_columns(shop=pl.lit(name)) for name, part in parts.items()).sort(
        "day", maintain_order=True
    )
    result = anomaly.times(long, method=method, period=0)
    assert result.findings.by == ["shop"] and result.findings.alpha.tolist() == [0.001, 0.0005, 0.001, 0.001]
    for name in "abc":
        alone = anomaly.times(parts[name], method=method, period=0).table
        assert_frame_equal(result.table.filter(shop=name).drop("shop"), alone, rel_tol=1e-6)
    assert (
        result.table.filter(shop="short")["anomaly"].null_count() == 4 and "1 series with under 10" in result.notes[-1]
    )


def test_several_value_columns_are_judged_together_and_the_reason_names_one():
    table = daily(noise()).with_columns(visits=1e4 + 100 * noise(seed=1, at33=-15))
    result = anomaly.times(table)
    assert result.table.columns == ["day", "sales", "visits", *VERDICT] and flagged(result) == [33]
    assert result.anomalies["reason"][0].startswith("visits is 8,") and "below" in result.anomalies["reason"][0]


def test_a_row_for_each_series_with_times_as_columns_is_unpivoted():
    values = np.array([noise(60, 1), noise(60, 2, at30=20)])
    wide = pd.DataFrame(values, columns=[f"{2000 + n // 12}-{1 + n % 12:02}" for n in range(60)]).assign(
        shop=["a", "b"]
    )
    result = anomaly.times(wide)
    assert len(result.table) == 120 and result.anomalies["shop"].tolist() == ["b"]


def test_episodes_are_runs_within_a_series():
    long = pl.concat(
        daily(noise(900, seed, **spikes)).with_columns(shop=pl.lit(name))
        for name, seed, spikes in [("a", 0, {"at50": 20, "at51": 40, "at52": 20, "at899": 15}), ("b", 1, {"at0": 25})]
    )
    episodes = anomaly.times(long, alpha=2e-4).episodes
    assert episodes.columns == ["shop", "start", "end", "peak", "rows", "probability", "reason"]
    assert episodes["probability"].is_sorted()
    day = long["day"]
    expected = [
        ("a", day[50], day[52], day[51], 3),
        ("a", day[899], day[899], day[899], 1),
        ("b", day[0], day[0], day[0], 1),
    ]
    assert sorted(episodes[:, :5].rows()) == expected
    assert anomaly.times(np.ones(50)).episodes.is_empty()


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [100, 200]), ({"direction": "up"}, [100]), ({"direction": "down"}, [200]), ({"min_deviation": 25}, [200])],
)
def test_direction_and_min_deviation_take_flags_away(options, expected):
    assert flagged(anomaly.times(noise(at100=15, at200=-30), **options)) == expected


def test_a_baseline_keeps_many_later_anomalies_from_hiding_each_other():
    values = noise(1000)
    places = 500 + np.random.default_rng(0).choice(500, 50, replace=False)
    values[places] += 14 + 3 * noise(50, 1)
    assert anomaly.times(values).table["reason"].str.contains("the expected").sum() < 10
    assert len(set(flagged(anomaly.times(values, baseline=500))) & set(places)) >= 45


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "values", [np.full(200, 0.1), np.arange(200) * 0.1 - 7, np.zeros(200)], ids=["flat", "line", "zero"]
)
def test_noiseless_data_has_no_anomalies_until_it_jumps(method, values):
    assert flagged(anomaly.times(values, method=method)) == []
    assert anomaly.times(values + 5 * (np.arange(200) == 77), method=method).findings.flagged_rows()[0] == 77


@pytest.mark.parametrize("method", ["auto", "hampel"])
def test_one_absurd_value_hides_nothing(method):
    assert flagged(anomaly.times(noise(at50=1e300, at200=15), method=method)) == [50, 200]


def test_a_column_named_like_a_result_column_is_kept_under_another_name():
    table = anomaly.times(daily(noise()).rename({"sales": "expected"}).to_pandas()).table
    assert table["expected_input"].tolist() == noise().tolist() != table["expected"].tolist()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (daily(noise(5)), {}, "too few rows: 10 values are needed"),
        (daily(noise(12)).with_columns(shop=pl.int_range(12) % 2), {"by": "shop"}, "too few rows.*--by"),
        (pl.DataFrame({"name": ["a", "b"] * 10}), {}, "no numeric column.*--value"),
        (daily(noise()).with_columns(shipped=pl.col("day").shuffle(0).cast(pl.Datetime)), {}, "--time"),
        (daily(noise()), {"value": "sale"}, "'sale' is not one of the columns"),
        (noise(), {"method": "best"}, "method must be one of"),
        (noise(), {"alpha": 5}, "alpha must lie"),
        (noise(), {"window": 7}, "window is an option of method hampel"),
        (noise(), {"method": "hampel", "window": 0}, "window must be"),
        (noise(), {"baseline": 3}, "baseline must be"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_cause(data, options, cause):
    with pytest.raises(AnomalyError, match=cause):
        anomaly.times(data, **options)


def test_rows_without_a_time_have_nulls():
    table = daily(noise()).with_columns(pl.col("day").replace(date(2024, 1, 5), None))
    assert anomaly.times(table).table["probability"].is_null().arg_true().to_list() == [4]


def test_the_band_of_counts_stops_at_zero():
    table = anomaly.times(np.random.default_rng(0).poisson(1.5, 300)).table
    assert table["lower"].min() == 0 < table["upper"].min()


def shop_hours(seed, days, *, weekends):
    hours = np.arange(days * 24) + 24 * (seed % 7)
    is_open = (hours % 24 >= 8) & (hours % 24 < 20) & ((hours // 24 % 7 < 5) | weekends)
    sales = 100 + 60 * np.sin((hours % 24 - 8) / 12 * np.pi) + np.random.default_rng(seed).normal(0, 10, len(hours))
    return {"hour": np.datetime64("2024-01-01", "ms") + hours * np.timedelta64(1, "h"), "sales": sales * is_open}


@pytest.mark.parametrize("weekends", [True, False])
def test_closed_hours_raise_no_false_alarms(weekends):
    results = [anomaly.times(pl.DataFrame(shop_hours(seed, 28, weekends=weekends))) for seed in range(20)]
    assert sum(len(flagged(one)) for one in results) <= 2 * sum(one.expected_by_chance for one in results)


def test_a_spike_a_sale_at_night_and_an_outage_are_found_among_closed_hours():
    shop = shop_hours(0, 42, weekends=True)
    shop["sales"][[5 * 24 + 12, 9 * 24 + 2]] += 120
    shop["sales"][21 * 24 : 22 * 24] = 0
    result = anomaly.times(pl.DataFrame(shop))
    assert {5 * 24 + 12, 9 * 24 + 2, 21 * 24 + 8, 21 * 24 + 19} <= set(flagged(result))
    assert "shifts down to a level of about 0, from the usual 1" in result.table["reason"][21 * 24 + 12]


@pytest.mark.parametrize("zeros", [100, 302, 500])
def test_a_launch_is_flagged_at_its_first_sale_and_the_zeros_before_it_hide_no_season(zeros):
    hours = np.arange(1008)
    usual = 300 * (1 + 0.7 * np.sin(hours * np.pi / 12)) * np.where(hours // 24 % 7 > 4, 0.5, 1)
    sales = np.random.default_rng(0).poisson(usual * (hours >= zeros))
    sales[805] *= 2
    table = pl.DataFrame({"hour": np.datetime64("2024-01-01", "ms") + hours * 3_600_000, "sales": sales})
    result = anomaly.times(table)
    assert {zeros, 805} <= set(flagged(result)) and len(flagged(result)) <= 5 and min(flagged(result)) == zeros
    assert "shifts up to a level of about" in result.table["reason"][zeros]
    assert (result.table["expected"][:zeros] == 0).all()


def hourly_sales(kind, length=1008):
    hours = np.arange(length)
    weekend, wave = hours // 24 % 7 > 4, 1 + 0.7 * np.sin(hours * np.pi / 12)
    office = ~weekend & (hours % 24 >= 8) & (hours % 24 < 18)
    return np.random.default_rng(2).poisson(200 * wave * (office if kind == "office" else 1 - weekend / 2))


def by_the_hour(values):
    hours = np.datetime64("2024-01-01", "ms") + np.arange(len(values)) * 3_600_000
    return anomaly.times(pl.DataFrame({"hour": hours, "sales": values}), value="sales")


@pytest.mark.parametrize("total", [np.asarray, np.cumsum])
@pytest.mark.parametrize(("kind", "stray"), [("shop", 1), ("office", 0), ("office", 1)])
def test_a_launch_is_found_after_a_test_sale_and_in_an_office(kind, stray, total):
    sales = hourly_sales(kind)
    sales[:512], sales[250] = 0, stray
    found = flagged(by_the_hour(total(sales)))
    assert found[0] == 512 and len(found) <= 5


@pytest.mark.parametrize("total", [np.asarray, np.cumsum])
@pytest.mark.parametrize(("kind", "first_missed"), [("shop", 456), ("office", 512)])
@pytest.mark.parametrize("resumed", [850, 1176])
def test_a_long_halt_is_flagged_at_its_ends_and_spoils_no_other_week(kind, first_missed, resumed, total):
    sales = hourly_sales(kind, 1176)
    sales[456:resumed] = 0
    result = by_the_hour(total(sales))
    assert {first_missed, resumed} - {1176} <= set(flagged(result)) and len(flagged(result)) <= 8
    assert "shifts down to a level of about 0" in result.table["reason"][first_missed]


@pytest.mark.parametrize("growth", [np.linspace(0, 1, 672), np.geomspace(0.02, 1, 672), np.linspace(1, 0.1, 672) ** 2])
def test_seasons_that_swell_with_the_level_are_found_and_fitted(growth):
    sales = np.random.default_rng(0).binomial(hourly_sales("shop", 672), growth)
    sales[340] *= 3
    result = by_the_hour(sales)
    assert "The periods are 24 (a day) and 168 (a week)." in result.notes
    assert 340 in flagged(result) and len(flagged(result)) <= 4


@pytest.mark.parametrize("factor", [3, 0.5])
def test_a_lasting_shift_in_an_office_is_flagged_at_its_start_and_so_is_a_sale_at_night(factor):
    sales = hourly_sales("office", 1176) * np.where(np.arange(1176) >= 564, factor, 1)
    sales[890] = 400
    found = flagged(by_the_hour(sales))
    assert found[0] in (564, 565) and 890 in found and len(found) <= 5


def test_a_series_that_starts_with_holes_is_judged_as_without_them():
    sales = hourly_sales("office", 504).astype(float)
    late = by_the_hour(np.r_[np.full(504, np.nan), sales]).table["expected", "anomaly"][504:]
    assert late.equals(by_the_hour(sales).table["expected", "anomaly"])


def test_short_log_normal_series_keep_near_alpha_and_their_bands_agree():
    values = np.random.default_rng(0).lognormal(size=(1000, 60))
    values[:50, 30] = 300
    table = pl.DataFrame({"shop": np.arange(1000).repeat(60), "y": values.ravel()})
    table = anomaly.times(table, by="shop", value="y").table
    flags = table["anomaly"].to_numpy().reshape(values.shape)
    assert flags[:50, 30].all() and flags[50:].mean() < 2.5 * 0.001
    assert table.filter((pl.col("y") > pl.col("upper")) & ~pl.col("anomaly")).is_empty()
    assert (table.filter(pl.col("reason").str.starts_with("y is ")).select(pl.col("y") > pl.col("upper")))["y"].all()


@pytest.mark.parametrize("kind", ["heating", "school"])
def test_an_off_season_is_not_flagged_but_an_outage_is(kind):
    days, rng = np.arange(1100), np.random.default_rng(0)
    heating = np.maximum(0, rng.normal(3 + 10 * np.cos(days * 2 * np.pi / 365), 2))
    school = rng.poisson(300 * (days % 7 < 5) * (np.abs(days % 365 - 215) > 25))
    values = heating if kind == "heating" else school
    values[385:404] = 0
    found = flagged(anomaly.times(pl.DataFrame({"day": np.datetime64("2024-01-01") + days, "y": values})))
    assert {385, 395, 403} <= set(found) and len(set(found) - set(range(383, 406))) <= 5


def test_an_outage_that_begins_in_a_quiet_night_is_no_off_season():
    values = np.random.default_rng(0).poisson(30 + 29 * np.sin(np.arange(3000) * np.pi / 144))
    values[1084:1184] = 0
    assert set(range(1100, 1184)) <= set(flagged(anomaly.times(values)))


def test_a_short_skewed_series_is_judged_the_same_beside_an_office():
    skewed, office = np.random.default_rng(0).lognormal(size=40), hourly_sales("office")
    table = pl.DataFrame({"shop": np.r_[[0] * 40, [1] * len(office)], "y": np.r_[skewed, office]})
    both = anomaly.times(table, by="shop", value="y", period=[24, 168]).table["probability"]
    assert both[:40].to_numpy() == pytest.approx(anomaly.times(skewed, period=0).table["probability"].to_numpy())


@pytest.mark.parametrize("seed", range(3))
def test_the_nights_of_a_shop_excuse_no_slump(seed):
    hours = np.arange(1008)
    rate = 60 * (np.abs(hours % 24 - 14) < 5) * np.where((hours >= 540) & (hours < 660), 0.3, 1)
    assert {566, 590, 614, 638} <= set(flagged(by_the_hour(np.random.default_rng(seed).poisson(rate))))


@pytest.mark.parametrize("before", ["holes", "slump"])
def test_an_outage_of_small_counts_is_no_off_season(before):
    values = np.random.default_rng(0).poisson(3, 1000).astype(float)
    values[476:500], values[500:548] = np.nan if before == "holes" else np.arange(24) % 2, 0
    assert set(range(502, 546)) <= set(flagged(by_the_hour(values)))


def test_an_outage_before_a_series_has_grown_is_no_off_season():
    sales = np.random.default_rng(0).binomial(hourly_sales("office"), np.linspace(0.15, 1, 1008))
    sales[34:106] = 0
    assert {60, 84} <= set(flagged(by_the_hour(sales)))


def test_two_long_outages_are_both_flagged_throughout():
    values = np.random.default_rng(0).poisson(3, 1000)
    values[200:340] = values[610:750] = 0
    assert {*range(202, 338), *range(612, 748)} <= set(flagged(anomaly.times(values)))


@pytest.mark.parametrize("growth", [1.0, np.linspace(0.1, 1, 1008)], ids=["steady", "growing"])
@pytest.mark.parametrize("start", [418, 492, 540])
def test_a_tripling_among_zeros_is_not_taken_for_swelling(growth, start):
    hours = np.arange(1008)
    rate = (0.3 + 60 * np.sin(hours * np.pi / 24) ** 4) * (1 - 0.4 * (hours // 24 % 7 > 4)) * growth
    result = by_the_hour(np.random.default_rng(1).poisson(rate * np.where(hours >= start, 3, 1)))
    changes = result.table["reason"].str.contains("shifts|shape").arg_true()
    assert abs(changes[0] - start) <= 3


def test_an_outage_after_the_first_few_values_is_no_launch():
    values = np.random.default_rng(0).poisson(30, 1000)
    values[6:78] = 0
    assert set(range(6, 78)) <= set(flagged(anomaly.times(values)))


@pytest.mark.parametrize("end", [813, 823])
def test_a_shop_that_closes_for_the_last_of_six_weeks_is_flagged_when_it_does(end):
    hours = np.arange(1008)
    rate = 60 * (np.abs(hours % 24 - 14) < 5) * (1 + 0.4 * (hours // 24 % 7 > 4)) * (hours < end)
    assert [row for row in flagged(by_the_hour(np.random.default_rng(0).poisson(rate))) if row > 700] == [826]


def test_where_a_halt_is_flagged_does_not_depend_on_the_series_before():
    halted = np.random.default_rng(0).poisson(30, 200) * (np.arange(200) < 100)
    table = pl.DataFrame({"shop": np.r_[[0] * 1008, [1] * 200], "y": np.r_[hourly_sales("shop") * 0, halted]})
    both = anomaly.times(table, by="shop", value="y", period=[168]).table
    assert both["anomaly"][1108]


def test_a_halt_at_a_huge_value_is_expected_there():
    values = 1e308 + 1e306 * np.random.default_rng(0).normal(size=400)
    values[200:] = values[199]
    assert anomaly.times(values).table["expected"][300] == pytest.approx(values[300])


def test_a_skewed_series_that_is_long_enough_to_show_its_tail_loses_no_spike():
    values = np.random.default_rng(0).lognormal(size=(200, 150))
    values[:, 75] = 55
    table = pl.DataFrame({"shop": np.arange(200).repeat(150), "y": values.ravel()})
    assert anomaly.times(table, by="shop", value="y").table["anomaly"][75::150].mean() > 0.95


def test_a_count_of_rare_events_has_no_launch():
    errors = np.cumsum(np.isin(np.arange(1000), np.random.default_rng(0).choice(np.arange(60, 1000, 5), 20)))
    assert not flagged(anomaly.times(errors))


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ("switch", "y shifts up to a level of about 1,"),
        ("counter", "the growth of y shifts up to a level of about 5"),
        ("ramp", "y shifts up to a level of about "),
    ],
)
def test_leaving_zero_is_told_as_a_shift_up(shape, reason):
    age, rng = np.arange(1000) - 300, np.random.default_rng(0)
    y = {
        "ramp": rng.poisson(np.maximum(age, 0) / 2),
        "switch": 1.0 * (age >= 0),
        "counter": np.cumsum(rng.poisson(550, 1000) * (age >= 0)),
    }[shape]
    assert anomaly.times(pl.DataFrame({"y": y}), value="y").table["reason"].drop_nulls()[0].startswith(reason)


def test_a_launch_is_placed_in_its_own_series_and_column():
    values = np.random.default_rng(1).normal(50, 1, (600, 2))
    values[200:290, 1] = 0
    table = pl.DataFrame(values, ["a", "b"]).with_columns(shop=pl.Series(["x", "y", "z"]).gather(np.arange(600) // 200))
    reasons = anomaly.times(table, by="shop").table["reason"]
    assert reasons[290].startswith("b shifts up") and reasons[200:290].null_count() == 90


@pytest.mark.parametrize(
    ("start", "minutes"), [("2024-10-22", 5), ("2024-10-07", 60), ("2024-10-06", 30), ("2024-03-26", 5)]
)
def test_counters_are_not_flagged_when_the_clock_changes(start, minutes):
    stamps = pl.Series(np.datetime64(start, "ms") + np.arange(2000) * minutes * 60_000)
    stamps = stamps.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    usual = 200 + 100 * np.sin(stamps.dt.hour().to_numpy() * np.pi / 12)
    growth = np.random.default_rng(0).poisson(usual, (140, 2000))
    growth[:, 1800] *= 3
    hosts = {"host": np.arange(140).repeat(2000), "time": pl.concat([stamps] * 140), "n": growth.cumsum(axis=1).ravel()}
    flags = anomaly.times(pl.DataFrame(hosts), by="host").table["anomaly"].to_numpy().reshape(growth.shape)
    assert flags[:, 1800].all() and flags[:, :1800].mean(axis=0).max() < 0.1


def test_a_halved_hour_is_found_in_a_shop_that_is_closed_more_than_it_is_open():
    hours = np.arange(56 * 24)
    is_open = (hours % 24 >= 8) & (hours % 24 < 20) & (hours // 24 % 7 < 6)
    usual = 200 * (1 + 0.7 * np.sin((hours - 8) * np.pi / 12)) * is_open
    for seed in range(10):
        sales = np.random.default_rng(seed).poisson(usual)
        sales[16 * 24 + 10] //= 2
        assert 16 * 24 + 10 in flagged(anomaly.times(sales, period=[24, 168]))


@pytest.mark.parametrize("days", [12, 13])
def test_half_a_week_is_no_period_of_under_two_weeks_with_closed_weekends(days):
    for seed in range(7):
        assert "The period is 24 (a day)." in anomaly.times(pl.DataFrame(shop_hours(seed, days, weekends=False))).notes
