import numpy as np
import pytest
from scipy.spatial.distance import cdist

from anomaly.detectors import neighbour_distance
from anomaly.detectors.neighbour_distance import NeighbourDistance, neighbour_distances
from anomaly.errors import InputError

ROWS = np.random.default_rng(0).normal(size=(600, 4))


def saved_arrays(detector, path):
    detector.save(path)
    with np.load(path) as archive:
        return dict(archive)


def test_the_score_is_the_mean_city_block_distance_to_the_nearest_of_each_subsample(tmp_path):
    detector = NeighbourDistance(n_estimators=5).fit(ROWS * [1, 10, 100, 1000])
    state, new = saved_arrays(detector, tmp_path / "saved"), ROWS[:50] * 70
    assert state["scale"] == pytest.approx([1, 10, 100, 1000], rel=0.1)
    scaled = (new - state["centre"]) / state["scale"]
    nearest = [cdist(scaled, sample, "cityblock").min(axis=1) for sample in state["samples"]]
    assert detector.anomaly_score(new) == pytest.approx(np.mean(nearest, axis=0) / 4)


def test_no_row_is_its_own_neighbour():
    assert neighbour_distances(np.eye(12), 12) == pytest.approx(2 / 12)


@pytest.mark.parametrize("n", [13, 70, 400])
def test_blocks_and_threads_give_the_plain_sums_with_holes_and_copies(n, monkeypatch):
    monkeypatch.setattr(neighbour_distance, "_GAPS_FOR_A_THREAD", 1)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    rng = np.random.default_rng(n)
    table = np.where(rng.random((n, 4)) < 0.1, np.nan, ROWS[:n].round())
    drawn = np.stack([rng.choice(n, 5, replace=False) for _ in range(7)], axis=1)
    samples = np.nan_to_num(table[drawn.T])
    gaps = np.nansum(np.abs(table[:, None, None] - samples), axis=3)
    own = np.arange(n)[:, None, None] == drawn.T
    copied = ((gaps == 0) & ~own).any(axis=0)
    plain = np.where(own & ~copied, np.inf, gaps).min(axis=2).mean(axis=1) + 0.7 * np.isnan(table).sum(axis=1)
    assert neighbour_distance._mean_nearest(table.T, samples, drawn, 0.7) == pytest.approx(plain / 4)


def test_a_clump_of_anomalies_in_the_training_rows_does_not_hide_itself():
    rows = ROWS.copy()
    rows[:12] = 6 + rows[:12] / 100
    scores = NeighbourDistance().fit(rows).anomaly_score(rows)
    assert scores[:12].min() > 2 * scores[12:].max()


def test_the_score_grows_without_bound_and_sees_a_constant_column():
    rows = np.column_stack([ROWS, np.full(600, 7.0)])
    rows[0, 0] = 1e200
    new = [[0, 0, 0, 0, last] for last in (7, 7 + 1e-12, 8, 1e6, 1.7e308)]
    plain, wobble, *jumps = NeighbourDistance().fit(rows).anomaly_score(new)
    assert wobble == pytest.approx(plain) and 10 * plain < jumps[0] < jumps[1] < jumps[2] < np.inf


def test_a_hole_is_typical():
    holed = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.2, np.nan, ROWS)
    detector = NeighbourDistance().fit(np.column_stack([holed, np.full(600, np.nan)]))
    scores = detector.anomaly_score([[np.nan] * 5, [np.nan, 9, np.nan, 0, 0]])
    assert scores[0] < 0.6 and scores[1] > 1.5


@pytest.mark.parametrize(
    "damage", [{"scale": np.zeros(4)}, {"centre": np.zeros(3)}, {"samples": np.ones((2, 0, 4))}, {"gap": np.nan}]
)
def test_a_damaged_file_is_refused(tmp_path, damage):
    np.savez(tmp_path / "bad.npz", **saved_arrays(NeighbourDistance().fit(ROWS), tmp_path / "good") | damage)
    with pytest.raises(InputError, match="damaged"):
        NeighbourDistance.load(tmp_path / "bad.npz")


def test_runs_of_equal_rows_are_thinned_without_changing_a_score(monkeypatch):
    chance = np.random.default_rng(0)
    columns = (chance.normal(size=(4, 3000)) * (chance.random((4, 3000)) < 0.02)).astype(np.float32)
    columns[:, 100:102], columns[2, 7::90] = 5, np.nan
    thinned = neighbour_distances(columns, 3000)
    monkeypatch.setattr(neighbour_distance, "_without_repeats", lambda columns, rows: rows)
    assert (thinned == neighbour_distances(columns, 3000)).all()
