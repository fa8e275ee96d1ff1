"""The walk of a row down isolation trees, compiled for both the CPU and the GPU.

So it allocates nothing, and only compares and adds: a GPU would fuse a product into a sum, and round it otherwise.
"""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.isolation_nodes import Floats, Nodes, Rows, filled
from anomaly.jit import inlined


@inlined
def pad(row: Rows, typical: Floats, padded_row: Floats) -> None:
    """Copy a row, with its gaps filled and with the -inf that leaves read."""
    for feature in range(len(typical)):
        padded_row[feature] = filled(row[feature], typical[feature])
    padded_row[len(typical)] = -np.inf


@inlined
def step(nodes: Nodes, at: np.uint64, row: Floats) -> np.uint64:
    node = nodes[at]
    return np.uint64(node["left"]) + np.uint64(row[node["feature"]] > node["cut"])


@inlined
def walk_trees(
    nodes: Nodes, roots: NDArray[np.uint32], first: int, lanes: int, depth: int, row: Floats, at: NDArray[np.uint64]
) -> float:
    """The total path length of a padded row in `lanes` trees from `first` on. `at` is room for a place in each.

    The trees are walked a level at a time, so that their cache misses overlap.
    """
    for lane in range(lanes):
        at[lane] = roots[np.uint64(first + lane)]
    for _ in range(depth):
        for lane in range(lanes):
            at[lane] = step(nodes, at[lane], row)
    total = 0.0
    for lane in range(lanes):
        total += nodes[at[lane]]["cut"]
    return total
