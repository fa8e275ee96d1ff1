"""Formulas, written in Python on `Lanes`, that kernels apply to vectors or sweep along arrays.

A formula runs once, when its kernel compiles, and leaves plain LLVM vector code. That compiles many times as fast as
a loop that Numba must type and LLVM vectorise, and its sums have one order on any processor.
"""

import math
from collections.abc import Callable
from functools import partial, partialmethod, reduce
from typing import Any, TypeAlias

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from anomaly.stats.lanes.code import DOUBLES, LANES, PLACES, Stretch, across, chosen, first_lanes, on_floats
from anomaly.stats.lanes.vectors import EIGHT, longest, widened

Formula: TypeAlias = Callable[..., Any]


class Lanes:
    """Doubles, or the truth of a comparison of them. Every comparison with NaN is false."""

    def __init__(self, builder: Any, code: Any) -> None:
        self.builder, self.code = builder, code

    def apply(self, emit: Formula, *operands: "Lanes | float") -> "Lanes":
        doubles = ir.VectorType(ir.DoubleType(), self.code.type.count)
        codes = (each.code if isinstance(each, Lanes) else ir.Constant(doubles, float(each)) for each in operands)
        return Lanes(self.builder, emit(self.builder, *codes))

    def _binary(self, emit: Formula, other: "Lanes | float") -> "Lanes":
        return self.apply(emit, self, other)

    def _compared(self, sign: str, other: "Lanes | float") -> "Lanes":
        return self.apply(lambda builder, *sides: builder.fcmp_ordered(sign, *sides), self, other)

    __add__ = __radd__ = partialmethod(_binary, ir.IRBuilder.fadd)
    __mul__ = __rmul__ = partialmethod(_binary, ir.IRBuilder.fmul)
    __sub__ = partialmethod(_binary, ir.IRBuilder.fsub)
    __truediv__ = partialmethod(_binary, ir.IRBuilder.fdiv)
    __xor__ = partialmethod(_binary, ir.IRBuilder.xor)
    __lt__, __gt__ = partialmethod(_compared, "<"), partialmethod(_compared, ">")
    __le__, __ge__ = partialmethod(_compared, "<="), partialmethod(_compared, ">=")
    at_most, at_least = partialmethod(_binary, partial(chosen, "<")), partialmethod(_binary, partial(chosen, ">"))

    def __rsub__(self, other: float) -> "Lanes":
        return self.apply(ir.IRBuilder.fsub, other, self)

    def __rtruediv__(self, other: float) -> "Lanes":
        return self.apply(ir.IRBuilder.fdiv, other, self)

    def __neg__(self) -> "Lanes":
        return self.apply(ir.IRBuilder.fneg, self)

    def __abs__(self) -> "Lanes":
        return self.apply(partial(on_floats, "fabs"), self)

    def squared(self) -> "Lanes":
        return self.apply(ir.IRBuilder.fmul, self, self)

    def fused(self, factor: "Lanes | float", added: "Lanes | float") -> "Lanes":
        """`self * factor + added`, in one rounding where the processor can."""
        return self.apply(partial(on_floats, "fmuladd"), self, factor, added)

    def polynomial(self, *coefficients: float) -> "Lanes":
        """Highest power first."""
        result = self.fused(*coefficients[:2])
        return reduce(self.fused, coefficients[2:], result)

    def choose(self, taken: "Lanes | float" = 1.0, other: "Lanes | float" = 0.0) -> "Lanes":
        return self.apply(ir.IRBuilder.select, self, taken, other)


class Span(Lanes):
    """The values of an array that a sweep has reached, and their `place` from its start."""

    def __init__(self, builder: Any, stretch: Stretch, place: Any) -> None:
        super().__init__(builder, stretch.load(0.0))
        self.place, self._stretch = Lanes(builder, place), stretch

    def write(self, values: Lanes) -> Lanes:
        """The span itself keeps the values that it read."""
        self._stretch.store(values.code)
        return values


def _register(formula: Formula, returns: Callable[..., Any], build: Formula) -> Formula:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = formula

        def generic(self, given: Any, _: Any) -> Any:
            return returns(*given)(*(numba.types.unliteral(kind) for kind in given))

    infer_global(formula, numba.types.Function(Typing))
    lower_builtin(formula, numba.types.VarArg(numba.types.Any))(build)
    return formula


def lanewise(formula: Formula) -> Formula:
    """Lets kernels call it on vectors of doubles. Numbers and shorter vectors are repeated to fill the longest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        return formula(
            *(Lanes(builder, widened(context, builder, *each, signature.return_type)) for each in given)
        ).code

    return _register(formula, longest, build)


def _sweep(fold: Formula, empty: float, results: int) -> Callable[[Formula], Formula]:
    def build(formula: Formula, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")  # or LLVM unrolls each loop, which only slows the compiler
        count, zero = arguments[-1], arguments[-1].type(0)
        count = builder.select(builder.icmp_signed(">", count, zero), count, zero)
        whole, nothing = builder.and_(count, count.type(-LANES)), DOUBLES(empty)
        folded = [cgutils.alloca_once_value(builder, nothing) for _ in range(results)]
        places = cgutils.alloca_once_value(builder, PLACES)

        def step(done: Any, left: Any) -> None:
            given, place = zip(signature.args[:-1], arguments, strict=False), builder.load(places)
            operands: list[Lanes] = []
            for kind, value in given:
                if isinstance(kind, numba.types.Array):
                    stretch = Stretch(context, builder, kind, value, builder.add(next(given)[1], done), left)
                    operands.append(Span(builder, stretch, place))
                else:
                    operands.append(Lanes(builder, widened(context, builder, value, kind, EIGHT)))
            terms = formula(*operands)
            for cell, term in zip(folded, [terms] * results if results < 2 else terms, strict=True):
                code = term.code if left is None else builder.select(first_lanes(builder, left), term.code, nothing)
                builder.store(fold(builder, code, builder.load(cell)), cell)
            builder.store(builder.fadd(place, DOUBLES(float(LANES))), places)

        with cgutils.for_range_slice(builder, zero, whole, count.type(LANES)) as (done, _):
            step(done, None)
        with builder.if_then(builder.icmp_signed("<", whole, count)):
            step(whole, builder.sub(count, whole))
        ends = [across(fold, builder, builder.load(cell)) for cell in folded]
        return context.make_tuple(builder, signature.return_type, ends) if results != 1 else ends[0]

    returned = numba.float64 if results == 1 else numba.types.Tuple([numba.float64] * results)
    return lambda formula: _register(formula, lambda *_: returned, partial(build, formula))


summed = partial(_sweep, ir.IRBuilder.fadd, 0.0)
"""`@summed(k)` makes a sweep that gives the sum of each of the formula's k results.

A kernel passes an array of doubles and a start for each `Span`, a number for each other argument, and last the count.
"""
largest = partial(_sweep, partial(chosen, ">"), -math.inf)
"""Like `summed`, for the largest of each result. NaN is ignored."""
