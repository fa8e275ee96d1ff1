import numba
import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import anomaly
from anomaly import KernelDensity
from anomaly.stats.density import gauss_sums
from anomaly.stats.density.bandwidths import RULES, long_edge
from anomaly.stats.density.gauss_pairs import pair_sums
from anomaly.stats.density.spanning_tree import edge_lengths
from anomaly.stats.scatter import mcd, ogk

CLOUDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "clusters": lambda rng, shape: rng.normal(size=shape) + 300 * rng.integers(0, 3, (shape[0], 1)),
    "counts": lambda rng, shape: rng.poisson(1, shape).astype(float),
}


def noise(n=300, width=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n, width))


def plain_surprisals(points, covariance, targets=None):
    root = np.linalg.cholesky(covariance)
    sources = np.linalg.solve(root, points.T).T
    squares = cdist(sources if targets is None else np.linalg.solve(root, targets.T).T, sources, "sqeuclidean")
    if targets is None:
        np.fill_diagonal(squares, np.inf)
    volume = np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    return volume + np.log(len(points) - (targets is None)) - logsumexp(-squares / 2, axis=1)


@pytest.fixture(scope="module")
def reference(data_dir):
    """For each data set: its points, its matrices by name, and its table of surprisals."""
    folder = data_dir / "reference"
    geyser, geyser_kde = pl.read_csv(folder / "oldfaithful.csv"), pl.read_csv(folder / "oldfaithful_kde.csv.gz")
    sets = {
        "pbs_pca": (pl.read_csv(folder / "pbs_pca_scores.csv")["PC1", "PC2"], pl.read_csv(folder / "pbs_kde.csv")),
        "oldfaithful_duration": (geyser.select("duration"), geyser_kde.filter(data="oldfaithful_duration")),
        "oldfaithful_2d": (geyser["duration", "waiting"], geyser_kde.filter(data="oldfaithful_2d")),
    }
    matrices = {name: {} for name in sets}
    for name, what, a, b, c in pl.read_csv(folder / "kde_bandwidths.csv").rows():
        matrices[name][what] = np.array([[a]] if b is None else [[a, b], [b, c]])
    return {name: (points.to_numpy().astype(float), matrices[name], table) for name, (points, table) in sets.items()}


@pytest.mark.parametrize("name", ["pbs_pca", "oldfaithful_duration", "oldfaithful_2d"])
def test_bandwidths_match_the_reference(reference, name):
    points, expected, _ = reference[name]
    found = {f"H_{rule}": KernelDensity(points, rule).bandwidth for rule in RULES}
    if points.shape[1] > 1:
        found |= {"cov_mcd": mcd(points), "cov_ogk": ogk(points), "mst_q98": long_edge(points, mcd(points))}
    for what, matrix in found.items():
        np.testing.assert_allclose(matrix, expected[what], rtol=1e-5, atol=1e-12, err_msg=what)


@pytest.mark.parametrize("name", ["pbs_pca", "oldfaithful_duration", "oldfaithful_2d"])
def test_surprisals_match_the_exact_reference(reference, name):
    points, matrices, table = reference[name]
    for (method,), expected in table.group_by("method"):
        found = KernelDensity(points, matrices[f"H_{method}"]).surprisals()
        np.testing.assert_allclose(found, expected["surprisal_exact"], rtol=1e-13, atol=1e-8, err_msg=method)


@pytest.fixture(params=["few", "many"])
def each_way(request, monkeypatch):
    """Small sets are also summed as large ones are: on a grid, or after a trial walk of the tree."""
    if request.param == "many":
        monkeypatch.setattr(gauss_sums, "_FEW_FOR_GRID", {})
        monkeypatch.setattr(gauss_sums, "_FEW_FOR_TREE", 499)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("width", [1, 2, 3, 6])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_surprisals_of_old_and_new_points_match_the_plain_sum(cloud, width):
    rng = np.random.default_rng(width)
    points, new = CLOUDS[cloud](rng, (900, width)), CLOUDS[cloud](rng, (300, width)) + 0.01
    for rule in RULES:
        density = KernelDensity(points, rule)
        for targets in (None, new):
            expected = plain_surprisals(points, density.bandwidth, targets)
            np.testing.assert_allclose(density.surprisals(targets), expected, rtol=1e-11, atol=1e-7)


@pytest.mark.parametrize("n", [2, 31, 32, 33, 700])
@pytest.mark.parametrize("offset", [0, 500, 1e5])
def test_sums_over_all_pairs_are_right_or_withheld_however_far_out(n, offset):
    points = noise(n, 5) * np.where(np.arange(n) % 9 == 8, 25, 1)[:, None] + offset
    squares = cdist(points, points, "sqeuclidean") + np.diag(np.full(n, np.inf))
    found, expected = np.log(pair_sums(points, None)), logsumexp(-squares / 2, axis=1)
    withheld = np.isnan(found)
    np.testing.assert_allclose(found[~withheld], expected[~withheld], rtol=0, atol=1e-8)
    assert withheld.all() if offset == 1e5 else not withheld[expected > -600].any()


@pytest.mark.parametrize("deviation", [0.01, 1.0])
def test_many_wide_points_get_the_same_bits_on_any_number_of_threads(deviation, monkeypatch):
    points, found = noise(4100, 4), []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(KernelDensity(points, deviation).surprisals())
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], plain_surprisals(points, deviation**2 * np.eye(4)), rtol=1e-11, atol=1e-7)


@pytest.mark.parametrize("width", [1, 2, 7])
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("n", [2, 33, 500])
def test_the_spanning_tree_matches_scipy(cloud, width, n):
    points = CLOUDS[cloud](np.random.default_rng(n), (n, width))
    expected = minimum_spanning_tree(cdist(points, points) + 1).data - 1  # to SciPy, 0 means no edge
    np.testing.assert_allclose(np.sort(edge_lengths(points)), np.sort(expected), atol=1e-10)


def test_the_long_edge_of_a_sample_in_many_dimensions_is_near_that_of_all_points():
    points = np.random.default_rng(0).random((25_000, 7))
    assert long_edge(points, np.eye(7)) == pytest.approx(np.quantile(edge_lengths(points), 0.98), rel=0.05)


@pytest.mark.parametrize("estimate", [mcd, ogk])
def test_robust_covariances_of_many_points_ignore_outliers(estimate):
    covariance = np.array([[1, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 1]])
    points = noise(10_000, 3) @ np.linalg.cholesky(covariance).T
    points[:100] += 1000
    np.testing.assert_allclose(estimate(points), covariance, atol=0.08)


def test_an_isolated_point_has_its_exact_surprisal():
    points = np.append(np.zeros(999), 1e4)
    assert KernelDensity(points, [[1.0]]).surprisals()[-1] == pytest.approx(-stats.norm.logpdf(1e4), rel=1e-15)


DEGENERATE = {
    "duplicates": np.repeat(noise(4), 200, axis=0),
    "one value": np.full((600, 2), 7.0),
    "mostly one value": np.vstack([np.zeros((580, 2)), noise(20)]),
    "a constant column": noise(300, 3) * [1, 0, 1],
    "collinear": noise() @ [[1, 0, 2], [0, 1, -3]],
    "on a line": noise(600, 1) * [1, 3],
    "integers": np.random.default_rng(0).poisson([0.05, 1, 20], (600, 3)).astype(float),
    "two points": noise(2),
    "fewer points than columns": noise(4, 6),
    "tiny": noise() * 1e-100,
    "huge": noise() * 1e100,
}


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", DEGENERATE)
def test_degenerate_points_get_finite_surprisals_and_an_outlier_leads_them(kind, rule):
    points = DEGENERATE[kind]
    found = KernelDensity(points, rule).surprisals()
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, KernelDensity(points, KernelDensity(points, rule).bandwidth).surprisals())
    for far in (50 * np.abs(points).max(), 1e200, -1.7e308):
        found = KernelDensity(np.vstack([points, np.full(points.shape[1], far)]), rule).surprisals()
        assert np.isfinite(found).all() and (len(points) < 10 or found.argmax() == len(points))


@pytest.mark.parametrize("rule", RULES)
def test_units_and_a_constant_column_only_shift_the_surprisals(rule):
    points = noise() @ [[1, 0.5], [0, 1]]
    changed = np.column_stack([points * [1e-9, 1e9] + [0, 1e10], np.full(len(points), 5)])
    assert np.ptp(KernelDensity(changed, rule).surprisals() - KernelDensity(points, rule).surprisals()) < 1e-6


def test_its_own_points_are_left_out_in_any_order_and_new_ones_are_not():
    points, new = noise(), noise(5, seed=1)
    points[3, 0] = np.nan
    density = KernelDensity(points)
    own = anomaly.surprisals(points, density)
    np.testing.assert_allclose(np.delete(own, 3), plain_surprisals(density.points, density.bandwidth))
    mixed = anomaly.surprisals(np.vstack([points[::-2], new, [[np.inf, 0]]]), density)
    np.testing.assert_allclose(mixed, [*own[::-2], *-density.logpdf(new), np.inf])
    assert np.isnan(own[3]) and anomaly.surprisals(points[0], density) == own[0]


def test_the_density_of_values_matches_scipy_and_keeps_their_shape():
    values = noise(200, 1)[:, 0]
    peer = stats.gaussian_kde(values, "silverman")
    np.testing.assert_allclose(KernelDensity(values, "normal").pdf(values.reshape(20, 10)).ravel(), peer(values))
    assert anomaly.surprisals(values.reshape(20, 10), KernelDensity(values)).shape == (20, 10)


@pytest.mark.parametrize(
    ("points", "width", "cause"),
    [
        ([1.0, np.nan], "robust", "2 points or more"),
        ([1.0, 2.0, np.inf], "robust", "row 2"),
        (["a", "b"], "robust", "must be real numbers"),
        (np.zeros((2, 2, 2)), "robust", "one row per point"),
        (noise(), "plugin", "one of lookout, robust, normal"),
        *[(noise(), bad, "2 x 2") for bad in (0, -1, np.nan, None, [1, 2, 3], [[1, 2], [2, 1]], [[1, 0.5], [0, 1]])],
    ],
)
def test_what_makes_no_density_is_refused_with_the_cause(points, width, cause):
    with pytest.raises(anomaly.AnomalyError, match=cause):
        KernelDensity(points, width)
