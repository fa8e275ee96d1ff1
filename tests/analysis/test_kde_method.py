import numpy as np
import polars as pl
import pytest
from clean_data import CLEAN, CONTINUOUS

import anomaly


def noise(n=500, columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, columns))


def probabilities(table, **options):
    return anomaly.rows(table, method="kde", **options).findings.table["probability"].to_numpy()


def related(n=1000, seed=0):
    """The second column follows the first."""
    return noise(n, 3, seed) @ [[1, 1, 0], [0, 0.1, 0], [0, 0, 1]]


@pytest.mark.parametrize(("n", "columns", "alpha"), [(500, 1, 0.01), (500, 5, 0.01), (500, 50, 0.01), (3000, 2, 0.001)])
@pytest.mark.parametrize("kind", CLEAN)
def test_clean_tables_are_flagged_at_about_alpha(kind, n, columns, alpha):
    found = np.array([probabilities(CLEAN[kind](np.random.default_rng(seed), (n, columns))) for seed in range(12)])
    assert (alpha / 4 if kind in CONTINUOUS else 0) <= (found < alpha).mean() <= 2 * alpha


def test_rows_with_as_many_rare_flags_are_not_told_apart_by_chance():
    tables = [CLEAN["rare_binary"](np.random.default_rng(seed), (500, 50)) for seed in range(8)]
    assert np.mean([probabilities(table) < 0.01 for table in tables]) < 0.013


def test_a_broken_relation_is_found():
    table = related()
    table[7, :2] = 0.7, -0.7
    assert probabilities(table).argmin() == 7 and probabilities(table)[7] < 1e-4


def test_a_row_between_two_clusters_is_found():
    table = noise(2000, 2) + np.repeat([[0, 0], [30, 0]], 1000, axis=0)
    table[7] = 15, 0
    assert probabilities(table)[7] < 0.01


def test_holes_are_no_surprise_and_hide_none():
    rng = np.random.default_rng(1)
    table = np.column_stack([related(2000), 20 * rng.integers(0, 2, 2000) + rng.normal(size=2000)])
    table[rng.random(table.shape) < 0.1] = np.nan
    table[7], table[8] = [1.5, -1.5, np.nan, 0], np.nan
    found = probabilities(table)
    assert np.nanargmin(found) == 7 and np.isnan(found[8])
    assert (found[np.isnan(table).any(axis=1)] < 0.01).mean() <= 0.02


def test_a_rare_category_is_found():
    table = pl.DataFrame({"size": noise(1000, 1)[:, 0], "kind": ["big", "small"] * 500})
    table[123, "kind"] = "smal"
    assert probabilities(table).argmin() == 123


def test_a_crowd_of_anomalies_after_the_baseline_cannot_vouch_for_itself():
    table = noise(1000)
    table[700:] += 10
    assert (probabilities(table)[700:] < 0.001).mean() < 0.02
    found = probabilities(table, baseline=500)
    assert (found[700:] < 0.001).all() and (found[500:700] < 0.01).mean() <= 0.02


def test_rows_with_and_without_a_kernel_of_their_own_are_judged_alike():
    table = noise(8000, 4)
    table[[0, 7999], [0, 1]] = 12
    found = probabilities(table)
    assert set(found.argsort()[:2]) == {0, 7999} and 0.005 < (found < 0.01).mean() < 0.02


@pytest.mark.parametrize("n", [12, 600])
@pytest.mark.parametrize("far", [1e3, 1e200])
def test_a_far_value_leads_among_constant_collinear_and_empty_columns(n, far):
    table = np.column_stack([noise(n, 1) * [1, 2, 0], np.arange(n) % 3, np.full(n, np.nan)])
    table[5, 0] = far
    found = probabilities(table, value=[f"value_{number}" for number in range(1, 6)])
    assert np.isfinite(found).all() and found.argmin() == 5
