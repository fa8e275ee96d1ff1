import numpy as np
import pytest
from scipy.special import boxcox1p

from anomaly.stats.box_cox import scale_of
from anomaly.stats.past.powers import closure_lifts, past_powers


def last_power(values, periods=()):
    return past_powers(values, np.array([0, len(values)]), periods, 36).power[-1]


@pytest.mark.parametrize("power", [0.0, 0.25, 0.5])
def test_bending_is_the_box_cox_transform_and_can_be_undone(power):
    values = np.array([-7.0, 0.0, 0.01, 3.0, 1e9])
    scale = scale_of(power, 0.5)
    assert scale.bent(values) == pytest.approx(-np.sign(values) * boxcox1p(np.abs(values) / 0.5, power))
    assert scale.straightened(scale.bent(values)) == pytest.approx(values)


@pytest.mark.parametrize("power", [0.0, 0.5, 1.0])
def test_the_edges_of_a_band_have_its_error_on_both_sides_of_the_knee(power):
    deviations, mean, sd = np.array([0.5, 3.0, 4.0, 40.0]), np.full(4, -5.0), np.full(4, 0.7)
    scale = scale_of(power, 2.0)
    below, above = scale.reach(mean, sd, deviations)
    for edge in (scale.straightened(mean) - below, scale.straightened(mean) + above):
        assert scale.errors(edge, mean, sd) == pytest.approx(deviations * sd)


@pytest.mark.parametrize("seed", range(5))
def test_the_power_that_makes_data_normal_is_chosen(seed):
    noise, season = np.random.default_rng(seed).normal(size=900), np.sin(np.arange(900) * np.pi / 6)
    assert last_power(14 + 10 * season + noise, (12,)) == 1
    assert last_power((14 + 10 * season + noise) ** 2, (12,)) == 0.5
    assert last_power(np.exp(season + 0.2 * noise), (12,)) == 0


@pytest.mark.parametrize("places", [slice(20, None, 45), slice(500, None)])
def test_spikes_and_shifts_do_not_argue_for_a_logarithm(places):
    values = np.random.default_rng(0).normal(6, 1, 900)
    values[places] += 300
    assert last_power(values) == 1


def test_data_below_zero_or_mostly_tied_keeps_its_scale():
    values = np.random.default_rng(0).lognormal(size=200)
    assert [last_power(each) for each in (values, values - 1, values * (values > 1))] == [0, 1, 1]


@pytest.mark.parametrize(("period", "closed"), [(7, 1), (7, 2), (24, 1), (24, 6)])
def test_closures_in_each_cycle_keep_the_plain_scale_but_zeros_at_random_do_not(period, closed):
    noise, is_open = np.random.default_rng(0).normal(size=900), np.arange(900) % period >= closed
    assert last_power((200 + 12 * noise) * is_open, (period,)) == 1
    assert last_power(np.exp(5 + 0.7 * noise) * np.random.default_rng(1).permutation(is_open), (period,)) < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_few_outages_do_not_change_the_power(seed):
    noise, working = np.random.default_rng(seed).normal(size=900), np.arange(900) % 97 != 50
    assert last_power((100 + 10 * noise) * working) == 1
    assert last_power(np.exp(5 + 0.3 * noise) * working) == last_power(np.exp(5 + 0.3 * noise)) < 1


@pytest.mark.parametrize("length", [9, 16])
def test_an_early_outage_is_no_closure(length):
    values = np.random.default_rng(0).normal(100, 5, 100)
    values[10 : 10 + length] = 0
    assert np.isnan(closure_lifts(values, np.array([0, 100]), 7, 36)).all()
