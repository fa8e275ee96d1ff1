import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import anomaly
from anomaly.analysis import judging, rows_methods
from anomaly.analysis.compare import compare
from anomaly.evaluation import event_f1, vus_pr, vus_window

ROWS = np.arange(400)
LABELS = np.isin(ROWS, [90, 200, 201, 330])


@pytest.fixture
def history():
    values = 3 * np.sin(ROWS * 2 * np.pi / 20) + np.random.default_rng(0).normal(size=400)
    values[[90, 150, 200]] += 15
    return pl.DataFrame({"t": ROWS, "y": values, "bad": LABELS})


@pytest.fixture
def table():
    values = np.random.default_rng(1).normal(size=(400, 3))
    values[[90, 150, 200], 1] += 15
    return pl.DataFrame(values).with_columns(bad=LABELS.astype(int))


def figures(comparison):
    return comparison.table.rows_by_key("method", named=True, unique=True)


def test_every_method_of_times_is_measured_without_seeing_the_labels(history):
    found = figures(compare(history, "bad"))
    assert list(found) == [*judging.METHODS, "chance"]
    for method in judging.METHODS:
        judged, ours = anomaly.times(history.drop("bad"), method=method).table, found[method]
        scores = judged["surprisal"].fill_null(-1e9)
        assert ours["ROC AUC"] == pytest.approx(roc_auc_score(LABELS, scores))
        assert ours["AUC-PR"] == pytest.approx(average_precision_score(LABELS, scores))
        assert ours["VUS-PR"] == pytest.approx(vus_pr(LABELS, scores, vus_window(history["y"])))
        assert (ours["flags"], ours["event F1"]) == (judged["anomaly"].sum(), event_f1(LABELS, judged["anomaly"]))


def test_every_method_of_rows_is_measured_by_plain_f1(table):
    found = figures(compare(table, "bad", alpha=0.01))
    assert list(found) == [*rows_methods.METHODS, "chance"]
    judged = anomaly.rows(table.drop("bad"), alpha=0.01).table
    assert found["auto"]["ROC AUC"] == pytest.approx(roc_auc_score(LABELS, judged["surprisal"]))
    assert found["auto"]["F1"] == pytest.approx(f1_score(LABELS, judged["anomaly"]))
    assert "VUS-PR" not in found["auto"]


def test_chance_scores_about_the_share_of_rows_that_are_labelled(table):
    found = figures(compare(table.with_columns(bad=ROWS % 4 == 0), "bad", alpha=0.25))
    flags = found["auto"]["flags"]
    assert found["chance"]["AUC-PR"] == pytest.approx(0.25, abs=0.03)
    assert found["auto"]["F1 by chance"] == pytest.approx(2 * 0.25 * flags / (flags + 100), abs=0.03)


def test_a_time_column_or_a_lone_value_makes_a_history_unless_told(history, table):
    for data, options, is_history in [
        (history.drop("t"), {}, True),
        (table.with_columns(t=ROWS), {}, True),
        (table, {"question": "times"}, True),
        (table, {"period": 7}, True),
        (history, {"question": "rows"}, False),
    ]:
        assert ("hampel" in figures(compare(data, "bad", **options))) == is_history


def test_a_history_is_measured_in_order_of_time(history):
    assert_frame_equal(
        compare(history.sample(fraction=1, shuffle=True, seed=0), "bad").table, compare(history, "bad").table
    )


def test_a_flag_earns_nothing_from_a_label_in_the_next_series(history):
    quiet = history.with_columns(y=np.random.default_rng(2).normal(size=400))
    first = quiet.with_columns(pl.col("y") + 30 * (ROWS == 398), site=pl.lit("a"), bad=False)
    second = quiet.with_columns(site=pl.lit("b"), bad=ROWS == 0)
    short = quiet.head(3).with_columns(site=pl.lit("c"), bad=ROWS[:3] == 1)
    found = figures(compare(pl.concat([first, second, short]), "bad", alpha=1e-5))["auto"]
    assert (found["flags"], found["event F1"]) == (1, 0)


@pytest.mark.parametrize(
    ("yes", "no", "anomalous"),
    [
        (1.0, 0.0, ()),
        (" Yes", "NO", ()),
        ("x", None, ()),
        (1.0, np.nan, ()),
        (-1, 1, ["-1"]),
        ("Fraud", "fine", "fraud"),
    ],
)
def test_labels_may_be_spelled_in_many_ways(table, yes, no, anomalous):
    spelled = table.with_columns(bad=pl.Series([yes if label else no for label in LABELS]))
    assert_frame_equal(compare(spelled, "BAD", anomalous=anomalous).table, compare(table, "bad").table)


def test_rows_with_no_label_are_not_counted(table):
    partly = compare(table.with_columns(pl.when(pl.Series(ROWS < 300)).then("bad")), "bad")
    scores = anomaly.rows(table.drop("bad")).table["surprisal"]
    assert figures(partly)["auto"]["ROC AUC"] == pytest.approx(roc_auc_score(LABELS[:300], scores[:300]))
    assert "Rows with no label, which are judged but not counted: 100." in partly.notes


def test_a_new_method_appears_and_one_that_refuses_the_data_is_noted(table, monkeypatch):
    def refuse(*_):
        raise anomaly.InputError("too wide")

    monkeypatch.setitem(rows_methods.METHODS, "picky", rows_methods.Method(refuse))
    monkeypatch.setitem(rows_methods.METHODS, "plain", rows_methods.METHODS["isolation_forest"])
    comparison = compare(table, "bad")
    assert "plain" in figures(comparison) and "Method picky is left out: too wide." in comparison.notes


def test_a_row_for_each_series_is_refused_as_a_history():
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(2, 20)), schema=[str(2000 + n) for n in range(20)])
    with pytest.raises(anomaly.InputError, match="each row is a whole series"):
        compare(wide.with_columns(bad=pl.Series([0, 1])), "bad", question="times")
