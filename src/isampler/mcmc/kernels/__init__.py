"""Kernels for single-site steps and for sweeps of the bounding chain."""
