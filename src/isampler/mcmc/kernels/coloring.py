"""Greedy vertex coloring. Vertices of one color share no edge, so threads can update them concurrently."""

import numpy as np

from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array

MIN_PARALLEL_VERTEX_COUNT = 1 << 15  # a sweep of fewer vertices is too short to split among threads


@kernel
def assign_colors(indptr: Array, indices: Array, order: Array, colors: Array, last_conflicts: Array) -> None:
    """Give each vertex in `order` the least color that no earlier neighbor has. Colors start at 1."""
    for vertex in order:
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            last_conflicts[colors[indices[arc]]] = vertex
        color = 1
        while last_conflicts[color] == vertex:
            color += 1
        colors[vertex] = color


def color_greedily(indptr: Array, indices: Array, order: Array) -> Array:
    """Return a proper coloring. In breadth-first order, a bipartite graph gets two colors."""
    colors = np.zeros(len(order), np.int32)
    assign_colors(indptr, indices, order, colors, np.full(np.diff(indptr).max(initial=0) + 2, -1))
    return colors
