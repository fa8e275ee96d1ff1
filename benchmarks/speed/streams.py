"""The generated stream that the benchmarks of live models share."""

import numpy as np

START = 1_700_000_000


def points(count: int, first: int = 0, columns: int = 8) -> list[dict[str, float]]:
    """One point a minute, so that the five windows differ and the forests can share no trees."""
    rows = np.random.default_rng(first).normal(size=(count, columns)).round(4).tolist()
    names = [f"sensor_{column}" for column in range(columns)]
    return [{"timestamp": START + 60 * at, **dict(zip(names, row, strict=True))} for at, row in enumerate(rows, first)]
