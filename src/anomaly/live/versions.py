"""The versions that learn point by point. A new kind is one module, and one line in `RUNNING_KINDS`."""

from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from anomaly.live.columns import Column
from anomaly.live.history import Span
from anomaly.live.settings import Settings, VersionKind, VersionSettings
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import ScoreUnit


class Finding(NamedTuple):
    """A column that a version holds against a point, in encoded units."""

    place: int
    expected: float
    lower: float
    upper: float


class RunningVersion(Protocol):
    """Gives each point a strangeness: 0 or more, and growing like a distance.

    A `point` is a span of one. A row has a number per column, and NaN where that is missing.
    """

    unit: ScoreUnit

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""

    def set_columns(self, columns: list[Column]) -> None:
        """Called before first use, and whenever the columns have grown."""

    def strangeness(self, points: Span) -> Floats:
        """Of each point, were it the next. Changes nothing."""

    def learn(self, points: Span) -> Floats:
        """Learn `points` in order, and return the strangeness that each had just before."""

    def start(self, points: Span) -> Floats:
        """Learn the warm-up, and return the strangeness that each of its points would have as a new one."""

    def explain(self, point: Span, limit: float) -> list[Finding]:
        """The columns that take the strangeness past `limit`, worst first."""

    def arrays(self) -> NamedArrays:
        """All that was learned, as the kind's constructor takes it back."""


# Named, not imported, so that a model loads only the kernels of the kinds that it has.
RUNNING_KINDS: dict[VersionKind, str] = {
    "distance": "anomaly.live.distance_version:DistanceVersion",
    "cut_forest": "anomaly.live.cut_forest_version:CutForestVersion",
}


def running_version(settings: Settings, version: VersionSettings, arrays: NamedArrays | None) -> RunningVersion:
    """A new version of that kind, or the one that gave `arrays`."""
    made: RunningVersion = resolve_name(RUNNING_KINDS[version.kind])(settings, version, arrays)
    return made
