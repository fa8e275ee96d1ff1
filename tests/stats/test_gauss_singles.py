import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from anomaly.stats.density import gauss_singles
from anomaly.stats.density.gauss_singles import rough_log_sums


@pytest.mark.parametrize(("count", "width", "spread"), [(3, 1, 1), (65, 3, 10), (700, 4, 2), (300, 900, 1)])
def test_the_sums_are_the_plain_ones_without_a_rows_own_term(count, width, spread):
    rows = spread * np.random.default_rng(count).normal(size=(count, width))
    sources = np.arange(0, count, 2)
    powers = np.where(np.arange(count)[:, None] == sources, -np.inf, -cdist(rows, rows[sources], "sqeuclidean") / 2)
    whitening = np.tril(np.full((width, width), 1 / width)) + np.eye(width)
    errors = rough_log_sums(np.linalg.solve(whitening, rows.T), whitening, sources) - logsumexp(powers, axis=1)
    assert (np.abs(errors) < 5e-6 * (2 + (rows**2).sum(axis=1))).all()


def test_equal_rows_tie_on_any_number_of_threads_and_far_ones_are_left(monkeypatch):
    columns = np.tile(np.random.default_rng(0).normal(size=(3, 101)), 4)
    columns[0, -2:] = 100, 1e60
    alone = rough_log_sums(columns, np.eye(3), np.arange(404))
    assert np.isnan(alone).nonzero()[0].tolist() == [402, 403]
    assert alone[:101].tolist() == alone[101:202].tolist() == alone[202:303].tolist()
    monkeypatch.setattr(gauss_singles, "_PAIRS_FOR_A_THREAD", 1)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    np.testing.assert_array_equal(rough_log_sums(columns, np.eye(3), np.arange(404)), alone)
