"""What is read the quick way is what the thorough way gives."""

import csv
import io
import itertools
import json
import random
from datetime import datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from anomaly import InputError
from anomaly.tables import dates, delimited, records, workbook
from anomaly.tables.cells import MISSING_WORDS
from anomaly.tables.dates import looks_dated
from anomaly.tables.kinds import cell_kinds
from anomaly.tables.numbers import looks_numeric
from anomaly.tables.options import ReadOptions
from anomaly.tables.read import read_table

PIECES = [
    "",
    " ",
    "-",
    "_",
    ".",
    "5",
    "12",
    "2020",
    "e",
    "x",
    "q1",
    "May",
    "mon",
    "USD",
    "inf",
    "na",
    "kg",
    "2020-01-02",
]


def test_the_kind_seen_at_a_glance_is_the_one_that_the_patterns_find():
    text = pl.Series(["".join(parts).strip() for parts in itertools.product(PIECES, repeat=3)])
    expected = {
        cell: None if cell.lower() in MISSING_WORDS else "date" if dated else "number" if numeric else "text"
        for cell, dated, numeric in zip(text, looks_dated(text), looks_numeric(text), strict=True)
    }
    assert cell_kinds(text) == expected


DAYS = ["%d/%m/%Y", "%-m/%-d/%Y", "%m-%d-%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %-d, %Y", "%a %d/%m/%y", "%b %Y"]
CLOCKS = ["", " %H:%M", " %-H:%M:%S", " %-I:%M:%S %p", " %I:%M%P", "T%T%.3fZ", " %T UTC", " %T +0100"]
SLIPS = ["", "n/a", "31/02/2021 10:00", "13/13/2021", "1/2/21 3:04", "2021-03-04", "soon", "01/02/2021 24:00"]


@pytest.mark.parametrize("seed", range(len(DAYS) * len(CLOCKS)))
def test_dates_read_by_one_format_are_those_read_cell_by_cell(seed, monkeypatch):
    def read():
        try:
            return read_table(data, ReadOptions(date_order=order))["when"].to_frame()
        except InputError as error:
            return pl.DataFrame({"error": str(error)})

    rng, form = random.Random(seed), DAYS[seed % len(DAYS)] + CLOCKS[seed // len(DAYS)]
    start, step = datetime(rng.choice([1968, 2021]), 2, 1), timedelta(minutes=rng.choice([7.01, 61, 1440]))
    cells = pl.Series("when", [start + step * at for at in range(1100)]).dt.strftime(form)
    if rng.random() < 0.4:
        cells[rng.randrange(1, len(cells))] = rng.choice([*SLIPS, *[cells[0][:-1]] * 4])
    data, order = cells.to_frame().with_row_index().write_csv().encode(), rng.choice([None, None, "dmy", "mdy"])
    quick = read()
    monkeypatch.setattr(dates, "_FEW_CELLS", len(cells))
    assert_frame_equal(quick, read())


@pytest.mark.parametrize("form", ["%F %H:%M", "%d/%m/%Y %H:%M", "%-m/%-d/%Y %-I:%M:%S %p", "%d %b %Y %T"])
def test_a_long_column_of_written_times_is_read_exactly(form):
    times = pl.datetime_range(datetime(2021, 1, 1), datetime(2021, 3, 1), "7m", eager=True).alias("when")
    assert read_table(times.dt.strftime(form).to_frame().with_row_index().write_csv().encode())["when"].equals(times)


@pytest.mark.parametrize("zone", ["", "Z", "+01:00"])
def test_an_iso_time_cut_short_in_its_minutes_is_refused(zone):
    rows = "".join(f"{at},2021-01-01 10:{at}{zone}\n" for at in [*range(10, 40), 4])
    assert outcome(f"a,when\n{rows}".encode()).startswith("line 32, column 'when'")


def test_a_fraction_after_the_minutes_is_not_taken_for_one_of_a_second():
    assert read_table(b"a,when\n1,2021-01-01 10:04.500\n2,2021-01-01 10:05.500\n")["when"].dtype == pl.String


@pytest.mark.parametrize("clock", ["", " 10:00", " 10:00:00"])
def test_a_short_year_among_iso_dates_is_of_this_century(clock):
    days = read_table(f"a,when\n1,2021-02-12{clock}\n2,13-02-21{clock}\n".encode())["when"]
    assert days.dt.strftime("%F").to_list() == ["2021-02-12", "2021-02-13"]


def test_a_long_list_of_settings_above_a_table_is_passed_over():
    settings = "".join(f"setting {at},on\n" for at in range(70))
    rows = "".join(f"{at},{at}.5,7\n" for at in range(300))
    table = read_table(f"{settings}a,b,c\n{rows}".encode())
    assert table.columns == ["a", "b", "c"]
    assert table["a"].to_list() == list(range(300))


def test_a_long_list_of_settings_as_wide_as_the_table_is_passed_over():
    settings = "".join(f"setting {at},{at}\n" for at in range(60))
    rows = "".join(f"{at},{at}.5\n" for at in range(300))
    table = read_table(f"{settings}a,b\n{rows}".encode())
    assert table.columns == ["a", "b"]
    assert table["a"].to_list() == list(range(300))


def test_a_message_counts_the_empty_rows_above_a_sheets_table():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A4", ["site", "north", "south", "east", "Total"])
        sheet.write_column("B4", ["sales", 1, 2, 3, 6])
    assert outcome(stream.getvalue()).startswith("row 8, column 'site'")


def test_reading_leaves_the_limit_of_the_csv_module_alone():
    assert read_table(b'a,b\n1,"' + b"x" * 200_000 + b'"\n')["b"].str.len_chars().to_list() == [200_000]
    assert csv.field_size_limit() < 200_000


def outcome(data):
    try:
        table = read_table(data)
    except InputError as error:
        return str(error)
    return table.schema, table.rows()


@pytest.mark.parametrize(
    "odd", [2, None, "n/a", "NaN", "#NA", "-1.#IND", "-", "7", "oops", True, time(3, 4), datetime(2021, 2, 3, 4)]
)
def test_a_sheet_read_in_one_parse_is_the_one_read_by_way_of_text(odd, monkeypatch):
    chance, books = random.Random(1), []
    for names, column in itertools.product([list("abcde"), list("aabcd"), ["a", None, *"bcd"]], range(5)):
        days = (datetime(2020, 1, 1) + timedelta(at) for at in range(12))
        rows = [[day, chance.random(), chance.randrange(9), "north", chance.random() < 0.5] for day in days]
        rows[chance.choice([0, 5, 11])][column] = odd
        with xlsxwriter.Workbook(stream := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate([names, *rows]):
                sheet.write_row(at, 0, row)
        books.append(stream.getvalue())
    quick = list(map(outcome, books))
    monkeypatch.setattr(workbook, "_read_plain_sheet", lambda book, name: None)
    assert quick == list(map(outcome, books))


def odd_lines(odd, place, blank):
    """A CSV file with that cell or row, and then a fault whose line a message must name."""
    rows = [[str(at), f"{at / 4:.2f}", "north"] for at in range(120)]
    for row in (0, 7, 110)[place % 3 :]:
        rows[row] = [odd] * 3 if place > 8 else [*rows[row][: place // 3], odd, *rows[row][place // 3 + 1 :]]
    lines = ["a,b,c", *map(",".join, rows), ""]
    return [blank.join(some).encode() for some in (lines, [*lines[:-1], "Total,1.5,x"], [*lines[:-1], "1,2.5"])]


@pytest.mark.parametrize("blank", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "odd",
    [
        *("NA", "null", "NaN", "-", "", " ", " NA", "007", "+7", "1.5", "9" * 20, "oops", '""', '"NA"', '"1,5"'),
        *('"a\nb"', '"a\n\nb"', '"1.5\n"', '"a, ""b"" ,c"', '5" nail', 'say "hi"', ' "a"', '  "a"', '"open'),
    ],
)
def test_a_csv_file_read_the_quick_ways_is_the_one_read_row_by_row(odd, blank, monkeypatch):
    files = [data for place in range(12) for data in odd_lines(odd, place, blank)]
    quick = list(map(outcome, files))
    monkeypatch.setattr(delimited, "_split_regular", lambda *given: None)
    monkeypatch.setattr(delimited, "obvious_numbers", lambda *given: None)
    assert quick == list(map(outcome, files))


@pytest.mark.parametrize("blank", ["\n", "\n\n"])
@pytest.mark.parametrize("odd", ['"a\nb"', '"a\n\nb"', '"a, ""b"" ,c"', '5" nail'])
def test_free_text_and_blank_lines_are_not_split_row_by_row(odd, blank, monkeypatch):
    monkeypatch.delattr(delimited, "_split_checking")
    assert read_table(odd_lines(odd, 6, blank)[0]).shape == (120, 3)


def test_a_lone_column_keeps_its_gaps_under_a_blank_line():
    assert read_table(b'a\n\n1\n""\n3\n')["a"].to_list() == [1, None, 3]


@pytest.mark.parametrize("zone", ["+00", "+0000", "+00:00"])
@pytest.mark.parametrize("last", ["12:00:00{}", "13:00:00+01:00"])
def test_times_with_an_offset_of_zero_are_in_utc(zone, last):
    times = read_table(f"a,when\n1,2021-01-01 11:00:00{zone}\n2,2021-01-01 {last.format(zone)}\n".encode())["when"]
    assert times.dtype == pl.Datetime("us", "UTC")
    assert times.dt.hour().to_list() == [11, 12]


def odd_records(last):
    first = [{"a": at, "b": None if at % 7 == 3 else at / 4, "c": "north, [east]"} for at in range(120)]
    lines = ("\n".join(json.dumps(one, separators=(",", gap)) for one in [*first, last]) for gap in (":", ": "))
    return [text.encode() for text in (*lines, *(json.dumps([*first, last], indent=gap) for gap in (None, 2)))]


@pytest.mark.parametrize(
    "last",
    [
        *(None, 3, {}, {"a": 1}, {"a": 1, "b": 2, "d": 3}, {"a": 1, "b": None, "c": None, "d": None}),
        *({"a": 0.5, "b": "NA", "c": 3}, {"c": 'a":null', "d": 1}, {"c": "}, {"}, {"d": [{"e": 1}, {"e": 2}]}),
    ],
)
def test_json_read_in_one_pass_is_that_read_by_all_its_records(last, monkeypatch):
    quick = list(map(outcome, odd_records(last)))
    monkeypatch.setattr(records, "_uniform", lambda *given: None)
    assert quick == list(map(outcome, odd_records(last)))


def test_json_with_nulls_and_free_text_is_read_in_one_pass(monkeypatch):
    passes, read = [], pl.read_ndjson
    monkeypatch.setattr(pl, "read_ndjson", lambda data, **options: passes.append(options) or read(data, **options))
    assert [read_table(data).height for data in odd_records({"a": 1, "b": 2, "c": None})] == [121] * 4
    assert passes == [{}] * 4


@pytest.mark.parametrize("last", [None, "", "2021-13-01 10:00+01:00", "13/13/2021"])
@pytest.mark.parametrize("form", ["%F %H:%M+01:00", "%-m/%-d/%Y %-I:%M %p", "%d.%m.%Y", "%Y-%m"])
def test_times_that_many_series_share_are_read_as_if_one_by_one(form, last, monkeypatch):
    cells = pl.datetime_range(datetime(2021, 1, 1), datetime(2021, 3, 1), "17h", eager=True).dt.strftime(form).to_list()
    rows = enumerate(cells * 130 + ([] if last is None else [last]))
    data = "".join(f"{at},{cell}\n" for at, cell in [("a", "when"), *rows]).encode()
    quick = outcome(data)
    monkeypatch.setattr(dates, "_distinct", lambda text: text)
    assert quick == outcome(data)
