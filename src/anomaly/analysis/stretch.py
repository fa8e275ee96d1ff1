"""A change with what its reason says of it: its kind, its typical value and the usual one."""

from bisect import bisect
from typing import NamedTuple, get_args

import numpy as np

from anomaly.detectors.changes.change import Change, Kind
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of

REACH = 12
"""How many rows a change may be misplaced by."""
_BAR_PER_LOG_COLUMN = 0.1  # more columns have more chances
_NOISES, _LEVEL_OVER_NOISE = ("noisier", "quieter"), 1.5


Extent = tuple[int, int, int]
"""A column, and the slots at which something starts and stops in it."""


class Stretch(NamedTuple):
    """A change in one column, at slots of the grid."""

    column: int
    change: Change
    now: float
    usual: float
    """The column's typical value in the stretch, and what it would usually be."""
    counted: bool = False
    """Whether those are the growth of a counter."""
    at_pause: bool = False
    far: bool = False
    """Whether it is one of several spells far from all else, and so needs no other sign."""


def named(change: Change, level: Floats) -> Change:
    """Larger steps that run smoothly are a new shape and not more noise."""
    if change.kind != "noisier":
        return change
    stop = change.start + change.width if change.lasts else change.stop
    ways = np.sign(np.diff(level[change.start : stop + 2]))
    smooth = (ways[1:] * ways[:-1]).mean() > max(0.25, 2 / np.sqrt(len(ways)))
    return change._replace(kind="reshaped") if smooth else change


def described(
    values: Floats, level: Floats, unit: Floats, change: Change, periods: tuple[int, ...]
) -> tuple[Change, float, float]:
    """With its typical value and the usual one: what came whole seasons earlier, or else just before."""
    start, stop = change.start, change.start + change.width if change.lasts else change.stop
    inside = values[start:stop]
    backs = (-((start - stop) // period) * period for period in periods[::-1])
    back = next((back for back in backs if back <= start), 0)
    earlier = values[start - back : stop - back] if back else _just_before(values, change)
    now, usual = median_of(inside), median_of(earlier)
    if change.kind == "level":  # a trend or a season can hide which way it went
        jump = median_of(level[start:stop][: change.width]) - median_of(_just_before(level, change))
        if np.sign(now - usual) != np.sign(jump):
            usual = now - jump * median_of(unit[start : start + len(inside)])
        usual = 0.0 if usual < 0 <= np.nanmin(values) else usual
    if change.kind in ("noisier", "reshaped", "shape") and np.isfinite(now + usual):
        now = float(inside[np.nanargmax(np.abs(inside - usual))])
    if np.isnan(values[start]) and change.lasts:  # a hole has no row to flag
        change = change.moved(int(np.isnan(inside).argmin()))
    return change, now, now if np.isnan(usual) else usual


def _just_before(values: Floats, change: Change) -> Floats:
    """Across a gap, such as a night, if there is nothing nearer."""
    past = values[: change.start]
    return (past[~np.isnan(past)] if np.isnan(past[-change.width :]).all() else past)[-change.width :]


def merged(stretches: list[Stretch], edges: Integers, n_columns: int) -> list[Stretch]:
    """Those that are clear, with the changes of a column that touch each other made one. Far spells stay apart."""
    bar = 1 + _BAR_PER_LOG_COLUMN * np.log(n_columns)
    spells = sorted(one for one in stretches if one.far)
    far = [(one.column, one.change.start, one.change.stop) for one in spells]
    found = [one for one in stretches if one.change.strength >= bar and _shows(one) and not _within(far, one)]
    found.sort(key=lambda one: (one.column, one.change.start))
    series = edges.searchsorted([one.change.start for one in found], "right").tolist()
    groups: list[list[Stretch]] = []
    last, end = (-1, -1), 0
    for one, key in zip(found, zip([one.column for one in found], series, strict=True), strict=True):
        if key != last or one.change.start - REACH > end:
            groups.append([])
            last, end = key, 0
        groups[-1].append(one)
        end = max(end, one.change.stop + REACH)
    return spells + [one for group in groups for one in _joined(group)]


def _within(ascending: list[Extent], one: Stretch) -> bool:
    at = bisect(ascending, (one.column, one.change.start + REACH + 1))
    return at > 0 and ascending[at - 1][0] == one.column and one.change.stop - REACH <= ascending[at - 1][2]


def _shows(stretch: Stretch) -> bool:
    """A few spikes close together can move a mean, and yet leave the typical value where it was."""
    return not np.isnan(stretch.now) and (stretch.change.kind != "level" or stretch.now != stretch.usual)


def _joined(group: list[Stretch]) -> list[Stretch]:
    """Named after the most telling kind. Any change is also an odd shape, whose bounds are vaguer."""
    main = min(group, key=lambda one: (not one.at_pause, get_args(Kind).index(one.change.kind), -one.change.strength))
    if main.change.kind in _NOISES and any(_explains(one.change, main.change) for one in group):
        return _joined([one for one in group if one.change.kind not in _NOISES])
    strength = max(one.change.strength for one in group)
    if main.change.kind == "frozen":  # the value moves between two freezes, so each stays by itself
        freezes = [one for one in group if one.change.kind == "frozen"]
        return [one._replace(change=one.change._replace(strength=strength)) for one in freezes]
    # The first edge leads away from what was usual, and a later one back.
    if main.change.kind == "level" and not main.at_pause:
        main = next(one for one in group if one.change.kind == "level")
    changes = [one.change for one in group]
    shapes = [change for change in changes if change.kind == "shape"]
    sharp = [change for change in changes if change.kind != "shape"]
    if main.change.kind == "level" and len(sharp) > (1 if shapes else 2):  # a level that keeps shifting is a shape
        main = main._replace(change=main.change._replace(kind="shape"))
    elif main.change.kind in ("reshaped", "noisier") and not main.change.lasts:
        changes = [change for change in sharp if change.kind != "level"]
    elif sharp and not any(shape.stop - shape.start > 2 * shape.width for shape in shapes):
        # A step often moves both the level and the noise, and the clearer of them places it.
        clearest, lasting = max(sharp, key=lambda change: change.strength), all(change.lasts for change in sharp)
        changes = [change for change in sharp if change.kind == clearest.kind or not lasting]
    start, stop = min(change.start for change in changes), max(change.stop for change in changes)
    return [main._replace(change=main.change._replace(start=start, stop=stop, strength=strength))]


def _explains(change: Change, noise: Change) -> bool:
    """Noise grows and shrinks with the level, so beside a far clearer shift its change is no news."""
    clearer = change.strength > _LEVEL_OVER_NOISE * noise.strength
    return change.kind == "level" and clearer and (noise.lasts or not change.lasts)
