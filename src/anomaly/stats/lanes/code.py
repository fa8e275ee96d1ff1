"""The pieces of LLVM code that vector intrinsics are built from. None is tied to a kind of processor."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils

LANES = 8
"""Of a sum whose order is fixed. Another number would give other last bits."""
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
PLACES = DOUBLES([float(lane) for lane in range(LANES)])

_INDEX = ir.IntType(32)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any = DOUBLES) -> Any:
    """Of the `vector` at `offset` in a contiguous array. Bounds are checked only under NUMBA_BOUNDSCHECK=1."""
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(getattr(vector, "count", 1) - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.bitcast(builder.gep(view.data, [offset]), vector.as_pointer())


def repeated(builder: Any, value: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, lanes), None))


def chosen(sign: str, builder: Any, left: Any, right: Any) -> Any:
    """The lesser in each lane for "<", and the greater for ">". Beside NaN it is `right`."""
    return builder.select(compared(sign, builder, left, right), left, right)


def compared(sign: str, builder: Any, left: Any, right: Any) -> Any:
    whole = isinstance(left.type.element, ir.IntType)
    return (builder.icmp_signed if whole else builder.fcmp_ordered)(sign, left, right)


def picked(builder: Any, lanes: Iterable[int], vector: Any, following: Any = None) -> Any:
    """Those lanes of `vector`. The lanes of `following` are numbered on from its last."""
    order = list(lanes)
    return builder.shuffle_vector(vector, following or vector, ir.VectorType(_INDEX, len(order))(order))


def across(fold: Callable[..., Any], builder: Any, vector: Any) -> Any:
    """Fold the lanes into one number, by halves."""
    while half := vector.type.count // 2:
        vector = fold(builder, *(picked(builder, range(first, first + half), vector) for first in (0, half)))
    return builder.extract_element(vector, _INDEX(0))


def call(builder: Any, name: str, gives: Any, *operands: Any) -> Any:
    """One of LLVM's own functions."""
    kind = ir.FunctionType(gives, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)


def on_floats(name: str, builder: Any, *operands: Any) -> Any:
    """`call` a function that takes and gives one type of vector."""
    kind = operands[0].type
    return call(builder, f"{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *operands)


def first_lanes(builder: Any, count: Any) -> Any:
    """A mask of `count` lanes out of `LANES`."""
    counts = repeated(builder, count)
    return compared("<", builder, counts.type(list(range(LANES))), counts)


class Stretch:
    """The `LANES` doubles at `offset` in an array. With a `count`, which is less, the rest are not touched."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: Any = None) -> None:
        self._builder = builder
        self._mask: Any = None
        if count is None:
            self._pointer = address(context, builder, array_type, array, offset)
            return
        self._mask, data = first_lanes(builder, count), context.make_array(array_type)(context, builder, array).data
        self._pointer = builder.bitcast(builder.gep(data, [offset]), DOUBLES.as_pointer())
        if context.enable_boundscheck:
            with builder.if_then(builder.icmp_signed(">", count, count.type(0))):
                for index in (offset, builder.add(offset, builder.sub(count, count.type(1)))):
                    address(context, builder, array_type, array, index, DOUBLES.element)

    def load(self, rest: float) -> Any:
        if self._mask is None:
            return self._builder.load(self._pointer, align=8)
        given = self._pointer, _INDEX(8), self._mask, DOUBLES(rest)
        return call(self._builder, f"masked.load.v{LANES}f64.p0", DOUBLES, *given)

    def store(self, doubles: Any) -> None:
        if self._mask is None:
            self._builder.store(doubles, self._pointer, align=8)
        else:
            given = doubles, self._pointer, _INDEX(8), self._mask
            call(self._builder, f"masked.store.v{LANES}f64.p0", ir.VoidType(), *given)
