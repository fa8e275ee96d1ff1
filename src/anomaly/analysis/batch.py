"""One look at a whole table: a throwaway forest's scores, and the rows that are anomalous."""

from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.detectors.isolation_forest import IsolationForest
from anomaly.errors import InputError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.batch_tails import calibrate

NO_NUMBERS = "No numeric rows found in file"
_ALPHA = 0.001
_LEAST_DISTANCE_SPREAD = 0.5
_LEAST_FOREST_SPREAD = 0.04


class BatchResult(NamedTuple):
    numbers: pl.DataFrame
    """The columns that were judged."""
    decisions: Floats
    """The forest's decision value for each row; negative is strange."""
    flagged: Integers


def score_table(table: pl.DataFrame, margin: float | None = None) -> BatchResult:
    """With `margin`, flag decisions at or below minus that. Otherwise flag by calibrated probability."""
    numbers = pl.DataFrame([column.cast(pl.Float64) for column in table if _holds_numbers(column)])
    if numbers.is_empty():
        raise InputError(NO_NUMBERS)
    rows = numbers.to_numpy(order="c")
    if len(infinite := np.argwhere(np.isinf(rows))):
        raise InputError(f"data row {infinite[0, 0] + 1} has an infinite value in {numbers.columns[infinite[0, 1]]!r}")
    decisions = IsolationForest().fit(rows).decision_function(rows)
    if margin is not None:
        return BatchResult(numbers, decisions, np.flatnonzero(decisions <= -margin))
    distances = np.zeros(len(rows))
    for column in rows.T:
        distances = np.fmax(distances, _distances(column))
    combined = np.maximum(
        _standardised(distances, 0.9, _LEAST_DISTANCE_SPREAD),
        _standardised(np.maximum(-decisions, 0.0), 0.98, _LEAST_FOREST_SPREAD),
    )
    probabilities = calibrate(combined, np.array([0, len(rows)]), np.ones(1), resolution=0.35).probabilities
    return BatchResult(numbers, decisions, np.flatnonzero(probabilities < min(_ALPHA, 1 / len(rows))))


def _holds_numbers(column: pl.Series) -> bool:
    is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return is_number and column.cast(pl.Float64).is_not_nan().any()


def _distances(column: Floats) -> Floats:
    """Distances from the median. A column that is mostly one value goes by its usual step from that."""
    middle = float(np.nanquantile(column, 0.5, method="lower"))
    gaps = np.abs(column / 2 - middle / 2)
    steps = gaps[gaps > 0]
    scale = float(np.nanquantile(gaps, 0.9, method="lower")) / 1.645
    if scale == 0:
        steps_are_usual = len(steps) > min(5, np.count_nonzero(gaps == 0) / 5)
        scale = float(np.quantile(steps, 0.5, method="lower")) if steps_are_usual else 1e-3 * abs(middle) or 1e-6
    return np.minimum(gaps, 1e30 * scale) / scale


def _standardised(scores: Floats, level: float, least_spread: float) -> Floats:
    centre, high = np.quantile(scores, [0.5, level], method="lower").tolist()
    return np.asarray((scores - centre) / max(high - centre, least_spread))
