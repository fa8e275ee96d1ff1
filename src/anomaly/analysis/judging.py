"""The methods of `times`, and one of them run over every value column."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.calibration import Calibration, above_passed, calibrate_series
from anomaly.analysis.deviations import LARGEST_VALUE, Deviations, standardise
from anomaly.analysis.options import Criteria
from anomaly.analysis.ranking import Span, backed, beside_frozen, ranked, routine_flips, spans_of
from anomaly.analysis.small_counts import as_common_as_seen
from anomaly.analysis.stretches import Survey
from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.tails import TailName
from anomaly.tables.whole import whole


class Method(NamedTuple):
    """Its `fit` is in the module of its name."""

    options: tuple[str, ...] = ()
    """The fields of `MethodOptions` that it reads."""
    pooled: bool = False
    """Whether one tail serves all series."""
    by_distance: bool = True
    """False if it gives its own `Fit.deviation`, of which no distribution can be assumed."""


METHODS = {
    "auto": Method(),
    "hampel": Method(("window",)),
    "stl": Method(("robust",), pooled=True),
    "spectral": Method(),
    "cut_forest": Method(("window",), by_distance=False),
}
_NO_OPTIONS = MethodOptions()


class Rows(NamedTuple):
    """The rows to judge, by series and then by time."""

    values: list[Floats]
    """For each column."""
    slots: Integers
    """Their places on the grid."""
    edges: Integers


class Judgement(NamedTuple):
    columns: list[Deviations]
    calibration: Calibration
    spans: list[Span]
    """The changes that were found."""
    by_company: NDArray[np.bool_]
    """The rows that are flagged for the stretch that they lie in, and not for their own values."""


def judge(method: str, grid: Iterable[Series], options: MethodOptions, rows: Rows, criteria: Criteria) -> Judgement:
    """Fit each column of the `grid`, and then judge the rows."""
    fit: Callable[[Series, MethodOptions], Fit] = import_module(f"anomaly.analysis.times_methods.{method}").fit
    columns, survey, pooled = [], None, METHODS[method].pooled
    for series, values in zip(grid, rows.values, strict=True):
        fitting = partial(_fit_clipped, fit, series, options)
        fitted = whole().remembered(fitting) if pooled else fitting()
        columns.append(_judge_rows(fitted, np.clip(values, -LARGEST_VALUE, LARGEST_VALUE), rows))
        if fitted.adjusted is not None:
            survey = survey or Survey(series.edges, _baseline_slots(series.edges, rows, criteria), series.periods)
            survey.add(fitted.adjusted)
    deviations = largest_deviation(columns)
    points = calibrate_series(deviations, rows.edges, criteria, n_columns=len(columns), pooled=pooled)
    if survey is None:
        return Judgement(columns, points, [], np.zeros(len(deviations), np.bool_))
    if len(columns) == 1 and criteria.tail == "auto":
        points = as_common_as_seen(rows.values[0], columns[0], points, rows.edges, criteria.baseline)
    strangeness = survey.strangeness()[rows.slots]
    spans = backed(spans_of(survey.stretches(), rows.slots, points, rows.edges), strangeness, rows.edges)
    routine = routine_flips(rows.values, [column.deviation for column in columns], points, rows.edges)
    routine |= beside_frozen(spans, deviations, points, rows.edges)
    surprisal, probability = ranked(points, strangeness, spans, routine, rows.edges)
    alphas = np.repeat(points.alpha, np.diff(rows.edges))
    critical = np.fmax(points.critical, above_passed(deviations, probability >= alphas, rows.edges))
    by_company = (probability < alphas) & (points.probability >= alphas)
    return Judgement(columns, Calibration(surprisal, probability, points.alpha, critical), spans, by_company)


def _fit_clipped(fit: Callable[[Series, MethodOptions], Fit], series: Series, options: MethodOptions) -> Fit:
    return fit(series._replace(values=np.clip(series.values, -LARGEST_VALUE, LARGEST_VALUE)), options)


def _judge_rows(fit: Fit, values: Floats, rows: Rows) -> Deviations:
    judged = standardise(values, fit.expected[rows.slots], fit.scale[rows.slots], rows.edges)
    if fit.deviation is None:
        return judged
    return judged._replace(deviation=np.where(np.isnan(judged.deviation), np.nan, fit.deviation[rows.slots]))


def _baseline_slots(grid_edges: Integers, rows: Rows, criteria: Criteria) -> Integers:
    """For each series, how many slots its baseline covers."""
    counts = np.minimum(np.diff(rows.edges), min(criteria.baseline or 0, len(rows.slots)))
    covered, some = np.zeros(len(counts), np.int64), counts > 0
    covered[some] = rows.slots[(rows.edges[:-1] + counts - 1)[some]] + 1 - grid_edges[:-1][some]
    return covered


def largest_deviation(columns: list[Deviations]) -> Floats:
    largest = columns[0].deviation
    for column in columns[1:]:
        largest = np.fmax(largest, column.deviation)
    return largest


def judge_grid(
    values: Floats,
    edges: Integers,
    method: str,
    *,
    periods: tuple[int, ...] = (),
    options: MethodOptions = _NO_OPTIONS,
    tail: TailName = "auto",
) -> Floats:
    """The probability of each row of `values`, whose series are already regular and lie end to end."""
    edges = np.asarray(edges, np.int64)
    columns = list(np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64))
    grid, rows = (Series(column, edges, periods) for column in columns), Rows(columns, np.arange(len(values)), edges)
    return judge(method, grid, options, rows, Criteria(tail=tail)).calibration.probability
