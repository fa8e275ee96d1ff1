"""A module or a folder for each method: arrays in, strangeness out."""
