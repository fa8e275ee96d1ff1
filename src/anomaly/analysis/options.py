"""The options that the analyses share."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from anomaly.errors import SettingError
from anomaly.filters import OTHER_COLUMNS, Side, by_column, passes
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.tails import TailName, check_tail
from anomaly.tables.cells import listed

Direction: TypeAlias = Side | Mapping[str, Side]
Distance: TypeAlias = float | Mapping[str, float]

FEWEST_ROWS = 10
_LARGEST_DEFAULT_ALPHA = 0.001


@dataclass(frozen=True)
class Criteria:
    """What it takes for a row to be flagged."""

    alpha: float | None = None
    tail: TailName = "auto"
    direction: Direction = "both"
    min_deviation: Distance = 0.0
    baseline: int | None = None

    def __post_init__(self) -> None:
        check_tail(self.tail)
        for side in by_column(self.direction).values():
            check_choice("direction", side, ("both", "up", "down"))
        if self.alpha is not None and not (isinstance(self.alpha, Real) and 0 < float(self.alpha) < 1):
            raise SettingError(f"alpha must lie between 0 and 1; got {self.alpha!r}")
        for least in by_column(self.min_deviation).values():
            if not (isinstance(least, Real) and 0 <= float(least) < math.inf):
                raise SettingError(f"min_deviation must be a number from 0; got {least!r}")
        check_count("baseline", self.baseline, FEWEST_ROWS)

    def check_columns(self, names: Collection[str]) -> None:
        for option, setting in (("direction", self.direction), ("min_deviation", self.min_deviation)):
            for name in by_column(setting):
                if name != OTHER_COLUMNS and name not in names:
                    raise SettingError(f"{option} names {name!r}, which is not a value column: {listed(list(names))}")

    @property
    def admits_all(self) -> bool:
        return self.direction == "both" and self.min_deviation == 0

    def admits(self, column: str, gaps: Floats | float) -> NDArray[np.bool_]:
        """Whether values of `column` that lie `gaps` above the expected pass `direction` and `min_deviation`."""
        return np.asarray(passes(self.direction, self.min_deviation, column, gaps))

    def alphas(self, n_rows: Integers) -> Floats:
        """For series of these lengths. By default, no series is expected to have more than one false alarm."""
        if self.alpha is not None:
            return np.full(len(n_rows), float(self.alpha))
        return np.minimum(_LARGEST_DEFAULT_ALPHA, 1 / np.maximum(n_rows, 1))


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SettingError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def check_count(name: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise SettingError(f"{name} must be a whole number from {least}; got {value!r}")
