"""The isolation forest, with scikit-learn's conventions."""

from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.arrays import Names, finite, is_plain_row, scoring_matrix, training_matrix
from anomaly.detectors.estimator import Estimator, State, names_state, seed_of, stored_array, stored_names
from anomaly.detectors.isolation.cpu import try_row
from anomaly.detectors.isolation.scores import score_rows
from anomaly.detectors.isolation.state import trees_from_state, trees_to_state
from anomaly.detectors.isolation.trees import Trees, grow_trees
from anomaly.errors import InputError, NotTrainedError
from anomaly.stats.arrays import Floats
from anomaly.stats.settings import SEED, exactly, is_whole, positive, whole

_AUTO_SAMPLES = 256
_AUTO_OFFSET = -0.5


class IsolationForest(Estimator):
    """Ranks rows by how few random cuts it takes to set them apart (Liu, Ting and Zhou, 2008).

    Input is an array, a list or a data frame of shape [n, d], and each result has shape [n]. A 1-D input is
    one column at `fit`; afterwards it is one row of d values, unless d is 1. Frames are matched by column
    name. NaN or None is a missing value, and is read as the column's median. Infinities are refused;
    past 32,768 rows and half a million cells, `fit` looks only at the values that its trees use.

    The weak spot: cuts fall only within the range of the training data, so a value far outside it scores no
    higher than one at its edge. Cuts also follow the axes, which hides a broken relation between columns, and
    many irrelevant columns drown a telling one.

    Args:
        n_estimators: The number of trees.
        max_samples: Rows drawn for each tree: a count, a fraction of the rows, or "auto" for 256.
        contamination: The share of the training rows that `predict` flags, in (0, 0.5]. "auto" flags scores
            above 0.5, which is no promise about false alarms.
        random_state: The seed, or None for a fresh one. A seed gives the same scores on every machine.
        n_jobs: The most threads that score a large batch; None or -1 for every core.

    Attributes:
        offset_: The value of `score_samples` below which `predict` flags a row.
        n_features_in_: The number of columns.
        feature_names_in_: Their names, if fitted on a data frame.

    Example:
        >>> import numpy as np
        >>> rows = np.random.default_rng(0).normal(size=(1000, 3))
        >>> forest = IsolationForest(contamination=0.01).fit(rows)
        >>> forest.predict([[0, 0, 0], [5, -5, 5]]).tolist()
        [1, -1]
        >>> forest.anomaly_score([5, -5, 5]).shape
        (1,)
    """

    _KIND = "IsolationForest"
    _RULES: ClassVar = {
        "n_estimators": whole(1, 10**6),
        "max_samples": whole(1) | positive(1) | exactly("auto"),
        "contamination": positive(0.5) | exactly("auto"),
        "random_state": SEED,
        "n_jobs": whole(1) | exactly(-1) | exactly(None),
    }
    _FORMAT_VERSION = 1

    _trees: Trees | None = None
    _names: Names = None

    def __init__(
        self,
        n_estimators: int = 100,
        max_samples: int | float | Literal["auto"] = 256,
        contamination: float | Literal["auto"] = "auto",
        random_state: int | None = 42,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.contamination = contamination
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the trees on `X`. `y` is ignored."""
        self._check_settings()
        rows, names = training_matrix(X, search_large=False)
        seed = seed_of(self.random_state)
        try:
            trees = grow_trees(rows, int(self.n_estimators), self._sample_size(len(rows)), seed)
        except InputError:
            finite(rows, names)  # to name the cell
            raise
        offset = _AUTO_OFFSET
        if self.contamination != "auto":
            scores = score_rows(trees, rows, threads=self._threads(), check=partial(finite, names=names))
            offset = float(np.percentile(-scores, 100 * float(self.contamination)))
        self._adopt(trees, names, offset)
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """The isolation score of each row, in (0, 1]. Higher is stranger; about 0.5 or less is ordinary."""
        trees = self._fitted_trees()
        if is_plain_row(X) and (score := try_row(*trees, X.ravel())) > 0:
            return np.array((score,))
        rows = scoring_matrix(X, self.n_features_in_, self._names, search=False)
        return score_rows(trees, rows, threads=self._threads(), check=partial(finite, names=self._names))

    def score_samples(self, X: Any) -> Floats:
        """Minus `anomaly_score`: lower is stranger."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> Floats:
        """`score_samples` less `offset_`: negative for the rows that `predict` flags."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """-1 for each anomalous row, and 1 for each ordinary one."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None) -> NDArray[np.int64]:
        """`fit`, then `predict` the same rows."""
        return self.fit(X).predict(X)

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it is there to import.
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags("outlier_detector", TargetTags(required=False), input_tags=InputTags(allow_nan=True))

    def _threads(self) -> int | None:
        self._RULES["n_jobs"].check("n_jobs", self.n_jobs)
        return None if self.n_jobs is None or self.n_jobs == -1 else int(self.n_jobs)

    def _sample_size(self, n_rows: int) -> int:
        if self.max_samples == "auto":
            return _AUTO_SAMPLES
        return int(self.max_samples) if is_whole(self.max_samples) else max(int(self.max_samples * n_rows), 1)

    def _fitted_trees(self) -> Trees:
        if self._trees is None:
            raise NotTrainedError("this IsolationForest has not been fitted: call fit first")
        return self._trees

    def _adopt(self, trees: Trees, names: Names, offset: float) -> None:
        self._trees, self._names, self.offset_ = trees, names, offset
        self.n_features_in_ = len(trees.typical)
        if names:
            self.feature_names_in_ = np.array(names, object)
        else:
            vars(self).pop("feature_names_in_", None)

    def _state(self) -> State:
        state = trees_to_state(self._fitted_trees())
        return state | names_state(self._names) | {"offset": np.array(self.offset_)}

    def _restore(self, state: State) -> None:
        trees = trees_from_state(state)
        names = stored_names(state, len(trees.typical), "trees")
        offset = float(stored_array(state, "offset", np.float64, 0))
        if not -1 <= offset <= 0:
            raise InputError("the offset is out of range")
        self._adopt(trees, names, offset)
