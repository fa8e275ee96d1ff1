"""Changes of level, noise, shape and relation in a whole series, and what excuses them."""
