import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from anomaly.errors import InputError
from anomaly.tables.frames import load
from anomaly.tables.panel import as_panel

FLAGS = pl.Series("anomaly", [True, None, False])


def awkward_frame():
    columns = {
        "zoned": pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", unit="s"),
        "offset": pd.to_datetime(["2024-01-01T00:00+05:30"] * 3),
        "text date": ["31/01/2024", None, "02/02/2024"],
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "kind": pd.Categorical(["b", None, "a"], categories=["b", "a", "c"], ordered=True),
        "count": pd.array([1, None, 2**60], dtype="Int64"),
        "flag": pd.array([True, None, False]),
        "mixed": [1, "a", None],
        "objects": np.array([1, 2.5, None], dtype=object),
        "days": [date(2024, 1, 1), None, date(2024, 1, 3)],
        "money": [Decimal("1.5"), None, Decimal("2.25")],
        7: np.array([1.5, np.nan, 3], dtype="float32"),
        ("a", 1): [1, 2, 3],
    }
    return pd.DataFrame(columns).set_axis(["x", "y", "x"])


@pytest.mark.parametrize(
    ("data", "columns"),
    [
        ([1, None, 2.5], {"value": [1, None, 2.5]}),
        (np.array([1.0, 2.0]), {"value": [1, 2]}),
        (np.ma.array([1, 2], mask=[False, True]), {"value": [1, None]}),
        (np.array([[1, 2], [3, 4]]), {"value_1": [1, 3], "value_2": [2, 4]}),
        ([(1, 2), (3, 4)], {"value_1": [1, 3], "value_2": [2, 4]}),
        ([{"a": 1}, {"a": 2}], {"a": [1, 2]}),
        ({0: np.array(["2024-01"], dtype="M8[M]"), "x": pd.Series([4])}, {"0": [date(2024, 1, 1)], "x": [4]}),
        (pl.Series([1, 2]), {"value": [1, 2]}),
        (pl.LazyFrame({"on": ["2024-01-31"]}), {"on": [date(2024, 1, 31)]}),
        (pd.Series([1, 2], name="load"), {"load": [1, 2]}),
        (pa.chunked_array([[1], [2]]), {"value": [1, 2]}),
        (b"a,b\n1,2\n", {"a": [1], "b": [2]}),
    ],
)
def test_each_kind_of_data_becomes_a_table(data, columns):
    assert load(data).table.to_dict(as_series=False) == columns


@pytest.mark.parametrize("data", [None, 3, np.zeros((2, 2, 2)), {"a": [1], "b": [1, 2]}, {"a": 1}, [[1, 2], [3]]])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(InputError):
        load(data)


def test_an_ambiguous_text_date_names_its_row():
    with pytest.raises(InputError, match=r"row 1, column 'on'.*--date-order"):
        load({"on": ["01/02/2024", "02/03/2024"]})


@pytest.mark.parametrize("rows", [None, np.array([2, 1]), np.array([], dtype=np.int64)])
def test_pandas_columns_come_back_as_they_went_in(rows):
    frame = awkward_frame()
    loaded = load(frame)
    assert loaded.table["text date"].dtype == pl.Date
    assert loaded.table["objects"].to_list() == [1, 2.5, None]
    picked = slice(None) if rows is None else rows
    pd.testing.assert_frame_equal(loaded.restore(loaded.table[picked], rows), frame.iloc[picked])


def test_new_columns_keep_their_nulls_and_win_over_inputs_of_the_same_name():
    loaded = load(pd.DataFrame({"probability": [9.0, 9.0, 9.0]}))
    result = pl.DataFrame({"anomaly": FLAGS, "probability": [0.1, None, 0.5], "reason": ["high", None, None]})
    frame = loaded.restore(result)
    assert frame["anomaly"].dtype == "boolean"
    assert frame.isna().sum().tolist() == [1, 1, 2]
    assert frame[frame["anomaly"]][["probability", "reason"]].to_numpy().tolist() == [[0.1, "high"]]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
        pd.period_range("2024-01", periods=3, freq="M", name="month"),
        pd.MultiIndex.from_product([["a"], pd.date_range("2024-01-01", periods=3)], names=["shop", "day"]),
    ],
)
def test_an_index_of_times_is_offered_as_a_column_and_kept(index):
    loaded = load(pd.Series([1.0, 5.0, 2.0], index=index))
    panel = as_panel(loaded.table)
    frame = loaded.restore(panel.table.with_columns(FLAGS))
    assert frame.index.equals(index)
    assert frame[panel.time].tolist() == index.get_level_values(-1).tolist()
    assert frame.sort_values(panel.time).groupby(panel.time)["value"].sum().tolist() == [1, 5, 2]


def test_rows_that_are_not_input_rows_get_a_fresh_index_and_the_original_keys():
    loaded = load(awkward_frame())
    episodes = pl.DataFrame({"kind": ["a", "a", None, "b"], "start": loaded.table["zoned"].gather([0, 1, 2, 2])})
    frame = loaded.restore(episodes, aligned=False)
    assert frame.index.tolist() == [0, 1, 2, 3]
    assert frame["kind"].dtype == awkward_frame()["kind"].dtype
    assert frame["kind"].cat.codes.tolist() == [1, 1, -1, 0]
    assert frame["start"][1].isoformat() == "2024-03-31T00:00:00+01:00"


def test_polars_and_arrow_come_back_as_they_went_in():
    arrow = pa.table({"on": ["2024-01-31", None, "2024-02-02"], "kind": pa.array(["a", "b", "a"]).dictionary_encode()})
    rows = np.array([2, 0])
    loaded = load(arrow)
    assert loaded.restore(loaded.table[rows], rows).equals(arrow.take(rows))
    assert loaded.restore(loaded.table.with_columns(FLAGS))["anomaly"].to_pylist() == [True, None, False]
    loaded = load(pl.DataFrame(arrow))
    assert loaded.restore(loaded.table[rows], rows).equals(pl.DataFrame(arrow)[rows])


def test_pandas_is_not_imported_unasked_and_works_without_pyarrow():
    script = """
import sys
from anomaly.tables.frames import load
load({"x": [1, 2]}).restore(load([1, 2]).table)
assert not {"pandas", "pyarrow"} & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl
frame = pd.DataFrame({"key": ["a", None], "n": pd.array([1, None]), "at": pd.date_range("2024", periods=2, tz="UTC")})
loaded = load(frame)
back = loaded.restore(loaded.table.with_columns(reason=pl.col("key"), anomaly=pl.col("n") > 0, start=pl.col("at")))
pd.testing.assert_frame_equal(back[frame.columns], frame)
assert back["reason"].equals(frame["key"]) and back["start"].equals(frame["at"])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
