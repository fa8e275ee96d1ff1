"""A far heap is the few largest scores, where an almost empty valley parts them from the rest.

Noise grows rarer as it grows larger, however heavy its tail. A second heap beyond it is something else, and if it
were fitted with the noise, a few dozen spikes would pass for a heavy tail and hide each other.
"""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.selection import SLACK, keep_between

_FEWEST, LARGEST_SHARE = 6, 0.015
_NARROW, _WIDE = 12, 3  # a valley spans one gap between scores for so many scores above it
_LEAST_RATIO, _RESOLUTIONS = 1.25, 3.0  # of its sides, and between them
_DENSER, _EVIDENCE = 4.0, 7.0  # the second in log-likelihood


def far_heaps(descending: Floats, counts: Integers, resolution: float) -> Integers:
    """The size of each row's, or 0. The arguments are those of `fit_tails`."""
    heaps = np.zeros(len(counts), np.int64)
    if LARGEST_SHARE * descending.shape[1] > _FEWEST:
        _count(descending, counts, _RESOLUTIONS * resolution, heaps)
    return heaps


def heaped(scores: Floats, resolution: float) -> Integers:
    """The places of the far heap among `scores`, which may be NaN."""
    if LARGEST_SHARE * len(scores) < _FEWEST:
        return np.empty(0, np.int64)
    known = np.empty(len(scores) + SLACK)
    count = keep_between(scores, len(scores), -np.inf, np.inf, known)
    known[count] = -np.inf
    known[: count + 1].sort()
    size = far_heaps(known[None, count::-1].copy(), np.array([count]), resolution)[0]
    return np.flatnonzero(scores > known[count - size]) if size else np.empty(0, np.int64)


def without_heaps(descending: Floats, heaps: Integers) -> Floats:
    rest = descending.copy()
    for row in heaps.nonzero()[0].tolist():
        rest[row] = np.append(descending[row, heaps[row] :], np.full(heaps[row], -np.inf))
    return rest


@kernel
def _count(descending: Floats, counts: Integers, least_width: float, heaps: Integers) -> None:
    """Only the lowest valley counts. If many scores lie above it, heaps are the way of the data, as of small counts."""
    for row in range(len(counts)):
        scores, last = descending[row], min(counts[row], descending.shape[1] - 1) - 1
        while last > 0 and not scores[last] > -math.inf:  # the smaller ones may not have been given
            last -= 1
        rank, cut, least = last // 2, 0, scores[max(last, 0)]
        while rank >= _FEWEST and not cut:
            for span in (_NARROW, _WIDE):
                gaps = max(rank // span, 1)
                rim, floor = scores[rank - 1] - least, scores[rank - 1 + gaps] - least
                if cut or rim <= max(floor + least_width, _LEAST_RATIO * floor):
                    continue
                if floor <= least_width:  # there is no noise, as among zeros
                    cut = last if span == _NARROW else 0
                elif _lies_under_heap(scores, least, rank, gaps):
                    cut = _steepest_fall(scores, least, rank - gaps // 2, rank + gaps)
            rank -= (max(rank // _NARROW, 1) + 1) // 2
        heaps[row] = cut if _FEWEST <= cut <= LARGEST_SHARE * counts[row] and cut < last else 0


@inlined
def _lies_under_heap(scores: Floats, least: float, rank: int, gaps: int) -> bool:
    """Whether the scores above these `gaps` lie clearly closer, in logarithms. Under no power law do they."""
    rim = scores[rank - 1] - least
    width, found = math.log(rim / (scores[rank - 1 + gaps] - least)), False
    for quarters in range(1, 4):
        count = quarters * rank // 4
        span = max(math.log((scores[rank - 1 - count] - least) / rim), 0.01)
        as_one = (count + gaps) * math.log((count + gaps) / (span + width))
        evidence = count * math.log(count / span) + gaps * math.log(gaps / width) - as_one
        found |= count * width > _DENSER * gaps * span and evidence > _EVIDENCE
    return found


@inlined
def _steepest_fall(scores: Floats, least: float, first: int, stop: int) -> int:
    """How many scores lie above it."""
    cut, steepest = first, 0.0
    for rank in range(first, stop):
        fall = (scores[rank - 1] - least) / (scores[rank] - least)
        if fall > steepest:
            cut, steepest = rank, fall
    return cut
