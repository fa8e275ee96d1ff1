"""The two-sided cumulative sum chart."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.companions.baseline import BASELINE_CELLS, ControlChart, judge_and_learn
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.settings import positive

_RISE, _FALL = BASELINE_CELLS, BASELINE_CELLS + 1


class CusumResult(NamedTuple):
    score: Floats  # the larger of the two sums, in deviations; negative if that is the sum of falls
    alarm: NDArray[np.bool_]


class Cusum(ControlChart):
    """Adds up how far a feature strays above its baseline, and below it (Page, 1954). An alarm clears both sums.

    Args:
        slack: What each value may stray for free, in deviations: half of the shift to be found soonest.
        threshold: The sum above which it alarms, in deviations.
        warm_up: Values in the first baseline, which score NaN, and in each batch that is learned later.
        memory: About how many values the baseline remembers.

    Example:
        >>> values = np.random.default_rng(0).normal(size=600)
        >>> values[500:] -= 2
        >>> found = Cusum().update(values)
        >>> first = found.alarm.argmax()
        >>> bool(500 < first < 510), bool(found.score[first, 0] < 0)
        (True, True)
    """

    _KIND = "Cusum"
    _RULES: ClassVar = {"slack": positive(1e6), **ControlChart._RULES}

    def __init__(self, slack: float = 0.5, threshold: float = 10.0, warm_up: int = 100, memory: int = 2000) -> None:
        self.slack = slack
        self.threshold = threshold
        self.warm_up = warm_up
        self.memory = memory

    def update(self, X: Any) -> CusumResult:
        """Judge each row, then learn it. Results are [n, d]; a first 1-D input is one column."""
        return self._update(_run, CusumResult, X)

    def _cells(self) -> int:
        return _FALL + 1


@kernel
def _run(settings: Floats, memory: Floats, rows: Floats, scores: Floats, alarms: NDArray[np.bool_]) -> None:
    memory = borrowed(memory)
    slack, threshold, batch, remembered = settings[0], settings[1], settings[2], settings[3]
    for row in range(len(rows)):
        for feature in range(len(memory)):
            cells = memory[feature]
            z = judge_and_learn(cells, rows[row, feature], batch, remembered)
            if math.isnan(z):
                scores[row, feature], alarms[row, feature] = math.nan, False
                continue
            rise, fall = max(cells[_RISE] + z - slack, 0.0), max(cells[_FALL] - z - slack, 0.0)
            scores[row, feature] = rise if rise >= fall else -fall
            alarms[row, feature] = alarm = max(rise, fall) > threshold
            cells[_RISE], cells[_FALL] = (0.0, 0.0) if alarm else (rise, fall)
