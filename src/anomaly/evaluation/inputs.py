"""Checking labels, scores and flags, and finding the labelled runs."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.observations import as_floats
from anomaly.stats.runs import run_bounds

Booleans: TypeAlias = NDArray[np.bool_]


def _column(name: str, given: ArrayLike, length: int | None = None) -> Floats:
    column = as_floats(given, name)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim != 1:
        raise InputError(f"{name} must have one value for each row; got shape {column.shape}")
    if length not in (None, len(column)):
        raise InputError(f"there are {length:,} labels but {len(column):,} {name}")
    return column


def _binary(name: str, column: Floats, advice: str) -> Booleans:
    if (other := (column != 0) & (column != 1)).any():
        raise InputError(f"{name} must be 0 or 1, but {name}[{other.argmax()}] is {column[other.argmax()]:g}; {advice}")
    return np.asarray(column == 1)


def as_labels(labels: ArrayLike) -> Booleans:
    return _binary("labels", _column("labels", labels), "labels come first, and 1 marks an anomaly")


def as_flags(flags: ArrayLike, length: int) -> Booleans:
    """A row that was not judged is not flagged."""
    column = _column("flags", flags, length)
    return _binary("flags", np.where(np.isnan(column), 0, column), "compare scores with a threshold first")


def labels_and_scores(labels: ArrayLike, scores: ArrayLike) -> tuple[Booleans, Floats]:
    truth = as_labels(labels)
    column = _column("scores", scores, len(truth))
    if truth.all() or not truth.any():
        raise InputError(f"a ranking needs labels of both kinds, and {truth.sum():,} of {len(truth):,} are 1")
    if (unjudged := np.isnan(column)).all():
        raise InputError("every score is NaN")
    return truth, np.where(unjudged, -np.inf, column)


def check_rows(name: str, value: object) -> None:
    if not (isinstance(value, Integral) and int(value) >= 0):
        raise SettingError(f"{name} must be a whole number of rows from 0; got {value!r}")


def runs(marked: Booleans) -> tuple[Integers, Integers]:
    """The first and the last row of each run of marked rows."""
    starts, stops = run_bounds(marked).T
    return starts, stops - 1


def within_reach(marked: Booleans, reach: int) -> Booleans:
    """Whether each row is at most `reach` rows from a marked one."""
    reach = min(reach, len(marked))
    counts = np.pad(marked, (reach + 1, reach)).cumsum()
    return np.asarray(counts[2 * reach + 1 :] > counts[: len(marked)])
