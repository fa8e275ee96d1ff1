"""The methods of `times`, and one of them run over every value column."""

from importlib import import_module
from typing import NamedTuple

import numpy as np

from anomaly.analysis.calibration import calibrate_series
from anomaly.analysis.deviations import LARGEST_VALUE, Deviations, standardise
from anomaly.analysis.options import Criteria
from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.tails import TailName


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


def judge_column(
    method: str, series: Series, options: MethodOptions, values: Floats, slots: Integers | slice, edges: Integers
) -> Deviations:
    """Fit `series`, then judge the rows: `values`, which lie at `slots` on its grid and are parted by `edges`."""
    bounded = series._replace(values=np.clip(series.values, -LARGEST_VALUE, LARGEST_VALUE))
    fit: Fit = import_module(f"anomaly.analysis.times_methods.{method}").fit(bounded, options)
    values = np.clip(values, -LARGEST_VALUE, LARGEST_VALUE)
    judged = standardise(values, fit.expected[slots], fit.scale[slots], edges)
    if fit.deviation is None:
        return judged
    return judged._replace(deviation=np.where(np.isnan(judged.deviation), np.nan, fit.deviation[slots]))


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
    columns = [
        judge_column(method, Series(column, edges, periods), options, column, slice(None), edges)
        for column in np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64)
    ]
    criteria, pooled = Criteria(tail=tail), METHODS[method].pooled
    return calibrate_series(largest_deviation(columns), edges, criteria, n_columns=len(columns), pooled=pooled)[1]
