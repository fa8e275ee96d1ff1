"""Isolation trees to and from plain arrays. The kernels check no bounds, so everything is checked here."""

import numpy as np

from anomaly.detectors.estimator import State, require, stored_array
from anomaly.detectors.isolation.nodes import LENGTH_UNIT, NODE
from anomaly.detectors.isolation.trees import Trees

_DEEPEST = 40


def trees_to_state(trees: Trees) -> State:
    state = {name: np.asarray(value) for name, value in trees._asdict().items() if name != "nodes"}
    return state | {name: trees.nodes[name] for name in ("cut", "feature", "left")}


def trees_from_state(state: State) -> Trees:
    """Raises InputError unless the arrays form whole trees."""
    cut = stored_array(state, "cut", np.float64, 1)
    feature = stored_array(state, "feature", np.uint32, 1)
    left = stored_array(state, "left", np.uint32, 1)
    starts = stored_array(state, "starts", np.uint32, 1)
    typical = stored_array(state, "typical", np.float64, 1)
    depth = int(stored_array(state, "depth", np.int64, 0))
    usual_length = float(stored_array(state, "usual_length", np.float64, 0))

    longest_path = 3 * depth  # the levels that were built, and what a full leaf stands for
    require(1 <= depth <= _DEEPEST and 1 <= usual_length <= longest_path, "the depth is out of range")
    require(len(typical) and np.isfinite(typical).all() and np.isfinite(cut).all(), "a value is not finite")
    sizes = starts[1:].astype(np.int64) - starts[:-1]
    require(len(sizes) and starts[0] == 0 and (sizes > 0).all(), "the trees do not follow one another")
    require(starts[-1] == len(cut) == len(feature) == len(left), "the arrays differ in length")

    index = np.arange(len(left))
    is_leaf = left == index
    inside_tree = (left > index) & (left < np.repeat(starts[1:], sizes) - 1)
    require((is_leaf | inside_tree).all(), "a node points outside its tree")
    known_column = np.where(is_leaf, feature == len(typical), feature < len(typical))
    require(known_column.all(), "a node reads a column that does not exist")
    lengths = cut[is_leaf]
    valid_length = (lengths >= 0) & (lengths <= longest_path) & (lengths % LENGTH_UNIT == 0)
    require(valid_length.all(), "a path length is out of range")
    reached = np.concatenate([starts[:-1], left[~is_leaf], left[~is_leaf] + 1])
    require(np.array_equal(np.sort(reached), index), "a node has no parent, or several")
    level = starts[:-1]
    for _ in range(depth):
        children = left[level[~is_leaf[level]]]
        level = np.concatenate([children, children + 1])
    require(is_leaf[level].all(), "a tree is deeper than stated")

    nodes = np.empty(len(cut), NODE)
    nodes["cut"], nodes["feature"], nodes["left"] = cut, feature, left
    return Trees(nodes, starts, typical, depth, usual_length)
