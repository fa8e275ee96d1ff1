"""Runs of one value in a series that mostly keeps moving, as when a sensor sticks."""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.changes.change import LONGEST_SHARE, Change, longest_stretch
from anomaly.detectors.changes.usual_spells import keep_a_beat
from anomaly.stats.arrays import Floats, Integers

_USUAL_RUNS, _APART = 12, 3.0  # the least length: in usual runs, and in the longest other one
_FEW, _FEWEST_OTHERS, _LONGEST_USUAL = 3, 30, 4
_LARGEST_SHARE = 0.15  # of the rows, for many runs


def frozen(values: Floats, n_values: Integers) -> Iterator[tuple[int, Change]]:
    """Runs far longer than the others, in the padded rows of `values`."""
    same, reach = values[:, 1:] == values[:, :-1], _USUAL_RUNS - 1
    if np.count_nonzero(same) < reach:
        return
    counts = same.cumsum(axis=1)
    for series in np.flatnonzero((counts[:, reach:] - counts[:, :-reach] == reach).any(axis=1)).tolist():
        bounds = np.flatnonzero(np.concatenate([[True], ~same[series], [True]]))
        known = ~np.isnan(held := values[series, bounds[:-1]])
        runs = bounds[:-1][known], np.diff(bounds)[known], held[known]
        for change in _many(*runs) or _few(*runs):
            if change.width <= longest_stretch(int(n_values[series])):
                yield series, change
            elif change.start:
                yield series, change._replace(stop=change.start + 1, width=reach)


def _few(starts: Integers, lengths: Integers, held: Floats) -> list[Change]:
    """Up to three do not excuse each other."""
    order = lengths.argsort(kind="stable")[::-1]
    if not (bar := _least_length(others := lengths[order[_FEW:]])):
        return []
    bar = max(bar, _APART * others[0])
    runs = order[:_FEW][lengths[order[:_FEW]] >= bar]
    often_off = len(runs) == _FEW and lengths[runs].sum() > LONGEST_SHARE * lengths.sum() and not np.ptp(held[runs])
    return [] if often_off else _changes(starts[runs], lengths[runs], bar)


def _many(starts: Integers, lengths: Integers, held: Floats) -> list[Change]:
    """A sensor sticks wherever it was, and at any time. A rest or a cap keeps its value, and a closing its hours."""
    if np.count_nonzero(lengths >= _USUAL_RUNS) <= _FEW or not (bar := _least_length(lengths[lengths < _USUAL_RUNS])):
        return []
    long = lengths >= bar
    rows, nearly = lengths[long].sum(), lengths[~long & (_APART * lengths >= bar)].sum()
    if not _APART * nearly < rows <= _LARGEST_SHARE * lengths.sum():
        return []
    found = _changes(starts[long], lengths[long], bar)
    at_rest = 2 * np.unique_counts(held[long]).counts.max() >= len(found)
    return [] if at_rest or keep_a_beat(found, _FEW + 1) else found


def _least_length(ordinary: Integers) -> float:
    """Of a freeze beside runs of these lengths; 0 if they are too few or too long for a series that keeps moving."""
    if len(ordinary) < _FEWEST_OTHERS or (usual := float(ordinary @ ordinary / ordinary.sum())) > _LONGEST_USUAL:
        return 0.0
    return _USUAL_RUNS * usual


def _changes(starts: Integers, lengths: Integers, bar: float) -> list[Change]:
    runs = zip(starts.tolist(), lengths.tolist(), strict=True)
    return [Change(start, start + length, "frozen", length / bar, length) for start, length in runs]
