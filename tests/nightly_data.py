"""Five-minute data with a daily wave and a nightly job, for `watch`."""

import numpy as np

DAY = 288
# How far its start wavers, in rows; how much its size and length vary; whether it is an outage.
JOBS = {"wavering": (4, 0.0, False), "varying": (0, 0.2, False), "both": (4, 0.2, False), "outage": (4, 0.2, True)}
FAULTS = ("large", "long", "late", "missed", "spike")


def nightly(rng, days, job, fault=None):
    """The values, and the rows of the `fault`, which comes on the last day. The noise has a deviation of 2."""
    jitter, spread, outage = job
    values, rows = rng.normal(100 + 20 * np.sin(np.arange(days * DAY) * 2 * np.pi / DAY), 2), slice(0)
    for day in range(days):
        start, odd = day * DAY + 60 + rng.integers(-jitter, jitter + 1), fault if day == days - 1 else None
        length = round(6 * rng.lognormal(0, spread)) * (6 if odd == "long" else 1)
        size = (-30 if outage else 60) * rng.lognormal(0, spread) * {"large": 4, "missed": 0}.get(odd, 1)
        if odd == "late":
            start += 72
        values[start : start + length] += size
        rows = slice(start, start + (24 if odd == "missed" else length))
        if odd == "spike":
            values[rows := slice(start + 72, start + 73)] += 16
    return values, rows
