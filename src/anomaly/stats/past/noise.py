"""The noise at a new level, which need not be that of the history that was moved there."""

import numpy as np

from anomaly.stats.arrays import Floats

# In standard errors, the gap between errors and deviations that is no chance.
_CLEAR = 2.0
# A deviation from n errors is taken to err by 1 + this / n times what it claims.
_OPTIMISM = 3.0
_SPIKE = 4.0


class NewNoise:
    """Starts from the `errors` of a move, and the deviations `sd` that it gives them."""

    def __init__(self, errors: Floats, sd: Floats) -> None:
        self._unit = sd.mean()
        self._errors, self._sd = errors / self._unit, sd / self._unit
        self._first_ratio = max(np.sqrt((self._errors**2).sum() / (self._sd**2).sum()), 1.0)

    def corrected(self, errors: Floats, sd: Floats) -> Floats:
        """The next deviations, each scaled to the errors before it where those clearly call for that."""
        known, largest = len(self._errors), _SPIKE * self._first_ratio * sd
        self._errors = np.r_[self._errors, np.minimum(np.abs(errors), largest) / self._unit]
        self._sd = np.r_[self._sd, sd / self._unit]
        seen = ~np.isnan(self._errors)
        with np.errstate(all="ignore"):
            count, found, claimed = (
                np.cumsum(np.where(seen, each, 0.0) ** 2)[known - 1 : -1] for each in (1.0, self._errors, self._sd)
            )
            ratio = np.sqrt(found / claimed)
            clear = np.isfinite(ratio) & (np.abs(np.log(ratio)) * np.sqrt(2 * count) > _CLEAR)
            return np.where(clear, sd * ratio * (1 + _OPTIMISM / count), sd)
