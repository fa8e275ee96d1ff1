"""The chi-squared law for whole degrees of freedom, since importing SciPy for it would be a fifth of a command."""

import math
from functools import cache


def share_above(degrees: int, value: float) -> float:
    """
    >>> round(share_above(1, 1.96**2), 4)
    0.05
    """
    half, odd = value / 2, degrees % 2
    terms = (
        math.exp(power / 2 * math.log(half) - half - math.lgamma(power / 2 + 1)) for power in range(odd, degrees, 2)
    )
    return odd * math.erfc(math.sqrt(half)) + sum(terms)


@cache
def value_under(degrees: int, share: float) -> float:
    """The positive value that has this `share` of the law above it."""
    low, high = 0.0, 4.0 * degrees + 200
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if share_above(degrees, middle) > share else (low, middle)
    return high
