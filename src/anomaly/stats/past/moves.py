"""How a series got to a new level: by an amount or by a factor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.box_cox import Scale
from anomaly.stats.past.noise import NewNoise

# In deviations: the mean misfit of a clean shift, and a slope that is no chance.
_MISFIT, _CLEAR_SLOPE = 2.0, 3.0
_RAMP_SHARE, _LEAST_NOISE, _FEWEST = 0.4, 1e-3, 3


class Move(NamedTuple):
    """The `factor` and what is `added` each do it alone, in the data's own units."""

    factor: float
    added: float
    by_factor: bool
    """Whether that is the likelier way."""
    noise: NewNoise

    def applied(self, history: Floats, closed: NDArray[np.bool_], scale: Scale) -> Floats:
        """A `closed` slot holds a share of the level, so it is multiplied. A large fall would take it below 0."""
        amounts, multiplied = scale.straightened(history), self.by_factor | (closed & np.isfinite(self.factor))
        return scale.bent(np.where(multiplied, self.factor, 1.0) * amounts + np.where(multiplied, 0.0, self.added))


def find_move(values: Floats, old: Floats, sd: Floats, before: Floats, scale: Scale) -> Move | None:
    """What takes the `old` forecasts to the `values`, if one move does. `before` is the history until then."""
    last = before[-len(values) :]
    if len(last) < len(values) or len(seen := np.flatnonzero(~np.isnan(values - old - last))) < _FEWEST:
        return None
    values, old, sd, last = values[seen], old[seen], sd[seen], last[seen]
    if 2 * abs((last - old).mean()) > abs(shift := (values - old).mean()):  # the forecast moved, and not the series
        return None
    amounts, usual = scale.straightened(values), scale.straightened(old)
    with np.errstate(all="ignore"):
        added, factor = (amounts - usual).mean(), amounts.sum() / usual.sum()
        moved, above = (
            scale.bent(np.array([one + added, one * factor])) for one in (usual, scale.straightened(old + sd))
        )
        # Each way changes the noise differently, which is all that tells them apart where the season is slight.
        errors, noise = values - moved, np.maximum(np.abs(above - moved), _LEAST_NOISE * sd)
        costs = ((errors / noise) ** 2 + 2 * np.log(noise)).sum(axis=1)
        misfits = errors / np.maximum(noise, sd)
        fits = (misfits**2).mean(axis=1) <= _MISFIT**2
    best = int(np.where(fits, costs, np.inf).argmin())
    if not fits[best] or _is_ramp(errors[best], misfits[best], seen, shift):
        return None
    return Move(factor, added, best == 1, NewNoise(errors[best], noise[best]))


def _is_ramp(errors: Floats, misfits: Floats, places: Integers, shift: float) -> bool:
    """Whether the `errors` have a clear slope that adds much to the `shift`. A move would hide it from the models."""
    ticks = places - places.mean()
    growth = errors @ ticks / (ticks @ ticks) * np.ptp(places) * np.sign(shift)
    return bool(abs(misfits @ ticks) > _CLEAR_SLOPE * np.linalg.norm(ticks) and growth > _RAMP_SHARE * abs(shift))
