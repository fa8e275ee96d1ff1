"""One look at a whole table: a throwaway forest's scores, and the rows that are anomalous."""

from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.analysis.options import FEWEST_ROWS, Criteria
from anomaly.analysis.rows import find_rows
from anomaly.detectors.isolation_forest import IsolationForest
from anomaly.errors import InputError
from anomaly.stats.arrays import Floats, Integers
from anomaly.tables.panel import as_numbers

NO_NUMBERS = "No numeric rows found in file"


class BatchResult(NamedTuple):
    numbers: pl.DataFrame
    """The columns that were judged."""
    decisions: Floats
    """The forest's decision value for each row; negative is strange."""
    flagged: Integers


def score_table(table: pl.DataFrame, margin: float | None = None) -> BatchResult:
    """With `margin`, flag decisions at or below minus that. Otherwise flag what `rows` does, if there are enough."""
    numbers = pl.DataFrame([column.cast(pl.Float64) for column in table if _holds_numbers(column)])
    if numbers.is_empty():
        raise InputError(NO_NUMBERS)
    rows = as_numbers(numbers.get_columns())
    decisions = IsolationForest().fit(rows).decision_function(rows)
    if margin is not None:
        return BatchResult(numbers, decisions, np.flatnonzero(decisions <= -margin))
    if np.count_nonzero(~np.isnan(rows).all(axis=1)) < FEWEST_ROWS:
        return BatchResult(numbers, decisions, np.empty(0, np.int64))
    return BatchResult(
        numbers, decisions, np.sort(find_rows(numbers, Criteria(), value=numbers.columns).flagged_rows())
    )


def _holds_numbers(column: pl.Series) -> bool:
    is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return is_number and column.cast(pl.Float64).is_not_nan().any()
