"""Many series in batches that fit the cache. No batch depends on how many cores there are."""

from itertools import pairwise

import numpy as np

from anomaly.stats.arrays import Integers


def batch_count(total: int, cells: int) -> int:
    """One, or an even number, so that two threads end together."""
    count = -(-total // cells)
    return count + count % 2 if count > 1 else 1


def batches(edges: Integers, cells: int) -> list[Integers]:
    """The edges of runs of whole series that hold about equal shares, of at most about `cells` each."""
    if (count := batch_count(int(edges[-1]), cells)) < 2:
        return [edges]
    cuts = edges.searchsorted(np.arange(1, count) * (edges[-1] / count))
    return [edges[first : last + 1] for first, last in pairwise(sorted({0, *cuts.tolist(), len(edges) - 1}))]
