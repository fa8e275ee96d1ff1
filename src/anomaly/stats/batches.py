"""Many series in batches that fit the cache. No batch depends on how many cores there are."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from anomaly.stats.arrays import Integers


def batch_count(total: int, cells: int) -> int:
    """One, or an even number, so that two threads end together."""
    count = -(-total // cells)
    return count + count % 2 if count > 1 else 1


def batch_cuts(edges: Integers, cells: int) -> list[int]:
    """The first series of each run that holds about an equal share, of at most about `cells`; and then their number."""
    count = batch_count(int(edges[-1]), cells)
    cuts = edges.searchsorted(np.linspace(0, edges[-1], count + 1)[1:-1]).tolist() if count > 1 else ()
    return sorted({0, *cuts, len(edges) - 1})


def like_lengths(lengths: Integers, cells: int) -> Iterator[Integers]:
    """The numbers of those that are not 0, in batches of about `cells`, none of which straddles a power of 2."""
    classes = np.frexp(lengths)[1]
    for each in sorted(set(classes.tolist()) - {0}):
        alike = (classes == each).nonzero()[0]
        count = min(batch_count(int(lengths[alike].sum()), cells), len(alike))
        for at in range(count):
            yield alike[len(alike) * at // count : len(alike) * (at + 1) // count]


def batches(edges: Integers, cells: int) -> list[Integers]:
    """The edges of those runs."""
    return [edges[first : last + 1] for first, last in pairwise(batch_cuts(edges, cells))] or [edges]
