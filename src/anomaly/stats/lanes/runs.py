"""Vectors of `LANES` doubles along a run of any length, with its ragged end."""

import math
from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.stats.lanes.code import DOUBLES, LANES, PLACES, Stretch, address, call, picked
from anomaly.stats.lanes.vectors import EIGHT


def _until(context: Any, builder: Any, signature: Any, arguments: Any, move: Callable[[Stretch], None]) -> None:
    """Only a short vector pays for a mask, which some processors lack."""
    array, offset, stop = arguments[:3]
    count = builder.sub(stop, offset)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, short):
        with whole:
            move(Stretch(context, builder, signature.args[0], array, offset))
        with short:
            move(Stretch(context, builder, signature.args[0], array, offset, count))


@intrinsic  # type: ignore[untyped-decorator]
def load_until(_: Any, array: Any, offset: Any, stop: Any) -> Any:
    """`load`, with NaN in place of the values from `stop` on, which are not read."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = cgutils.alloca_once(builder, DOUBLES)
        _until(context, builder, signature, arguments, lambda stretch: builder.store(stretch.load(math.nan), loaded))
        return builder.load(loaded)

    return EIGHT(array, numba.int64, numba.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def store_until(_: Any, array: Any, offset: Any, stop: Any, doubles: Any) -> Any:
    """The reverse of `load_until`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _until(context, builder, signature, arguments, lambda stretch: stretch.store(arguments[3]))

    return numba.void(array, numba.int64, numba.int64, doubles), build


@intrinsic  # type: ignore[untyped-decorator]
def pack(_: Any, array: Any, offset: Any, doubles: Any, mask: Any) -> Any:
    """`store` those of eight doubles that `mask` marks. The rest of the eight places may be spoiled."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset, doubles, mask = arguments
        place = address(context, builder, signature.args[0], array, offset)
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            packed = call(builder, f"x86.avx512.mask.compress.v{LANES}f64", DOUBLES, doubles, doubles, mask)
            builder.store(packed, place, align=1)
            return
        place = builder.bitcast(place, DOUBLES.element.as_pointer())
        for lane in map(offset.type, range(LANES)):
            builder.store(builder.extract_element(doubles, lane), place)
            place = builder.gep(place, [builder.zext(builder.extract_element(mask, lane), offset.type)])

    return numba.void(array, numba.int64, doubles, mask), build


@intrinsic  # type: ignore[untyped-decorator]
def zeros(_: Any) -> Any:
    """0 in every lane."""
    return EIGHT(), lambda *_: DOUBLES(None)


@intrinsic  # type: ignore[untyped-decorator]
def counting(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return EIGHT(), lambda *_: PLACES


@intrinsic  # type: ignore[untyped-decorator]
def running_totals(_: Any, vector: Any) -> Any:
    """`cumsum` of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for step in (1, 2, 4):
            sums = builder.fadd(sums, picked(builder, range(LANES - step, 2 * LANES - step), DOUBLES(None), sums))
        return sums

    return vector(vector), build
