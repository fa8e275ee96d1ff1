import os
import subprocess
import sys

import numpy as np
import pytest

from anomaly.stats.sampling import least
from anomaly.stats.selection import SLACK, middle_and_reach, nth_largest


def samples(length):
    rng = np.random.default_rng(length)
    normal = rng.normal(size=length)
    kinds = [
        normal,
        np.sort(normal),
        normal.round(),
        np.zeros(length),
        (normal > 1.5) * normal,
        np.arange(length) % 8.0,
    ]
    return kinds + [np.where(rng.random(length) < share, np.nan, normal) for share in (0.1, 0.99)]


@pytest.mark.parametrize("length", [1, 2, 7, 8, 9, 100, 2049, 10_003])
def test_the_largest_at_each_place_is_that_of_sorting_and_the_values_stay(length):
    for values in samples(length):
        given, expected = values.copy(), -np.sort(-values)
        places = np.unique(np.geomspace(1, length, 40).round().astype(int))
        places = np.append(places, length + 1 - places)
        found = [nth_largest(given, length, place, np.empty(length + SLACK)) for place in places]
        np.testing.assert_array_equal(found, expected[places - 1])
        np.testing.assert_array_equal(given, values)


@pytest.mark.parametrize("length", [9, 10, 100, 2050, 10_003])
def test_the_middle_and_reach_are_those_of_sorting(length):
    for values in samples(length):
        known = values[~np.isnan(values)]
        middle = np.median(known) if len(known) else np.nan
        distances = np.sort(np.abs(known - middle))
        differing = distances[distances > 0]
        reach = (
            max(distances[9 * (len(known) - 1) // 10], differing[(len(differing) - 1) // 2]) if len(differing) else 0
        )
        np.testing.assert_array_equal(middle_and_reach(values, 0.5), (middle, reach, len(known), len(differing)))


def test_a_processor_with_no_wide_registers_ranks_alike(tmp_path):
    code = (
        "import numpy as np; from anomaly.stats.selection import nth_largest\n"
        "print(nth_largest(np.arange(5003.0) * 7 % 5003, 5003, 1234, np.empty(5011)))"
    )
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", code], env=plain, capture_output=True, text=True).stdout == "3769.0\n"


def test_the_least_are_those_of_a_stable_sort():
    for values in samples(100)[:6]:
        assert least(60, values).tolist() == sorted(values.argsort(kind="stable")[:60])
