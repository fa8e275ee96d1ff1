"""However the work of `times` is cut up and spread over threads, the answer is the same."""

import numba
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import anomaly
from anomaly.analysis import judging
from anomaly.detectors.cut import stream as cut_stream
from anomaly.detectors.windows import strangeness as strange_windows
from anomaly.stats import batch_tails, padding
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
    for module in (judging, padding, batch_tails):
        monkeypatch.setattr(module, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(cut_stream, "_ROWS_AT_ONCE", 100)
    assert whole["anomaly"].any() or method not in ("auto", "spectral")
    assert_frame_equal(table(), whole, check_exact=True)


def troubled(number):
    """Each kind of trouble comes anywhere, and often at the very end, where a short series meets its padding."""
    rng = np.random.default_rng(number)
    n = int(rng.choice([40, 60, 250, 280, 1000]) * rng.uniform(1, 1.3))
    steps, start = np.arange(n), int(rng.choice([n // 2, n - 30, n - 9]))
    values, odd = 50 + 9 * np.sin(steps * np.pi / 6) + rng.normal(size=n), slice(start, start + 30)
    troubles = [values + 12, values[start] + 0 * steps, values + rng.normal(0, 8, n), 50 + 9 * np.sin(steps), 0 * steps]
    values[odd] = troubles[number % 5][odd]
    values[steps % 12 < 4] *= number % 3 > 0
    values[n // 6 : n // 3 if number % 4 == 0 else 0] = values[n - number % 2 :] = np.nan
    return pl.DataFrame({"host": number, "step": steps, "value": values})


def test_a_series_among_longer_ones_gets_the_table_that_it_gets_alone():
    def table(data):
        return anomaly.times(data, time="step", by="host", period=12).table

    parts = list(map(troubled, range(120)))
    together = table(pl.concat(parts))
    assert together.filter("anomaly")["host"].n_unique() > 60
    assert_frame_equal(together, pl.concat(map(table, parts)), check_exact=True)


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
