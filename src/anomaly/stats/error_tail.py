"""How probable is a forecast error, given the earlier errors of its series?

Forecast distributions are too narrow, and errors have heavier tails than the normal. The `auto` tail takes the errors
for a Student's t of unknown scale and shape. It starts near the normal, so that the first error has a verdict, and
weighs a grid of both by the errors since. Each may be an outlier instead, so that anomalies do not fatten the tail.
"""

import math
from functools import cache
from itertools import pairwise

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.pareto_mixture import TINY
from anomaly.stats.pareto_tail import ParetoTail
from anomaly.threads import run_in_slices

# Scales and deviations share one grid of logarithms, so that a table for each shape serves every scale.
_STEP, _LEAST_LOG, _SCALES, _NODES = 0.05, -4.0, 131, 330
_FREEDOMS = np.array([1000.0, 15.0, 7.0, 4.0, 2.6, 1.6])
_SHAPE_PRIOR = np.array([0.775, 0.11, 0.04, 0.03, 0.015, 0.03])
_SHAPES = len(_FREEDOMS)
# A forecast's own deviation has seen the heavy tail too, which leaves the middle narrower than 1.
_USUAL_SCALES = np.array([1.0, 0.95, 0.87, 0.75, 0.5, 0.33])
_SCALE_SPREADS = np.array([0.08, 0.09, 0.13, 0.18, 0.25, 0.3])
_VAGUE_SHARE = 0.002
_OUTLIER_DENSITY = 1e-4
# The chance, at each value, that the series has changed its ways. It keeps every cell of the grid in reach.
_RESTART_CHANCE = 2e-4
# Errors up to this many nodes above the present scale are small.
_BODY_NODES = 11
# An outage breaks its forecasts twice, as it starts and as it ends, so an event that opens grossly may last longer.
_EXTREME, _LONGEST_EVENT, LONGEST_GROSS_EVENT = 0.01, 4, 12
GROSS, _UNHEARD_OF, _PARDON_EVERY = 8.0, 3e-4, 500
_LARGE, _YOUTH = 5.0, 60
NEARLY, MEMORY, _RECENT = 0.7, 4000, 300
FEWEST_ERRORS = 30


def learned_tail(deviations: Floats, until: Integers, edges: Integers, alpha: float) -> tuple[Floats, Floats]:
    """The probability of each absolute standardised error, and the error that would have had probability alpha.

    An error is evidence `until` a place, where all that was learned since it is undone.

    >>> errors = np.abs(np.r_[np.random.default_rng(0).normal(size=500) * 2, 5, 24])
    >>> (learned_tail(errors, np.full(502, 502), np.array([0, 502]), 0.001)[0][-2:] < 0.001).tolist()
    [False, True]
    """
    probability, critical = np.full((2, len(deviations)), np.nan)
    survival, prior = _tables()

    def work(part: slice) -> None:
        _learn(deviations, until, edges[part.start : part.stop + 1], alpha, survival, prior, probability, critical)

    run_in_slices(work, len(edges) - 1, 8, None)
    return probability, critical


def refitted_tail(deviations: Floats, edges: Integers, alpha: float, *, pareto: bool) -> tuple[Floats, Floats]:
    """The same from the `gpd` or the `empirical` tail, fitted again for each tenth of new errors; NaN for 30."""
    probability, critical = np.full((2, len(deviations)), np.nan)
    for start, stop in pairwise(edges.tolist()):
        places = start + np.flatnonzero(~np.isnan(deviations[start:stop]))
        seen = FEWEST_ERRORS
        while seen < len(places):
            earlier = np.sort(deviations[places[max(seen - MEMORY, 0) : seen]])
            new = places[seen : seen + len(earlier) // 10]
            if pareto:
                tail = ParetoTail(earlier**2 / 2)
                probability[new] = tail.probabilities(deviations[new] ** 2 / 2)
                critical[new] = math.sqrt(2 * tail.critical(alpha))
            else:
                probability[new] = 1 - earlier.searchsorted(deviations[new]) / (len(earlier) + 1)
                allowed = math.ceil(alpha * (len(earlier) + 1) - 1)
                critical[new] = earlier[-allowed] if allowed else np.nan
            seen += len(new)
    return probability, critical


def precedent_shares(
    values: Floats, errors: Floats, deviations: Floats, until: Integers, edges: Integers, doubted: Integers
) -> Floats:
    """At the `doubted` places, the share of recent errors as large, if they came on two occasions or more.

    Two gross errors do not excuse a third, except in a series that mostly rests at one value and now and then steps
    off it. No smooth tail fits that, and its steps are alike in size, not in deviations.
    """
    shares = np.zeros(len(doubted))
    for at, (place, start) in enumerate(zip(doubted, edges[edges.searchsorted(doubted, "right") - 1], strict=True)):
        past = slice(max(start, place - MEMORY), place)
        seen = values[past][~np.isnan(values[past])]
        if 2 * np.count_nonzero(seen[1:] == seen[:-1]) > len(seen):
            reached = errors[past] >= NEARLY * errors[place]
        else:
            reached = (deviations[past][-_RECENT:] >= deviations[place]) & (deviations[place] <= GROSS)
        reached &= until[place - len(reached) : place] > place
        if np.count_nonzero(reached[1:] & ~reached[:-1]) > 1:
            shares[at] = np.count_nonzero(reached) / min(len(seen), len(reached))
    return shares


@cache
def _tables() -> tuple[Floats, Floats]:
    """By scale and then shape. From row `_NODES - node` on, the first holds the chance of passing that node."""
    from scipy.special import stdtr

    ratios = np.exp(_STEP * (_NODES - np.arange(_NODES + _SCALES)))
    survival = np.maximum(2 * stdtr(_FREEDOMS, -ratios[:, None]), 1e-100)
    logs = _LEAST_LOG + _STEP * np.arange(_SCALES)[:, None]
    near = np.exp(-(((logs - np.log(_USUAL_SCALES)) / _SCALE_SPREADS) ** 2) / 2)
    prior = _SHAPE_PRIOR * ((1 - _VAGUE_SHARE) * near / near.sum(axis=0) + _VAGUE_SHARE / _SCALES)
    return survival.ravel(), prior.ravel()


@inlined
def _passing(survival: Floats, node: int) -> Floats:
    return survival[(_NODES - node) * _SHAPES :]


@kernel
def _log_chance(weights: Floats, survival: Floats, node: int) -> float:
    passing, even, odd = _passing(survival, node), 0.0, 0.0
    for cell in range(0, len(weights), 2):
        even += weights[cell] * passing[cell]
        odd += weights[cell + 1] * passing[cell + 1]
    return math.log(even + odd)


@kernel
def _learn(
    deviations: Floats,
    until: Integers,
    edges: Integers,
    alpha: float,
    survival: Floats,
    prior: Floats,
    probability: Floats,
    critical: Floats,
) -> None:
    log_alpha = math.log(alpha)
    for series in range(len(edges) - 1):
        weights, body, line = prior.copy(), int(-_LEAST_LOG / _STEP) + _BODY_NODES, _NODES // 3
        run, next_pardon, youth, longest = 0, 0, _YOUTH, _LONGEST_EVENT
        saved, undo = (weights, body, next_pardon, youth), len(until)
        for place in range(edges[series], edges[series + 1]):
            if place == undo:
                (weights, body, next_pardon, youth), run, undo = saved, 0, len(until)
            if until[place] < undo:
                saved, undo = (weights.copy(), body, next_pardon, youth), until[place]
            deviation = deviations[place]
            if math.isnan(deviation):
                continue
            below, above = _log_chance(weights, survival, line), _log_chance(weights, survival, line + 1)
            while above >= log_alpha and line < _NODES - 1:
                line += 1
                below, above = above, _log_chance(weights, survival, line + 1)
            while below < log_alpha and line > 0:
                line -= 1
                below, above = _log_chance(weights, survival, line), below
            critical[place] = math.exp(_LEAST_LOG + _STEP * (line + (below - log_alpha) / (below - above)))

            position = (math.log(max(deviation, TINY)) - _LEAST_LOG) / _STEP
            node = int(min(max(position, 0.0), _NODES - 1.0))
            below, above = _log_chance(weights, survival, node), _log_chance(weights, survival, node + 1)
            if position < 0:
                probability[place] = math.exp(below * math.exp(_STEP * position))
            else:
                probability[place] = max(math.exp(below + (position - node) * (above - below)), TINY)

            youth -= 1
            run = run + 1 if probability[place] < _EXTREME else 0
            if run == 1:
                longest = LONGEST_GROSS_EVENT if deviation > GROSS else _LONGEST_EVENT
            if 1 < run <= longest:  # one event is one piece of evidence
                continue
            if deviation > GROSS and probability[place] < _UNHEARD_OF and place >= next_pardon:
                next_pardon = place + _PARDON_EVERY  # a lone one is an anomaly, not a heavy tail
                continue
            if youth >= 0 and _LARGE < deviation <= GROSS:
                youth, run = 0, 0  # among so few errors, this one alone would settle the shape
                continue
            # A small error counts only as small: the tail must fit, and the middle need not.
            reached, beyond = _passing(survival, node), _passing(survival, max(node + 1, body))
            total, centre = 0.0, 0.0
            for cell in range(len(weights)):
                weights[cell] *= (reached[cell] if node >= body else 1.0) - beyond[cell] + _OUTLIER_DENSITY * _STEP
                total += weights[cell]
            kept = (1 - _RESTART_CHANCE) / total
            for cell in range(len(weights)):
                weights[cell] = kept * weights[cell] + _RESTART_CHANCE * prior[cell]
                centre += weights[cell] * cell
            body = int(centre) // _SHAPES + _BODY_NODES
