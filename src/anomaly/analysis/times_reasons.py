"""The verdicts of `times`, with reasons that say what kind of change a row is part of."""

import numpy as np
import polars as pl

from anomaly.analysis.deviations import unbounded
from anomaly.analysis.flags import JudgedColumn, flag_reasons, number_text, verdict_columns
from anomaly.analysis.judging import Judgement
from anomaly.analysis.options import Criteria
from anomaly.analysis.stretch import Stretch
from anomaly.stats.arrays import Integers

_MOST_CHANGES = 3
_COMPANY = "the values around this one are unlike the rest of the series"
_PHRASES = {
    "missed": "{name} misses a scheduled run: it stays at about {now}, where {usual} was due",
    "stuck": "{name} stays at about {now} for far longer than usual, and does not switch to {usual}",
    "brief": "{name} switches from about {usual} back to {now} far sooner than usual",
    "frozen": "{name} is frozen at {now}",
    "relation": "{name} breaks its usual relation to the other columns: it reaches {now} where they imply {usual}",
    "reshaped": "{name} takes a shape unlike the rest of the series",
    "noisier": "{name} becomes noisier: its variance rises",
    "quieter": "{name} becomes quieter: its variance falls",
    "level": "{name} shifts {way} to a level of about {now}, from the usual {usual}",
    "shape": "{name} takes a shape unlike the rest of the series",
}


def times_verdicts(
    columns: list[JudgedColumn], judgement: Judgement, edges: Integers, criteria: Criteria
) -> pl.DataFrame:
    """A change is told first, and then any value that is out of the ordinary by itself."""
    calibration, by_company = judgement.calibration, judgement.by_company
    own = flag_reasons(columns, calibration, edges, criteria, by_company)
    if not judgement.spans and not by_company.any():
        return verdict_columns(calibration, own)
    flagged = calibration.flags(edges)
    told: dict[int, list[str]] = {}
    for _, rows, stretch in sorted(judgement.spans, key=lambda span: -span.stretch.change.strength):
        name = columns[stretch.column].name
        stretch = stretch._replace(now=unbounded(float(stretch.now)), usual=unbounded(float(stretch.usual)))
        clauses = [_clause(name, stretch)] if criteria.admits(name, stretch.now - stretch.usual) else []
        for row in (rows.start + np.flatnonzero(flagged[rows])).tolist():
            told.setdefault(row, []).extend(clauses)
            # Beside a step, a value is out of line with neighbours that are on the other side of it.
            if by_company[row] or (stretch.change.kind == "level" and len(columns) == 1):
                own.pop(row, None)
    reasons = {row: _COMPANY if row in own else None for row in np.flatnonzero(by_company).tolist()}
    for row, clauses in told.items():
        reasons[row] = "; ".join(clauses[:_MOST_CHANGES] + ([own[row]] if row in own else [])) or None
    return verdict_columns(calibration, own | reasons)


def _clause(name: str, stretch: Stretch) -> str:
    gap = stretch.now - stretch.usual
    return _PHRASES[stretch.change.kind].format(
        name=f"the growth of {name}" if stretch.counted else name,
        now=number_text(stretch.now, gap),
        usual=number_text(stretch.usual, gap),
        way="up" if gap > 0 else "down",
    )
