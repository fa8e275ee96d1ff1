import numpy as np
import polars as pl
import pytest

from anomaly.stats.bridging import _autoregression
from anomaly.stats.folding import fold_each, room_for, season_evidence
from anomaly.stats.means import centred_means


def holed_wave(n, period, holes, seed=0):
    rng = np.random.default_rng(seed)
    values = np.sin(np.arange(n) * 2 * np.pi / period + 1) + rng.normal(size=n) / 2 + np.arange(n) / n
    values[n // 2 : n // 2 + n // 10] = 1.0
    return np.where(rng.random(n) < holes, np.nan, values)


def plain_centred_means(values, width):
    firsts = np.clip(np.arange(len(values)) - width // 2, 0, len(values) - width)
    return np.array([pl.Series(values[first : first + width], nan_to_null=True).mean() for first in firsts], float)


@pytest.mark.parametrize("n", [1, 7, 8, 9, 100])
def test_centred_means_are_those_of_the_nearest_whole_window(n):
    values, found = holed_wave(n, 5, 0), np.empty(n)
    for width in range(1, min(n, 20) + 1):
        centred_means(values, width, found)
        np.testing.assert_allclose(found, plain_centred_means(values, width), atol=1e-13)


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize(("n", "period"), [(40, 2), (75, 7), (96, 8), (301, 24)])
def test_a_fold_takes_out_the_mean_of_each_phase_and_gives_its_share(n, period, holes):
    values, edges, phases = holed_wave(n, period, holes), np.array([0, n]), np.arange(n) % period
    level = values - plain_centred_means(values, period)
    season = np.array([np.nanmean(level[phases == phase]) for phase in range(period)])[phases]
    count = np.isfinite(values).sum()
    free = (count - period) * (1 - 1 / period)
    share = 1 - np.nansum((level - season) ** 2) / free / (count * np.nanvar(level) / (free + period - 1))
    rest = values.copy()
    assert fold_each(rest, edges, period, 3, np.zeros(1), np.empty((2, 1)), room_for(edges)) == pytest.approx(share)
    np.testing.assert_allclose(rest, values - season, atol=1e-12)


def test_each_series_has_the_evidence_that_it_would_alone():
    parts = [holed_wave(n, 12, holes, n) for n in (300, 0, 23, 24, 61) for holes in (0, 0.2, 1)] + [np.ones(200)]
    together = season_evidence(np.concatenate(parts), np.cumsum([0, *map(len, parts)]), (12, 84))
    alone = [season_evidence(part, np.array([0, len(part)]), (12, 84)) for part in parts]
    np.testing.assert_array_equal(together, np.concatenate(alone, axis=2))
    assert (together.evidence[0, :2] > 5).all() and (together.evidence[1, :2] < 3).all()
    assert np.isnan(together.evidence[0, 2:9]).all() and not together.evidence[:, -1].any()


@pytest.mark.parametrize(("n", "order"), [(9, 2), (64, 16), (203, 24)])
def test_the_forecasts_that_bridge_a_ring_have_burgs_weights(n, order):
    from statsmodels.regression.linear_model import burg

    values, weights = holed_wave(n, 12, 0), np.empty(order)
    _autoregression(values, weights, np.empty(n), np.empty(n))
    np.testing.assert_allclose(weights, burg(values, order, demean=False)[0], atol=1e-10)
