"""The `gpd` tail: one maximum-likelihood generalised Pareto fit to the top tenth of the scores."""

import numpy as np

from anomaly.stats.arrays import Floats

TAIL_SHARE = 0.1
_EXCESSES_AT_ONCE = 1000


class ParetoTail:
    """No probability exceeds 0.1, and a score beyond a bounded fit's end point gets 0."""

    def __init__(self, scores: Floats) -> None:
        largest = np.finfo(float).max / 4
        bounded = np.clip(scores, -largest, largest)
        self.threshold = float(np.quantile(bounded, 1 - TAIL_SHARE, method="median_unbiased"))
        self._excesses = bounded[np.isfinite(scores) & (bounded > self.threshold)] - self.threshold
        self.scale, self.shape = _fit(self._excesses) if len(self._excesses) else (np.nan, np.nan)

    def probabilities(self, scores: Floats) -> Floats:
        if not len(self._excesses):
            return np.ones(len(scores))
        with np.errstate(divide="ignore", over="ignore"):
            scaled = np.maximum(scores - self.threshold, 0) / self.scale
            log_survival = -np.log1p(np.maximum(self.shape * scaled, -1)) / self.shape
        return TAIL_SHARE * np.exp(log_survival)

    def critical(self, alpha: float) -> float:
        """The score whose probability is `alpha`; NaN if there is no fit."""
        with np.errstate(over="ignore"):
            growth = np.expm1(-self.shape * np.log(min(alpha / TAIL_SHARE, 1.0))) / self.shape
        return self.threshold + self.scale * float(growth)


def _fit(excesses: Floats) -> tuple[float, float]:
    """Scale and shape. Given their ratio the best shape is a mean, so only the ratio is searched.

    The likelihood has no upper bound for shapes under -1, so the search stops there.
    """
    largest = float(excesses.max())
    relative = excesses / largest
    # The ratio is expm1(position) / largest, which covers its whole range of -1 / largest to infinity.
    positions = np.linspace(-30.0, 30.0 - np.log(max(relative.min(), 1e-280)), 400)
    pieces = np.array_split(relative, len(relative) // _EXCESSES_AT_ONCE + 1)
    for _ in range(10):
        ratios = np.expm1(np.where(positions == 0, 1e-12, positions))
        shapes = np.sum([np.log1p(ratios[:, None] * piece).sum(axis=1) for piece in pieces], axis=0) / len(relative)
        costs = np.where(shapes >= -1, np.log(shapes / ratios) + shapes, np.inf)
        best = int(costs.argmin())
        positions = np.linspace(positions[max(best - 1, 0)], positions[min(best + 1, len(costs) - 1)], 17)
    return float(shapes[best] / ratios[best] * largest), float(shapes[best])
