from datetime import UTC, date, datetime

import polars as pl
import pytest

from anomaly.errors import InputError
from anomaly.tables.clock import find_time_column
from anomaly.tables.points import table_points

DAY = date(2024, 1, 31)


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ({"day": DAY, "TimeStamp": 3}, "TimeStamp"),
        ({"day": DAY, "x": 1_700_000_000}, "day"),
        ({"ts": 1_700_000_000.5}, "ts"),
        ({"epoch": 1_700_000_000_000}, "epoch"),
        ({"time": 12, "bytes": 1_700_000_000}, None),
    ],
)
def test_the_time_column_is_found_by_name_or_by_content(columns, found):
    assert find_time_column(pl.DataFrame([columns])) == found


def test_two_candidates_need_a_choice():
    table = pl.DataFrame([{"start": DAY, "end": DAY}])
    with pytest.raises(InputError, match=r"'start', 'end'.*--time"):
        find_time_column(table)
    assert find_time_column(table, "END") == "end"
    with pytest.raises(InputError, match=r"'when'.*'start', 'end'"):
        find_time_column(table, "when")


@pytest.mark.parametrize(
    ("time", "written"),
    [
        (DAY, "2024-01-31"),
        (datetime(2024, 1, 31, 8), "2024-01-31T08:00:00"),
        (datetime(2024, 1, 31, 8, 0, 0, 250_000, UTC), "2024-01-31T08:00:00.250+00:00"),
        (1_700_000_000, 1_700_000_000),
    ],
)
def test_points_are_ready_for_json(time, written):
    table = pl.DataFrame([{"at": time, "due": DAY, "x": float("nan"), "mode": None, "n": 2}])
    point = {"timestamp": written, "due": "2024-01-31", "x": None, "mode": None, "n": 2}
    assert list(table_points(table, "at")) == [point]


def test_without_a_time_column_points_come_in_row_order():
    assert list(table_points(pl.DataFrame({"x": [2, 1]}), None)) == [{"x": 2}, {"x": 1}]


def test_a_row_with_no_time_is_refused_before_any_point_is_given():
    with pytest.raises(InputError, match=r"row 2 .*'at'"):
        table_points(pl.DataFrame({"at": [DAY, None]}), "at")


def test_a_column_named_timestamp_is_not_overwritten_by_another_clock():
    with pytest.raises(InputError, match="'timestamp' needs another name"):
        table_points(pl.DataFrame([{"at": DAY, "timestamp": 1}]), "at")


def test_a_time_of_day_beside_the_date_joins_the_timestamp():
    table = pl.DataFrame([{"Date": DAY, "Time": "8:05 PM", "lap": "01:23"}])
    assert list(table_points(table, "Date")) == [{"timestamp": "2024-01-31T20:05:00", "lap": "01:23"}]
