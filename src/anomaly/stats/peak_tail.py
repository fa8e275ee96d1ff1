"""A tail for scores that rise and fall over many points, such as those of a sliding window.

Neighbouring scores say the same thing, so the tail is fitted to the peaks of blocks: 32 to 64 of them, which
grow from 1 point to 64. Its state is one row of numbers, zeros at first, so that kernels can keep many.
"""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.selection import select

_BLOCKS, _FEWEST_BLOCKS, _MOST_DOUBLINGS = 64, 24, 6
_HELD, _DOUBLINGS, _FILLED, _PEAK, _CENTRE, _SPREAD, _LOG_BLOCK, _LAST, _HURDLE = range(_BLOCKS, _BLOCKS + 9)
TAIL_SIZE = _HURDLE + 1

_AT_THE_BAR = math.log(1e4)
_STEEPNESS, _YOUNG = 20.0, 3
_HURDLE_HEIGHT, _HURDLE_MEMORY, _LEAP, _EVENT = 1.5, 30, 1.5, -0.5
_PRECEDENTS, _NEARLY = 8, 0.8
_LIFT, _NEAR_THE_BAR = 0.12, 2.0


@kernel
def peak_surprisal(
    tail: Floats, score: float, least_spread: float, bar: float, share: float, clip: float, lingers: bool, learn: bool
) -> float:
    """Minus the log of the probability of `score`.

    A score that `lingers` after its cause counts only while it rises, and once past the event that it follows.
    The tail is exponential over the top `share` of the peaks, whose excesses count up to `clip` times the usual.
    That is far too heavy for a mean of many points, so the probability is 0.0001 where this tail gives exp(-`bar`).
    """
    spread, hurdle, surprisal = tail[_SPREAD] + least_spread, tail[_HURDLE], 0.0
    if tail[_HELD] >= _FEWEST_BLOCKS and least_spread > 0:
        beyond = tail[_LOG_BLOCK] + (score - tail[_CENTRE]) / spread - bar - max(_YOUNG - tail[_DOUBLINGS], 0)
        if not lingers or score >= max(tail[_LAST], hurdle):
            surprisal = max(_AT_THE_BAR + min(beyond, _STEEPNESS * beyond), 0.0)
            if surprisal > 0:
                surprisal = min(surprisal, _by_precedent(tail, score))
            if beyond > _EVENT or score - tail[_LAST] > _LEAP * spread:
                hurdle = _HURDLE_HEIGHT * score
        elif beyond <= _EVENT:
            hurdle *= 1 - 1 / _HURDLE_MEMORY
    if learn:
        tail[_LAST], tail[_HURDLE], tail[_PEAK] = score, hurdle, max(tail[_PEAK], score)
        tail[_FILLED] += 1
        if tail[_FILLED] >= 1 << int(tail[_DOUBLINGS]):
            _end_block(tail, least_spread, share, clip)
    return surprisal


@kernel
def _by_precedent(tail: Floats, score: float) -> float:
    """Minus the log of the rate of events that nearly reached `score`, if there were enough to go by.

    The fit clips them, so that a few incidents hide no others, and so would never learn those that keep coming.
    Blocks in a row are one event.
    """
    nearly, events, within = tail[_CENTRE] + _NEARLY * (score - tail[_CENTRE]), 0, False
    for peak in tail[: int(tail[_HELD])]:
        events, within = events + (peak >= nearly and not within), peak >= nearly
    return math.log(tail[_HELD] * 2 ** tail[_DOUBLINGS] / events) if events >= _PRECEDENTS else math.inf


@inlined
def precedent_set(tail: Floats) -> float:
    """The highest score for which the last one, or the event that it belongs to, is a precedent."""
    return float(max(tail[_HURDLE], tail[_CENTRE] + (tail[_LAST] - tail[_CENTRE]) / _NEARLY))


@inlined
def often_rests(tail: Floats) -> bool:
    """Whether so many blocks had no score at all that the tail starts at 0."""
    return bool(tail[_CENTRE] == 0)


@inlined
def learn_lift(lift: Floats, surprisal: float) -> None:
    """Scores that just pass the bar show a heavy tail, and lift it until they are as rare as they claim to be."""
    passed = 0 < surprisal - _AT_THE_BAR < _NEAR_THE_BAR
    lift[0] = max(lift[0] + _LIFT * (passed - math.exp(-_AT_THE_BAR) / 2), 0.0)


@kernel
def _end_block(tail: Floats, least_spread: float, share: float, clip: float) -> None:
    held = int(tail[_HELD]) + 1
    tail[held - 1], tail[_PEAK], tail[_FILLED] = tail[_PEAK], 0.0, 0
    if held == _BLOCKS:
        merging = tail[_DOUBLINGS] < _MOST_DOUBLINGS
        held = _BLOCKS // 2 if merging else _BLOCKS - 1
        for at in range(held):
            tail[at] = max(tail[2 * at], tail[2 * at + 1]) if merging else tail[at + 1]
        tail[_DOUBLINGS] += merging
    tail[_HELD] = held
    if held >= _FEWEST_BLOCKS:
        peaks, above = np.copy(tail[:held]), int(share * held)
        centre = select(peaks, held - above - 1)
        excesses = peaks[held - above :]
        most = clip * max((select(excesses, above // 2) - centre) / math.log(2), least_spread)
        total = 0.0
        for peak in excesses:
            total += min(peak - centre, most)
        tail[_CENTRE], tail[_SPREAD] = centre, total / above
        tail[_LOG_BLOCK] = math.log(held / above) + tail[_DOUBLINGS] * math.log(2)
