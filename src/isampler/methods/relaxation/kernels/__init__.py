"""The kernels of edge relaxation."""
