import datetime
import doctest
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from anomaly import InputError, IsolationForest, NotTrainedError, SettingError
from anomaly.detectors import isolation_forest

ROWS = np.random.default_rng(0).normal(size=(1000, 3))
COLUMNS = dict(zip("abc", ROWS.T, strict=True))


@pytest.fixture(scope="module")
def forest():
    return IsolationForest().fit(ROWS)


@pytest.fixture(params=["polars", "pandas"])
def make_frame(request):
    return pytest.importorskip(request.param).DataFrame


def test_the_example_in_the_docstring_runs():
    results = doctest.testmod(isolation_forest)
    assert results.attempted and not results.failed


def test_the_methods_follow_the_conventions_of_scikit_learn(forest):
    scores = forest.anomaly_score(ROWS)
    assert forest.offset_ == -0.5
    assert np.array_equal(forest.score_samples(ROWS), -scores)
    assert np.array_equal(forest.decision_function(ROWS), 0.5 - scores)
    assert np.array_equal(forest.predict(ROWS), np.where(scores > 0.5, -1, 1))


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5])
def test_contamination_is_the_share_of_training_rows_flagged(share):
    assert (IsolationForest(contamination=share).fit_predict(ROWS) == -1).mean() == share


@pytest.mark.parametrize("rows", [np.ones((300, 2)), [[1.0, 2.0]]])
def test_nothing_is_flagged_in_rows_that_are_all_alike(rows):
    assert (IsolationForest().fit_predict(rows) == 1).all()


@pytest.mark.parametrize(("setting", "count"), [("auto", 256), (0.1, 100), (1.0, 1000), (5000, 1000), (1e-9, 1)])
def test_max_samples_may_be_automatic_or_a_fraction(setting, count):
    scores = [IsolationForest(10, size).fit(ROWS).anomaly_score(ROWS) for size in (setting, count)]
    assert np.array_equal(*scores)


def test_a_seed_repeats_and_no_seed_does_not():
    scores = [IsolationForest(random_state=seed).fit(ROWS).anomaly_score(ROWS) for seed in (1, 1, None, None)]
    assert np.array_equal(*scores[:2])
    assert not np.array_equal(*scores[2:])


def test_it_works_in_a_pipeline_and_a_grid_search():
    labels = np.arange(len(ROWS)) % 20 == 0
    search = GridSearchCV(
        make_pipeline(StandardScaler(), IsolationForest()),
        {"isolationforest__max_samples": [1, 128]},
        scoring=lambda model, rows, truth: roc_auc_score(truth, -model.decision_function(rows)),
        cv=2,
    ).fit(ROWS + 6 * labels[:, None], labels)
    assert search.best_params_ == {"isolationforest__max_samples": 128}
    assert search.best_score_ > 0.95
    assert search.predict([[0, 0, 0], [9, -9, 9]]).tolist() == [1, -1]
    assert is_outlier_detector(search.best_estimator_)


def test_a_clone_has_the_settings_but_not_the_trees():
    copy = clone(IsolationForest(n_estimators=7).fit(ROWS))
    assert repr(copy) == "IsolationForest(n_estimators=7)"
    with pytest.raises(NotTrainedError, match="fit"):
        copy.predict(ROWS)


def test_one_row_scores_as_it_does_in_a_batch(forest):
    expected = forest.anomaly_score(ROWS)[:1].tolist()
    for row in (ROWS[0], ROWS[:1], ROWS[0].tolist(), ROWS[:1].tolist(), np.asfortranarray(ROWS)[0]):
        assert forest.anomaly_score(row).tolist() == expected


def test_a_flat_array_at_fit_is_one_column():
    flat = IsolationForest().fit(ROWS[:, 0])
    assert np.array_equal(flat.anomaly_score(ROWS[:, 0]), flat.anomaly_score(ROWS[:, :1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int16, ">f8", object])
def test_any_type_of_number_is_read_by_its_value(forest, dtype):
    rows = np.round(ROWS)
    assert np.array_equal(forest.anomaly_score(rows.astype(dtype)), forest.anomaly_score(rows))


def test_none_nulls_and_masks_are_missing_values(forest, make_frame):
    expected = forest.anomaly_score([[1, np.nan, 1], [1, 2, 1]])
    for rows in (
        [[1, None, 1], [1, 2, 1]],
        np.ma.masked_equal([[1, 9, 1], [1, 2, 1]], 9),
        make_frame({"a": [1, 1], "b": [None, 2], "c": [True, True]}),
    ):
        assert np.array_equal(forest.anomaly_score(rows), expected)


def test_the_columns_of_a_frame_are_matched_by_name(forest, make_frame):
    named = IsolationForest().fit(make_frame(COLUMNS))
    assert named.feature_names_in_.tolist() == ["a", "b", "c"]
    assert np.array_equal(named.anomaly_score(make_frame(COLUMNS)[["c", "a", "b"]]), forest.anomaly_score(ROWS))
    with pytest.raises(InputError, match="column 'b'"):
        named.anomaly_score(make_frame(COLUMNS)[["c", "a"]])
    with pytest.raises(InputError, match="column 'd'"):
        named.anomaly_score(make_frame(COLUMNS | {"d": ROWS[:, 0]}))
    assert not hasattr(named.fit(ROWS), "feature_names_in_")


def test_a_row_of_a_pandas_frame_is_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(COLUMNS)
    named = IsolationForest().fit(frame)
    assert named.anomaly_score(frame[["c", "a", "b"]].iloc[0]) == named.anomaly_score(ROWS[0])


@pytest.mark.parametrize("cell", ["1.5", datetime.datetime(2026, 1, 1), np.inf])
def test_a_bad_cell_of_a_frame_is_named(make_frame, cell):
    with pytest.raises(InputError, match="row 0, column 'b'"):
        IsolationForest().fit(make_frame({"a": [1.0], "b": [cell]}))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0, 0, 0], [0, 0, -np.inf]], "row 1, column 2 is infinite"),
        (np.array([[0, np.inf, 0]], np.float32), "row 0, column 1 is infinite"),
        ([[0, 0, 0], [0, "1", 0]], "row 1, column 1: '1'"),
        ([[0, 0, 10**400]], "row 0, column 2"),
        (np.ones((2, 3), complex), "row 0, column 0"),
        ([[0, 0, 0], [0, 0]], "row 1 has 2 values"),
        (np.zeros((2, 3, 1)), "3 dimensions"),
        ("rows.csv", "a single str"),
        (None, "a single NoneType"),
        ([], "empty"),
        (np.empty((0, 3)), "empty"),
        (pl.DataFrame(), "empty"),
    ],
)
def test_bad_input_is_refused_with_its_place(forest, rows, message):
    for method in (IsolationForest().fit, forest.anomaly_score):
        with pytest.raises(InputError, match=message):
            method(rows)


@pytest.mark.parametrize("shape", [(4,), (1, 4), (3, 4), (3, 1)])
def test_rows_of_another_width_are_refused(forest, shape):
    with pytest.raises(InputError, match=f"{shape[-1]} columns.*fitted on 3"):
        forest.anomaly_score(np.zeros(shape))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_estimators", [0, 2.5, True, "100"]),
        ("max_samples", [0, -1, 1.5, np.nan, "all", None]),
        ("contamination", [0, 0.0, 0.6, "high", None]),
        ("random_state", [1.5, "seed"]),
        ("n_jobs", [0, -2, 1.5]),
        ("n_trees", [10]),
    ],
)
def test_a_bad_setting_is_named(name, values):
    for value in values:
        with pytest.raises(SettingError, match=name):
            IsolationForest().set_params(**{name: value}).fit(ROWS)


def test_scoring_changes_neither_the_forest_nor_the_rows(forest):
    rows = np.where(ROWS > 2, np.nan, ROWS)
    before = pickle.dumps((forest, rows))
    forest.predict(rows)
    forest.predict(rows[0])
    assert pickle.dumps((forest, rows)) == before


def test_a_large_fit_names_an_infinite_cell_that_it_meets():
    rows = np.random.default_rng(0).normal(size=(300_000, 2))
    rows[7::10, 1] = np.inf
    with pytest.raises(InputError, match="row 7, column 1 is infinite"):
        IsolationForest().fit(rows)
