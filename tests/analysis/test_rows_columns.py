"""The columns of `rows` against plain twins, and its results on any number of threads."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from anomaly.analysis import rows_auto, rows_columns, rows_group
from anomaly.analysis.assembly import Arrangement
from anomaly.analysis.rows import rows
from anomaly.analysis.rows_methods import METHODS
from anomaly.stats import core_distance


def mixed(n):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(np.where(rng.random((n, 3)) < 0.1, np.nan, rng.standard_t(3, (n, 3))), orient="row")
    kinds = pl.Series(rng.geometric(0.5, n)).cast(pl.String).scatter([0, 9], None)
    return table.with_columns(mostly_zero=(rng.random(n) < 0.15) * rng.random(n), kind=kinds, g=np.arange(n) // 201)


@pytest.mark.parametrize("baseline", [None, 120])
def test_middles_scales_and_counts_are_those_of_each_group(baseline):
    table = mixed(603)
    arranged = Arrangement(np.arange(603), table["g"].to_numpy(), 3)
    *numbers, kinds = rows_columns.judge_columns(table.drop("g").get_columns(), arranged, baseline).each
    for column in numbers:
        for group in np.arange(603).reshape(3, -1):
            fitted = column.values[group][:baseline]
            gaps = np.abs(fitted - (middle := np.nanquantile(fitted, 0.5, method="lower")))
            reach = max(np.nanquantile(gaps, 0.9, method="lower"), np.quantile(gaps[gaps > 0], 0.5, method="lower"))
            assert set(column.judged.expected[group]) == {middle}
            assert set(column.judged.scale[group]) == {reach / 1.645}
    counts = table.select(pl.col("kind").count().over("g", "kind").replace(0, None)).to_series().to_numpy()
    np.testing.assert_array_equal(kinds.values, counts)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("method", ["auto", "kde", "isolation_forest"])
def test_results_do_not_depend_on_threads_or_batches(method, by, monkeypatch):
    table = mixed(1200).with_columns(twice=2 * pl.col("column_0") + pl.col("column_1") / 9, sort="kind")
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    alone = rows(table, method=method, by=by).table
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    monkeypatch.setattr(rows_auto, "CELLS_AT_ONCE", 500)
    monkeypatch.setattr(rows_group, "CELLS_AT_ONCE", 500)
    monkeypatch.setattr(rows_columns, "CELLS_AT_ONCE", 500)
    monkeypatch.setitem(METHODS, method, METHODS[method]._replace(cells_for_a_thread=1))
    monkeypatch.setattr(core_distance, "_PRODUCTS_FOR_A_THREAD", 1)
    assert_frame_equal(rows(table, method=method, by=by).table, alone, check_exact=True)
