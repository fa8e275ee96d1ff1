"""A machine that is switched on now and then. A fit follows its longer runs, so the brief ones look like spikes."""

import numpy as np

from anomaly.detectors.hampel import NORMAL_MAD
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of
from anomaly.stats.runs import run_bounds

FEWEST_RUNS, _FEWEST_FOLLOWED, _SHORTEST_FOLLOWED = 8, 4, 3
_NEAR, _MOST_BETWEEN = 1 / 3, 0.25  # of the way between the states; of the rows that are on
_BESIDE = 5


def at_runs(values: Floats, expected: Floats, far: Integers) -> tuple[Integers, Floats]:
    """The rows in and beside its runs, and their deviations among the values that it has while on.

    None unless the `far` rows mostly go between its rest and a higher state that it also stays in. A fall is an outage.
    """
    rest, none = median_of(values), (np.empty(0, np.int64), np.empty(0))
    with np.errstate(over="ignore", invalid="ignore"):
        away = values[far] - rest
        if not (step := median_of(away[np.abs(away) > np.abs(expected[far] - rest)])) > 0:
            return none
        state, missed = (values - rest) / step, np.abs((values - expected) / step) > _NEAR
    on, off = np.abs(state - 1) < _NEAR, np.abs(state) < _NEAR
    runs = np.count_nonzero(np.diff(far[on[far] & missed[far]]) > _BESIDE) + 1
    followed = np.count_nonzero(np.diff(run_bounds(on & ~missed)) >= _SHORTEST_FOLLOWED)
    between = np.count_nonzero((state > _NEAR) & ~on) > _MOST_BETWEEN * np.count_nonzero(on)
    if runs < FEWEST_RUNS or followed < _FEWEST_FOLLOWED or between:
        return none
    beside = np.convolve(on, np.ones(2 * _BESIDE + 1), "same") > 0  # so a run that is left out stays a fault
    rows, middle = np.flatnonzero(on | off & beside), np.median(state[on])
    spread = max(float(np.median(np.abs(state[on] - middle))) / NORMAL_MAD, 1e-9)
    return rows, on[rows] * np.abs(state[rows] - middle) / spread
