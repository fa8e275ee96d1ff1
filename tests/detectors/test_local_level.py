import numpy as np
from numpy.testing import assert_allclose

from anomaly.detectors.hampel import rolling_median
from anomaly.detectors.levels.local_level import steady_scale, widen_ends


def ragged(rng):
    """Series on both sides of a window's width, with holes, a flat stretch and noise that swells."""
    series = [rng.normal(size=n) * np.exp(np.sin(np.arange(n) / 50)) for n in [0, 2, 3, 20, 60, 61, 62, 700, 9, 300]]
    series[7][rng.random(700) < 0.1], series[9][100:220] = np.nan, 0.0
    return series, np.cumsum([0, *map(len, series)])


def plain_scale(residuals):
    sizes, n = np.abs(residuals), len(residuals)
    if n < 3:
        return np.full(n, np.nan)
    clipped = np.minimum(sizes, 4 * rolling_median(sizes, np.array([0, n]), 30, sloped=False)[0])
    width = min(61, n)
    means = np.lib.stride_tricks.sliding_window_view(clipped, width).mean(axis=1)
    usual, some = np.exp(np.log(means[::4][means[::4] > 0]).mean()), means > 0
    errors = np.maximum(np.log(means[some] / usual) ** 2 * width / 2.5**2, 1)
    means[some] = usual * (means[some] / usual) ** (1 - 1 / errors**2)
    return means[np.clip(np.arange(n) - 30, 0, n - width)] / 0.7957


def test_the_steady_scale_of_many_series_matches_a_plain_twin():
    series, edges = ragged(np.random.default_rng(0))
    for residuals, found in zip(
        series, np.split(steady_scale(np.concatenate(series), edges), edges[1:-1]), strict=True
    ):
        known = ~np.isnan(residuals)
        assert np.isnan(found[~known]).all()
        assert_allclose(found[known], plain_scale(residuals[known]), rtol=1e-11)


def test_the_ends_of_bending_series_widen_as_in_a_plain_twin():
    series, edges = ragged(np.random.default_rng(1))
    values = np.concatenate(series) + 20 * np.sin(np.arange(edges[-1]) / 4)
    found, wanted = np.ones((2, len(values)))
    widen_ends(found, values, np.ones(len(values)), edges, 10)
    for rows in np.split(np.arange(len(values)), edges[1:-1]):
        rows = rows[~np.isnan(values[rows])]
        for inwards in (rows, rows[::-1]) if (half := min(10, len(rows) // 4)) > 1 else ():
            own = values[inwards]
            bend = np.median(np.abs(own[: -2 * half] - 2 * own[half:-half] + own[2 * half :])[:60])
            errors = 0.25 * np.sqrt(max(bend**2 - 1.5**2, 0)) * (1 - np.arange(half) / half) ** 2
            wanted[inwards[:half]] = np.hypot(1, errors)
    assert wanted.max() > 2
    assert_allclose(found, wanted, rtol=1e-12)
