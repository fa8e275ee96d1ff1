"""The mean and deviation that a control chart judges against, learned a batch at a time.

A batch that is unlike the baseline is left out, so a spike or a burst teaches nothing. A second one in a row
replaces the baseline, so a lasting change is the new normal within two or three batches, however large it is.
"""

import math
from typing import ClassVar

from anomaly.detectors.companions.monitor import LONGEST, Monitor, add_to_moments, are_counts, squarable, standard_score
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.settings import positive, whole

MEAN, DEVIATION, _BATCHES, _DOUBT, _FILLED, _BATCH_MEAN, _BATCH_SQUARES, BASELINE_CELLS = range(8)
_FAR_MEAN = 0.5  # in deviations
_FAR_RATIO = 3.0  # between deviations
_FLAT_DOUBT = 0.25  # rare events leave flat batches too, so it takes eight to show that the data is constant


class ControlChart(Monitor):
    """A monitor whose memory starts with a baseline."""

    _RULES: ClassVar = {"threshold": positive(1e6), "warm_up": whole(10, LONGEST)}
    warm_up: int
    memory: int

    def _check_settings(self) -> None:
        super()._check_settings()
        whole(self.warm_up, 10**12).check("memory", self.memory)

    def _is_sound(self, memory: Floats) -> bool:
        sizes = memory[:, [DEVIATION, _BATCHES, _DOUBT, _BATCH_SQUARES]]
        return are_counts(memory[:, _FILLED], self.warm_up - 1) and bool((sizes >= 0).all())


@inlined
def judge_and_learn(cells: Floats, value: float, batch: float, memory: float) -> float:
    """The standard score of `value` against the baseline so far; NaN if it is missing, or in the first batch."""
    if math.isnan(value):
        return math.nan
    value = squarable(value)
    score = standard_score(value - cells[MEAN], cells[DEVIATION]) if cells[_BATCHES] else math.nan
    add_to_moments(cells, _FILLED, value)
    if cells[_FILLED] >= batch:
        _close_batch(cells, memory / batch)
    return score


@kernel
def _close_batch(cells: Floats, most_batches: float) -> None:
    mean, deviation = cells[_BATCH_MEAN], math.sqrt(cells[_BATCH_SQUARES] / (cells[_FILLED] - 1))
    cells[_FILLED] = cells[_BATCH_MEAN] = cells[_BATCH_SQUARES] = 0.0
    gap, usual = mean - cells[MEAN], cells[DEVIATION]
    unlike = abs(gap) > _FAR_MEAN * usual or deviation > _FAR_RATIO * usual or 0 < deviation < usual / _FAR_RATIO
    if unlike:
        cells[_DOUBT] = math.floor(cells[_DOUBT]) + 1
    else:
        cells[_DOUBT] = cells[_DOUBT] + _FLAT_DOUBT if deviation == 0 < usual else 0.0
    if not cells[_BATCHES] or cells[_DOUBT] >= 2:
        cells[MEAN], cells[DEVIATION], cells[_BATCHES], cells[_DOUBT] = mean, deviation, 1.0, 0.0
    elif not unlike:
        cells[_BATCHES] = min(cells[_BATCHES] + 1, most_batches)
        weight = 1 / cells[_BATCHES]
        cells[MEAN] += weight * gap
        cells[DEVIATION] = math.sqrt((1 - weight) * usual**2 + weight * deviation**2)
