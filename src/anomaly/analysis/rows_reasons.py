"""The verdicts of `rows`, with reasons that name the columns of a broken relation."""

import numpy as np
import polars as pl

from anomaly.analysis.calibration import Calibration
from anomaly.analysis.flags import JudgedColumn, flag_reasons, number_text, verdict_columns
from anomaly.analysis.options import Criteria
from anomaly.analysis.rows_auto import discounted
from anomaly.analysis.rows_columns import Columns
from anomaly.analysis.rows_group import Breach
from anomaly.stats.arrays import Integers


def row_verdicts(
    columns: Columns, breaches: list[Breach], calibration: Calibration, edges: Integers, criteria: Criteria
) -> pl.DataFrame:
    """A relation is the reason where it is odder than any one value, and no value would be flagged by itself."""
    own = flag_reasons(columns.each, calibration, edges, criteria)
    if not breaches:
        return verdict_columns(calibration, own)
    rows = np.concatenate([breach.rows for breach in breaches])
    starts = np.cumsum([0] + [len(breach.rows) for breach in breaches])
    places = np.flatnonzero(calibration.flags(edges)[rows])
    rows, deviations = rows[places], np.concatenate([breach.deviation for breach in breaches])[places]
    worst = np.fmax.reduce(columns.signed[:, rows])
    groups = edges.searchsorted(rows, "right") - 1
    alone = discounted(worst, len(columns.each), np.minimum(np.diff(edges), criteria.baseline or edges[-1])[groups])
    reasons: dict[int, str | None] = {}
    odder = np.flatnonzero((deviations > worst) & (alone < calibration.critical[groups]))
    for at in odder[np.argsort(-deviations[odder], kind="stable")].tolist():
        if reasons.get(row := int(rows[at])) is None:
            which = starts.searchsorted(places[at], "right") - 1
            reasons[row] = _clause(columns.each, breaches[which], places[at] - starts[which], criteria)
    return verdict_columns(calibration, own | reasons)


def _clause(columns: list[JudgedColumn], breach: Breach, at: int, criteria: Criteria) -> str | None:
    """None if `direction` or `min_deviation` rules it out."""
    row, target = int(breach.rows[at]), columns[breach.target]
    given = " and ".join(_statement(columns[other], row) for other in breach.given)
    if target.categories is not None:
        company = "in no other row" if breach.expected[at] == 1 else f"in only {breach.expected[at]:,.0f} rows"
        return f"{_statement(target, row)} while {given}, as {company}"
    value = float(target.values[row])
    expected = float(target.judged.expected[row] + target.judged.scale[row] * breach.expected[at])
    if not criteria.admits(target.name, gap := value - expected):
        return None
    side = "above" if gap > 0 else "below"
    return f"{target.name} is {number_text(value, gap)}, {side} the {number_text(expected, gap)} expected when {given}"


def _statement(column: JudgedColumn, row: int) -> str:
    if column.categories is not None:
        return f"{column.name} is {column.categories[row]}"
    return f"{column.name} is {number_text(float(column.values[row]), float(column.judged.scale[row]))}"
