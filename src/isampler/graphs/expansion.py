"""A quick test for graphs that are far from planar."""

import numpy as np

from isampler.graphs.components import breadth_first_search
from isampler.graphs.graph import Graph

BALL_VERTEX_COUNT, MAX_BOUNDARY_FRACTION = 1500, 0.2


def has_high_expansion(graph: Graph) -> bool:
    """Return True if over MAX_BOUNDARY_FRACTION of the arcs from a breadth-first ball end outside it.

    Truncated elimination is inaccurate on such graphs, which have hubs or random edges.
    """
    ball_size = min(BALL_VERTEX_COUNT, graph.vertex_count // 4)
    ball = breadth_first_search(graph, graph.vertex_count // 2 + np.arange(ball_size))[0][:ball_size]
    inner_arc_count = 2 * graph.induced_subgraph(np.sort(ball)).edges
    return bool(inner_arc_count < (1 - MAX_BOUNDARY_FRACTION) * graph.degrees[ball].sum())
