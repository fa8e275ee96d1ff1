"""How many flags and alerts other alphas would have raised, from the probabilities stored with the ring."""

from sqlite3 import Connection

import numpy as np
from msgspec import Struct

from anomaly.live.alerts import Alerts, Cause
from anomaly.live.settings import PRESETS
from anomaly.live.timeline import described
from anomaly.live.traces import Traces
from anomaly.stats.arrays import Floats

_ALPHAS = [*(float(f"{digit}e{power}") for power in range(-9, -2) for digit in (1, 3)), 1e-2]


class Outcome(Struct):
    alpha: float
    flags: int
    alerts: int


class AlphaPreview(Struct, kw_only=True):
    status: str = "success"
    alpha: float
    scored: int
    exact: bool
    """False if pinned margins, `direction` or `min_deviation` also decide what is flagged."""
    outcomes: list[Outcome]
    """By rising alpha, the model's own among them."""


def preview(connection: Connection, traces: Traces, name: str) -> AlphaPreview:
    head, description = described(connection, name)
    settings, plain = description.settings, PRESETS["default"]
    probabilities = traces.of(connection, head, settings, []).points[1]
    filtered = (settings.direction, settings.min_deviation) != (plain.direction, plain.min_deviation)
    return AlphaPreview(
        alpha=settings.alpha,
        scored=int(np.count_nonzero(~np.isnan(probabilities))),
        exact=not (filtered or any(version.pinned for version in settings.enabled_versions.values())),
        outcomes=[_outcome(probabilities, alpha) for alpha in sorted({*_ALPHAS, settings.alpha})],
    )


def _outcome(probabilities: Floats, alpha: float) -> Outcome:
    """A flag's cause is not stored, so each counts as a far point."""
    alerts, numbers = Alerts(), (np.flatnonzero(probabilities < alpha) + 1).tolist()
    return Outcome(alpha, len(numbers), sum(alerts.flag(number, Cause.FAR) for number in numbers))
