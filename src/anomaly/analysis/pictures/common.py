"""What the pictures of every question need: names of series, time axes, and the strangest rows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.analysis.findings import Findings
from anomaly.stats.arrays import Floats, Integers
from anomaly.tables.timeline import read_clock

MOST_TARGETS = 50
_LAST_YEAR = 9999


class TimeAxis(NamedTuple):
    title: str
    times: NDArray[Any] | None = None
    instants: NDArray[Any] | None = None


def time_axis(column: pl.Series) -> TimeAxis:
    name, clock = column.name, read_clock(column, None)
    if column.dtype in (pl.Duration, pl.Time):
        return TimeAxis(f"{name} (seconds)", clock.elapsed / 1e6)
    # Years and counters read best as they are, but Unix times as dates.
    if column.dtype.is_numeric() and not (clock.dated and (column.drop_nans() > _LAST_YEAR).any()):
        return TimeAxis(name, floats(column))
    zone = "UTC" if column.dtype.is_numeric() else getattr(column.dtype, "time_zone", None)
    return TimeAxis(f"{name} ({zone})" if zone else name, clock.local.astype("M8[us]"), clock.elapsed.astype("M8[us]"))


class Verdicts(NamedTuple):
    """By row. NaN and False where it was not judged."""

    flags: NDArray[np.bool_]
    probabilities: Floats
    surprisals: Floats

    def of(self, rows: Any) -> "Verdicts":
        return Verdicts(self.flags[rows], self.probabilities[rows], self.surprisals[rows])


def verdicts_of(findings: Findings) -> Verdicts:
    return Verdicts(findings.flags, floats(findings.table["probability"]), floats(findings.table["surprisal"]))


def strangest(verdicts: Verdicts, rows: Integers, count: int) -> Integers:
    """Places in `rows` of the `count` most surprising that were judged, in order, flagged ones first."""
    flags, probabilities, surprisals = verdicts.of(rows)
    places = np.flatnonzero(probabilities >= 0)
    if 0 < count < len(places):  # only those that may be among them are sorted
        bar = np.partition(probabilities[places], count - 1)[count - 1]
        places = np.flatnonzero(flags | (probabilities <= bar))
    return places[np.lexsort([-surprisals[places], probabilities[places], ~flags[places]])[:count]]


def key_text(findings: Findings, row: int) -> str:
    """The name of the series that `row` belongs to."""
    return ", ".join(key_part(name, findings.table[name][int(row)]) for name in findings.by)


def key_part(name: str, cell: object) -> str:
    return cell if isinstance(cell, str) and cell else f"{name} {'missing' if cell in (None, '') else cell}"


def reasons_of(findings: Findings, rows: Integers) -> list[str]:
    return [reason or "" for reason in findings.table["reason"][rows].to_list()] if len(rows) else []


def floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64, strict=False).to_numpy()
