"""One look at a whole table: a throwaway forest's scores, and the rows that are anomalous."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.analysis.rows import unusual_rows
from anomaly.analysis.rows_columns import by_row, numbers_of
from anomaly.detectors.isolation.forest import IsolationForest
from anomaly.errors import InputError
from anomaly.stats.arrays import Floats, Integers

NO_NUMBERS = "No numeric rows found in file"


class BatchResult(NamedTuple):
    numbers: pl.DataFrame
    """The columns that were judged."""
    decisions: Callable[[Integers | slice], Floats]
    """The forest's decision value for each of those rows; negative is strange."""
    flagged: Integers


def score_table(table: pl.DataFrame, margin: float | None = None) -> BatchResult:
    """With `margin`, flag decisions at or below minus that. Otherwise flag what `rows` does, if there are enough."""
    cast = [_as_doubles(column) for column in table if column.dtype.is_numeric() or column.dtype == pl.Boolean]
    if not (columns := [column for column in cast if not np.isnan(column.to_numpy()).all()]):
        raise InputError(NO_NUMBERS)

    def decisions(chosen: Integers | slice) -> Floats:
        if isinstance(chosen, np.ndarray) and not len(chosen):
            return np.empty(0)
        rows = by_row([numbers_of(column) for column in columns])
        return IsolationForest().fit(rows).decision_function(rows[chosen])

    if margin is None:
        return BatchResult(pl.DataFrame(columns), decisions, unusual_rows(columns))
    every = decisions(slice(None))
    return BatchResult(pl.DataFrame(columns), every.__getitem__, np.flatnonzero(every <= -margin))


def _as_doubles(column: pl.Series) -> pl.Series:
    """In one piece, which NumPy then reads in place."""
    return (column if column.dtype == pl.Float64 else column.cast(pl.Float64)).rechunk()
