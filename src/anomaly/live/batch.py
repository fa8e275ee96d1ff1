"""The points of one commit. The kernels of different models run in one call, while another thread has the GIL."""

from collections.abc import Callable
from sqlite3 import Connection

from anomaly.errors import InputError
from anomaly.live.open_model import Begun, OpenModel
from anomaly.live.points import Point
from anomaly.live.trainer import BackgroundTrainer
from anomaly.live.verdict import Verdict
from anomaly.program import run_together

_FEWEST_FORESTS = 4  # the kernels of fewer models, or of light ones, are over before another thread has done much


class Batch:
    def __init__(
        self, connection: Connection, trainer: BackgroundTrainer | None, before_waiting: Callable[[bool], object] | None
    ) -> None:
        self._connection, self._trainer, self._before_waiting = connection, trainer, before_waiting
        self._begun: dict[OpenModel, Begun] = {}

    def add(self, model: OpenModel, point: Point, now: float, retry_key: str | None) -> Verdict | InputError:
        """The error that refuses the point, or its verdict, which may be blank until `end`."""
        if model in self._begun:
            self.end()
        try:
            begun = model.begin(self._connection, point, now, retry_key)
        except InputError as error:
            return error
        if isinstance(begun, Verdict):
            return begun
        self._begun[model] = begun
        return begun.verdict

    def end(self) -> None:
        if self._before_waiting and sum(model.state.holds_ring for model in self._begun) >= _FEWEST_FORESTS:
            self._before_waiting(False)
        run_together([begun.program for begun in self._begun.values() if begun.program], True)
        for model, begun in self._begun.items():
            model.end(self._connection, begun)
            model.keep_schedule(self._trainer)
        self._begun.clear()
