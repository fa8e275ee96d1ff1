"""A folder of named models."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from anomaly.errors import AnomalyError, LimitError, ModelNotFoundError, SettingError, StoreError
from anomaly.live.cache import ModelCache
from anomaly.live.incidents import Incident, IncidentPage, Mark, Notice, find_incidents, one_incident, read_notices
from anomaly.live.model import Model
from anomaly.live.points import Point
from anomaly.live.sessions import Sessions, not_found
from anomaly.live.settings import Settings, check_name, new_settings
from anomaly.live.trainer import BackgroundTrainer
from anomaly.live.verdict import Verdict
from anomaly.store import incidents, queries
from anomaly.store.database import Database

DEFAULT_CACHE_BYTES = 1 << 30
_WORTH_A_CHECKPOINT, _CHECKPOINTS_PER_COMMIT = 16, 100


class Arrival(NamedTuple):
    model: str
    point: Point
    idempotency_key: str | None = None
    settings: Settings | None = None
    """With `labels`, for a model that this point creates."""
    labels: dict[str, str] | None = None


class Store:
    """Named models in a folder: by default `$ANOMALY_HOME`, else `~/.anomaly`. ":memory:" keeps nothing.

    Threads and processes may share a store. `clock` gives Unix seconds. Open models are cached up to
    `cache_bytes`. With `background_training`, `ingest` does not wait for retraining, so verdicts then
    depend on timing.

    >>> with Store(":memory:") as store:
    ...     store.model("pump").ingest({"temp": 71.2}).ready
    False
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        clock: Callable[[], float] = time.time,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        background_training: bool = False,
        max_models: int | None = None,
    ) -> None:
        self.sessions = Sessions(Database(path), ModelCache(cache_bytes), clock, max_models)
        self._trainer = BackgroundTrainer(self.sessions) if background_training else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def folder(self) -> Path | None:
        return self.sessions.database.folder

    def close(self) -> None:
        if self._trainer:
            self._trainer.close()
        self.sessions.database.close()

    def checkpoint(self, seconds: float) -> None:
        """Spend up to so long on saving the state of open models, so that they open again with nothing to replay."""
        deadline = time.monotonic() + seconds
        behind = sorted(self.sessions.cache.models(), key=lambda model: -model.n_to_replay)
        names = [model.name for model in behind if model.n_to_replay >= _WORTH_A_CHECKPOINT]
        for start in range(0, len(names), _CHECKPOINTS_PER_COMMIT):
            if time.monotonic() >= deadline:
                return
            with self.sessions.writing() as session:
                for name in names[start : start + _CHECKPOINTS_PER_COMMIT]:
                    with suppress(ModelNotFoundError):
                        session.open(name, None).touch()

    def model(self, name: str, *, create: bool = True, **settings: Any) -> Model:
        """The named model. `settings` apply only if it is new; `Model.configure` edits them later.

        A new model is stored at once if settings are given, and otherwise with its first point.
        With `create=False`, using a model that does not exist raises `ModelNotFoundError`.
        """
        check_name(name)
        model = Model(self.sessions, self._trainer, name, new_settings(settings) if create else None)
        if settings and name not in self:
            model.configure()
        return model

    def __contains__(self, name: str) -> bool:
        return not queries.head_is(self.sessions.database, name, None)

    def names(self) -> list[str]:
        with self.sessions.database.reading() as connection:
            return queries.names(connection)

    def delete(self, name: str) -> None:
        check_name(name)
        with self.sessions.database.writing() as connection:
            if (head := queries.head(connection, name)) is None:
                raise not_found(name)
            queries.delete_model(connection, head.id)
        self.sessions.cache.drop(name)
        self.sessions.database.erase_log()

    def ingest_batch(
        self, arrivals: Iterable[Arrival], before_waiting: Callable[[bool], object] | None = None, /, **settings: Any
    ) -> list[Verdict | AnomalyError]:
        """Points for any models, in one commit. Each gets its verdict, or the error that refused it alone.

        `settings` apply to the models that this creates. `before_waiting` is called before each long stretch that
        needs no GIL: with False before the kernels of many models, and with True before the sync.
        """
        from anomaly.live.batch import Batch  # late, as it loads Numba

        if_new, clock = new_settings(settings), self.sessions.clock
        answers: list[Verdict | AnomalyError] = []
        given = [each if type(each) is Arrival else Arrival(*each) for each in arrivals]
        with self.sessions.writing(before_waiting) as session:
            session.expect({name for name, *_ in given if isinstance(name, str) and name.isascii()})
            batch = Batch(session.connection, self._trainer, before_waiting)
            for name, point, key, own_settings, labels in given:
                try:
                    check_name(name)
                    model = session.open(name, own_settings or if_new, labels)
                except (LimitError, SettingError, StoreError) as error:
                    answers.append(error)
                else:
                    answers.append(batch.add(model, point, clock(), key))
            batch.end()
        return answers

    def retire(self, names: Iterable[str]) -> None:
        """Say that these models' sources have ended, so that their silence is no incident. Their points stay."""
        with self.sessions.database.writing() as connection:
            for head in filter(None, (queries.head(connection, name) for name in names)):
                queries.forget_reports(connection, head.id)
                incidents.close_all(connection, head.id, self.sessions.clock())

    def incidents(self, **query: Any) -> IncidentPage:
        """A page of incidents, worst first. The keywords are the fields of `IncidentQuery`."""
        with self.sessions.database.reading() as connection:
            return find_incidents(connection, query)

    def incident(self, number: int) -> Incident:
        with self.sessions.database.reading() as connection:
            return one_incident(connection, number)

    def mark_incident(self, number: int, mark: Mark | None, *, exclude: bool = False) -> Incident:
        """Mark it, and a fleet incident's members. With `exclude`, their models unlearn its period."""
        if mark not in ("expected", "confirmed", None):
            raise SettingError(f"an incident is marked as expected or confirmed; got {mark!r}")
        with self.sessions.database.writing() as connection:
            incidents.set_mark(connection, one_incident(connection, number).id, mark)
            periods = incidents.periods(connection, number) if exclude else []
        for name, start, end in periods:  # each in a commit of its own, so that points need not wait for them all
            self.model(name, create=False).exclude(start, end)
        return self.incident(number)

    def notices(self, after: int = 0, limit: int = 100) -> list[Notice]:
        """The notices that a `Monitor` has made since the one with id `after`, oldest first."""
        with self.sessions.database.reading() as connection:
            return read_notices(connection, after, limit)
