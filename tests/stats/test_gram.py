import numpy as np
import pytest

from anomaly.stats.gram import gram


@pytest.mark.parametrize("shape", [(3, 0), (0, 9), (5, 7), (61, 2457), (150, 40)])
def test_the_pieces_add_up_to_the_whole_product(shape):
    left, right = np.random.default_rng(0).normal(size=(2, *shape))
    np.testing.assert_allclose(gram(left, right[1:]), left @ right[1:].T, atol=1e-10)
    np.testing.assert_allclose(gram(left, left), left @ left.T, atol=1e-10)
