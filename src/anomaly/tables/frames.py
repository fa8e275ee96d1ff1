"""Whatever holds a user's data to a Polars table, and results back to the same kind."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from anomaly.errors import InputError
from anomaly.stats.arrays import Integers
from anomaly.tables.cells import first_line, refuse_patterns
from anomaly.tables.columns import dated_text
from anomaly.tables.options import ReadOptions
from anomaly.tables.pandas_frames import PandasSource, array_column, pandas_column
from anomaly.tables.read import INFER_ALL, read_table

_ROOM_PER_CELL, _LARGEST_TRACKED_BLOCK = 64, 31 << 20  # bytes


@dataclass(frozen=True, eq=False)
class Loaded:
    table: pl.DataFrame
    source: Any = None
    """What was given, as a `PandasSource` or as a Polars or Arrow table. None for a file."""

    def restore(self, result: pl.DataFrame, rows: Integers | None = None, *, aligned: bool = True) -> Any:
        """`result` as the kind of table that came in.

        `rows` are the input rows that it holds (None: all, in order). Columns that it took from `table` come back
        as they were given. Pass `aligned=False` if its rows are not input rows, as with episodes.
        """
        if self.source is None:
            return result
        if isinstance(self.source, pl.DataFrame) and self.source.dtypes == self.table.dtypes:
            return result.clone()
        kinds = dict(self.table.schema)
        if isinstance(self.source, pl.DataFrame):  # only its dates that came as text have changed
            kinds = {name: kinds[name] for name, kind in self.source.schema.items() if kind != kinds[name]}
        shared = [result[name] for name in result.columns if name in kinds and result[name].dtype == kinds[name]]
        # For each column from the input, the rows of the input that hold its values.
        origins: dict[str, Integers | None] = {}
        for column in shared:
            given = self.table[column.name]
            if not aligned:
                if (found := _rows_holding(given, column)) is not None:
                    origins[column.name] = found
            elif column.equals(given if rows is None else given.gather(rows)):
                origins[column.name] = rows
        if isinstance(self.source, PandasSource):
            return self.source.restore(result, origins, rows, aligned)
        if isinstance(self.source, pl.DataFrame):
            originals = [
                self.source[name] if held is None else self.source[name].gather(held) for name, held in origins.items()
            ]
            return result.with_columns(originals)
        arrow = result.to_arrow()
        for name, held in origins.items():
            original = self.source[name] if held is None else self.source[name].take(held)
            arrow = arrow.set_column(result.columns.index(name), self.source.field(name), original)
        return arrow


def _rows_holding(given: pl.Series, wanted: pl.Series) -> Integers | None:
    """For each wanted value the first row that has it, or None if some value is new."""
    if given.dtype.is_nested() or given.dtype in (pl.Object, pl.Null):
        return None
    firsts = given.arg_unique()
    known = pl.DataFrame({"key": given.gather(firsts), "row": firsts})
    rows = wanted.to_frame("key").join(known, on="key", how="left", nulls_equal=True, maintain_order="left")["row"]
    return None if rows.has_nulls() else rows.cast(pl.Int64).to_numpy()


def load(data: Any, options: ReadOptions = INFER_ALL, *, name: str | None = None, compact: bool = False) -> Loaded:
    """Take a path or bytes, a pandas, Polars or Arrow table or Series, a dict of columns, a list or an array.

    >>> load([[1, 2], [3, 4]]).table.columns
    ['value_1', 'value_2']
    """
    if isinstance(data, str | bytes | os.PathLike):
        return Loaded(_with_room(read_table(data, options, name=name, compact=compact)))
    try:
        source, table = _convert(data)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"cannot make a table of this {type(data).__name__}: {first_line(error)}") from error
    refuse_patterns(table.columns)
    texts = [
        table.get_column(name) for name, kind in zip(table.columns, table.dtypes, strict=True) if kind == pl.String
    ]
    dated = [column for text in texts if (column := dated_text(text, options)) is not text]
    return Loaded(_with_room(table.with_columns(dated) if dated else table.clone()), source)


def _with_room(table: pl.DataFrame) -> pl.DataFrame:
    """Once glibc has freed a block, even an untouched one, it keeps up to twice as much free memory for reuse.

    Otherwise it hands back each spent array of an analysis, and fresh pages cost more than the arithmetic on them.
    """
    np.empty(min(_ROOM_PER_CELL * table.height * table.width, _LARGEST_TRACKED_BLOCK), np.uint8)
    return table


def _convert(data: Any) -> tuple[Any, pl.DataFrame]:
    if _is_of_pandas(data, "DataFrame", "Series"):
        source = PandasSource(data)
        return source, source.to_polars()
    if (arrow := sys.modules.get("pyarrow")) is not None:
        if isinstance(data, arrow.Array | arrow.ChunkedArray):
            data = arrow.table({"value": data})
        if isinstance(data, arrow.Table | arrow.RecordBatch):
            data = arrow.table(data)
            return data, _to_polars(data)
    table = _to_polars(data)
    return table, table


def _is_of_pandas(data: Any, *classes: str) -> bool:
    return any(isinstance(data, getattr(sys.modules.get("pandas"), name, ())) for name in classes)


def _to_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data if isinstance(data, pl.DataFrame) else data.collect()
    if isinstance(data, pl.Series):
        return data.to_frame(data.name or "value")
    if isinstance(data, Mapping):
        return pl.DataFrame([_column(str(label), cells) for label, cells in data.items()])
    if isinstance(data, list | tuple | range):
        if data and isinstance(data[0], Mapping):
            return pl.DataFrame(data, infer_schema_length=None)
        if not data or np.ndim(data[0]) == 0:
            return _column("value", data).to_frame()
        return _numbered(list(zip(*data, strict=True)))
    import narwhals as nw  # late, since files and the commonest tables do without it

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return frame.lazy().collect().to_polars()
    array = np.asanyarray(data)
    if array.dtype.names:
        return _to_polars({name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2):
        given = f"an array of {array.ndim} dimensions" if array.ndim else type(data).__name__
        raise InputError(f"the data must be a path, a table, a Series, a list, or a 1-D or 2-D array, not {given}")
    return _numbered([array] if array.ndim == 1 else list(array.T))


def _numbered(columns: list[Any]) -> pl.DataFrame:
    names = ["value"] if len(columns) == 1 else [f"value_{number + 1}" for number in range(len(columns))]
    return pl.DataFrame([_column(name, cells) for name, cells in zip(names, columns, strict=True)])


def _column(name: str, cells: Any) -> pl.Series:
    if _is_of_pandas(cells, "Series", "Index"):
        return pandas_column(name, cells)
    if isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise InputError(f"column {name!r} must be a list or an array, not {type(cells).__name__}")
    return array_column(name, cells) if isinstance(cells, np.ndarray) else pl.Series(name, cells, strict=False)
