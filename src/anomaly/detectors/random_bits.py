"""A random generator (SplitMix64) for kernels. It uses integers alone, so every platform draws the same."""

import numpy as np

from anomaly.jit import inlined

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


@inlined
def next_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next state, and 64 random bits."""
    state += _STRIDE
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@inlined
def stream_start(seed: np.uint64, stream: int) -> np.uint64:
    """The first state of one of a seed's unrelated streams."""
    return next_bits(next_bits(seed)[1] + np.uint64(stream))[1]


@inlined
def as_fraction(bits: np.uint64) -> float:
    """Random bits as a number in [0, 1)."""
    return float(np.int64(bits >> np.uint64(11))) * (1.0 / (1 << 53))


@inlined
def as_index(bits: np.uint64, count: np.uint64) -> np.uint64:
    """Random bits as an integer in [0, count)."""
    return np.uint64(np.int64(as_fraction(bits) * np.int64(count)))
