"""What the detectors that learn point by point have in common."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from anomaly.jit import inlined
from anomaly.stats.arrays import Floats, NamedArrays

EXPECTED, SCALE, STRANGENESS = range(3)
FAR, EXPLAINED_PART = 4.0, 0.3
AFRESH = math.inf
"""In place of a value: the column has changed its meaning, and what was learned of it no longer holds."""


@inlined
def season_explains(unexplained: float, gap: float, scale: float) -> bool:
    """Whether a value is far out by `gap`, but its time of day or a sawtooth accounts for most of that."""
    return gap > FAR * scale and unexplained < EXPLAINED_PART * gap


class Reading(NamedTuple):
    columns: Floats
    """The expected value, the scale and the strangeness, each by row and column."""
    largest: Floats
    """Each row's strangeness."""

    @classmethod
    def blank(cls, n_rows: int, n_columns: int) -> "Reading":
        return cls(np.zeros((3, n_rows, n_columns)), np.zeros(n_rows))

    @property
    def strangeness(self) -> Floats:
        """0 where a value is missing or its column is too new."""
        strangeness: Floats = self.columns[STRANGENESS]
        return strangeness


class RunningDetector:
    """Holds arrays with a row for each column, all zeros for a new one, and one number that the columns share.

    Its `step` judges the rows that its inputs hold when it is run, into a blank `Reading`. Run with `learn`, it learns
    each row before the next. A step is void once another has been made for more columns.
    """

    __slots__ = ("_shared", "_state")

    def __init__(self, saved: NamedArrays | None, *layouts: tuple[tuple[int, ...], DTypeLike]) -> None:
        self._shared: Floats = np.array(saved["shared"], float).reshape(1) if saved else np.zeros(1)
        self._state = tuple(
            np.array(saved[str(at)] if saved else [], dtype).reshape(-1, *shape)
            for at, (shape, dtype) in enumerate(layouts)
        )
        if len({len(array) for array in self._state}) > 1:
            raise ValueError("the saved arrays differ in their number of columns")

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._state)

    def arrays(self) -> NamedArrays:
        """All that was learned, as the constructor takes it back."""
        return {"shared": self._shared} | {str(at): array for at, array in enumerate(self._state)}

    def _state_for(self, n_columns: int) -> tuple[np.ndarray, ...]:
        if (new := n_columns - len(self._state[0])) > 0:
            blanks = (np.zeros((new, *each.shape[1:]), each.dtype) for each in self._state)
            self._state = tuple(map(np.vstack, zip(self._state, blanks, strict=True)))
        return self._state
