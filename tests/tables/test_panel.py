from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anomaly.errors import InputError, SettingError
from anomaly.tables.frames import load
from anomaly.tables.panel import as_panel


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def times(count, every, start=datetime(2024, 1, 1), zone=None):
    first = pl.Series([start]).dt.replace_time_zone(zone)
    number, unit = int(every.rstrip("msohdwqy")), every.lstrip("0123456789")
    return pl.select(
        pl.lit(first).first().dt.offset_by(pl.format("{}" + unit, pl.int_range(count) * number))
    ).to_series()


def panel_of(when, **options):
    return as_panel(pl.DataFrame({"when": when, "x": noise(len(when))}), **options)


def long_table(days=40):
    table = pl.DataFrame({"shop": ["b", None, "a"]}).join(pl.DataFrame({"size": [10, 20]}), how="cross")
    table = table.join(pl.DataFrame({"date": times(days, "1d")}), how="cross", maintain_order="left_right")
    return table.with_columns(sold=np.random.default_rng(0).poisson(50, len(table)))


@pytest.mark.parametrize(
    ("file", "roles", "periods"),
    [
        ("reference/fr_mortality.csv", ("Year", ["Age", "Sex"], ["Mortality"]), ()),
        ("reference/us_stmf.csv", ("WeekStart", ["AgeGroup"], ["Mortality"]), (52,)),
        ("reference/pbs.csv.gz", ("Month", ["Concession", "Type", "ATC2"], ["Scripts"]), (12,)),
        ("nab/data/realKnownCause/nyc_taxi.csv", ("timestamp", [], ["value"]), (48, 336)),
    ],
)
def test_public_data_needs_no_options(data_dir, file, roles, periods):
    panel = as_panel(load(data_dir / file).table)
    assert (panel.time, panel.by, panel.values) == roles
    assert panel.periods == periods
    assert len(panel.grid) == len(panel.table)


@pytest.mark.parametrize(
    ("every", "step", "calendar"),
    [
        ("1s", "1 second", (86_400, 604_800)),
        ("5m", "5 minutes", (288, 2016)),
        ("1h", "1 hour", (24, 168)),
        ("1d", "1 day", (7, 365)),
        ("1w", "1 week", (52,)),
        ("4w", "4 weeks", (13,)),
        ("1mo", "1 month", (12,)),
        ("1q", "1 quarter", (4,)),
        ("1y", "1 year", ()),
    ],
)
@pytest.mark.parametrize("start", [datetime(2000, 1, 1), datetime(1959, 12, 31)])
def test_each_step_is_regular_and_a_missing_row_is_a_hole(every, step, calendar, start):
    kept = np.delete(np.arange(60), [7, 30, 31])
    panel = panel_of(times(60, every, start).gather(kept))
    assert panel.slot.tolist() == kept.tolist()
    assert np.flatnonzero(np.isnan(panel.grid)).tolist() == [7, 30, 31]
    assert (panel.calendar_periods, panel.periods) == (calendar, ())
    assert f"The step is {step}." in panel.notes


@pytest.mark.parametrize("weekend", [(6, 7), (5, 6)])
def test_business_days_have_weeks_of_five_and_holidays_as_holes(weekend):
    days = times(140, "1d").dt.date()
    days = days.filter(~days.dt.weekday().is_in(weekend))
    kept = np.delete(np.arange(100), 33)
    panel = as_panel(pl.DataFrame({"day": days, "x": noise(100) + 5 * (np.arange(100) % 5 == 0)})[kept])
    assert panel.slot.tolist() == kept.tolist()
    assert panel.periods == (5,)


def test_trading_hours_follow_each_other_across_nights_weekends_and_a_clock_change():
    when = times(48 * 28, "30m", datetime(2024, 3, 4), "America/New_York")
    minute = when.dt.hour().cast(int) * 60 + when.dt.minute()
    panel = panel_of(when.filter(minute.is_between(570, 930) & (when.dt.weekday() < 6)), period=["day", "week"])
    assert (np.diff(panel.slot) == 1).all()
    assert panel.periods == (13, 65)


@pytest.mark.parametrize("offset", [0, 30, 47])
def test_jittered_times_find_their_slots(offset):
    rng = np.random.default_rng(0)
    kept = np.flatnonzero(rng.random(2000) > 0.1)
    seconds = 1_700_000_040 + offset + kept * 60 + rng.uniform(-14, 14, len(kept))
    panel = as_panel(pl.DataFrame({"ts": seconds, "x": noise(len(kept))}))
    assert panel.slot.tolist() == (kept - kept[0]).tolist()
    assert panel.calendar_periods == (1440, 10080)


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_unix_numbers_are_times(unit):
    panel = panel_of((1_700_000_000 + 3600 * np.arange(30)) * unit, time="when")
    assert panel.calendar_periods == (24, 168)


@pytest.mark.parametrize("start", [datetime(2024, 3, 20), datetime(2024, 10, 15)])
def test_seasons_follow_the_local_clock(start):
    when = times(600, "1h", start, "Europe/Paris")
    for panel in panel_of(when), panel_of(when.dt.convert_time_zone("UTC"), timezone="Europe/Paris"):
        assert (panel.slot % 24).tolist() == when.dt.hour().to_list()
    days = times(60, "1d", start, "Europe/Paris")
    for panel in panel_of(days), panel_of(days.dt.convert_time_zone("UTC")):
        assert (panel.slot.tolist(), panel.calendar_periods) == (list(range(60)), (7, 365))


def test_without_a_season_the_repeated_hour_keeps_its_own_slots():
    assert panel_of(times(600, "1m", datetime(2024, 10, 27), "Europe/Paris")).slot.tolist() == list(range(600))


def test_irregular_events_keep_only_their_order():
    seconds = np.random.default_rng(0).permutation(np.random.default_rng(1).exponential(600, 300).cumsum())
    panel = panel_of(1.7e9 + seconds, time="when")
    assert panel.slot.tolist() == seconds.argsort().argsort().tolist()
    assert panel.calendar_periods == ()


def test_a_huge_gap_loses_whole_cycles():
    hours = np.r_[0:400, 1_000_003:1_000_403]
    panel = panel_of(np.datetime64("1990-01-01", "us") + hours * 3_600_000_000)
    assert len(panel.grid) < 1000
    assert (panel.slot % 168 == hours % 168).all()


def test_a_huge_gap_keeps_the_phase_of_a_period_that_was_found():
    ticks = np.r_[0:400, 10**9 : 10**9 + 400]
    panel = as_panel(pl.DataFrame({"t": ticks, "x": noise(800) + 3 * (ticks % 17)}), period=None)
    assert panel.periods == (17,)
    assert (panel.slot % 17 == ticks % 17).all()


ROWS = st.tuples(
    st.sampled_from(["a", "b", None]),
    st.none() | st.integers(0, 30) | st.integers(0, 10**5),
    st.none() | st.integers(0, 9),
)


@given(st.lists(ROWS, max_size=40))
def test_any_rows_line_up_with_a_plain_grouping(rows):
    rows = [("a", 3, 1), *rows]
    table = pl.DataFrame(rows, schema={"key": pl.String, "day": pl.Int32, "x": pl.Int64}, orient="row")
    panel = as_panel(table.with_columns(pl.col("day").cast(pl.Date)), by="key", value="x")
    keys = list(dict.fromkeys(key for key, _, _ in rows))
    assert panel.series.tolist() == [keys.index(key) for key, _, _ in rows]
    timed = [row for row, (_, day, _) in enumerate(rows) if day is not None]
    assert panel.order.tolist() == sorted(timed, key=lambda row: (panel.series[row], rows[row][1]))
    assert np.flatnonzero(panel.slot >= 0).tolist() == timed
    assert (np.diff(panel.slot[panel.order]) >= 0).all()
    assert panel.edges[-1] == len(panel.grid) <= 4 * len(rows)
    for row in timed:
        assert panel.edges[panel.series[row]] <= panel.slot[row] < panel.edges[panel.series[row] + 1]
        sharing = [other for other in timed if panel.slot[other] == panel.slot[row]]
        assert {other for other in timed if rows[other][:2] == rows[row][:2]} <= set(sharing)
        values = [rows[other][2] for other in sharing if rows[other][2] is not None]
        np.testing.assert_equal(panel.grid[panel.slot[row], 0], np.median(values) if values else np.nan)


@pytest.mark.parametrize("days", [5, 40, 6000])
def test_keys_are_the_columns_that_make_time_unique(days):
    table = long_table(days).sample(fraction=1, shuffle=True, seed=0).with_row_index("n")
    remarks = np.random.default_rng(0).choice(["ok", "late"], len(table))
    table = table.with_columns(remark=remarks, weekday=pl.col("date").dt.strftime("%a"), open=pl.col("sold") % 2)
    panel = as_panel(table)
    assert (panel.by, panel.values) == (["shop", "size"], ["sold", "open"])
    assert panel.table.equals(table.select("shop", "size", "date", "sold", "open"))
    assert np.diff(panel.edges).tolist() == [days] * 6


def test_series_may_start_at_different_times():
    days = pl.concat([times(50, "1d"), times(30, "1d", datetime(2024, 2, 15))])
    panel = as_panel(pl.DataFrame({"date": days, "name": ["a"] * 50 + ["b"] * 30, "x": noise(80)}))
    assert (panel.by, panel.edges.tolist()) == (["name"], [0, 50, 80])


def test_senders_that_never_share_a_time_are_still_parted():
    seconds = 1.7e9 + np.repeat(np.arange(100) * 60, 3) + np.tile([0, 7, 18], 100) + noise(300)
    panel = as_panel(pl.DataFrame({"ts": seconds, "sensor": ["a", "b", "c"] * 100, "x": noise(300)}))
    assert (panel.by, panel.edges.tolist()) == (["sensor"], [0, 100, 200, 300])


def irregular(key, rows=600):
    """Three names, each with a level of its own."""
    rng = np.random.default_rng(0)
    seconds, which = 1.7e9 + rng.exponential(600, rows).cumsum(), rng.integers(3, size=rows)
    return pl.DataFrame({"ts": seconds, key: np.array(["a", "b", "c"])[which], "x": rng.normal(3 * which, 0.1)})


@pytest.mark.parametrize("key", ["entity_id", "Sensor", "TagName", "source host"])
def test_senders_with_no_beat_are_parted_in_any_order_of_rows(key):
    table = irregular(key)
    assert as_panel(table).by == as_panel(table.reverse()).by == as_panel(table.sort(key, "ts")).by == [key]


def test_it_may_take_two_keys_to_name_a_sender_but_one_that_adds_nothing_is_left_out():
    metric = pl.Series(np.random.default_rng(1).choice(["humidity", "heat"], 600))
    table = irregular("device").with_columns(metric=metric, host=pl.col("device") + ".local")
    assert as_panel(table).by == ["device", "metric"]


@pytest.mark.parametrize("key", ["status", "endpoint", "customer_id"])
def test_a_word_that_may_describe_events_does_not_part_them_but_is_pointed_out(key):
    for table in irregular(key), irregular(key).sort(key, "ts"):
        panel = as_panel(table)
        assert panel.by == []
        assert any(f"differ by {key!r}" in note for note in panel.notes)
    assert not any("differ by" in note for note in as_panel(table.with_columns(x=noise(600))).notes)


@pytest.mark.parametrize("names", [np.arange(600) // 200, np.arange(600) % 60], ids=["in succession", "too short"])
def test_senders_that_follow_each_other_or_cannot_be_judged_alone_stay_one_series(names):
    assert as_panel(irregular("sensor").with_columns(sensor=names.astype(str))).by == []


@pytest.mark.parametrize(("name", "every", "form"), [("date", "1d", "%Y%m%d"), ("month", "1mo", "%Y%m")])
def test_dates_packed_into_whole_numbers_are_regular(name, every, form):
    panel = as_panel(pl.DataFrame({name: times(70, every).dt.strftime(form).cast(int), "x": noise(70)}))
    assert (panel.time, panel.slot.tolist()) == (name, list(range(70)))


def test_a_date_that_never_changes_is_not_the_clock():
    assert panel_of([date(2024, 1, 31)] * 9).slot.tolist() == list(range(9))


def test_repeated_times_alone_do_not_make_keys_of_remarks_or_counts():
    rng = np.random.default_rng(0)
    for rows in np.r_[0:300, 5, 90], np.repeat(np.arange(150), 2):
        extra = {"remark": rng.choice(["a", "b", "c"], len(rows)), "n": rng.poisson(90, len(rows))}
        panel = as_panel(pl.DataFrame({"date": times(300, "1d").gather(rows), "x": noise(len(rows)), **extra}))
        assert (panel.by, panel.values, panel.slot.tolist()) == ([], ["x", "n"], rows.tolist())


def test_row_numbers_ids_and_parts_of_the_date_are_not_values():
    when = times(400, "1d")
    parts = {"Year": when.dt.year(), "month": when.dt.month(), "day_of_week": when.dt.weekday()}
    labels = {"column_1": np.arange(400), "order_id": np.arange(400) * 7, "userId": 4, "blank": None}
    panel = as_panel(
        pl.DataFrame({"when": when, "paid": np.arange(400) % 9, "x": noise(400)}).with_columns(**parts, **labels)
    )
    assert (panel.time, panel.values, panel.grid.shape) == ("when", ["paid", "x"], (400, 2))
    assert as_panel(pl.DataFrame({"value": range(20)})).values == ["value"]


def test_with_no_time_column_row_order_is_time():
    panel = as_panel(
        pl.DataFrame({"key": [1, 2] * 100, "x": noise(200) + 9 * (np.arange(200) // 2 % 10 < 5)}), by="key"
    )
    assert (panel.time, panel.periods, panel.slot[:4].tolist()) == (None, (10,), [0, 100, 1, 101])


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("Date,Time,x\n2024-01-31,11:30 PM,1\n2024-02-01,12:00 AM,5\n2024-02-01,12:30 AM,2", datetime(2024, 2, 1)),
        ("date,hour,x\n2024-01-31,22,1\n2024-01-31,23,5\n2024-02-01,0,2", datetime(2024, 1, 31, 23)),
        ("year,month,x\n2023,11,1\n2023,12,5\n2024,1,2", date(2023, 12, 1)),
        ("year,month,x\n2023,November,1\n2023,December,5\n2024,January,2", date(2023, 12, 1)),
        ("year,quarter,x\n2023,Q3,1\n2023,Q4,5\n2024,Q1,2", date(2023, 10, 1)),
        ("year,week,x\n2020,52,1\n2020,53,5\n2021,1,2", date.fromisocalendar(2020, 53, 1)),
    ],
)
def test_a_time_in_several_columns_is_joined(text, second):
    table = load(text.encode()).table
    panel = as_panel(table)
    assert (panel.table[panel.time][1], panel.slot.tolist(), panel.by) == (second, [0, 1, 2], [])
    assert panel.table.drop(panel.time).equals(table)


@pytest.mark.parametrize(("names", "first"), [("2021,2022,2023", 2021), ("2024-01,2024-02,2024-03", date(2024, 1, 1))])
def test_a_column_for_each_time_is_unpivoted(names, first):
    panel = as_panel(load(f"shop,{names}\na,1,2.5,7\nb,4,,6\n".encode()).table)
    assert (panel.unpivoted, panel.by, panel.table.row(3)) == (True, ["shop"], ("b", first, 4))
    np.testing.assert_equal(panel.grid[:, 0], [1, 2.5, 7, 4, np.nan, 6])


def test_columns_that_tell_the_same_times_need_no_choice():
    when = times(100, "1h")
    columns = {"day": when.dt.date(), "at": when, "epoch": when.dt.epoch("s"), "exported": date(2025, 1, 1)}
    panel = as_panel(pl.DataFrame({"x": noise(100)}).with_columns(**columns))
    assert (panel.time, panel.values) == ("at", ["x"])


@pytest.mark.parametrize(
    ("period", "steps"),
    [
        (24, (24,)),
        ("24", (24,)),
        ([168, "day"], (24, 168)),
        ("7d", (168,)),
        ("12h,Week", (12, 168)),
        (0, ()),
        ("none", ()),
    ],
)
def test_a_period_may_be_given_in_steps_or_in_words(period, steps):
    panel = panel_of(times(50, "1h"), period=period)
    assert panel.periods == panel.calendar_periods == steps


DAYS = pl.DataFrame({"start": times(9, "1d"), "name": "a", "x": noise(9)})


@pytest.mark.parametrize(
    ("table", "options", "error", "words"),
    [
        (DAYS.with_columns(end=pl.col("start") + timedelta(2)), {}, InputError, "'start', 'end'.*--time"),
        (DAYS.drop("x"), {}, InputError, "no numeric column.*--value"),
        (DAYS.clear(), {}, InputError, "no rows"),
        (DAYS, {"value": "name"}, InputError, "'name'.*not numbers"),
        (DAYS, {"time": "name"}, InputError, "'name' holds no times"),
        (DAYS, {"by": ["name", "town"]}, InputError, "--by 'town'.*'start', 'name', 'x'"),
        (DAYS, {"by": "x", "value": "x"}, InputError, "only one of"),
        (DAYS.with_columns(x=np.r_[1, 2, -np.inf, 0:6]), {}, InputError, "row 3, column 'x'.*infinite"),
        (pl.DataFrame({"year": 2023, "month": 2, "day": [28, 29], "x": 1.5}), {}, InputError, "row 2.*'day'"),
        (DAYS, {"timezone": "Mars/Base"}, SettingError, "--timezone"),
        (DAYS, {"period": "hour"}, SettingError, "whole steps of 1 day"),
        (DAYS, {"period": -7}, SettingError, "--period"),
        (DAYS, {"period": 2.5}, SettingError, "--period"),
        (DAYS.drop("start"), {"period": "week"}, SettingError, "number of rows"),
    ],
)
def test_what_cannot_be_inferred_is_refused_in_one_line(table, options, error, words):
    with pytest.raises(error, match=words) as caught:
        as_panel(table, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("period", "note"), [("day", "The period is 24 (a day), as given."), ("none", "No period is used, as asked.")]
)
def test_a_given_period_is_echoed_in_the_notes(period, note):
    assert note in panel_of(times(50, "1h"), period=period).notes


def numbered(count, names=("a", "b", "c")):
    return pl.DataFrame(
        {"item": names} | {f"w{week}": [week, 2.5, -week] for week in range(count, 0, -1)}, strict=False
    )


@pytest.mark.parametrize("by", [None, "item"])
def test_numbered_columns_beside_a_name_are_times(by):
    panel = as_panel(numbered(12), by=by)
    assert (panel.by, panel.time) == (["item"], "step")
    assert panel.grid[:, 0].tolist() == [*range(1, 13), *[2.5] * 12, *range(-1, -13, -1)]


def test_numbered_columns_are_measures_if_few_or_beside_a_time_a_repeated_name_or_another_measure():
    beside = (numbered(12).with_columns(pl.Series(name, [2001, 2002, 2003])) for name in ("year", "load"))
    for table in (numbered(4), numbered(12, ("a", "a", "b")), *beside):
        assert not as_panel(table).unpivoted


@pytest.mark.parametrize("form", ["2024_{:02}", "2024 {:02}", "2024_{:02}_01"])
def test_dates_in_a_header_may_be_spelled_as_names_are(form):
    panel = as_panel(pl.DataFrame({"item": ["a"]} | {form.format(month): [1.5] for month in (1, 2, 3)}))
    assert panel.table["time"].cast(pl.String).to_list() == ["2024-01-01", "2024-02-01", "2024-03-01"]


@pytest.mark.parametrize(("other", "noted"), [("NORTH", True), ("North.", True), ("South", False)])
def test_keys_that_differ_only_in_spelling_are_named(other, noted):
    notes = as_panel(pl.DataFrame({"shop": ["North", other] * 3, "x": np.arange(6.0)}), by="shop").notes
    assert any(f"{other!r}" in note and "'North'" in note for note in notes) == noted
