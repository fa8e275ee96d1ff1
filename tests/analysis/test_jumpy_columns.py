"""One column's ordinary jumps do not hide another's spike."""

import numpy as np
import polars as pl
import pytest

import anomaly


def plant(seed, length=3000):
    rng = np.random.default_rng(seed)
    jobs = (rng.random(length) < 0.02) * rng.normal(50, 5, length)
    return {"load": jobs + rng.normal(10, 1, length), "heat": rng.normal(60, 1, length)}


@pytest.mark.parametrize("baseline", [None, 1500])
@pytest.mark.parametrize("method", ["auto", "hampel", "stl", "spectral"])
def test_a_spike_is_flagged_beside_a_column_that_keeps_jumping(method, baseline):
    columns = plant(1)
    columns["heat"][2100] += 15
    table = anomaly.times(pl.DataFrame(columns), method=method, baseline=baseline).table
    assert table["reason"][2100].startswith("heat is")
    assert table["anomaly"].sum() <= 10


def test_a_few_spikes_in_a_column_do_not_widen_it():
    columns, spikes = plant(0), np.arange(200, 3000, 600)
    columns["heat"][spikes] += 30
    assert anomaly.times(pl.DataFrame(columns)).table["anomaly"].to_numpy()[spikes].all()


def test_routine_flips_of_a_switch_widen_only_its_own_band():
    columns = plant(1) | {"door": np.isin(np.arange(3000), [300, 900, 1700, 2500]).astype(float)}
    found = anomaly.times(pl.DataFrame(columns)).findings
    (_, lower, upper), (_, _, door_upper) = found.bands["heat"], found.bands["door"]
    assert not found.table["anomaly"][900]
    assert door_upper[900] >= 1
    assert np.median(upper - lower) < 16


def test_one_incident_does_not_widen_its_column():
    columns, drops = plant(0, 1000) | {"load": np.random.default_rng(1).normal(10, 1, 1000)}, np.arange(600, 660, 4)
    columns["heat"][drops] = 0
    assert anomaly.times(pl.DataFrame(columns), method="spectral").table["anomaly"].to_numpy()[drops].all()
