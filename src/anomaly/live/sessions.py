"""Transactions over open models: what is in memory and what is stored change together or not at all."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from sqlite3 import Connection
from typing import TYPE_CHECKING, Self

from anomaly.errors import ModelNotFoundError, TooManyModelsError
from anomaly.live.cache import ModelCache
from anomaly.live.description import new_description
from anomaly.live.settings import Settings
from anomaly.store import queries
from anomaly.store.database import Database
from anomaly.store.queries import Head

if TYPE_CHECKING:
    from anomaly.live.open_model import OpenModel


class Session:
    """The models that one transaction has opened. Each is locked until the transaction has ended."""

    connection: Connection

    def __init__(self, sessions: "Sessions") -> None:
        self.opened: dict[str, OpenModel] = {}
        self._locked: list[OpenModel] = []
        self._sessions = sessions
        self._heads: dict[str, Head] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for model in self._locked:
            model.lock.release()

    def expect(self, names: Collection[str]) -> None:
        """Look these models up in one query, which `open` would do one by one."""
        if len(names) > 1:
            self._heads = queries.heads(self.connection, names)

    def open(self, name: str, if_new: Settings | None, labels: dict[str, str] | None = None) -> "OpenModel":
        """The model, up to date. An unknown one is an error, or with `if_new` a blank that is not stored yet."""
        if name in self.opened:
            return self.opened[name]
        if model := self._sessions.cache.get(name):
            self._lock(model)
        head = self._heads.get(name) or queries.head(self.connection, name)
        if model is None or not model.catch_up(self.connection, head):
            # Numba loads here, so that listing models and reading metadata stay instant.
            from anomaly.live.open_model import OpenModel

            self._sessions.cache.drop(name)
            if head:
                model = OpenModel.load(self.connection, name, head)
            elif if_new:
                most = self._sessions.max_models
                if most is not None and queries.count_models(self.connection) >= most:
                    raise TooManyModelsError(f"Model {name} would take the store past its limit of {most:,} models.")
                model = OpenModel.new(name, new_description(if_new, self._sessions.clock()), labels)
            else:
                raise not_found(name)
            self._lock(model)
        self.opened[name] = model
        return model

    def _lock(self, model: "OpenModel") -> None:
        model.lock.acquire()
        self._locked.append(model)


class Sessions:
    def __init__(
        self, database: Database, cache: ModelCache, clock: Callable[[], float], max_models: int | None
    ) -> None:
        self.database, self.cache, self.clock, self.max_models = database, cache, clock, max_models

    @contextmanager
    def writing(self, before_waiting: Callable[[bool], object] | None = None) -> Iterator[Session]:
        with Session(self) as session:
            with self.database.writing() as session.connection:
                yield session
                for model in session.opened.values():
                    model.flush(session.connection)
                if before_waiting:
                    before_waiting(True)
            for model in session.opened.values():
                model.ahead_of_store = False
                self.cache.put(model)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with Session(self) as session, self.database.reading() as session.connection:
            try:
                yield session
            finally:
                for model in session.opened.values():
                    self.cache.put(model)


def not_found(name: str) -> ModelNotFoundError:
    return ModelNotFoundError(f"Model {name} not found")
