"""What the per-feature streaming detectors share: input, a fixed row of floats for each feature, and files."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np

from anomaly.detectors.arrays import Names, finite, scoring_matrix, training_matrix
from anomaly.detectors.estimator import Estimator, State, names_state, stored_array, stored_names
from anomaly.errors import InputError, SettingError
from anomaly.jit import inlined
from anomaly.stats.arrays import Floats, for_kernels

_LARGEST = 1e140
LONGEST = 10**7
# A number of these types, and no larger than this, needs no more checks.
_PLAIN_NUMBERS, _ORDINARY = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}, 1e30
_NUMBER, _DOUBLE = Real | Decimal | np.bool_, np.dtype(np.float64)
# Results for single rows are cut from larger arrays, in a third of the time. They wait here, by type and width.
_UNUSED: dict[type, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
_CELLS_AT_ONCE, _RESULTS_AT_ONCE = 4096, 100

Found = TypeVar("Found", bound=tuple[Any, ...])


class Monitor(Estimator):
    """Follows each feature of a stream on its own, in memory of a fixed size.

    `update` takes a number, a row or a block, and every array of its result has shape [n, d]. A 1-D input is one
    column at the first call; afterwards it is one row of d values, unless d is 1. So start several features with
    `update([row])`. Frames are matched by column name. NaN or None is skipped, and infinities are refused.
    """

    _FORMAT_VERSION = 1

    _memory: Floats = np.empty((0, 0))  # [feature, cell]
    _names: Names = None

    @abstractmethod
    def _cells(self) -> int:
        """How many floats one feature needs. All start at zero."""

    @abstractmethod
    def _is_sound(self, memory: Floats) -> bool:
        """Whether the kernel can resume from these finite cells."""

    def set_params(self, /, **settings: Any) -> Self:
        """Change settings, and forget the stream. They are checked at the next `update`."""
        super().set_params(**settings)
        self._memory, self._names = Monitor._memory, None
        return self

    def _update(self, run: Callable[..., None], kind: type[Found], data: Any) -> Found:
        """Have `run` fill a result of this `kind` from the settings, the memory and the rows of `data`."""
        rows = self._rows(data)
        if len(rows) > 1:
            found = tuple.__new__(kind, _arrays(kind, rows.shape))
        else:
            unused = _UNUSED[kind][rows.size]
            try:
                found = unused.pop()
            except IndexError:
                stacks = _arrays(kind, (min(_CELLS_AT_ONCE // rows.size + 1, _RESULTS_AT_ONCE), *rows.shape))
                found, *others = map(tuple.__new__, repeat(kind), zip(*stacks, strict=True))
                unused += others
        run(self._settings, self._memory, rows, *found)
        return found

    def _rows(self, data: Any) -> Floats:
        width = len(self._memory)
        if type(data) is np.ndarray:
            if width and data.dtype is _DOUBLE and data.shape in ((1, width), (width,)):
                self._row[...] = data
                finite(self._row, self._names)
                return self._row
            data = data if data.ndim else data[None]
        elif width == 1 and type(data) in _PLAIN_NUMBERS and not (data > _ORDINARY or data < -_ORDINARY):
            self._row[0, 0] = data
            return self._row
        elif data is None or isinstance(data, _NUMBER):
            data = [data]
        if width:
            rows = scoring_matrix(data, width, self._names)
        else:
            self._check_settings()
            rows, names = training_matrix(data)
            self._adopt(np.zeros((rows.shape[1], self._cells())), names)
        return for_kernels(rows)

    def _adopt(self, memory: Floats, names: Names) -> None:
        self._memory, self._names = memory, names
        self._row: Floats = np.empty((1, len(memory)))  # cheaper to fill than a new array is to make
        # The kernels read this copy, so that assigning to a setting cannot put them out of step with the memory.
        self._settings = self._as_numbers()

    def _as_numbers(self) -> Floats:
        return np.array(list(self.get_params().values()), np.float64)

    def _state(self) -> State:
        if len(self._memory) and not np.array_equal(self._settings, self._as_numbers()):
            raise SettingError("the settings have changed since the stream began: call set_params, or change them back")
        return {"memory": self._memory} | names_state(self._names)

    def _restore(self, state: State) -> None:
        memory = stored_array(state, "memory", np.float64, 2)
        names = stored_names(state, len(memory), "features")
        if len(memory) and not (
            memory.shape[1] == self._cells() and np.isfinite(memory).all() and self._is_sound(memory)
        ):
            raise InputError("what was learned does not fit the settings")
        self._adopt(memory, names)


def _arrays(kind: Any, shape: tuple[int, ...]) -> list[Any]:
    return [np.empty(shape, np.bool_ if field == "alarm" else np.float64) for field in kind._fields]


def are_counts(values: Floats, most: float = 2.0**53) -> bool:
    return bool(((values >= 0) & (values <= most) & (values == np.floor(values))).all())


@inlined
def squarable(value: float) -> float:
    """`value`, cut to a size at which sums of squares stay finite."""
    return min(max(value, -_LARGEST), _LARGEST)


@inlined
def add_to_moments(cells: Floats, at: int, value: float) -> None:
    """Welford's step, on the count, the mean and the sum of squared deviations that start at `cells[at]`."""
    gap = value - cells[at + 1]
    cells[at] += 1
    cells[at + 1] += gap / cells[at]
    cells[at + 2] += gap * (value - cells[at + 1])


@inlined
def standard_score(gap: float, deviation: float) -> float:
    """`gap` in deviations. On constant data that is 0 for the constant, and infinite for anything else."""
    return gap / deviation if gap else 0.0
