"""Which times in a history are unusual?"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from anomaly.analysis import progress
from anomaly.analysis.assembly import Arrangement, note_short_series, panel_findings
from anomaly.analysis.calibration import normal_reach
from anomaly.analysis.findings import Findings
from anomaly.analysis.judging import METHODS, Grid, Rows
from anomaly.analysis.options import Criteria, Direction, Distance, check_choice, check_count
from anomaly.analysis.result import Result
from anomaly.analysis.short_weeks import note_unknown_week, short_weeks
from anomaly.analysis.times_methods.fit import MethodOptions
from anomaly.analysis.times_parts import judge_and_explain
from anomaly.errors import SettingError
from anomaly.stats.arrays import Integers
from anomaly.stats.tails import TailName
from anomaly.tables.frames import load
from anomaly.tables.options import ReadOptions
from anomaly.tables.panel import Panel, as_panel
from anomaly.tables.whole import whole
from anomaly.threads import one_crew


@one_crew()
def times(
    data: Any,
    *,
    time: str | None = None,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    method: str = "auto",
    alpha: float | None = None,
    tail: TailName = "auto",
    period: int | str | Sequence[int | str] | None = None,
    direction: Direction = "both",
    min_deviation: Distance = 0.0,
    timezone: str | None = None,
    baseline: int | None = None,
    window: int | None = None,
    robust: bool = False,
    read: ReadOptions | None = None,
) -> Result:
    """Find the unusual times in one series or many.

    Args:
        data: A path, a pandas, Polars or Arrow table, a Series or an array.
        time, value, by: The time column, the columns to judge together, and the columns that tell series
            apart. Each is inferred when left out; with no time column, row order is time.
        method: "auto", "hampel" (with `window`, a half-width), "stl" (with `robust`), "spectral" or
            "cut_forest" (with `window`, the length of a stretch).
        alpha: The share of ordinary rows to flag. By default the smaller of 0.001 and 1 / rows in the series.
        tail: How surprisals become probabilities; see `tail_probabilities`.
        period: The seasons, in steps or as text such as "day"; 0 for none. Inferred when left out.
        direction, min_deviation: A flag needs a value on this side of the expected one, and this far from it.
            Each may be a mapping from column to value, with "*" for the other columns.
        timezone: The zone whose clock the seasons follow. When left out, the data shows any summer time.
        baseline: The first this many rows of each series are mostly normal, and alone calibrate it.
        read: How to read a file, where that cannot be inferred.

    Example:
        >>> import numpy as np
        >>> y = np.random.default_rng(1).normal(size=200)
        >>> y[120] += 12
        >>> times(y).table["anomaly"].arg_true().to_list()
        [120]
    """
    criteria, options = Criteria(alpha, tail, direction, min_deviation, baseline), MethodOptions(window, robust)
    _check_method(method, options)
    if tail == "assumed" and not METHODS[method].by_distance:
        raise SettingError(f"method {method} assumes no distribution, so tail cannot be assumed")
    progress.report("reading", 0.0)
    loaded = load(data, read or ReadOptions())
    progress.report("finding the series", 0.2)
    seasonal = METHODS[method].seasonal
    panel = as_panel(
        loaded.table,
        time=time,
        value=value,
        by=by,
        period=period,
        timezone=timezone,
        seasonal=seasonal,
        summer_time=seasonal and timezone is None,
    )
    return Result(_find(panel, method, options, criteria), loaded, rows_are_input=not panel.unpivoted)


def _check_method(method: str, options: MethodOptions) -> None:
    check_choice("method", method, METHODS)
    check_count("window", options.window, 1)
    for name, default in MethodOptions._field_defaults.items():
        if getattr(options, name) != default and name not in METHODS[method].options:
            owners = " or ".join(other for other, known in METHODS.items() if name in known.options)
            raise SettingError(f"{name} is an option of method {owners}, not of {method}")


def _find(panel: Panel, method: str, options: MethodOptions, criteria: Criteria) -> Findings:
    criteria.check_columns(panel.values)
    known = METHODS[method]
    rows = Arrangement(panel.order, panel.series, len(panel.edges) - 1)
    slots = rows.arranged(panel.slot)
    values = np.ascontiguousarray(rows.arranged(panel.numbers).T)
    signed = whole().agreed(lambda parts: reduce(np.logical_or, parts), (values < 0).any(axis=1))
    grid = Grid(panel.grid, panel.values, panel.edges, panel.periods, panel.calendar_periods, short_weeks(panel))
    placed = Rows(values, slots, rows.edges, _at_clock_changes(panel.zone_offsets, rows, slots))
    columns, calibration, verdicts = judge_and_explain(method, grid, options, placed, criteria)
    notes = note_short_series(calibration, rows.edges, bool(panel.by))
    reach = calibration.critical if known.by_distance else normal_reach(calibration.alpha, len(values))
    verdicts = rows.restored_table(verdicts)
    bands = rows.bands(columns, signed, reach, calibration)
    notes += note_unknown_week(panel, verdicts["anomaly"])
    return panel_findings(
        "times", panel, bands, verdicts, method=method, tail=criteria.tail, alpha=calibration.alpha, notes=notes
    )


def _at_clock_changes(offsets: Integers | None, rows: Arrangement, slots: Integers) -> Integers:
    """The first row after a skipped hour; and a repeated hour's rows, whose two passes alternate, with the next."""
    if offsets is None:
        return np.empty(0, np.int64)
    changes = np.setdiff1d(np.diff(rows.arranged(offsets), prepend=0).nonzero()[0], rows.edges)
    repeats = changes[slots[changes] == slots[changes - 1]]
    return np.union1d(changes, np.r_[repeats - 1, np.setdiff1d(repeats + 1, rows.edges)])
