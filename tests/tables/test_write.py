import csv
from datetime import UTC, date, datetime

import fastexcel
import polars as pl
import pytest

from anomaly.errors import InputError, LimitError, SettingError
from anomaly.tables.read import read_table
from anomaly.tables.write import check_output, write_table

TABLE = pl.DataFrame(
    {
        "day": [date(2024, 1, 31), date(1832, 4, 1), None],
        "at": [datetime(2024, 1, 31, 8, 5), None, datetime(2024, 2, 1)],
        "zoned": [datetime(2024, 1, 31, 8, 5, tzinfo=UTC)] * 3,
        "name": ['a, "b"', "é", None],
        "id": [2**60 + 1, 2, 7],
        "x": [-1.5, None, 1e-30],
        "anomaly": [True, None, False],
    }
)
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "{=1+1}"]


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.parquet", "a.jsonl", "a.ndjson.gz", "a.xlsx", "a.csv.gz"])
def test_what_is_written_reads_back(tmp_path, name):
    write_table(TABLE, tmp_path / name)
    assert read_table(tmp_path / name).rows() == TABLE.rows()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_text_in_csv_cannot_run_as_a_formula_and_numbers_stay_numbers(tmp_path):
    table = pl.DataFrame({"=name": pl.Series([*FORMULAS[:4], "-3", None], dtype=pl.Categorical), "x": -2.5})
    write_table(table, tmp_path / "a.csv")
    names, numbers = zip(*csv.reader((tmp_path / "a.csv").read_text().splitlines()), strict=True)
    assert names == ("'=name", *(f"'{text}" for text in FORMULAS[:4]), "-3", "")
    assert set(numbers[1:]) == {"-2.5"}


def test_text_in_a_workbook_stays_text(tmp_path):
    write_table(pl.DataFrame({"=name": FORMULAS}), tmp_path / "a.xlsx")
    sheet = fastexcel.read_excel(tmp_path / "a.xlsx").load_sheet(0).to_polars()
    assert sheet["=name"].to_list() == FORMULAS


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.xlsx"])
def test_bytes_are_written_as_hexadecimal(tmp_path, name):
    write_table(pl.DataFrame({"key": [b"\xff\xfe"], "x": 1.5}), tmp_path / name)
    assert read_table(tmp_path / name).rows() == [("fffe", 1.5)]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.xlsx"
    path.write_text("old")
    with pytest.raises(LimitError, match="do not fit"):
        write_table(pl.DataFrame({"x": pl.int_range(1_048_576, eager=True)}), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_path_that_cannot_be_written_is_refused_beforehand(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(SettingError, match=r"\.csv, \.tsv"):
        check_output(tmp_path / "a.pdf")
    with pytest.raises(InputError, match="does not exist"):
        check_output(tmp_path / "absent" / "a.csv")
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path / "folder.csv")
