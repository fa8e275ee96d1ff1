"""The analyses, for Dask frames as well as tables in memory. Dask is imported only by those who use it."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar, cast

Options = ParamSpec("Options")
Found = TypeVar("Found")


def _also_on_dask(analyse: Callable[Options, Found]) -> Callable[Options, Found]:
    @wraps(analyse)
    def either(*given: Options.args, **options: Options.kwargs) -> Found:
        named: dict[str, Any] = dict(options)
        data = given[0] if len(given) == 1 else named.pop("data", None)
        if not isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ())):
            return analyse(*given, **options)
        from anomaly.cluster.run import on_cluster

        return cast(Found, on_cluster(analyse, data, **named))

    either.__module__ = __name__
    return either


@cache
def __getattr__(name: str) -> Any:
    """Each is made when first asked for, so that `times` does not wait for the imports of the others."""
    if name not in ("times", "series", "watch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _also_on_dask(getattr(import_module(f"anomaly.analysis.{name}"), name))
