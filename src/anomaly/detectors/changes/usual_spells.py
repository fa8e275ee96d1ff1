"""Spells that are the way of a series: the runs of a job, or the turns of a thermostat."""

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.stats.arrays import Floats

_CYCLES = (-3, -2, -1, 1, 2, 3)
_JITTER, _LEAST_JITTER, _MOST_JITTER, _SLOTS_PER_JITTER = 0.04, 3, 24, 8
_FEWEST_CYCLES, _FEWEST_BEATS, _UNEVEN, _MOST = 2, 8, 0.35, 0.75
_FEWEST_STRICT, _AS_MONTHS = 5, 0.1


def comes_each_cycle(heights: Floats, spell: Change, line: float, cycles: tuple[int, ...]) -> bool:
    """Whether the `heights` pass the `line` at about that time in half of the cycles nearby, or more."""
    telling = min(spell.stop - spell.start, _LEAST_JITTER)  # rows, most of which must pass
    for cycle in cycles:
        if cycle < _SLOTS_PER_JITTER * telling:
            continue
        jitter = min(max(int(_JITTER * cycle), _LEAST_JITTER), _MOST_JITTER)
        shifts = [cycle * count for count in _CYCLES if 0 <= spell.start + cycle * count < len(heights)]
        others = [heights[max(spell.start + shift - jitter, 0) : spell.stop + shift + jitter] for shift in shifts]
        alike = sum(2 * np.count_nonzero(other > line) > telling for other in others)
        if alike >= max(len(others) / 2, _FEWEST_CYCLES):
            return True
    return False


def keep_a_beat(spells: list[Change], fewest: int = _FEWEST_STRICT) -> bool:
    """Whether they come at about even waits or, if they are few, at waits as even as the months."""
    waits = np.diff([spell.start for spell in spells])
    uneven = np.abs(waits / np.median(waits) - 1)
    if len(spells) < _FEWEST_BEATS:
        return bool(len(spells) >= fewest and uneven.max() < _AS_MONTHS)
    return bool((uneven < _UNEVEN).mean() >= _MOST)
