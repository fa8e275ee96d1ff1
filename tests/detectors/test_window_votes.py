"""The strangeness of rows, against plain NumPy and SciPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from anomaly.detectors.windows.strangeness import Scores
from anomaly.detectors.windows.votes import Vote, column_votes, joint_strangeness


def test_a_row_has_the_mean_distance_of_its_windows_and_the_median_where_none_is_scored():
    n, width = 301, 16
    starts = np.append(np.arange(0, n - width, 2), n - width)
    distances = np.random.default_rng(0).lognormal(size=len(starts))
    distances[40:60], distances[90:110] = np.nan, 1.0
    scores = Scores("shape", width, starts, distances[None], np.array([n]))
    (vote,) = column_votes([scores], np.zeros((1, n), bool), np.zeros(1, bool))
    known, rows = ~np.isnan(distances), np.arange(n)[:, None]
    holds = (starts[known] <= rows) & (rows < starts[known] + width)
    curve = np.where(holds.any(1), holds @ distances[known] / np.maximum(holds.sum(1), 1), np.nanmedian(distances))
    middle, high = np.quantile(curve[:: width // 4], [0.5, 0.98])
    plain = np.maximum(curve - middle, 0) / (high - middle + 0.1 * curve.std() + 1e-4)
    assert_allclose(np.sqrt(vote.squares / vote.weight), plain, atol=1e-9)


def test_the_halo_is_a_tenth_of_the_smoothed_peaks_nearby():
    for n in (256, 1000):
        curve = np.random.default_rng(n).lognormal(size=n) * (np.arange(n) < 400)
        halo = uniform_filter1d(maximum_filter1d(curve, 301), 301)
        assert_allclose(joint_strangeness(Vote(curve**2, 1.0, 1.0), 0), curve + halo / 10, atol=1e-12)
