"""The methods of `times`, and one of them run over every value column."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis import progress
from anomaly.analysis.calibration import Calibration, above_unflagged, calibrate_series
from anomaly.analysis.deviations import Deviations, bounded, standardise
from anomaly.analysis.jumpy_columns import widen_jumpy_columns
from anomaly.analysis.machine_runs import widen_at_runs
from anomaly.analysis.options import Criteria
from anomaly.analysis.ranking import Span, backed, beside_frozen, ranked, routine_flips, spans_of
from anomaly.analysis.routines import Routines
from anomaly.analysis.short_weeks import Weeks
from anomaly.analysis.skewed_noise import with_longer_tail
from anomaly.analysis.small_counts import as_common_as_seen
from anomaly.analysis.stretches import Survey
from anomaly.analysis.times_methods.fit import Adjusted, Fit, MethodOptions, Series, end_to_end
from anomaly.detectors.changes.lone_jumps import is_of_jumps
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.batches import batches
from anomaly.tables.whole import whole
from anomaly.threads import in_threads, side_by_side


class Method(NamedTuple):
    """Its `fit` is in the module of its name."""

    options: tuple[str, ...] = ()
    """The fields of `MethodOptions` that it reads."""
    pooled: bool = False
    """Whether one tail serves all series."""
    by_distance: bool = True
    """False if it gives its own `Fit.deviation`, of which no distribution can be assumed."""
    seasonal: bool = True
    """Whether it reads `Series.periods`."""


METHODS = {
    "auto": Method(),
    "hampel": Method(("window",), seasonal=False),
    "stl": Method(("robust",), pooled=True),
    "spectral": Method(),
    "cut_forest": Method(("window",), by_distance=False),
}
_CELLS_IN_HAND, _CELLS_AT_ONCE = 1 << 20, 1 << 17
_ROWS_FOR_THREADS = 20_000
_ROOM = 1.001


class Grid(NamedTuple):
    """Many series end to end on a regular grid, as in `Series`."""

    values: Floats
    """[slots, columns]."""
    names: Sequence[str]
    edges: Integers
    periods: tuple[int, ...]
    calendar_periods: tuple[int, ...] = ()
    weeks: Weeks | None = None


class Rows(NamedTuple):
    """The rows to judge, by series and then by time."""

    values: Floats
    """[columns, rows]."""
    slots: Integers
    """Their places on the grid."""
    edges: Integers
    at_clock_change: Integers = np.empty(0, np.int64)
    """The rows whose distance on the grid from the one before may not be the time that passed."""


class Judgement(NamedTuple):
    columns: Deviations
    """[columns, rows]."""
    calibration: Calibration
    spans: list[Span]
    """The changes that were found."""
    by_company: NDArray[np.bool_]
    """The rows that are flagged for the stretch that they lie in, and not for their own values."""


def judge(method: str, grid: Grid, options: MethodOptions, rows: Rows, criteria: Criteria) -> Judgement:
    """Fit each column of the `grid`, and then judge the rows. Short columns are fitted together, like more series."""
    fit: Callable[[Series, MethodOptions], Fit] = import_module(f"anomaly.analysis.times_methods.{method}").fit
    columns = Deviations(*np.empty((3, *rows.values.shape)))
    survey, pooled, (n_slots, width) = None, METHODS[method].pooled, grid.values.shape
    fitting = partial(_fit_in_batches, fit, options)
    together = max(_CELLS_IN_HAND // max(n_slots, 1), 1)
    for first in range(0, width, together):
        progress.report(f"judging {grid.names[first]}", 0.3 + 0.6 * first / width)
        count = min(together, width - first)
        edges, held = end_to_end(grid.edges, count), slice(first, first + count)
        series = Series(grid.values[:, held].T.ravel(), edges, grid.periods)
        if method == "auto":
            if survey is None:
                baselines = _baseline_slots(grid.edges, rows, criteria)
                survey = Survey(Routines(grid.edges, baselines, grid.periods, grid.calendar_periods, grid.weeks), width)
            fitted = survey.add(series, fitting, count)
        else:
            fitted = whole().remembered(partial(fitting, series)) if pooled else fitting(series)
        _judge_rows(fitted, rows.values[held], rows, Deviations._make(field[held].ravel() for field in columns))
        if fitted.adjusted is not None and len(rows.at_clock_change):
            _excuse_counters(fitted.adjusted.counted.reshape(count, n_slots), first, rows, columns)
        if fitted.far is not None:
            columns.deviation[held][fitted.far.reshape(count, n_slots)[:, rows.slots]] *= 0
        del fitted
    progress.report("calibrating", 0.9)
    if width > 1 and METHODS[method].by_distance and criteria.tail != "assumed":
        widen_jumpy_columns(columns, rows.edges, criteria.baseline)
    deviations = np.fmax.reduce(columns.deviation) if width > 1 else columns.deviation[0]
    if survey is None:
        points = calibrate_series(deviations, rows.edges, criteria, n_columns=width, pooled=pooled)
        return Judgement(columns, points, [], np.zeros(len(deviations), np.bool_))
    single_values = partial(_as_single_values, deviations, columns, survey, grid, rows, criteria)
    points, strangeness = side_by_side(
        single_values, lambda: survey.strangeness()[rows.slots], worthwhile=len(deviations) > _ROWS_FOR_THREADS
    )
    self_taught = criteria.tail == "auto" and not criteria.baseline
    if self_taught and widen_at_runs(rows.values, columns, points, rows.edges, grid.calendar_periods):
        np.fmax.reduce(columns.deviation, out=deviations)
        points = single_values()
    spans = backed(spans_of(survey.stretches(), rows.slots, points, rows.edges), strangeness, rows.edges)
    spans = [span for span in spans if not _made_by_clock(span, rows.at_clock_change)]
    routine = routine_flips(rows.values, columns.deviation, points, rows.edges)
    routine |= beside_frozen(spans, deviations, points, rows.edges)
    surprisal, probability = ranked(points, strangeness, spans, routine, rows.edges)
    merged = points._replace(surprisal=surprisal, probability=probability)
    flagged = merged.flags(rows.edges)
    excused = flagged | routine | np.isnan(probability)
    critical = np.fmax(points.critical, above_unflagged(deviations, excused, rows.edges))
    passed = _far_but_unflagged(spans, flagged, rows.values, columns)
    _widen_at(np.flatnonzero((routine | passed) & ~flagged), columns, critical, rows.edges)
    return Judgement(columns, merged._replace(critical=critical), spans, flagged & ~points.flags(rows.edges))


def _far_but_unflagged(
    spans: list[Span], flagged: NDArray[np.bool_], values: Floats, columns: Deviations
) -> NDArray[np.bool_]:
    """The rows of far spells that a tiny alpha lets pass. They get back their deviations, for the bands' sake."""
    passed = np.zeros(len(flagged), np.bool_)
    for _, rows, stretch in spans:
        if stretch.far and not flagged[rows].all():
            cells, passed[rows] = (stretch.column, rows.start + np.flatnonzero(~flagged[rows])), True
            with np.errstate(over="ignore"):
                columns.deviation[cells] = np.abs(values[cells] - columns.expected[cells]) / columns.scale[cells]
    return passed


def _widen_at(routine: Integers, columns: Deviations, critical: Floats, edges: Integers) -> None:
    """The bands take in these rows where they are, or a switch's flips would set the width of all."""
    series = edges.searchsorted(routine, "right") - 1
    critical[series] = reach = np.where(critical[series] > 0, critical[series], 1.0)  # a flat line's may be 0
    with np.errstate(over="ignore"):
        columns.scale[:, routine] *= np.fmax(_ROOM * columns.deviation[:, routine] / reach, 1.0)


def _as_single_values(
    deviations: Floats, columns: Deviations, survey: Survey, grid: Grid, rows: Rows, criteria: Criteria
) -> Calibration:
    """The probabilities of `auto`, before changes and strange stretches have a say."""
    calibrate = partial(calibrate_series, edges=rows.edges, criteria=criteria, n_columns=len(grid.names))
    alone, only = len(grid.names) == 1 and criteria.tail == "auto", Deviations._make(field[0] for field in columns)
    if alone:
        calibrate = partial(with_longer_tail, calibrate, rows.values[0], only, rows.edges)
    if criteria.tail == "auto" and not criteria.baseline and len(closed := _closed(survey, grid, rows)):
        # Closed hours are no sample of the noise, and would make the open ones look like a heavy tail of anomalies.
        in_open_hours = deviations.copy()
        in_open_hours[closed] = np.nan
        points = calibrate(in_open_hours)
        points.surprisal[closed], points.probability[closed] = 0.0, 1.0
    else:
        points = calibrate(deviations)
    return as_common_as_seen(rows.values[0], only, points, rows.edges, criteria.baseline) if alone else points


def _closed(survey: Survey, grid: Grid, rows: Rows) -> Integers:
    """The rows that rest at a closed slot. One that shares its time with others need not."""
    if not len(closed := survey.closed()):
        return closed
    found = np.flatnonzero(np.isin(rows.slots, closed))
    for values, usual in zip(rows.values, grid.values.T, strict=True):
        found = found[values[found] == usual[rows.slots[found]]]
    return found


def _fit_in_batches(fit: Callable[[Series, MethodOptions], Fit], options: MethodOptions, series: Series) -> Fit:
    def fit_batch(edges: Integers) -> Fit:
        values = bounded(series.values[edges[0] : edges[-1]])
        return fit(Series(values, edges - edges[0], series.periods), options)

    fits = in_threads(fit_batch, batches(series.edges, _CELLS_AT_ONCE))
    if len(fits) == 1:
        return fits[0]
    fields = zip(*((*one[:3], *(one.adjusted or ())) for one in fits), strict=True)
    expected, scale, deviation, *adjusted = in_threads(_joined, list(fields))
    return Fit(expected, scale, deviation, Adjusted(*adjusted) if adjusted else None)


def _joined(parts: Sequence[Any]) -> Any:
    return None if parts[0] is None else np.concatenate(parts)


def _judge_rows(fit: Fit, values: Floats, rows: Rows, into: Deviations) -> None:
    """For the columns that lie end to end in `fit`."""
    n_slots, cells = len(fit.expected) // len(values), values.ravel()
    in_place = len(rows.slots) == n_slots and (rows.slots[1:] > rows.slots[:-1]).all()
    places = None if in_place else (rows.slots + n_slots * np.arange(len(values))[:, None]).ravel()

    def judge_batch(edges: Integers) -> None:
        part = slice(edges[0], edges[-1])
        slots = part if places is None else places[part]
        judged = standardise(bounded(cells[part], copy=False), fit.expected[slots], fit.scale[slots], edges - edges[0])
        if fit.deviation is not None:
            np.copyto(judged.deviation, fit.deviation[slots], where=~np.isnan(judged.deviation))
        for field, found in zip(into, judged, strict=True):
            field[part] = found

    parts = batches(end_to_end(rows.edges, len(values)), _CELLS_AT_ONCE)
    in_threads(judge_batch, parts, worthwhile=len(cells) > _CELLS_IN_HAND // 2)


def _excuse_counters(counted: NDArray[np.bool_], first_column: int, rows: Rows, columns: Deviations) -> None:
    """A counter does not grow in the hour that a clock skips, and grows twice in the one that it repeats."""
    held, at = counted[:, rows.slots[rows.at_clock_change]].nonzero()
    cells = first_column + held, rows.at_clock_change[at]
    columns.expected[cells] = rows.values[cells]
    columns.deviation[cells] *= 0


def _made_by_clock(span: Span, at_clock_change: Integers) -> bool:
    """A trend jumps at a repeated hour, and a counter's odd steps at both its ends can pass for a short change."""
    change, jumps = span.stretch.change, is_of_jumps(span.stretch.change)
    if not len(at_clock_change) or not (span.stretch.counted or jumps):
        return False
    inside = int(np.diff(at_clock_change.searchsorted([span.rows.start, span.rows.stop]))[0])
    return inside >= (1 if jumps else 2) and span.rows.stop - span.rows.start <= inside + change.width


def _baseline_slots(grid_edges: Integers, rows: Rows, criteria: Criteria) -> Integers:
    """For each series, how many slots its baseline covers."""
    counts = np.minimum(np.diff(rows.edges), min(criteria.baseline or 0, len(rows.slots)))
    covered, some = np.zeros(len(counts), np.int64), counts > 0
    covered[some] = rows.slots[(rows.edges[:-1] + counts - 1)[some]] + 1 - grid_edges[:-1][some]
    return covered
