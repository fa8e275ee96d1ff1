"""One sheet of an Excel workbook to a grid."""

import io
import logging
import zipfile
import zlib
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial

import fastexcel
import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import first_line, is_missing, listed
from anomaly.tables.kinds import cell_kinds
from anomaly.tables.layout import HEAD_ROWS, Grid, find_start, name_columns
from anomaly.tables.limits import check_shape, check_size
from anomaly.tables.numbers import looks_numeric, without_nan
from anomaly.tables.options import ReadOptions

DAY_ZERO = r"^(1899-12-31|1904-01-01) "  # the date that a bare time of day comes with, in either date system
SHARED_TEXT_CELL = r"""\st\s*=\s*["']s["'][^>]*>\s*<[^>]*>\s*[0-9]{1,9}"""


def read_workbook(data: bytes, options: ReadOptions) -> Grid:
    logger, unlogged = logging.getLogger("fastexcel.types.dtype"), logging.Filter("no logger")
    logger.addFilter(unlogged)  # it warns of each empty column
    try:
        if options.max_bytes is not None:
            _check_unpacked_size(data, options.max_bytes)
        book = fastexcel.read_excel(data)
        name = _choose_sheet(book, options.sheet)
        grid = None if options.header is False else _read_plain_sheet(book, name)
        return grid or _read_sheet(book, name, options.header)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"not a readable xlsx workbook: {first_line(error)}") from error
    finally:
        logger.removeFilter(unlogged)


def _check_unpacked_size(data: bytes, max_bytes: int) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        check_size(sum(part.file_size for part in parts), max_bytes)
        if "xl/workbook.xml" not in archive.namelist():  # fastexcel takes other formats, which this cannot measure
            raise zipfile.BadZipFile("the archive holds no workbook")
        text_lengths = pl.Series(dtype=pl.Int64)
        for part in sorted(parts, key=lambda part: not _is_shared_text(part)):
            with archive.open(part) as stream:  # fails if the declared size is not true
                xml = pl.Series([stream.read(part.file_size + 1).decode("latin-1")])
            if _is_shared_text(part):
                text_lengths = xml.str.extract_all(r"(?s)<(\w+:)?si\s*/>|<(\w+:)?si\b.*?</(\w+:)?si\b")[
                    0
                ].str.len_chars()
            elif xml.str.contains("sheetData", literal=True).any():
                _check_sheet(xml, text_lengths, max_bytes)


def _is_shared_text(part: zipfile.ZipInfo) -> bool:
    return part.filename.lower().endswith("sharedstrings.xml")


def _check_sheet(xml: pl.Series, text_lengths: pl.Series, max_bytes: int) -> None:
    """A sheet is loaded as a full rectangle, with a copy of a shared text for each cell that holds it."""
    cells = xml.str.extract_all(r"""\sr\s*=\s*["'][A-Z]{1,3}[0-9]{1,9}""")[0]
    letters = cells.str.extract(r"([A-Z]+)").unique()
    width = max((sum(26**n * (ord(c) - 64) for n, c in enumerate(name[::-1])) for name in letters), default=0)
    check_shape(max(_final_numbers(cells).top_k(1), default=0), width, max_bytes)
    used = _final_numbers(xml.str.extract_all(SHARED_TEXT_CELL)[0])
    check_size(int(text_lengths.cast(pl.Int64).gather(used.filter(used < len(text_lengths))).sum()), max_bytes)


def _final_numbers(texts: pl.Series) -> pl.Series:
    return texts.str.extract(r"([0-9]+)$").cast(pl.Int64)


def _choose_sheet(book: fastexcel.ExcelReader, requested: str | None) -> str:
    """The requested sheet, else the only visible one that holds data and not just notes."""
    names = book.sheet_names
    if requested is not None:
        if requested not in names:
            raise InputError(f"--sheet {requested!r} is not one of the sheets: {listed(names)}")
        return requested
    if len(names) > 1:
        sheets = [book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string") for name in names]
        sheets = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width]
        tables = [sheet for sheet in sheets if any(looks_numeric(text).sum() > 2 for text in sheet.to_polars())]
        names = [sheet.name for sheet in tables or sheets] or names[:1]
    if len(names) != 1:
        raise InputError(f"choose a sheet with --sheet: {listed(names)}")
    return names[0]


def _read_plain_sheet(book: fastexcel.ExcelReader, name: str) -> Grid | None:
    """The quick way, in one parse, if names stand in the first row and each column below holds one type."""
    try:  # without `skip_rows`, empty rows at the top would be left out, and messages would name the wrong row
        sheet = book.load_sheet(
            name, skip_rows=0, schema_sample_rows=None, dtype_coercion="strict", duplicate_column_separator="\t"
        )
        typed = sheet.to_polars()
    except fastexcel.UnsupportedColumnTypeCombinationError:
        return None
    named = all(column.column_name_from == "looked_up" for column in sheet.selected_columns)
    names = [name.strip() for name in typed.columns]
    if not named or set(cell_kinds(names).values()) != {"text"} or "\t" in "".join(names) or typed.is_empty():
        return None
    columns = []
    for column in typed:
        if column.dtype == pl.Float64:
            columns.append(_whole_if_so(column))
        elif column.dtype == pl.Datetime and not (column < datetime(1904, 1, 3)).any():  # those may be times of day
            days = column.cast(pl.Date)
            columns.append(days if days.cast(column.dtype).equals(column) else column.cast(pl.Datetime("us")))
        elif column.dtype in (pl.String, pl.Boolean):
            columns.append(_without_day_or_clock(column.cast(pl.String)))
        else:
            return None
    if all(column.dtype == pl.String or column.has_nulls() for column in columns):
        return None  # only their text tells names from a row of data, and an empty row from one of n/a
    return name_columns(Grid(pl.DataFrame(columns), range(2, typed.height + 2), "row"), names)


def _read_sheet(book: fastexcel.ExcelReader, name: str, header: bool | None) -> Grid:
    """Columns of nothing but numbers as numbers; others as text, so that a stray word is not coerced."""
    load = partial(book.load_sheet, name, header_row=None, schema_sample_rows=None)
    texts = load(skip_rows=0, dtypes="string").to_polars()
    head = [[(cell or "").strip() for cell in row] for row in texts.head(HEAD_ROWS).rows()]
    start, has_header = find_start(head, header)
    body = start + has_header
    if body == texts.height:
        return Grid(pl.DataFrame(), [], "row")
    texts = texts[body:]
    load_as = cache(lambda kind: load(skip_rows=body, dtypes=kind).to_polars())  # each load parses the sheet again
    try:
        typed = load_as(None)
    except fastexcel.UnsupportedColumnTypeCombinationError:  # such as a word among durations
        typed = texts
    cells = pl.DataFrame([_cell_values(text, each, load_as) for text, each in zip(texts, typed, strict=False)])
    grid = Grid(cells, range(body + 1, body + texts.height + 1), "row")
    return name_columns(grid, head[start] if has_header else [], texts)


def _cell_values(text: pl.Series, typed: pl.Series, load_as: Callable[[str], pl.DataFrame]) -> pl.Series:
    rounded = text.cast(pl.Float64, strict=False)  # a number loaded as text keeps only nine decimals
    others = text.count() - rounded.count()
    if rounded.count() and (not others or is_missing(text.filter(rounded.is_null()).str.strip_chars()).all()):
        # As booleans, cells of text are null, even if they hold digits.
        if not typed.dtype.is_numeric() and load_as("boolean")[text.name].count() == rounded.fill_nan(None).count():
            typed = load_as("float")[text.name]
        if typed.dtype.is_numeric():
            return _whole_if_so(typed)
    if rounded.count():
        exact = load_as("float")[text.name]
        text = exact.cast(pl.String).zip_with((rounded != exact).fill_null(False), text)
    return _without_day_or_clock(text)


def _whole_if_so(numbers: pl.Series) -> pl.Series:
    numbers = without_nan(numbers)
    if (first := numbers[0]) is not None and first % 1:
        return numbers
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(numbers).all() else numbers


def _without_day_or_clock(text: pl.Series) -> pl.Series:
    """A sheet gives a bare time of day a date, and a bare date a time."""
    if (clocks := text.str.contains(DAY_ZERO)).any():
        midnights = text.replace({"1900-01-01 00:00:00": "24:00:00"})
        if (clocks | (midnights != text) | is_missing(text)).all():
            return midnights.str.replace(DAY_ZERO, "")
    has_clock = text.str.contains(r"^\d{4}-\d\d-\d\d \d") & ~text.str.ends_with(" 00:00:00")
    return text if has_clock.any() else text.str.strip_suffix(" 00:00:00")
