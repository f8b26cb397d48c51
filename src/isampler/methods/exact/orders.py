"""Elimination orders: minimum degree, sweeps across the graph, and refinement by simulated annealing."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search, label_components
from isampler.graphs.graph import Graph
from isampler.methods.exact.kernels import ordering
from isampler.methods.exact.kernels.branching import load_adjacency
from isampler.methods.exact.kernels.join_tree import MAX_BAG_SIZE
from isampler.runtime.cancellation import CancellationToken

LANDMARK_COUNT, DIRECTION_COUNT, SMOOTHING_STEP_COUNT = 4, 16, 10
MIN_EMBEDDED_VERTICES = 400  # a smaller graph is not embedded in the plane to search for a direction
TABLE_GROWTH_FACTOR = 1.55  # the typical factor for each vertex of the front
MIN_MOVABLE_VERTICES, MAX_MOVABLE_VERTICES = 200, 2048  # the suffix of an order that is annealed


class AnnealingSchedule(NamedTuple):
    initial_temperature: float
    final_temperature: float
    bit_energy: float  # of one bit in the log size of any separator
    moves_per_vertex: int  # determines the number of movable vertices


HIGH_TEMPERATURE = AnnealingSchedule(0.1, 0.002, 0.002, 2000)  # for expanders, where a few tables dominate
LOW_TEMPERATURE = AnnealingSchedule(0.003, 0.0002, 0.0005, 100)  # for near-planar graphs, where many do


def order_by_minimum_degree(graph: Graph, max_degree: int, token: CancellationToken) -> tuple[Array, Array]:
    """Return the vertices that are eliminated before every degree exceeds `max_degree`, and the others."""
    vertex_count, degrees = graph.vertex_count, graph.degrees
    if degrees.min(initial=max_degree + 1) > max_degree:
        return np.empty(0, np.int64), np.arange(vertex_count)
    capacity = 2 * vertex_count + graph.edges // 2 + min(max_degree * (vertex_count + max_degree), 1 << 21)
    keys = np.zeros(1 << (3 * capacity // 2).bit_length(), np.int64)
    last_arcs, arcs = np.full(vertex_count, -1, np.int64), np.empty(2 * capacity, ordering.FILL_ARC)
    fill_graph = ordering.FillGraph(graph.indptr, graph.indices, degrees, keys, last_arcs, arcs)
    links = np.arange(vertex_count + max_degree + 2).repeat(2).view(ordering.QUEUE_LINK)
    order, neighbors = np.empty(vertex_count, np.int64), np.empty(max_degree + 1, np.int64)
    length = ordering.eliminate_by_minimum_degree(fill_graph, links, neighbors, order, token.cancel_flag)
    token.raise_if_cancelled()
    remaining = np.flatnonzero(degrees >= 0)
    return order[:length], remaining[np.argsort(degrees[remaining], kind="stable")]


def iter_sweep_orders(graph: Graph) -> Iterator[Array]:
    """Yield orders that move a front across a connected graph. On a lattice, one goes row by row."""
    yield np.arange(graph.vertex_count)
    distances = _compute_landmark_distances(graph)
    if graph.vertex_count > 2 * MAX_BAG_SIZE * (1 + np.max(distances)):
        return  # the diameter is so small that every front is too wide
    if graph.vertex_count >= MIN_EMBEDDED_VERTICES:
        yield _find_narrowest_sweep(graph, distances)
    yield _order_between(distances[0], _compute_distances(graph, _find_axis_endpoint(graph, distances[0])))
    for first, second in combinations(distances, 2):
        yield _order_from_boundary(graph, first, second)
        yield _order_between(first, second)


def compute_front_widths(graph: Graph, order: Array) -> Array:
    """Return, after each vertex of `order`, the number of later vertices with an eliminated neighbor."""
    positions = np.argsort(order)
    entry_positions = np.minimum(np.minimum.reduceat(positions[graph.indices], graph.indptr[:-1]), positions)
    return np.cumsum(np.bincount(entry_positions, minlength=len(positions)) - 1)


def _find_narrowest_sweep(graph: Graph, distances: list[Array]) -> Array:
    """Embed `graph` by landmark multidimensional scaling, which tolerates holes, and try each direction."""
    squares = np.square(distances, dtype=float)
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    points, sizes = np.linalg.svd(squares, full_matrices=False)[2][:2], graph.degrees + 1
    for _ in range(SMOOTHING_STEP_COUNT):
        points = (points + np.add.reduceat(points[:, graph.indices], graph.indptr[:-1], axis=1)) / sizes
    angles = np.arange(DIRECTION_COUNT) * np.pi / DIRECTION_COUNT
    orders = [np.argsort(np.cos(angle) * points[0] + np.sin(angle) * points[1]) for angle in angles]
    widths = (compute_front_widths(graph, order).clip(max=1000) for order in orders)
    return orders[np.argmin([(TABLE_GROWTH_FACTOR**row).sum() for row in widths])]


def _compute_distances(graph: Graph, source: int) -> Array:
    return breadth_first_search(graph, np.array([source]))[1]


def _order_between(first_distances: Array, second_distances: Array) -> Array:
    return np.lexsort((first_distances, first_distances - second_distances))


def _compute_landmark_distances(graph: Graph) -> list[Array]:
    """Return the distances from vertices that are far apart. Ties go to a low degree, as at a corner."""
    degrees, nearest, distances = graph.degrees, _compute_distances(graph, 0), []
    for _ in range(LANDMARK_COUNT):
        distances.append(_compute_distances(graph, int(np.argmax(nearest * graph.vertex_count - degrees))))
        nearest = np.min(distances, axis=0)
    return distances


def _find_axis_endpoint(graph: Graph, distances: Array) -> int:
    """Return the farthest vertex that has a unique shortest path from the source of `distances`."""
    tails, heads = graph.tails, graph.indices
    is_forward = distances[heads] == distances[tails] + 1
    is_unique = is_forward & (np.bincount(heads[is_forward], minlength=graph.vertex_count)[heads] == 1)
    tree = Graph.from_edges(graph.labels, tails[is_unique], heads[is_unique])
    return int(np.argmax(_compute_distances(tree, int(np.argmin(distances)))))


def _order_from_boundary(graph: Graph, first_distances: Array, second_distances: Array) -> Array:
    """Search breadth first from a shortest path of low degrees between two landmarks: a lattice's side."""
    degrees, path, source = graph.degrees, [int(np.argmin(first_distances))], graph.vertex_count
    while second_distances[path[-1]]:
        neighbors = graph.get_neighbors(path[-1])
        path.append(int(neighbors[np.argmin(second_distances[neighbors] * source + degrees[neighbors])]))
    indptr = np.append(graph.indptr, graph.indptr[-1] + len(path))  # an extra source, adjacent to the path
    extended = Graph(indptr, np.append(graph.indices, np.array(path, np.int32)), range(source + 1))
    return breadth_first_search(extended, np.array([source]))[0][1:]


def anneal_order(
    graph: Graph, order: Array, schedule: AnnealingSchedule, move_count: int, token: CancellationToken
) -> tuple[float, Array]:
    """Rearrange the last vertices of `order`. Return the estimated entries of their tables, and the order."""
    core_size = min(max(move_count // schedule.moves_per_vertex, MIN_MOVABLE_VERTICES), MAX_MOVABLE_VERTICES)
    prefix, core = order[:-core_size], order[-core_size:]
    tree = _allocate_tree(_contract_prefix(graph, prefix, core), len(core))
    parents = np.empty(len(tree.links), np.int64)
    cost = ordering.anneal_tree(tree, parents, move_count, schedule[:3], token.cancel_flag)
    token.raise_if_cancelled()
    parents = parents[tree.first_movable :] - tree.first_movable
    children, roots = np.flatnonzero(parents >= 0), np.flatnonzero(parents < 0)
    top_down = breadth_first_search(Graph.from_edges(core, children, parents[children]), roots)[0]
    return cost, np.append(prefix, core[top_down[::-1]])


def _contract_prefix(graph: Graph, prefix: Array, core: Array) -> Graph:
    """Return a graph with a vertex for each component of `prefix` that links `core`, followed by `core`."""
    labels, (tails, heads) = np.empty(graph.vertex_count, np.int64), graph.get_edge_endpoints()
    labels[prefix] = label_components(graph.induced_subgraph(prefix))
    start = int(labels[prefix].max(initial=-1)) + 1
    labels[core] = start + np.arange(len(core))
    minor = Graph.from_edges(range(start + len(core)), labels[tails], labels[heads])
    return minor.induced_subgraph(np.append(np.flatnonzero(minor.degrees[:start] > 1), labels[core]))


def _allocate_tree(graph: Graph, movable_count: int) -> ordering.EliminationTree:
    count, word_count = graph.vertex_count, -(-graph.vertex_count // 64)
    links, degrees = np.full(count, -1, ordering.TREE_LINK), np.arange(count + 1)
    adjacency, separators = (np.zeros((row_count, word_count), np.int64) for row_count in (count, count + 2))
    load_adjacency(graph.indptr, graph.indices, np.arange(count), adjacency.ravel(), word_count)
    # log2 Z per vertex of a regular graph: that of a clique, with a correction for paths and random graphs.
    entropies = np.log2(degrees + 2) / (degrees + 1) * (1 + 0.055 * np.log(np.maximum(degrees, 1)) ** 2)
    state = adjacency, separators, links, np.zeros(count + 1), np.empty(count)
    return ordering.EliminationTree(graph.indptr, graph.indices, *state, entropies, count - movable_count)
