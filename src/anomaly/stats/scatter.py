"""Covariances that outliers cannot spoil, and that can always be inverted. Columns should have a spread near 1."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.scales import qn
from anomaly.stats.selection import median

# Thinner directions than this are taken for rounding.
LEAST_VARIANCE = 1e-10
# E min(Z^2, b^2) for a standard normal Z, where b is three times its upper quartile.
_CAP = 3 * 0.6744897501960817
_CAPPED_VARIANCE = (
    1 + (_CAP**2 - 1) * math.erfc(_CAP / math.sqrt(2)) - _CAP * math.sqrt(2 / math.pi) * math.exp(-(_CAP**2) / 2)
)
_STARTS, _MOST_STEPS, _SEARCHED_POINTS = 20, 50, 3000
_KEPT = 0.975


def spread(values: Floats) -> float:
    """Qn. Where ties make that 0, the standard deviation if all other values were a typical step from the median."""
    if scale := qn(values):
        return scale
    gaps = np.abs(values - np.median(values))
    steps = gaps[gaps > 0]
    return float(np.quantile(steps, 0.5, method="lower")) * math.sqrt(len(steps) / len(values)) if len(steps) else 0.0


def invertible(covariance: Floats) -> Floats:
    """`covariance` itself, or widened in the directions where it has next to no spread."""
    scales = np.sqrt(np.maximum(covariance.diagonal(), LEAST_VARIANCE))
    variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    if min(variances[0], covariance.diagonal().min()) >= LEAST_VARIANCE:
        return covariance
    root = scales[:, None] * axes * np.sqrt(np.maximum(variances, LEAST_VARIANCE))
    return np.asarray(root @ root.T + LEAST_VARIANCE * np.eye(len(scales)))


def sample_covariance(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return invertible(centred.T @ centred / max(len(points) - 1, 1))


def whitened(points: Floats, covariance: Floats) -> Floats:
    return np.asarray(points @ whitening(covariance).T)


def whitening(covariance: Floats) -> Floats:
    scales = np.sqrt(covariance.diagonal())
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance / np.outer(scales, scales))) / scales)


def ogk(points: Floats) -> Floats:
    """The orthogonalised Gnanadesikan-Kettenring estimate (Maronna and Zamar, 2002), not reweighted."""
    columns, back = np.ascontiguousarray(points.T), np.eye(points.shape[1])
    for _ in range(2):
        scales = _spreads(columns)
        columns = columns / scales[:, None]
        pairs = np.eye(len(columns))
        for i, j in zip(*np.tril_indices(len(columns), -1), strict=True):
            pairs[i, j] = (tau_squared(columns[i] + columns[j]) - tau_squared(columns[i] - columns[j])) / 4
        axes = np.linalg.eigh(pairs)[1]
        columns, back = axes.T @ columns, back * scales @ axes
    root = back * _spreads(columns)
    return invertible(root @ root.T)


def _spreads(columns: Floats) -> Floats:
    return np.maximum([spread(column) for column in columns], math.sqrt(LEAST_VARIANCE))


@kernel
def tau_squared(values: Floats) -> float:
    """The square of the tau scale (Yohai and Zamar, 1988)."""
    spare = values.copy()
    centre = median(spare)
    for index, value in enumerate(values):
        spare[index] = abs(value - centre)
    scale = median(spare)
    if scale == 0:
        return 0.0
    shift = weights = capped = 0.0
    for value in values:
        weight = max(0.0, 1 - ((value - centre) / (4.5 * scale)) ** 2) ** 2
        shift, weights = shift + weight * (value - centre), weights + weight
    for value in values:
        capped += min(((value - centre - shift / weights) / scale) ** 2, 9.0)
    return scale * scale * capped / len(values) / _CAPPED_VARIANCE


def mcd(points: Floats) -> Floats:
    """The reweighted minimum covariance determinant (Rousseeuw and Van Driessen, 1999) of nine tenths of the points.

    The corrections for few points are those of Pison et al. (2002) for two dimensions.
    """
    from scipy.special import chdtr, chdtri

    n, width = points.shape

    def consistent(kept: Floats, share: float, bias: float) -> Floats:
        return sample_covariance(kept) * float(share / chdtr(width + 2, chdtri(width, 1 - share)) / (1 - 0.8 * bias))

    half = (n + width + 1) // 2
    size = min(math.floor(2 * half - n + 1.8 * (n - half)), n)
    core = _tightest(points, size)
    raw = consistent(core, size / n, math.exp(0.4465378) / n**1.0669078)
    kept = points[_squared_distances(points, core, raw) < chdtri(width, 1 - _KEPT)]
    return consistent(kept, _KEPT, math.exp(0.7947355) / n**1.1008193)


def _tightest(points: Floats, size: int) -> Floats:
    """The `size` points whose covariance has the least determinant, as far as seeded starts can find them."""
    n, width = points.shape
    rng = np.random.default_rng(0)
    if n > _SEARCHED_POINTS:
        sample = points[rng.choice(n, _SEARCHED_POINTS, replace=False)]
        starts = [_tightest(sample, size * _SEARCHED_POINTS // n)]
    else:
        starts = [points[rng.permutation(n)[: width + 1]] for _ in range(_STARTS)]
        starts.append(points[np.argsort(np.abs(points).max(axis=1), kind="stable")[:size]])
    points = np.asfortranarray(points)  # NumPy is slow along rows of two or three
    return min((_concentrate(points, start, size) for start in starts), key=lambda found: found[0])[1]


def _concentrate(points: Floats, core: Floats, size: int) -> tuple[float, Floats]:
    """Move to the points nearest the core until that makes it no tighter. Returns its log determinant too."""
    volume, covariance = np.inf, sample_covariance(core)
    for _ in range(_MOST_STEPS):
        core = points.T.take(np.argpartition(_squared_distances(points, core, covariance), size - 1)[:size], axis=1).T
        covariance = sample_covariance(core)
        before, volume = volume, np.linalg.slogdet(covariance)[1]
        if volume > before - 1e-9:
            break
    return volume, core


def _squared_distances(points: Floats, core: Floats, covariance: Floats) -> Floats:
    offsets = whitening(covariance) @ (points - core.mean(axis=0)).T
    return np.asarray(np.einsum("ij,ij->j", offsets, offsets))
