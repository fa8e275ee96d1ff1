"""The features of one series without holes, straight from their definitions."""

from itertools import groupby

import numpy as np
from scipy import linalg, optimize, special, stats

from anomaly.stats.stl import decompose


def var(x):
    return np.var(x, ddof=1)


def acf(x, lags):
    x = x - x.mean()
    return np.array([x[lag:] @ x[: max(len(x) - lag, 0)] for lag in range(lags + 1)]) / (x @ x)


def pacf(x, lags):
    r = acf(x, lags)
    return np.array([linalg.solve_toeplitz(r[:lag], r[1 : lag + 1])[-1] for lag in range(1, lags + 1)])


def long_run_variance(e):
    lags = int(4 * (len(e) / 100) ** 0.25)
    return (e @ e + 2 * sum((1 - j / (lags + 1)) * (e[j:] @ e[:-j]) for j in range(1, lags + 1))) / len(e)


def kpss(x):
    e = x - x.mean()
    return (e.cumsum() ** 2).sum() / len(x) ** 2 / long_run_variance(e)


def phillips_perron(x):
    fit, n = stats.linregress(x[:-1], x[1:]), len(x) - 1
    e = x[1:] - fit.intercept - fit.slope * x[:-1]
    v, g = e @ e / n, long_run_variance(e)
    return np.sqrt(v / g) * (fit.slope - 1) / fit.stderr - n * (g - v) / (2 * np.sqrt(g * n * x[1:].var()))


def strength(part, remainder):
    return np.clip(1 - var(remainder) / var(part + remainder), 0, 1)


def guerrero(x, width):
    blocks = x[len(x) % width :].reshape(-1, width)
    blocks = blocks[blocks.mean(axis=1) > 0]

    def unevenness(power):
        return stats.variation(blocks.std(axis=1, ddof=1) / blocks.mean(axis=1) ** (1 - power), ddof=1)

    return optimize.fminbound(unevenness, -0.9, 2, xtol=1e-6)


def shifts(x, width):
    windows = [slice(max(t + 1 - width, 0), t + 1) for t in range(len(x))]
    means = np.array([x[window].mean() for window in windows])
    variances = np.array([np.nan] + [var(x[window]) for window in windows[1:]])
    grid, step = np.linspace(x.min(), x.max(), 100, retstep=True)
    bandwidth = 0.9 * (min(var(x) ** 0.5, stats.iqr(x) / 1.34) or var(x) ** 0.5) * len(x) ** -0.2
    log_bumps = np.maximum(stats.norm.logpdf(grid, x[:, None], bandwidth), stats.norm.logpdf(38))
    logs = np.array([np.logaddexp.reduce(log_bumps[window]) - np.log(len(x[window])) for window in windows])
    sizes = {
        "level": np.abs(means[width:] - means[:-width]),
        "var": np.abs(variances[width:] - variances[:-width]),
        "kl": np.diff(step * (np.exp(logs[:-width]) * (logs[:-width] - logs[width:])).sum(axis=1)),
    }
    largest = {f"shift_{name}_max": np.nanmax(size) for name, size in sizes.items()}
    return largest | {f"shift_{name}_index": np.nanargmax(size) + 2 for name, size in sizes.items()}


def spectral_entropy(x):
    n, forward, backward = len(x), x - x.mean(), x - x.mean()
    fits = [(1.0, np.ones(1))]
    for _ in range(min(int(10 * np.log10(n)), n - 1)):
        forward, backward = forward[1:], backward[:-1]
        k = 2 * forward @ backward / (forward @ forward + backward @ backward)
        forward, backward = forward - k * backward, backward - k * forward
        polynomial = np.append(fits[-1][1], 0)
        fits.append((fits[-1][0] * (1 - k * k), polynomial - k * polynomial[::-1]))
    _, polynomial = min(fits, key=lambda fit: n * np.log(fit[0]) + 2 * len(fit[1]))
    power = np.abs(np.polyval(polynomial, np.exp(1j * np.linspace(0, np.pi, int(np.ceil(n / 2 + 1)))))) ** -2
    power = np.append(power, power[1:])
    return min(stats.entropy(0.999 * power / power.sum() + 0.001 / len(power), base=n), 1)


def hurst(x):
    """The first 100 values enter by their exact covariance, and the rest by the truncated filter."""
    n, head = len(x), min(len(x), 100)
    columns, lags = np.column_stack([x, np.ones(n)]), np.arange(1, 101)

    def deviance(d):
        first = special.gamma(1 - 2 * d) / special.gamma(1 - d) ** 2
        root = linalg.cholesky(linalg.toeplitz(np.append(first, (lags - 1 + d) / (lags - d)).cumprod()[:head]))
        filter_ = special.binom(d, np.arange(101)) * (-1.0) ** np.arange(101)
        errors = np.column_stack([np.convolve(column, filter_)[:n] for column in columns.T])
        errors[:head] = linalg.solve_triangular(root, columns[:head], trans="T")
        t = np.arange(101, n)[:, None]
        errors[101:] += 100 * filter_[-1] * (1 - (100 / (t + 1)) ** d) / d * columns[: len(t)].cumsum(0) / (t - 100)
        squares = np.linalg.lstsq(errors[:, 1:], errors[:, 0], rcond=None)[1][0]
        return n * np.log(squares) + 2 * np.log(root.diagonal()).sum()

    return 0.5 + optimize.fminbound(deviance, 0, 0.5, xtol=1e-5)


def arch(x):
    rows = np.lib.stride_tricks.sliding_window_view((x - x.mean()) ** 2, min(12, (len(x) - 2) // 2) + 1)
    rows = rows - rows.mean(axis=0)
    return 1 - np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=None)[1][0] / (rows[:, -1] ** 2).sum()


def plain_features(x, period):
    n, width = len(x), period or min(10, len(x) // 2)
    trend, season, remainder, _ = decompose(x, [period] if period else [])
    basis, triangle = np.linalg.qr(np.vander(np.arange(n) - n / 2, 3, increasing=True))
    _, linearity, curvature = trend @ basis * np.sign(triangle.diagonal())
    tiles = np.split(stats.zscore(x, ddof=1), range(width, n, width))
    runs = [(zero, len(list(run))) for zero, run in groupby(x == 0)]
    bins = np.digitize(x, np.linspace(x.min(), x.max(), 11)[1:-1], right=True)
    box_pierce, rows = n * acf(x, 1)[1] ** 2, n - 1
    critical = np.array([[3.4335, 5.999, 29.25], [2.8621, 2.738, 8.36], [2.5671, 1.438, 4.48]])
    found = shifts(x, width) | {
        "trend_strength": strength(trend, remainder),
        "spikiness": var(((n - 1) * var(remainder) - (remainder - remainder.mean()) ** 2) / (n - 2)),
        "linearity": linearity,
        "curvature": curvature,
        "pacf5": (pacf(x, 5) ** 2).sum(),
        "zero_run_mean": np.mean([length for zero, length in runs if zero] or 0),
        "nonzero_squared_cv": stats.variation(x[x != 0], ddof=1) ** 2,
        "zero_start_prop": runs[0][0] * runs[0][1] / n,
        "zero_end_prop": runs[-1][0] * runs[-1][1] / n,
        "lambda_guerrero": guerrero(x, period or 2),
        "kpss_stat": kpss(x),
        "kpss_pvalue": np.interp(kpss(x), [0.347, 0.463, 0.574, 0.739], [0.1, 0.05, 0.025, 0.01]),
        "pp_stat": phillips_perron(x),
        "pp_pvalue": np.interp(phillips_perron(x), -critical @ [1, 1 / rows, 1 / rows**2], [0.01, 0.05, 0.1]),
        "ndiffs": 2 if kpss(np.diff(x)) > 0.463 else int(kpss(x) > 0.463),
        "bp_stat": box_pierce,
        "bp_pvalue": stats.chi2.sf(box_pierce, 1),
        "lb_stat": box_pierce * (n + 2) / rows,
        "lb_pvalue": stats.chi2.sf(box_pierce * (n + 2) / rows, 1),
        "var_tiled_var": var([var(tile) for tile in tiles if len(tile) == width]),
        "var_tiled_mean": var([tile.mean() for tile in tiles]),
        "spectral_entropy": spectral_entropy(x),
        "n_crossing_points": np.diff(x <= np.median(x)).sum(),
        "longest_flat_spot": max(len(list(run)) for _, run in groupby(bins)),
        "coef_hurst": hurst(x),
        "stat_arch_lm": arch(x),
    }
    for prefix, values in {"": x, "stl_e_": remainder, "diff1_": np.diff(x), "diff2_": np.diff(x, 2)}.items():
        found |= {f"{prefix}acf1": acf(values, 1)[1], f"{prefix}acf10": (acf(values, 10)[1:] ** 2).sum()}
        if "diff" in prefix:
            found[f"{prefix}pacf5"] = (pacf(values, max(period or 0, 5)) ** 2).sum()
    if period:
        again = decompose(x[period:] - x[:-period], [period])
        found |= {
            "seasonal_strength_year": strength(season, remainder),
            "seasonal_peak_year": (season.argmax() + 1) % period,
            "seasonal_trough_year": (season.argmin() + 1) % period,
            "season_acf1": acf(x, period)[-1],
            "season_pacf": pacf(x, period)[-1],
            "nsdiffs": 2 if strength(again.season, again.remainder) >= 0.64 else strength(season, remainder) >= 0.64,
        }
    return found
