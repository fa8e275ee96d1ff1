"""The kinds of data with no anomalies, on which the false-alarm promise must hold."""

import numpy as np
from scipy.signal import lfilter


def _ticks(shape):
    return np.arange(shape[0])[:, None]


CONTINUOUS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "t4": lambda rng, shape: rng.standard_t(4, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "ar1": lambda rng, shape: lfilter([1], [1, -0.8], rng.normal(size=shape), axis=0),
    "walk": lambda rng, shape: rng.normal(size=shape).cumsum(axis=0),
    "ramp": lambda rng, shape: 0.05 * _ticks(shape) + rng.normal(size=shape),
    "wave": lambda rng, shape: 10 * np.sin(_ticks(shape) * 2 * np.pi / 288) + rng.normal(size=shape),
}
TIED = {
    "poisson": lambda rng, shape: rng.poisson(4, shape).astype(float),
    "binary": lambda rng, shape: (rng.random(shape) < 0.3).astype(float),
    "rare_binary": lambda rng, shape: (rng.random(shape) < 0.02).astype(float),
    "very_rare_binary": lambda rng, shape: (rng.random(shape) < 0.005).astype(float),
    "constant": lambda rng, shape: np.full(shape, 7.0),
}
CLEAN = CONTINUOUS | TIED
SKEWED = {
    "lognormal": CONTINUOUS["lognormal"],
    "mildly_lognormal": lambda rng, shape: rng.lognormal(0, 0.5, shape),
    "gamma": lambda rng, shape: rng.gamma(3, size=shape),
    "weibull": lambda rng, shape: rng.weibull(0.8, shape),
    "overdispersed_counts": lambda rng, shape: rng.negative_binomial(2, 0.2, shape).astype(float),
    "fading": lambda rng, shape: rng.lognormal(-0.02 * _ticks(shape), 0.5, shape),
}
