"""What marks many far values as faults, and not as a part of their table: a placeholder, or a wrong unit."""

import numpy as np

from anomaly.stats.arrays import Floats, Integers

_WRONG_UNIT = 300.0  # a thousand, with room for the spread of the values
_NINES = 10.0 ** np.arange(2, 16) - 1
_FULL_REGISTERS = 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63]) - 1
_PLACEHOLDERS = np.r_[-1, _NINES, -_NINES, _NINES[1:] / 10, -_NINES[1:] / 10, _FULL_REGISTERS, -_FULL_REGISTERS - 1]


def look_faulty(values: Floats, rows: Integers) -> bool:
    """Whether most of those in `rows` do."""
    own, usual = values[rows], np.nanmedian(np.abs(values))
    scaled = (np.abs(own) / _WRONG_UNIT > usual) | (own != 0) & (np.abs(own) < usual / _WRONG_UNIT)
    return bool((scaled | np.isin(own, _PLACEHOLDERS)).mean() > 0.5)
