"""Arrays to figures, for notebooks and reports."""
