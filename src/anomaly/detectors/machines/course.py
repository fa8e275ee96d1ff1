"""How a spell usually goes: a start that may overshoot, a steady part that may slope, and an end."""

from typing import NamedTuple

import numpy as np

from anomaly.detectors.changes.usual_shifts import usual_reach
from anomaly.detectors.machines.states import Spells
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of, medians_between, quantile_of

_LONGEST_RIM, _MOST, _ROUGHER = 12, 0.8, 4.0  # rows; a quantile of misses; times their median
_TRIFLE, _SLIGHT, _NOISIEST, _AS_NOISE = 0.002, 0.08, 0.5, 1.3  # of the way between the states; in steps
_FEWEST_IN_A_BIN, _BIN_GROWTH, _SHORTEST_FREEZE = 20, 1.25, 8
_FEWEST_STEADY, _FEWEST_SPELLS, _SHORTEST_WITH_A_HEIGHT = 20, 5, 5
_DUST = 1e-7  # of the way between the states: what rounding leaves in the growth of a total, which is no noise
_MOST_STAGED = 0.25  # of the spells
_OWN_HEIGHTS, _TRIMMED = 1.8, 0.05  # noise alone gives 1.25; of the steps
_LARGE_OVERSHOOT, _ORDINARY = 0.9, 2.0  # the quantile; deviations


class State(NamedTuple):
    steady: Integers
    """Of the spells' places, the numbers of those that are not at a rim."""
    course: Floats
    """How far the state usually lies above its middle, so long after a start."""
    rims: Integers


def states_of(values: Floats, spells: Spells) -> tuple[State, State] | None:
    """Off and on. None unless both have a steady part: a gait or a pulse is a waveform, whose shape must be judged."""
    known, lengths = values[spells.places], np.diff(spells.edges)
    since = np.arange(len(known)) - spells.edges[:-1].repeat(lengths)
    until, on = lengths.repeat(lengths) - 1 - since, spells.on.repeat(lengths)
    gaps, states = np.abs(_about_medians(known, spells.edges)), []
    rise = median_of(known[on]) - median_of(known[~on])
    for rows in np.flatnonzero(~on), np.flatnonzero(on):
        early, bar = since[rows] <= until[rows], max(_ROUGHER * median_of(gaps[rows]), _TRIFLE * rise)
        first = _rim(gaps[rows[early]], since[rows[early]], bar)
        last = _rim(gaps[rows[~early]], until[rows[~early]], bar)
        inside = (since[rows] >= first) & (until[rows] >= last)
        if len(steady := rows[inside]) < _FEWEST_STEADY:
            return None
        own, edges = known[steady], np.flatnonzero(np.diff(steady, prepend=-2, append=-2) != 1)
        spread, step = quantile_of(gaps[steady], _MOST), quantile_of(np.abs(np.diff(own)), _MOST)
        if spread > max(_SLIGHT * rise, _AS_NOISE * step) or step > _NOISIEST * rise:
            return None
        course = _course(own, edges, since[steady])
        if _has_stages(own - course, edges, max(_SLIGHT * rise, _ROUGHER * step)):
            return None
        course = _held_in_ties(course + _heights(own - course, edges), own)
        if step < _DUST * rise:
            offsets = own - median_of(own)
            course = np.where(np.abs(offsets) < _DUST * rise, offsets, course)
        states.append(State(steady, course, rows[~inside]))
    return states[0], states[1]


def _about_medians(values: Floats, edges: Integers) -> Floats:
    return values - medians_between(values, edges).repeat(np.diff(edges))


def _has_stages(misses: Floats, edges: Integers, bar: float) -> bool:
    """Whether many spells leave the course for two rows or more, as when a first stage ends now sooner, now later."""
    far = np.abs(_about_medians(misses, edges)) > bar
    staged = np.logical_or.reduceat(far & np.roll(far, 1), edges[:-1])
    return bool(staged.sum() >= max(_FEWEST_SPELLS, _MOST_STAGED * len(staged)))


def _held_in_ties(course: Floats, values: Floats) -> Floats:
    """So that a frozen reading is still frozen once the course is taken out."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    return np.where((lengths >= _SHORTEST_FREEZE).repeat(lengths), course[starts].repeat(lengths), course)


def _rim(gaps: Floats, offsets: Integers, bar: float) -> int:
    """How many rows at this end of a spell are far from its middle value. The outermost may always be."""
    near = offsets < _LONGEST_RIM
    gaps, offsets = gaps[near], offsets[near]
    for offset in range(1, _LONGEST_RIM):
        if not len(own := gaps[offsets == offset]) or quantile_of(own, _MOST) <= bar:
            return offset
    return _LONGEST_RIM


def _course(values: Floats, edges: Integers, since: Integers) -> Floats:
    """Through the medians of bins that grow with the time since the start, for as long as several spells last."""
    course, longest = np.zeros(len(values)), np.sort(since[edges[1:] - 1])[-_FEWEST_SPELLS:][0]
    order = since.argsort(kind="stable")[: np.count_nonzero(since <= longest)]
    cuts, ascending = [0], since[order]
    while cuts[-1] + 2 * _FEWEST_IN_A_BIN <= len(order):
        reach = max(_BIN_GROWTH * ascending[cuts[-1]], ascending[cuts[-1] + _FEWEST_IN_A_BIN - 1])
        cuts.append(int(ascending.searchsorted(reach, "right")))
    bins = np.append([cut for cut in cuts if cut + _FEWEST_IN_A_BIN <= len(order)] or 0, len(order))
    middles, heights = medians_between(ascending.astype(float), bins), np.zeros(len(bins) - 1)
    for _ in range(2):  # a longer spell has gone further along the course by its middle
        heights += medians_between(_about_medians(values - course, edges)[order], bins)
        course = np.interp(since, middles, heights)
    return course + _carried_on(values - course, edges, since, middles, heights)


def _carried_on(misses: Floats, edges: Integers, since: Integers, middles: Floats, heights: Floats) -> Floats:
    """Past the last bin a spell may level off or keep up the slope, or do anything in between."""
    half = max(len(middles) - 3, 0)
    slope = (heights[-1] - heights[half]) / max(middles[-1] - middles[half], 1.0)
    beyond, lengths = np.maximum(since - middles[-1], 0.0), np.diff(edges)
    centred = beyond - (np.add.reduceat(beyond, edges[:-1]) / lengths).repeat(lengths)
    fits, sizes = (np.add.reduceat(centred * each, edges[:-1]) for each in (misses, centred))
    return np.asarray(beyond * (fits / np.maximum(sizes, 1e-9)).clip(min(slope, 0), max(slope, 0)).repeat(lengths))


def _heights(values: Floats, edges: Integers) -> Floats | float:
    """Where each spell has its own, the sum of the ordinary steps from one to the next."""
    lengths, steps = np.diff(edges), np.diff(medians_between(values, edges))
    if len(lengths) < _FEWEST_SPELLS or (length := median_of(lengths)) < _SHORTEST_WITH_A_HEIGHT:
        return 0.0
    noise = _OWN_HEIGHTS * np.abs(np.diff(values)) / np.sqrt(length)
    sizes = np.abs(steps)
    # The higher quantile sees a second speed that only some runs have.
    if all(quantile_of(sizes, share) <= quantile_of(noise, share) for share in (0.5, _MOST)):
        return 0.0
    ordinary = sizes < usual_reach(steps, len(steps) - max(int(_TRIMMED * len(steps)), 2))
    return np.append(0.0, steps * ordinary).cumsum().repeat(lengths)


def at_rims(values: Floats, low: Floats, high: Floats, noise: Floats, spell: Integers) -> tuple[Floats, Floats]:
    """The expected values and their scales. Any between the states will do, and so will an overshoot like most."""
    expected = values.clip(np.minimum(low, high), np.maximum(low, high))
    overshoots = np.maximum.reduceat(np.abs(values - expected), np.flatnonzero(np.diff(spell, prepend=-1)))
    return expected, np.maximum(noise, quantile_of(overshoots, _LARGE_OVERSHOOT) / _ORDINARY)
