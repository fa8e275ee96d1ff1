"""Calm, noise and rest that are no news, since they come with the time of day or with the level."""

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.stats.arrays import Floats

_CYCLES_EACH_WAY, _FEWEST_ROWS = 3, 24
_ALIKE = 1.6  # a change of noise about doubles it


def is_usual(values: Floats, change: Change, periods: tuple[int, ...]) -> bool:
    """Only a freeze or a change of noise can be."""
    if change.kind not in ("frozen", "noisier", "quieter"):
        return False
    length = max(change.width, _FEWEST_ROWS) if change.lasts else change.stop - change.start
    return _follows_level(values, change, length) or _recurs(values, change, length, periods)


def _follows_level(values: Floats, change: Change, length: int) -> bool:
    """Whether the steps change no more than the level does, and the same way, as those of traffic do at night."""
    start, stop = change.start, change.start + length
    own, before = values[start:stop], values[max(start - length, 0) : start]
    if change.kind == "frozen" or not ((own > 0).any() and (before > 0).any()) or (values < 0).any():
        return False
    growth, step, earlier = np.nanmean(own) / np.nanmean(before), _mean_step(own), _mean_step(before)
    if change.kind == "quieter":
        return bool(growth < 1 / _ALIKE and _ALIKE * step > growth * earlier)
    return bool(growth > _ALIKE and step < _ALIKE * growth * earlier)


def _recurs(values: Floats, change: Change, length: int, periods: tuple[int, ...]) -> bool:
    """At that time in most of the cycles nearby. A change that lasts is in the later ones anyway."""
    own = values[change.start : change.start + length]
    for period in (period for period in periods if period >= length):
        cycles = range(-_CYCLES_EACH_WAY, 0 if change.lasts else _CYCLES_EACH_WAY + 1)
        starts = [change.start + cycle * period for cycle in cycles if cycle]
        others = [values[max(start, 0) : max(start + length, 0)] for start in starts]
        alike = [_is_alike(own, other, change) for other in others if 2 * np.count_nonzero(other == other) > length]
        if 2 * sum(alike) > len(alike):
            return True
    return False


def _is_alike(own: Floats, other: Floats, change: Change) -> bool:
    if change.kind == "frozen":
        return bool(2 * np.unique_counts(other).counts.max() > len(other))
    calmer, rougher = sorted(map(_mean_step, (own, other)))
    return rougher <= _ALIKE * calmer


def _mean_step(values: Floats) -> float:
    steps = np.abs(np.diff(values[~np.isnan(values)]))
    return float(steps.sum()) / max(len(steps), 1)
