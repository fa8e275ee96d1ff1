"""The methods of `times` on series that are already regular, with no table around them."""

import numpy as np

from anomaly.analysis.judging import Grid, Rows, judge
from anomaly.analysis.options import Criteria
from anomaly.analysis.times_methods.fit import MethodOptions


def judge_grid(values, edges, method, *, periods=(), options=None, tail="auto"):
    """The probability of each row of `values`, whose series lie end to end."""
    edges = np.asarray(edges, np.int64)
    columns = np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64)
    grid = Grid(columns.T, [str(at) for at in range(len(columns))], edges, periods)
    rows = Rows(columns, np.arange(len(values)), edges)
    return judge(method, grid, options or MethodOptions(), rows, Criteria(tail=tail)).calibration.probability
