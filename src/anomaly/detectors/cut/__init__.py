"""The random cut forest."""
