"""Short outages of a flat line. They are too brief for shifts, and as single values would vouch for each other."""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of
from anomaly.stats.runs import run_bounds

_MOST_SPELLS, _LONGEST, _JITTER = 4, 5, 2
_CHANCE, _STRENGTH = 0.02, 2.0


def brief_spells(values: Floats) -> Iterator[tuple[int, Change]]:
    """In padded rows that are flat but for a few spells, those that lone departures would seldom make by chance."""
    moves = np.count_nonzero(np.abs(np.diff(values)) > 0, axis=1)
    for series in np.flatnonzero((moves > 0) & (moves <= _MOST_SPELLS * (_LONGEST + 1))).tolist():
        slots = np.flatnonzero(~np.isnan(values[series]))
        known = values[series, slots]
        spells = run_bounds(known != median_of(known))
        if len(spells) > _MOST_SPELLS or _on_schedule(slots[spells - np.array([0, 1])]):
            continue
        for start, stop in spells.tolist():
            if stop - start <= _LONGEST and len(spells) * (len(spells) / len(slots)) ** (stop - start - 1) < _CHANCE:
                yield series, Change(start, stop, "level", _STRENGTH, stop - start).placed(slots)


def _on_schedule(ends: Integers) -> bool:
    """Whether three spells or more begin and end at one interval, as a weekly job does."""
    return len(ends) > 2 and bool(np.ptp(np.diff(ends, axis=0)) <= _JITTER)
