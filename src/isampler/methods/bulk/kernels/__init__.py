"""The kernels of the bulk solvers."""
