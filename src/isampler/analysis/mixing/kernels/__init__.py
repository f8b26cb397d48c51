"""Kernels for the analysis of mixing times."""
