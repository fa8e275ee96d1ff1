"""Automatic exponential smoothing (Hyndman et al., 2008): fit a series, or forecast each place from those before it."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.ragged import as_ragged
from anomaly.stats.settings import whole
from anomaly.stats.smoothing.contest import MODELS, Contest
from anomaly.stats.smoothing.recursion import LEVEL, SEASONALS, SLOPE
from anomaly.threads import in_threads

LONGEST_PERIOD = 24
HISTORY = 240
"""The values that a rolling fit from scratch looks back on. The warm fits of its round add those that came since."""
_MOST_REFITS_A_ROUND, _MOST_PLACES_A_ROUND = 12, 24
_NEVER = 2**40


class EtsFit(NamedTuple):
    """A fitted model. What it lacks is None."""

    model: str
    """Error, trend and season, such as "M,Ad,M": None, Additive, Additive damped or Multiplicative."""
    mean: float
    """The forecast of the next value, which is normal."""
    sd: float
    aicc: float
    """Without constants, as in R."""
    sigma: float
    """The deviation of the errors; a fraction of the forecast where they are multiplicative."""
    alpha: float
    beta: float | None
    gamma: float | None
    phi: float | None
    level: float
    """This and the next two are the states before the first value."""
    slope: float | None
    seasonals: Floats | None
    """Starting with that of the first value that is not a hole. They average 0, or 1 if multiplicative."""
    fitted: Floats
    """The one-step forecast of each place; NaN in leading holes."""


def fit_ets(y: ArrayLike, period: int | None = None, model: str | None = None) -> EtsFit:
    """Fit `model` to all of `y` by maximum likelihood, or else the one of `MODELS` with the lowest AICc. NaN is a hole.

    >>> y = np.tile([10.0, 14.0, 9.0, 7.0], 10) + np.random.default_rng(0).normal(0, 0.1, 40)
    >>> fit = fit_ets(y, period=4)
    >>> round(fit.mean), round(fit.sd, 1)
    (10, 0.1)
    """
    values, _ = as_ragged(y, None)
    period = _checked_period(1 if period is None else period)
    if model is not None and model not in MODELS:
        raise SettingError(f"model must be one of {' '.join(MODELS)}; got {model!r}")
    if model is not None and period == 1 and not model.endswith("N"):
        raise SettingError(f"the model {model} has a season, so it needs a period of at least 2")
    seen = np.flatnonzero(~np.isnan(values))
    if not len(seen):
        raise InputError("there is no value to fit")
    if model is not None and model.startswith("M") and values[seen].min() <= 0:
        raise InputError(f"the model {model} needs values above 0; row {(values <= 0).argmax()} is not")
    history = values[seen[0] :]
    contest = Contest(history, period, MODELS if model is None else (model,))
    contest.refit(history)
    if contest.aicc == math.inf:
        raise InputError(f"the model {model} cannot be fitted: {len(seen)} values are too few or too far apart")
    mean, sd = contest.forecasts(np.append(history, np.nan))
    _, trend, season = contest.name.split(",")
    parameters = contest.parameters
    alpha, beta, gamma, phi = parameters[:LEVEL].tolist()
    level, slope, seasonals = parameters[LEVEL], parameters[SLOPE], parameters[SEASONALS:]
    centre = seasonals.mean()
    if season == "M":
        level, slope, seasonals = level * centre, slope * centre, seasonals / centre
    else:
        level, seasonals = level + centre, (seasonals - centre) * contest.scale
    return EtsFit(
        model=contest.name,
        mean=float(mean[-1]),
        sd=float(sd[-1]),
        aicc=contest.aicc,
        sigma=contest.sigma,
        alpha=alpha,
        beta=None if trend == "N" else beta,
        gamma=None if season == "N" else gamma,
        phi=phi if trend == "Ad" else None,
        level=float(level) * contest.scale,
        slope=None if trend == "N" else float(slope) * contest.scale,
        seasonals=None if season == "N" else seasonals,
        fitted=np.append(values[: seen[0]], mean[:-1]),
    )


def rolling_forecasts(
    values: ArrayLike,
    edges: ArrayLike | None,
    period: int,
    *,
    min_history: int,
    refit_every: int,
    first: Integers | None = None,
) -> tuple[Floats, Floats]:
    """The mean and deviation of each place of each series `values[edges[i]:edges[i + 1]]`, from the values before it.

    They are NaN until `min_history` values have been seen, and before the offset `first[i]`, which changes no other.
    The model is chosen and fitted every `refit_every` places, on about the last `HISTORY` values.

    >>> mean, sd = rolling_forecasts(np.arange(12.0), [0, 12], 1, min_history=10, refit_every=1)
    >>> mean[9:].round(6).tolist()
    [nan, 10.0, 11.0]
    """
    numbers, bounds = as_ragged(values, edges)
    period = _checked_period(period)
    for name, setting in (("min_history", min_history), ("refit_every", refit_every)):
        whole(1).check(name, setting)
    count = len(bounds) - 1
    offsets = np.zeros(count, dtype=np.int64) if first is None else np.asarray(first)
    if offsets.shape != (count,) or offsets.dtype.kind not in "iu":
        raise InputError(f"first must hold a whole number for each of the {count} series")
    mean, sd = np.full(len(numbers), np.nan), np.full(len(numbers), np.nan)
    spacing = min(int(refit_every), _NEVER)

    def roll(index: int) -> None:
        span = slice(bounds[index], bounds[index + 1])
        _roll(numbers[span], period, min_history, spacing, max(int(offsets[index]), 0), mean[span], sd[span])

    in_threads(roll, range(count))
    return mean, sd


def _roll(
    values: Floats, period: int, min_history: int, refit_every: int, first: int, mean: Floats, sd: Floats
) -> None:
    """Refits come in rounds at fixed places. Each starts from scratch, so those before `first` can be left out."""
    seen = np.flatnonzero(~np.isnan(values))
    if len(seen) < min_history or first >= len(values):
        return
    opening = int(seen[min_history - 1]) + 1
    # A refit is due only where a value has come since the last, so a long gap costs none.
    due = np.unique(opening - (opening - 1 - seen[min_history - 1 :]) // refit_every * refit_every)
    stride = refit_every * min(max(_MOST_PLACES_A_ROUND // refit_every, 1), _MOST_REFITS_A_ROUND)
    rounds = (due - opening) // stride
    begin = int(np.searchsorted(rounds, rounds[max(int(np.searchsorted(due, first, "right")) - 1, 0)]))
    places = np.minimum(due[begin:], len(values)).tolist()
    spans = list(pairwise([*places, len(values)]))
    starts = np.flatnonzero(np.diff(rounds[begin:], prepend=-1)).tolist()
    each_round = [spans[start:stop] for start, stop in pairwise([*starts, len(spans)])]
    in_threads(partial(_follow, values, seen, period, mean, sd), each_round)
    mean[:first] = sd[:first] = np.nan


def _follow(
    values: Floats, seen: Integers, period: int, mean: Floats, sd: Floats, spans: list[tuple[int, int]]
) -> None:
    """One round: a refit at the start of each span, which then forecasts it."""
    if (opening := spans[0][0]) == len(values):
        return
    oldest = seen[max(int(np.searchsorted(seen, opening)) - HISTORY, 0)]
    contest = Contest(values[oldest:opening], period)
    for place, end in spans:
        while place < end:
            contest.refit(values[oldest:place])
            means, sds = (each[place - oldest :] for each in contest.forecasts(values[oldest:end]))
            mean[place:end], sd[place:end] = means, sds
            # A value that the model cannot digest brings the next refit forward.
            broken = ~(np.isfinite(means) & np.isfinite(sds))[1:] | (contest.relative & (values[place : end - 1] <= 0))
            place = place + 1 + int(broken.argmax()) if broken.any() else end


def _checked_period(period: int) -> int:
    whole(1, LONGEST_PERIOD).check("the period of a forecast", period)
    return int(period)
