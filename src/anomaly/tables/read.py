"""The one place where a user's file becomes typed columns."""

import os
import re

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.blocks import read_blocks
from anomaly.tables.cells import CellError, EmptyFileError, refuse_patterns, texts_of
from anomaly.tables.columns import type_columns, type_dates
from anomaly.tables.delimited import read_delimited
from anomaly.tables.layout import Grid, refuse_labelled_totals, refuse_unlabelled_totals
from anomaly.tables.options import ReadOptions
from anomaly.tables.parquet import read_parquet
from anomaly.tables.records import read_records
from anomaly.tables.source import as_utf8, load_bytes

INFER_ALL = ReadOptions()
JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*\{)')


def read_table(
    source: str | os.PathLike[str] | bytes,
    options: ReadOptions = INFER_ALL,
    *,
    name: str | None = None,
    compact: bool = False,
) -> pl.DataFrame:
    """Read CSV, TSV, xlsx, Parquet or JSON lines, gzipped or not, from a path or from bytes.

    `name` is the file name that came with bytes. With `compact`, the text of a large file may come as categories.
    A file that cannot be read without guessing or dropping data raises an `InputError` that names the place and the
    option that settles it.
    """
    if name is None and not isinstance(source, bytes):
        name = os.fspath(source)
    try:
        return _read(source, options, (name or "").lower().removesuffix(".gz"), compact)
    except InputError as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


def _cells(source: str | os.PathLike[str] | bytes, options: ReadOptions, name: str, compact: bool) -> tuple[str, Grid]:
    """The file's format, and its cells."""
    if (
        not isinstance(source, bytes)
        and name.endswith((".csv", ".tsv"))
        and (grid := read_blocks(source, options, compact))
    ):
        return "csv", grid
    data = load_bytes(source, options.max_bytes)
    if not data or data.isspace():
        raise EmptyFileError("the file is empty")
    if data.startswith(b"PAR1") or name.endswith(".parquet"):
        return "parquet", read_parquet(data, options.max_bytes, compact)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or name.endswith(".xlsx"):
        from anomaly.tables.workbook import read_workbook

        return "xlsx", read_workbook(data, options)
    text = as_utf8(data, options.encoding)
    del data
    if JSON_START.match(text) or name.endswith((".jsonl", ".ndjson")):
        return "json", read_records(text, options.max_bytes)
    return "csv", read_delimited(text, options)


def _read(source: str | os.PathLike[str] | bytes, options: ReadOptions, name: str, compact: bool) -> pl.DataFrame:
    form, grid = _cells(source, options, name, compact)
    if grid.cells.is_empty():
        raise EmptyFileError("the file has no rows of data")
    refuse_patterns(grid.cells.columns)
    try:
        return _type(grid, form, options)
    except CellError as error:
        place = f"{grid.place} {grid.places[error.position]}"
        may_be_names = form in ("csv", "xlsx") and error.position == 0 and error.column.startswith("column_")
        hint = "; pass --header if this row holds the names" if may_be_names else ""
        raise InputError(f"{place}, column {error.column!r}: {error.problem}{hint}") from None


def _type(grid: Grid, form: str, options: ReadOptions) -> pl.DataFrame:
    if form == "parquet":  # its types are deliberate, except that dates are often stored as text
        dates = [column for text in texts_of(grid.cells) if (column := type_dates(text, options)) is not None]
        return grid.cells.with_columns(dates) if dates else grid.cells
    if form == "json":
        return type_columns(grid._replace(cells=grid.cells.with_columns(pl.col(pl.String).str.strip_chars())), options)
    refuse_labelled_totals(grid.cells)
    table = type_columns(grid, options)
    refuse_unlabelled_totals(table)
    return table
