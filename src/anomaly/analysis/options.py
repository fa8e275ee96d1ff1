"""The options that the analyses share."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np

from anomaly.errors import SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.tails import TailName, check_tail

Direction = Literal["both", "up", "down"]

FEWEST_ROWS = 10
_LARGEST_DEFAULT_ALPHA = 0.001


@dataclass(frozen=True)
class Criteria:
    """What it takes for a row to be flagged."""

    alpha: float | None = None
    tail: TailName = "auto"
    direction: Direction = "both"
    min_deviation: float = 0.0
    baseline: int | None = None

    def __post_init__(self) -> None:
        check_tail(self.tail)
        check_choice("direction", self.direction, ("both", "up", "down"))
        if self.alpha is not None and not (isinstance(self.alpha, Real) and 0 < float(self.alpha) < 1):
            raise SettingError(f"alpha must lie between 0 and 1; got {self.alpha!r}")
        if not (isinstance(self.min_deviation, Real) and 0 <= float(self.min_deviation) < math.inf):
            raise SettingError(f"min_deviation must be a number from 0; got {self.min_deviation!r}")
        check_count("baseline", self.baseline, FEWEST_ROWS)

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
