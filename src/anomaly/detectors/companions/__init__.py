"""Monitors of a stream's level, spread and drift."""
