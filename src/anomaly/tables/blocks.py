"""A large CSV file a block at a time, so that its text is never in memory all at once."""

import gzip
import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import CellError
from anomaly.tables.columns import plainly_typed
from anomaly.tables.delimited import read_delimited
from anomaly.tables.layout import Grid, refuse_labelled_totals
from anomaly.tables.options import ReadOptions
from anomaly.tables.source import GZIP_START, as_utf8

BLOCK_BYTES = 1 << 24


def read_blocks(path: str | os.PathLike[str], options: ReadOptions, compact: bool) -> Grid | None:
    """The cells, typed already. None unless the file is large and as programs write it.

    Whatever is doubtful or wrong is left to the reader of whole files, which alone can weigh it and name its line.
    """
    if options.max_bytes is not None or options.encoding != ReadOptions().encoding:
        return None
    tables: list[pl.DataFrame] = []
    try:
        for text in _blocks(Path(path), options.encoding):
            grid = read_delimited(text, options)
            if grid.decimal == "," and options.decimal != ",":  # all blocks must agree on the mark
                if tables:
                    return None
                options = replace(options, decimal=",")
            refuse_labelled_totals(grid.cells)
            table = plainly_typed(grid.cells, options, grid.separator)
            if table is None or table.height != text.rstrip(b"\n").count(b"\n") or grid.places[0] != 2:
                return None
            if compact:
                table = table.with_columns(pl.col(pl.String).cast(pl.Categorical))
            if tables and _kinds(table) != _kinds(tables[0]):
                return None
            tables.append(table)
    except (CellError, InputError, OSError, EOFError, zlib.error):
        return None
    if not tables:
        return None
    cells = pl.concat(tables, how="vertical_relaxed")
    return Grid(cells, range(2, cells.height + 2), "line", grid.separator)


def _blocks(path: Path, encoding: str) -> Iterator[bytes]:
    """Whole lines, each time under the file's first line. Nothing for a small file."""
    if path.stat().st_size <= BLOCK_BYTES:
        return
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_START) else file
        header = stream.readline(BLOCK_BYTES)
        while block := stream.read(BLOCK_BYTES):
            yield as_utf8(header + block + stream.readline(), encoding)


def _kinds(table: pl.DataFrame) -> list[tuple[str, object]]:
    return [(name, kind.is_numeric() or kind) for name, kind in table.schema.items()]
