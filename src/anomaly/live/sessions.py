"""Transactions over open models: what is in memory and what is stored change together or not at all."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from sqlite3 import Connection
from typing import TYPE_CHECKING

from anomaly.errors import ModelNotFoundError, TooManyModelsError
from anomaly.live.cache import ModelCache
from anomaly.live.description import new_description
from anomaly.live.settings import Settings
from anomaly.store import queries
from anomaly.store.database import Database

if TYPE_CHECKING:
    from anomaly.live.open_model import OpenModel


class Session:
    """The models that one transaction has opened. Each is locked until the transaction has ended."""

    def __init__(self, connection: Connection, sessions: "Sessions", locks: ExitStack) -> None:
        self.connection = connection
        self.opened: dict[str, OpenModel] = {}
        self._sessions, self._locks = sessions, locks

    def open(self, name: str, if_new: Settings | None, labels: dict[str, str] | None = None) -> "OpenModel":
        """The model, up to date. An unknown one is an error, or with `if_new` a blank that is not stored yet."""
        # Numba loads here, so that listing models and reading metadata stay instant.
        from anomaly.live.open_model import OpenModel

        if name in self.opened:
            return self.opened[name]
        if model := self._sessions.cache.get(name):
            self._locks.enter_context(model.lock)
        head = queries.head(self.connection, name)
        if model is None or not model.catch_up(self.connection, head):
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
            self._locks.enter_context(model.lock)
        self.opened[name] = model
        return model


class Sessions:
    def __init__(
        self, database: Database, cache: ModelCache, clock: Callable[[], float], max_models: int | None
    ) -> None:
        self.database, self.cache, self.clock, self.max_models = database, cache, clock, max_models

    @contextmanager
    def writing(self) -> Iterator[Session]:
        with ExitStack() as locks:
            with self.database.writing() as connection:
                session = Session(connection, self, locks)
                yield session
                for model in session.opened.values():
                    model.flush(connection)
            for model in session.opened.values():
                model.ahead_of_store = False
            self._keep(session)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with ExitStack() as locks, self.database.reading() as connection:
            session = Session(connection, self, locks)
            try:
                yield session
            finally:
                self._keep(session)

    def _keep(self, session: Session) -> None:
        for model in session.opened.values():
            if model.head:
                self.cache.put(model)


def not_found(name: str) -> ModelNotFoundError:
    return ModelNotFoundError(f"Model {name} not found")
