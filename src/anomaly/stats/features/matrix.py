"""All the features of many series, a chunk at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.batches import batches
from anomaly.stats.features.batch import Records, prepared
from anomaly.stats.features.correlation import measure_correlations
from anomaly.stats.features.counts import measure_counts
from anomaly.stats.features.decomposition import measure_decomposition
from anomaly.stats.features.memory import measure_memory
from anomaly.stats.features.names import FEATURE_NAMES, UNIT_POWERS
from anomaly.stats.features.shifts import measure_shifts
from anomaly.stats.features.spectrum import measure_spectrum
from anomaly.stats.features.tiles import measure_tiles
from anomaly.stats.features.volatility import measure_volatility
from anomaly.stats.observations import as_floats
from anomaly.stats.settings import exactly, whole
from anomaly.threads import in_threads

_CHUNK_VALUES = 2**16
_LARGEST = np.finfo(np.float64).max
_POWERS = np.array([UNIT_POWERS.get(name, 0) for name in FEATURE_NAMES])
_PERIOD = whole(1, 2**31 - 1) | exactly(None)
_THREADS = whole(1) | exactly(None)


def features(y: ArrayLike, period: int | None = None, *, threads: int | None = None) -> dict[str, Any]:
    """48 numbers that describe a series of evenly spaced values, by name.

    One series gives a float for each name. A 2-D array or a data frame holds **one series in each column**, as
    for `series`, and gives for each name an array with a value per column.

    `period` is the number of steps in a season; without it the six seasonal features are NaN, as is any other
    that a series does not define. NaN or None in `y` is a hole: dropped at the ends, and bridged inside.

    >>> found = features([0, 0, 3, 5, 4, 6, 5, 8, 7, 9])
    >>> found["zero_start_prop"], round(found["acf1"], 2), found["season_acf1"]
    (0.2, 0.56, nan)
    >>> features([[0, 0], [0, 1], [3, 4], [5, 2]])["zero_start_prop"].tolist()
    [0.5, 0.25]
    """
    values = _as_numbers(y)
    edges = np.array([0, len(values)]) if values.ndim == 1 else np.arange(values.shape[1] + 1) * len(values)
    matrix = feature_matrix(values.ravel("F"), edges, period, threads=threads)
    return dict(zip(FEATURE_NAMES, matrix[0].tolist() if values.ndim == 1 else matrix.T, strict=True))


def _as_numbers(y: Any) -> Floats:
    values = as_floats(y, "y")
    if values.ndim not in (1, 2):
        raise InputError(f"y must be one series, or a 2-D array with a series in each column; got shape {values.shape}")
    if np.count_nonzero(np.isinf(values)):
        raise InputError(f"y must be finite or NaN; y{np.argwhere(np.isinf(values))[0].tolist()} is infinite")
    return values


def feature_matrix(values: Floats, edges: Integers, period: int | None, *, threads: int | None = None) -> Floats:
    """A row for each series `values[edges[i]:edges[i + 1]]`, in the order of `FEATURE_NAMES`.

    No value may be infinite. A feature is NaN where undefined, and the largest float where too large for one.
    A period of 1 is no period.
    """
    _PERIOD.check("period", period)
    _THREADS.check("threads", threads)
    steps = int(period) if period and period > 1 else 0
    matrix, chunks, done = np.empty((len(edges) - 1, len(FEATURE_NAMES))), [], 0
    for inside in batches(edges, _CHUNK_VALUES):
        chunks.append((inside, matrix[done : done + len(inside) - 1]))
        done += len(inside) - 1

    def measure(chunk: tuple[Integers, Floats]) -> None:
        inside, rows = chunk
        rows.fill(np.nan)
        batch = prepared(values, inside, steps, rows)
        measure_counts(batch)
        measure_shifts(batch)
        measure_tiles(batch)
        measure_correlations(batch)
        measure_decomposition(batch)
        measure_spectrum(batch)
        measure_memory(batch)
        measure_volatility(batch)
        _restore_units(batch.outlines, _POWERS, rows)

    in_threads(measure, chunks, threads=threads)
    return matrix


@kernel
def _restore_units(outlines: Records, powers: Integers, matrix: Floats) -> None:
    for series in outlines:
        for column in range(len(powers)):
            value = matrix[series.row, column]
            if powers[column]:
                value = math.ldexp(value, powers[column] * series.exponent)
            matrix[series.row, column] = math.copysign(_LARGEST, value) if math.isinf(value) else value
