"""How far each window of a series lies from its closest matches."""
