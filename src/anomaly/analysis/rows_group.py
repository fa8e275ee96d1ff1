"""What a method of `rows` is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from anomaly.stats.arrays import Floats, Integers

NORMAL_Q90 = 1.645
"""The distance from the middle that holds nine tenths of normal values."""
CELLS_AT_ONCE = 1 << 16
"""Enough to be worth a call or a thread, and few enough for the cache."""


def columns_at_once(n_rows: int) -> int:
    """A long column goes alone, which spares stacking it and repeating its centre and scale for each row."""
    return 1 if n_rows > CELLS_AT_ONCE // 8 else CELLS_AT_ONCE // n_rows + 1


class Group(NamedTuple):
    """The rows of one group that have a value."""

    features: Callable[[], list[Floats]]
    """By column and row: a number as given, a category as its rarity."""
    signed: Floats
    """By column and row: deviations from the group's median. A method replaces them with how far out it finds each."""
    zeros: Floats
    """By column, where 0 lies on the scale of `signed`; NaN for a category."""
    codes: dict[int, Integers]
    """For each categorical column; -1 is a hole."""
    n_fitted: int
    """How many of the first rows to learn from."""


class Breach(NamedTuple):
    """The rows in which the column `target` does not go with the columns `given`."""

    target: int
    given: tuple[int, ...]
    rows: Integers
    deviation: Floats
    expected: Floats
    """For a number, on the scale of `Group.signed`; for a category, how many rows are alike."""


class Judgement(NamedTuple):
    deviation: Floats
    breaches: tuple[Breach, ...] = ()
    apart: Sequence[Integers] = ()
    """Rows so plainly faulty that they say nothing of the others' tail."""
