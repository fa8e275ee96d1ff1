"""From all the lanes of a vector to one number. A sum is taken by halves."""

from functools import partial
from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from anomaly.stats.lanes.code import across, chosen


@intrinsic  # type: ignore[untyped-decorator]
def marked(_: Any, mask: Any) -> Any:
    """`mask.sum()`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.lanes))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return numba.int64(mask), build


def _over_all(fold: Any) -> Any:
    return intrinsic(
        lambda _, floats: (floats.item(floats), lambda _, builder, __, given: across(fold, builder, *given))
    )


sum_of, least_of, greatest_of = map(_over_all, (ir.IRBuilder.fadd, partial(chosen, "<"), partial(chosen, ">")))
