"""The `auto` tail: Pareto tails averaged over a small grid, with a place for anomalies to go.

One fitted Pareto tail is fattened by the very anomalies that it should find, and gives probability 0
beyond its end point. Here each excess is either Pareto or, rarely, an outlier of any size; and every
shape keeps some weight, so a larger score always gets a smaller probability, never 0.
"""

import math

import numpy as np

from anomaly.stats.arrays import Floats

# 1e-6 stands in for the exponential tail, so that one formula serves every shape.
_SHAPE_GRID = np.array([-0.3, -0.2, -0.1, 1e-6, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0])
_SCALE_GRID = np.linspace(-1.5, 1.5, 21)
_SHAPES = np.repeat(_SHAPE_GRID, len(_SCALE_GRID))
_SCALE_STEPS = np.tile(_SCALE_GRID, len(_SHAPE_GRID))
_LOG_PRIOR = -(_SHAPES**2) / 0.08
# Gives every shape the median of an exponential tail of scale 1.
_EQUAL_MEDIANS = math.log(2) * _SHAPES / (2**_SHAPES - 1)

_OUTLIER_WEIGHT = 0.03
_FEWEST_EXCESSES = 10
_PRECEDENTS = 3
_FAR, _NEARLY = 3.0, 0.8
_LEAST_LOG_WEIGHT = -60.0
_TINY = 1e-300
# A new score is judged by a fit that is a little stale and has not seen it.
_NEW_SCORE_ALLOWANCE = 1.15


class AveragedTail:
    """The tail of `deviations`: finite scores that grow like a distance, not like its square.

    A repeated score is at least as probable as its share of the data.

    Give `resolution` for scores that have a known unit and no anomalies among them. Where they are
    mostly ties, it is then the smallest difference that means anything; and a score that three others
    have reached (or, far out, nearly reached) is at least as probable as their share.
    """

    def __init__(self, deviations: Floats, resolution: float = 0.0) -> None:
        self._ordered = ordered = np.sort(deviations)
        self._resolution = resolution
        n = len(ordered)
        top = min(n // 2, int(5 * math.sqrt(n)))
        self._threshold = float(ordered[n - 1 - top])
        excesses = ordered[ordered.searchsorted(self._threshold, "right") :] - self._threshold
        self._tail_size = k = len(excesses)

        padding = [resolution or _smallest_step(ordered)] * (_FEWEST_EXCESSES - k)
        mostly_ties = 2 * np.count_nonzero(np.diff(ordered[n - 1 - top :]) > 1e-9) < top
        least_unit = resolution if mostly_ties else resolution / 100
        self._unit = max(float(np.median(np.append(excesses, padding))) / 0.7, least_unit, _TINY)
        self._scales = np.exp(_SCALE_STEPS * min(1.0, 5 / math.sqrt(k + 1))) * _EQUAL_MEDIANS
        self._weights = _normalised(_LOG_PRIOR + self._log_likelihoods(excesses).sum(axis=0))
        self._new_tail_share = _NEW_SCORE_ALLOWANCE * (k + 1) / (n + 1)

    def probability(self, deviation: float) -> float:
        """The chance that a new score is at least this large."""
        n = len(self._ordered)
        if deviation <= self._threshold:
            at_least = n - int(self._ordered.searchsorted(deviation))
            return min(1.0, _NEW_SCORE_ALLOWANCE * (at_least + 1) / (n + 1))
        survival = self._survival(np.array([deviation - self._threshold]))[0] @ self._weights
        if self._resolution:
            nearly = min(deviation, max(_FAR, _NEARLY * deviation))
            precedents = n - int(self._ordered.searchsorted(nearly))
            precedents = precedents if precedents >= _PRECEDENTS else 0
        else:
            precedents = int(self._copies(np.array([deviation]))[0])
        return min(1.0, max(self._new_tail_share * float(survival), precedents / n, _TINY))

    def critical(self, alpha: float) -> float:
        """The score beyond which a new score's probability is under `alpha`."""
        n = len(self._ordered)
        if alpha >= self._new_tail_share:
            allowed = math.ceil(alpha * (n + 1) / _NEW_SCORE_ALLOWANCE - 1)
            return float(self._ordered[n - min(max(allowed, self._tail_size + 1), n)])
        low, high = -30.0, 690.0
        for _ in range(9):
            log_excesses = np.linspace(low, high, 17)
            survival = self._survival(np.exp(log_excesses) * min(self._unit, 1.0)) @ self._weights
            inside = min(max(int((self._new_tail_share * survival >= alpha).sum()), 1), 16)
            low, high = log_excesses[inside - 1], log_excesses[inside]
        fitted = self._threshold + math.exp(high) * min(self._unit, 1.0)
        precedents = max(_PRECEDENTS, math.ceil(alpha * n))
        if not self._resolution or precedents > n:
            return fitted
        reached = float(self._ordered[-precedents])
        return max(fitted, reached / _NEARLY if reached >= _FAR else reached)

    def own_probabilities(self, deviations: Floats) -> Floats:
        """Probabilities of the scores that were fitted, each judged by a tail that leaves it out."""
        n, k = len(self._ordered), self._tail_size
        rank = self._ordered.searchsorted(deviations)
        ranked = np.arange(n, 0, -1) / n
        if k:
            top = self._ordered[n - k :]
            log_likelihoods = self._log_likelihoods(top - self._threshold)
            weights = _normalised(_LOG_PRIOR + log_likelihoods.sum(axis=0) - log_likelihoods)
            survival = np.minimum.accumulate((self._survival(top - self._threshold) * weights).sum(axis=1))
            copies = self._copies(top)
            ranked[n - k :] = np.maximum(k / n * survival, np.where(copies > 1, copies / n, _TINY))
        return ranked[rank]

    def _copies(self, deviations: Floats) -> Floats:
        ordered = self._ordered
        return (ordered.searchsorted(deviations, "right") - ordered.searchsorted(deviations)).astype(float)

    def _in_units(self, excesses: Floats) -> Floats:
        return np.asarray(np.minimum(excesses, min(self._unit * 1e250, 1e308))[:, None] / self._unit)

    def _growth(self, excesses: Floats) -> Floats:
        """1 + shape x excess / scale, for each excess and grid cell; tiny beyond a cell's end point."""
        return np.asarray(np.maximum(1 + self._in_units(excesses) * (_SHAPES / self._scales), _TINY))

    def _survival(self, excesses: Floats) -> Floats:
        return _exp(np.log(self._growth(excesses)) / -_SHAPES)

    def _log_likelihoods(self, excesses: Floats) -> Floats:
        pareto = _exp(np.log(self._growth(excesses)) * (-1 - 1 / _SHAPES)) / self._scales
        outlier = _OUTLIER_WEIGHT / max(self._tail_size, 1) / (self._in_units(excesses) + 1)
        return np.asarray(np.log(pareto + outlier))


def _exp(logs: Floats) -> Floats:
    # Denormal results are slow, and too small to matter.
    return np.exp(np.maximum(logs, -640.0))


def _normalised(log_weights: Floats) -> Floats:
    weights: Floats = np.exp(np.maximum(log_weights - log_weights.max(axis=-1, keepdims=True), _LEAST_LOG_WEIGHT))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def _smallest_step(ordered: Floats) -> float:
    steps = np.diff(ordered)
    return float(steps[steps > 0].min()) if steps.any() else 1.0
