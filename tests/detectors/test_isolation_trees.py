import hashlib
import math
import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest as ReferenceForest

from anomaly import InputError, SettingError
from anomaly.detectors.isolation import cpu as isolation_cpu
from anomaly.detectors.isolation.cpu import score_row, try_row
from anomaly.detectors.isolation.nodes import LENGTH_UNIT, unbuilt_lengths
from anomaly.detectors.isolation.scores import score_rows
from anomaly.detectors.isolation.trees import grow_trees


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_gaps(rows):
    return np.where(np.random.default_rng(1).random(rows.shape) < 0.1, np.nan, rows)


DATA = {
    "gaussian": normal(600, 5),
    "wide": normal(300, 40),
    "one skewed column": np.exp(2 * normal(300, 1)),
    "constant columns": np.column_stack([normal(400, 2), np.ones((400, 6))]),
    "duplicates": np.round(normal(500, 3)),
    "one-hot": np.eye(12)[np.random.default_rng(0).geometric(0.3, 400) % 12],
    "all alike": np.ones((50, 2)),
    "one row": normal(1, 3),
    "two rows": normal(2, 3),
    "three rows": normal(3, 2),
    "seven rows": normal(7, 2),
}
HARD_DATA = DATA | {
    "gaps": with_gaps(normal(400, 4)),
    "float32": with_gaps(normal(400, 4)).astype(np.float32),
    "large offset": 1e9 + 1e-3 * normal(400, 2),
    "huge": np.clip(normal(400, 2), -1, 1) * 1.7e308,
    "tiny": normal(400, 2) * 1e-320,
    "at the ends of float32": normal(400, 2) * [2e38, 1e-44],
}


def plain_scores(trees, rows):
    """The slow twin of the kernels."""
    nodes = trees.nodes.tolist()
    scores = []
    for row in np.where(np.isnan(rows), trees.typical, rows).tolist():
        lengths = []
        for at in trees.starts[:-1].tolist():
            cut, feature, left = nodes[at]
            while left != at:
                at = left if row[feature] <= cut else left + 1
                cut, feature, left = nodes[at]
            lengths.append(cut)
        scores.append(2 ** -(sum(lengths) / len(lengths) / trees.usual_length))
    return scores


def scores_by(method, trees, rows, monkeypatch):
    monkeypatch.setattr(isolation_cpu, "sweep_pays", lambda *_: method == "sweep")
    return score_rows(trees, rows)


@pytest.mark.parametrize("name", DATA)
def test_scores_averaged_over_seeds_match_scikit_learn(name):
    rows = DATA[name]
    probes = np.vstack([rows[:100], 2 * normal(20, rows.shape[1], seed=9)])
    ours = np.mean([score_rows(grow_trees(rows, 2000, 256, seed), probes) for seed in range(20)], axis=0)
    # The reference is noisy where cuts are random: it takes thousands of trees to be good to 0.01.
    size = 5 if name in ("all alike", "one row", "two rows") else 750
    references = [ReferenceForest(n_estimators=size, random_state=seed).fit(rows) for seed in range(4)]
    theirs = -np.mean([reference.score_samples(probes) for reference in references], axis=0)
    assert np.abs(ours - theirs).max() < 0.01


@pytest.mark.parametrize("name", HARD_DATA)
def test_every_kernel_gives_the_same_bits_and_agrees_with_a_plain_walk(name, monkeypatch):
    rows = HARD_DATA[name]
    trees = grow_trees(rows, 70, 256, 3)
    rows = rows[:100]
    walked = scores_by("walk", trees, rows, monkeypatch)
    np.testing.assert_allclose(walked, plain_scores(trees, rows), rtol=1e-14)
    assert scores_by("sweep", trees, rows, monkeypatch).tolist() == walked.tolist()
    assert [score_row(trees, row, np.array([70]))[0] for row in rows.astype(float)] == walked.tolist()
    assert [try_row(*trees, row) for row in rows] == walked.tolist()


@pytest.mark.parametrize("scale", [1.0, 1e-42, 1e38, 1e200])
def test_a_sweep_is_exact_for_values_on_and_beside_a_cut(scale, monkeypatch):
    trees = grow_trees(normal(300, 1) * scale, 20, 64, 0)
    cuts = trees.nodes["cut"][trees.nodes["feature"] == 0]
    rows = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])[:, None]
    swept = scores_by("sweep", trees, rows, monkeypatch)
    assert swept.tolist() == scores_by("walk", trees, rows, monkeypatch).tolist()


@pytest.mark.parametrize("max_samples", [2, 256, 1024, 5000])
def test_scores_do_not_depend_on_batch_size_or_thread_count(max_samples):
    rows = with_gaps(normal(9001, 3))
    trees = grow_trees(rows, 100, max_samples, 0)
    whole = score_rows(trees, rows, threads=1)
    np.testing.assert_allclose(whole[:20], plain_scores(trees, rows[:20]), rtol=1e-14)
    for threads in (None, 2, 3):
        assert np.array_equal(score_rows(trees, rows, threads=threads), whole)
    for size in (7, 65, 1000):
        batches = [score_rows(trees, rows[start : start + size]) for start in range(0, len(rows), size)]
        assert np.array_equal(np.concatenate(batches), whole)


def test_scores_have_the_same_bits_on_every_platform():
    rows = (np.arange(5000, dtype=np.int64) ** 2 * 7919 % 10007).reshape(1000, 5) / 8
    scores = score_rows(grow_trees(rows, 100, 256, 42), rows)
    assert hashlib.sha256(scores.astype("<f8").tobytes()).hexdigest()[:16] == "72eb447db2aca5e5"


def test_a_smaller_forest_is_a_prefix_of_a_larger_one():
    rows = normal(3000, 1)
    counts = np.array([1, 64, 200, 200, 800])
    large = grow_trees(rows, 800, 1000, 5)
    in_one_pass = score_row(large, rows[0], counts)
    for count, score in zip(counts, in_one_pass, strict=True):
        small = grow_trees(rows, count, 1000, 5)
        assert np.array_equal(small.nodes, large.nodes[: len(small.nodes)])
        assert np.array_equal(score_rows(small, rows), score_rows(large, rows, n_trees=count))
        assert score_rows(small, rows[:1])[0] == score


def test_neighbouring_seeds_share_no_trees():
    forests = [grow_trees(DATA["gaussian"], 50, 256, seed) for seed in (-1, 0, 1, 2)]
    assert len({cut for trees in forests for cut in trees.nodes["cut"][trees.starts[:-1]]}) == 200


def test_float32_rows_grow_the_same_trees_as_their_float64_copy():
    rows = HARD_DATA["float32"]
    assert np.array_equal(grow_trees(rows, 20, 256, 0).nodes, grow_trees(rows.astype(float), 20, 256, 0).nodes)


def test_a_missing_value_is_read_as_the_median():
    rows = with_gaps(normal(5000, 3) + np.array([0, 10, 0]))
    rows[:, 2] = np.nan
    trees = grow_trees(rows, 50, 256, 0)
    np.testing.assert_allclose(trees.typical, [0, 10, 0], atol=0.25)
    assert np.array_equal(score_rows(trees, rows), score_rows(trees, np.where(np.isnan(rows), trees.typical, rows)))


@pytest.mark.parametrize("period", [2, 4, 8, 24])
def test_the_median_is_not_fooled_by_a_cycle(period):
    rows = (np.arange(255 * 24) % period == 0)[:, None] + normal(255 * 24, 1)
    assert grow_trees(rows, 1, 2, 0).typical[0] == pytest.approx(np.median(rows), abs=0.25)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1e-3), (0, 1e200), (0, 1e-200), (0, 1.7e308)])
def test_scores_hardly_depend_on_the_unit_or_the_origin(offset, scale):
    rows = np.clip(normal(500, 2) / 3, -1, 1)
    moved = offset + scale * rows
    trees = grow_trees(moved, 200, 256, 0)
    assert np.isfinite(trees.nodes["cut"]).all()
    np.testing.assert_allclose(score_rows(trees, moved), score_rows(grow_trees(rows, 200, 256, 0), rows), atol=0.01)


def test_neighbouring_floats_are_told_apart():
    rows = np.array([[1.0]] * 99 + [[np.nextafter(1.0, 2.0)]])
    scores = score_rows(grow_trees(rows, 20, 256, 0), rows)
    assert scores[0] < 0.5 < 0.9 < scores[-1]


def test_the_lengths_that_leaves_stand_for_follow_the_published_formula():
    expected = [2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n for n in range(3, 5001)]
    np.testing.assert_allclose(unbuilt_lengths(5000), [0, 0, 1, *expected], rtol=0, atol=LENGTH_UNIT / 2)


def test_read_only_and_strided_rows_are_accepted():
    rows = normal(100, 6)[:, ::2]
    rows.setflags(write=False)
    trees = grow_trees(rows, 10, 256, 0)
    assert score_row(trees, rows[0], np.array([10]))[0] == score_rows(trees, rows)[0]


def test_arguments_that_would_read_out_of_bounds_are_refused():
    trees = grow_trees(normal(50, 3), 10, 256, 0)
    for call in (
        lambda: grow_trees(np.empty((0, 3)), 10, 256, 0),
        lambda: score_rows(trees, normal(5, 2)),
        lambda: score_row(trees, np.zeros(2), np.array([10])),
    ):
        with pytest.raises(InputError):
            call()
    for counts in ([11], [0], [5, 4]):
        with pytest.raises(SettingError, match="counts"):
            score_row(trees, np.zeros(3), np.array(counts))
    with pytest.raises(SettingError, match="n_trees"):
        score_rows(trees, normal(5, 3), n_trees=11)


def test_importing_the_forest_loads_nothing_heavy_beyond_numba():
    script = (
        "import sys, numba; before = set(sys.modules); import anomaly.detectors.isolation.forest;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "sklearn", "pandas", "polars"} & set(loaded.split())
