import gzip
import io
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from anomaly.errors import InputError, LimitError
from anomaly.tables.options import ReadOptions
from anomaly.tables.read import read_table


def workbook(date_format="yyyy-mm-dd hh:mm", **sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": date_format}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()


def parquet(table):
    stream = io.BytesIO()
    table.write_parquet(stream)
    return stream.getvalue()


def test_a_sheet_keeps_its_types_and_every_digit():
    names = ["day", "at", "id", "n", "x", "gappy", "ok"]
    rows = [
        (date(2024, 1, 1), datetime(2024, 1, 1), "007", 1, 1.25e-12, 1 / 3, True),
        (date(2024, 1, 2), datetime(2024, 1, 1, 6, 30), "008", 2, 1.234, None, False),
    ]
    table = read_table(workbook(data=[[], ["Report"], [], names, rows[0], [*rows[1][:5], "-", False]]))
    assert_frame_equal(table, pl.DataFrame(rows, schema=names, orient="row"), check_exact=True)


def test_decimal_commas_in_a_sheet_apply_to_its_text_but_not_to_its_numbers():
    assert read_table(workbook(data=[["a", "b", "c"], ["0,5", "1.234", 1.234]])).row(0) == (0.5, 1234, 1.234)


def test_stray_text_in_a_sheet_is_named_by_the_row_that_excel_shows():
    with pytest.raises(InputError, match="row 6, column 'x': 'ERR'"):
        read_table(workbook(data=[[], [], ["x"], [1], [2], ["ERR"], [4], [5]]))


def test_stray_text_among_durations_is_named_by_its_row_and_a_word_for_missing_is_none():
    def with_third(cell):
        durations = [timedelta(minutes=5), timedelta(minutes=7), cell, timedelta(minutes=9)]
        return workbook("[h]:mm:ss", data=[["took", "x"], *([each, 1 / 3] for each in durations)])

    with pytest.raises(InputError, match="row 4, column 'took': 'pending'"):
        read_table(with_third("pending"))
    assert read_table(with_third("n/a")).rows()[1:3] == [("00:07:00", 1 / 3), (None, 1 / 3)]


def test_notes_are_passed_over_but_two_tables_need_a_choice():
    first, second = [["x"], [1], [2], [3]], [["y"], [4], [5], [6]]
    assert read_table(workbook(notes=[["Read me"]], data=first)).columns == ["x"]
    with pytest.raises(InputError, match=r"--sheet.*'a', 'b'"):
        read_table(workbook(a=first, b=second))
    assert read_table(workbook(a=first, b=second), ReadOptions(sheet="b")).columns == ["y"]


def test_parquet_keeps_its_types_but_dates_stored_as_text_become_dates():
    table = pl.DataFrame({"day": ["2024-01-01"], "id": ["12"], "x": [1.5]})
    assert read_table(parquet(table)).row(0) == (date(2024, 1, 1), "12", 1.5)


def test_small_files_that_unpack_to_large_tables_meet_the_limit():
    limit = ReadOptions(max_bytes=100_000)
    assert read_table(workbook(data=[["x"], [1]]), limit).item() == 1
    far_cell = workbook(data=[["x"], *[[]] * 500, [None] * 500 + [1]])
    for data in (far_cell, parquet(pl.DataFrame({"x": [0] * 100_000}))):
        with pytest.raises(LimitError):
            read_table(data, limit)


def test_json_lines_may_have_gaps_late_keys_and_python_nans():
    data = b'{"at": "2024-01-01T00:00:00Z", "x": 1}\n\n{"x": NaN}\n{"x": 2.5, "id": 9007199254740993}\n'
    table = read_table(data)
    assert table["at"].to_list() == [datetime(2024, 1, 1, tzinfo=UTC), None, None]
    assert table["x"].to_list() == [1, None, 2.5]
    assert table["id"].to_list() == [None, None, 2**53 + 1]


def test_a_json_array_of_objects_is_a_table():
    assert read_table(b'[{"x": 1},\n {"x": 2}]')["x"].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (b'{"x": 1}\n\n{"x": \n', None, "line 3 is not valid JSON"),
        (b'{"x": 1}\n[2]\n', None, "line 2 is not a JSON object"),
        (b'{"x": 1}\n\n{"x": "ERR"}\n{"x": 3}\n', None, "line 3, column 'x': 'ERR'"),
        (b'{"x": true}\n{"x": 2}\n', None, "line 2, column 'x': 2 is not the same kind"),
        (gzip.compress(b"x\n1\n")[:-6], "a.csv.gz", "a.csv.gz: damaged gzip"),
        (parquet(pl.DataFrame({"x": [1]}))[:-9], None, "damaged Parquet"),
        (b"x\n1\n", "a.parquet", "damaged Parquet"),
        (workbook(data=[["x"], [1]])[:-90], None, "not a readable xlsx"),
        (workbook(data=[["x"]]), None, "no rows"),
        (workbook(data=[]), None, "empty"),
        (b"", "a.csv", "a.csv: the file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gives_one_line_with_the_cause(data, name, message):
    with pytest.raises(InputError, match=message) as caught:
        read_table(data, name=name)
    assert "\n" not in str(caught.value)


def test_a_path_must_be_a_file(tmp_path):
    with pytest.raises(InputError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv.*No such file"):
        read_table(tmp_path / "absent.csv")
    (tmp_path / "load [1].csv").write_text("x\n1\n")
    assert read_table(tmp_path / "load [1].csv").item() == 1


@pytest.mark.parametrize(
    ("last", "row"),
    [
        ('{"a": 1, "b": 2, "c": 3}', {"a": 1, "b": 2, "c": 3}),
        ('{"a": 1, "c": 3}', {"a": 1, "b": None, "c": 3}),
        ('{"a": 1.5, "b": 2}', {"a": 1.5, "b": 2}),
    ],
)
def test_a_key_or_a_fraction_that_first_comes_late_in_json_lines_is_kept(last, row):
    assert read_table(('{"a": 1, "b": 2}\n' * 500 + last).encode()).row(-1, named=True) == row


@pytest.mark.parametrize("zone", ["", "Z"])
@pytest.mark.parametrize(
    "fractions", [(".250", ".125"), (".000250", ".123456"), (".250", ".123456"), (".250000", ""), (".250000000",) * 2]
)
def test_fractions_of_a_second_are_read_at_any_width(fractions, zone):
    cells = [f"2024-03-01T10:00:07{fraction}{zone}" for fraction in fractions]
    text = "\n".join(f'{{"time": "{cell}"}}' for cell in cells)
    assert read_table(text.encode())["time"].to_list() == [datetime.fromisoformat(cell) for cell in cells]


def test_a_sheet_with_dates_beside_times_of_day_reads_as_its_csv_does():
    rows = [(date(2024, 1, day), time(hour), day + hour / 8) for day in (1, 2) for hour in (0, 12)]
    text = "\n".join(["date,time,x", *(",".join(map(str, row)) for row in rows)])
    assert_frame_equal(read_table(workbook(data=[["date", "time", "x"], *rows])), read_table(text.encode()))


@pytest.mark.parametrize("word", ["n/a", "-", "NaN", "?"])
def test_numbers_in_a_sheet_stay_numbers_beside_a_word_for_missing(word, caplog):
    data = workbook(data=[["x", "empty"], [1.234], [word], [5]])
    assert read_table(data, ReadOptions(decimal=","))["x"].to_list() == [1.234, None, 5]
    assert not caplog.records


def test_padded_text_in_json_is_trimmed():
    assert read_table(b'{"mode": " on ", "x": " 1"}\n{"mode": "on", "x": "2"}').rows() == [("on", 1), ("on", 2)]
