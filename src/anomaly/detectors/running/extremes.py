"""How far a value lies beyond all that its column has had. The state is one row, zeros at first."""

import math

from anomaly.detectors.running.detector import season_explains
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats

# The last two have a place for each side of the mean. The lower edge comes first, and is kept negated.
_COUNT, _MEAN, _STRAYS, _DOWN, _DOWNTIME, _EDGES, _CROWDS, EXTREMES_SIZE = 0, 1, 2, 3, 4, 5, 7, 9
_MEMORY, _EDGE_MEMORY = 2000, 50_000
_NEARLY, _FEW, _FAR, _FARTHEST = 0.8, 8, 1.33, 1e30
_ROUNDING, _FADED, _ABOUT_A_STEP, _WALL_SHARE = 1e-6, 2e-3, 1.25, 0.25
_FLAGGED, _MOST_STRAYS, _POINTS_PER_STRAY = 9.0, 8, 500
_OF_EXACT_ZERO, _TOLD = 3.0, 4
# A downtime of 1 is a tenth of the points, or an outage in every 50.
_PER_POINT, _PER_OUTAGE, _PRIOR, _HABIT = 10.0, 40.0, 300, 2.0


@kernel
def beyond_extremes(
    state: Floats, value: float, scale: float, unmatched: float, in_step: bool, learn: bool
) -> tuple[float, float, float]:
    """Minus the log of the probability of a value far past an edge of the column's range, or 0 for any other; the
    column's mean; and how far that edge lies from it.

    Two values in n pass an edge. Beyond it the tail is a power of the distance from the mean, and the steeper the more
    values crowd at that edge: a machine's top speed is a wall, and the largest of skewed amounts is not.

    A zero far outside the range is an outage. It is kept out of the range however many came before, unless they are a
    large part of the column. Its first points are flagged, unless it is `in_step` with a routine.
    """
    count, mean = state[_COUNT], state[_MEAN]
    side, sign = (1, 1.0) if value > mean else (0, -1.0)
    edge, crowd, surprisal = state[_EDGES + side], state[_CROWDS + side], 0.0
    reach, excess = edge - sign * mean, sign * value - edge
    outage = False
    if excess > 0 and state[_EDGES] + state[_EDGES + 1] > 0:
        ratio = min(1 + excess / max(reach, scale), _FARTHEST)
        thinning = math.log(ratio) * math.log1p(crowd / _FEW) / -math.log(_NEARLY)
        # Counts tie at their highest so far, which is no wall to the next. Where few do, a rough step will do.
        steps, few_tie = excess / scale, crowd < _WALL_SHARE * count
        is_next_count = steps < _ABOUT_A_STEP if few_tie else -_ROUNDING < steps - 1 < _FADED
        crowd *= math.exp(-thinning)
        # Outages raise the scale, so it has no say here. A count that was never under 1 may well be 0.
        outage = value == 0 and excess > reach and abs(excess - 1) > _FADED and state[_DOWNTIME] < _HABIT
        if outage:
            is_far = not in_step and state[_DOWN] < _TOLD and state[_DOWNTIME] < 1
            thinning = max(thinning, _OF_EXACT_ZERO)
        else:
            is_far = ratio > _FAR and not is_next_count and (value != 0 or state[_DOWNTIME] < 1)
        if is_far and not season_explains(unmatched, excess, 0.0):
            surprisal = math.log1p(min(count, _MEMORY) / 2) + thinning
    if learn:
        state[_STRAYS] = max(state[_STRAYS] - 1 / _POINTS_PER_STRAY, 0.0)
        cost = _PER_POINT + _PER_OUTAGE * (state[_DOWN] == 0) if outage else 0.0
        state[_DOWNTIME] += (cost - state[_DOWNTIME]) / min(count + _PRIOR, _MEMORY)
        state[_DOWN] = state[_DOWN] + (_TOLD if in_step else 1) if outage else 0.0
        if outage:
            return surprisal, mean, reach
        if surprisal > _FLAGGED and state[_STRAYS] < _MOST_STRAYS - 1:  # one error code must not hide the next
            state[_STRAYS] += 1
        elif count == 0:
            state[_COUNT], state[_MEAN], state[_EDGES], state[_EDGES + 1] = 1.0, value, -value, value
        else:
            state[_EDGES + side] = max(edge - reach / _EDGE_MEMORY, sign * value)
            state[_CROWDS + side] = crowd * (1 - 1 / _EDGE_MEMORY) + (excess >= (_NEARLY - 1) * reach)
            state[_COUNT] = min(count + 1, _EDGE_MEMORY)
            state[_MEAN] += (value - mean) / min(count + 1, _MEMORY)
    return surprisal, mean, reach
