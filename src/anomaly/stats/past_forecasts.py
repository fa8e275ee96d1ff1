"""One-step forecasts for series of any length and any seasons, each from the values before it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.box_cox import Scale
from anomaly.stats.ets import LONGEST_PERIOD, rolling_forecasts
from anomaly.stats.past_cleaning import clean_past
from anomaly.stats.past_collapses import find_collapses
from anomaly.stats.past_seasons import past_season

_LONGEST_BESIDE_OTHERS = 12
_YOUTH = 1000
_REFIT_YOUNG, _REFIT_OLD = 12, 96
_NOISE_PER_MISS = 1.5
_SHORTEST_CALM = 12
# A model fitted to the few values since a collapse is taken to err by 1 + this / n times what it claims.
_FRESH_OPTIMISM = 4.0


class Plan(NamedTuple):
    periods: tuple[int, ...]
    """Rising."""
    min_history: int
    refit_every: int | None
    robust: bool
    """Whether skewed values are bent, gross ones are kept out of the fits, and a collapse starts a new history."""

    @property
    def ets_period(self) -> int:
        """The season that is left to ETS, or 1."""
        longest = LONGEST_PERIOD if len(self.periods) == 1 else _LONGEST_BESIDE_OTHERS
        return self.periods[0] if self.periods and self.periods[0] <= longest else 1

    @property
    def refits(self) -> tuple[int, int]:
        """The periods between fits in a series' first 1,000, and after them."""
        if self.refit_every:
            return self.refit_every, self.refit_every
        if self.periods in ((4,), (12,)):
            return 1, 1
        return 1 if max(self.periods, default=1) <= _LONGEST_BESIDE_OTHERS else _REFIT_YOUNG, _REFIT_OLD


def past_forecasts(values: Floats, edges: Integers, plan: Plan, first: Integers, scale: Scale) -> tuple[Floats, Floats]:
    """Means and standard deviations on `scale`, or NaN. Places before offset `first[i]` may be skipped."""
    bent = scale.bent(values)
    mean, sd = _forecasts(bent, edges, plan, first)
    window = max((_SHORTEST_CALM, *plan.periods))
    if plan.robust:
        for start, stop in zip(*find_collapses(values, edges, window), strict=True):
            since, own = bent[start:stop], slice(start, stop)
            fresh = _forecasts(since, np.array([0, len(since)]), plan._replace(min_history=window), np.zeros(1, int))
            doubt = 1 + _FRESH_OPTIMISM / np.cumsum(~np.isnan(since))
            known = ~np.isnan(fresh[0]) & ~np.isnan(mean[own])
            mean[own][known], sd[own][known] = fresh[0][known], (fresh[1] * doubt)[known]
    return mean, sd


def _forecasts(values: Floats, edges: Integers, plan: Plan, first: Integers) -> tuple[Floats, Floats]:
    cleaned = clean_past(values, edges, plan.periods, plan.min_history)
    known = cleaned.offset if plan.robust else np.zeros(len(values))
    learned, rest = cleaned.values if plan.robust else values, cleaned.values
    lengths, openings = np.diff(edges), _first_values(values, edges)
    if set(plan.periods) - {plan.ets_period}:
        ages = np.arange(len(values)) - np.repeat(edges[:-1] + openings, lengths)
        for period in plan.periods:
            season = past_season(rest, edges, period, _NOISE_PER_MISS * cleaned.miss)
            # The first two cycles keep some of their season, which a longer one would take for its own.
            rest = np.where(ages < 2 * period, np.nan, rest - season)
            if period != plan.ets_period:
                learned, known = learned - season, known + season
    young_refit, old_refit = plan.refits
    roll = partial(rolling_forecasts, period=plan.ets_period, min_history=plan.min_history)
    youth = np.minimum(lengths, openings + _YOUTH) if young_refit != old_refit else lengths
    mean, sd = roll(learned, edges, refit_every=old_refit, first=np.maximum(first, youth))
    young = np.arange(len(values)) < np.repeat(edges[:-1] + youth, lengths)
    mean[young], sd[young] = roll(learned[young], np.r_[0, np.cumsum(youth)], refit_every=young_refit, first=first)
    return mean + known, sd


def _first_values(values: Floats, edges: Integers) -> Integers:
    """The offset of each series' first value; one without any gets its length or more."""
    present = np.append(np.flatnonzero(~np.isnan(values)), len(values))
    return np.asarray(present[present.searchsorted(edges[:-1])] - edges[:-1])
