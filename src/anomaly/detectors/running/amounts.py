"""Distances of amounts among zeros, such as sales or the bytes of a link that is seldom used.

A tail learns how skewed they are only from the few that are not zero, and with so few it stays near its prior, the
exponential. Their roots have such a tail, so a distance past two usual amounts grows only as a root does.
"""

import math

from anomaly.jit import inlined

KNEE = 2.0
_KNOWN_FROM, _BESIDE_NOISE = 12, 0.5


@inlined
def slope_of(n_amounts: int, beside_noise: bool) -> float:
    """How much of a distance past the knee counts: the median of a few amounts may be far too small.

    Beside a noisy column the shared tail is that column's, and far lighter than the amounts alone would make it.
    """
    return min(n_amounts / _KNOWN_FROM, _BESIDE_NOISE if beside_noise else 1.0)


@inlined
def eased(distance: float, slope: float) -> float:
    """For a distance past the knee."""
    return KNEE + 2 * slope * (math.sqrt(KNEE * distance) - KNEE)


def uneased(distance: float, slope: float) -> float:
    """The distance that is eased to this one. A slope of 0 stands for no easing."""
    if distance <= KNEE or slope == 0:
        return distance
    root = KNEE + (distance - KNEE) / (2 * slope)
    return root * root / KNEE
