"""One-step forecasts for series of any length and any seasons, each from the values before it."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.box_cox import scale_of
from anomaly.stats.ets import LONGEST_PERIOD, rolling_forecasts
from anomaly.stats.past.cleaning import Cleaned, clean_past, put_back_edges
from anomaly.stats.past.collapses import find_collapses
from anomaly.stats.past.counts import series_with
from anomaly.stats.past.events import Events, Forecasts, Return, breaks
from anomaly.stats.past.seasons import past_season
from anomaly.threads import in_threads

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


def past_forecasts(
    values: Floats, closed: NDArray[np.bool_], edges: Integers, plan: Plan, first: Integers, power: float, unit: Floats
) -> Forecasts:
    """On the scale of that `power` and `unit`, or NaN. Places before offset `first[i]` may be skipped.

    Places that are `closed` say nothing of events.
    """
    bent = scale_of(power, unit).bent(values)
    telling = np.where(closed, np.nan, bent)
    mean, sd, forgotten = made = Forecasts(*_forecasts(bent, edges, plan, first), np.zeros(len(values), np.int64))
    window = max((_SHORTEST_CALM, *plan.periods))

    def forecast(past: Floats, first: int) -> tuple[Floats, Floats]:
        return _forecasts(past, np.array([0, len(past)]), plan, np.array([first]))

    def amend(series: int) -> list[Return]:
        own = slice(*edges[series : series + 2])
        scale = scale_of(power, unit[own.start])
        return Events(bent[own], telling[own], made.part(own), forecast, plan.periods, scale).amend()

    if plan.robust:
        returns = in_threads(amend, series_with(breaks(telling, mean, sd), edges))
        for start, stop in zip(*find_collapses(values, edges, window), strict=True):
            if start + window < stop and forgotten[start + window]:  # it was an outage
                stop = min(stop, start + window + forgotten[start + window])
            since, own = bent[start:stop], slice(start, stop)
            fresh = _forecasts(since, np.array([0, len(since)]), plan._replace(min_history=window), np.zeros(1, int))
            doubt = 1 + _FRESH_OPTIMISM / np.cumsum(~np.isnan(since))
            known = ~np.isnan(fresh[0]) & ~np.isnan(mean[own])
            mean[own][known], sd[own][known] = fresh[0][known], (fresh[1] * doubt)[known]
            made.forget(start + 1, start + int(known.argmax()))
        for one in chain.from_iterable(returns):
            one.apply()
    return made


def _forecasts(values: Floats, edges: Integers, plan: Plan, first: Integers) -> tuple[Floats, Floats]:
    cleaned = clean_past(values, edges, plan.periods, plan.min_history)
    learned, known = (cleaned.values, cleaned.offset) if plan.robust else (values, np.zeros(len(values)))
    lengths, openings = np.diff(edges), _first_values(values, edges)
    if set(plan.periods) - {plan.ets_period}:
        ages = np.arange(len(values)) - np.repeat(edges[:-1] + openings, lengths)
        seasons, before = np.zeros(len(values)), 0
        for period in plan.periods:
            if before and period % before == 0:  # in the first week the day was still being learned: take the second's
                shorter = np.where(ages < period, np.roll(seasons, -period), seasons)
            else:  # the first two cycles keep some of their season, which a longer one would take for its own
                shorter = np.where(ages < 2 * before, np.nan, seasons)
            season = _season(values, cleaned, edges, openings, period, shorter)
            seasons, before = seasons + season, period
            if period != plan.ets_period:
                learned, known = learned - season, known + season
    young_refit, old_refit = plan.refits
    roll = partial(rolling_forecasts, period=plan.ets_period, min_history=plan.min_history)
    youth = np.minimum(lengths, openings + _YOUTH) if young_refit != old_refit else lengths
    mean, sd = roll(learned, edges, refit_every=old_refit, first=np.maximum(first, youth))
    young = np.arange(len(values)) < np.repeat(edges[:-1] + youth, lengths)
    mean[young], sd[young] = roll(learned[young], np.r_[0, np.cumsum(youth)], refit_every=young_refit, first=first)
    return mean + known, sd


def _season(
    values: Floats, cleaned: Cleaned, edges: Integers, openings: Integers, period: int, shorter: Floats
) -> Floats:
    noise, trusted = _NOISE_PER_MISS * cleaned.miss, np.where(cleaned.gross, np.nan, cleaned.values)
    season = past_season(trusted, edges, period, noise, shorter)
    for series in series_with(cleaned.offset != 0, edges):
        own = slice(edges[series] + openings[series], edges[series + 1])
        if found := put_back_edges(values[own], cleaned.offset[own], trusted[own], period):
            proven, restored = found
            sharp = past_season(restored, np.array([0, len(restored)]), period, noise[own], shorter[own])
            season[own][proven:] = sharp[proven:] + season[own][proven - 1] - sharp[proven - 1]
    return season


def _first_values(values: Floats, edges: Integers) -> Integers:
    """The offset of each series' first value; one without any gets its length or more."""
    present = np.append(np.flatnonzero(~np.isnan(values)), len(values))
    return np.asarray(present[present.searchsorted(edges[:-1])] - edges[:-1])
