"""Long pauses: the zeros before a product's launch, or a halt, as when a shop closes for months or for good.

They have no season and no noise, so a fit that took them in would miss on both sides.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anomaly.detectors.changes.change import longest_stretch
from anomaly.detectors.levels.counters import counter_rates
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels

SHORTEST_PAUSE = 12
_FEWEST_MOVES = 40
_MOST_STRAYS, _CHANCE_PAUSE = 8, 2
_LONG_HALT, _FEW_CYCLES = 0.25, 8  # a fit is spoilt by a halt of this share of the series, or of one of so few cycles
_TELLING_MOVES = 8
_TEST_SALE = 0.1  # of the values after the launch


class Pause(NamedTuple):
    """A move is to a new value other than 0. All are given by their places."""

    places: slice
    closing: Integers
    """The last few moves before it; none before a launch."""
    strays: Integers
    """The moves in it, such as test sales."""
    opening: Integers
    """The first few moves after it; none if it is for good."""


def leave_out_pauses(values: Floats, edges: Integers, periods: tuple[int, ...] = ()) -> tuple[Floats, list[Pause]]:
    """`values` with holes before each launch and in each long halt; and those pauses.

    >>> _, (pause,) = leave_out_pauses(np.r_[np.ones(60), np.zeros(15), 7, np.zeros(4), 1:42], np.array([0, 60, 121]))
    >>> pause.places, pause.strays.tolist(), pause.opening.tolist()
    (slice(60, 80, None), [75], [80, 81, 82, 83, 84, 85, 86, 87])
    """
    found, rest = list[Pause](), values
    for series, places in _pauses(values, edges):
        if places.start > series.start:
            length, n_slots = places.stop - places.start, series.stop - series.start
            harmful = length > _LONG_HALT * n_slots or any(n_slots / _FEW_CYCLES < one <= length for one in periods)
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
    if (probes[1:] == probes[:-1]).any() or np.isnan(probes).any():
        found = np.zeros((len(edges) - 1, 3), np.int64)
        _find_pauses(for_kernels(values), for_kernels(edges, np.int64), found)
        for series in np.flatnonzero(found.any(axis=1)).tolist():
            (start, stop), (launch, halt, resumed) = edges[series : series + 2].tolist(), found[series].tolist()
            if stop - launch - (resumed - halt) > longest_stretch(stop - start) or not launch:
                began = start + _ordinary_start(values[start:stop], launch - start) if launch else start
                parts = [slice(began, launch)] * bool(launch) + [slice(halt, resumed)] * bool(halt)
                yield from ((slice(start, stop), part) for part in parts)


def _ordinary_start(values: Floats, launch: int) -> int:
    """How many values come before the pause. If it starts with a run of the later size, the pause is an outage."""
    sizes = np.abs(values)
    places = np.flatnonzero(sizes > 0)
    run, later = places[places < launch], places[places >= launch][:_FEWEST_MOVES]
    if len(run) < 2 or run[0] > SHORTEST_PAUSE or np.ptp(run) >= 2 * len(run) or launch - run[-1] <= SHORTEST_PAUSE:
        return 0
    return int(run[-1]) + 1 if sizes[run].max() > _TEST_SALE * sizes[later].max() else 0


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
