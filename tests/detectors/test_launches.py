import numpy as np
import pytest

from anomaly.detectors.changes.launches import leave_out_pauses, without_pauses

HOURS, EDGES = np.arange(400), np.array([0, 400])
BUSY = 5.0 + HOURS % 7


@pytest.mark.parametrize(
    "given",
    [
        BUSY * ((HOURS >= 310) & (HOURS < 360)),
        BUSY * ((HOURS >= 100) & (HOURS < 160)),
        BUSY * (HOURS >= 310),
        BUSY * (HOURS % 168 >= 48),
        BUSY * ((HOURS + 20) % 336 >= 60),
        BUSY * (HOURS >= 11),
        np.where(HOURS >= 90, BUSY, 3.0),
    ],
    ids=["a burst", "an early burst", "a change at the end", "weekends", "two closures", "few zeros", "frozen"],
)
def test_other_pauses_stay_in_the_fit(given):
    values, found = leave_out_pauses(given.copy(), EDGES)
    assert not found and np.array_equal(values, given)


def test_only_the_pauses_become_holes_and_in_a_copy():
    given = BUSY * (HOURS >= 90) * ((HOURS < 220) | (HOURS >= 330))
    given[[3, 40, 200]] = np.nan, 1, 0
    values, (launch, halt) = leave_out_pauses(given, EDGES)
    assert np.isnan(values).nonzero()[0].tolist() == [*range(90), *range(220, 330)] and np.isnan(given).sum() == 1
    assert [each.tolist() for each in launch[1:]] == [[], [40], list(range(90, 98))]
    assert [each.tolist() for each in halt[1:]] == [list(range(212, 220)), [], list(range(330, 338))]


def test_the_search_for_periods_loses_short_halts_too():
    given = np.c_[BUSY, BUSY * (HOURS // 30 != 5)]
    assert np.argwhere(np.isnan(without_pauses(given, EDGES))).tolist() == [[row, 1] for row in range(150, 180)]
    assert not np.isnan(given).any()


@pytest.mark.parametrize("offset", range(12))
def test_a_halt_is_found_wherever_its_holes_fall(offset):
    values = np.r_[np.random.default_rng(0).normal(100, 5, 200), np.zeros(100)]
    values[offset::12] = np.nan
    rest, (pause,) = leave_out_pauses(values, np.array([0, 300]))
    assert np.array_equal(np.isnan(rest), np.isnan(values) | (values == 0)) and pause.places.stop == 300
