"""pandas to Polars and back, through NumPy, so that pyarrow is not needed."""

import sys
from typing import Any

import numpy as np
import polars as pl

from anomaly.stats.arrays import Integers
from anomaly.tables.cells import unused_name


class PandasSource:
    """A frame's columns and useful index levels, under names that are text and differ."""

    def __init__(self, data: Any) -> None:
        pandas = sys.modules["pandas"]
        frame = data.to_frame("value" if data.name is None else data.name) if data.ndim == 1 else data
        self.index = frame.index
        self.columns: dict[str, Any] = {}
        self.labels: dict[str, Any] = {}
        names = {str(label) for label in frame.columns}
        for level, label in enumerate(self.index.names):
            cells = self.index.get_level_values(level)
            dated = cells.dtype.kind in "Mm" or cells.inferred_type in ("period", "date", "datetime")
            repeated = str(label) in names and pandas.Index(frame.get(label, [])).equals(cells)
            if (label is not None or dated) and not repeated:
                self._add(unused_name("time" if label is None else str(label), names), label, pandas.Series(cells))
        for label, cells in frame.items():
            self._add(str(label), label, cells)

    def _add(self, name: str, label: Any, cells: Any) -> None:
        name = unused_name(name, self.columns)
        self.columns[name] = cells
        self.labels[name] = label if label is not None and name == str(label) else name

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame([pandas_column(name, cells) for name, cells in self.columns.items()])

    def restore(
        self, result: pl.DataFrame, origins: dict[str, Integers | None], rows: Integers | None, aligned: bool
    ) -> Any:
        """`origins` gives, for each column that came from the input, the rows that hold its values."""
        pandas = sys.modules["pandas"]
        columns = {}
        for column in result:
            if column.name in origins:
                cells, held = self.columns[column.name], origins[column.name]
                columns[self.labels[column.name]] = (cells if held is None else cells.take(held)).reset_index(drop=True)
            else:
                columns[column.name] = _to_pandas(column)
        frame = pandas.DataFrame(dict(enumerate(columns.values())))
        frame.columns = pandas.Index(list(columns), tupleize_cols=False)
        if aligned:
            index = self.index if rows is None else self.index.take(rows)
            # pandas refuses to group or sort by a name that is both a column and an index level.
            frame.index = index.set_names([None if label in columns else label for label in index.names])
        return frame


def pandas_column(name: str, cells: Any) -> pl.Series:
    pandas = sys.modules["pandas"]
    cells = cells if isinstance(cells, pandas.Series) else pandas.Series(cells)
    kind = cells.dtype
    if isinstance(kind, pandas.CategoricalDtype):
        codes = pl.Series(cells.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
        return pandas_column(name, kind.categories).gather(codes)
    if isinstance(kind, pandas.PeriodDtype):
        return pandas_column(name, cells.dt.to_timestamp())
    if isinstance(kind, pandas.DatetimeTZDtype):
        times = array_column(name, cells.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        try:
            return times.dt.convert_time_zone(str(kind.tz))
        except pl.exceptions.PolarsError:  # a fixed offset, or a zone that has no name
            return array_column(name, cells.dt.tz_localize(None).to_numpy())
    if isinstance(kind, np.dtype) and kind.kind != "O":
        column = array_column(name, values := cells.to_numpy())
        return column.fill_nan(None) if kind.kind == "f" and np.isnan(values).any() else column
    if isinstance(cells.array, pandas.arrays.ArrowExtensionArray):
        return pl.Series(name, cells.array.__arrow_array__())
    missing = cells.isna().to_numpy()
    if kind.kind in "biuf" and hasattr(kind, "numpy_dtype"):
        column = array_column(name, cells.to_numpy(kind.numpy_dtype, na_value=kind.numpy_dtype.type(0)))
        return column.scatter(np.flatnonzero(missing), None)
    return array_column(name, np.where(missing, np.array(None), cells.to_numpy(object)))


def array_column(name: str, cells: Any) -> pl.Series:
    """A NumPy array as a column. Objects of mixed or unknown kinds become text."""
    if isinstance(cells, np.ma.MaskedArray):
        return array_column(name, cells.data).clone().scatter(np.flatnonzero(np.ma.getmaskarray(cells)), None)
    if cells.dtype.kind in "Mm" and np.datetime_data(cells.dtype)[0] not in ("ms", "us", "ns"):
        dates = cells.dtype.kind == "M" and np.datetime_data(cells.dtype)[0] in "YMWD"
        cells = cells.astype("M8[D]" if dates else f"{cells.dtype.kind}8[us]")
    if cells.dtype.kind not in "Oc":
        return pl.Series(name, cells.astype(cells.dtype.newbyteorder("="), copy=False))
    objects = cells.tolist()
    kinds = set(map(type, objects)) - {type(None)}
    try:
        if len(kinds) <= 1 or all(issubclass(kind, int | float | np.number) for kind in kinds):
            column = pl.Series(name, objects, strict=len(kinds) <= 1)
            if column.dtype != pl.Object:
                return column
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    return pl.Series(name, [None if cell is None else str(cell) for cell in objects], dtype=pl.String)


def _to_pandas(column: pl.Series) -> Any:
    pandas, kind = sys.modules["pandas"], column.dtype
    if kind == pl.Boolean and column.has_nulls():
        return pandas.arrays.BooleanArray(column.fill_null(False).to_numpy(), column.is_null().to_numpy())
    if kind.is_integer() and column.has_nulls():
        return pandas.arrays.IntegerArray(column.fill_null(0).to_numpy(writable=True), column.is_null().to_numpy())
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return pandas.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(kind.time_zone)
    if kind in (pl.String, pl.Categorical, pl.Enum):  # mostly null, as reasons are, it is quicker by its filled cells
        filled = column.drop_nulls().cast(pl.String).to_numpy()
        places = np.where(column.is_null().to_numpy(), -1, np.cumsum(column.is_not_null().to_numpy()) - 1)
        return pandas.Series(filled if len(filled) else [""]).array.take(places, allow_fill=True)
    return pandas.Series(column.to_list(), dtype=object) if kind.is_nested() else column.to_numpy(writable=True)
