import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.robust.scale import qn_scale

from anomaly.errors import InputError
from anomaly.stats.scales import qn
from anomaly.stats.selection import median, select

KINDS = {
    "continuous": lambda rng, n: rng.standard_t(2, n),
    "counts": lambda rng, n: rng.poisson(20, n).astype(float),
    "few values": lambda rng, n: rng.integers(0, 4, n) * 0.1,
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.5),
    "rounded": lambda rng, n: rng.normal(size=n).round(2),
    "two clumps": lambda rng, n: rng.normal(size=n) + 1e6 * (rng.random(n) < 0.4),
    "evenly spaced": lambda rng, n: np.arange(n) * 0.1,
    "all sizes": lambda rng, n: 10.0 ** rng.uniform(-300, 300, n),
}


def ranked_distance(values):
    half = len(values) // 2 + 1
    distances = np.abs(values[:, None] - values)[np.triu_indices(len(values), 1)]
    return np.sort(distances)[half * (half - 1) // 2 - 1]


def test_qn_matches_robustbase(data_dir):
    samples = pl.read_csv(data_dir / "reference/univariate.csv").filter(sample="t4")
    values = samples.unique("i").sort("i")["y"].to_numpy()
    reference = pl.read_csv(data_dir / "reference/qn.csv")
    np.testing.assert_allclose([qn(values[:n]) for n in reference["n"]], reference["qn"], rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_qn_is_proportional_to_the_exact_ranked_distance(kind):
    rng = np.random.default_rng(0)
    for n in [*range(2, 70), 200, 201, 777]:
        values, ruler = KINDS[kind](rng, n), np.arange(float(n))
        factor = qn(ruler) / ranked_distance(ruler)
        assert qn(values) == pytest.approx(factor * ranked_distance(values), rel=1e-14, abs=0)


def test_qn_of_many_values_agrees_with_statsmodels_and_estimates_the_deviation():
    values = np.random.default_rng(1).normal(0, 3, 1_000_000)
    assert qn(values[:10_001]) == pytest.approx(qn_scale(values[:10_001], c=2.21914) / (1 + 1.60188 / 10_001))
    assert qn(values) == pytest.approx(3, rel=0.005)


def test_each_series_gets_its_own_qn_and_holes_are_ignored():
    values = np.array([1, np.nan, 2, 4, 8, np.nan, np.nan, 5, 3, 3, 3])
    before = values.copy()
    np.testing.assert_array_equal(qn(values, [0, 5, 5, 7, 8, 11]), [qn([1, 2, 4, 8]), np.nan, np.nan, 0, 0])
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize(
    ("values", "edges", "cause"),
    [
        ([1, np.inf], None, "row 1"),
        ([[1, 2]], None, "one dimension"),
        (["a"], None, "numbers"),
        ([1, 2, 3], [0, 5], "edges"),
        ([1, 2, 3], [0, 2, 1, 3], "edges"),
        ([1, 2, 3], [0.0, 3.0], "edges"),
    ],
)
def test_bad_input_is_refused_with_its_cause(values, edges, cause):
    with pytest.raises(InputError, match=cause):
        qn(values, edges)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=60))
def test_selection_agrees_with_sorting(numbers):
    assert [select(np.array(numbers, float), rank) for rank in range(len(numbers))] == sorted(numbers)
    assert median(np.array(numbers, float)) == np.median(numbers)
