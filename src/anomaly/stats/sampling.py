"""Seeded draws of rows, remembered because the groups of a table ask for the same ones many times."""

from functools import lru_cache

import numpy as np

from anomaly.stats.arrays import Floats, Integers

MOST_RELATED = 1000


@lru_cache(maxsize=512)
def subsamples(n_rows: int, size: int, count: int, seed: int = 0) -> Integers:
    """`count` columns, each of `size` different row numbers. The result is shared: do not change it."""
    rng = np.random.default_rng(seed)
    return np.stack([rng.choice(n_rows, size, replace=False) for _ in range(count)], axis=1)


def at_most(size: int, n_rows: int, seed: int = 0) -> Integers:
    """The numbers of all rows, or of `size` of them."""
    return np.arange(n_rows) if n_rows <= size else np.sort(subsamples(n_rows, size, 1, seed)[:, 0])


def related_blocks(columns: Integers) -> list[Integers]:
    """Relating columns costs the square of their number or more, so past `MOST_RELATED` it is done in even blocks."""
    return [columns] if len(columns) <= MOST_RELATED else np.array_split(columns, -(-len(columns) // MOST_RELATED))


def least(size: int, values: Floats) -> Integers:
    """The numbers of the `size` least values, in their own order. Of equal ones the earlier are taken."""
    (parted := values.copy()).partition(size - 1)
    edge = parted[size - 1]
    reached: Integers = (values <= edge).nonzero()[0]
    if len(reached) == size:  # no tie at the edge
        return reached
    taken = values < edge
    taken[(values == edge).nonzero()[0][: size - np.count_nonzero(taken)]] = True
    return np.flatnonzero(taken)
