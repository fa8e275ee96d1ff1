"""The public face of one named model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from anomaly.errors import InputError, NotTrainedError
from anomaly.live.description import metadata, new_description, read_description
from anomaly.live.points import CLOCK_KEY, Point
from anomaly.live.records import read_record, read_verdict
from anomaly.live.sessions import Sessions, not_found
from anomaly.live.settings import Settings, check_labels, edited
from anomaly.live.trainer import BackgroundTrainer, train_now
from anomaly.live.verdict import Verdict, unix_seconds
from anomaly.store import points as stored_points
from anomaly.store import queries
from anomaly.store.points import StoredPoint

_FINE_TUNE_SHARE = 0.95
_CLEAR_OF_TIES = 0.01


class FineTuning(NamedTuple):
    margins: dict[str, float]
    lowest_scores: dict[str, float]


class Model:
    """A named model, from `Store.model`. It learns from the points that it is given, and trains itself."""

    def __init__(
        self, sessions: Sessions, trainer: BackgroundTrainer | None, name: str, if_new: Settings | None
    ) -> None:
        self.name = name
        self._sessions, self._trainer, self._if_new = sessions, trainer, if_new

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    def ingest(self, point: Point, *, idempotency_key: str | None = None) -> Verdict:
        """Judge a point by those before it, then store and learn it. It is on disk when this returns.

        A second call with the same `idempotency_key` returns the first verdict, and stores nothing.
        """
        with self._sessions.writing() as session:
            model = session.open(self.name, self._if_new)
            verdict = model.ingest(session.connection, point, self._sessions.clock(), idempotency_key)
            model.keep_schedule(self._trainer)
        return verdict

    def ingest_many(self, points: Iterable[Point]) -> list[Verdict]:
        """The verdicts of `ingest` one by one, in one commit. If any point is refused, none is stored."""
        # A generator could wait, or use this store, while the store is locked.
        points = list(points)
        verdicts: list[Verdict] = []
        with self._sessions.writing() as session:
            model = session.open(self.name, self._if_new)
            for point in points:
                try:
                    verdicts.append(model.ingest(session.connection, point, self._sessions.clock()))
                except InputError as error:
                    raise type(error)(f"point {len(verdicts) + 1}: {error}") from None
                model.keep_schedule(self._trainer)
        return verdicts

    def load_history(self, points: Iterable[Point], *, settings: dict[str, Any] | None = None, n_lost: int = 0) -> int:
        """Store past points without verdicts, in order of time, then train. Returns how many there were.

        `settings` are applied first, in the same commit. For an empty model, `n_lost` adds
        to the lifetime count the points that came before these.
        """
        points = list(points)
        with self._sessions.writing() as session:
            model = session.open(self.name, self._if_new)
            if settings:
                model.configure(session.connection, edited(model.state.settings, settings))
            return model.load_history(session.connection, points, self._sessions.clock(), n_lost)

    def score(self, point: Point) -> Verdict:
        """The verdict that `ingest` would give, less any alert, once the model is ready. Changes nothing."""
        [answer] = self.score_batch([point])
        if isinstance(answer, InputError):
            raise answer
        return answer

    def score_batch(self, points: Sequence[Point], *, wait: bool = True) -> list[Verdict | InputError]:
        """For each point the verdict of `score`, or the error that refused it alone.

        An event loop passes `wait=False`, and gets an empty list if the model is busy or has to be loaded.
        """
        sessions = self._sessions
        model = sessions.cache.get(self.name)
        head = model.head if model else None
        if model and queries.head_is(sessions.database, self.name, head) and model.lock.acquire(blocking=False):
            try:
                if model.head == head and not model.ahead_of_store and model.state.has_forests:
                    return model.score(points, sessions.clock())
            finally:
                model.lock.release()
        if not wait:
            return []
        with sessions.reading() as session:
            return session.open(self.name, self._if_new).score(points, sessions.clock())

    def train(self) -> int:
        """Train now, and return the number of points used. The schedule then counts from here."""
        return train_now(self._sessions, self.name, self._if_new)

    def finetune(self) -> FineTuning:
        """Pin each version's margin at 95% of the size of its lowest score over the ring."""
        with self._sessions.reading() as session:
            model = session.open(self.name, self._if_new)
            state = model.state
            if state.ensemble is None:
                raise not_trained(self.name)
            ensemble, ring = state.ensemble, model.whole_ring(session.connection)
            inputs = state.settings, state.columns.all, state.forests, ring
        ranges = ensemble.score_ranges(*inputs)
        margins = {}
        for version, (lowest, highest) in ranges.items():
            margin = _FINE_TUNE_SHARE * abs(lowest)
            # Where every point scores alike, that margin would flag them all.
            margins[version] = margin if highest > -margin else _CLEAR_OF_TIES - lowest
        self.configure(margins=margins)
        return FineTuning(margins, {version: lowest for version, (lowest, _) in ranges.items()})

    def set_margin(self, version: str, margin: float | None) -> None:
        """Pin a version's margin, so that it and not alpha decides for that version. None unpins it."""
        self.configure(margins={version: margin})

    def set_schedule(self, below_max: int | None = None, at_max: int | None = None) -> None:
        """Retrain every `below_max` points, and every `at_max` once the ring is full."""
        given = {"below_max": below_max, "at_max": at_max}
        self.configure(schedule={key: value for key, value in given.items() if value is not None})

    def configure(self, /, **changes: Any) -> None:
        """Edit settings. If they change how the model learns, it learns its ring again."""
        with self._sessions.writing() as session:
            model = session.open(self.name, self._if_new)
            model.configure(session.connection, edited(model.state.settings, changes))

    def set_labels(self, labels: dict[str, str]) -> None:
        """Replace the labels by which it is searched for, and which its notices carry."""
        if not (isinstance(labels, dict) and all(isinstance(text, str) for text in (*labels, *labels.values()))):
            raise InputError("Labels must be a dict from text to text.")
        check_labels(labels)
        with self._sessions.writing() as session:
            head = session.open(self.name, self._if_new).stored(session.connection)
            queries.set_labels(session.connection, head.id, labels)

    def exclude(self, start: Any, end: Any) -> None:
        """Keep the points from `start` to `end`, given as timestamps are, out of what the model learns."""
        with self._sessions.writing() as session:
            session.open(self.name, self._if_new).exclude(session.connection, start, end)

    def reset(self) -> None:
        """Forget the points and all that was learned. The settings stay."""
        with self._sessions.writing() as session:
            session.open(self.name, self._if_new).reset(session.connection)
        self._sessions.database.erase_log()

    def metadata(self) -> dict[str, Any]:
        with self._sessions.database.reading() as connection:
            if head := queries.head(connection, self.name):
                description = read_description(self.name, queries.description(connection, head.id))
                return metadata(
                    self.name, description, head.n_seen, head.ring_start, queries.labels(connection, head.id)
                )
        if self._if_new is None:
            raise not_found(self.name)
        return metadata(self.name, new_description(self._if_new, self._sessions.clock()), 0, 0)

    def points(self, limit: int | None = None) -> list[dict[str, Any]]:
        """The newest `limit` points of the ring, oldest first, each with its `timestamp` in Unix seconds."""
        return [read_record(stored) | {CLOCK_KEY: unix_seconds(stored.time)} for stored in self._stored(limit)]

    def verdicts(self, limit: int | None = None) -> list[Verdict | None]:
        """The verdicts on `points`, as they were given; None where none was stored."""
        return [read_verdict(stored) for stored in self._stored(limit)]

    def _stored(self, limit: int | None) -> Iterator[StoredPoint]:
        with self._sessions.database.reading() as connection:
            if head := queries.head(connection, self.name):
                start = head.ring_start if limit is None else max(head.ring_start, head.n_seen - limit)
                yield from stored_points.read(connection, head.id, start, head.n_seen)
            elif self._if_new is None:
                raise not_found(self.name)


def not_trained(name: str) -> NotTrainedError:
    return NotTrainedError(f"Model {name} exists but is not trained yet.")
