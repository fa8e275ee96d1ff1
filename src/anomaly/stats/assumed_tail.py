"""The `assumed` tail: the mass that a SciPy distribution puts where its density is at most as high."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from anomaly.errors import SettingError
from anomaly.stats.arrays import Floats

_OUTER_LEVELS = np.concatenate([np.geomspace(1e-300, 1e-12, 60), np.geomspace(2e-12, 1e-3, 60)])
_LEVELS = np.concatenate([_OUTER_LEVELS, np.linspace(2e-3, 0.5, 250)])
_MOST_OUTCOMES = 2_000_000
_ROUNDING = 1e-11


class AssumedTail:
    """Works for frozen distributions and for SciPy's newer random variables, with any number of modes."""

    def __init__(self, distribution: Any) -> None:
        if distribution is None:
            raise SettingError('tail="assumed" needs distribution=, a frozen SciPy distribution')
        self._below = _method(distribution, "cdf")
        self._above = _method(distribution, "sf", "ccdf")
        self._quantile = _method(distribution, "ppf", "icdf")
        self._upper_quantile = _method(distribution, "isf", "iccdf")
        self._discrete = is_discrete(distribution)
        self._log_density = _method(distribution, "logpmf" if self._discrete else "logpdf")
        self._objective: Callable[..., Floats] = lambda values, sign, level: sign * self._surprisal(values) - level
        with np.errstate(all="ignore"):
            self._grid = self._outcomes() if self._discrete else self._continuous_grid()
            self._grid_surprisals = self._surprisal(self._grid)

    def probabilities(self, surprisals: Floats) -> Floats:
        with np.errstate(all="ignore"):
            mass = self._discrete_mass(surprisals) if self._discrete else self._continuous_mass(surprisals)
        return np.clip(mass, 0.0, 1.0)

    def _surprisal(self, values: Floats) -> Floats:
        return np.clip(-self._log_density(values), -1e300, 1e300)

    def _outcomes(self) -> Floats:
        low, middle, high = self._quantile(np.array([1e-9, 0.5, 1 - 1e-9]))
        reach = min(8 * (high - low) + 200, _MOST_OUTCOMES // 2)
        return np.asarray(middle + np.arange(-int(reach), int(reach) + 1), dtype=np.float64)

    def _discrete_mass(self, surprisals: Floats) -> Floats:
        ordered = np.sort(self._grid_surprisals)
        at_least: Floats = np.append(np.cumsum(np.exp(-ordered[::-1]))[::-1], 0.0)
        beyond = self._below(self._grid[:1] - 1) + self._above(self._grid[-1:])
        return at_least[ordered.searchsorted(surprisals - _ROUNDING * (1 + np.abs(surprisals)))] + beyond

    def _continuous_grid(self) -> Floats:
        """Points between which the density is monotone: quantiles, an even grid, and the turning points."""
        from scipy.optimize.elementwise import find_minimum

        lower, upper = self._quantile(_LEVELS), self._upper_quantile(_LEVELS)
        inner = len(_OUTER_LEVELS)
        # Quantiles step over the valley between two modes; the even grid does not.
        grid = np.unique(np.concatenate([lower, upper, np.linspace(lower[inner], upper[inner], 1001)]))
        grid = grid[np.abs(grid) < 1e150]
        grid = grid[np.append(True, np.diff(grid) > 1e-9 * np.abs(grid[1:]))]
        slopes = np.sign(np.diff(self._surprisal(grid)))
        turns = np.flatnonzero(slopes[1:] * slopes[:-1] < 0) + 1
        if len(turns):
            bracket = (grid[turns - 1], grid[turns], grid[turns + 1])
            found = find_minimum(self._objective, bracket, args=(slopes[turns], 0.0))
            grid[turns] = np.where(found.success, found.x, grid[turns])
        return np.sort(grid)

    def _continuous_mass(self, surprisals: Floats) -> Floats:
        slopes = np.sign(np.diff(self._grid_surprisals))
        edges = [0, *(np.flatnonzero(slopes[1:] != slopes[:-1]) + 1), len(slopes)]
        mass = np.zeros(len(surprisals))
        for start, stop in pairwise(edges):
            order = 1 if slopes[start] >= 0 else -1
            piece = self._grid[start : stop + 1][::order]
            crossing = self._crossing(piece, self._grid_surprisals[start : stop + 1][::order], surprisals)
            outward = self._above if order == 1 else self._below
            mass += outward(crossing) - outward(piece[-1:])
        return mass

    def _crossing(self, piece: Floats, rising: Floats, surprisals: Floats) -> Floats:
        """Where along `piece` the surprisal first reaches each of `surprisals`."""
        from scipy.optimize.elementwise import find_root

        after = rising.searchsorted(surprisals)
        crossing = piece[np.minimum(after, len(piece) - 1)]
        inside = (after > 0) & (after < len(piece))
        if inside.any():
            ends = piece[after[inside] - 1], piece[after[inside]]
            bracket = np.minimum(*ends), np.maximum(*ends)
            found = find_root(self._objective, bracket, args=(1.0, surprisals[inside]))
            crossing[inside] = np.where(found.success, found.x, ends[1])
        return crossing


def is_discrete(distribution: Any) -> bool:
    """SciPy's newer random variables all have a `pmf`, which is 0 for the continuous ones."""
    return hasattr(distribution, "pmf") and bool(distribution.pmf(distribution.median()) > 0)


def _method(distribution: Any, *names: str) -> Callable[[Floats], Floats]:
    for name in names:
        if hasattr(distribution, name):
            method: Callable[[Floats], Floats] = getattr(distribution, name)
            return method
    raise SettingError(f"distribution must be a frozen SciPy distribution; this one has no {names[0]}")
