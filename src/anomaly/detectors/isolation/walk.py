"""The walk of a row down isolation trees, compiled for both the CPU and the GPU.

So it allocates nothing, and only compares and adds: a GPU would fuse a product into a sum, and round it otherwise.
"""

import numpy as np

from anomaly.detectors.isolation.nodes import Floats, Nodes, Rows, or_typical
from anomaly.jit import inlined


@inlined
def pad(row: Rows, typical: Floats, padded_row: Floats) -> None:
    """Copy a row, with its gaps filled and with the -inf that leaves read."""
    for feature in range(len(typical)):
        padded_row[feature] = or_typical(row[feature], typical[feature])
    padded_row[len(typical)] = -np.inf


@inlined
def step(nodes: Nodes, at: np.uint64, row: Floats) -> np.uint64:
    node = nodes[at]
    return np.uint64(node["left"]) + np.uint64(row[node["feature"]] > node["cut"])
