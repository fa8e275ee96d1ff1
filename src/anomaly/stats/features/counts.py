"""Features that count: zeros, crossings of the median and flat stretches."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import Batch, Records
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.selection import SLACK, nth_largest

_BINS = 10
# The mean of a centred series is 0 or rounding, and either way gives this.
_LARGEST_CV = 1e16


def measure_counts(batch: Batch) -> None:
    """Also gives the outlines their quartile ranges."""
    _count(batch.observed, batch.scaled, np.empty(batch.longest + SLACK), batch.outlines, batch.found)


@summed(1)
def _count_up_to(x: Span, limit: Lanes) -> Lanes:
    return (x <= limit).choose()


@largest(1)
def _minus_next(x: Span, value: Lanes) -> Lanes:
    return -(x > value).choose(x, np.inf)


@summed(2)
def _nonzero(x: Span) -> tuple[Lanes, Lanes]:
    kept = abs(x) > 0
    return kept.choose(), kept.choose(x)


@summed(1)
def _nonzero_squares(x: Span, mean: Lanes) -> Lanes:
    return (abs(x) > 0).choose((x - mean).squared())


@summed(1)
def _crossings(earlier: Span, later: Span, median: Lanes) -> Lanes:
    return ((earlier <= median) ^ (later <= median)).choose()


@summed(0)
def _write_bins(out: Span, x: Span, low: Lanes, step: Lanes) -> None:
    first, *others = ((x > low + border * step).choose() for border in range(1, _BINS))
    out.write(sum(others, first))


@kernel
def _count(observed: Floats, x: Floats, spare: Floats, outlines: Records, found: Records) -> None:
    for series in outlines:
        out, start, n, stop = found[series.row], series.start, series.n, series.start + series.n
        lower = median = upper = 0.0
        for quarter in range(1, 4):  # interpolated as by `numpy.quantile`
            place, share = (n - 1) * quarter >> 2, ((n - 1) * quarter & 3) / 4
            value = nth_largest(x[start:stop], n, n - place, spare)
            if share and _count_up_to(x, start, value, n) == place + 1:
                value -= (_minus_next(x, start, value, n) + value) * share
            lower, median, upper = median, upper, value
        series.quartile_range, out.n_crossing_points = upper - lower, _crossings(x, start, x, start + 1, median, n - 1)

        _write_bins(spare, 0, x, start, series.low, (series.high - series.low) / _BINS, n)
        flat = longest = 1
        for index in range(np.uint64(1), np.uint64(n)):
            flat = flat * (spare[index] == spare[index - np.uint64(1)]) + 1
            longest = max(longest, flat)
        out.longest_flat_spot = longest

        # A bridge between zeros need not be 0, so only what was observed counts.
        count, total = _nonzero(observed, start, n)
        if count > 1:
            mean = total / count
            ratio = _nonzero_squares(observed, start, mean, n) / (count - 1) / (mean * mean)
            out.nonzero_squared_cv = _LARGEST_CV if ratio > _LARGEST_CV else ratio
        others = zeros = runs = run = leading = 0
        for index in range(np.uint64(start), np.uint64(stop if count < n else start)):
            if observed[index] == 0:
                zeros, runs, run, leading = zeros + 1, runs + (run == 0), run + 1, leading + (others == 0)
            elif observed[index] == observed[index]:
                others, run = others + 1, 0
        out.zero_run_mean = zeros / max(runs, 1)
        out.zero_start_prop, out.zero_end_prop = leading / (zeros + count), run / (zeros + count)
