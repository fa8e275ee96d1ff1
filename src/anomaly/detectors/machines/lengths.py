"""Spells that go on far too long, as when a machine sticks, or that end far too soon."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import LONGEST_SHARE, Change
from anomaly.detectors.machines.closures import closures
from anomaly.detectors.machines.states import Spells
from anomaly.stats.arrays import Floats
from anomaly.stats.quantiles import median_of
from anomaly.stats.runs import run_bounds

_SPREADS, _SPREADS_BY_FEW = 4.0, 16.0
_APART_ON_END, _APART, _OUTLASTING = np.log([1.2, 1.8, 3.0])  # from the nearest ordinary spell
_ON_END = 2  # spells, which chance seldom makes the oddest of all
_TOP_GAPS, _TELLING_GAPS = 3.0, 10
_FEWEST, _STRENGTH = 4, 2.0
_FEW_EPISODES, _MOST_EPISODES, _SPELLS_PER_EPISODE = 3, 8, 15


def odd_spells(spells: Spells, calendar: tuple[int, ...]) -> Iterator[tuple[Change, bool]]:
    """At places among all series, and each with whether the machine is on."""
    places, starts, stops = spells.places, spells.edges[:-1], spells.edges[1:]
    firsts, lasts = spells.ends()
    # A hole may hide a part of a spell, and the first and last are cut short.
    least, most = (stops - starts).astype(float), np.append(firsts[1:], np.inf) - np.append(-np.inf, lasts[:-1]) - 1
    closed, brief = closures(spells, calendar), list[tuple[Change, bool]]()
    most[np.roll(closed, 1) | np.roll(closed, -1)] = np.inf  # so is one that the clock ends
    for on in (False, True):
        own = np.flatnonzero((spells.on == on) & ~closed)
        odd = _apart(np.log(least[own]), _OUTLASTING, _most_episodes(len(own)))
        for spell in own[odd].tolist():
            overdue, last = starts[spell] + int(median_of(least[own])), stops[spell] - 1
            last = last if last - overdue <= LONGEST_SHARE * len(places) else overdue
            if spell:
                yield Change(int(places[overdue]), int(places[last]) + 1, "stuck", _STRENGTH, 1), on
            else:  # nothing was due yet, and the news is that the cycling starts
                yield Change(int(firsts[1]), int(firsts[1]) + 1, "level", _STRENGTH, 1), not on
        own = own[~odd & np.isfinite(most[own])]
        for first, stop in run_bounds(_apart(-np.log(most[own] + 1), np.inf, len(own) // 2)).tolist():
            brief.append((Change(int(firsts[own[first]]), int(lasts[own[stop - 1]]) + 1, "brief", _STRENGTH, 1), on))
    # A brief run cuts a rest into two brief ones.
    yield from (one for one in brief if not any(one[0].start < other.start < one[0].stop for other, _ in brief))


def _most_episodes(n_spells: int) -> int:
    return min(max(n_spells // _SPELLS_PER_EPISODE, _FEW_EPISODES), _MOST_EPISODES)


def _apart(logs: Floats, plain: float, most: int) -> NDArray[np.bool_]:
    """The largest, up to `most`, if a gap parts them from the rest and they lie far out, or it is `plain` and rare.

    What keeps happening is no fault. Such spells on end are one episode.
    """
    ascending = np.sort(logs)
    gaps = np.diff(ascending)
    for last in np.flatnonzero(gaps > _APART_ON_END).tolist():
        rest, odd = ascending[: last + 1], logs > ascending[last]
        episodes = np.diff(run_bounds(odd))
        if gaps[last] <= _APART and episodes.min() < _ON_END:
            continue
        if len(rest) >= max(_FEWEST, len(logs) - most) and len(episodes) <= _most_episodes(len(logs)):
            middle = median_of(rest)
            spread = rest[rest >= 2 * middle - rest[-1] - _APART].std()  # without those far out on the other side
            reach = (_SPREADS + _SPREADS_BY_FEW / len(rest)) * spread
            if gaps[last] > max(plain, _TOP_GAPS * _usual_top_gap(gaps[:last])) or ascending[last + 1] - middle > reach:
                return np.asarray(odd)
    return np.zeros(len(logs), np.bool_)


def _usual_top_gap(gaps: Floats) -> float:
    """What chance would leave above these. In a tail, the k-th gap from the top is about a k-th of the first."""
    nearest = gaps[::-1][:_TELLING_GAPS]
    return float(np.mean(nearest * np.arange(2, len(nearest) + 2)))
