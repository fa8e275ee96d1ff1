"""Routes to library calls to JSON."""
