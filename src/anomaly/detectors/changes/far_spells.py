"""Several spells far from the level about them, such as the outages of a bad month.

As shifts they would vouch for each other, and as windows they are each other's match.
"""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.offsets import BLOCK, USUAL_SHARE, with_far_runs
from anomaly.detectors.changes.usual_spells import comes_each_cycle, keep_a_beat
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of, quantile_of
from anomaly.stats.runs import run_bounds

FEWEST = 2
_LARGEST_SHARE, _ROWS_PER_SPELL, _ALWAYS_FEW = 0.08, 200, 5
_OUT, _FAR, _FAR_NEARBY = 2.5, 6.0, 4.0  # in usual offsets, of which each is about 1.3 deviations
_PER_MOVE = 1.1  # in plain noise the usual offset is 1.34 median moves
_VALLEY = 2.0  # the ratio of its sides
_LONGEST_LULL, _BESIDE = 3, 24
_RIM, _ABRUPT = 0.2, 0.5  # of a spell's size
_LEAP, _FEWEST_STEPS = 2.0, 20  # the first is in usual steps
_ABOUT, _MOSTLY_UNFORESEEN = 2000, 0.6  # rows; of the spells
_STRENGTH, _WIDTH = 2.0, 8
_ABSURD = 1e100  # in usual offsets; more could overflow


def far_spells(values: Floats, level: Floats, edges: Integers, cycles: tuple[int, ...]) -> Iterator[list[Change]]:
    """For each series and each way. The `level` has no seasons, and NaN at holes."""
    for series, offsets, usual in with_far_runs(level, edges, _FAR):
        own = slice(edges[series], edges[series + 1])
        slots = np.flatnonzero(~np.isnan(level[own]))
        steps, levels = np.abs(np.diff(known := values[own][slots])), level[own][slots]
        tied = 2 * np.count_nonzero(steps) < len(steps)
        units = _tied_units(usual, known, levels) if tied else (_unit(usual, levels),) * 2
        for way, unit in zip((1, -1), units, strict=True):
            spells = _apart(_in_units(offsets, way * unit), _in_units(levels, way * unit)) if unit else []
            if len(spells) >= FEWEST and not keep_a_beat(spells):
                leap = _LEAP * quantile_of(steps, USUAL_SHARE)
                if len(news := _news([one.placed(slots) for one in spells], way * values[own], leap, cycles)) >= FEWEST:
                    yield [one.moved(int(edges[series])) for one in news]


def _unit(usual: float, level: Floats) -> float:
    """On a trend most values lie between the levels before and after, so their offsets understate the noise."""
    return max(usual, _PER_MOVE * median_of(np.abs(level[_WIDTH:] - level[:-_WIDTH])))


def _tied_units(usual: float, values: Floats, level: Floats) -> tuple[float, float]:
    """For rises and for falls. Small counts and coarse gauges go by their usual step away from rest.

    A flat line has no noise to go by. Only a fall by half is far there: a pump is meant to rise from rest.
    """
    rest = median_of(values)
    steps = np.abs(np.diff(level))[(values[:-1] == rest) & (values[1:] != rest)]
    unit = max(usual, quantile_of(steps, USUAL_SHARE)) if len(steps) >= _FEWEST_STEPS else 0.0
    return unit, max(usual, rest / 2 / _FAR) if values.min() >= 0 and rest > 0 else unit


def _in_units(values: Floats, unit: float) -> Floats:
    most = _ABSURD * abs(unit)
    return np.asarray(values.clip(-most, most) / unit)


def _apart(heights: Floats, levels: Floats) -> list[Change]:
    """The spells above the lowest valley in their sizes, if they are few and hold most of what lies that far out."""
    held = np.zeros(len(heights))  # for three rows on end, so that a spike has no size
    np.minimum(np.minimum(heights[:-2], heights[1:-1]), heights[2:], out=held[2:])
    if held.max() <= _FAR:
        return []
    runs = _across_lulls(run_bounds(heights > _OUT))
    sizes, lengths, n = np.maximum.reduceat(held, runs[:, 0]), np.diff(runs).ravel(), len(heights)
    steps = np.sort(np.append(sizes[sizes > _OUT], _OUT))
    for least in steps[1:][steps[1:] > _VALLEY * steps[:-1]].tolist():
        chosen = (sizes >= least) & (runs[:, 0] > 0)
        count, rows = chosen.sum(), lengths[chosen].sum()
        few = count <= max(n // _ROWS_PER_SPELL, _ALWAYS_FEW) and rows <= _LARGEST_SHARE * n
        if few and median_of(sizes[chosen]) > _FAR and np.count_nonzero(heights >= least) <= 2 * rows:
            return list(_spells(heights, levels, runs[chosen].tolist(), sizes[chosen].tolist()))
    return []


def _across_lulls(runs: Integers) -> Integers:
    kept = np.ones(runs.shape, np.bool_)
    kept[1:, 0] = kept[:-1, 1] = runs[1:, 0] - runs[:-1, 1] > _LONGEST_LULL
    return runs[kept].reshape(-1, 2)


def _spells(heights: Floats, levels: Floats, runs: list[list[int]], sizes: list[float]) -> Iterator[Change]:
    """Those that are far for their own surroundings too, as one swing of a rough stretch is not. Trimmed of noise."""
    others = np.abs(heights)
    for start, stop in runs:
        others[start:stop] = 0.0
    for (start, stop), size in zip(runs, sizes, strict=True):
        sides = [_FAR_NEARBY * side >= size for side in (others[:start][::-1][:BLOCK], others[stop : stop + BLOCK])]
        if np.concatenate(sides).mean() <= 1 - USUAL_SHARE and all(side[:_BESIDE].sum() < _WIDTH for side in sides):
            first, last = (start + np.flatnonzero(heights[start:stop] > min(_RIM * size, _FAR))[[0, -1]]).tolist()
            rise = levels[first : first + _WIDTH].max() - median_of(levels[max(first - _WIDTH, 0) : first])
            if rise > max(_ABRUPT * size, _VALLEY * _OUT):  # a random walk strays as far, but slowly
                yield Change(first, last + 1, "level", _STRENGTH * size / _FAR, min(last + 1 - first, _WIDTH))


def _news(spells: list[Change], heights: Floats, leap: float, cycles: tuple[int, ...]) -> list[Change]:
    """Without the runs of a job. A few spells may meet at one time of day by chance."""
    halfway = {one: line for one in spells if not np.isnan(line := _halfway_up(one, heights, leap))}
    unforeseen = [one for one, line in halfway.items() if not comes_each_cycle(heights, one, line, cycles)]
    return list(halfway) if len(unforeseen) > _MOSTLY_UNFORESEEN * len(halfway) else unforeseen


def _halfway_up(spell: Change, heights: Floats, leap: float) -> float:
    """NaN unless the values themselves leap, and not to where they mostly rest. A season's echo of spells does not."""
    start = median_of(heights[max(spell.start - _WIDTH, 0) : spell.start])
    top = float(np.fmax.reduce(heights[spell.start : spell.start + spell.width]))
    about = heights[max(spell.start - _ABOUT, 0) : spell.stop + _ABOUT]
    resting = 2 * np.count_nonzero(np.abs(about - top) <= leap) > len(about)
    return (start + top) / 2 if top - start > leap and not resting else np.nan
