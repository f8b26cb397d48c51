"""Graphs, the hard-core model on them, generators, transforms and reductions."""
