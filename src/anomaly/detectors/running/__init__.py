"""The detectors of live models, which learn point by point."""
