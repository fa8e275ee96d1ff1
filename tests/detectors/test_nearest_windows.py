"""The search for close windows, against every pair."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from anomaly.detectors.nearest_windows import Windows, nearest_distances


def both(count, size, width):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(count, size)) * 0.6 ** np.arange(size)).astype(np.float32)
    windows = Windows(features, np.arange(count))
    queries = windows.take(np.arange(0, count, max(count // 200, 1)))
    pairs = cdist(queries.features, features)
    pairs[np.abs(queries.starts[:, None] - windows.starts) < width] = np.inf
    return nearest_distances(queries, windows, width), np.sort(pairs)[:, :3].mean(axis=1)


def test_few_windows_get_their_three_closest_that_do_not_overlap():
    assert_allclose(*both(60, 16, 5), rtol=1e-5)


def test_many_windows_get_distances_that_are_never_too_small_and_hardly_too_large():
    found, true = both(12_000, 8, 16)
    assert (found >= true * (1 - 1e-5)).all()
    assert np.mean(found / true) < 1.03


def test_a_window_that_overlaps_all_others_has_no_distance():
    windows = Windows(np.eye(8, dtype=np.float32), np.arange(8))
    assert not nearest_distances(windows, windows, 8).any()
