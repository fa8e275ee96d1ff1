"""Which values broke their forecast, and did many break at once?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.analysis import progress
from anomaly.analysis.assembly import BAND_COLUMNS, VERDICT_COLUMNS, Arrangement, panel_findings
from anomaly.analysis.calibration import Calibration, per_series
from anomaly.analysis.findings import Findings
from anomaly.analysis.flags import flag_reasons, verdict_columns
from anomaly.analysis.options import FEWEST_ROWS, Criteria, Direction, Distance, check_choice, check_count
from anomaly.analysis.watch_judging import watch_column
from anomaly.analysis.watch_periods import Since, find_moments, newest_periods, rows_since
from anomaly.analysis.watch_result import WatchResult
from anomaly.errors import InputError
from anomaly.stats.error_tail import FEWEST_ERRORS
from anomaly.stats.past.forecasts import Plan
from anomaly.stats.tails import TailName
from anomaly.tables.frames import load
from anomaly.tables.options import ReadOptions
from anomaly.tables.panel import Panel, as_panel
from anomaly.tables.whole import whole
from anomaly.threads import one_crew

_ALPHA, _MIN_HISTORY = 0.001, 36


@one_crew()
def watch(
    data: Any,
    *,
    time: str | None = None,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    method: str = "auto",
    alpha: float | None = _ALPHA,
    tail: TailName = "auto",
    period: int | str | Sequence[int | str] | None = None,
    direction: Direction = "both",
    min_deviation: Distance = 0.0,
    timezone: str | None = None,
    min_history: int = _MIN_HISTORY,
    refit_every: int | None = None,
    since: Since | None = None,
    read: ReadOptions | None = None,
) -> WatchResult:
    """Judge each value by a forecast from its own past, and each period by how many series broke in it.

    No result depends on a later value. The options that are not listed here are those of `times`.

    Args:
        method: "auto" or "ets", which are the same: exponential smoothing, its form chosen by AICc.
        tail: "auto" corrects the forecasts' spread from earlier errors; "assumed" is the plain z-test.
        period: The seasons; 0 for none. When left out, those that the step suggests, such as 12 for months.
        min_history: How many values a series needs, after its leading zeros, before the next is judged.
        refit_every: The periods between fits. By default 1 for months and quarters. For other data it is 1, or
            12 with a season of over 12 steps, and then 96 after a series' first 1,000 periods.
        since: Judge only from this time on. "last" is the newest period, and "last 3" the newest three.

    Example:
        >>> y = np.random.default_rng(1).normal(size=60)
        >>> y[45] += 12
        >>> watch(y).table["anomaly"].arg_true().to_list()
        [45]
    """
    criteria = Criteria(_ALPHA if alpha is None else alpha, tail, direction, min_deviation)
    check_choice("method", method, ("auto", "ets"))
    check_count("min_history", min_history, FEWEST_ROWS)
    check_count("refit_every", refit_every, 1)
    read = read or ReadOptions()
    progress.report("reading", 0.0)
    loaded = load(data, read)
    progress.report("finding the series", 0.1)
    panel = _by_calendar(loaded.table, period, time=time, value=value, by=by, timezone=timezone)
    plan = Plan(panel.calendar_periods, int(min_history or _MIN_HISTORY), refit_every, robust=tail != "assumed")
    every_row, moments = np.ones(len(panel.order), np.bool_), find_moments(panel, timezone)
    unlimited = cache(lambda: _find(panel, plan, criteria, every_row))
    if since is None:
        findings = unlimited()
    else:
        wanted = rows_since(panel, moments, since, timezone, read)
        # Only the z-test can do without the earlier errors.
        findings = _only(_find(panel, plan, criteria, wanted) if tail == "assumed" else unlimited(), wanted, since)
    return WatchResult(findings, loaded, unlimited, moments, rows_are_input=not panel.unpivoted)


def _by_calendar(table: pl.DataFrame, period: Any, **roles: Any) -> Panel:
    panel = as_panel(table, period=period, seasonal=period is not None, **roles)
    if period is not None:
        return panel
    # Periods found in the values shape the grid, and would let a later value change an earlier result.
    panel = as_panel(table, period=panel.calendar_periods, **roles)
    notes = [note.replace(", as given.", ", by the calendar.") for note in panel.notes]
    return replace(panel, notes=[note.replace("used, as asked.", "used; --period gives one.") for note in notes])


def _find(panel: Panel, plan: Plan, criteria: Criteria, wanted: NDArray[np.bool_]) -> Findings:
    n_series, n_columns = len(panel.edges) - 1, len(panel.values)
    rows = Arrangement(panel.order, panel.series, n_series)
    alphas = criteria.alphas(np.diff(rows.edges))
    column_alpha = -math.expm1(math.log1p(-alphas[0]) / n_columns)
    columns = []
    for at in range(n_columns):
        progress.report(f"forecasting {panel.values[at]}", 0.2 + 0.7 * at / n_columns)
        columns.append(watch_column(panel, at, rows, wanted, plan, criteria.tail, column_alpha))
    history = np.max([per_series(np.fmax, column.history, rows.edges, 0) for column in columns], axis=0)
    with np.errstate(divide="ignore"):
        probability = -np.expm1(n_columns * np.log1p(-np.fmin.reduce([column.probability for column in columns])))
    surprisal = np.fmax.reduce([column.surprisal for column in columns])
    calibration = Calibration(surprisal, probability, alphas, critical=np.ones(n_series))
    reasons = flag_reasons([column.judged for column in columns], calibration, rows.edges, criteria)
    verdicts = verdict_columns(calibration, reasons)
    bands = [
        (rows.restored(mid), rows.restored(low), rows.restored(high))
        for mid, low, high in (one.band for one in columns)
    ]
    notes = whole().noted(lambda parts: _series_notes(parts, plan, n_columns), history.astype(np.int64))
    if criteria.tail in ("gpd", "empirical"):
        notes.append(f"The {criteria.tail} tail then needs {FEWEST_ERRORS} errors before its first verdict.")
    verdicts = rows.restored_table(verdicts)
    return panel_findings("watch", panel, bands, verdicts, method="ets", tail=criteria.tail, alpha=alphas, notes=notes)


def _series_notes(histories: Sequence[NDArray[np.int64]], plan: Plan, n_columns: int) -> list[str]:
    history = np.concatenate(histories)
    notes = [_note_young_series(history, plan.min_history)]
    if len(history) == 1 and n_columns > 2:
        notes.append("The value columns are judged together; a test across series needs a long table, with keys.")
    return notes


def _note_young_series(history: NDArray[np.int64], needed: int) -> str:
    """Raises if no series at all is old enough."""
    young = np.count_nonzero(history <= needed)
    if young == len(history):
        raise InputError(
            f"too few values: a series is watched once it has {needed:,}, after its leading zeros, and the longest "
            f"has {history.max():,} in all; see --min-history and --by"
        )
    watched = f"A series is watched once it has {needed:,} values, after its leading zeros"
    return f"{watched}; {young:,} had none to judge." if young else f"{watched}."


def _since_note(since: Since) -> str:
    if (count := newest_periods(since)) is None:
        return f"Only the rows from {since} on are judged."
    return "Only the newest period is judged." if count == 1 else f"Only the newest {count:,} periods are judged."


def _only(findings: Findings, wanted: NDArray[np.bool_], since: Since) -> Findings:
    """With no verdict for the rows, in series order, that are not `wanted`."""
    kept = np.zeros(len(findings.series), np.bool_)
    kept[findings.order] = wanted
    results = [name for name in (*BAND_COLUMNS, *VERDICT_COLUMNS) if name in findings.table.columns]
    table = findings.table.with_columns(pl.when(pl.Series(kept)).then(pl.col(name)).alias(name) for name in results)
    blank = np.where(kept, 1.0, np.nan)
    bands = {name: (blank * mid, blank * low, blank * high) for name, (mid, low, high) in findings.bands.items()}
    some, none = _since_note(since), f"No row is as late as {since}."
    notes = whole().noted(lambda parts: [some if any(parts) else none], bool(wanted.any()))
    return replace(findings, table=table, bands=bands, notes=findings.notes + notes)
