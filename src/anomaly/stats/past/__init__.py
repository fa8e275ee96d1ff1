"""Forecasts of each value from the earlier ones alone, for `watch`."""
