import numpy as np
import pytest

from anomaly.stats.easing import ease


def standard(values):
    gaps = values - np.median(values, axis=1, keepdims=True)
    return gaps * 1.645 / np.quantile(np.abs(gaps), 0.9, axis=1, keepdims=True)


@pytest.fixture
def normal():
    return np.random.default_rng(0).normal(size=(40, 101))


@pytest.mark.parametrize("side", [1, -1])
def test_the_farthest_log_normal_value_gets_about_the_deviation_of_its_logarithm(normal, side):
    normal[:, 0] = 4
    signed = standard(side * np.exp(normal))
    eased = ease(signed, 101)[:, 0]
    assert 4 < np.median(side * eased) < 5.5 and (eased / signed[:, 0] < 0.5).all()


def test_spikes_among_normal_values_stay_far(normal):
    normal[:10, :2] = 12
    assert ease(standard(normal), 101)[:10, :2].min() > 8


def test_signs_holes_and_the_order_of_distances_stay(normal):
    signed = standard(np.exp(2 * normal))
    signed[:, 3], signed[:5, 4], signed[5:10, 90] = np.nan, 1e100, -1e100
    eased = ease(signed, 60)
    assert np.array_equal(np.sign(eased), np.sign(signed), equal_nan=True)
    assert not (np.diff(np.take_along_axis(np.abs(eased), np.abs(signed).argsort(), axis=1)) < 0).any()
    assert not (np.abs(eased) > np.abs(signed)).any()


def test_a_column_of_few_levels_or_no_values_is_left_alone(normal):
    signed = np.array([(normal[0] > 0.5) * 1.6, np.zeros(101), np.full(101, np.nan), standard(np.exp(normal))[1]])
    signed[:2, 0] = 50
    assert np.array_equal(ease(signed, 101)[:3], signed[:3], equal_nan=True)
