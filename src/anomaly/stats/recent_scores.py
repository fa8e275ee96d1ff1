"""The scores that a stream's tail is fitted to, and when to fit it again."""

from collections.abc import Sequence

import numpy as np

WINDOW = 4000
EXTREME = 1e-4
_MOST_PUT_OFF = 32


class RecentScores:
    """The last `window` rows of scores as of the last fit, and the rows that came since, in the type of `rows`."""

    __slots__ = ("_held", "_n_fitted", "_rows", "window")

    def __init__(self, rows: np.ndarray, n_fitted: int | None = None, window: int = WINDOW) -> None:
        self.window = window
        self._hold(rows[-window:] if n_fitted is None else rows, n_fitted)

    @property
    def fitted(self) -> np.ndarray:
        return self._rows[: self._n_fitted]

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    def add(self, scores: Sequence[float] | np.ndarray, probability: float) -> bool:
        """Keep a row. True when `fitted` has changed, which it does for each tenth of new rows."""
        self._rows[self._held] = scores
        self._held += 1
        # A fit made straight after an anomaly would be weakest for the rest of the same event.
        if self._held < (len(self._rows) if probability < EXTREME else self._n_fitted + (self._n_fitted // 10 or 1)):
            return False
        self._hold(self.rows()[-self.window :], None)
        return True

    def rows(self) -> np.ndarray:
        return self._rows[: self._held]

    def _hold(self, rows: np.ndarray, n_fitted: int | None) -> None:
        self._held, self._n_fitted = len(rows), len(rows) if n_fitted is None else n_fitted
        tenth = self._n_fitted // 10 or 1
        self._rows = np.empty((self._n_fitted + tenth + min(tenth, _MOST_PUT_OFF) + 1, rows.shape[1]), rows.dtype)
        self._rows[: len(rows)] = rows
