import datetime

import numpy as np
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from anomaly import InputError, IsolationForest, NotTrainedError

ROWS = np.random.default_rng(0).normal(size=(1000, 3))
COLUMNS = dict(zip("abc", ROWS.T, strict=True))


@pytest.fixture(scope="module")
def forest():
    return IsolationForest().fit(ROWS)


@pytest.fixture(params=["polars", "pandas"])
def make_frame(request):
    return pytest.importorskip(request.param).DataFrame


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


def test_the_names_of_the_last_fit_are_kept(make_frame):
    named = IsolationForest().fit(make_frame(COLUMNS))
    assert named.feature_names_in_.tolist() == ["a", "b", "c"]
    assert not hasattr(named.fit(ROWS), "feature_names_in_")


def test_a_row_of_a_pandas_frame_is_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(COLUMNS)
    named = IsolationForest().fit(frame)
    assert named.anomaly_score(frame[["c", "a", "b"]].iloc[0]) == named.anomaly_score(ROWS[0])


@pytest.mark.parametrize("cell", ["1.5", datetime.datetime(2026, 1, 1), np.inf])
def test_a_bad_cell_of_a_frame_is_named(make_frame, cell):
    with pytest.raises(InputError, match="row 0, column 'b'"):
        IsolationForest().fit(make_frame({"a": [1.0], "b": [cell]}))


def test_a_large_fit_names_an_infinite_cell_that_it_meets():
    rows = np.random.default_rng(0).normal(size=(300_000, 2))
    rows[7::10, 1] = np.inf
    with pytest.raises(InputError, match="row 7, column 1 is infinite"):
        IsolationForest().fit(rows)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("count", "row", "column"), [(20, 19, 10), (1001, 0, 0), (1001, 1000, 10), (30_000, 20_007, 8)]
)
def test_scoring_names_an_infinite_cell_wherever_it_lies(kind, count, row, column):
    rows = np.random.default_rng(0).normal(size=(count, 11)).astype(kind)
    forest = IsolationForest().fit(rows)
    rows[row, column] = -np.inf
    with pytest.raises(InputError, match=f"row {row}, column {column} is infinite"):
        forest.anomaly_score(rows)
