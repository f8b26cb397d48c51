"""Exact solvers for very many small graphs at once: those of a collection, or a clique problem's subgraphs.

A `GraphPack` holds the graphs as bitsets, and one kernel call solves them all, each within a work limit.
"""
