"""Which rows are flagged, and why in words."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.analysis.calibration import Calibration
from anomaly.analysis.deviations import Deviations
from anomaly.analysis.options import Criteria
from anomaly.stats.arrays import Floats, Integers

_MOST_REASONS = 3
_SHARE_OF_WORST = 0.6
_FORMATS = [f",.{digits}f" for digits in range(13)]


class JudgedColumn(NamedTuple):
    name: str
    values: Floats
    """For a categorical column, how many rows share each row's category."""
    judged: Deviations
    categories: pl.Series | None = None


def flag_reasons(
    columns: list[JudgedColumn],
    calibration: Calibration,
    edges: Integers,
    criteria: Criteria,
    unsaid: NDArray[np.bool_] | None = None,
) -> dict[int, str]:
    """By flagged row. `direction` and `min_deviation` only take flags away.

    The reasons of the `unsaid` rows are left empty, for a caller that has others.
    """
    criteria.check_columns([column.name for column in columns])
    if not len(rows := calibration.flags(edges).nonzero()[0]):
        return {}
    deviations = np.array([column.judged.deviation[rows] for column in columns])
    critical, worst = calibration.critical[edges.searchsorted(rows, "right") - 1], np.fmax.reduce(deviations)
    # Where no column is past the line alone, it is the combination that is unusual.
    speaks = deviations >= np.where(worst >= critical, critical, _SHARE_OF_WORST * worst)
    for at, column in enumerate(() if criteria.admits_all else columns):
        if column.categories is None:
            with np.errstate(over="ignore"):
                speaks[at] &= criteria.admits(column.name, column.values[rows] - column.judged.expected[rows])
    kept = speaks.any(axis=0)
    ranking = np.where(speaks, -deviations, np.inf).T[kept].argsort(kind="stable")[:, :_MOST_REASONS]
    rows, counts, reasons = rows[kept], speaks.sum(axis=0)[kept], []
    counts = counts if unsaid is None else counts * ~unsaid[rows]
    for row, count, chosen in zip(rows.tolist(), counts.tolist(), ranking.tolist(), strict=True):
        reason = "; ".join([_clause(columns[at], row) for at in chosen[:count]])
        reasons.append(f"{reason}; and {count - _MOST_REASONS} more" if count > _MOST_REASONS else reason)
    return dict(zip(rows.tolist(), reasons, strict=True))


def verdict_columns(calibration: Calibration, reasons: Mapping[int, str | None]) -> pl.DataFrame:
    """`surprisal`, `probability`, `anomaly` and `reason`. The rows that have a reason are the flagged ones."""
    probability, given = calibration.probability, {row: text for row, text in reasons.items() if text is not None}
    rows, flags = np.fromiter(given, np.uint32, len(given)), np.zeros(len(probability), np.bool_)
    flags[rows] = True
    surprisals = pl.Series("surprisal", calibration.surprisal, nan_to_null=True)
    probabilities, anomaly = pl.Series("probability", probability, nan_to_null=True), pl.Series("anomaly", flags)
    if probabilities.has_nulls():
        anomaly.scatter(np.flatnonzero(np.isnan(probability)), None)
    texts = pl.Series("reason", [None], pl.String).new_from_index(0, len(flags))
    if given:
        texts.scatter(pl.Series(rows), pl.Series(list(given.values()), dtype=pl.String))
    return pl.DataFrame([surprisals, probabilities, anomaly, texts])


def number_text(value: float, beside: float) -> str:
    """`value` with just enough digits to show a difference of `beside`."""
    magnitude, gap = abs(value), abs(beside)
    if not 1e-4 <= (gap if gap > magnitude else magnitude) < 1e15:
        return f"{value:.4g}"
    size = gap if 0 < gap < magnitude else max(magnitude, gap / 100)
    digits = 2 - math.floor(math.log10(size))
    text = format(value, _FORMATS[min(digits, 12)]).rstrip("0").rstrip(".") if digits > 0 else f"{value:,.0f}"
    return "0" if text == "-0" else text


def _clause(column: JudgedColumn, row: int) -> str:
    value, expected = column.values.item(row), column.judged.expected.item(row)
    if column.categories is not None:
        company = "as in no other row" if value == 1 else f"as in only {value:,.0f} rows"
        return f"{column.name} is {column.categories[row]}, {company}"
    gap = value - expected
    side = "above" if gap > 0 else "below" if gap < 0 else "at"
    return f"{column.name} is {number_text(value, gap)}, {side} the expected {number_text(expected, gap)}"
