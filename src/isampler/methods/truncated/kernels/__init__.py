"""The kernels of truncated elimination."""
