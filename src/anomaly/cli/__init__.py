"""Verbs to library calls to text."""
