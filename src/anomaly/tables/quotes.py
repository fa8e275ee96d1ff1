"""How a CSV file uses quotes, which decides whether Polars reads them as the row-by-row reader does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Integers

_QUOTE, _SPACE, _BREAK = b'" \n'


class Quoting(NamedTuple):
    encloses: bool = False
    """Whether any quote may open a cell. Otherwise they are text, such as inch marks."""
    padded: bool = False
    """Whether one may do so after spaces, where Polars would take it for text."""
    strict: bool = True
    """Whether each opens a cell, closes it, or is doubled inside it."""


def find_quoting(data: bytes, offset: int, separator: str) -> Quoting:
    if data.find(_QUOTE, offset) < 0:
        return Quoting()
    codes = np.frombuffer(data, np.uint8, offset=offset)
    quotes = np.flatnonzero(codes == _QUOTE)

    def stands_beside(places: Integers, step: int, third: int) -> NDArray[np.bool_]:
        """Whether a cell's edge does, or the `third` character, which is what clipping finds at the file's ends."""
        found = codes.take(places + step, mode="clip")
        return np.asarray((found == ord(separator)) | (found == _BREAK) | (found == third))

    opens = stands_beside(quotes, -1, _QUOTE)
    if len(quotes) % 2 == 0 and opens[::2].all() and stands_beside(quotes[1::2], 1, _QUOTE).all():
        return Quoting(encloses=True)
    padded = bool(stands_beside(quotes[codes.take(quotes - 1, mode="clip") == _SPACE], -2, _SPACE).any())
    return Quoting(padded or bool(opens.any()), padded, strict=False)
