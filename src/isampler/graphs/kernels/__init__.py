"""Compiled loops over the adjacency arrays of a graph."""
