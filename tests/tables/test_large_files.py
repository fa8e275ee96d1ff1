"""What is done in parts for large input must give what the whole would."""

import gzip
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import anomaly
from anomaly.errors import InputError
from anomaly.tables import blocks, panel, placing, roles
from anomaly.tables.options import ReadOptions
from anomaly.tables.read import read_table

LINES = ["shop,day,sales", *(f"s{n % 3},{date(2024, 1, 1) + timedelta(n // 3)},{n * 7 % 31}" for n in range(300))]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)


def written(folder, line_200, name="big.csv"):
    data = "\r\n".join([*LINES[:199], line_200, *LINES[200:]]).encode()
    (folder / name).write_bytes(gzip.compress(data, 0) if name.endswith(".gz") else data)
    return folder / name


@pytest.mark.parametrize("name", ["big.csv", "big.csv.gz"])
@pytest.mark.parametrize("line", ["s1,2024-09-09,2.5", " s1 ,2024-09-09,NA", '"s,1",,3', "n/a,2024-09-09,"])
def test_a_plain_file_is_read_in_blocks_as_it_is_whole(tmp_path, line, name):
    path = written(tmp_path, line, name)
    assert blocks.read_blocks(path, ReadOptions(), False) is not None
    whole = read_table(path.read_bytes())
    assert_frame_equal(read_table(path), whole)
    assert_frame_equal(read_table(path, compact=True), whole.cast({"shop": pl.Categorical}))


@pytest.mark.parametrize(
    "line", ["s1,9 Sep 2024,2", "s1,2024-09-09,007", "", '"s\n1",2024-09-09,3', "s1,2024-09-09,(5)"]
)
def test_a_file_with_an_odd_line_is_read_whole(tmp_path, line):
    path = written(tmp_path, line)
    assert blocks.read_blocks(path, ReadOptions(), False) is None
    assert_frame_equal(read_table(path), read_table(path.read_bytes()))


@pytest.mark.parametrize("line", ["s1,2024-09-09,oops", "s1,2024-09-09", "s1,2024-13-45,1"])
def test_a_fault_in_a_later_block_is_named_by_its_line_in_the_file(tmp_path, line):
    with pytest.raises(InputError, match="line 200"):
        read_table(written(tmp_path, line))


def test_a_row_of_totals_under_a_large_file_is_refused(tmp_path):
    (tmp_path / "big.csv").write_text("\n".join([*LINES, "Total,,9"]))
    with pytest.raises(InputError, match=r"line 302.*totals"):
        read_table(tmp_path / "big.csv", compact=True)


@pytest.mark.parametrize(("early", "late"), [("1,5", "2,25"), ("1,5", "2.25"), ("1.5", "2,25")])
def test_blocks_must_agree_on_the_decimal_mark(tmp_path, early, late):
    cells = [early] * 60 + [early if early[1] == late[1] else ""] * 600 + [late] * 10
    (path := tmp_path / "big.csv").write_text("a;b\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells)))
    if early[1] == late[1]:
        assert_frame_equal(blocks.read_blocks(path, ReadOptions(), False).cells, read_table(path.read_bytes()))
    else:
        with pytest.raises(InputError, match=r"line 662.*decimal mark"):
            read_table(path)


@pytest.mark.parametrize("separator", ",;")
def test_the_time_of_day_is_joined_to_the_date_in_a_large_file(tmp_path, separator):
    hours = pl.datetime_range(date(2024, 1, 1), date(2024, 1, 4), "1h", eager=True)
    table = pl.DataFrame({"id": range(30)}).join(
        pl.DataFrame({"date": hours.dt.date(), "time": hours.dt.strftime("%H:%M")}), how="cross"
    )
    table = table.with_columns(value=np.random.default_rng(0).normal(size=table.height).round(2))
    table.write_csv(path := tmp_path / "big.csv", separator=separator, decimal_comma=separator == ";")
    assert read_table(path, compact=True)["time"].dtype == pl.Categorical
    assert_frame_equal(anomaly.series(path, by="id").table, anomaly.series(path.read_bytes(), by="id").table)


def test_series_are_numbered_across_parts_in_order_of_first_appearance(monkeypatch):
    monkeypatch.setattr(roles, "KEYS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    keys = pl.DataFrame({"a": rng.choice(["x", "y", None], 100).tolist(), "b": rng.integers(9, size=100)})
    seen = {}
    assert roles.number_series(keys).tolist() == [seen.setdefault(row, len(seen)) for row in keys.rows()]


def test_a_season_that_only_the_last_part_of_a_panel_shows_is_found(monkeypatch):
    monkeypatch.setattr(placing, "_SLOTS_AT_ONCE", 250)
    values = np.random.default_rng(0).normal(size=(9, 100))
    values[-1] += 8 * (np.arange(100) % 7 == 0)
    days = [date(2024, 1, 1) + timedelta(n) for n in range(100)]
    table = pl.DataFrame({"id": np.repeat(np.arange(9), 100), "day": days * 9, "value": values.ravel()})
    assert (panel.as_panel(table).periods, panel.as_panel(table[:800]).periods) == ((7,), ())
