import numpy as np
import pytest
from scipy.stats import chi2_contingency, norm, spearmanr
from sklearn.covariance import MinCovDet

from anomaly.stats.column_relations import expectations
from anomaly.stats.core_distance import core_distances
from anomaly.stats.rarity import dependence, pair_rarity
from anomaly.stats.taming import straightened, tame


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_taming_keeps_order_and_holes_and_gives_a_cauchy_tail_about_normal_quantiles(rng):
    given = np.abs(rng.standard_cauchy(100_000)) / 2
    given[0] = np.nan
    tame(tamed := given.copy(), len(given))
    assert np.isnan(tamed[0]) and (np.diff(tamed[given.argsort()][:-1]) >= 0).all()
    shares = np.array([0.02, 0.002, 0.0002])
    assert np.nanquantile(tamed, 1 - shares) == pytest.approx(norm.isf(shares / 2), rel=0.15)


def test_taming_leaves_normal_distances_a_spike_and_zeros_alone(rng):
    for given in (np.append(np.abs(rng.normal(size=5000)), 12), np.zeros(100)):
        tame(tamed := given.copy(), len(given))
        assert (tamed == given).all()


def test_straightening_keeps_order_ties_and_a_spikes_gap_and_gives_a_bounded_tail_an_exponential_one(rng):
    given = np.append(np.sort(rng.random(20_000)), 9.0)
    found = straightened(given, len(given))
    assert (np.diff(found) > 0).all() and found[-1] - found[-2] == pytest.approx(8, abs=0.5)
    assert np.diff(found[[-2000, -200, -20]]) == pytest.approx(0.4 * np.log(10), rel=0.1)
    assert len(set(straightened(given.round(), len(given)))) == 3


def test_core_distances_rank_as_the_minimum_covariance_determinant_does(rng):
    table = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 4)) / 2
    table[:400] += [3, -3, 3, -3]
    assert (
        spearmanr(
            core_distances(table.T.astype(np.float32, order="C"), 2000), MinCovDet(random_state=0).fit(table).dist_
        ).statistic
        > 0.95
    )


def test_a_hole_in_a_tight_relation_is_no_surprise(rng):
    table = rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 3)) / 10
    table[:3] = [[2, 2, 2], [2, np.nan, np.nan], [2, 0, 0]]
    whole, holed, broken = core_distances(table.T.astype(np.float32, order="C"), 1000)[:3]
    assert holed < 1.3 * whole < broken / 2


def test_a_line_takes_the_columns_that_matter_and_agrees_with_least_squares(rng):
    columns = rng.normal(size=(6, 1000))
    columns[0] = (columns[2] - columns[4]) / 2 + columns[0] / 20
    found = {each.target: each for each in expectations(columns, np.arange(6), {}, 1000) if each.linear}
    assert set(found) == {0, 2, 4} and set(found[0].given) == {2, 4}
    terms = np.column_stack([np.ones(1000), *columns[[2, 4]]])
    assert found[0].fit()[0] == pytest.approx(terms @ np.linalg.lstsq(terms, columns[0])[0], abs=0.005)


def test_unrelated_flat_and_empty_columns_have_no_relations(rng):
    columns = np.vstack([rng.normal(size=(30, 500)), np.zeros(500), np.full(500, np.nan)])
    codes = {32: rng.integers(-1, 40, 500), 33: np.full(500, -1)}
    assert not list(expectations(columns, np.arange(32), codes, 500))


def test_dependence_is_pearsons_chi_square_and_holes_have_no_rarity(rng):
    first, second = rng.integers(-1, 4, (2, 900))
    test = chi2_contingency(np.histogram2d(first, second, bins=np.arange(5))[0])
    assert dependence(first, second) == pytest.approx((test.statistic - test.dof) / np.sqrt(2 * test.dof))
    assert (np.isnan(pair_rarity(first, second, 900).deviation) == ((first < 0) | (second < 0))).all()


def test_a_category_expects_the_upper_median_of_its_fitted_values_unless_it_has_few(rng):
    codes = np.append(rng.integers(-1, 6, 996), [6] * 4)
    values = np.where(rng.random(1000) < 0.1, np.nan, codes / 2 + rng.normal(size=1000) / 9)
    (found,) = expectations(values[None], np.arange(1), {1: codes}, 998)
    own = [np.sort(values[:998][(codes[:998] == code) & ~np.isnan(values[:998])]) for code in range(6)]
    medians = np.array([*(some[len(some) // 2] for some in own), np.nan, np.nan])
    np.testing.assert_array_equal(found.fit()[0], medians[codes])
