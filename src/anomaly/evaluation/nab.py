"""The score of the Numenta Anomaly Benchmark (Lavin and Ahmad, 2015)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError, SettingError
from anomaly.evaluation.inputs import Booleans, as_flags, as_labels, runs
from anomaly.stats.arrays import Floats

_PROBATION_SHARE, _LONGEST_PROBATION = 0.15, 750


class Costs(NamedTuple):
    false_alarm: float
    miss: float


NAB_PROFILES = {
    "standard": Costs(0.11, 1.0),
    "low_false_positives": Costs(0.22, 1.0),
    "low_false_negatives": Costs(0.11, 2.0),
}


def nab_score(
    labels: ArrayLike | Sequence[ArrayLike], flags: ArrayLike | Sequence[ArrayLike], profile: str = "standard"
) -> float:
    """100 for an alert on the first row of every window and on no other; 0 for never alerting; it can be negative.

    Each run of labelled rows is a window. For a corpus, pass two lists with an array for each series: its score is
    not the mean of theirs. Alerts in the first 15% of a series, or its first 750 rows if that is less, are ignored.

    >>> rows = np.arange(100)
    >>> nab_score((rows >= 50) & (rows < 60), (rows == 30) | (rows == 50))
    94.5
    """
    if not isinstance(profile, str) or profile not in NAB_PROFILES:
        raise SettingError(f"profile must be one of {', '.join(NAB_PROFILES)}; got {profile!r}")
    costs, all_labels, all_flags = NAB_PROFILES[profile], _corpus(labels), _corpus(flags)
    if len(all_labels) != len(all_flags):
        raise InputError(f"there are labels for {len(all_labels):,} series but flags for {len(all_flags):,}")
    truths = [as_labels(series) for series in all_labels]
    n_windows = sum(len(runs(truth)[0]) for truth in truths)
    if not n_windows:
        raise InputError("the NAB score needs a window, and no label is 1")
    gain = sum(_gain(truth, as_flags(given, len(truth)), costs) for truth, given in zip(truths, all_flags, strict=True))
    return 100 * gain / ((1 + costs.miss) * n_windows)


def _corpus(given: Any) -> Sequence[ArrayLike]:
    several = isinstance(given, list | tuple | np.ndarray) and np.iterable(given) and any(map(np.iterable, given[:1]))
    return given if several and getattr(given, "shape", ())[1:] != (1,) else [given]


def _gain(truth: Booleans, flagged: Booleans, costs: Costs) -> float:
    """Over never alerting."""
    alerts = np.flatnonzero(flagged)
    alerts = alerts[alerts >= min(int(_PROBATION_SHARE * len(truth)), _LONGEST_PROBATION)]
    firsts, lasts = runs(truth)
    latest, inside = firsts.searchsorted(alerts, "right") - 1, truth[alerts]

    found, earliest = np.unique(latest[inside], return_index=True)
    remaining = (lasts[found] - alerts[inside][earliest] + 1) / (lasts[found] - firsts[found] + 1)
    earned = _sigmoid(-remaining) / _sigmoid(np.array(-1.0)) + costs.miss

    late = ~inside & (latest >= 0)
    delays = (alerts[late] - lasts[latest[late]]) / np.maximum(lasts - firsts, 1)[latest[late]]
    return float(earned.sum() + costs.false_alarm * (_sigmoid(delays).sum() - np.count_nonzero(latest < 0)))


def _sigmoid(position: Floats) -> Floats:
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))
