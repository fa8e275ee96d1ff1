"""Long pauses: the zeros before a product's launch, or a halt, as when a shop closes for months or for good.

They have no season and no noise, so a fit that took them in would miss on both sides.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anomaly.detectors.changes import longest_stretch
from anomaly.detectors.counters import counter_rates
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers

SHORTEST_PAUSE = 12
_FEWEST_MOVES = 40
_MOST_STRAYS, _CHANCE_PAUSE = 8, 2
_LONG_HALT = 0.25  # of the series; a shorter one spoils no fit, and is flagged from start to end
_TELLING_MOVES = 8


class Pause(NamedTuple):
    """A move is to a new value other than 0. All are given by their places."""

    places: slice
    closing: Integers
    """The last few moves before it; none before a launch."""
    strays: Integers
    """The moves in it, such as test sales."""
    opening: Integers
    """The first few moves after it; none if it is for good."""


def leave_out_pauses(values: Floats, edges: Integers) -> tuple[Floats, list[Pause]]:
    """`values` with holes before each launch and in each long halt; and those pauses.

    >>> _, (pause,) = leave_out_pauses(np.r_[np.ones(60), np.zeros(15), 7, np.zeros(4), 1:42], np.array([0, 60, 121]))
    >>> pause.places, pause.strays.tolist(), pause.opening.tolist()
    (slice(60, 80, None), [75], [80, 81, 82, 83, 84, 85, 86, 87])
    """
    found, rest = list[Pause](), values
    for series, places in _pauses(values, edges):
        if places.start > series.start:
            harmful = places.stop - places.start > _LONG_HALT * (series.stop - series.start)
        else:  # at any other value the series is frozen, unless it is a counter
            harmful = np.nanmedian(values[places]) == 0 or bool(_rates(values[series]))
        if harmful:
            known = series.start + np.flatnonzero(~np.isnan(values[series]))
            moves = known[(values[known] != 0) & (values[known] != np.append(0, values[known[:-1]]))]
            before, inside, after = np.split(moves, moves.searchsorted([places.start, places.stop]))
            rest = rest if found else values.copy()
            rest[places] = np.nan
            found.append(Pause(places, before[-_TELLING_MOVES:], inside, after[:_TELLING_MOVES]))
    return rest, found


def without_pauses(values: Floats, edges: Integers) -> Floats:
    """`values`, of shape [slots, columns], with holes before each launch and in each halt, however short."""
    columns = values.T.ravel()
    edges = np.append(edges[:-1] + edges[-1] * np.arange(values.shape[1])[:, None], len(columns))
    columns = columns.copy() if (pauses := list(_pauses(columns, edges))) else columns
    for series, places in pauses:
        if counter := _rates(columns[series]):
            columns[series] = counter[0]  # or its total would still bend at the holes
        columns[places] = np.nan
    return columns.reshape(values.shape[::-1]).T


def _rates(values: Floats) -> tuple[Floats, Floats] | None:
    return counter_rates(values, np.array([0, len(values)]))


def _pauses(values: Floats, edges: Integers) -> Iterator[tuple[slice, slice]]:
    """Each after its series. What follows a launch must last, or else it is a burst."""
    probes = values[:: SHORTEST_PAUSE // 2]
    if (probes[1:] == probes[:-1]).any():
        found = np.zeros((len(edges) - 1, 3), np.int64)
        _find_pauses(np.require(values, float, ["C", "W"]), np.require(edges, np.int64, ["C", "W"]), found)
        for series in np.flatnonzero(found.any(axis=1)).tolist():
            (start, stop), (launch, halt, resumed) = edges[series : series + 2].tolist(), found[series].tolist()
            if stop - launch - (resumed - halt) > longest_stretch(stop - start) or not launch:
                parts = [slice(start, launch)] * bool(launch) + [slice(halt, resumed)] * bool(halt)
                yield from ((slice(start, stop), part) for part in parts)


@kernel
def _find_pauses(values: Floats, edges: Integers, found: Integers) -> None:
    """For each series, where any launch is, and where any halt starts and stops.

    Either is over twice as long as the usual pauses between moves, which closed hours, a switch or rare events make.
    """
    early, places = np.empty(_MOST_STRAYS + 1, np.int64), np.empty(_MOST_STRAYS + 1, np.int64)
    for series in range(len(found)):
        moves = pause = wait = usual = longest = halt = resumed = moved = 0
        last, stop = 0.0, edges[series + 1]
        for row in range(edges[series], stop + 1):
            value = values[row] if row < stop else math.inf
            if value == 0 or value == last:
                pause, last = pause + 1, value
            elif not math.isnan(value):
                if moves <= _MOST_STRAYS:
                    early[moves], places[moves], wait = pause, row, max(wait, pause)
                elif pause > longest:
                    usual, longest, halt, resumed = longest, pause, moved + 1, row
                else:
                    usual = max(usual, pause)
                moves, pause, last, moved = moves + 1, 0, value, row
        bar, strays = max(SHORTEST_PAUSE, 2 * usual + 1), _MOST_STRAYS
        # Two weekends excuse each other, though the start of the series cuts one short.
        launched = wait >= bar and (wait > longest or longest > _LONG_HALT * (stop - edges[series]))
        if moves > _FEWEST_MOVES and launched:
            while early[strays] <= max(usual, _CHANCE_PAUSE):
                strays -= 1
            found[series, 0] = places[strays]
        if moves > _FEWEST_MOVES and longest >= bar and (launched or longest > 2 * wait):
            found[series, 1], found[series, 2] = halt, resumed
