"""A bounded Levenberg-Marquardt search for the parameters of exponential smoothing."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.tables import blend
from anomaly.stats.smoothing.bounds import LIMITS, admissible, clip
from anomaly.stats.smoothing.derivatives import equations_row, form_equations
from anomaly.stats.smoothing.recursion import LEVEL, MULTIPLICATIVE, PERIOD, SEASON, SEASONALS, SLOPE, run

_SMOOTHING = LEVEL
_TOLERANCE = 1e-4
_MOST_STEPS = 100
_PATIENCE = 50
"""A search ends once it would need this many steps like its last to catch up with the best."""
_FROZEN = 1e12


@kernel
def search_each(
    values: Floats,
    seen: int,
    models: Integers,
    parameters: Floats,
    penalties: Floats,
    order: Integers,
    scores: Floats,
    squares: Floats,
) -> None:
    """Improve the `parameters` of the candidates in `order`, and note their penalised `scores` and sums of `squares`.

    A candidate that comes with an infinite score has yet to be searched, and first fits its states alone.
    """
    most = parameters.shape[1]
    trace, vectors = np.empty((len(values) + most, 4)), np.empty((3, most))
    height, width = seen + 3 * most + 8, most + _SMOOTHING + 1
    wide, narrow = aligned_rows(height, width), aligned_rows(height, 2 * LANES)
    step, trial, scratch = vectors[0], vectors[1], vectors[2]
    best = math.inf
    for candidate in order:
        model, point, penalty = models[candidate], parameters[candidate], penalties[candidate]
        rows, size = narrow if model[PERIOD] == 1 else wide, SEASONALS + model[PERIOD]
        settling = scores[candidate] == math.inf
        score, total = run(values, model, point, trace)
        if score == math.inf:
            # Flat states keep the forecasts of positive values positive.
            point[LEVEL], point[SLOPE], settling = values[0], 0.0, True
            for i in range(SEASONALS, size):
                point[i] = model[SEASON] == MULTIPLICATIVE
            score, total = run(values, model, point, trace)
        damping, restraint, moved = 1e-4, _FROZEN if settling else 0.0, True
        for _ in range(_MOST_STEPS if math.isfinite(score) else 0):
            if moved:
                form_equations(values, model, point, trace, rows)
            descent = 2 * seen / total * _solve(model, point, rows, damping, restraint, step, scratch)
            enough = _TOLERANCE + max(score + penalty - best, 0.0) / _PATIENCE
            if not descent > enough and not settling:
                break
            # Gauss-Newton misjudges curvature where errors are large, so a parabola corrects the length of its step.
            length, kept, kept_score, allowed = 1.0, 0.0, score, True
            for attempt in range(3):
                for i in range(size):
                    trial[i] = point[i] + length * step[i]
                clip(trial)
                reached, reached_total = math.inf, total
                if admissible(model, trial, scratch):
                    reached, reached_total = run(values, model, trial, trace)
                elif attempt == 0:
                    allowed = False
                moved = reached <= kept_score
                if moved:
                    kept, kept_score, total = length, reached, reached_total
                if attempt == 0:
                    bend = reached - score + descent
                    length = max(descent / max(2 * bend, descent / 4), 0.2) if math.isfinite(bend) else 0.2
                    if moved and 0.8 < length < 1.25:
                        break
                elif moved or kept == 0:
                    break
                else:
                    length = kept
            if moved:
                for i in range(size):
                    point[i] = trial[i]
                score = kept_score
            if settling:
                settling, restraint = False, 0.0
            elif not allowed and restraint < _FROZEN:
                restraint = max(10 * restraint, 0.1)  # the states go on while the smoothing is held back
            elif kept < 0.4:
                damping = max(10 * damping, 1e-2)
            else:
                damping, restraint = damping / 5, restraint / 3
        scores[candidate], squares[candidate] = score + penalty, total
        best = min(best, scores[candidate])


@kernel
def _solve(
    model: Integers, point: Floats, rows: Floats, damping: float, restraint: float, step: Floats, forces: Floats
) -> float:
    """Fill `step` with the best one within `LIMITS`, and return its product with J'e.

    `restraint` is further damping for the smoothing parameters.
    """
    size, equations = SEASONALS + model[PERIOD], equations_row(model)
    solved, inverse = equations + size, size + 1
    for i in range(size):
        blend(rows, solved + i, (equations + i,), (1.0,))
        rows[solved + i, i] *= 1 + damping + restraint * (i < _SMOOTHING)
        if i < _SMOOTHING:
            rows[solved + i, inverse + i] = 1.0
    # Gauss-Jordan. A parameter that is absent, or that the others can stand in for, stays where it is.
    for i in range(size):
        pivot = rows[solved + i, i]
        useful = pivot > 1e-11 * rows[equations + i, i] + 1e-200
        blend(rows, solved + i, (solved + i,), (1 / pivot if useful else 0.0,))
        for row in range(solved, solved + size * useful):
            if row != solved + i:
                blend(rows, row, (row, solved + i), (1.0, -rows[row, i]))
    for i in range(size):
        step[i] = rows[solved + i, size]

    # Hildreth's method: each limit in turn pushes just hard enough, until none needs to change.
    for limit in range(len(LIMITS)):
        forces[limit] = 0.0
    for _ in range(200):
        largest = 0.0
        for limit in range(len(LIMITS)):
            shortfall, give = LIMITS[limit, _SMOOTHING], 0.0
            for i in range(_SMOOTHING):
                shortfall -= LIMITS[limit, i] * (point[i] + step[i])
            if shortfall <= 0 and forces[limit] == 0:
                continue
            for i in range(_SMOOTHING):
                for j in range(_SMOOTHING):
                    give += LIMITS[limit, i] * rows[solved + i, inverse + j] * LIMITS[limit, j]
            if give > 0:
                push = max(shortfall / give, -forces[limit])
                forces[limit] += push
                largest = max(largest, abs(push * give))
                for j in range(_SMOOTHING):
                    for i in range(size * (LIMITS[limit, j] != 0)):
                        step[i] += push * LIMITS[limit, j] * rows[solved + i, inverse + j]
        if largest < 1e-8:
            break
    product = 0.0
    for i in range(size):
        product += step[i] * rows[equations + i, size]
    return product
