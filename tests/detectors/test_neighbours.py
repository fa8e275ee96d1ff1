from itertools import pairwise

import numpy as np
import pytest

from anomaly.detectors.levels.neighbours import _WANDER, expect_from_neighbours


def expectations(values, edges=None):
    edges = np.array([0, len(values)]) if edges is None else edges
    return np.array(expect_from_neighbours(values, values, np.full(len(values), 1.5), edges))


def by_least_squares(values, level_wander, slope_wander):
    """Each level and its width, from one system in all the levels and slopes, less that value's own equation."""
    n, known = len(values), ~np.isnan(values)
    moves = np.kron(np.eye(n - 1, n, 1), np.eye(2)) - np.kron(np.eye(n - 1, n), [[1, 1], [0, 1]])
    wander = np.array([[level_wander + slope_wander / 3, slope_wander / 2], [slope_wander / 2, slope_wander]])
    prior, found = moves.T @ np.kron(np.eye(n - 1), np.linalg.inv(wander)) @ moves, np.full((2, n), np.nan)
    for row in np.flatnonzero(known):
        others = np.kron(known & (np.arange(n) != row), [1.0, 0.0])
        covariance = np.linalg.inv(prior + np.diag(others))[2 * row]
        found[:, row] = covariance @ (others * np.nan_to_num(values).repeat(2)), np.sqrt(1 + covariance[2 * row])
    return found


@pytest.mark.parametrize("seed", range(8))
def test_levels_and_widths_are_those_of_least_squares_right_to_the_ends(seed):
    random = np.random.default_rng(seed)
    values = random.uniform(-0.6, 0.6, 40) + random.uniform(-0.1, 0.1, 40).cumsum()
    values[random.integers(3, 37, seed)] = np.nan
    found = expectations(values)
    fits = [by_least_squares(values, *wander) for wander in _WANDER]
    exact = min(fits, key=lambda fit: np.nansum(np.abs(fit[0] - found[0])))
    np.testing.assert_allclose(found, exact, atol=1e-3)


def test_a_series_is_the_same_alone_and_among_others_of_any_length():
    random = np.random.default_rng(0)
    edges = np.cumsum([0, 4500, 0, 1, 2, 3, *random.integers(20, 90, 21), 2100])
    values = random.normal(size=edges[-1]) + random.standard_t(2, edges[-1]).cumsum()
    values[random.random(len(values)) < 0.1] = np.nan
    alone = np.hstack([expectations(values[start:stop]) for start, stop in pairwise(edges)])
    np.testing.assert_array_equal(expectations(values, edges), alone)
