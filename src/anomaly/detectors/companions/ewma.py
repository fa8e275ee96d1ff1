"""The exponentially weighted moving average chart."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.companions.baseline import BASELINE_CELLS, ControlChart, judge_and_learn
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.settings import positive

_AVERAGE = BASELINE_CELLS
_MOST_CARRIED = 4.0  # deviations: a spike is judged in full, but does not linger in the average


class EwmaResult(NamedTuple):
    score: Floats  # the moving average in its own standard errors; positive above the baseline
    alarm: NDArray[np.bool_]


class Ewma(ControlChart):
    """Alarms while the moving average of a feature is far from its baseline (Roberts, 1959).

    Args:
        smoothing: The weight of the newest value, in (0, 1]. Less finds smaller shifts; 1 gives plain z-scores.
        threshold: The size of score above which it alarms.
        warm_up: Values in the first baseline, which score NaN, and in each batch that is learned later.
        memory: About how many values the baseline remembers.

    Example:
        >>> chart = Ewma()
        >>> bool(chart.update(np.random.default_rng(0).normal(size=500)).alarm.any())
        False
        >>> chart.update([3, 3, 3, 3, 3]).alarm[-1].tolist()
        [True]
    """

    _KIND = "Ewma"
    _RULES: ClassVar = {"smoothing": positive(1), **ControlChart._RULES}

    def __init__(self, smoothing: float = 0.1, threshold: float = 4.0, warm_up: int = 100, memory: int = 2000) -> None:
        self.smoothing = smoothing
        self.threshold = threshold
        self.warm_up = warm_up
        self.memory = memory

    def update(self, X: Any) -> EwmaResult:
        """Judge each row, then learn it. Results are [n, d]; a first 1-D input is one column."""
        return self._update(_run, EwmaResult, X)

    def _cells(self) -> int:
        return _AVERAGE + 1


@kernel
def _run(settings: Floats, memory: Floats, rows: Floats, scores: Floats, alarms: NDArray[np.bool_]) -> None:
    memory = borrowed(memory)
    smoothing, threshold, batch, remembered = settings[0], settings[1], settings[2], settings[3]
    error = math.sqrt(smoothing / (2 - smoothing))
    for row in range(len(rows)):
        for feature in range(len(memory)):
            cells = memory[feature]
            z = judge_and_learn(cells, rows[row, feature], batch, remembered)
            kept = (1 - smoothing) * cells[_AVERAGE]
            scores[row, feature] = score = (kept + smoothing * z) / error
            alarms[row, feature] = abs(score) > threshold
            if not math.isnan(z):
                cells[_AVERAGE] = kept + smoothing * min(max(z, -_MOST_CARRIED), _MOST_CARRIED)
