"""The `auto` tail for a stream: fitted to earlier scores, and asked about new ones."""

import math

import numpy as np

from anomaly.stats.arrays import Floats
from anomaly.stats.pareto_mixture import NODES, TINY, fit_tails

_PRECEDENTS = 3
_FAR, _NEARLY = 4.5, 0.8
# A new score is judged by a fit that is a little stale and has not seen it.
_ALLOWANCE = 1.15


class AveragedTail:
    """The tail of `deviations`: finite scores that grow like a distance, not like its square.

    A repeated score is at least as probable as its share of the data.

    Give `resolution` for scores that have a known unit and no anomalies among them. Where they are
    mostly ties, it is then the smallest difference that means anything; and a score that three others
    have reached (or, far out, nearly reached) is at least as probable as their share.
    """

    def __init__(self, deviations: Floats, resolution: float = 0.0) -> None:
        self._ordered = np.sort(deviations)
        self._has_unit = resolution > 0
        n = len(deviations)
        self._tails = tails = fit_tails(self._ordered[None, ::-1], np.array([n]), resolution, leave_out=False)
        self._threshold, self._unit, self._size = tails.threshold.item(), tails.unit.item(), tails.size.item()
        self._tail_share = _ALLOWANCE * (self._size + 1) / (n + 1)

    def probability(self, deviation: float) -> float:
        """The chance that a new score is at least this large."""
        ordered, n = self._ordered, len(self._ordered)
        if deviation <= self._threshold:
            return min(1.0, _ALLOWANCE * (n - int(ordered.searchsorted(deviation)) + 1) / (n + 1))
        node = math.log1p((deviation - self._threshold) / self._unit)
        fitted = self._tail_share * math.exp(np.interp(node, NODES, self._tails.log_survival[0]))
        if self._has_unit:
            precedents = n - int(ordered.searchsorted(min(deviation, max(_FAR, _NEARLY * deviation))))
            precedents = precedents if precedents >= _PRECEDENTS else 0
        else:
            precedents = int(ordered.searchsorted(deviation, "right") - ordered.searchsorted(deviation))
        return min(1.0, max(fitted, precedents / n, TINY))

    def critical(self, alpha: float) -> float:
        """The score beyond which a new score's probability is under `alpha`."""
        n = len(self._ordered)
        if alpha >= self._tail_share:
            allowed = math.ceil(alpha * (n + 1) / _ALLOWANCE - 1)
            return float(self._ordered[n - min(max(allowed, self._size + 1), n)])
        fitted = float(self._tails.score_at(np.array([alpha / self._tail_share]))[0])
        precedents = max(_PRECEDENTS, math.ceil(alpha * n))
        if not self._has_unit or precedents > n:
            return fitted
        reached = float(self._ordered[-precedents])
        return max(fitted, reached / _NEARLY if reached >= _FAR else reached)
