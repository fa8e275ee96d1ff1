"""Exact derivatives of the errors of exponential smoothing, gathered into the normal equations of a Gauss-Newton step.

All the work is on the rows of one array. A row has a column for each parameter, and then one for the error.
"""

import math

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.tables import blend
from anomaly.stats.smoothing.recursion import (
    ALPHA,
    BASE,
    BETA,
    DAMPED,
    ERROR,
    GAMMA,
    LEVEL,
    MEAN,
    MULTIPLICATIVE,
    NONE,
    OLD_SLOPE,
    PERIOD,
    PHI,
    SEASON,
    SEASONAL,
    SEASONALS,
    SLOPE,
    TREND,
    smoothing_of,
)


@inlined
def equations_row(model: Integers) -> int:
    """Where the normal equations start, one for each parameter. Later rows are free once they are formed."""
    return int(SEASONALS + model[PERIOD] + 3)


@kernel
def form_equations(values: Floats, model: Integers, parameters: Floats, trace: Floats, rows: Floats) -> None:
    """J'J with J'e beside it, from the `trace` of these parameters. A parameter that the model lacks gets zeros."""
    alpha, beta, gamma, phi = smoothing_of(model, parameters)
    relative, scaled, period = model[ERROR] == MULTIPLICATIVE, model[SEASON] == MULTIPLICATIVE, model[PERIOD]
    size = SEASONALS + period
    unit_error, base, log_means = size, size + 1, size + 2
    equations = equations_row(model)
    jacobian = last = equations + size
    for row in range(jacobian):
        for column in range(rows.shape[1]):
            rows[row, column] = 0.0
    # Row i starts as the derivative of parameter i, and those of the states then follow the recursion.
    for row in range(size + 1):
        rows[row, row] = row < SEASONALS or row == unit_error or model[SEASON] != NONE
    rows[BETA, BETA] = rows[SLOPE, SLOPE] = model[TREND] != NONE
    rows[GAMMA, GAMMA], rows[PHI, PHI] = model[SEASON] != NONE, model[TREND] == DAMPED

    slot = size - 1
    for place in range(len(values)):
        slot = slot + 1 if slot + 1 < size else SEASONALS
        value, mean = values[place], trace[place, MEAN]
        if model[TREND] == DAMPED:
            blend(rows, SLOPE, (SLOPE, PHI), (phi, trace[place, OLD_SLOPE]))
        if math.isnan(value):
            blend(rows, LEVEL, (LEVEL, SLOPE), (1.0, 1.0))
            continue
        blend(rows, base, (LEVEL, SLOPE), (1.0, 1.0))
        by_base = by_slot = slot_pull = base_pull = 1.0
        error = step = slot_step = value - mean
        if scaled:
            by_base, by_slot = trace[place, SEASONAL], trace[place, BASE]
            step, slot_step = error / by_base, error / by_slot
            slot_pull, base_pull = (by_slot + step) / by_base, (by_base + slot_step) / by_slot
        if relative:
            error, by_base, by_slot = error / mean, by_base / mean, by_slot / mean
            blend(rows, log_means, (log_means, base, slot), (1.0, by_base, by_slot))
            by_base, by_slot = by_base * (1 + error), by_slot * (1 + error)
        blend(rows, last, (base, slot, unit_error), (by_base, by_slot, error))
        last += 1
        blend(rows, LEVEL, (base, slot, ALPHA), (1 - alpha, -alpha * slot_pull, step))
        blend(rows, SLOPE, (SLOPE, base, slot, BETA), (1.0, -beta, -beta * slot_pull, step))
        blend(rows, slot, (slot, base, GAMMA), (1 - gamma, -gamma * base_pull, slot_step))

    if relative:
        # The likelihood is that of least squares on the errors times the geometric mean of the forecasts.
        share = 1 / (last - jacobian)
        for row in range(jacobian, last):
            blend(rows, row, (row, log_means), (1.0, -rows[row, size] * share))
    for row in range(last, last + 3):
        blend(rows, row, (ALPHA,), (0.0,))
    for row in range(jacobian, last, 4):
        for i in range(size):
            weights = 1.0, rows[row, i], rows[row + 1, i], rows[row + 2, i], rows[row + 3, i]
            blend(rows, equations + i, (equations + i, row, row + 1, row + 2, row + 3), weights)
