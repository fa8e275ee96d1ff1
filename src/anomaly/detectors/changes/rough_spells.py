"""Many spells of far more noise than all the rest. As changes of variance they would vouch for each other."""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.far_spells import FEWEST, far_spells
from anomaly.detectors.hampel import rolling_median
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of
from anomaly.stats.runs import run_bounds

_MANY, _REACH, _ROUGH = 5, 8, 4.0  # spells; rows; in usual steps
_LARGE, _LARGE_IN_BLOCK = 3.0, 5  # in mean steps
_STRENGTH = 2.0


def rough_spells(
    sizes: Floats, unfitted: np.ndarray, lengths: Integers, baselines: Integers, cycles: tuple[int, ...]
) -> Iterator[tuple[int, Change]]:
    """Of each padded row, from the `sizes` of its steps. Not if its baseline has such spells."""
    for series in _with_rough_blocks(sizes, lengths).tolist():
        own = np.where(unfitted[series], np.nan, np.append(np.nan, sizes[series]))[: lengths[series]]
        edges = np.array([0, len(own)])
        roughness = rolling_median(own, edges, _REACH, sloped=False, with_mad=False)[0]
        least = _ROUGH * median_of(roughness)
        for found in far_spells(roughness, roughness, edges, cycles) if least > 0 else ():
            spells = [one for one in found if median_of(roughness[one.start : one.stop]) > least]
            if len(spells) >= _MANY and spells[FEWEST - 1].start >= baselines[series]:
                for start, stop in run_bounds(roughness > least).tolist():  # also those that build up too slowly
                    if stop - start > _REACH:
                        yield series, Change(start, stop, "noisier", _STRENGTH, _REACH)


def _with_rough_blocks(sizes: Floats, lengths: Integers) -> Integers:
    """Spares most series the search."""
    large = sizes > (_LARGE * sizes.sum(axis=1) / lengths)[:, None]
    counts = np.add.reduceat(large, np.arange(0, large.shape[1], 2 * _REACH), axis=1, dtype=np.uint8)
    return np.flatnonzero((counts >= _LARGE_IN_BLOCK).sum(axis=1) >= _MANY)
