"""Graph layout: a complex position for each vertex, with edges of about unit length."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from isampler import Graph
from isampler.arrays import Array

PIVOT_COUNT = 40
MAX_ALL_PAIRS_VERTEX_COUNT = 200
MAX_ITERATION_COUNT = 120
MAX_PAIR_UPDATE_COUNT = 3e7  # limits the iterations on a graph with many edges


def compute_layout(graph: Graph) -> Array:
    """Lay out each component by itself, and pack the components in rows, largest first."""
    labels = csgraph.connected_components(_to_csr_array(graph), directed=False)[1]
    components = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())[:-1]
    components.sort(key=len, reverse=True)
    cache: dict[tuple[bytes, bytes], Array] = {}  # small components are often identical
    layouts = []
    for vertex_indices in components:
        if len(vertex_indices) <= 2:
            layouts.append(np.arange(len(vertex_indices), dtype=complex))
            continue
        component = graph.induced_subgraph(vertex_indices)
        if (key := (component.indptr.tobytes(), component.indices.tobytes())) not in cache:
            cache[key] = _compute_component_layout(component)
        layouts.append(cache[key])
    positions = np.zeros(graph.vertex_count, complex)
    for vertex_indices, layout in zip(components, _pack_layouts(layouts), strict=True):
        positions[vertex_indices] = layout
    return positions


def _to_csr_array(graph: Graph) -> csr_array:
    arrays = np.ones(len(graph.indices)), graph.indices.copy(), graph.indptr.astype(np.int32)
    return csr_array(arrays, shape=(graph.vertex_count, graph.vertex_count))


def _compute_component_layout(graph: Graph) -> Array:
    """Return positions whose bounding box is wider than tall and has a corner at 0."""
    positions = _find_lattice_positions(graph)
    if positions is None:
        positions = _align_with_axes(graph, _compute_stress_layout(graph))
        positions *= max(1, (graph.vertex_count / 20 / positions.var()) ** 0.5)  # expands a dense layout
    if np.ptp(positions.imag) > np.ptp(positions.real):
        positions = 1j * positions.conj()
    return positions - complex(positions.real.min(), positions.imag.min())


def _find_lattice_positions(graph: Graph) -> Array | None:
    """Return column + i * row for each vertex of a rectangular grid, cylinder or torus, or else None."""
    if graph.degrees.max() > 4:
        return None
    neighbors = [set(graph.get_neighbors(vertex).tolist()) for vertex in range(graph.vertex_count)]
    corner, (tails, heads) = int(graph.degrees.argmin()), graph.get_edge_endpoints()
    for second in sorted(neighbors[corner]):
        rows = _find_lattice_rows(neighbors, corner, second)
        if len(rows) > 1 and np.array_equal(np.sort(rows, axis=None), np.arange(graph.vertex_count)):
            y, x = np.divmod(np.argsort(rows, axis=None), len(rows[0]))
            dy, dx = np.abs(y[tails] - y[heads]), np.abs(x[tails] - x[heads])
            if ((dx == 0) & np.isin(dy, (1, y.max())) | (dy == 0) & np.isin(dx, (1, x.max()))).all():
                return x + 1j * y
    return None


def _find_lattice_rows(neighbors: list[set[int]], first: int, second: int) -> list[list[int]]:
    """Return the straight path that starts with `first` and `second`, and the paths parallel to it.

    A straight path uses no two consecutive edges of a 4-cycle. Each later row completes 4-cycles on the last.
    """
    row, visited = [first, second], {first, second}
    while ahead := [v for v in neighbors[row[-1]] - visited if len(neighbors[v] & neighbors[row[-2]]) == 1]:
        row.append(min(ahead))
        visited.add(row[-1])
    rows = [row]
    while True:
        row = []
        for vertex in rows[-1]:
            adjacent = neighbors[vertex] & neighbors[row[-1]] if row else neighbors[vertex]
            if adjacent <= visited:
                return rows
            row.append(min(adjacent - visited))
            visited.add(row[-1])
        rows.append(row)


def _compute_stress_layout(graph: Graph) -> Array:
    """Run pivot multidimensional scaling, and then stress majorization on all pairs or on the edges."""
    uses_all_pairs = graph.vertex_count <= MAX_ALL_PAIRS_VERTEX_COUNT
    pivots, distances = _compute_pivot_distances(graph, graph.vertex_count if uses_all_pairs else PIVOT_COUNT)
    centered = distances**2
    centered -= centered.mean(axis=0)
    centered -= centered.mean(axis=1, keepdims=True)
    _, singular_values, vectors = np.linalg.svd(centered, full_matrices=False)
    positions = np.sqrt(singular_values[0]) * vectors[0] + 1j * np.sqrt(singular_values[1]) * vectors[1]
    positions /= max(np.abs(positions[graph.tails] - positions[graph.indices]).mean(), 1e-9)
    # The jitter separates vertices that have the same neighbors.
    positions += np.random.default_rng(0).normal(0, 0.01, (graph.vertex_count, 2)) @ [1, 1j]
    if not uses_all_pairs:
        return _minimize_stress(positions, graph.tails, graph.indices, np.ones(len(graph.indices)))
    rows, heads = np.nonzero(distances)
    return _minimize_stress(positions, pivots[rows], heads, distances[rows, heads])


def _compute_pivot_distances(graph: Graph, pivot_count: int) -> tuple[Array, Array]:
    """Return the pivots of a farthest-first traversal, and their distances to every vertex."""
    matrix, min_distances, pivots, rows = _to_csr_array(graph), np.full(graph.vertex_count, np.inf), [], []
    for _ in range(pivot_count):
        pivots.append(min_distances.argmax())
        rows.append(csgraph.dijkstra(matrix, indices=pivots[-1]))
        min_distances = np.minimum(min_distances, rows[-1])
    return np.array(pivots), np.array(rows, np.float64)


def _minimize_stress(positions: Array, tails: Array, heads: Array, lengths: Array) -> Array:
    """Move each of `tails` toward the position at which its distances to `heads` equal `lengths`."""
    weights = lengths**-2
    weights /= np.bincount(tails, weights)[tails]
    for _ in range(min(MAX_ITERATION_COUNT, int(MAX_PAIR_UPDATE_COUNT / len(tails)))):
        offsets = positions[tails] - positions[heads]
        moves = weights * offsets * (lengths / (np.abs(offsets) + 1e-9) - 1)
        positions = positions + 0.9 * (np.bincount(tails, moves.real) + 1j * np.bincount(tails, moves.imag))
    return positions


def _align_with_axes(graph: Graph, positions: Array) -> Array:
    """Rotate edges with 4-, 6- or 8-fold symmetry onto an axis, with the smallest bounding box."""
    angles = np.angle(positions[graph.tails] - positions[graph.indices])
    moments = {order: np.exp(1j * order * angles).sum() for order in (4, 6, 8)}
    order = max(moments, key=lambda order: abs(moments[order]) / order**0.1)
    rotations = np.exp(1j * (2 * np.pi * np.arange(order) - np.angle(moments[order])) / order)
    return min(np.outer(rotations, positions), key=lambda points: np.ptp(points.real) * np.ptp(points.imag))


def _pack_layouts(layouts: list[Array]) -> list[Array]:
    """Translate `layouts` into rows, by next-fit shelf packing."""
    boxes = [(layout.real.max() + 1.0, layout.imag.max() + 1.0) for layout in layouts]
    max_width = max([1.2 * sum(width * height for width, height in boxes) ** 0.5, *(box[0] for box in boxes)])
    packed, left, top, row_height = [], 0.0, 0.0, 0.0
    for layout, (width, height) in zip(layouts, boxes, strict=True):
        if left + width > max_width:
            left, top, row_height = 0.0, top + row_height, 0.0
        packed.append((layout + complex(left, top)).conj())
        left, row_height = left + width, max(row_height, height)
    return packed
