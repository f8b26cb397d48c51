"""The compiled kernels of the exact engines."""
