import numpy as np
import pytest

from anomaly.stats.batch_tails import calibrate
from anomaly.stats.pareto_mixture import NODES, fit_tails

SHAPES = [-0.65, -0.45, -0.3, -0.2, -0.1, 1e-6, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0]


def plain_probabilities(scores):
    """The definition, with no tables: each excess is judged by a grid of Pareto tails weighed without it."""
    n = len(scores)
    k = min(n // 2, int(5 * n**0.5))
    threshold = np.sort(scores)[n - 1 - k]
    excess = (scores[scores > threshold] - threshold)[:, None]
    unit = np.median(excess) / 0.7
    shape, step = (grid.ravel() for grid in np.meshgrid(SHAPES, np.linspace(-1.5, 1.5, 21)))
    scale = unit * np.exp(step * min(1, 5 / (k + 1) ** 0.5)) * np.log(2) * shape / (2**shape - 1)
    growth = np.maximum(1 + shape * excess / scale, 1e-12)
    log_likelihood = np.log(growth ** (-1 - 1 / shape) / scale + 0.08 / k / (excess + unit))
    log_weight = log_likelihood.sum(axis=0) - log_likelihood - shape**2 / 0.08
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    found = (scores[:, None] <= scores).mean(axis=1)
    found[scores > threshold] = k / n * (weight * growth ** (-1 / shape)).sum(axis=1) / weight.sum(axis=1)
    return found


def one_series(scores, **options):
    return calibrate(scores, np.array([0, len(scores)]), np.array([0.01]), **options).probabilities


@pytest.mark.parametrize("n", [32, 166, 660])
@pytest.mark.parametrize("freedom", [3, 100])
def test_the_tabulated_tail_matches_its_definition(n, freedom):
    scores = np.abs(np.random.default_rng(n).standard_t(freedom, n))
    scores[0] = 25
    np.testing.assert_allclose(one_series(scores), plain_probabilities(scores), rtol=0.05)


@pytest.mark.parametrize("options", [{}, {"empirical": True}, {"resolution": 0.35}])
def test_series_of_any_lengths_with_holes_and_ties_get_what_they_would_alone(options):
    rng = np.random.default_rng(0)
    parts = [np.abs(rng.normal(size=n)).round(rng.choice([0, 1, 9])) for n in [0, 1, 2, 30, 31, 0, 33, 200, 200, 29, 0]]
    for part in parts:
        part[rng.random(len(part)) < 0.1] = np.nan
    parts.insert(4, np.full(30, np.nan))
    edges = np.cumsum([0, *map(len, parts)])
    found = calibrate(np.concatenate(parts), edges, np.full(len(parts), 0.01), **options).probabilities
    for part, start in zip(parts, edges, strict=False):
        mine, known = found[start : start + len(part)], ~np.isnan(part)
        assert np.isnan(mine[~known]).all()
        np.testing.assert_allclose(mine[known], one_series(part[known], **options), rtol=1e-9)


def test_with_a_baseline_later_scores_do_not_move_each_other():
    scores = np.abs(np.random.default_rng(0).normal(size=600))
    baseline, changed = np.arange(600) < 400, np.where(np.arange(600) > 500, 50.0, scores)
    np.testing.assert_allclose(
        one_series(changed, baseline=baseline)[:500], one_series(scores, baseline=baseline)[:500]
    )


@pytest.mark.parametrize("marked", [None, 0.5])
def test_ranks_are_exact_among_heavy_tails_and_clumps_that_differ_in_their_last_bits(marked):
    rng = np.random.default_rng(0)
    clumps = rng.integers(1, 4, 1500) * (1 + rng.integers(200, size=1500) * 3e-16)
    scores = rng.permutation(np.concatenate([clumps, rng.standard_cauchy(500) ** 4, np.zeros(100), [1e100]]))
    baseline = marked and rng.random(len(scores)) < marked
    sample, new = (scores[baseline], 1) if marked else (scores, 0)
    wanted = ((sample >= scores[:, None]).sum(axis=1) + new) / (len(sample) + new)
    np.testing.assert_array_equal(one_series(scores, empirical=True, baseline=baseline), wanted)


@pytest.mark.parametrize("alpha", [1e-2, 1e-5, 1e-12])
def test_a_curve_that_is_cut_short_gives_what_the_whole_one_does(alpha):
    scores = np.abs(np.random.default_rng(1).normal(size=(9, 200)))
    scores[:3, 0] = 12, 300, 1e9
    found = calibrate(scores.ravel(), np.arange(10) * 200, np.full(9, alpha), resolution=0.35)
    descending = -np.sort(-scores)
    tails = fit_tails(descending, np.full(9, 200), 0.35, leave_out=True)
    np.testing.assert_allclose(found.critical, tails.score_at(alpha * 200 / tails.size), rtol=1e-12)
    places = np.log1p((descending[:, 0] - tails.threshold) / tails.unit)
    logs = [np.interp(place, NODES, curve) for place, curve in zip(places, tails.log_survival, strict=True)]
    least = np.exp(logs) * tails.size / 200
    np.testing.assert_allclose(found.probabilities.reshape(9, -1).min(axis=1), least, rtol=1e-9)
