"""What every method of `times` takes and gives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers


class Series(NamedTuple):
    """One value column of many series, end to end on a regular grid. Series i is `values[edges[i]:edges[i + 1]]`."""

    values: Floats
    """Finite and at most 1e150 in size, or NaN for a hole. A series may be short, empty or all holes."""
    edges: Integers
    periods: tuple[int, ...] = ()
    """The seasons, ascending. A series may be too short to span one twice."""

    def only(self, chosen: NDArray[np.bool_]) -> "tuple[Series, Integers]":
        """The `chosen` series, and the places of their values among all."""
        rows = np.flatnonzero(chosen.repeat(lengths := np.diff(self.edges)))
        return Series(self.values[rows], np.append(0, lengths[chosen].cumsum()), self.periods), rows


def end_to_end(edges: Integers, count: int) -> Integers:
    """The edges of `count` columns, laid one after another."""
    return edges if count == 1 else np.append(edges[:-1] + edges[-1] * np.arange(count)[:, None], edges[-1] * count)


class MethodOptions(NamedTuple):
    window: int | None = None
    robust: bool = False


class Adjusted(NamedTuple):
    """What `auto` leaves for the search for changes, aligned with `Series.values`."""

    values: Floats
    """As given, but for a counter its growth per step."""
    expected: Floats
    level: Floats
    """Without the seasons, and in logarithms or roots where those were fitted."""
    season: Floats
    """What was taken out of the `level`."""
    unit: Floats
    """How far a value moves when its `level` moves by 1."""
    outlying: NDArray[np.bool_]
    """The spikes and short bursts."""
    counted: NDArray[np.bool_]
    """The points of counters."""
    lift: Floats | None = None
    """What was added to the `values` before they were fitted."""


class Fit(NamedTuple):
    """Aligned with `Series.values`, and NaN where a point cannot be judged."""

    expected: Floats
    scale: Floats
    """The standard deviation that an ordinary value has about `expected`. 0 says that the data shows none."""
    deviation: Floats | None = None
    """For a method whose strangeness is not the distance from `expected`: its own, about 1 for an ordinary point."""
    adjusted: Adjusted | None = None
    far: NDArray[np.bool_] | None = None
    """The spells that were left out of the fit. They are flagged as changes, and are no sample of the noise."""
