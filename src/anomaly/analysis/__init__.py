"""Findings in whole tables."""
