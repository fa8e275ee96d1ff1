import numpy as np
import pandas as pd
import polars as pl
import pytest
from clean_data import CLEAN, CONTINUOUS

import anomaly


def noise(n=500, columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, columns))


def flagged(result):
    return result.findings.table["anomaly"].arg_true().to_list()


def many_tables(make, count, **options):
    """The probabilities of `count` tables, judged in one call as groups."""
    tables = [pl.from_numpy(make(seed), orient="row").with_columns(table=seed) for seed in range(count)]
    values = tables[0].columns[:-1]
    return (
        anomaly.rows(pl.concat(tables), value=values, by="table", **options)
        .table["probability"]
        .to_numpy()
        .reshape(count, -1)
    )


@pytest.mark.parametrize("method", ["auto", "isolation_forest"])
@pytest.mark.parametrize("columns", [1, 5, 50])
@pytest.mark.parametrize("kind", CLEAN)
def test_clean_tables_are_flagged_at_about_alpha(kind, columns, method):
    for n, alpha in [(500, 0.01), (3000, 0.001)]:
        found = many_tables(lambda seed, n=n: CLEAN[kind](np.random.default_rng(seed), (n, columns)), 12, method=method)
        assert (alpha / 4 if kind in CONTINUOUS and method == "auto" else 0) <= (found < alpha).mean() <= 2 * alpha


@pytest.mark.parametrize(("n", "columns", "places"), [(50, 1, [9]), (50, 50, [9]), (500, 1, [0, 1, 200, 300, 499])])
def test_spikes_are_not_masked(n, columns, places):
    def spiked(seed):
        table = noise(n, columns, seed)
        table[places, -1] += 12
        return table

    assert (many_tables(spiked, 200)[:, places] < 0.001).all(axis=1).mean() >= 0.95


def test_a_mixed_table_keeps_its_columns_and_index_and_leaves_ids_out():
    frame = pd.DataFrame(noise(), columns=["a", "b", "c"], index=np.arange(500)[::-1])
    frame = frame.assign(id=np.arange(500) + 10**6, note=[f"n{n}" for n in range(500)], kind=["x", "y"] * 250)
    frame.iloc[7, 1], frame.iloc[8, 0], frame.iloc[9, :3], frame.iloc[9, 5] = 20, np.nan, np.nan, None
    result = anomaly.rows(frame, alpha=1e-5)
    assert result.findings.values == ["a", "b", "c", "kind"]
    pd.testing.assert_frame_equal(result.table[frame.columns], frame)
    assert result.anomalies.index.tolist() == [492] and result.anomalies["reason"].iloc[0].startswith("b is 20, above")
    assert result.table["probability"].isna().to_numpy().nonzero()[0].tolist() == [9]


def test_a_category_that_no_other_row_has_ranks_first_and_is_named():
    table = pl.DataFrame({"size": np.arange(5000) % 7, "kind": ["big", "small"] * 2500})
    table[123, "kind"] = "smal"
    assert anomaly.rows(table).anomalies["reason"].to_list() == ["kind is smal, as in no other row"]


def test_a_row_that_is_odd_only_in_combination_is_found():
    table = noise(2000, 12)
    table[5] = 2.8
    assert anomaly.rows(table).findings.flagged_rows()[0] == 5


def test_groups_are_judged_on_their_own():
    table = pl.DataFrame({"shop": ["a", "b"] * 300, "sales": noise(600, 1)[:, 0] + [0, 50] * 300})
    table[10, "sales"] = 50.0
    result = anomaly.rows(table, by="shop", alpha=1e-5)
    assert flagged(result) == [10] and result.table["upper"][10] < 10 < result.table["lower"][11]


def test_direction_and_baseline_apply():
    table = noise(1000, 1)
    table[500::10] = 15 + noise(50, 1, 1)
    table[555] = -15
    assert set(range(500, 1000, 10)) <= set(flagged(anomaly.rows(table, baseline=500)))
    assert [row for row in flagged(anomaly.rows(table, baseline=500, direction="down")) if abs(table[row]) > 5] == [555]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (noise(5), {}, "too few rows"),
        ({"name": ["a", "b"] * 10}, {}, "no numeric column.*--value"),
        (noise(), {"method": "kmeans"}, "method must be one of"),
        (noise(), {"tail": "assumed"}, "assumes no distribution"),
        (np.vstack([noise(), [[0, np.inf, 0]]]), {}, "data row 501, column 'value_2'"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_cause(data, options, cause):
    with pytest.raises(anomaly.AnomalyError, match=cause):
        anomaly.rows(data, **options)
