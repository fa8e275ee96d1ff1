import math

import numpy as np
import polars as pl
import pytest

from anomaly.errors import InputError
from anomaly.stats.binomial import FlagRate, period_probabilities


def test_the_months_of_the_pbs_run_get_rs_probabilities(data_dir):
    rolling = pl.read_csv(data_dir / "reference/ets_rolling.csv.gz")
    counts = rolling.group_by("Month").agg(M=pl.len(), N=(pl.col("prob") < 0.001).sum()).sort("Month")
    answer = pl.read_csv(data_dir / "reference/ets_joint.csv")
    probabilities, rates = period_probabilities(counts["M"].to_numpy(), counts["N"].to_numpy(), 0.001)
    np.testing.assert_allclose(probabilities, answer["prob"].to_numpy(), rtol=1e-10)
    np.testing.assert_allclose(rates[12:], answer["pi"].to_numpy()[12:], rtol=1e-12)


def test_one_period_at_a_time_gives_the_same_and_empty_periods_teach_nothing():
    rng = np.random.default_rng(0)
    monitored = rng.integers(0, 5, 60) * 20
    flagged = rng.binomial(monitored, 0.03)
    rate = FlagRate(0.001)
    one_by_one = [rate.update(*period) for period in zip(monitored.tolist(), flagged.tolist(), strict=True)]
    np.testing.assert_array_equal(one_by_one, period_probabilities(monitored, flagged, 0.001)[0])
    assert np.isnan(one_by_one).sum() == 12 + (monitored == 0).sum()


def test_with_no_earlier_flag_the_rate_is_alpha():
    rate = FlagRate(0.01, periods=20, monitored=200)
    by_hand = sum(math.comb(10, k) * 0.01**k * 0.99 ** (10 - k) for k in range(2, 11))
    assert rate.probability(10, 2) == pytest.approx(by_hand)
    assert rate.probability(10, 0) == 1 and rate.probability(10_000, 10_000) > 0


@pytest.mark.parametrize(("monitored", "flagged"), [([3], [4]), ([3], [-1]), ([3, 3], [1])])
def test_impossible_counts_are_refused(monitored, flagged):
    with pytest.raises(InputError, match="count flagged"):
        period_probabilities(monitored, flagged, 0.001)
