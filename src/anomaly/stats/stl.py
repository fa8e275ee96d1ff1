"""Seasonal-trend decomposition by loess (Cleveland et al., 1990), for several seasons too (Bandara et al., 2021)."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.ragged import as_ragged
from anomaly.stats.settings import Rule, exactly, non_negative, whole
from anomaly.stats.stl_passes import Plan, decompose_each

_TREND_ONLY_WINDOW = 51
_USUAL_ROBUST_PASSES, _USUAL_TOLERANCE = 15, 0.001
_LONGEST = 10**12  # so that the kernels' integers hold any window
_LARGEST = 1e280  # so that the sums over any window are finite


class Decomposition(NamedTuple):
    """Aligned with the values. In a hole only `remainder` is NaN; in a series of nothing but holes, `trend` is too."""

    trend: Floats
    season: Floats
    """Summed over the periods."""
    remainder: Floats
    seasons: Floats
    """A row for each period, ascending; 0 where it was skipped."""


class Smoother(NamedTuple):
    """One loess. What is left out takes its default."""

    window: int | None = None
    """An odd number of points, at least 3."""
    degree: int | None = None
    """0 or 1."""
    jump: int | None = None
    """Fit every so many points and interpolate between them. By default a tenth of the window, rounded up."""


_DEFAULT = Smoother()
_SMOOTHER = Rule(lambda value: isinstance(value, Smoother), "an anomaly.stats.stl.Smoother")
_PERIOD, _TOLERANCE = whole(2, _LONGEST), non_negative()
_INNER_PASSES, _ROBUST_PASSES = whole(1, _LONGEST) | exactly(None), whole(0, _LONGEST)


def decompose(
    values: ArrayLike,
    periods: int | Sequence[int] = (),
    *,
    edges: ArrayLike | None = None,
    robust: bool = False,
    seasonal: Smoother = _DEFAULT,
    trend: Smoother = _DEFAULT,
    low_pass: Smoother = _DEFAULT,
    inner_passes: int | None = None,
    robust_passes: int = _USUAL_ROBUST_PASSES,
    tolerance: float = _USUAL_TOLERANCE,
    guarded: bool | None = None,
) -> Decomposition:
    """Split `values`, or each series `values[edges[i]:edges[i + 1]]`, into trend, season and remainder.

    NaN is a hole. A period that a series does not span twice is skipped for that series.

    - `seasonal`: degree 0, over 11 cycles; each longer period takes 4 cycles more than the last.
    - `trend`: degree 1, over 1.5 periods / (1 - 1.5 / seasonal window), or 51 points where there is no period.
    - `low_pass`: degree 1, over one period.
    - `inner_passes`: 2, or 1 if `robust`.
    - `robust` refits up to `robust_passes` times with outliers weighed down, and stops once the weights
      change by less than `tolerance` (root mean square). Several seasons share one set of weights.
    - `guarded`, which by default follows `robust`, adds two rules to Cleveland's. A window with no weight left
      gives its median. And a value 100 times as far from the median as nine tenths of its series starts with no weight;
      a fit that is not robust never takes that back, so there it must be a million times as far.

    >>> values = np.tile([1.0, 5.0, 3.0], 20)
    >>> values[30], values[31] = 100, np.nan
    >>> parts = decompose(values, [3], robust=True)
    >>> (parts.trend + parts.season)[30:33].round(1).tolist()
    [1.0, 5.0, 3.0]
    """
    periods = tuple(periods) if isinstance(periods, Iterable) else (periods,)
    for period in periods:
        _PERIOD.check("a period", period)
    for name, smoother in (("seasonal", seasonal), ("trend", trend), ("low_pass", low_pass)):
        _SMOOTHER.check(name, smoother)
    _INNER_PASSES.check("inner_passes", inner_passes)
    _ROBUST_PASSES.check("robust_passes", robust_passes)
    _TOLERANCE.check("tolerance", tolerance)
    robust, guarded = bool(robust), bool(robust if guarded is None else guarded)
    plan = plan_for(periods, robust, guarded, seasonal, trend, low_pass, inner_passes, robust_passes, tolerance)
    return decompose_in_place(*as_ragged(values, edges, _LARGEST), plan)


def decompose_in_place(remainder: Floats, edges: Integers, plan: Plan) -> Decomposition:
    """`decompose` with no checks, for arrays such as `as_ragged` gives. The values become the `remainder`."""
    trends, seasons = np.zeros(len(remainder)), np.zeros((len(plan.periods), len(remainder)))
    decompose_each(remainder, edges, plan, trends, seasons)
    season = seasons[0] if len(seasons) == 1 else seasons.sum(axis=0)
    remainder -= season
    remainder -= trends
    return Decomposition(trends, season, remainder, seasons)


@lru_cache(maxsize=64)
def plan_for(
    periods: tuple[int, ...],
    robust: bool = False,
    guarded: bool = False,
    seasonal: Smoother = _DEFAULT,
    trend: Smoother = _DEFAULT,
    low_pass: Smoother = _DEFAULT,
    inner_passes: int | None = None,
    robust_passes: int = _USUAL_ROBUST_PASSES,
    tolerance: float = _USUAL_TOLERANCE,
) -> Plan:
    """From the settings of `decompose`."""
    robust_passes = robust_passes if robust else 0
    ascending = sorted(set(map(int, periods)))
    first_cycles = _resolved("seasonal", seasonal, 11, 0)[0]
    smoothers = []
    for index, period in enumerate(ascending):
        cycles = first_cycles + 4 * index
        smoothers.append(
            [
                _resolved("seasonal", seasonal._replace(window=None), cycles, 0),
                _resolved("trend", trend, math.ceil(3 * period * cycles / (2 * cycles - 3)) | 1, 1),
                _resolved("low_pass", low_pass, period | 1, 1),
            ]
        )
    smoothers.append([_resolved("trend", trend, _TREND_ONLY_WINDOW, 1)] * 3)
    return Plan(
        np.array(ascending, dtype=np.int64),
        np.array([[(*each, guarded) for each in row] for row in smoothers], dtype=np.int64),
        int(inner_passes or (1 if robust else 2)),
        int(robust_passes),
        float(tolerance),
        (1e2 if robust_passes else 1e6) if guarded else 0.0,
    )


def _resolved(name: str, given: Smoother, window: int, degree: int) -> tuple[int, int, int]:
    window = window if given.window is None else _whole_number(f"the {name} window", given.window, 3)
    degree = degree if given.degree is None else given.degree
    jump = math.ceil(window / 10) if given.jump is None else _whole_number(f"the {name} jump", given.jump, 1)
    if window % 2 == 0:
        raise SettingError(f"the {name} window must be odd; got {window}")
    if degree not in (0, 1):
        raise SettingError(f"the {name} degree must be 0 or 1; got {degree!r}")
    if jump > window // 2:
        raise SettingError(f"the {name} jump must be at most half of its window, {window}; got {jump}")
    return window, degree, jump


def _whole_number(name: str, value: int, least: int) -> int:
    whole(least, _LONGEST).check(name, value)
    return int(value)
