"""However the work of `times` is cut up and spread over threads, the answer is the same."""

import numba
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import anomaly
from anomaly.analysis import judging, stretches
from anomaly.detectors import cut_stream, strange_windows
from anomaly.stats import batch_tails
from anomaly.stats.batches import batches


def fleet():
    """Series of unequal lengths in three columns, with holes, a flat one, a counter, a shift and a freeze."""
    rng, parts = np.random.default_rng(0), []
    for number, n in enumerate([300, 300, 5, 420, 60, 300, 700]):
        a, b, c = 50 + 5 * np.sin(np.arange(n) * np.pi / 6) + rng.normal(size=(3, n))
        a[rng.random(n) < 0.05], b[n // 2 :], c[n // 3 : n // 3 + 30] = np.nan, b[n // 2 :] + 15, c[n // 3]
        c = {1: np.full(n, 3.0), 3: rng.poisson(5, n).cumsum() * 1.0}.get(number, c)
        parts.append(pl.DataFrame({"host": number, "step": np.arange(n), "a": a, "b": b, "c": c}))
    return pl.concat(parts)


@pytest.mark.parametrize("method", judging.METHODS)
@pytest.mark.parametrize("in_hand", [1, 4200])
def test_small_batches_on_many_threads_give_the_table_of_one_batch_on_one(method, in_hand, monkeypatch):
    def table():
        return anomaly.times(fleet(), time="step", by="host", period=12, method=method).table

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    whole = table()
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    monkeypatch.setattr(judging, "_CELLS_IN_HAND", in_hand)
    for module in (judging, stretches, batch_tails):
        monkeypatch.setattr(module, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(cut_stream, "_ROWS_AT_ONCE", 100)
    assert whole["anomaly"].any() or method not in ("auto", "spectral")
    assert_frame_equal(table(), whole, check_exact=True)


def test_one_long_series_gets_the_same_table_on_any_number_of_threads(monkeypatch):
    values = 20 + np.sin(np.arange(3 * strange_windows._CELLS_FOR_THREADS) / 9)
    values[5000:5060] = 20 + np.sin(np.arange(60) / 2)
    values = np.exp(values - 19 + np.random.default_rng(0).normal(0, 0.02, len(values)))
    tables = []
    for threads in (1, 4):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        tables.append(anomaly.times(values).table)
    assert tables[0]["anomaly"][5000:5060].any()
    assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("lengths", [[0, 0], [50], [0, 30, 0, 0, 4, 4, 4, 0], [3] * 20])
def test_batches_hold_every_series_once(lengths):
    parts = batches(np.cumsum([0, *lengths]), 10)
    assert np.concatenate([np.diff(part) for part in parts]).tolist() == lengths
