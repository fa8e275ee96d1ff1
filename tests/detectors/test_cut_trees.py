"""The trees of the random cut forest, against plain twins."""

import math
from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from anomaly.detectors.cut.forest import RandomCutForest


class Node:
    """A plain tree, which holds its points at every node."""

    def __init__(self, points, axis=None, cut=None, left=None, right=None):
        self.points, self.axis, self.cut, self.left, self.right = points, axis, cut, left, right


def plain_tree(model, tree, node=None):
    """A copy of one tree, checking every mass, box and cut on the way."""
    forest = model._forest
    node = forest.heads["root"][tree] if node is None else node
    own, corners = forest.nodes[tree, node], forest.corners[tree].reshape(-1, forest.size)
    if node >= forest.capacity:
        assert own["mass"] >= 1
        assert own["span"] == 0
        return Node(np.tile(corners[forest.capacity + node], (own["mass"], 1)))
    left, right = plain_tree(model, tree, own["left"]), plain_tree(model, tree, own["right"])
    points = np.vstack([left.points, right.points])
    assert own["mass"] == len(points)
    assert corners[2 * node].tolist() == points.min(axis=0).tolist()
    assert corners[2 * node + 1].tolist() == points.max(axis=0).tolist()
    assert math.isclose(own["span"], np.ptp(points, axis=0).sum())
    assert left.points[:, own["axis"]].max() <= own["cut"] < right.points[:, own["axis"]].min()
    return Node(points, own["axis"], own["cut"], left, right)


def inserted(node, point, rng):
    """The tree with `point` in it, by the paper's algorithm. The old tree is left whole, which is the deletion."""
    points = np.vstack([node.points, point])
    sides = np.ptp(points, axis=0)
    if not sides.any():
        return Node(points)
    axis = np.searchsorted(np.cumsum(sides), rng.random() * sides.sum())
    cut = points[:, axis].min() + rng.random() * sides[axis]
    if cut < node.points[:, axis].min():
        return Node(points, axis, cut, Node(point[None]), node)
    if cut >= node.points[:, axis].max():
        return Node(points, axis, cut, node, Node(point[None]))
    if point[node.axis] <= node.cut:
        return Node(points, node.axis, node.cut, inserted(node.left, point, rng), node.right)
    return Node(points, node.axis, node.cut, node.left, inserted(node.right, point, rng))


def measured(node, point):
    """The collusive displacement of a point in a tree, its depth, and the axis of the cut above it."""
    largest, depth, axis = 0.0, 0, None
    while node.left:
        axis, depth = node.axis, depth + 1
        node, other = (node.left, node.right) if point[axis] <= node.cut else (node.right, node.left)
        largest = max(largest, len(other.points) / len(node.points))
    return largest, depth, axis


def outline(node):
    return (int(node.axis), outline(node.left), outline(node.right)) if node.left else tuple(node.points.ravel())


def outline_chances(points):
    """The exact chance of each outline, from the definition of a random cut tree."""
    total = np.ptp(points, axis=0).sum()
    if not total:
        return {tuple(points.ravel()): 1.0}
    chances = Counter()
    for axis, column in enumerate(points.T):
        values = np.unique(column)
        for cut, length in zip(values[:-1], np.diff(values), strict=True):
            for left, left_chance in outline_chances(points[column <= cut]).items():
                for right, right_chance in outline_chances(points[column > cut]).items():
                    chances[axis, left, right] += length / total * left_chance * right_chance
    return chances


STREAMS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "duplicates": lambda rng, shape: rng.integers(0, 2, shape).astype(float),
    "flat stretches": lambda rng, shape: np.repeat(rng.normal(size=shape), 30, axis=0)[: shape[0]],
    "all scales": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-320, 299, shape),
    "neighbouring floats": lambda rng, shape: 1 + rng.integers(0, 3, shape) * 2.0**-52,
    "gaps": lambda rng, shape: np.where(rng.random(shape) < 0.3, np.nan, rng.normal(size=shape)),
}


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.parametrize(("capacity", "width", "lags"), [(1, 1, 1), (2, 2, 1), (12, 1, 1), (16, 3, 6), (9, 8, 1)])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_masses_boxes_and_samples_are_right_after_any_run_of_inserts_and_deletes(kind, capacity, width, lags, start):
    rng = np.random.default_rng(capacity)
    rows = STREAMS[kind](rng, (400, width))
    rows[0] = 1.0
    last_present = np.maximum.accumulate(np.where(np.isnan(rows), 0, np.arange(len(rows))[:, None]))
    shingles = sliding_window_view(np.take_along_axis(rows, last_present, axis=0).ravel(), width * lags)[::width]
    model = getattr(RandomCutForest(2, capacity, lags, time_decay=0.5 / capacity), start)(rows[:8])
    for block in np.split(rows[8:], np.sort(rng.choice(np.arange(1, 392), 8, replace=False))):
        model.partial_fit(block)
        held = min(capacity, model.n_samples_seen_ - lags + 1)
        for tree in range(2):
            sample = shingles[model._forest.samples["number"][tree, :held]]
            assert sorted(plain_tree(model, tree).points.tolist()) == sorted(sample.tolist())


def test_a_tree_that_is_one_long_chain_fits_its_arrays():
    values = 1e-250 * 1e15 ** np.arange(16.0)
    model = RandomCutForest(1, 16).partial_fit(values)
    assert measured(plain_tree(model, 0), values[:1])[1] == 15
    assert model.anomaly_score([0.0]) == pytest.approx(math.log2(17) / 16)


@pytest.mark.parametrize("way", ["in bulk", "by insertion", "by insertion in reverse", "after deletions"])
def test_trees_have_the_distribution_of_the_definition_however_they_were_built(way):
    points = np.array([[0, 0], [1, 4], [3, 1], [1, 4], [6, 2.0]])
    model = RandomCutForest(3000, len(points), time_decay=1)
    if way == "in bulk":
        model.fit(points)
    elif way == "after deletions":
        model.fit([[2, 2], [-5, 9], [1, 4], [9, 0], [0.5, 3]])
        model._forest.seen += 100  # the first points are now so old that each new one evicts one of them
        model.partial_fit(points)
    else:
        model.partial_fit(points[::-1] if "reverse" in way else points)
    counts, chances = Counter(outline(plain_tree(model, tree)) for tree in range(3000)), outline_chances(points)
    assert set(counts) <= set(chances)
    assert stats.chisquare([counts[key] for key in chances], [3000 * p for p in chances.values()]).pvalue > 0.001


@pytest.mark.parametrize("width", [2, 9])
def test_the_three_answers_are_the_means_of_inserting_measuring_and_deleting(width):
    rng = np.random.default_rng(width)
    rows = np.vstack([rng.normal(size=(34, width)), np.full((3, width), 6.0), np.zeros((3, width))])
    model = RandomCutForest(2, 40).partial_fit(rng.permutation(rows))
    trees = [plain_tree(model, tree) for tree in range(2)]
    for probe in [np.full(width, 0.3), np.full(width, 6.1), 9 * np.eye(width)[1], np.full(width, 3.0)]:
        trials = [measured(inserted(tree, probe, rng), probe) for tree in trees for _ in range(600)]
        displacement, depth, axis = np.array(trials).T
        score = math.log2(41) / depth
        answers = [model.codisp(probe)[0], model.anomaly_score(probe)[0], *model.attribution(probe)[0]]
        twins = [displacement, score, *(score * (axis == column) for column in range(width))]
        for answer, twin in zip(answers, twins, strict=True):
            assert answer == pytest.approx(twin.mean(), abs=4 * stats.sem(twin) + 0.005)


def test_codisp_of_a_point_that_the_trees_hold_is_exactly_that_of_one_more_copy():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 4, (30, 2)).astype(float)
    model = RandomCutForest(3, 30).fit(rows)
    trees = [plain_tree(model, tree) for tree in range(3)]
    twin = [np.mean([measured(inserted(tree, row, rng), row)[0] for tree in trees]) for row in rows]
    assert model.codisp(rows) == pytest.approx(twin)


@pytest.mark.parametrize("decay", [0, 0.002, None])
def test_a_bulk_fit_keeps_the_samples_that_streaming_would(decay):
    rows = np.random.default_rng(0).normal(size=30_000)
    bulk, streamed = (getattr(RandomCutForest(3, 16, 2, decay), way)(rows) for way in ("fit", "partial_fit"))
    assert np.sort(bulk._forest.samples["number"]).tolist() == np.sort(streamed._forest.samples["number"]).tolist()


def test_without_decay_every_row_is_as_likely_to_be_held():
    numbers = RandomCutForest(400, 20, time_decay=0).partial_fit(np.arange(1000.0))._forest.samples["number"]
    assert stats.chisquare(np.bincount(numbers.ravel() // 50)).pvalue > 0.001


def test_by_default_a_tenth_of_the_rows_enter_a_tree_and_their_chance_to_stay_decays_exponentially():
    ages = 9999 - RandomCutForest(100, 64).partial_fit(np.arange(10_000.0))._forest.samples["number"].ravel()
    assert stats.kstest(ages + 0.5, "expon", (0, 640)).pvalue > 0.001
    assert np.sum(ages < 50) / (100 * 50) == pytest.approx(0.1, rel=0.15)
