"""Kernels that run again and again on the same arrays, in one call from Python.

Calling a kernel costs a microsecond, and hands the GIL to any thread that wants it. A program unpacks the arguments
once, and calls each kernel's machine code directly. Its arrays are borrowed, so kernels count no references either.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.core.callconv import RETCODE_NONE, RETCODE_OK
from numba.extending import intrinsic, is_jitted
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel

LEARN = object()
"""Among a step's arguments, stands for the flag that it is run with."""

_MOST_WORDS = 112
_WORD = ir.IntType(64)
_FLAG, _HALF = 255, 1 << 32  # the first is no array's rank
# Numba passes an array as a word for each of these, then its shape, then its strides.
_OWNER, _PARENT, _SIZE, _ITEM_SIZE, _DATA, _SHAPE = range(6)
_RETURNED = RETCODE_OK.constant, RETCODE_NONE.constant
_addresses: dict[tuple[object, ...], int] = {}


class Step:
    """A call that returns nothing. A kernel's arguments are C-ordered arrays and `LEARN`."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: Callable[..., None], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def run(self, learn: bool) -> None:
        self.function(*[learn if argument is LEARN else argument for argument in self.arguments])


class Program:
    """Runs `steps` in order, and then the program `then`. With any plain function among them, it runs them singly."""

    __slots__ = ("_arrays", "_parts", "_words")

    def __init__(self, steps: Sequence[Step], then: "Program | None" = None) -> None:
        self._words: NDArray[np.uint32] | None = None
        self._parts: tuple[Step | Program, ...] = (then,) if then else ()
        rest = then._words if then else np.empty(0, np.uint32)
        if rest is None or not all(is_jitted(step.function) for step in steps):
            self._parts = (*steps, *self._parts)
            return
        self._words = np.concatenate([np.array([word for step in steps for word in _words(step)], np.uint32), rest])
        # Thousands of models each hold a program, so it keeps the memory that it points to and not the views.
        arrays = [each for step in steps for each in step.arguments if each is not LEARN]
        owners = (array if array.base is None else array.base for array in arrays)
        self._arrays = tuple({id(owner): owner for owner in owners}.values())

    def run(self, learn: bool) -> None:
        if self._words is not None:
            _run(self._words, learn)
        else:
            for part in self._parts:
                part.run(learn)


def run_together(programs: Sequence[Program], learn: bool) -> None:
    words = [program._words.data for program in programs if program._words is not None]
    if len(words) == len(programs) > 1:
        _run(np.frombuffer(bytearray().join(words), np.uint32), learn)  # NumPy's joining would let go of the GIL
    else:
        for program in programs:
            program.run(learn)


def _words(step: Step) -> list[int]:
    """The kernel's address and its number of arguments; then for each array its rank, address, item size and shape.

    Thousands of models each hold these, so they take 32 bits each, and an address takes two.
    """
    words, kinds = [len(step.arguments)], []
    for argument in step.arguments:
        if argument is LEARN:
            words.append(_FLAG)
        elif argument.flags.c_contiguous:
            words += (argument.ndim, *divmod(argument.ctypes.data, _HALF), argument.itemsize, *argument.shape)
            kinds.append((argument.dtype, argument.ndim))
        else:
            raise TypeError(f"{step.function.__name__} was given an array that is not C-ordered")
    if (key := (step.function, *kinds)) not in _addresses:
        _addresses[key] = _address(step)
    return [*divmod(_addresses[key], _HALF), *words]


def _address(step: Step) -> int:
    function: Any = step.function
    types = tuple(numba.boolean if argument is LEARN else numba.typeof(argument) for argument in step.arguments)
    function.compile(types)
    compiled = function.overloads[types]
    taken = compiled.target_context.call_conv.get_function_type(numba.none, types).args[2:]
    n_words = sum(1 if argument is LEARN else _SHAPE + 2 * argument.ndim for argument in step.arguments)
    if not len(taken) == n_words <= _MOST_WORDS or compiled.signature.return_type != numba.none:
        raise TypeError(f"{function.__name__} cannot be a step of a program")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel with the most words that any takes: in C's conventions, those beyond its own do no harm."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = context.make_array(signature.args[1])(context, builder, given[1]).data
        result, error = (cgutils.alloca_once(builder, cgutils.voidptr_t) for _ in range(2))
        passed = [result, error, *(builder.load(builder.gep(data, [_WORD(at)])) for at in range(_MOST_WORDS))]
        kind = ir.FunctionType(cgutils.int32_t, [each.type for each in passed])
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), passed)

    return numba.int32(numba.int64, arguments), build


@inlined
def _joined(words: NDArray[np.uint32], at: int) -> np.int64:
    return np.int64(np.int64(words[at]) * _HALF + np.int64(words[at + 1]))


@kernel
def _run(words: NDArray[np.uint32], learn: bool) -> None:
    passed, at = np.empty(_MOST_WORDS, np.int64), 0
    while at < len(words):
        address, n_arguments = _joined(words, at), np.int64(words[at + 2])
        at, to = at + 3, 0
        for _ in range(n_arguments):
            rank = int(np.int64(words[at]))
            if rank == _FLAG:
                passed[to] = learn
                at, to = at + 1, to + 1
                continue
            size, item_size = np.int64(1), np.int64(words[at + 3])
            for axis in range(rank - 1, -1, -1):
                passed[to + _SHAPE + axis], passed[to + _SHAPE + rank + axis] = words[at + 4 + axis], size * item_size
                size *= np.int64(words[at + 4 + axis])
            passed[to + _OWNER] = passed[to + _PARENT] = 0
            passed[to + _SIZE], passed[to + _ITEM_SIZE], passed[to + _DATA] = size, item_size, _joined(words, at + 1)
            at, to = at + 4 + rank, to + _SHAPE + 2 * rank
        if _call(address, passed) not in _RETURNED:
            raise RuntimeError("a kernel failed, as it does when memory runs out")
