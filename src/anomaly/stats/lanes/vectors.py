"""Short vectors that a kernel holds in registers, with the usual operators applied lane by lane.

Each gives the bits that scalar code would. A number beside a vector stands for all its lanes.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from anomaly.stats.lanes.code import LANES, address, chosen, compared, on_floats, picked, repeated

Vector: TypeAlias = Any


class VectorType(numba.types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, lanes: int) -> None:
        self.item, self.lanes = item, lanes
        super().__init__(f"Vector({item}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.item).get_value_type(), kind.lanes))


EIGHT = VectorType(numba.float64, LANES)


def widened(context: Any, builder: Any, value: Any, given: Any, kind: VectorType) -> Any:
    """A number or a shorter vector, repeated to fill a vector of this `kind`."""
    if not isinstance(given, VectorType):
        return repeated(builder, context.cast(builder, value, given, kind.item), kind.lanes)
    return value if given == kind else picked(builder, (at % given.lanes for at in range(kind.lanes)), value)


def longest(*kinds: Any) -> Any:
    """Of the types of some vectors and numbers, that of the longest vector."""
    return max((kind for kind in kinds if isinstance(kind, VectorType)), key=lambda kind: kind.lanes, default=None)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: VectorType) -> Any:
    return address(context, builder, signature.args[0], arguments[0], arguments[1], context.get_value_type(kind))


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.ravel()[offset:offset + lanes]`, where `lanes` is a constant."""
    if not isinstance(lanes, numba.types.IntegerLiteral):
        return None
    kind = VectorType(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, kind), align=1)

    return kind(array, numba.int64, lanes), build


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector), align=1)

    return (numba.void(array, numba.int64, vector), build) if vector.item == array.dtype else None


@intrinsic  # type: ignore[untyped-decorator]
def filled(_: Any, like: Any, value: Any) -> Any:
    """A vector of the type of `like`, with `value` in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return widened(context, builder, arguments[1], value, like)

    return like(like, value), build


@intrinsic  # type: ignore[untyped-decorator]
def lane(_: Any, vector: Any, index: Any) -> Any:
    """`vector[index]`."""
    return vector.item(vector, numba.int64), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def where(_: Any, mask: Any, taken: Any, other: Any) -> Any:
    """As in NumPy. Two numbers give doubles."""
    kind = longest(taken, other, VectorType(numba.float64, mask.lanes))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = (widened(context, builder, arguments[at], signature.args[at], kind) for at in (1, 2))
        return builder.select(arguments[0], *sides)

    return kind(mask, taken, other), build


@intrinsic  # type: ignore[untyped-decorator]
def fused(_: Any, left: Any, right: Any, added: Any) -> Any:
    """`left * right + added`, in one rounding where the processor can. A shorter vector is repeated."""
    kind = longest(left, right, added)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        return on_floats("fmuladd", builder, *(widened(context, builder, *each, kind) for each in given))

    return kind(left, right, added), build


def _on_each(name: str) -> Any:
    return intrinsic(lambda _, floats: (floats(floats), lambda _, builder, __, given: on_floats(name, builder, *given)))


def _conversion(item: Any, emit: Any) -> Any:
    def typed(_: Any, floats: Any) -> Any:
        kind = VectorType(item, floats.lanes)
        return kind(floats), lambda context, builder, _, given: emit(builder, given[0], context.get_value_type(kind))

    return intrinsic(typed)


root, size_of = map(_on_each, ("sqrt", "fabs"))
singles, doubles = _conversion(numba.float32, ir.IRBuilder.fptrunc), _conversion(numba.float64, ir.IRBuilder.fpext)


def lesser(left: Vector, right: Vector) -> Vector:
    """`where(left < right, left, right)`, in kernels only."""


def greater(left: Vector, right: Vector) -> Vector:
    """`where(left > right, left, right)`, in kernels only."""


def _define(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Typed and lowered directly, since an overload would be compiled as a function of its own."""

    def typer(left: Any, right: Any) -> Any:
        kind = longest(left, right)
        return VectorType(numba.boolean, kind.lanes) if kind and gives_mask else kind

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = longest(*signature.args)
        return emit(builder, *(widened(context, builder, arguments[at], signature.args[at], kind) for at in (0, 1)))

    type_callable(function)(lambda _: typer)
    for kinds in ((VectorType, VectorType), (VectorType, numba.types.Number), (numba.types.Number, VectorType)):
        lower_builtin(function, *kinds)(build)


# Arithmetic is for floats, and & and | for masks. Every comparison with NaN is false.
_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.lt, partial(compared, "<"), gives_mask=True)
_define(operator.gt, partial(compared, ">"), gives_mask=True)
_define(operator.eq, partial(compared, "=="), gives_mask=True)
_define(lesser, partial(chosen, "<"))
_define(greater, partial(chosen, ">"))
