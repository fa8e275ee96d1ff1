"""A folder of named models."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from anomaly.errors import AnomalyError, InputError, SettingError, StoreError
from anomaly.live.cache import ModelCache
from anomaly.live.model import Model
from anomaly.live.points import Point
from anomaly.live.sessions import Sessions, not_found
from anomaly.live.settings import check_name, new_settings
from anomaly.live.trainer import BackgroundTrainer
from anomaly.live.verdict import Verdict
from anomaly.store import queries
from anomaly.store.database import Database

DEFAULT_CACHE_BYTES = 1 << 30


class Arrival(NamedTuple):
    model: str
    point: Point
    idempotency_key: str | None = None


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
    ) -> None:
        self._sessions = Sessions(Database(path), ModelCache(cache_bytes), clock)
        self._trainer = BackgroundTrainer(self._sessions) if background_training else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def folder(self) -> Path | None:
        return self._sessions.database.folder

    def close(self) -> None:
        if self._trainer:
            self._trainer.close()
        self._sessions.database.close()

    def model(self, name: str, *, create: bool = True, **settings: Any) -> Model:
        """The named model. `settings` apply only if it is new; `Model.configure` edits them later.

        A new model is stored at once if settings are given, and otherwise with its first point.
        With `create=False`, using a model that does not exist raises `ModelNotFoundError`.
        """
        check_name(name)
        model = Model(self._sessions, self._trainer, name, new_settings(settings) if create else None)
        if settings and name not in self:
            model.configure()
        return model

    def __contains__(self, name: str) -> bool:
        return not queries.head_is(self._sessions.database, name, None)

    def names(self) -> list[str]:
        with self._sessions.database.reading() as connection:
            return queries.names(connection)

    def delete(self, name: str) -> None:
        check_name(name)
        with self._sessions.database.writing() as connection:
            if (head := queries.head(connection, name)) is None:
                raise not_found(name)
            queries.delete_model(connection, head.id)
        self._sessions.cache.drop(name)

    def ingest_batch(self, arrivals: Iterable[Arrival], **settings: Any) -> list[Verdict | AnomalyError]:
        """Points for any models, in one commit. Each gets its verdict, or the error that refused it alone.

        `settings` apply to the models that this creates.
        """
        if_new = new_settings(settings)
        answers: list[Verdict | AnomalyError] = []
        with self._sessions.writing() as session:
            for name, point, key in arrivals:
                try:
                    check_name(name)
                    model = session.open(name, if_new)
                except (SettingError, StoreError) as error:
                    answers.append(error)
                    continue
                try:
                    answers.append(model.ingest(session.connection, point, self._sessions.clock(), key))
                except InputError as error:
                    answers.append(error)
                else:
                    model.keep_schedule(self._trainer)
        return answers
