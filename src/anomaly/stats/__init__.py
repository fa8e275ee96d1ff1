"""Tails and other statistics: arrays in, arrays out."""
