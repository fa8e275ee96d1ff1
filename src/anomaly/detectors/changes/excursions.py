"""The one spell in which a series lies far beyond all its other values. Ordinary jumps as large hide it as a shift."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import Change, longest_stretch
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers

_FEWEST_OTHERS, _SHORTEST, _LONG_HOLE = 200, 3, 24
_LEAST_GAP = 0.4  # of the range of the others
_CUTS, _GREATEST_STRENGTH, _WIDTH = 8, 4.0, 8


def excursions(values: Floats, spikes: NDArray[np.bool_], lengths: Integers) -> Iterator[tuple[int, Change]]:
    """Of each padded row of `values`, without its `spikes`, which include its holes."""
    if values.shape[1] <= _FEWEST_OTHERS:
        return
    found = _find(np.where(spikes, np.nan, values), lengths)
    for at in np.flatnonzero(found[:, 2] >= 1).tolist():
        start, stop, strength = int(found[at, 0]), int(found[at, 1]), min(float(found[at, 2]), _GREATEST_STRENGTH)
        if spikes[at, max(start - _LONG_HOLE, 0) : start].all():  # a trend or a drift may have got there unseen
            continue
        lasts = stop - start > longest_stretch(int(lengths[at]))
        yield at, Change(start, start + 1 if lasts else stop, "level", strength, min(stop - start, _WIDTH))


@kernel
def _find(values: Floats, lengths: Integers) -> Floats:
    """For each row, the start, stop and strength of the best spell past a line that is crossed only into it and out."""
    found = np.zeros((len(values), 3))
    for series in range(len(values)):
        own, low, high, first = values[series][: lengths[series]], np.inf, -np.inf, np.nan
        for value in own:
            low, high = value if value < low else low, value if value > high else high
            first = value if np.isnan(first) else first
        for cut in range(1, _CUTS):
            line = low + (high - low) * cut / _CUTS
            way, far_end = (1.0, low) if first < line else (-1.0, high)
            start = stop = inside = others = 0
            nearest, farthest, back = np.inf, -np.inf, False
            for row in range(len(own)):
                height = way * (own[row] - line)
                if height > 0:
                    if back:
                        inside = 0
                        break
                    start, stop, inside, nearest = start if inside else row, row + 1, inside + 1, min(nearest, height)
                elif height <= 0:
                    back, others, farthest = inside > 0, others + 1, max(farthest, height)
            span = farthest - way * (far_end - line)
            if inside >= _SHORTEST and others >= _FEWEST_OTHERS and span > 0:
                strength = (nearest - farthest) / span / _LEAST_GAP
                if strength > found[series, 2]:
                    found[series, 0], found[series, 1], found[series, 2] = start, stop, strength
    return found
