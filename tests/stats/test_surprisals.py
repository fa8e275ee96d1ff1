import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from anomaly import InputError, SettingError, tail_probabilities
from anomaly.stats.surprisals import surprisals

COVARIANCE = [[2.0, 0.6], [0.6, 1.0]]
DRAWN = {
    "far from zero": stats.norm(1e9, 1e-2),
    "vast": stats.norm(0, 1e200),
    "skewed": stats.lognorm(2),
    "bounded": stats.beta(2, 5),
    "infinite at a bound": stats.beta(5, 0.2),
    "inverse gaussian": stats.invgauss(0.5),
    "flat top": stats.trapezoid(0.2, 0.7),
    "circular": stats.vonmises(2),
    "histogram": stats.rv_histogram((np.array([1, 3, 0, 3, 5, 2.0]), np.arange(7.0)), density=False)(),
    "three modes": stats.Mixture([stats.Normal(mu=mu, sigma=sigma) for mu, sigma in [(-100, 1), (0, 0.01), (5, 2)]]),
    "two slabs": stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=2, b=5)]),
    "newer binomial": stats.Binomial(n=20, p=0.3),
    "two discrete modes": stats.betabinom(20, 0.4, 0.6),
    "heavy counts": stats.zipf(2),
    "multivariate normal": stats.multivariate_normal([1, 2], COVARIANCE),
    "singular normal": stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True),
    "multivariate t": stats.multivariate_t([1, 2], COVARIANCE, df=3),
}


def assumed(y, distribution):
    return tail_probabilities(surprisals(y, distribution), "assumed", distribution=distribution)


@pytest.mark.parametrize(("name", "distribution"), [("normal", stats.norm()), ("t4", stats.t(4))])
def test_surprisals_and_their_probabilities_match_r(data_dir, name, distribution):
    answers = pl.read_csv(data_dir / "reference/univariate.csv").filter(assumed=name)
    np.testing.assert_allclose(surprisals(answers["y"], distribution), answers["surprisal"], rtol=1e-12)
    np.testing.assert_allclose(assumed(answers["y"], distribution), answers["p_exact"], rtol=1e-10)


@pytest.mark.parametrize(
    ("distribution", "density_at_one"),
    [
        (stats.expon(), np.exp(-1)),
        (stats.poisson(2), 2 * np.exp(-2)),
        (stats.Uniform(a=0, b=4), 0.25),
        (stats.Binomial(n=2, p=0.5), 0.5),
        (DRAWN["two slabs"], 0.5),
    ],
)
def test_the_shape_is_kept_with_nan_and_the_impossible_is_infinite(distribution, density_at_one):
    found = surprisals([[1, np.nan], [-1, np.inf]], distribution)
    np.testing.assert_allclose(found, [[-np.log(density_at_one), np.nan], [np.inf, np.inf]])
    assert surprisals(1, distribution).shape == ()
    assert surprisals([], distribution).shape == (0,)


def test_a_masked_value_is_missing_and_parameters_may_vary_by_row():
    found = surprisals(np.ma.array([1, 2, 3], mask=[0, 0, 1]), stats.norm([1, 0, 0]))
    np.testing.assert_allclose(found, np.array([0, 2, np.nan]) + np.log(2 * np.pi) / 2)


@pytest.mark.parametrize("width", [1, 2])
def test_a_kernel_density_takes_one_row_per_observation(width):
    points = np.random.default_rng(0).normal(size=(30, width))
    density = stats.gaussian_kde(points.T)
    kernels = [stats.multivariate_normal(point, density.covariance).pdf(points[:2]) for point in points]
    expected = -np.log(np.mean(kernels, axis=0))
    np.testing.assert_allclose(surprisals(points[:2].squeeze(), density), expected)
    holed = np.vstack([points[:2], [np.nan] * width, [np.inf] * width])
    np.testing.assert_allclose(surprisals(holed, density), [*expected, np.nan, np.inf])


def test_other_multivariate_distributions_take_rows_too():
    shares = [[0.5, 0.5], [0.1, 0.9], [np.nan, 0.2]]
    np.testing.assert_allclose(surprisals(shares, stats.dirichlet([2, 1])), -np.log([1, 0.2, np.nan]), atol=1e-12)
    np.testing.assert_allclose(surprisals([[1, 1], [2, 0]], stats.multinomial(2, [0.5, 0.5])), np.log([2, 4]))
    assert surprisals([0, 0], DRAWN["multivariate normal"]).shape == ()


@pytest.mark.parametrize(
    ("y", "distribution", "error", "cause"),
    [
        (["x"], stats.norm(), InputError, "numbers"),
        ([[1], [2]], DRAWN["multivariate normal"], InputError, "2 values"),
        ([1], "normal", SettingError, "SciPy distribution"),
        ([1], stats.gamma, SettingError, "parameters"),
        ([1], stats.norm(0, -1), SettingError, "parameters"),
        ([1], stats.gaussian_kde([1, 2, 4]), SettingError, 'tail="auto"'),
        ([1, 2], stats.norm([0, 1]), SettingError, "scalar parameters"),
        ([1], stats.geom(1e-9), SettingError, "too many"),
    ],
)
def test_what_cannot_be_done_names_its_cause(y, distribution, error, cause):
    with pytest.raises(error, match=cause):
        assumed(y, distribution)


@pytest.mark.parametrize("distribution", DRAWN.values(), ids=DRAWN)
def test_the_assumed_tail_is_the_share_of_draws_that_are_as_surprising(distribution):
    rng, n = np.random.default_rng(0), 20_000
    draws = distribution.rvs(n, random_state=rng) if hasattr(distribution, "rvs") else distribution.sample(n, rng=rng)
    ordered = np.sort(surprisals(draws, distribution))
    shares = 1 - ordered.searchsorted(surprisals(draws[:300], distribution) - 1e-12) / n
    np.testing.assert_allclose(assumed(draws[:300], distribution), shares, atol=0.015)


@pytest.mark.parametrize(
    ("distribution", "y", "expected"),
    [
        (stats.norm(), -35, 2 * stats.norm.sf(35)),
        (stats.cauchy(), 1e120, 2e-120 / np.pi),
        (stats.pareto(0.5), 1e180, 1e-90),
        (stats.geom(0.01), 50_000, 0.99**49_999),
        (stats.yulesimon(2), 1e9, 2 / (1e9 * (1e9 + 1))),
        (stats.poisson(3, loc=0.5), 30.5, stats.poisson(3).sf(29)),
        (stats.randint(0, 10**7), 5, 1),
        (stats.rv_discrete(values=([0.5, 2, 1000.25], [0.2, 0.5, 0.3])), 1000.25, 0.5),
    ],
)
def test_the_assumed_tail_is_exact_far_from_the_middle(distribution, y, expected):
    np.testing.assert_allclose(assumed([y], distribution), expected, rtol=1e-4)


def test_rounding_does_not_push_a_value_off_a_flat_density():
    nearly = np.log(3) + np.array([-1e-14, 1e-14, 1e-3])
    np.testing.assert_allclose(tail_probabilities(nearly, "assumed", distribution=stats.uniform(2, 3)), [1, 1, 0])


def test_many_values_with_repeats_keep_their_order():
    y = np.random.default_rng(0).normal(size=100_000).round(5)
    np.testing.assert_allclose(assumed(y, stats.norm()), 2 * stats.norm.sf(np.abs(y)), rtol=1e-7)


def test_only_the_assumed_tail_suffers_from_a_wrong_distribution(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/wrong_distribution.py"))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    trusting = {(data, model): float(share) for data, model, share, *_ in lines}
    assert trusting["t(4)", "normal"] > 0.04 and trusting["normal", "t(4)"] < 0.001
    near_alpha = [
        trusting["normal", "normal"],
        trusting["t(4)", "t(4)"],
        *(share for line in lines for share in line[3:]),
    ]
    assert len(near_alpha) == 14 and all(0.007 < float(share) < 0.014 for share in near_alpha)
