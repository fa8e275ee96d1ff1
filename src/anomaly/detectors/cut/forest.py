"""The random cut forest, which learns from a stream one row at a time."""

from typing import Any, ClassVar, Self

import numpy as np

from anomaly.detectors.arrays import Names, scoring_matrix, training_matrix
from anomaly.detectors.cut.scores import ATTRIBUTION, DEPTH, DISPLACEMENT
from anomaly.detectors.cut.state import forest_from_arrays, forest_to_arrays
from anomaly.detectors.cut.stream import Forest
from anomaly.detectors.estimator import Estimator, State, names_state, seed_of, stored_array, stored_names
from anomaly.errors import LimitError, SettingError
from anomaly.stats.arrays import Floats, NamedArrays, for_kernels
from anomaly.stats.settings import SEED, exactly, non_negative, whole

_AUTO_TURNOVER = 0.1  # the share of a long stream that enters each tree
_MOST_BYTES = 1 << 33


class RandomCutForest(Estimator):
    """Ranks the rows of a stream by how soon a random cut would set them apart (Guha et al., ICML 2016).

    Each tree holds a sample that favours recent rows, and is kept exactly as if it had been grown from that
    sample. Memory is fixed, at about 24 * n_estimators * max_samples * (shingle_size * d + 4) bytes.

    Input is an array, a list or a data frame of shape [n, d]. A 1-D input is one column until the forest has
    learned something, so give a first row of several values as [1, d]; afterwards it is one row of d values,
    unless d is 1. Frames are matched by column name.
    NaN or None is a missing value: it adds nothing to a score, and is learned as the column's last value.
    Infinities are refused, and values beyond 1e300 are read as 1e300.

    A row is judged together with the `shingle_size - 1` rows before it. Every method but `fit` reads `X` as the
    continuation of the stream learned so far, and gives one result per row. The trees are empty until the first
    shingle has been learned, and an empty forest scores 0.

    The weak spot: cuts fall on a column in proportion to its range, so columns must be on comparable scales.
    Scores have no fixed false-alarm rate, and what goes on for long is learned as normal.

    Args:
        n_estimators: The number of trees.
        max_samples: The most shingles in each tree.
        shingle_size: How many consecutive rows make one point.
        time_decay: A row's chance to be in a tree falls by a factor of e every `1 / time_decay` rows. In [0, 1];
            0 samples the whole past evenly, and None means `0.1 / max_samples`.
        random_state: The seed, or None for a fresh one.

    Example:
        >>> import numpy as np
        >>> wave = np.sin(np.arange(1000) / 5)
        >>> forest = RandomCutForest(shingle_size=4).fit(wave[:900])
        >>> wave[950] = 3
        >>> int(np.argmax(forest.update(wave[900:]) > 2))
        50
        >>> forest.attribution([0.5, 0.6]).shape
        (2, 1)
    """

    _KIND = "RandomCutForest"
    _RULES: ClassVar = {
        "n_estimators": whole(1),
        "max_samples": whole(1),
        "shingle_size": whole(1),
        "time_decay": non_negative(1) | exactly(None),
        "random_state": SEED,
    }
    _FORMAT_VERSION = 1

    _forest: Forest | None = None
    _names: Names = None

    def __init__(
        self,
        n_estimators: int = 100,
        max_samples: int = 256,
        shingle_size: int = 1,
        time_decay: float | None = None,
        random_state: int | None = 42,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.shingle_size = shingle_size
        self.time_decay = time_decay
        self.random_state = random_state

    @property
    def n_features_in_(self) -> int:
        """The number of columns, or 0 before the first row."""
        return self._forest.width if self._forest else 0

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learned."""
        return self._forest.seen if self._forest else 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget the past and learn `X` in bulk, keeping the samples that `partial_fit` would. `y` is ignored."""
        forest, rows, names = self._start(X)
        forest.fit(rows)
        self._forest, self._names = forest, names
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn one row or many, in order. `y` is ignored."""
        self._learn(X, scoring=False)
        return self

    def update(self, X: Any) -> Floats:
        """Give each row its `anomaly_score`, then learn it."""
        return self._learn(X, scoring=True)

    def anomaly_score(self, X: Any) -> Floats:
        """The expected inverse depth at which each row would be inserted. About 1 or less is ordinary, and the
        most is log2(max_samples + 1)."""
        return self._score(X, DEPTH)[:, 0]

    def codisp(self, X: Any) -> Floats:
        """The expected collusive displacement of each row, were it inserted: how many points it and its close
        company push down the tree, per member. From 0 to `max_samples`; a few look-alikes do not mask a row."""
        return self._score(X, DISPLACEMENT)[:, 0]

    def attribution(self, X: Any, *, by_lag: bool = False) -> Floats:
        """Each column's part of `anomaly_score`, as [n, d]; or [n, shingle_size, d] `by_lag`, oldest row first."""
        parts = self._score(X, ATTRIBUTION)
        parts = parts.reshape(len(parts), self._forest.lags if self._forest else self.shingle_size, -1)
        return parts if by_lag else parts.sum(axis=1)

    def arrays(self) -> NamedArrays:
        """What was learned, as new float64 and int64 arrays; none before the first row. Column names are left out."""
        return forest_to_arrays(self._forest) if self._forest else {}

    def restore(self, arrays: NamedArrays) -> Self:
        """Resume exactly from the `arrays` of a forest with the same settings. Raises InputError if unsound."""
        self._check_settings()
        if arrays:
            self._check_size(stored_array(arrays, "last", np.float64, 3).shape[2])
        self._forest, self._names = forest_from_arrays(arrays, *self._shape(), self._decay()) if arrays else None, None
        return self

    def _learn(self, X: Any, scoring: bool) -> Floats:
        if self._forest:
            return self._forest.learn(for_kernels(scoring_matrix(X, self._forest.width, self._names)), scoring)
        self._forest, rows, self._names = self._start(X)
        return self._forest.learn(rows, scoring)

    def _score(self, X: Any, answer: int) -> Floats:
        if self._forest:
            return self._forest.score(for_kernels(scoring_matrix(X, self._forest.width, self._names)), answer)
        forest, rows, _ = self._start(X)
        return forest.score(rows, answer)

    def _start(self, X: Any) -> tuple[Forest, Floats, Names]:
        """An empty forest for the columns of `X`."""
        self._check_settings()
        rows, names = training_matrix(X)
        self._check_size(rows.shape[1])
        seed = seed_of(self.random_state)
        trees, capacity, lags = self._shape()
        return Forest(trees, capacity, rows.shape[1], lags, self._decay(), seed), for_kernels(rows), names

    def _shape(self) -> tuple[int, int, int]:
        return int(self.n_estimators), int(self.max_samples), int(self.shingle_size)

    def _decay(self) -> float:
        return _AUTO_TURNOVER / int(self.max_samples) if self.time_decay is None else float(self.time_decay)

    def _check_size(self, width: int) -> None:
        trees, capacity, lags = self._shape()
        if 24 * trees * capacity * (lags * width + 4) > _MOST_BYTES:
            raise LimitError(
                f"{trees} trees of {capacity} shingles of {lags} x {width} values need over {_MOST_BYTES >> 30} GiB: "
                "lower n_estimators, max_samples or shingle_size"
            )

    def _state(self) -> State:
        forest = self._forest
        grown_with = forest and ((len(forest.heads), forest.capacity, forest.lags), forest.decay)
        if grown_with and grown_with != (self._shape(), self._decay()):
            raise SettingError("the settings have changed since the trees were grown: call fit, or change them back")
        return self.arrays() | names_state(self._names)

    def _restore(self, state: State) -> None:
        self.restore({name: array for name, array in state.items() if name != "names"})
        self._names = stored_names(state, self.n_features_in_, "trees")
