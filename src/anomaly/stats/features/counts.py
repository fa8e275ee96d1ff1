"""Features that count: zeros, crossings of the median and flat stretches."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.features.batch import Batch, Columns

_NAMES = "zero_run_mean", "zero_start_prop", "zero_end_prop", "n_crossing_points", "longest_flat_spot"
_BINS = 10
# The mean of a centred series is 0 or rounding, and either way gives this.
_LARGEST_CV = 1e16


def count_features(batch: Batch, medians: Floats) -> Columns:
    layout, observed = batch.layout, batch.observed
    out = np.empty((len(_NAMES), layout.count))
    _count(observed, batch.scaled, layout.edges, layout.min(observed), medians, layout.max(observed), out)
    # A bridge between zeros need not be 0, so only what was observed counts.
    kept = np.abs(observed) > 0
    count = layout.sum(kept.astype(np.float64))
    mean = layout.sum(np.where(kept, observed, 0.0)) / count
    variance = layout.sum(np.square(np.where(kept, observed - layout.each(mean), 0.0))) / (count - 1)
    variance[count < 2] = np.nan
    return dict(zip(_NAMES, out, strict=True)) | {"nonzero_squared_cv": np.minimum(variance / mean**2, _LARGEST_CV)}


@kernel
def _count(
    observed: Floats, x: Floats, edges: Integers, lows: Floats, medians: Floats, highs: Floats, out: Floats
) -> None:
    for series in range(len(edges) - 1):
        low, median, step = lows[series], medians[series], (highs[series] - lows[series]) / _BINS
        seen = zeros = runs = run = leading = crossings = flat = longest = 0
        last_bin, was_under = -1, x[edges[series]] <= median
        for index in range(np.uint64(edges[series]), np.uint64(edges[series + 1])):
            if observed[index] == 0:
                seen, zeros, runs, run = seen + 1, zeros + 1, runs + (run == 0), run + 1
                leading += zeros == seen
            elif observed[index] == observed[index]:
                seen, run = seen + 1, 0
            under, this_bin = x[index] <= median, 0
            for border in range(1, _BINS):
                this_bin += x[index] > low + border * step
            crossings += under != was_under
            flat = flat * (this_bin == last_bin) + 1
            longest, last_bin, was_under = max(longest, flat), this_bin, under
        out[0, series], out[1, series], out[2, series] = zeros / max(runs, 1), leading / seen, run / seen
        out[3, series], out[4, series] = crossings, longest
