import gzip
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from anomaly.errors import InputError, LimitError, SettingError
from anomaly.tables.options import ReadOptions
from anomaly.tables.read import read_table

CLEAN = "day,site,load\n2024-01-13,north,1234.5\n2024-01-14,south,-2.25\n2024-02-01,north,3.0\n"
FRAME = pl.DataFrame(
    {
        "day": [date(2024, 1, 13), date(2024, 1, 14), date(2024, 2, 1)],
        "site": ["north", "south", "north"],
        "load": [1234.5, -2.25, 3.0],
    }
)
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "title": "Load report, final\n\n" + CLEAN,
    "padded title": "Load report,,\nExported,2024-03-01,\n,,\n" + CLEAN,
    "comments": "# by meter, by site, by day\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty unnamed columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "extra empty cells": CLEAN.replace("-2.25", "-2.25,,"),
    "padded quotes": CLEAN.replace("north", ' "north" '),
    "empty units": CLEAN.replace("load\n", "load\n,-,-\n"),
}


def read(text, **options):
    return read_table(text.encode(), ReadOptions(**options))


def column(cells, separator=",", name="x", **options):
    text = f"n{separator}{name}\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    return read(text, **options)[name].to_list()


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_gives_the_clean_frame_however_it_was_saved(form):
    assert_frame_equal(read(SAVED_AS[form]), FRAME)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1\u202f234,5", "\u22120,25"], [1234.5, -0.25]),
        (["1'234.5", "1e-3"], [1234.5, 0.001]),
        (["$1,200.50", "-$3.00", "($4.00)"], [1200.5, -3, -4]),
        (["12%", "0.5 %", "3-"], [12, 0.5, -3]),
        (["3 kg", "4.5 kg"], [3, 4.5]),
        (["1", "n/a", "NA", "null", "NaN", "-", "#N/A", ""], [1] + [None] * 7),
        (["TRUE", "false", "n/a"], [True, False, None]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["123456789012345678901234", "1"], ["123456789012345678901234", "1"]),
        (["007", "120"], ["007", "120"]),
        (["192.168.100.200", "10.100.100.101"], ["192.168.100.200", "10.100.100.101"]),
        (["NA", "ZA", "n/a"], ["NA", "ZA", None]),
        (["1", "2", "3+", "many", "few"], ["1", "2", "3+", "many", "few"]),
        (["two\nlines", 'a ""b"", c'], ["two\nlines", 'a "b", c']),
    ],
)
def test_cells_are_read_as_their_writer_meant(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, date(2024, 1, 31)) for cell in ("31/01/2024", "1/31/24", "31.01.2024", "2024/1/31")),
        *((cell, date(2024, 1, 31)) for cell in ("31-Jan-24", "January 31st, 2024", "Wed, 31 Jan 2024")),
        *((cell, date(2024, 7, 1)) for cell in ("2024-07", "2024 Jul", "July 2024", "07/2024", "2024 Q3")),
        ("2024-01-31 08:05", datetime(2024, 1, 31, 8, 5)),
        ("1/31/2024 12:05:09 AM", datetime(2024, 1, 31, 0, 5, 9)),
        ("31 Jan 2024 1:05 pm", datetime(2024, 1, 31, 13, 5)),
        ("2024-01-31T08:05:09.25", datetime(2024, 1, 31, 8, 5, 9, 250_000)),
        ("2024-01-31T08:05:09Z", datetime(2024, 1, 31, 8, 5, 9, tzinfo=UTC)),
        ("2024-01-31 08:05:09 UTC", datetime(2024, 1, 31, 8, 5, 9, tzinfo=UTC)),
        ("2024-01-31 08:05 +0530", datetime(2024, 1, 31, 2, 35, tzinfo=UTC)),
    ],
)
def test_common_date_spellings_are_understood(cell, value):
    assert column([cell]) == [value]
    assert column([cell, "n/a", cell]) == [value, None, value]


def test_mixed_offsets_keep_their_instants():
    cells = ["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00.000+02:00", "2024-03-31T02:00:00Z"]
    assert column(cells) == [datetime(2024, 3, 31, hour, tzinfo=UTC) for hour in range(3)]


@pytest.mark.parametrize("cell", ["20240131", "45322"])
def test_day_numbers_are_dates_only_in_a_column_named_date(cell):
    assert column([cell], name="Date") == [date(2024, 1, 31)]
    assert column([cell]) == [int(cell)]


@pytest.mark.parametrize("name", ["time", "Timestamp"])
@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_day_numbers_under_the_name_time_are_times_if_they_keep_a_clock(name, minutes):
    cells = [f"{45322 + step * minutes / 1440:.8f}" for step in range(6)]
    assert column(cells, name=name) == [datetime(2024, 1, 31) + timedelta(minutes=step * minutes) for step in range(6)]


@pytest.mark.parametrize("step", [0.001, 0.01, 0.02, 0.04, 0.25, 1])
def test_elapsed_seconds_of_that_size_stay_numbers(step):
    seconds = [round(45322 + step * count, 3) for count in range(6)]
    assert column(seconds, name="time") == seconds


@pytest.mark.parametrize("name", ["Month", "order_date", "Week ending", "InvoiceDate"])
def test_day_numbers_under_a_name_like_a_date_are_dates_if_they_keep_a_calendar(name):
    assert column([45292, 45323, 45352, 45383], name=name) == [date(2024, month, 1) for month in (1, 2, 3, 4)]
    for amounts in [45292, 41007, 52630, 47115], [1, 2, 3, 4]:
        assert column(amounts, name=name) == amounts


def test_ambiguous_dates_are_refused_until_the_order_is_given():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(InputError, match=r"line 3.*'01/02/2024'.*--date-order"):
        column(cells)
    assert column(cells, date_order="dmy")[1] == date(2024, 2, 1)
    assert column(cells, date_order="mdy")[1] == date(2024, 1, 2)
    assert column([*cells, "01/13/2024"])[1] == date(2024, 1, 2)


@pytest.mark.parametrize(("cell", "separator"), [("1.234", ";"), ("1,234", ";"), ("1,234", ","), ("1.234", "\t")])
def test_ambiguous_numbers_are_refused_until_the_decimal_mark_is_given(cell, separator):
    with pytest.raises(InputError, match=rf"line 3.*'{cell}'.*--decimal"):
        column(["7", cell], separator)
    assert column(["7", cell], separator, decimal=cell[1]) == [7, 1.234]
    assert column(["7", cell], separator, decimal=".,".replace(cell[1], "")) == [7, 1234]


def test_another_column_or_a_comma_separator_settles_the_decimal_mark():
    assert read("a;b\n1.234;0,5\n").row(0) == (1234, 0.5)
    assert read("a;b\n1.234;0.5\n").row(0) == (1.234, 0.5)
    assert read("a,b\n1.234,5\n").row(0) == (1.234, 5)


@pytest.mark.parametrize("early", ["1", ""])
def test_late_values_decide_the_type_too(early):
    assert column([early] * 3000 + ["2.5"])[-1] == 2.5


@pytest.mark.parametrize(
    ("text", "names", "first_row"),
    [
        ("1.5,2\n3,4\n", ["column_1", "column_2"], (1.5, 2)),
        ("north,n/a\nsouth,4\neast,5\n", ["column_1", "column_2"], ("north", None)),
        ("1.5  2e3\n3 4\n", ["column_1", "column_2"], (1.5, 2000)),
        ("load\n1,5\n2,25\n", ["load"], (1.5,)),
        ("1,5\n2,05\n", ["column_1"], (1.5,)),
        ('load\n""\n\n2\n', ["load"], (None,)),
        ("Report\n\nload\n1\n2\n", ["load"], (1,)),
        ("a,a,,a_2\n1,2,3,4\n", ["a", "a_3", "column_3", "a_2"], (1, 2, 3, 4)),
        ("site,2019,2020\nx,5,6\ny,7,8\n", ["site", "2019", "2020"], ("x", 5, 6)),
        ("site,2024-01\nx,5\ny,7\n", ["site", "2024-01"], ("x", 5)),
        ("date,101\n2024-01-01,5\n2024-01-02,6\n", ["date", "101"], (date(2024, 1, 1), 5)),
        ('a,b\n5" pipe,1\n6" pipe,2\n', ["a", "b"], ('5" pipe', 1)),
        ("a,b\nx,y\nz,w\n", ["a", "b"], ("x", "y")),
    ],
)
def test_the_header_and_the_columns_are_inferred(text, names, first_row):
    table = read(text)
    assert (table.columns, table.row(0)) == (names, first_row)


def test_the_header_can_be_declared():
    assert read("1,2\n3,4\n", header=True).to_dicts() == [{"1": 3, "2": 4}]
    assert read("a,b\nc,d\n", header=False).rows() == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 cells"),
        ("a,b\n1,2\n\n3,4,5\n", "line 4 has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ('a,b\n"x,y",2\n3\n', "line 3 has 1 cells"),
        ('a,b\n1,"x\n2,y\n', "line 2 has a quote"),
        ('Title\n\na,b\n"x\ny",1\n\nz,2\nz,ERR\nz,4\n', "line 8, column 'b': 'ERR'"),
        ("a\nERR\n1\n2\n3\n", "line 2, column 'a': 'ERR'"),
        ("a,b\n1,$1\n2,$2\n3,€3\n", "line 4, column 'b': '€3'"),
        ("a;b\nx;1,5\nx;2,5\nx;3.5\n", "line 4.*'3.5'.*--decimal"),
        ("a,b\nx,1\ny,2\nz,3\nTotal,6\n", "line 5.*totals"),
        ("a,b\nx,1\nTotal,1\n", "line 3.*totals"),
        ("a,b\nx,1\ny,2\nz,3\n,6\n", "line 5.*totals"),
        ("0,1,2\n.5,.6,.7\n", "--header or --no-header"),
        ("a\n2024-02-28\n2024-02-29\n2024-02-30\n", "line 4.*'2024-02-30'"),
        ("a\n13/01/2024\n14/01/2024\n01/15/2024\n", "line 4.*--date-order"),
        ("a\n24-01-30\n24-01-31\n", "line 2.*year"),
        ("a\n2024-01-01T00:00:00Z\n2024-01-01T01:00:00\n", "line 3.*no UTC offset"),
        ("a\n2024-01-01 10:00 CST\n", "line 2.*offset"),
        ("^a$,b\n1,2\n", "rename it"),
        ("a,b\n", "no rows"),
        ("\n \n", "empty"),
        (",,\n", "empty"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_recurring_category_named_total_is_data():
    assert column(["north", "Total"] * 3) == ["north", "Total"] * 3


def test_other_encodings_must_be_named():
    data = "site\nZürich\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 2.*--encoding"):
        read_table(data)
    assert read_table(data, ReadOptions(encoding="cp1252")).item() == "Zürich"
    with pytest.raises(SettingError, match="--encoding"):
        read_table(data, ReadOptions(encoding="klingon"))


def test_gzip_is_unpacked_up_to_the_limit():
    assert_frame_equal(read_table(gzip.compress(CLEAN.encode()), ReadOptions(max_bytes=200)), FRAME)
    with pytest.raises(LimitError, match="100,000 bytes"):
        read_table(gzip.compress(b"1\n" * 5_000_000), ReadOptions(max_bytes=100_000))
