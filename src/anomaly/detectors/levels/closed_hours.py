"""The slots of a season at which a series always rests, as a shop's sales do at night.

They have no noise and follow no level, so beside them ordinary values would pass for a change of either.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import Change, longest_stretch
from anomaly.detectors.changes.shifts import shifts
from anomaly.detectors.hampel import NORMAL_MAD
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.padding import of_like_lengths
from anomaly.stats.runs import run_bounds

_ALWAYS = 0.9  # of the cycles
_LEAST_CLOSED, _MOST_IDLE = 0.1, 0.25  # of all slots; of the open ones
_LEAST_IDLE, _OUTAGE_CHANCE = 0.05, 1e-4
_CLEAR = 5.0  # in standard errors


def closed_slots(
    values: Floats, lengths: Integers, periods: tuple[int, ...], *, at_rest: bool = True
) -> NDArray[np.bool_]:
    """For each padded row of `values`. None are closed in one that often rests at other times too, as rare counts do.

    Unless `at_rest`, a value that leaves its rest in a closed slot is marked too, and one alone opens no slot.

    >>> closed_slots(np.array([[0, 5, 7, 0, 6, 0, 0, 4, 8.0]]), np.array([9]), (3,)).nonzero()[1].tolist()
    [0, 3, 6]
    """
    count, length = values.shape
    closed, resting = np.zeros(values.shape, np.bool_), values == np.fmin.reduce(values, axis=1, keepdims=True)
    if (resting.sum(axis=1, dtype=np.int32) / lengths).max(initial=0) < _LEAST_CLOSED:
        return closed
    known = ~np.isnan(values)
    for period in (period for period in periods if 2 * period <= length):
        rests, seen = (
            np.pad(marks, ((0, 0), (0, -length % period))).reshape(count, -1, period).sum(axis=1)
            for marks in (resting, known)
        )
        always = (rests >= _ALWAYS * seen) | ((rests == seen - 1) & (rests > 2) & (not at_rest))
        closed |= (always & (seen > 1) & (2 * period <= lengths)[:, None])[:, np.arange(length) % period]
    marked, closed = closed & (resting if at_rest else known), closed & resting
    idle, opened = ((marks & ~closed).sum(axis=1) for marks in (resting, known))
    closing = (closed.sum(axis=1) / lengths >= _LEAST_CLOSED) & (idle < _MOST_IDLE * opened)
    return np.asarray(marked & closing[:, None])


def closed_places(values: Floats, edges: Integers, periods: tuple[int, ...], chosen: NDArray[np.bool_]) -> Integers:
    """The same as places, at rest or not, in the `chosen` ones of many series end to end."""
    found = [np.empty(0, np.int64)]
    for batch in of_like_lengths(edges, chosen) if periods else ():
        found.append(batch.places(closed_slots(batch.rows(values), batch.lengths, periods, at_rest=False)))
    return np.concatenate(found)


def in_open_hours(
    found: list[tuple[int, Change]],
    values: Floats,
    level: Floats,
    calm: Floats,
    closed: NDArray[np.bool_],
    lengths: Integers,
) -> Iterator[tuple[int, Change]]:
    """The shifts `found` in rows that never close. In the others, what the open slots show or bear out."""
    closing, theirs = np.asarray(closed.any(axis=1)), defaultdict(list)
    for at, change in found:
        if not closing[at]:
            yield at, change
        else:  # the closed slots stay put, so a change of level in the open ones may look like one of noise
            theirs[at].append(change._replace(kind="level"))
    for at in np.flatnonzero(closing).tolist():
        holes, slots = np.isnan(values[at]), np.flatnonzero(~closed[at, : lengths[at]])
        own = shifts(level[None, at, slots], calm[None, at, slots], holes[None, slots], np.array([len(slots)]))
        changes = [
            *(one.placed(slots) for one in _outages(values[at, slots] == np.nanmin(values[at]))),
            *(one for one in theirs[at] if _borne_out(level[at], ~closed[at] & ~holes, one)),
            *(one.placed(slots) for _, one in own),
        ]
        kept: list[Change] = []
        for one in sorted(changes, key=lambda one: one.lasts):
            if not any(one.start - one.width < other.stop and other.start < one.stop + one.width for other in kept):
                kept.append(one)
                yield at, one


def _outages(resting: NDArray[np.bool_]) -> Iterator[Change]:
    """Runs at rest in open hours that are too long for chance. Up to three do not excuse each other."""
    starts, stops = run_bounds(resting).T
    order = np.argsort(starts - stops, kind="stable")
    others = (stops - starts)[order[3:]]
    rate = max(others.sum() / len(resting), _LEAST_IDLE)
    bar = max(math.log(_OUTAGE_CHANCE / len(resting)) / math.log(rate), 2 * others.max(initial=0))
    for start, stop in zip(starts[order[:3]].tolist(), stops[order[:3]].tolist(), strict=True):
        if bar < stop - start <= longest_stretch(len(resting)):
            yield Change(start, stop, "level", (stop - start) / bar, stop - start)


def _borne_out(level: Floats, opened: NDArray[np.bool_], change: Change) -> bool:
    values = level[opened]
    start, stop = np.flatnonzero(opened).searchsorted([change.start, change.stop])
    inside = values[start : start + change.width if change.lasts else stop]
    before = values[max(start - max(len(inside), 2 * change.width), 0) : start]
    if not len(inside) or not len(before):
        return False
    error = np.median(np.abs(np.diff(values))) / NORMAL_MAD * np.sqrt((1 / len(inside) + 1 / len(before)) / 2)
    return bool(abs(inside.mean() - before.mean()) > _CLEAR * error)
