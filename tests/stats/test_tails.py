import numpy as np
import polars as pl
import pytest
from clean_data import CLEAN, CONTINUOUS
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from anomaly import AnomalyError, RunningTail, tail_probabilities
from anomaly.stats.averaged_tail import AveragedTail
from anomaly.stats.pareto_tail import ParetoTail

ASSUMED = {"normal": stats.norm(), "t4": stats.t(4)}
UNORDERED = ["gaussian", "t4", "lognormal", "poisson", "binary", "rare_binary", "constant"]


def squared_distances(kind, seed, n):
    values = CLEAN[kind](np.random.default_rng(seed), (n, 1))[:, 0]
    return (values - np.median(values)) ** 2 / 2


@pytest.mark.parametrize("sample", ASSUMED)
@pytest.mark.parametrize("assumed", ASSUMED)
def test_the_published_tails_match_r(data_dir, sample, assumed):
    case = {"sample": sample, "assumed": assumed}
    answers = pl.read_csv(data_dir / "reference/univariate.csv").filter(**case)
    fit = pl.read_csv(data_dir / "reference/univariate_gpd.csv").filter(**case).row(0, named=True)
    surprisals = answers["surprisal"].to_numpy()
    np.testing.assert_allclose(tail_probabilities(surprisals, "gpd"), answers["p_gpd"], rtol=1e-3)
    np.testing.assert_allclose(tail_probabilities(surprisals, "empirical"), answers["p_empirical"], rtol=1e-10)
    exact = tail_probabilities(surprisals, "assumed", distribution=ASSUMED[assumed])
    np.testing.assert_allclose(exact, answers["p_exact"], rtol=1e-10)
    assert ParetoTail(surprisals).threshold == pytest.approx(fit["threshold"], rel=1e-10)


@pytest.mark.parametrize("shape", [-0.4, 0.0, 0.3, 1.5])
def test_the_pareto_fit_is_as_likely_as_scipys(shape):
    scores = stats.genpareto(shape).rvs(2000, random_state=1)
    tail = ParetoTail(scores)
    excesses = scores[scores > tail.threshold] - tail.threshold
    theirs = stats.genpareto(*stats.genpareto.fit(excesses, floc=0))
    assert stats.genpareto(tail.shape, 0, tail.scale).logpdf(excesses).sum() >= theirs.logpdf(excesses).sum() - 1e-6


@pytest.mark.parametrize(
    "distribution",
    [
        stats.gamma(3),
        stats.expon(),
        stats.beta(0.6, 0.7),
        stats.dweibull(3),
        stats.uniform(),
        stats.Mixture([stats.Normal(mu=-6, sigma=1), stats.Normal(mu=5, sigma=2)], weights=[0.3, 0.7]),
    ],
)
def test_the_assumed_tail_is_the_mass_where_the_density_is_no_higher(distribution):
    quantile = getattr(distribution, "ppf", None) or distribution.icdf
    everywhere = -distribution.logpdf(quantile((np.arange(4000) + 0.5) / 4000))
    surprisals = everywhere[::97]
    expected = [(everywhere >= surprisal).mean() for surprisal in surprisals]
    np.testing.assert_allclose(
        tail_probabilities(surprisals, "assumed", distribution=distribution), expected, atol=2e-3
    )


@pytest.mark.parametrize("distribution", [stats.poisson(4), stats.binom(20, 0.5), stats.nbinom(2, 0.1)])
def test_a_discrete_assumed_tail_sums_the_outcomes_that_are_no_likelier(distribution):
    mass = distribution.pmf(np.arange(2000))
    expected = [mass[mass <= mass[outcome] * (1 + 1e-9)].sum() for outcome in range(21)]
    found = tail_probabilities(-distribution.logpmf(np.arange(21)), "assumed", distribution=distribution)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("tail", ["auto", "gpd", "empirical", "assumed"])
def test_nan_stays_nan_and_infinity_gets_zero(tail):
    surprisals = np.append(-stats.norm.logpdf(np.random.default_rng(0).normal(size=200)), [np.nan, np.inf])
    found = tail_probabilities(surprisals, tail, distribution=stats.norm())
    assert np.isnan(found[-2]) and found[-1] == 0 and np.isfinite(found[:-2]).all()
    assert np.isnan(tail_probabilities([np.nan], tail, distribution=stats.norm())).all()


@pytest.mark.parametrize("tail", ["auto", "gpd", "empirical"])
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 3), min_size=1, max_size=80))
def test_any_finite_surprisals_get_probabilities(tail, surprisals):
    found = tail_probabilities(surprisals, tail)
    assert ((found >= 0) & (found <= 1)).all()
    assert tail == "gpd" or (found > 0).all()


def test_a_larger_extreme_gets_a_smaller_probability():
    surprisals = np.append(squared_distances("gaussian", 0, 500), 10.0 ** np.array([2, 4, 8, 30, 100, 300]))
    extremes = tail_probabilities(surprisals)[-6:]
    assert (np.diff(extremes) < 0).all() and extremes[-1] > 0


@pytest.mark.parametrize("kind", UNORDERED)
@pytest.mark.parametrize(("n", "alpha"), [(500, 0.01), (3000, 0.001)])
def test_the_batch_tail_keeps_to_alpha(kind, n, alpha):
    share = np.mean([tail_probabilities(squared_distances(kind, seed, n)) < alpha for seed in range(60)])
    assert (alpha / 4 if kind in CONTINUOUS else 0) <= share <= 2 * alpha


def test_five_spikes_do_not_hide_each_other_in_batch():
    found = []
    for seed in range(100):
        values = np.random.default_rng(seed).normal(size=500)
        values[50::100] += 12
        found.append((tail_probabilities(values**2 / 2)[50::100] < 0.001).all())
    assert np.mean(found) >= 0.95


@pytest.mark.parametrize("kind", UNORDERED)
def test_the_running_tail_keeps_to_alpha(kind):
    found = np.array(
        [list(map(RunningTail().update, squared_distances(kind, seed, 3000).tolist())) for seed in range(12)]
    )
    for alpha in (0.01, 0.001):
        assert (alpha / 4 if kind in CONTINUOUS else 0) <= (found < alpha).mean() <= 2 * alpha


@pytest.mark.parametrize("tail", ["gpd", "empirical", "assumed"])
def test_the_other_running_tails_follow_the_true_probability(tail):
    running = RunningTail(tail, distribution=stats.norm())
    for surprisal in -stats.norm.logpdf(np.random.default_rng(0).normal(size=100 if tail == "assumed" else 6000)):
        running.update(surprisal)
    assert running.probability(-stats.norm.logpdf(2.576)) == pytest.approx(0.01, rel=0.25)


def test_a_running_tail_judges_before_it_learns_and_only_update_learns():
    running, surprisals = RunningTail(), squared_distances("gaussian", 0, 200)
    assert np.isnan(running.probability(1.0))
    for surprisal in surprisals:
        asked = [running.probability(surprisal) for _ in range(2)]
        np.testing.assert_array_equal(asked, running.update(surprisal))


@pytest.mark.parametrize("kind", UNORDERED)
@pytest.mark.parametrize("alpha", [0.4, 0.05, 1e-3, 1e-9])
def test_the_critical_score_is_where_the_probability_crosses_alpha(kind, alpha):
    tail = AveragedTail(np.sqrt(squared_distances(kind, 0, 700)), resolution=0.3)
    critical = tail.critical(alpha)
    nudge = 1e-6 * max(critical, 1)
    assert tail.probability(critical + nudge) < alpha <= tail.probability(critical - nudge)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(([1.0], "best"), "tail must"), (([1.0], "assumed"), "distribution="), ((["x"],), "numbers")],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(AnomalyError, match=cause):
        tail_probabilities(*arguments)
