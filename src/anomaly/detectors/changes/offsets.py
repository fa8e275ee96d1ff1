"""How far each value lies outside the range between the levels before and after it. So a step has no offset."""

from collections.abc import Iterator

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.formulas import extremes
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.selection import SLACK, median_of_three, quantile

BLOCK, USUAL_SHARE, _SHORTEST = 128, 0.8, 3
_FEWEST_ROWS, _FEWEST_BLOCKS = 200, 16
_SAMPLED_OF_BLOCK, _SAMPLED = 15, 500


def with_far_runs(level: Floats, edges: Integers, far: float) -> Iterator[tuple[int, Floats, float]]:
    """The series with two runs or more beyond `far` usual offsets, the offsets of their values, and the usual one.

    Holes have none, and the array is reused.
    """
    if (longest := int(np.diff(edges).max(initial=0))) < _FEWEST_ROWS:
        return
    offsets, (series, count, usual) = np.empty(longest), (-1, 0, 0.0)
    while (found := _next_series(level, edges, series + 1, far, offsets))[1]:
        series, count, usual = found
        yield series, offsets[:count], usual


@kernel
def _next_series(level: Floats, edges: Integers, first: int, far: float, offsets: Floats) -> tuple[int, int, float]:
    sample, spare = np.empty(_SAMPLED + SLACK), np.empty(_SAMPLED + SLACK)
    middles = np.empty(len(offsets) // BLOCK + _FEWEST_BLOCKS)
    for series in range(first, len(edges) - 1):
        n = 0
        for value in level[edges[series] : edges[series + 1]]:
            offsets[np.uint64(n)], n = value, n + (not np.isnan(value))
        # Plain noise spans too few of its steps for anything in it to be far.
        if n < _FEWEST_ROWS or sum(extremes(offsets, 0, n)) * n < far * _steps(offsets, 0, offsets, 1, n - 1):
            continue
        blocks = max(n // BLOCK, _FEWEST_BLOCKS)
        for block in range(blocks):
            start, size = block * n // blocks, n // blocks
            count = min(size, _SAMPLED_OF_BLOCK)
            for at in range(count):
                sample[at] = offsets[start + at * size // count]
            middles[block] = quantile(sample[:count], 0.5, spare)
        for block in range(blocks):
            before, after = _middle_of_three(middles, block - 3, blocks), _middle_of_three(middles, block + 1, blocks)
            low, high, own = min(before, after), max(before, after), offsets[block * n // blocks :]
            for row in range((block + 1) * n // blocks - block * n // blocks):
                own[row] -= min(max(own[row], low), high)
        count = min(n, _SAMPLED)
        for at in range(count):
            sample[at] = abs(offsets[at * n // count])
        usual, run, runs = quantile(sample[:count], USUAL_SHARE, spare), 0, 0
        for row in range(n):
            run = run + 1 if abs(offsets[row]) > far * usual else 0
            runs += run == _SHORTEST
        if runs > 1:
            return series, n, usual
    return 0, 0, 0.0


@summed(1)
def _steps(earlier: Span, later: Span) -> Lanes:
    return abs(later - earlier)


@inlined
def _middle_of_three(middles: Floats, first: int, blocks: int) -> float:
    first = min(max(first, 0), blocks - 3)
    return median_of_three(middles[first], middles[first + 1], middles[first + 2])
