"""Kernel densities: their bandwidths, and fast sums of Gaussians."""
