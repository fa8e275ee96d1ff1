"""The parts of exponential smoothing, which `stats.ets` puts together."""
