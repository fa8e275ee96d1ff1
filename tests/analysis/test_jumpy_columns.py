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
