"""Find what is unusual in data, as the probability of seeing something at least this surprising."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anomaly.errors import (
    AnomalyError,
    ConflictError,
    IncidentNotFoundError,
    InputError,
    LimitError,
    ModelNotFoundError,
    NotTrainedError,
    SettingError,
    StoreError,
    TooManyColumnsError,
    TooManyModelsError,
)

if TYPE_CHECKING:
    from anomaly import evaluation
    from anomaly.analysis.result import Result
    from anomaly.analysis.rows import rows
    from anomaly.analysis.series import series
    from anomaly.analysis.series_result import SeriesResult
    from anomaly.analysis.times import times
    from anomaly.analysis.watch import watch
    from anomaly.analysis.watch_result import WatchResult
    from anomaly.detectors.companions.adwin import Adwin
    from anomaly.detectors.companions.cusum import Cusum
    from anomaly.detectors.companions.ewma import Ewma
    from anomaly.detectors.companions.feature_drift import FeatureDrift
    from anomaly.detectors.companions.online_stats import OnlineStats
    from anomaly.detectors.cut.forest import RandomCutForest
    from anomaly.detectors.hampel import hampel
    from anomaly.detectors.isolation.forest import IsolationForest
    from anomaly.detectors.neighbour_distance import NeighbourDistance
    from anomaly.detectors.spectral_residual import SpectralAnalysis, SpectralResidual
    from anomaly.live.incidents import Incident
    from anomaly.live.model import Model
    from anomaly.live.store import Store
    from anomaly.live.verdict import Reason, Verdict
    from anomaly.stats.density.kernel_density import KernelDensity
    from anomaly.stats.ets import EtsFit, fit_ets
    from anomaly.stats.features import features
    from anomaly.stats.running_tail import RunningTail
    from anomaly.stats.scales import qn
    from anomaly.stats.stl import decompose
    from anomaly.stats.surprisals import surprisals
    from anomaly.stats.tails import tail_probabilities
    from anomaly.store.backup import back_up
    from anomaly.tables.options import ReadOptions

__version__ = "0.1.0"

__all__ = [
    "Adwin",
    "AnomalyError",
    "ConflictError",
    "Cusum",
    "EtsFit",
    "Ewma",
    "FeatureDrift",
    "Incident",
    "IncidentNotFoundError",
    "InputError",
    "IsolationForest",
    "KernelDensity",
    "LimitError",
    "Model",
    "ModelNotFoundError",
    "NeighbourDistance",
    "NotTrainedError",
    "OnlineStats",
    "RandomCutForest",
    "ReadOptions",
    "Reason",
    "Result",
    "RunningTail",
    "SeriesResult",
    "SettingError",
    "SpectralAnalysis",
    "SpectralResidual",
    "Store",
    "StoreError",
    "TooManyColumnsError",
    "TooManyModelsError",
    "Verdict",
    "WatchResult",
    "back_up",
    "decompose",
    "evaluation",
    "features",
    "fit_ets",
    "hampel",
    "qn",
    "rows",
    "series",
    "surprisals",
    "tail_probabilities",
    "times",
    "watch",
]

# Numba and SciPy take half a second each to import, so a name loads its module on first use.
_HOMES = {
    "Adwin": "detectors.companions.adwin",
    "Cusum": "detectors.companions.cusum",
    "EtsFit": "stats.ets",
    "Ewma": "detectors.companions.ewma",
    "FeatureDrift": "detectors.companions.feature_drift",
    "Incident": "live.incidents",
    "IsolationForest": "detectors.isolation.forest",
    "KernelDensity": "stats.density.kernel_density",
    "Model": "live.model",
    "NeighbourDistance": "detectors.neighbour_distance",
    "OnlineStats": "detectors.companions.online_stats",
    "RandomCutForest": "detectors.cut.forest",
    "ReadOptions": "tables.options",
    "Reason": "live.verdict",
    "Result": "analysis.result",
    "RunningTail": "stats.running_tail",
    "SeriesResult": "analysis.series_result",
    "SpectralAnalysis": "detectors.spectral_residual",
    "SpectralResidual": "detectors.spectral_residual",
    "Store": "live.store",
    "Verdict": "live.verdict",
    "WatchResult": "analysis.watch_result",
    "back_up": "store.backup",
    "decompose": "stats.stl",
    "features": "stats.features",
    "fit_ets": "stats.ets",
    "hampel": "detectors.hampel",
    "qn": "stats.scales",
    "rows": "analysis.rows",
    "series": "cluster.verbs",
    "surprisals": "stats.surprisals",
    "tail_probabilities": "stats.tails",
    "times": "cluster.verbs",
    "watch": "cluster.verbs",
}


def __getattr__(name: str) -> Any:
    if name == "evaluation":
        return import_module("anomaly.evaluation")
    if name not in _HOMES:
        raise AttributeError(f"module 'anomaly' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"anomaly.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
