"""What kind of thing a cell holds. Most cells show it at a glance, and are spared patterns that are slow to compile."""

import re
from collections.abc import Iterable

import polars as pl

from anomaly.tables.cells import MISSING_WORDS
from anomaly.tables.dates import MONTHS, WEEKDAYS, looks_dated
from anomaly.tables.numbers import CURRENCIES, PLAIN, looks_numeric

_KNOWN = dict.fromkeys(MISSING_WORDS) | {"true": "boolean", "false": "boolean"}
# A word is no number or date if it has no digit, or if it starts as none of them can.
_WORD = rf"(?!inf|{'|'.join(CURRENCIES)})(?:[a-z_][a-z_ -]*|(?!{'|'.join(MONTHS + WEEKDAYS)}|q\d)[a-z_][\w -]*)"
_OBVIOUS = re.compile(
    rf"(?P<number>{PLAIN})|(?P<date>\d{{4}}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?)|(?P<text>{_WORD})",
    re.ASCII | re.IGNORECASE,
)


def cell_kinds(cells: Iterable[str]) -> dict[str, str | None]:
    """For each cell: "number", "date", "boolean", "text", or None if it is missing."""
    kinds = {cell: _KNOWN.get(cell.lower(), _obvious(cell)) for cell in set(cells)}
    if unclear := [cell for cell, kind in kinds.items() if kind == ""]:
        text = pl.Series(unclear)
        for cell, dated, numeric in zip(unclear, looks_dated(text), looks_numeric(text), strict=True):
            kinds[cell] = "date" if dated else "number" if numeric else "text"
    return kinds


def plainly_words(text: pl.Series) -> bool:
    """Whether cells from all over a column rule out numbers and dates at a glance."""
    cells = text.gather_every(len(text) // 50 + 1).to_list() + text.head(20).to_list()  # a stride may fit a cycle
    return all(cell and cell.lower() not in MISSING_WORDS and _obvious(cell) == "text" for cell in set(cells))


def _obvious(cell: str) -> str:
    return ((found := _OBVIOUS.fullmatch(cell)) and found.lastgroup) or ""
