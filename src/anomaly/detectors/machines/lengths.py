"""Spells that go on far too long, as when a machine sticks, or that end far too soon."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import LONGEST_SHARE, Change
from anomaly.detectors.machines.states import Spells
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of
from anomaly.stats.runs import run_bounds

_SPREADS, _SPREADS_BY_FEW = 4.0, 16.0
_APART, _OUTLASTING = np.log([1.8, 3.0])  # from the nearest ordinary spell
_NIGHT = 4.0  # in usual spells
_FEWEST, _MOST_EPISODES, _STRENGTH = 4, 3, 2.0


def odd_spells(spells: Spells, calendar: tuple[int, ...]) -> Iterator[tuple[Change, bool]]:
    """At places among all series, and each with whether the machine is on."""
    places, starts, stops = spells.places, spells.edges[:-1], spells.edges[1:]
    firsts, lasts = places[starts], places[stops - 1]
    # A hole may hide a part of a spell, and the first and last are cut short.
    least, most = (stops - starts).astype(float), np.append(firsts[1:], np.inf) - np.append(-np.inf, lasts[:-1]) - 1
    closed, brief = np.zeros(len(starts), np.bool_), list[tuple[Change, bool]]()
    for own in np.flatnonzero(~spells.on), np.flatnonzero(spells.on):
        long = own[least[own] > _NIGHT * median_of(least[own])]
        closed[long] = _recur(firsts[long], lasts[long], calendar)
    most[np.roll(closed, 1) | np.roll(closed, -1)] = np.inf  # so is one that the clock ends
    for on in (False, True):
        own = np.flatnonzero((spells.on == on) & ~closed)
        odd = _apart(np.log(least[own]), _OUTLASTING, _MOST_EPISODES)
        for spell in own[odd].tolist():
            overdue, last = starts[spell] + int(median_of(least[own])), stops[spell] - 1
            last = last if last - overdue <= LONGEST_SHARE * len(places) else overdue
            yield Change(int(places[overdue]), int(places[last]) + 1, "stuck", _STRENGTH, 1), on
        own = own[~odd & np.isfinite(most[own])]
        for first, stop in run_bounds(_apart(-np.log(most[own] + 1), np.inf, len(own) // 2)).tolist():
            brief.append((Change(int(firsts[own[first]]), int(lasts[own[stop - 1]]) + 1, "brief", _STRENGTH, 1), on))
    # A brief run cuts a rest into two brief ones.
    yield from (one for one in brief if not any(one[0].start < other.start < one[0].stop for other, _ in brief))


def _apart(logs: Floats, plain: float, most: int) -> NDArray[np.bool_]:
    """The largest, up to `most`, if a gap parts them from the rest and they lie far out, or if the gap is `plain`.

    What keeps happening is no fault. Such spells on end are one episode.
    """
    ascending = np.sort(logs)
    gaps = np.diff(ascending)
    for last in np.flatnonzero(gaps > _APART).tolist():
        rest, odd = ascending[: last + 1], logs > ascending[last]
        if len(rest) >= max(_FEWEST, len(logs) - most) and len(run_bounds(odd)) <= _MOST_EPISODES:
            reach = (_SPREADS + _SPREADS_BY_FEW / len(rest)) * rest[
                rest >= 2 * median_of(rest) - ascending[last] - _APART
            ].std()
            if gaps[last] > plain or ascending[last + 1] - median_of(rest) > reach:
                return np.asarray(odd)
    return np.zeros(len(logs), np.bool_)


def _recur(firsts: Integers, lasts: Integers, calendar: tuple[int, ...]) -> NDArray[np.bool_]:
    """Whether each meets another a cycle away, as a night or a weekend does."""
    found, own = np.zeros(len(firsts), np.bool_), np.arange(len(firsts))
    for shift in (way * cycle for cycle in calendar for way in (1, -1)):
        first, stop = lasts.searchsorted(firsts + shift), firsts.searchsorted(lasts + shift, "right")
        found |= stop - first > ((first <= own) & (own < stop))
    return found
