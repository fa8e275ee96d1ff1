import pytest
from scipy.stats import chi2

from anomaly.stats.chi_squared import share_above, value_under


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 7, 50, 301])
def test_shares_and_values_are_those_of_scipy(degrees):
    for share in (0.9, 0.5, 0.1, 0.025, 1e-9):
        value = chi2.isf(share, degrees)
        assert value_under(degrees, share) == pytest.approx(value, rel=1e-11)
        assert share_above(degrees, value) == pytest.approx(share, rel=1e-11)
    assert share_above(degrees + 2, value_under(degrees, 0)) < 1e-30
