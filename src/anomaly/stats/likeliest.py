"""The likeliest values for the holes of a row, given its others, under a normal distribution."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import sum_of
from anomaly.stats.lanes.runs import load_until
from anomaly.stats.lanes.vectors import filled, where

_SWEEPS = 12


@kernel
def fill_likeliest(columns: NDArray[np.floating], rows: Integers, centre: Floats, precision: Floats) -> None:
    """In place, for those `rows`. Each hole in turn moves to where nothing pulls on it."""
    gaps, places, pulls = np.empty(len(columns)), np.empty(len(columns), np.int64), np.empty(len(columns))
    for row in rows:
        count = 0
        for column in range(len(columns)):
            missing = math.isnan(columns[column, row])
            places[count], gaps[column] = column, 0.0 if missing else columns[column, row] - centre[column]
            count += missing
        for hole in range(count):
            pull, weights = filled(load_until(gaps, 0, 0), 0.0), precision[places[hole]]
            for at in range(0, len(gaps), LANES):
                products = load_until(gaps, at, len(gaps)) * load_until(weights, at, len(gaps))
                pull = where(products == products, pull + products, pull)
            pulls[hole] = sum_of(pull)
        for _ in range(min(count**2, _SWEEPS)):
            for hole in range(count):
                weights = precision[places[hole]]
                move = -pulls[hole] / weights[places[hole]]
                gaps[places[hole]] += move
                for other in range(count):
                    pulls[other] += weights[places[other]] * move
        for column in places[:count]:
            columns[column, row] = centre[column] + gaps[column]
