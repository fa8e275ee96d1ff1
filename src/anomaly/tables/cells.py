"""What every format and column type shares: missing-value words, and the wording of refusals."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import count

import polars as pl

from anomaly.errors import InputError

# In a column of text these may be meant: Namibia, a name, a status.
REAL_WORDS = ["na", "nat", "none", "nil", "missing"]
SHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
MARKS = ["", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."]
# fastexcel takes all of these for missing without a word, so every other way of reading must too.
NANS = ["nan", "-nan", "#na", "#n/a n/a", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"]
MISSING_WORDS = [*MARKS, "n/a", "n.a.", "<na>", "null", r"\n", *NANS, *SHEET_ERRORS, *REAL_WORDS]


class EmptyFileError(InputError):
    """The file holds no rows of data."""


@dataclass
class CellError(Exception):
    """A fault at a position in a column. The reader turns that into a line of the user's file."""

    column: str
    position: int
    problem: str


def refuse_first(text: pl.Series, wrong: pl.Series, problem: str) -> None:
    """Raise for the first cell where `wrong` is true, if there is one."""
    if wrong.any():
        position = wrong.arg_true()[0]
        raise CellError(text.name, position, f"{text[position][:60]!r} {problem}")


def listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def first_listed(names: list[str], most: int) -> str:
    return listed(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def unused_name(name: str, taken: Container[str]) -> str:
    """The name itself, or else the first of name_2, name_3, ... that is free."""
    copies = (f"{name}_{copy}" for copy in count(2))
    return name if name not in taken else next(copy for copy in copies if copy not in taken)


def refuse_patterns(names: list[str]) -> None:
    for name in names:
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            raise InputError(f"the column name {name!r} would be taken for a pattern: rename it")


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]


def texts_of(table: pl.DataFrame) -> list[pl.Series]:
    return [table.to_series(at) for at, kind in enumerate(table.dtypes) if isinstance(kind, pl.String)]


def is_missing(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(MISSING_WORDS)


def blank_where(column: pl.Series, blank: pl.Series) -> pl.Series:
    return column.set(blank.fill_null(False), None) if blank.any() else column


def mostly_fits(text: pl.Series, fits: pl.Series) -> bool:
    """Whether the cells that do not fit a type are few enough to be slips, not signs of a text column."""
    good, stray = text.filter(fits), text.filter(~fits).drop_nulls()
    if len(good) >= 9 * len(stray):
        return len(good) > 0
    return len(good) > len(stray) and (len(stray) == 1 or (stray.n_unique() <= 3 and good.n_unique() > 10))
