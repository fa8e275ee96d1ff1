"""The `assumed` tail: the mass that a SciPy distribution puts where its density is at most as high."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from anomaly.errors import SettingError
from anomaly.stats.arrays import Floats
from anomaly.stats.surprisals import is_discrete, is_univariate, method_of

_OUTER_LEVELS = np.geomspace(1e-12, 1e-3, 60)
_LEVELS = np.concatenate([_OUTER_LEVELS, np.linspace(2e-3, 0.5, 250)])
_GROWTH = np.concatenate([np.geomspace(1.1, 1e3, 60), np.geomspace(2e3, 1e300, 200)])
_LEAST_REACH, _MOST_REACH = 1 << 8, 1 << 20
_FARTHEST_OUTCOME = 2.0**52
_IMPOSSIBLE = 1e300
_UNDERFLOW = 745.0
_ROUNDING = 1e-11
_CHUNK = 1 << 15
_OTHER_TAILS = 'use tail="auto", "gpd" or "empirical"'


class AssumedTail:
    """For one univariate distribution, with any number of modes, and for the multivariate normal and t.

    Far out it is as exact as the distribution's own `sf`, which for some stops near 1e-16.
    """

    def __init__(self, distribution: Any) -> None:
        if distribution is None:
            raise SettingError('tail="assumed" needs distribution=, a frozen SciPy distribution')
        self._mass: Callable[[Floats], Floats]
        with _quietly():
            if not is_univariate(distribution):
                self._mass = _elliptical_mass(distribution)
            elif np.ndim(distribution.support()[0]):
                raise SettingError(f'tail="assumed" needs a distribution with scalar parameters; {_OTHER_TAILS}')
            else:
                self._mass = (_Discrete if is_discrete(distribution) else _Continuous)(distribution).mass

    def probabilities(self, surprisals: Floats) -> Floats:
        distinct, inverse = np.unique(surprisals, return_inverse=True)
        with _quietly():
            masses = [self._mass(chunk) for chunk in np.array_split(distinct, len(distinct) // _CHUNK + 1)]
        return np.clip(np.concatenate(masses), 0.0, 1.0)[inverse]


@contextmanager
def _quietly() -> Iterator[None]:
    """Distributions are probed far beyond where SciPy expects."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def _less_rounding(surprisals: Floats) -> Floats:
    return np.asarray(surprisals - _ROUNDING * (1 + np.abs(surprisals)))


def _elliptical_mass(distribution: Any) -> Callable[[Floats], Any]:
    """The density falls with the Mahalanobis distance alone, whose law is known."""
    from scipy import special, stats

    if isinstance(distribution, type(stats.multivariate_normal())):
        least, rank = -distribution.logpdf(distribution.mean), distribution.cov_object.rank
        return lambda surprisals: special.gammaincc(rank / 2, np.maximum(surprisals - least, 0))
    if isinstance(distribution, type(stats.multivariate_t())) and distribution.shape_info.rank == distribution.dim:
        peak, df, dim = distribution.logpdf(distribution.loc), distribution.df, distribution.dim
        power = -2 / (df + dim)
        return lambda surprisals: special.betainc(df / 2, dim / 2, np.exp(np.maximum(surprisals + peak, 0) * power))
    raise SettingError(
        'tail="assumed" needs a frozen SciPy distribution that is univariate, or a multivariate normal or t; '
        f"for a {type(distribution).__name__}, {_OTHER_TAILS}"
    )


class _Univariate:
    def __init__(self, distribution: Any, log_density: str) -> None:
        self._below = method_of(distribution, "cdf")
        self._above = method_of(distribution, "sf", "ccdf")
        self._log_density = method_of(distribution, log_density)
        self._low, self._high = map(float, distribution.support())

    def _surprisal(self, values: Floats) -> Floats:
        return np.clip(-self._log_density(values), -_IMPOSSIBLE, _IMPOSSIBLE)


class _Discrete(_Univariate):
    """Sums over up to two million outcomes about the median. Beyond them the mass must only fall."""

    def __init__(self, distribution: Any) -> None:
        from scipy.stats import rv_discrete

        super().__init__(distribution, "logpmf")
        family = getattr(distribution, "dist", distribution)
        # With no formula of its own, SciPy would add up every outcome below a far one.
        self._has_formula = getattr(type(family), "_cdf", None) is not vars(rv_discrete)["_cdf"]
        outcomes = family.xk + (self._low - family.xk[0]) if hasattr(family, "xk") else self._central(distribution)
        self._ordered = np.sort(self._surprisal(outcomes))
        self._at_least = np.append(np.cumsum(np.exp(-self._ordered[::-1]))[::-1], 0.0)
        sides = (outcomes[0], -1, outcomes[0] - self._low), (outcomes[-1], 1, self._high - outcomes[-1])
        self._tails = [self._tail(edge, sign, room) for edge, sign, room in sides if room > 0.5]

    def mass(self, surprisals: Floats) -> Floats:
        levels = _less_rounding(surprisals)
        mass: Floats = self._at_least[self._ordered.searchsorted(levels)] + sum(tail(levels) for tail in self._tails)
        return mass

    def _central(self, distribution: Any) -> Floats:
        middle, reach = float(distribution.median()), _LEAST_REACH
        if not np.isfinite(middle):
            raise SettingError(f"SciPy cannot find the median of this distribution; {_OTHER_TAILS}")
        while reach < _MOST_REACH and self._surprisal(middle + np.array([-reach, reach])).min() < _UNDERFLOW:
            reach *= 2
        return np.arange(max(middle - reach, self._low), min(middle + reach, self._high) + 0.5)

    def _tail(self, edge: float, sign: int, room: float) -> Callable[[Floats], Floats]:
        steps = np.unique(np.geomspace(1, min(room, _FARTHEST_OUTCOME), 200).round())
        rising = self._surprisal(edge + sign * steps)
        if rising[0] > _UNDERFLOW:
            return np.zeros_like
        if (rising < np.minimum(np.maximum.accumulate(rising), _UNDERFLOW) - 1e-3).any() and self._has_formula:
            raise SettingError(f"this distribution has too many likely outcomes to sum; {_OTHER_TAILS}")
        whole = float(self._beyond(np.array([edge]), sign)[0])
        return partial(self._tail_mass, edge, sign, whole, rising[0] if self._has_formula else np.inf)

    def _tail_mass(self, edge: float, sign: int, whole: float, least: float, levels: Floats) -> Floats:
        mass, far = np.full(len(levels), whole), levels > least
        if far.any():
            likelier, step = np.full(far.sum(), edge), _FARTHEST_OUTCOME / 2
            while step >= 1:
                likelier += sign * step * (self._surprisal(likelier + sign * step) < levels[far])
                step /= 2
            mass[far] = self._beyond(likelier, sign)
        return mass

    def _beyond(self, outcomes: Floats, sign: int) -> Floats:
        return self._above(outcomes) if sign > 0 else self._below(outcomes - 1)


class _Continuous(_Univariate):
    """Cuts the line into pieces on which the density is monotone, and finds each level's crossing in each."""

    def __init__(self, distribution: Any) -> None:
        super().__init__(distribution, "logpdf")
        self._objective: Callable[..., Floats] = lambda values, sign, level: sign * self._surprisal(values) - level
        self._middle = float(distribution.median())
        self._grid = grid = self._with_turning_points(self._probes(distribution))
        self._heights = self._surprisal(grid)
        self._outside = np.append(self._below(grid[:1]), self._above(grid[-1:]))

    def mass(self, surprisals: Floats) -> Floats:
        slopes = np.sign(np.diff(self._heights))
        edges = [0, *(np.flatnonzero(slopes[1:] != slopes[:-1]) + 1), len(slopes)]
        mass: Floats = (surprisals[:, None] <= self._heights[[0, -1]]) @ self._outside
        for start, stop in pairwise(edges):
            order = 1 if slopes[start] >= 0 else -1
            piece, rising = self._grid[start : stop + 1][::order], self._heights[start : stop + 1][::order]
            # Each of the two is exact only in its own tail.
            outward = self._below if piece[-1] < self._middle else self._above
            near, far = outward(piece[[0, -1]])
            whole = (surprisals if slopes[start] else _less_rounding(surprisals)) <= rising[0]
            mass[whole] += abs(near - far)
            if (part := ~whole & (surprisals <= rising[-1])).any():
                mass[part] += np.abs(outward(self._crossing(piece, rising, surprisals[part])) - far)
        return mass

    def _probes(self, distribution: Any) -> Floats:
        """Quantiles, an even grid for the valleys that they step over, and growing strides out to each bound."""
        lower = method_of(distribution, "ppf", "icdf")(_LEVELS)
        upper = method_of(distribution, "isf", "iccdf")(_LEVELS)
        middle, inner = self._middle, len(_OUTER_LEVELS)
        parts = [lower, upper, np.linspace(lower[inner], upper[inner], 1001)]
        for start, bound in (lower[inner], self._low), (upper[inner], self._high):
            parts.append(
                bound + (start - bound) / _GROWTH if np.isfinite(bound) else middle + (start - middle) * _GROWTH
            )
        grid = np.unique(np.concatenate(parts))
        grid = grid[np.isfinite(grid)]
        heights, below = self._surprisal(grid), self._below(grid)
        usable = ~np.isnan(heights) & (below >= 0) & (below <= 1 + _ROUNDING)  # a circular cdf keeps rising
        grid, heights = grid[usable], heights[usable]
        if len(grid) < 3:
            raise SettingError(f"this distribution is too narrow for floats to resolve; {_OTHER_TAILS}")
        # Between near twins, rounding would decide the slope.
        twins = (np.diff(grid) < 1e-9 * np.abs(grid[1:] - middle)) | (np.diff(grid) < 1e-14 * np.abs(grid[1:]))
        kept = np.append(True, ~twins | (np.abs(np.diff(heights)) > 1e-6))
        alive = np.flatnonzero(heights[kept] < _UNDERFLOW + max(np.median(self._surprisal(lower)), 0))
        return np.asarray(grid[kept][max(alive[0] - 1, 0) : alive[-1] + 2])

    def _with_turning_points(self, grid: Floats) -> Floats:
        from scipy.optimize.elementwise import find_minimum

        slopes = np.sign(np.diff(self._surprisal(grid)))
        turns = np.flatnonzero(slopes[1:] * slopes[:-1] < 0) + 1
        if len(turns):
            bracket = grid[turns - 1], grid[turns], grid[turns + 1]
            found = find_minimum(self._objective, bracket, args=(slopes[turns], 0.0))
            grid[turns] = np.where(found.success, found.x, grid[turns])
        return np.sort(grid)

    def _crossing(self, piece: Floats, rising: Floats, surprisals: Floats) -> Floats:
        """Where along `piece` the surprisal first reaches each of `surprisals`."""
        from scipy.optimize.elementwise import find_root

        after = rising.searchsorted(surprisals)
        ends = piece[after - 1], piece[after]
        found = find_root(self._objective, (np.minimum(*ends), np.maximum(*ends)), args=(1.0, surprisals))
        return np.asarray(np.where(found.success, found.x, ends[1]))
