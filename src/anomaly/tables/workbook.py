"""One sheet of an Excel workbook to a grid of text."""

import io
import zipfile
import zlib

import fastexcel
import polars as pl

from anomaly.errors import InputError
from anomaly.tables.layout import HEAD_ROWS, Grid, find_start, name_columns
from anomaly.tables.options import ReadOptions
from anomaly.tables.source import check_size


def read_workbook(data: bytes, options: ReadOptions) -> Grid:
    try:
        if options.max_bytes is not None:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_size(sum(part.file_size for part in archive.infolist()), options.max_bytes)
                if archive.testzip():  # also shows that the declared sizes are true
                    raise zipfile.BadZipFile("a checksum is wrong")
        book = fastexcel.read_excel(data)
        cells = _sheet_text(book, _choose_sheet(book, options.sheet))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"not a readable xlsx workbook: {str(error).splitlines()[0]}") from error
    head = [[(cell or "").strip() for cell in row] for row in cells.head(HEAD_ROWS).rows()]
    start, has_header = find_start(head, options.header)
    body = start + has_header
    grid = Grid(cells[body:], pl.int_range(body + 1, cells.height + 1, eager=True))
    return name_columns(grid, head[start] if has_header else [])


def _choose_sheet(book: fastexcel.ExcelReader, requested: str | None) -> str:
    names = book.sheet_names
    if requested is not None:
        if requested not in names:
            raise InputError(f"--sheet {requested!r} is not one of the sheets: {', '.join(map(repr, names))}")
        return requested
    if len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None, n_rows=1) for name in names)
        names = [sheet.name for sheet in sheets if sheet.visible == "visible" and sheet.width] or names[:1]
    if len(names) != 1:
        raise InputError(f"choose a sheet with --sheet: {', '.join(map(repr, names))}")
    return names[0]


def _sheet_text(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text, so that a stray word among numbers is seen and not coerced."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, exact in zip(texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)  # text keeps nine decimals
        column = exact.cast(pl.String).zip_with(rounded, text)
        has_clock = column.str.contains(r"^\d{4}-\d\d-\d\d \d") & ~column.str.ends_with(" 00:00:00")
        columns.append(column if has_clock.any() else column.str.strip_suffix(" 00:00:00"))
    return pl.DataFrame(columns)
