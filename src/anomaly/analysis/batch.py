"""One look at a whole table: a throwaway forest's scores, and the rows that are anomalous."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.analysis.rows import unusual_rows
from anomaly.analysis.rows_columns import by_row, numbers_of
from anomaly.detectors.isolation_forest import IsolationForest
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
    kinds = [column for column in table if column.dtype.is_numeric() or column.dtype == pl.Boolean]
    held = [(column, values) for column in kinds if not np.isnan(values := numbers_of(column)).all()]
    if not held:
        raise InputError(NO_NUMBERS)
    columns = [column if column.dtype == pl.Float64 else column.cast(pl.Float64) for column, _ in held]

    def decisions(chosen: Integers | slice) -> Floats:
        rows = by_row([values for _, values in held])
        return IsolationForest().fit(rows).decision_function(rows[chosen]) if len(rows[chosen]) else np.empty(0)

    if margin is None:
        return BatchResult(pl.DataFrame(columns), decisions, unusual_rows(columns))
    every = decisions(slice(None))
    return BatchResult(pl.DataFrame(columns), every.__getitem__, np.flatnonzero(every <= -margin))
