"""Spikes that are the brief runs of a machine that keeps no schedule."""

import numpy as np

from anomaly.analysis.calibration import Calibration, by_row
from anomaly.analysis.deviations import Deviations
from anomaly.analysis.options import Criteria
from anomaly.detectors.habits.switching import FEWEST_RUNS, at_runs
from anomaly.stats.arrays import Floats, Integers

_FAR_SURPRISAL, _TRIED_A_CYCLE = 19.0, 2.0  # the first is of six deviations
_ORDINARY = 2.0  # deviations


def widen_at_runs(
    values: Floats, columns: Deviations, points: Calibration, edges: Integers, cycles: tuple[int, ...]
) -> bool:
    """In place, at each run: the scale grows until the run is ordinary. Says whether there were any.

    Runs are sought among the rows that `points` would flag, and the farthest two or so of each cycle.
    """
    flagged = points.probability < by_row(Criteria().alphas(np.diff(edges)), edges)
    rows = np.flatnonzero(flagged | (points.surprisal > _FAR_SURPRISAL))
    rows = rows[flagged[rows] | (points.probability[rows] < _TRIED_A_CYCLE / min(cycles, default=np.inf))]
    bounds, widened = rows.searchsorted(edges), False
    for series in np.flatnonzero(np.diff(bounds) >= FEWEST_RUNS).tolist():
        tried, first = rows[bounds[series] : bounds[series + 1]], edges[series]
        deviations = columns.deviation[:, tried]
        far = deviations >= np.fmax.reduce(deviations).min()
        for column in np.flatnonzero(far.sum(axis=1) >= FEWEST_RUNS).tolist():
            whole = column, slice(first, edges[series + 1])
            running, deviations_there = at_runs(values[whole], columns.expected[whole], tried[far[column]] - first)
            factors = columns.deviation[column, first + running] / np.maximum(deviations_there, _ORDINARY)
            columns.widen((column, first + running), np.fmax(factors, 1.0))
            widened |= bool((factors > 1).any())
    return widened
