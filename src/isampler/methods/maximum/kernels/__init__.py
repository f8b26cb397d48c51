"""The kernels for the maximum-weight independent set."""
