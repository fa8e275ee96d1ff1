"""Each analysis of a partitioned table against the same in one process. Tasks run in this process, in turn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

dask = pytest.importorskip("dask")

import dask.dataframe as dd  # noqa: E402
import pyarrow  # noqa: E402
from fleets import assert_same, fleet, write_parts  # noqa: E402

from anomaly.analysis.series import series  # noqa: E402
from anomaly.analysis.times import times  # noqa: E402
from anomaly.analysis.watch import watch  # noqa: E402
from anomaly.cluster import partitions, verbs  # noqa: E402
from anomaly.cluster.run import on_cluster  # noqa: E402
from anomaly.cluster.scratch import Scratch  # noqa: E402
from anomaly.errors import InputError, SettingError  # noqa: E402
from anomaly.tables import placing, steps  # noqa: E402
from anomaly.tables.options import ReadOptions  # noqa: E402


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ANOMALY_SCRATCH", str(folder := tmp_path_factory.mktemp("scratch")))
    monkeypatch.setattr(partitions, "ROWS_IN_A_DEAL", 0)  # or tables this small would be one group
    with dask.config.set(scheduler="synchronous"):
        yield folder


def both(analyse, table, folder, **options):
    spread = on_cluster(analyse, write_parts(table, folder / "in"), by="shop", **options)
    alone = analyse(table, by="shop", **options)
    assert_same(spread, alone, folder / "out")
    return spread, alone


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "hampel", "direction": "up", "alpha": 0.01},
        {"method": "stl"},
        {"method": "stl", "tail": "gpd", "baseline": 60},
        {"method": "stl", "tail": "assumed"},
        {"method": "spectral", "period": "week"},
        {"method": "cut_forest", "alpha": 0.05},
    ],
    ids=str,
)
def test_times_equals_one_process(options, tmp_path):
    spread, alone = both(times, fleet(), tmp_path, **options)
    assert len(alone.anomalies)
    assert_frame_equal(spread.episodes, alone.episodes)


@pytest.mark.parametrize("options", [{}, {"since": "last 30", "tail": "assumed"}], ids=str)
def test_watch_counts_the_series_of_all_groups_in_each_period(options, tmp_path):
    spread, alone = both(watch, fleet(), tmp_path, period=0, refit_every=50, **options)
    assert alone.periods["anomaly"].any()
    assert_frame_equal(spread.periods, alone.periods)
    spread.report(tmp_path / "report.html")
    assert "Many series broke at once" in (tmp_path / "report.html").read_text()


def test_series_are_compared_across_groups_and_drawn(tmp_path):
    spread, alone = both(series, fleet(40), tmp_path, alpha=0.1)
    assert len(alone.anomalies) and len(alone.unjudged)
    assert_frame_equal(spread.unjudged, alone.unjudged)
    assert spread.plot().to_json() == alone.plot().to_json()


def test_the_plot_draws_the_most_surprising_series_in_full(tmp_path):
    spread, alone = both(times, fleet().with_columns(cost=pl.col("sales").reverse()), tmp_path)
    drawn, wanted = spread.plot(top=3), alone.plot(top=3)
    assert drawn.layout == wanted.layout
    assert max(len(trace.y) for trace in drawn.data) > 100
    for trace, twin in zip(drawn.data, wanted.data, strict=True):
        np.testing.assert_array_equal(trace.x, twin.x)
        np.testing.assert_array_equal(trace.y, twin.y)
    with pytest.raises(SettingError, match="every row"):
        spread.plot_tail()


DAY, SHOP = pl.col("day"), pl.col("shop")
LAYOUTS = {
    "no time": lambda table: table.sort("day").drop("day"),
    "weekdays": lambda table: table.filter(DAY.dt.weekday() < 6),
    "one opens at weekends": lambda table: table.filter((DAY.dt.weekday() < 6) | (SHOP == "s3")),
    "some are weekly": lambda table: table.filter((DAY.dt.weekday() == 1) | (SHOP < "s5")).sort("shop"),
    "a long gap": lambda table: table.with_columns(
        pl.when((SHOP == "s2") & (DAY.dt.month() > 2)).then(DAY + pl.duration(days=7000)).otherwise(DAY)
    ),
    "wavering": lambda table: table.with_columns(
        DAY.cast(pl.Datetime("us")) + pl.duration(minutes=pl.int_range(pl.len()) % 41)
    ),
    "text": lambda table: table.with_columns(DAY.cast(pl.String)),
    "unix": lambda table: table.with_columns(DAY.dt.epoch("s")).rename({"day": "timestamp"}),
    "in parts": lambda table: table.with_columns(year=DAY.dt.year(), month=DAY.dt.month(), day=DAY.dt.day()),
    "repeats": lambda table: pl.concat([table, table.head(50)]),
    "quiet": lambda table: table.with_columns(sales=np.random.default_rng(3).normal(size=len(table))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_step_and_the_periods_are_those_of_the_whole_table(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "SAMPLED_GAPS", 200)
    monkeypatch.setattr(placing, "_SLOTS_AT_ONCE", 700)
    table = LAYOUTS[layout](fleet())
    spread = on_cluster(times, write_parts(table, tmp_path / "in"), by="shop", method="hampel")
    table.write_parquet(tmp_path / "whole.parquet")
    alone = times(tmp_path / "whole.parquet", by="shop", method="hampel")
    assert_same(spread, alone, tmp_path / "out")
    assert_frame_equal(spread.episodes, alone.episodes)


def test_a_dask_frame_gives_a_dask_frame_and_small_pandas_tables(scratch):
    frame = fleet().to_pandas()
    spread, alone = verbs.times(dd.from_pandas(frame, npartitions=3), by="shop"), verbs.times(frame, by="shop")
    assert isinstance(spread.table, dd.DataFrame) and spread.table.npartitions == 3
    pd.testing.assert_frame_equal(spread.table.compute(), alone.table, check_dtype=False, check_index_type=False)
    pd.testing.assert_frame_equal(spread.anomalies, alone.anomalies, check_dtype=False)
    assert spread.table["anomaly"].sum().compute() == len(alone.anomalies)
    spread.close()
    assert not any(scratch.iterdir())


def test_keys_may_be_folder_names_and_a_large_file_is_cut_between_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 80)
    table = fleet(4).drop_nulls("shop").sort("shop", maintain_order=True)
    table.write_parquet(tmp_path / "in", partition_by="shop", row_group_size=40)
    spread = on_cluster(times, tmp_path / "in", by="shop", method="hampel")
    assert_same(spread, times(table, by="shop", method="hampel"), tmp_path / "out")
    assert spread.table.npartitions > table["shop"].n_unique()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table, {"by": None}, "--by must name"),
        (lambda table: table, {"alpha": 2}, "alpha must lie"),
        (lambda table: table.with_columns(sent=DAY), {}, "--time must say"),
        (lambda table: table.with_columns(DAY.dt.ordinal_day()), {}, "--time must say"),
        (lambda table: table.with_row_index("n"), {}, "--value must name"),
        (lambda table: table.with_columns(table["sales"].scatter(900, np.inf)), {}, "data row 901, column 'sales'"),
        (lambda table: table.head(40), {}, "too few rows"),
        (
            lambda table: table.with_columns(DAY.dt.epoch("s") * pl.when(SHOP < "s5").then(1000).otherwise(1)).sort(
                SHOP
            ),
            {"time": "day"},
            "read differently",
        ),
    ],
)
def test_what_cannot_equal_one_process_is_refused_and_leaves_nothing(change, options, message, tmp_path, scratch):
    with pytest.raises((InputError, SettingError), match=message):
        on_cluster(times, write_parts(change(fleet()), tmp_path / "in"), **{"by": "shop"} | options)
    assert not any(scratch.iterdir())


def test_small_files_are_joined_although_their_types_differ(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "ROWS_IN_A_DEAL", 100)
    table = fleet().with_columns(DAY.cast(pl.Datetime("ns")))
    (folder := tmp_path / "in").mkdir()
    for number, part in enumerate([table.clear(), *table.iter_slices(40)]):
        kind = (pl.Date, pl.Datetime("ms"), pl.Datetime("ns"))[number % 3]
        part.with_columns(DAY.cast(kind)).write_parquet(folder / f"{number}.parquet")
    spread = on_cluster(times, folder, by="shop", method="hampel")
    assert_same(spread, times(table, by="shop", method="hampel"), tmp_path / "out")
    assert spread.table.npartitions == 4
    table[:1].with_columns(day=pl.date(9999, 1, 1)).write_parquet(folder / "far.parquet")
    with pytest.raises(InputError, match="'day' has different types"):
        on_cluster(times, folder, by="shop")


def test_folder_names_keep_their_leading_zeros_unless_they_are_parts_of_a_date(tmp_path):
    names = {"s1": "007", "s2": "7", "s3": "12"}
    table = fleet(4).drop_nulls("day").with_columns(SHOP.replace(names), month=DAY.dt.strftime("%m"))
    table = table.sort("shop", "month", nulls_last=True)
    table.to_pandas().to_parquet(tmp_path / "in", partition_cols=["shop", "month"])
    spread = on_cluster(times, tmp_path / "in", by="shop", method="hampel")
    assert spread.notes == times(table.drop("month"), by="shop", method="hampel").notes
    assert set(spread.table["shop"].dropna().compute()) == set(names.values())


def test_a_bad_cell_is_named_with_its_file(tmp_path):
    table = fleet().with_columns(DAY.cast(pl.String))
    folder = write_parts(table.with_columns(table["day"].scatter(len(table) - 1, "2025-02-31")), tmp_path / "in")
    with pytest.raises(InputError, match=r"part\.101\.parquet: data row \d+, column 'day'"):
        on_cluster(times, folder, by="shop")


def test_what_a_worker_returns_of_a_partition_keeps_none_of_its_text_in_memory(tmp_path):
    folder = write_parts(fleet().with_columns(SHOP + "x" * 4000), tmp_path / "in")
    before = pyarrow.total_allocated_bytes()
    staged = partitions.stage(folder, ReadOptions(), Scratch.new())
    assert len(staged) == 3 and pyarrow.total_allocated_bytes() - before < 200_000


def test_a_closed_result_says_so(tmp_path):
    spread = on_cluster(times, write_parts(fleet(), tmp_path / "in"), by="shop", method="hampel")
    spread.close()
    with pytest.raises(SettingError, match="the result was closed"):
        spread.write(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_partitions_must_agree_on_types_and_be_parquet(tmp_path):
    folder = write_parts(fleet(), tmp_path / "in")
    fleet().with_columns(sales=pl.lit("many")).write_parquet(folder / "part.9.parquet")
    with pytest.raises(InputError, match="'sales' has different types"):
        on_cluster(times, folder, by="shop")
    (folder / "notes.txt").write_text("not a table")
    with pytest.raises(InputError, match="reads only Parquet"):
        on_cluster(times, folder, by="shop")


@pytest.mark.parametrize("analyse", [times, series, watch])
def test_flat_series_across_a_change_of_the_clocks_flag_nothing(analyse, tmp_path):
    minutes = pl.duration(minutes=30 * DAY.dt.ordinal_day())
    instants = (pl.datetime(2025, 10, 25, time_zone="UTC") + minutes).dt.convert_time_zone("Europe/Paris")
    spread, _ = both(analyse, fleet().with_columns(day=instants, sales=2.0), tmp_path)
    assert spread.anomalies.is_empty()


def test_one_series_that_follows_summer_time_does_so_in_any_part(tmp_path):
    stamps = pl.Series("day", np.arange("2025-03-20", "2025-04-08", dtype="M8[h]").astype("M8[us]"))
    hours = np.arange(len(stamps)) + np.outer(np.arange(6) == 4, stamps.to_numpy() >= np.datetime64("2025-03-30T01"))
    sales = 50 + 40 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(size=hours.shape)
    table = pl.concat(pl.DataFrame({"shop": f"s{at}", "day": stamps, "sales": own}) for at, own in enumerate(sales))
    spread, _ = both(times, table, tmp_path)
    assert any("of 1 series move" in note for note in spread.notes)
