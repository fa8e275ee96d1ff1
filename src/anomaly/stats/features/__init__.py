"""48 numbers that describe a time series, as defined by the R package feasts (O'Hara-Wild, Hyndman and Wang)."""

from anomaly.stats.features.matrix import feature_matrix, features
from anomaly.stats.features.names import FEATURE_NAMES, FEATURE_WORDS, SEASONAL_FEATURES
from anomaly.stats.features.reasons import undefined_reasons

__all__ = ["FEATURE_NAMES", "FEATURE_WORDS", "SEASONAL_FEATURES", "feature_matrix", "features", "undefined_reasons"]
