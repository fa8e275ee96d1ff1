"""The rules that choose the covariance of a Gaussian kernel."""

from collections.abc import Callable

import numpy as np

from anomaly.errors import SettingError
from anomaly.stats.arrays import Floats
from anomaly.stats.density.spanning_tree import edge_lengths
from anomaly.stats.scatter import LEAST_VARIANCE, mcd, ogk, sample_covariance, spread, whitened

# Between them these keep every square finite.
_SCALES, _FARTHEST = (1e-120, 1e120), 1e20
# With more axes a search prunes little, so a sample's spanning tree is shrunk to the spacing of all the points.
_MOST_TREE_AXES, _SAMPLED = 6, 10_000


def normal_factor(n: int, width: int) -> float:
    """The share of its covariance that best smooths a normal sample."""
    return float((4 / (n * (width + 2))) ** (2 / (width + 4)))


def long_edge(points: Floats, covariance: Floats) -> float:
    """The length, in units of `covariance`, that 98% of the edges of the minimum spanning tree keep within."""
    n, width = points.shape
    if width > _MOST_TREE_AXES and n > _SAMPLED:
        sample = points[np.random.default_rng(0).choice(n, _SAMPLED, replace=False)]
        return float(long_edge(sample, covariance) * (_SAMPLED / n) ** (1 / width))
    return float(np.quantile(edge_lengths(whitened(points, covariance)), 0.98, method="median_unbiased"))


def _normal(points: Floats) -> Floats:
    return normal_factor(*points.shape) * sample_covariance(points)


def _robust(points: Floats) -> Floats:
    return normal_factor(*points.shape) * ogk(points)


def _lookout(points: Floats) -> Floats:
    """After Kandanaarachchi and Hyndman (2022). Where ties leave it no width, the robust rule stands in."""
    shape = ogk(points)
    units = mcd(points) if points.shape[1] > 1 else shape
    length = long_edge(points, units if units.diagonal().min() >= 1000 * LEAST_VARIANCE else shape)
    return (length if length > LEAST_VARIANCE else normal_factor(*points.shape)) * shape


RULES: dict[str, Callable[[Floats], Floats]] = {"lookout": _lookout, "robust": _robust, "normal": _normal}


def by_rule(points: Floats, rule: str) -> Floats:
    """For two or more finite points. A constant column gets a variance of 1, and leaves the others' as they were."""
    if not isinstance(rule, str) or rule not in RULES:
        raise SettingError(f"bandwidth must be one of {', '.join(RULES)}, not {rule!r}")
    found = np.eye(points.shape[1])
    varying = np.flatnonzero([(column != column[0]).any() for column in points.T])
    if len(varying):
        quarters = points[:, varying] / 4  # so that no difference overflows
        scales = np.clip([spread(column) for column in quarters.T], *_SCALES)
        gaps = np.clip(quarters - np.median(quarters, axis=0), -_FARTHEST * scales, _FARTHEST * scales)
        found[np.ix_(varying, varying)] = RULES[rule](gaps / scales) * np.outer(4 * scales, 4 * scales)
    return found
