"""Where a series fell still, so that its older values would only mislead a forecast."""

import numpy as np

from anomaly.stats.arrays import Floats, Integers


def find_collapses(values: Floats, edges: Integers, window: int) -> tuple[Integers, Integers]:
    """Where each new history starts and stops. It opens with `window` values that span less than one usual move did.

    A history stops with its series, or once the next has opened. No later value changes where one starts.

    >>> y = np.r_[np.tile([1.0, 9.0], 10), np.full(10, 0.0)]
    >>> [places.tolist() for places in find_collapses(y, np.array([0, 30]), 4)]
    [[20], [30]]
    """
    places = np.flatnonzero(~np.isnan(values))
    bounds, still = places.searchsorted(edges), _still_ends(values[places], window)
    starts: list[int] = []
    stops: list[int] = []
    opened = 0
    for last, series in zip(still.tolist(), (bounds.searchsorted(still, "right") - 1).tolist(), strict=True):
        if last + 1 - 3 * window >= max(bounds[series], opened):
            if stops:
                stops[-1] = min(stops[-1], places[last] + 1)
            opened = last + 1 - window
            starts.append(places[opened])
            stops.append(edges[series + 1])
    return np.array(starts, np.int64), np.array(stops, np.int64)


def _still_ends(seen: Floats, window: int) -> Integers:
    """The last places of the windows that span less than the lower quartile of the moves in the two before.

    A series that often rests has a quartile of 0, so it never collapses.
    """
    from scipy.ndimage import maximum_filter1d, minimum_filter1d, rank_filter

    if (count := len(seen) - 3 * window + 1) < 1:
        return np.empty(0, np.int64)
    # The filters are centred, so these offsets line up the two stretches by the start of the first.
    spans = (maximum_filter1d(seen, window) - minimum_filter1d(seen, window))[2 * window + window // 2 :]
    usual = rank_filter(np.abs(np.diff(seen)), (window - 1) // 2, 2 * window - 1)[window - 1 :]
    return np.flatnonzero(spans[:count] < usual[:count]) + 3 * window - 1
