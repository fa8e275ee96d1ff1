"""Distances that are far for their own column, alone or two in a row, and values far beyond its range."""

import math

from anomaly.detectors.running.detector import AFRESH, EXPECTED, SCALE, STRANGENESS, Reading, RunningDetector
from anomaly.detectors.running.distance_notes import HEAVINESS, IN_STEP
from anomaly.detectors.running.extremes import EXTREMES_SIZE, beyond_extremes
from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.peak_tail import TAIL_SIZE, learn_lift, often_rests, peak_surprisal

_BARS, _PER_LOG_COLUMN, _PER_HEAVINESS = (10.0, 8.8), 4.5, 3.0
_SHARE, _CLIP, _LEAST_SPREAD = 0.8, 2.0, 0.25
# Among zeros, distances are in usual steps, and the few peaks seen say too little of how those vary.
_LEAST_SPREAD_AT_REST = 1.0
_OWN_PART = 1.5  # keeps the point after a spike from being flagged
_SCALES_IN_RANGE = 3.0  # so that a reason's range ends at the edge that was passed
_PREVIOUS = TAIL_SIZE


class Bursts(RunningDetector):
    """Each column has its own tails, fitted so that frequent incidents and other columns do not fatten them.

    Heavy-tailed noise gives far values one at a time, so two in a row need not be as far as one alone.
    """

    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((len(_BARS), _PREVIOUS + 1), float), ((EXTREMES_SIZE,), float))

    def step(self, values: Floats, unmatched: Floats, distances: Floats, notes: Floats, reading: Reading) -> Step:
        """`distances` are the columns of a `RunningDistance` reading. Strangeness is minus the log of a probability."""
        state = self._state_for(values.shape[1])
        return Step(_run, *state, self._shared, values, unmatched, distances, notes, LEARN, *reading)


@kernel
def _run(
    tails: Floats,
    extremes: Floats,
    lift: Floats,
    values: Floats,
    unmatched: Floats,
    distances: Floats,
    notes: Floats,
    learn: bool,
    out: Floats,
    largest: Floats,
) -> None:
    log_columns = math.log(len(tails))
    for row in range(len(largest)):
        raised = lift[0] + _PER_LOG_COLUMN * log_columns
        for column in range(len(tails)):
            expected, scale, distance = (
                distances[EXPECTED, row, column],
                distances[SCALE, row, column],
                distances[STRANGENESS, row, column],
            )
            value = values[row, column]
            if value == AFRESH and learn:
                extremes[column] = 0.0
            if scale == 0:  # missing, or too new
                continue
            pair = min(math.sqrt(distance * tails[column, 0, _PREVIOUS]), _OWN_PART * distance)
            for view, score in enumerate((distance, pair)):
                tail, bar = tails[column, view], _BARS[view] + raised + _PER_HEAVINESS * notes[HEAVINESS, row, column]
                least = _LEAST_SPREAD_AT_REST if often_rests(tail) else _LEAST_SPREAD
                surprisal = peak_surprisal(tail, score, least, bar, _SHARE, _CLIP, False, learn)
                out[STRANGENESS, row, column] = max(out[STRANGENESS, row, column], surprisal)
            in_step = notes[IN_STEP, row, column] > 0
            beyond, mean, reach = beyond_extremes(
                extremes[column], value, scale, unmatched[row, column], in_step, learn
            )
            if beyond - log_columns > out[STRANGENESS, row, column]:
                out[STRANGENESS, row, column], expected, scale = beyond - log_columns, mean, reach / _SCALES_IN_RANGE
            out[EXPECTED, row, column], out[SCALE, row, column] = expected, scale
            largest[row] = max(largest[row], out[STRANGENESS, row, column])
            if learn:
                tails[column, 0, _PREVIOUS] = distance
        if learn:
            learn_lift(lift, largest[row])
