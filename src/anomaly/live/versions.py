"""The versions that learn point by point. A new kind is one class, and one line in `RUNNING_KINDS`."""

from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

from anomaly.detectors.running.detector import Reading
from anomaly.detectors.running.preparation import UNEXPLAINED
from anomaly.live.settings import VersionKind, VersionSettings
from anomaly.program import Step
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import ScoreUnit


class Finding(NamedTuple):
    """A column that a version holds against a point, in encoded units."""

    place: int
    expected: float
    lower: float
    upper: float
    stuck: bool = False
    """The value is held against it for not changing, and so lies no distance from the expected."""
    away: float = 0.0
    """The side, 1 or -1, to which the column has left a level."""
    returning: bool = False


class Inputs:
    """Points as the versions see them. The arrays stay, and are filled anew for each point."""

    __slots__ = ("clock", "codes", "distances", "notes", "prepared")

    def __init__(self, clock: Floats, prepared: Floats, codes: Floats, notes: Floats) -> None:
        self.clock = clock
        """In local seconds."""
        self.prepared = prepared
        """The numeric columns, in the layers of `Preparation`."""
        self.codes = codes
        """The categorical columns."""
        self.distances: Floats | None = None
        """The columns of the `distance` version's reading, once it has run."""
        self.notes = notes
        """The layers of `DistanceNotes`, likewise; until then, zeros."""

    @property
    def unexplained(self) -> Floats:
        """How far each number lies from what a sawtooth accounts for, or its time of day once a version has said."""
        layer: Floats = self.prepared[UNEXPLAINED]
        return layer


class RunningVersion:
    """Gives each column of each point a strangeness of 0 or more."""

    __slots__ = ()

    unit: ScoreUnit | None = None
    """For a strangeness that grows like a distance, and is calibrated with the forests'. With None, it is
    minus the log of a probability."""
    knows_precedent = False
    """Whether it passes what has happened before, so that its flag is news even in a model that is flapping."""
    categorical = False
    """Whether it reads the categorical columns, and not the numeric ones."""
    as_given = False
    """Whether it reads values as they came, and not a counter's as a rate."""
    finds_stuck = False
    """Whether it flags values for not changing."""
    defers = False
    """Whether it gives no reasons where a version before it has: one far value breaks all its column's relations."""
    eases = False
    """Whether its strangeness is a distance that is eased for amounts among zeros, as the notes say."""
    reach: float | None = 3.0
    """The half-width of a reason's range, in scales. With None it is the strangeness that would just pass."""

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        """A new one, or the one whose `arrays` were `saved`."""

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        raise NotImplementedError

    def step(self, points: Inputs, reading: Reading) -> Step:
        """A step that judges what `points` then hold, into a blank `reading`. With `learn` it learns each point before
        the next. Without, nothing changes. It is far cheaper if it calls a kernel."""
        raise NotImplementedError

    def start(self, points: Inputs, reading: Reading) -> None:
        """Learn the warm-up, and give each of its points the strangeness that it would have as a new one."""
        self.step(points, reading).run(True)

    def arrays(self) -> NamedArrays:
        raise NotImplementedError


# In the order in which they run. Named, not imported, so that a model loads only the kinds that it has.
RUNNING_KINDS: dict[VersionKind, str] = {
    "time_of_day": "anomaly.live.kinds:TimeOfDayVersion",
    "distance": "anomaly.live.kinds:DistanceVersion",
    "burst": "anomaly.live.kinds:BurstVersion",
    "relations": "anomaly.live.kinds:RelationsVersion",
    "novelty": "anomaly.live.kinds:NoveltyVersion",
    "frozen": "anomaly.live.kinds:FrozenVersion",
    "category": "anomaly.live.kinds:CategoryVersion",
    "cut_forest": "anomaly.live.cut_forest_version:CutForestVersion",
}
_class_named = cache(resolve_name)


def running_version(version: VersionSettings, saved: NamedArrays | None) -> RunningVersion:
    made: RunningVersion = _class_named(RUNNING_KINDS[version.kind])(version, saved)
    return made
