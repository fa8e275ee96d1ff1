"""Covariances that outliers cannot spoil, and that can always be inverted. Columns should have a spread near 1."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.chi_squared import share_above, value_under
from anomaly.stats.concentration import move_to_nearest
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
    """`covariance` itself, or widened in the directions where it has next to no spread. It may be a stack."""
    diagonal = covariance.diagonal(0, -2, -1)
    scales = np.sqrt(np.maximum(diagonal, LEAST_VARIANCE))[..., None]
    variances, axes = np.linalg.eigh(covariance / (scales * scales.swapaxes(-2, -1)))
    thin = np.minimum(variances, diagonal).min(axis=-1) < LEAST_VARIANCE
    if not thin.any():
        return covariance
    root = scales * axes * np.sqrt(np.maximum(variances, LEAST_VARIANCE))[..., None, :]
    widened = root @ root.swapaxes(-2, -1) + LEAST_VARIANCE * np.eye(covariance.shape[-1])
    return np.where(thin[..., None, None], widened, covariance)


def sample_covariance(points: Floats) -> Floats:
    return _moments(points.T)[1]


def _moments(columns: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of [..., axis, point]."""
    mean = columns.mean(axis=-1, keepdims=True)
    centred = columns - mean
    return mean, invertible(centred @ centred.swapaxes(-2, -1) / max(columns.shape[-1] - 1, 1))


def whitened(points: Floats, covariance: Floats) -> Floats:
    return np.asarray(points @ whitening(covariance).T)


def whitening(covariance: Floats) -> Floats:
    scales = np.sqrt(covariance.diagonal(0, -2, -1))[..., None, :]
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance / (scales * scales.swapaxes(-2, -1)))) / scales)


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
    n, width = points.shape

    def consistent(covariance: Floats, share: float, bias: float) -> Floats:
        within = 1 - share_above(width + 2, value_under(width, 1 - share))
        return covariance * (share / within / (1 - 0.8 * bias))

    half, columns = (n + width + 1) // 2, np.ascontiguousarray(points.T)  # NumPy is slow along rows of two or three
    size = min(math.floor(2 * half - n + 1.8 * (n - half)), n)
    mean, covariance = _tightest(columns, size)
    raw = consistent(covariance, size / n, math.exp(0.4465378) / n**1.0669078)
    kept = columns.compress(_squared_distances(columns, mean, raw) < value_under(width, 1 - _KEPT), axis=1)
    return consistent(_moments(kept)[1], _KEPT, math.exp(0.7947355) / n**1.1008193)


def _tightest(columns: Floats, size: int) -> tuple[Floats, Floats]:
    """The moments of the `size` points whose covariance has the least determinant, as far as seeded starts can tell."""
    width, n = columns.shape
    rng = np.random.default_rng(0)
    if n > _SEARCHED_POINTS:
        sample = columns.take(rng.choice(n, _SEARCHED_POINTS, replace=False), axis=1)
        means, covariances = (each[None] for each in _tightest(sample, size * _SEARCHED_POINTS // n))
    else:
        drawn = columns.take([rng.permutation(n)[: width + 1] for _ in range(_STARTS)], axis=1).swapaxes(0, 1)
        central = columns.take(np.argsort(np.abs(columns).max(axis=0), kind="stable")[None, :size], axis=1)
        means, covariances = map(np.concatenate, zip(_moments(drawn), _moments(central.swapaxes(0, 1)), strict=True))
    # Each start moves to the points nearest it, until that makes it no tighter.
    volumes, moving = np.full(len(means), np.inf), np.arange(len(means))
    for _ in range(_MOST_STEPS):
        moved = means[moving], covariances[moving]
        move_to_nearest(columns, size, whitening(moved[1]), *moved)
        means[moving], covariances[moving] = moved[0], invertible(moved[1])
        before, volumes[moving] = volumes[moving], np.linalg.slogdet(covariances[moving])[1]
        moving = moving[volumes[moving] <= before - 1e-9]
        if not len(moving):
            break
    best = volumes.argmin()
    return means[best], covariances[best]


def _squared_distances(columns: Floats, mean: Floats, covariance: Floats) -> Floats:
    return np.asarray(np.square(whitening(covariance) @ (columns - mean)).sum(axis=0))
