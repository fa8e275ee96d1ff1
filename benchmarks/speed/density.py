"""Leave-one-out kernel densities in two dimensions, beside a plain sum in blocks of NumPy, and how they scale."""

import math
from functools import partial

import numpy as np
from timing import best_seconds

from anomaly.stats.bandwidths import RULES
from anomaly.stats.kernel_density import bandwidth, leave_one_out_surprisals
from anomaly.stats.scatter import whitened

FEW, MANY, BLOCK, CHECKED = 20_000, 200_000, 8, 300
CLOUDS = {
    "normal": lambda rng, n: rng.normal(size=(n, 2)),
    "t(2)": lambda rng, n: rng.standard_t(2, (n, 2)),
    "clustered": lambda rng, n: rng.normal(0, 100, (20, 2))[rng.integers(0, 20, n)] + rng.normal(size=(n, 2)),
}


def blocked_numpy(points: np.ndarray, width: float) -> np.ndarray:
    scaled = points / width
    halves = (scaled**2).sum(axis=1, keepdims=True) / 2
    left, right = np.hstack([scaled, -halves, np.ones_like(halves)]), np.hstack([scaled, np.ones_like(halves), -halves])
    right, terms, sums = np.ascontiguousarray(right.T), np.empty((BLOCK, len(points))), np.empty(len(points))
    for start in range(0, len(points), BLOCK):
        np.exp(np.matmul(left[start : start + BLOCK], right, out=terms), out=terms)
        terms[np.arange(BLOCK), start + np.arange(BLOCK)] = 0
        sums[start : start + BLOCK] = terms.sum(axis=1)
    return sums / ((len(points) - 1) * 2 * math.pi * width**2)


def worst_error(points: np.ndarray, covariance: np.ndarray) -> float:
    """Relative, of the density, at points of all ranks and at the most surprising, against a sum of every term."""
    found = leave_one_out_surprisals(points, covariance)
    ranked, (x, y) = found.argsort(), whitened(points, covariance).T.copy()
    constant = math.log(len(points) - 1) + np.linalg.slogdet(2 * math.pi * covariance)[1] / 2
    errors = []
    for index in (*ranked[:: len(points) // CHECKED], *ranked[-CHECKED:]):
        halves = ((x - x[index]) ** 2 + (y - y[index]) ** 2) / 2
        halves[index] = np.inf
        least = halves.min()
        errors.append(constant + least - math.log(np.exp(least - halves[halves < least + 700]).sum()) - found[index])
    return float(np.abs(np.expm1(errors)).max())


def main() -> None:
    normal, width = CLOUDS["normal"](np.random.default_rng(0), FEW), FEW ** (-1 / 6)
    ours, peer = best_seconds([partial(job, normal, width) for job in (leave_one_out_surprisals, blocked_numpy)])
    error = np.abs(np.exp(-leave_one_out_surprisals(normal, width)) / blocked_numpy(normal, width) - 1).max()
    print("Leave-one-out kernel density in 2-D. CPU milliseconds.")
    print(
        f"{FEW:,} normal points: ours {ours * 1e3:.1f}, NumPy {peer * 1e3:.0f}, {peer / ours:.0f}x, error {error:.0e}"
    )
    print(f"{'':<20}{f'{FEW:,} points':>36}{f'{MANY:,} points':>27}")
    print(f"{'data, rule':<20}{'rule':>9}{'sums':>9}{'error':>9}{'ratio':>9}{'rule':>9}{'sums':>9}{'error':>9}")
    for name, cloud in CLOUDS.items():
        for rule in RULES:
            line = f"{f'{name}, {rule}':<20}"
            for n in (FEW, MANY):
                points = cloud(np.random.default_rng(0), n)
                covariance = bandwidth(points, rule)
                choosing, summing = best_seconds(
                    [partial(bandwidth, points, rule), partial(leave_one_out_surprisals, points, covariance)]
                )
                line += f"{choosing * 1e3:>9.1f}{summing * 1e3:>9.1f}{worst_error(points, covariance):>9.0e}"
                line += f"{peer / summing:>8.0f}x" * (n == FEW)
            print(line)
