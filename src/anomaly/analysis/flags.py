"""Which rows are flagged, and why in words."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.analysis.calibration import Calibration
from anomaly.analysis.deviations import Deviations
from anomaly.analysis.options import Criteria
from anomaly.stats.arrays import Floats, Integers

_MOST_REASONS = 3
_SHARE_OF_WORST = 0.6


class JudgedColumn(NamedTuple):
    name: str
    values: Floats
    """For a categorical column, how many rows share each row's category."""
    judged: Deviations
    categories: pl.Series | None = None


def verdict_columns(
    columns: list[JudgedColumn], calibration: Calibration, edges: Integers, criteria: Criteria
) -> pl.DataFrame:
    """`surprisal`, `probability`, `anomaly` and `reason`. `direction` and `min_deviation` only take flags away."""
    criteria.check_columns([column.name for column in columns])
    probability = calibration.probability
    rows = np.flatnonzero(probability < np.repeat(calibration.alpha, np.diff(edges)))
    deviations = np.array([column.judged.deviation[rows] for column in columns]).T
    critical = calibration.critical[edges.searchsorted(rows, "right") - 1]
    worst = np.fmax.reduce(deviations, axis=1)
    # Where no column is past the line alone, it is the combination that is unusual.
    speaks = deviations >= np.where(worst >= critical, critical, _SHARE_OF_WORST * worst)[:, None]
    for at, column in enumerate(columns):
        if column.categories is None:
            speaks[:, at] &= criteria.admits(column.name, column.values[rows] - column.judged.expected[rows])
    kept = speaks.any(axis=1)
    ranking = np.argsort(np.where(speaks, -deviations, np.inf)[kept], axis=1, kind="stable")[:, :_MOST_REASONS]
    reasons = [
        _sentence([columns[at] for at in ranked[:count]], row, count)
        for row, ranked, count in zip(
            rows[kept].tolist(), ranking.tolist(), speaks[kept].sum(axis=1).tolist(), strict=True
        )
    ]
    anomaly = np.zeros(len(probability), np.bool_)
    anomaly[rows[kept]] = True
    table = pl.DataFrame({"surprisal": calibration.surprisal, "probability": probability}, nan_to_null=True)
    return table.with_columns(
        anomaly=pl.when(pl.col("probability").is_not_null()).then(pl.Series(anomaly)),
        reason=pl.repeat(None, len(table), dtype=pl.String, eager=True).scatter(
            rows[kept], pl.Series(reasons, dtype=pl.String)
        ),
    )


def number_text(value: float, beside: float) -> str:
    """`value` with just enough digits to show a difference of `beside`."""
    if not 1e-4 <= max(abs(value), abs(beside)) < 1e15:
        return f"{value:.4g}"
    size = max(min(abs(beside), abs(value)), abs(beside) / 100) or abs(value)
    text = f"{value:,.{min(max(2 - math.floor(math.log10(size)), 0), 12)}f}"
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return "0" if text == "-0" else text


def _sentence(columns: list[JudgedColumn], row: int, count: int) -> str:
    more = [f"and {count - len(columns)} more"] if count > len(columns) else []
    return "; ".join([*(_clause(column, row) for column in columns), *more])


def _clause(column: JudgedColumn, row: int) -> str:
    value, expected = float(column.values[row]), float(column.judged.expected[row])
    if column.categories is not None:
        company = "as in no other row" if value == 1 else f"as in only {value:,.0f} rows"
        return f"{column.name} is {column.categories[row]}, {company}"
    gap = value - expected
    side = "above" if gap > 0 else "below" if gap < 0 else "at"
    return f"{column.name} is {number_text(value, gap)}, {side} the expected {number_text(expected, gap)}"
