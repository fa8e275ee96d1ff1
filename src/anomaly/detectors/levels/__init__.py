"""What to expect of each value of a whole series, and on what scale."""
