"""Monthly series drawn from exponential smoothing models."""

import numpy as np
import polars as pl

FORMS = [
    (error, trend, season)
    for error in "AM"
    for trend in ("N", "A", "Ad")
    for season in "NAM"
    if (error, season) != ("A", "M")
]


def ets_series(rng, length, form):
    error, trend, season = form
    alpha = rng.uniform(0.1, 0.7)
    beta, gamma = (trend != "N") * rng.uniform(0, 0.1) * alpha, (season != "N") * rng.uniform(0, 0.3) * (1 - alpha)
    level, slope, phi = 1000.0, (trend != "N") * rng.uniform(0, 5), 0.9 if trend == "Ad" else 1.0
    shape = 0.1 * np.sin(np.arange(12) * np.pi / 6 + rng.uniform(0, 6)) + rng.normal(0, 0.03, 12)
    seasonals = {"N": 0 * shape, "A": 1000 * shape, "M": 1 + shape}[season]
    values = np.empty(length)
    for t, noise in enumerate(rng.normal(size=length)):
        base, seasonal = level + phi * slope, seasonals[t % 12]
        mean = base * seasonal if season == "M" else base + seasonal
        miss = noise * (10 if error == "A" else 0.01 * mean)
        values[t] = mean + miss
        plain = miss / seasonal if season == "M" else miss
        level, slope = base + alpha * plain, phi * slope + beta * plain
        seasonals[t % 12] += gamma * (miss / base if season == "M" else miss)
    return values


def monthly(values):
    """A table of `shop`, `month` and `sales` from a row of values for each series."""
    count, length = np.shape(values)
    months = (np.datetime64("2000-01") + np.arange(length)).astype("M8[D]")
    return pl.DataFrame(
        {"shop": np.repeat(np.arange(count), length), "month": np.tile(months, count), "sales": np.ravel(values)},
        nan_to_null=True,
    ).with_columns(pl.format("s{}", "shop").alias("shop"))


def ets_values(seed, count, length):
    rng = np.random.default_rng(seed)
    return np.array([ets_series(rng, length, FORMS[at % len(FORMS)]) for at in range(count)])
