"""How far each column lies from what the other columns say of it."""

import math

import numpy as np

from anomaly.detectors.running.detector import AFRESH, EXPECTED, SCALE, STRANGENESS, Reading, RunningDetector
from anomaly.detectors.running.preparation import ORIGIN, TAMED
from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays

MOST_COLUMNS = 64
_COUNT, _MEAN, _SPREAD, _PREVIOUS, _MOVING, _BROKEN, _FORECASTS, _MISS = range(8)
_MEAN_MEMORY, _SPREAD_MEMORY, _PRODUCT_MEMORY = 200, 400, 2000
_REFIT_EVERY, _FEWEST_FORECASTS = 16, 32
_CLIP, _LASTING = 5.0, 8
_USEFUL, _TIGHTEST = 0.6, 0.01
_RIDGE = 1e-5
_MOST_UNKNOWN = 0.1
_SD_PER_MEAN_GAP = math.sqrt(math.pi / 2)


class RunningRelations(RunningDetector):
    """Regresses each of the first 64 columns on the others, all as distances from their running means.

    A column is judged only while it mostly moves, and that forecasts it much better than its own mean does.
    It sees straight-line relations at one instant: not curved ones, nor one column following another.
    """

    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((_MISS + 1,), float), ((MOST_COLUMNS,), float), ((MOST_COLUMNS,), float))

    def step(self, prepared: Floats, reading: Reading) -> Step:
        """Strangeness is in standard deviations of the forecast's miss."""
        state = self._state_for(min(prepared.shape[2], MOST_COLUMNS))
        return Step(_run, *state, self._shared, prepared, LEARN, *reading)


@kernel
def _run(
    states: Floats,
    products: Floats,
    weights: Floats,
    n_rows: Floats,
    prepared: Floats,
    learn: bool,
    out: Floats,
    largest: Floats,
) -> None:
    width = len(states)
    if width < 2:
        return
    gaps, unknown = np.empty(width), np.empty(width)
    for row in range(prepared.shape[1]):
        for column in range(width):
            value, state = prepared[TAMED, row, column], states[column]
            if value == AFRESH and learn:
                for other in range(width):
                    products[column, other] = products[other, column] = 0.0
                    weights[column, other] = weights[other, column] = 0.0
                state[:] = 0.0
            known = math.isfinite(value)
            gaps[column] = value - state[_MEAN] if known else 0.0
            unknown[column] = 0.0 if known else state[_SPREAD]
        for column in range(width):
            state, forecast, doubt = states[column], 0.0, 0.0
            for other in range(width):
                forecast += weights[column, other] * gaps[other]
                doubt += abs(weights[column, other]) * unknown[other]
            if (
                not math.isfinite(prepared[TAMED, row, column])
                or forecast == 0
                or doubt > _MOST_UNKNOWN * state[_SPREAD]
            ):
                continue
            miss, usual = abs(gaps[column] - forecast), max(state[_MISS], _TIGHTEST * state[_SPREAD])
            if state[_FORECASTS] >= _FEWEST_FORECASTS and state[_MOVING] > 0.5 and 0 < usual < _USEFUL * state[_SPREAD]:
                scale = _SD_PER_MEAN_GAP * usual + doubt
                out[EXPECTED, row, column] = prepared[ORIGIN, row, column] + state[_MEAN] + forecast
                out[SCALE, row, column], out[STRANGENESS, row, column] = scale, miss / scale
                largest[row] = max(largest[row], miss / scale)
            if learn:
                state[_FORECASTS] += 1
                miss = min(miss, _CLIP * (usual if state[_FORECASTS] > 1 else state[_SPREAD]))
                state[_MISS] += (miss - state[_MISS]) / min(state[_FORECASTS], _MEAN_MEMORY)
        if learn:
            # A broken row would spoil the weights. If such rows last, the means have moved.
            broken = states[0, _BROKEN] = (states[0, _BROKEN] + 1) * (largest[row] > _CLIP)
            if broken:
                for column in range(width if broken % _LASTING == 0 else 0):
                    states[column, _MEAN] += gaps[column]
                continue
            n_rows[0] += 1
            _learn(states, products, gaps, prepared[TAMED, row], 1 / min(n_rows[0], _PRODUCT_MEMORY))
            if n_rows[0] % _REFIT_EVERY == 0 and n_rows[0] > 2 * width + _REFIT_EVERY:
                _refit(products, weights)


@kernel
def _learn(states: Floats, products: Floats, gaps: Floats, values: Floats, rate: float) -> None:
    """A far point is drawn in along its own direction, which keeps what it says of the relations."""
    shrink = 1.0
    for column in range(len(states)):
        state = states[column]
        most = _CLIP * state[_SPREAD] if state[_SPREAD] > 0 and state[_COUNT] > _CLIP else math.inf
        shrink = min(shrink, most / max(abs(gaps[column]), 1e-300))
        if math.isfinite(values[column]):
            state[_COUNT] += 1
            memory = min(state[_COUNT], _SPREAD_MEMORY)
            state[_SPREAD] += (min(abs(gaps[column]), most) - state[_SPREAD]) / memory
            state[_MOVING] += ((values[column] != state[_PREVIOUS]) - state[_MOVING]) / memory
            state[_PREVIOUS] = values[column]
    for column in range(len(states)):
        if math.isfinite(values[column]):
            states[column, _MEAN] += shrink * gaps[column] / min(states[column, _COUNT], _MEAN_MEMORY)
        for other in range(len(states)):
            products[column, other] += rate * (shrink * shrink * gaps[column] * gaps[other] - products[column, other])


@kernel
def _refit(products: Floats, weights: Floats) -> None:
    """The weights are the rows of the inverse of the correlations, found by sweeping each column in turn."""
    width = len(products)
    sizes, inverse = np.empty(width), np.empty((width, width))
    for column in range(width):
        sizes[column] = max(math.sqrt(products[column, column]), 1e-100)
    for column in range(width):
        for other in range(width):
            inverse[column, other] = products[column, other] / sizes[column] / sizes[other]
        inverse[column, column] = 1 + _RIDGE
    for pivot in range(width):
        divisor, inverse[pivot, pivot] = inverse[pivot, pivot], 1.0
        for other in range(width):
            inverse[pivot, other] /= divisor
        for column in range(width):
            if column != pivot:
                factor, inverse[column, pivot] = inverse[column, pivot], 0.0
                for other in range(width):
                    inverse[column, other] -= factor * inverse[pivot, other]
    for column in range(width):
        for other in range(width):
            weights[column, other] = -inverse[column, other] / inverse[column, column] * sizes[column] / sizes[other]
        weights[column, column] = 0.0
