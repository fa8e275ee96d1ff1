"""Turns what users hand to a detector into a checked matrix of floats, with NaN for a missing value."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anomaly.errors import InputError
from anomaly.jit import kernel
from anomaly.stats.observations import column_labels, column_positions

Matrix = NDArray[np.floating[Any]]
Names = tuple[str, ...] | None

_SEARCHED_CELLS = 1 << 19
_SEARCHED_ROWS = 1 << 15  # a forest reads most of so few rows anyway, and faster once a pass has cached them
_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


def training_matrix(data: Any, *, search_large: bool = True) -> tuple[Matrix, Names]:
    """The rows of `data`, and the column names of a frame. A 1-D input is one column.

    A detector that checks the values as it reads them turns off `search_large`, to save a pass for infinities.
    """
    values, names = _as_floats(data)
    rows = _not_empty(values[:, None] if values.ndim == 1 else values)
    large = rows.size > _SEARCHED_CELLS and len(rows) > _SEARCHED_ROWS
    return (finite(rows, names) if search_large or not large else rows), names


def scoring_matrix(data: Any, width: int, names: Names, *, search: bool = True) -> Matrix:
    """The rows of `data`, in the columns of training. A 1-D input is one row, or a column if `width` is 1."""
    values, given = _as_floats(data)
    if values.ndim == 1:
        values = values[:, None] if width == 1 else values[None]
        if width > 1 and names and hasattr(data, "keys"):  # a row taken from a pandas frame
            given = tuple(map(str, data.keys()))
    if names and given and given != names:
        values = values[:, column_positions(names, given)]
    if values.shape[1] != width and values.size:
        raise InputError(f"rows have {values.shape[1]} columns, but the detector was fitted on {width}")
    return finite(_not_empty(values), names) if search else _not_empty(values)


def is_plain_row(data: Any) -> bool:
    """Whether `data` is a float array that needs no conversion to be read as one row."""
    return type(data) is np.ndarray and data.dtype in _FLOAT_TYPES and data.shape in ((1, data.size), (data.size,))


def read_only(rows: Matrix) -> Matrix:
    """A C-ordered, read-only view, because Numba compiles again for each layout and write flag."""
    view = np.ascontiguousarray(rows).view()
    view.setflags(write=False)
    return view


def _as_floats(data: Any) -> tuple[Matrix, Names]:
    if type(data) is np.ndarray and data.dtype in _FLOAT_TYPES and 1 <= data.ndim <= 2:
        return data, None
    if not hasattr(data, "columns"):
        return _array_as_floats(data), None
    labels = column_labels(data)
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        raise InputError(f"column {max(names, key=names.count)!r} appears more than once")
    # Column by column: converting a whole frame would quietly turn dates into numbers.
    columns = [_array_as_floats(data[label], name) for label, name in zip(labels, names, strict=True)]
    return np.column_stack(columns) if columns else np.empty((0, 0)), names


def _array_as_floats(data: Any, name: str | None = None) -> Matrix:
    if isinstance(data, np.ma.MaskedArray):
        data = data.tolist()
    try:
        values = np.asarray(data)
    except ValueError:
        raise InputError(_ragged_message(data)) from None
    if not 1 <= values.ndim <= 2:
        found = f"{values.ndim} dimensions" if values.ndim else f"a single {type(data).__name__}"
        raise InputError(f"expected rows of numbers, in 1 or 2 dimensions, got {found}")
    if values.dtype in _FLOAT_TYPES:
        return values
    if values.dtype.kind in "biuf":
        with np.errstate(over="ignore"):  # refused later, as infinite
            return values.astype(np.float64)
    if values.dtype.kind in "SU":
        values = np.asarray(data, dtype=object)  # one text in a list has made text of its numbers too
    floats = np.empty(values.shape)
    for index, cell in np.ndenumerate(values):
        try:
            floats[index] = _cell_as_float(cell)
        except (TypeError, ValueError, OverflowError):
            column = repr(name) if name else index[1] if values.ndim == 2 else None
            place = f"position {index[0]}" if column is None else f"row {index[0]}, column {column}"
            raise InputError(f"{place}: {cell!r:.60} is not a number that a float can hold") from None
    return floats


def _cell_as_float(cell: Any) -> float:
    if cell is None or type(cell).__name__ == "NAType":
        return np.nan
    if isinstance(cell, np.timedelta64) or not isinstance(cell, Real | Decimal | np.bool_):
        raise TypeError
    return float(cell)


def _ragged_message(rows: Any) -> str:
    sizes = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for index, size in enumerate(sizes):
        if size != sizes[0]:
            return f"row {index} has {size} values, but row 0 has {sizes[0]}"
    return "expected rows of numbers, got sequences nested unevenly"


def _not_empty(values: Matrix) -> Matrix:
    if not values.size:
        raise InputError(f"the input is empty: its shape is {values.shape}")
    return np.ascontiguousarray(values)


def finite(values: Matrix, names: Names) -> Matrix:
    """`values`, or an error that names the first infinite cell."""
    if _any_infinite(values):
        row, column = np.argwhere(np.isinf(values))[0].tolist()
        label = names[column] if names else column
        raise InputError(f"row {row}, column {label!r} is infinite; use NaN for a missing value")
    return values


@kernel
def _any_infinite(values: Matrix) -> bool:
    """One pass with no temporary, and less overhead for a single row than NumPy's two calls."""
    cells = values.reshape(-1)
    found = False
    for index in range(len(cells)):
        found |= abs(cells[index]) == np.inf
    return found
