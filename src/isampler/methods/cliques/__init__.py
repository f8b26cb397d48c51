"""Exact counts of the cliques of a sparse graph, which are the independent sets of its complement."""
