"""The parameters that exponential smoothing may take."""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.smoothing.recursion import (
    ALPHA,
    BETA,
    GAMMA,
    MULTIPLICATIVE,
    NONE,
    PERIOD,
    PHI,
    SEASON,
    SEASONALS,
    TREND,
    smoothing_of,
)

LEAST, LEAST_PHI, MOST_PHI = 1e-4, 0.8, 0.98
LIMITS = np.array(
    [
        [0, 1, 0, 0, LEAST],
        [1, -1, 0, 0, 0],
        [0, 0, 1, 0, LEAST],
        [-1, 0, -1, 0, -1],
        [0, 0, 0, 1, LEAST_PHI],
        [0, 0, 0, -1, -MOST_PHI],
    ]
)
"""Weights on alpha, beta, gamma and phi, and the least that their sum may be.

A model without beta or gamma keeps it at `LEAST`, so that the same rows bound its alpha.
"""


@inlined
def clip(parameters: Floats) -> None:
    alpha = parameters[ALPHA] = min(max(parameters[ALPHA], LEAST), 1 - LEAST)
    parameters[BETA] = max(min(parameters[BETA], alpha), LEAST)
    parameters[GAMMA] = max(min(parameters[GAMMA], 1 - alpha), LEAST)
    parameters[PHI] = max(min(parameters[PHI], MOST_PHI), LEAST_PHI)


@kernel
def admissible(model: Integers, parameters: Floats, scratch: Floats) -> bool:
    """Whether the model forgets its past, and has no negative seasonal factor. `scratch` holds a period and 2."""
    period = model[PERIOD]
    for slot in range(SEASONALS, SEASONALS + period):
        if model[SEASON] == MULTIPLICATIVE and parameters[slot] <= 0:
            return False
    if model[SEASON] == NONE or model[TREND] == NONE:
        return True  # `LIMITS` are enough for these
    alpha, beta, gamma, phi = smoothing_of(model, parameters)
    for power in range(1, period):
        scratch[power] = alpha + beta - alpha * phi
    scratch[0], scratch[period], scratch[period + 1] = phi * (1 - alpha - gamma), alpha + beta - phi, 1.0
    scratch[1] += gamma - 1
    # The Schur-Cohn test that all roots of this polynomial lie inside the unit circle.
    for degree in range(period + 1, 0, -1):
        reflection = scratch[0] / scratch[degree]
        if not abs(reflection) < 1:
            return False
        for low in range(degree // 2 + 1):
            lower, upper = scratch[low], scratch[degree - low]
            scratch[low], scratch[degree - low] = lower - reflection * upper, upper - reflection * lower
        for power in range(degree):
            scratch[power] = scratch[power + 1]
    return True
