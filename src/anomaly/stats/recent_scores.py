"""The scores that a stream's tail is fitted to, and when to fit it again."""

from collections.abc import Sequence

import numpy as np

from anomaly.stats.arrays import Floats

WINDOW = 4000
EXTREME = 1e-4


class RecentScores:
    """The last `WINDOW` rows of scores as of the last fit, and the rows that came since."""

    def __init__(self, rows: Floats, n_fitted: int | None = None) -> None:
        self.fitted = rows[:n_fitted][-WINDOW:]
        self._pending: list[Sequence[float]] = [] if n_fitted is None else rows[n_fitted:].tolist()

    def add(self, scores: Sequence[float], probability: float) -> bool:
        """Keep a row. True when `fitted` has changed, which it does for each tenth of new rows."""
        self._pending.append(scores)
        batch = max(1, len(self.fitted) // 10)
        # A fit made straight after an anomaly would be weakest for the rest of the same event.
        if len(self._pending) < (2 * batch + 1 if probability < EXTREME else batch):
            return False
        self.fitted, self._pending = self.rows()[-WINDOW:], []
        return True

    def rows(self) -> Floats:
        return np.concatenate([self.fitted, self._pending]) if self._pending else self.fitted
