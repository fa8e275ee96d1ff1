"""One method per module: arrays in, strangeness out."""
