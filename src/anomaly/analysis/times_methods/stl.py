"""The `stl` method: a value is expected at trend plus season, give or take the Qn of its series' remainders."""

import numpy as np

from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.stats.scales import qn
from anomaly.stats.stl import decompose


def fit(series: Series, options: MethodOptions) -> Fit:
    parts = decompose(series.values, series.periods, edges=series.edges, robust=options.robust, screen=True)
    scales = qn(parts.remainder, series.edges)
    return Fit(parts.trend + parts.season, np.repeat(scales, np.diff(series.edges)))
