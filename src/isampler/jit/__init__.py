"""Compiled kernels.

A kernel allocates nothing, raises nothing and checks no bounds, so its caller validates the arguments and
supplies the scratch space. `dispatcher` describes how to write one. Only the compiler process imports Numba.
"""
