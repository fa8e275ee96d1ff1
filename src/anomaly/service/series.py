"""What a labelled series is called as a model, and whether it is a counter."""

import hashlib
import re
from collections.abc import Iterable, Mapping

import msgspec

from anomaly.live.settings import MAX_NAME_LENGTH, DeclaredType

METRIC_LABEL = "__name__"
_HASH_BYTES = 8
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_]")
_MOST_REMEMBERED = 100_000
_PARTS: dict[str, DeclaredType] = {"_count": "counter", "_sum": "counter", "_bucket": "counter"}
# By the number of a family's type in the protocol: what its members, by suffix, are.
_MEMBERS: dict[int, dict[str, DeclaredType]] = {
    1: {"": "counter"},
    2: {"": "gauge"},
    3: _PARTS,  # histogram
    4: dict.fromkeys(_PARTS, "gauge"),  # gauge histogram
    5: {"_count": "counter", "_sum": "counter"},  # summary
}


def name_prefix(metric: str) -> str:
    return (_NOT_IN_NAMES.sub("_", metric) or "series")[: MAX_NAME_LENGTH - 2 * _HASH_BYTES - 1] + "_"


def model_name(labels: Mapping[str, str]) -> str:
    """Stores hold these names, so the rule must never change.

    >>> model_name({"__name__": "job:load.avg", "instance": "db1"})
    'job_load_avg_449ace2c8a140cef'
    """
    digest = hashlib.sha256(msgspec.json.encode(labels, order="sorted")).digest()[:_HASH_BYTES]
    return name_prefix(labels.get(METRIC_LABEL, "")) + digest.hex()


class MetricTypes:
    """A metric is what its metadata says, and until that has come, what its name suggests."""

    def __init__(self) -> None:
        self._told: dict[str, DeclaredType] = {}

    def of(self, metric: str) -> DeclaredType:
        if told := self._told.get(metric):
            return told
        if metric.endswith(("_total", "_bucket")):
            return "counter"
        # Many gauges end so too. A column that is only "numeric" tells from its values which it is.
        return "numeric" if metric.endswith(("_count", "_sum")) else "gauge"

    def news(self, families: Iterable[tuple[str, int]]) -> dict[str, DeclaredType]:
        """What this metadata adds. A gauge stays one: OpenMetrics calls the counter `x_total` just `x`."""
        news: dict[str, DeclaredType] = {}
        for family, number in families:
            for suffix, kind in _MEMBERS.get(number, {}).items():
                metric = family + suffix
                fits = len(metric) <= MAX_NAME_LENGTH and len(self._told) + len(news) < _MOST_REMEMBERED
                if fits and news.get(metric, self._told.get(metric)) not in (kind, "gauge"):
                    news[metric] = kind
        return news

    def set(self, metric: str, kind: DeclaredType) -> None:
        self._told[metric] = kind

    def forget(self, metric: str) -> None:
        self._told.pop(metric, None)
