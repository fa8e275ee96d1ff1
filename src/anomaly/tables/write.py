"""A table to a file, in the format of its extension."""

import gzip
import io
import os
import shutil
from pathlib import Path
from typing import IO

import polars as pl

from anomaly.errors import InputError, LimitError, SettingError
from anomaly.tables.cells import first_line

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx")
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_575, 16_384, 32_767
FORMULA = r"^(\s*[=+@-]|[\t\r])"
HARMLESS = r"^([-+]|[-+](\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?)$"
_GZIP_LEVEL = 4  # on digits, the usual 6 takes up to three times as long to save a twentieth


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that `write_table` could not write."""
    path = Path(path)
    if _format(path) not in FORMATS:
        raise SettingError(f"{path}: the name must end in one of {', '.join(FORMATS)}, with or without .gz")
    check_writable(path)


def check_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise InputError(f"{path}: this is a folder, not a file")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {str(path.parent)!r} does not exist")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{path}: cannot write the file: Permission denied")
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror}") from error


def write_table(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the whole table, or leave what was there."""
    check_output(path)
    given, target = Path(path), Path(path).resolve()
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as stream:
            if given.suffix.lower() == ".gz":
                plain = io.BytesIO()
                _write(table, _format(given), plain)
                stream.write(gzip.compress(plain.getbuffer(), compresslevel=_GZIP_LEVEL, mtime=0))
            else:
                _write(table, _format(given), stream)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{given}: cannot write the file: {reason}") from error
    finally:
        draft.unlink(missing_ok=True)


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _write(table: pl.DataFrame, form: str, stream: IO[bytes]) -> None:
    if form == ".parquet":
        table.write_parquet(stream)
        return
    table = table.with_columns(pl.col(pl.Binary).bin.encode("hex"))
    if form in (".jsonl", ".ndjson"):
        table.write_ndjson(stream)
    elif form == ".xlsx":
        _write_workbook(pl.DataFrame([_for_workbook(_flat(column)) for column in table]), stream)
    else:
        separator = "\t" if form == ".tsv" else ","
        names = _defused(pl.Series(table.columns, dtype=pl.String))
        pl.DataFrame([names.to_list()], orient="row").write_csv(stream, include_header=False, separator=separator)
        cells = pl.DataFrame([_defused(_flat(column)) for column in table])
        cells.write_csv(stream, include_header=False, separator=separator)


def _flat(column: pl.Series) -> pl.Series:
    """As text, whatever a cell of a spreadsheet cannot hold."""
    kind = column.dtype
    if kind.is_nested():
        wrapped = column.to_frame("cell").select(pl.struct("cell").struct.json_encode()).to_series()
        return wrapped.str.strip_prefix('{"cell":').str.strip_suffix("}").replace("null", None).alias(column.name)
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z")
    if kind == pl.Duration:
        return column.dt.to_string("iso")
    return column.cast(pl.String) if kind in (pl.Categorical, pl.Enum) else column


def _defused(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run."""
    if column.dtype != pl.String or not (risky := column.str.contains(FORMULA)).any():
        return column
    risky &= ~column.str.contains(HARMLESS)
    return ("'" + column).zip_with(risky.fill_null(False), column).alias(column.name)


def _for_workbook(column: pl.Series) -> pl.Series:
    """A sheet has no NaN, no dates before March 1900, and only 15 digits."""
    if column.dtype.is_float():
        return column.fill_nan(None)
    too_long = column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 1e15).any()
    too_old = (
        column.dtype in (pl.Date, pl.Datetime) and (column.cast(pl.Date) < pl.Series([-25_508], dtype=pl.Date)).any()
    )
    if column.dtype == pl.String and (column.str.len_chars() > CELL_CHARACTERS).any():
        raise LimitError(f"column {column.name!r} has text too long for a cell of xlsx: write .csv or .parquet")
    return column.cast(pl.String) if too_long or too_old else column


def _write_workbook(table: pl.DataFrame, stream: IO[bytes]) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    if table.height > SHEET_ROWS or table.width > SHEET_COLUMNS:
        raise LimitError(f"{table.height:,} rows by {table.width:,} do not fit a sheet of xlsx: write .csv or .parquet")
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        shown = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for place, column in enumerate(table):
            form = next((form for kind, form in shown.items() if column.dtype == kind), None)
            style = book.add_format({"num_format": form}) if form else None
            sheet.set_column(place, place, max(12, len(column.name) + 2, len(form or "") + 2))
            sheet.write_string(0, place, column.name)
            write = sheet.write_string if column.dtype == pl.String else sheet.write
            for row, cell in enumerate(column, 1):
                if cell is not None:
                    write(row, place, cell, style)
    stream.write(packed.getbuffer())
