import numpy as np
import polars as pl
import pytest

import anomaly
from anomaly.analysis.batch import score_table
from anomaly.errors import InputError

CLEAN = {
    "gaussian": lambda random, shape: random.normal(size=shape),
    "heavy tails": lambda random, shape: random.standard_t(4, shape),
    "log-normal": lambda random, shape: random.lognormal(size=shape),
    "counts": lambda random, shape: random.poisson(3, shape),
    "0/1": lambda random, shape: random.random(shape) < 0.05,
    "constant": lambda _, shape: np.full(shape, 7.0),
}


def flagged(rows):
    return score_table(pl.from_numpy(rows, orient="row")).flagged.tolist()


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("width", [1, 8])
def test_clean_tables_flag_at_most_twice_the_share_expected_by_chance(kind, width):
    random = np.random.default_rng(1)
    count = sum(len(flagged(CLEAN[kind](random, (1000, width)))) for _ in range(20))
    assert count <= 2 * 0.001 * 20 * 1000


@pytest.mark.parametrize("shape", [(50, 1), (500, 3), (500, 50)])
@pytest.mark.parametrize("size", [12, 1e300])
def test_a_spike_in_one_column_is_found(shape, size):
    random, found = np.random.default_rng(2), 0
    for _ in range(20):
        rows = random.normal(size=shape)
        rows[17, -1] = size
        found += 17 in flagged(rows)
    assert found >= 19


def test_the_flags_are_those_of_rows_and_some_decisions_are_those_of_all():
    rows = np.random.default_rng(3).normal(size=(2000, 4))
    rows[::400, 1], rows[5:50, 2], rows[9] = np.arange(9, 14), np.nan, np.nan
    result = score_table(pl.from_numpy(rows))
    assert result.flagged.tolist() == anomaly.rows(rows).table["anomaly"].arg_true().to_list() != []
    every = anomaly.IsolationForest().fit(rows).decision_function(rows)
    assert result.decisions(result.flagged).tolist() == every[result.flagged].tolist()


def test_a_jump_in_a_constant_column_is_found():
    rows = np.full((200, 1), 5.0)
    rows[40] = 6
    assert flagged(rows) == [40]


def test_a_few_rows_with_holes_are_all_scored_and_none_flagged():
    result = score_table(pl.DataFrame({"a": [1, 2, 4], "b": [None, 3, 5]}))
    assert (np.isfinite(result.decisions(slice(None))).sum(), result.flagged.tolist()) == (3, [])


def test_an_infinite_value_is_refused_by_row_and_column():
    with pytest.raises(InputError, match="data row 2, column 'a': the value is infinite"):
        score_table(pl.DataFrame({"a": [1.0, np.inf]}))
