import numpy as np
import polars as pl

from anomaly.stats.components import principal_components, standardised


def test_components_are_those_of_a_singular_value_decomposition_whatever_the_order_of_rows():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(80, 6)) @ rng.normal(size=(6, 6))
    left, sizes, _ = np.linalg.svd((matrix - matrix.mean(0)) / matrix.std(0, ddof=1), full_matrices=False)
    found = principal_components(standardised(matrix), 3)
    np.testing.assert_allclose(np.abs(found.scores), np.abs(left * sizes)[:, :3], atol=1e-10)
    np.testing.assert_allclose(
        principal_components(standardised(matrix[::-1]), 3).scores[::-1], found.scores, atol=1e-10
    )
    assert (found.loadings.max(axis=0) > -found.loadings.min(axis=0)).all()


def test_components_of_equal_variance_are_uncorrelated():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        noise = rng.normal(size=(60, 12))
        matrix = np.linalg.qr(noise - noise.mean(axis=0))[0] * ([3] * 4 + [1] * 8) @ np.linalg.qr(noise[:12])[0]
        scores = principal_components(matrix, 6).scores
        np.testing.assert_allclose(scores.T @ scores, np.diag([9, 9, 9, 9, 1, 1]), atol=1e-9)


def test_units_and_constant_columns_change_nothing():
    matrix = np.random.default_rng(1).normal(size=(30, 3))
    padded = np.column_stack([matrix * [1e300, 1e-300, 1], np.zeros(30), np.full(30, 0.1), 1 + 1e-15 * matrix[:, 0]])
    found = principal_components(standardised(padded), 5)
    np.testing.assert_allclose(found.scores[:, :3], principal_components(standardised(matrix), 3).scores, atol=1e-10)
    assert not found.scores[:, 3:].any()


def test_the_components_of_the_pbs_features_are_rs_up_to_sign(data_dir):
    features = pl.read_csv(data_dir / "reference/pbs_features.csv", infer_schema_length=None).drop_nulls().drop_nans()
    answers = pl.read_csv(data_dir / "reference/pbs_pca_scores.csv").select("PC1_unedited", "PC2_unedited").to_numpy()
    scores = principal_components(standardised(features[:, 3:].to_numpy()), 2).scores
    np.testing.assert_allclose(scores * np.sign((scores * answers).sum(axis=0)), answers, atol=1e-8)
