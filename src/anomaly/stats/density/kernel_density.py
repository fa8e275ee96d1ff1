"""A Gaussian kernel density, and the surprisal of each of its points among the others."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.density.bandwidths import by_rule
from anomaly.stats.density.gauss_sums import log_sums
from anomaly.stats.observations import as_floats, as_rows, column_labels, column_positions
from anomaly.stats.scatter import whitened

_FARTHEST = 1e100


class KernelDensity:
    """The mean of one normal density around each point. Surprisals are within 1e-7 of the plain sum.

    With up to three columns the time is about linear in the number of points; with more it nears their square.

    Args:
        points: Values, or a table with one row per point. Rows with NaN are left out. Frames are matched by name.
        bandwidth: "robust", "normal" or "lookout"; or the kernel's standard deviation, one for all columns or one
            for each; or its covariance matrix, which the attribute `bandwidth` always is.

    >>> density = KernelDensity([0, 1, 2, 10], bandwidth=1)
    >>> density.surprisals().round(1).tolist()  # each point among the other three
    [2.3, 1.8, 2.3, 34.0]
    >>> density.surprisals([1.5, 9]).round(1).tolist()
    [1.6, 2.8]
    """

    def __init__(self, points: ArrayLike, bandwidth: str | ArrayLike = "robust") -> None:
        table = as_floats(points, "points")
        table = table[:, None] if table.ndim == 1 else table
        if table.ndim != 2 or not table.shape[1]:
            raise InputError(f"points must be values, or a table with one row per point, not of shape {table.shape}")
        if np.isinf(table).any():
            raise InputError(f"points must be finite, but row {np.isinf(table).any(axis=1).argmax()} is not")
        self._names = list(map(str, column_labels(points)))
        self._complete = np.asarray(~np.isnan(table).any(axis=1))
        self.points: Floats = table[self._complete]
        self.dim: int = table.shape[1]
        if len(self.points) < 2:
            raise InputError(f"a kernel density needs 2 points or more without NaN, not {len(self.points)}")
        self.bandwidth: Floats = (
            by_rule(self.points, bandwidth) if isinstance(bandwidth, str) else _as_covariance(bandwidth, self.dim)
        )
        self._centre = np.quantile(self.points, 0.5, axis=0, method="lower")
        self._scales = np.sqrt(self.bandwidth.diagonal())
        self._correlation = self.bandwidth / np.outer(self._scales, self._scales)
        self._log_peak = -np.log(self._scales).sum() - np.linalg.slogdet(2 * math.pi * self._correlation)[1] / 2

    def __repr__(self) -> str:
        return f"KernelDensity({len(self.points):,} points, dim={self.dim})"

    def surprisals(self, y: ArrayLike | None = None) -> Floats:
        """Minus the log density of each row of `y`, by default the points that were given.

        A row that equals one of those points is judged without it, since no point should vouch for itself.
        """
        if y is not None:
            return self._at(y, leave_out=True)
        found = np.full(len(self._complete), np.nan)
        found[self._complete] = self._left_out
        return found

    def logpdf(self, y: ArrayLike) -> Floats:
        """The log density, with no point left out."""
        return -self._at(y, leave_out=False)

    def pdf(self, y: ArrayLike) -> Floats:
        """The density, with no point left out."""
        return np.exp(self.logpdf(y))

    @cached_property
    def _left_out(self) -> Floats:
        return np.asarray(math.log(len(self.points) - 1) - self._log_peak - log_sums(self._whitened(self.points)))

    def _at(self, y: ArrayLike, leave_out: bool) -> Floats:
        values, given = as_floats(y, "y"), list(map(str, column_labels(y)))
        if self._names and given and given != self._names:
            values = values[:, column_positions(self._names, given)]
        rows = as_rows(values, self.dim)
        found = np.where(np.isnan(rows).any(axis=-1), np.nan, np.inf)
        finite = np.isfinite(rows).all(axis=-1)
        rows = rows[finite]
        twins = _places(rows, self.points) if leave_out else np.full(len(rows), -1)
        known, new = np.empty(len(rows)), twins < 0
        if new.any():
            logs = log_sums(self._whitened(self.points), self._whitened(rows[new]))
            known[new] = math.log(len(self.points)) - self._log_peak - logs
        if not new.all():
            known[~new] = self._left_out[twins[~new]]
        found[finite] = known
        return found

    def _whitened(self, rows: Floats) -> Floats:
        """Past _FARTHEST, distances grow only by their logarithm, which keeps their order and finite squares."""
        halves, scales = rows / 2 - self._centre / 2, np.broadcast_to(self._scales / 2, rows.shape)
        with np.errstate(over="ignore"):
            offsets = halves / scales
        far = np.abs(offsets) > _FARTHEST
        beyond = np.log(np.abs(halves[far])) - np.log(scales[far] * _FARTHEST)
        offsets[far] = np.copysign(_FARTHEST * (1 + beyond), halves[far])
        return whitened(offsets, self._correlation)


def _as_covariance(given: ArrayLike, width: int) -> Floats:
    try:
        matrix = np.array(given, float)
        with np.errstate(all="ignore"):
            if matrix.ndim < 2:
                matrix = np.diag(np.broadcast_to(matrix * np.abs(matrix), width))
            correlation = matrix / np.outer(np.sqrt(matrix.diagonal()), np.sqrt(matrix.diagonal()))
        if matrix.shape == (width, width) and np.allclose(correlation, correlation.T):
            np.linalg.cholesky(correlation)
            return matrix
    except (TypeError, ValueError, OverflowError):
        pass
    raise SettingError(
        f"bandwidth must be a rule, positive standard deviations, or a positive definite {width} x {width} matrix"
    )


def _places(rows: Floats, points: Floats) -> Integers:
    """For each row, the place of an equal one among `points`, or -1."""
    if np.array_equal(rows, points):
        return np.arange(len(rows))
    both = np.ascontiguousarray(np.vstack([points, rows]) + 0.0)  # the sum makes -0.0 the same bytes as 0.0
    _, firsts, kinds = np.unique(both.view(f"V{both[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    places = firsts[kinds[len(points) :]]
    return np.where(places < len(points), places, -1)
