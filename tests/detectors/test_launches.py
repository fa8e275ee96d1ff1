import numpy as np
import pytest

from anomaly.detectors.launches import Launch, from_launches

HOURS = np.arange(400)
BUSY = 5.0 + HOURS % 7


@pytest.mark.parametrize(
    "active",
    [(HOURS >= 310) & (HOURS < 360), HOURS >= 310, HOURS % 168 >= 48, (HOURS >= 90) & (HOURS % 3 == 0), HOURS >= 11],
    ids=["a burst", "a change at the end", "a closed weekend", "sparse events", "few zeros"],
)
def test_other_leading_zeros_are_no_launch(active):
    values, found = from_launches(BUSY * active, np.array([0, 400]))
    assert not found and np.array_equal(values, BUSY * active)


def test_only_the_zeros_before_a_launch_become_holes_and_in_a_copy():
    given = np.c_[np.ones(400), BUSY * (HOURS >= 90)]
    given[[3, 200], 1] = np.nan, 0
    values, found = from_launches(given, np.array([0, 400]))
    assert found == [Launch(slice(0, 90), list(range(90, 98)))] and np.isnan(given).sum() == 1
    assert np.argwhere(np.isnan(values)).tolist() == [[row, 1] for row in range(90)]
