"""The search for close windows, against every pair."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from anomaly.detectors.windows.axes import Points, principal_axis, whitened
from anomaly.detectors.windows.nearest import nearest_distances
from anomaly.detectors.windows.strangeness import PLAIN_VIEWS, _parts, _summaries, window_scores


def padded(features):
    return np.pad(features, [(0, 0), (0, 16 - features.shape[1])]).astype(np.float32)


def both(features, width):
    unit, starts = np.linalg.norm(features, axis=1).max() / 32_000, np.arange(len(features))
    wholes, asked = (padded(features) / unit).round(), starts[:: max(len(starts) // 400, 1)].copy()
    pairs = cdist(wholes[asked], wholes) * unit
    pairs[np.abs(asked[:, None] - starts) < width] = np.inf
    points = Points(wholes.astype(np.int16).view(np.int32), features.shape[1], unit)
    return nearest_distances(points, starts, asked, starts, width), np.sort(pairs)[:, :3].mean(axis=1)


def cloud(count, size):
    return np.random.default_rng(0).normal(size=(count, size)) * 0.6 ** np.arange(size)


@pytest.mark.parametrize("size", [8, 16])
def test_few_windows_get_their_three_closest_that_do_not_overlap(size):
    assert_allclose(*both(cloud(60, size), 5), rtol=1e-5)


def test_windows_at_opposite_ends_of_the_ball_do_not_overflow():
    assert_allclose(*both(np.repeat([[1.0] * 16, [-1.0] * 16], 4, axis=0)[3:], 1), atol=1e-6)


def test_many_windows_get_distances_that_are_never_too_small_and_hardly_too_large():
    found, true = both(cloud(12_000, 8), 16)
    assert (found >= true * (1 - 1e-5)).all()
    assert np.mean(found / true) < 1.03
    assert found.max() == pytest.approx(true.max(), rel=1e-5)


def test_many_equal_windows_are_cut_too_and_match_each_other():
    features = np.ones((9000, 16))
    features[22 * 100] = -1
    assert_allclose(*both(features, 16), atol=1e-6)


def test_a_window_that_overlaps_all_others_has_no_distance():
    assert not both(np.eye(8), 8)[0].any()


@pytest.mark.parametrize("size", [16, 8])
def test_whitened_windows_lie_at_their_mahalanobis_distances(size):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(111, size)) @ rng.normal(size=(size, size)) + 3).astype(np.float32)
    features[:, 2] = 1.0
    plain = features / (features[:90].std(axis=0, dtype=float) + 1e-4 if size == 8 else np.ones(size))
    covariance = np.cov(plain[:90].T, bias=True)
    inverse = np.linalg.inv(covariance + (0.05 * covariance.trace() / size + 1e-8) * np.eye(size))
    points = whitened(padded(features), size, np.arange(90), 0.05)
    turned = points.pairs.view(np.int16).reshape(-1, 16)[:111] * points.unit
    assert_allclose(cdist(turned, turned), cdist(plain, plain, "mahalanobis", VI=inverse), rtol=1e-3)


@pytest.mark.parametrize("size", [8, 16])
def test_the_principal_axis_points_along_the_first_eigenvector(size):
    features, axis = padded(cloud(300, size)), np.empty(16, np.int16)
    principal_axis(features, axis.view(np.int32))
    first = np.linalg.eigh(np.cov(features.T))[1][:, -1]
    assert abs(axis @ first) == pytest.approx(np.linalg.norm(axis), rel=1e-6)
    principal_axis(np.ones_like(features), axis.view(np.int32))
    assert not axis.any()


@pytest.mark.parametrize("width", [16, 64])
def test_the_features_of_windows_are_those_of_their_definitions(width):
    values = np.random.default_rng(0).normal(size=203).cumsum()
    values[50:130] = 2.0
    windows, starts = sliding_window_view(values, width), np.arange(len(values) - width + 1)
    means, parts = windows.reshape(len(windows), 16, -1).mean(axis=2), np.empty((len(windows), 16), np.float32)
    outlines = means - means.mean(axis=1, keepdims=True)
    for view, plain in enumerate([means, outlines, outlines / (outlines.std(axis=1, keepdims=True) + 0.05)]):
        _parts(np.append(0, values.cumsum()), starts, width, view, parts)
        assert_allclose(parts, plain, atol=1e-5)
    steps, slopes = np.abs(np.diff(windows)), windows @ (np.arange(width) - (width - 1) / 2) / width**2
    plain = [windows.mean(1), slopes, windows.min(1), windows.max(1), windows.std(1), steps.sum(1) / width]
    plain += [steps.max(1), np.abs(np.diff(windows, 2)).sum(1) / width]
    assert_allclose(_summaries(np.append(values, [0, 0]), starts, width), np.transpose(plain), atol=1e-5)


def test_a_series_gets_the_same_scores_among_others_and_none_in_a_long_hole():
    values, holes = np.random.default_rng(0).normal(size=(3, 400)), np.zeros((3, 400), bool)
    holes[1, 100:130], baselines, lengths = True, np.array([0, 150, 0]), np.full(3, 400)
    together = window_scores(values, holes, lengths, baselines, PLAIN_VIEWS)
    for at in range(3):
        alone = window_scores(*(each[at : at + 1] for each in (values, holes, lengths, baselines)), PLAIN_VIEWS)
        for one, among in zip(alone, together, strict=True):
            assert np.array_equal(one.distances[0], among.distances[at], equal_nan=True)
    assert np.isnan(together[0].distances[:, together[0].starts == 110]).ravel().tolist() == [False, True, False]
