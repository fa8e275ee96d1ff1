"""The models that are open, within a budget of memory."""

import threading
from collections import OrderedDict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anomaly.live.open_model import OpenModel


class ModelCache:
    """Drops the models that were used longest ago. They hold nothing that the store does not."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self.used_bytes = 0
        self._entries: OrderedDict[str, tuple[OpenModel, int, object]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, name: str) -> "OpenModel | None":
        with self._lock:
            if name not in self._entries:
                return None
            self._entries.move_to_end(name)
            return self._entries[name][0]

    def models(self) -> "list[OpenModel]":
        with self._lock:
            return [model for model, *_ in self._entries.values()]

    def put(self, model: "OpenModel") -> None:
        """Keep `model` if it is stored, at its present size. It stays even if it alone is over the budget."""
        if model.head is None:
            return
        # Its size changes little between trainings, and measuring it costs a tenth of a point.
        stage, entry = (model.head.revision, model.state.has_forests), self._entries.get(model.name)
        if entry and entry[0] is model and entry[2] == stage:
            return
        size = model.nbytes
        with self._lock:
            self._remove(model.name)
            self._entries[model.name] = model, size, stage
            self.used_bytes += size
            while self.used_bytes > self.budget_bytes and len(self._entries) > 1:
                self._remove(next(iter(self._entries)))

    def drop(self, name: str) -> None:
        with self._lock:
            self._remove(name)

    def _remove(self, name: str) -> None:
        if name in self._entries:
            self.used_bytes -= self._entries.pop(name)[1]
