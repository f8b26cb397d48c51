"""The degeneracy order, and the complement of each vertex's neighborhood as bitsets."""

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, load_element, store_element
from isampler.methods.bulk.kernels.pack import GraphPack


@kernel
def orient_edges(
    indptr: Array, indices: Array, buffers: Array, later_counts: Array, neighbors: Array
) -> None:
    """Remove the vertices in a degeneracy order, with the bucket queue of Batagelj and Zaveršnik.

    `neighbors` is `indices` with each vertex's `later_counts` later neighbors first. `buffers` has four rows
    of n + 1 zeros, and the first receives the order.
    """
    vertex_count = len(indptr) - 1
    order, ranks, degrees, starts = buffers[0], buffers[1], buffers[2], buffers[3]
    for vertex in range(vertex_count):
        degrees[vertex] = indptr[vertex + 1] - indptr[vertex]
        starts[degrees[vertex]] += 1
    for degree in range(vertex_count):
        starts[degree + 1] += starts[degree]
    for vertex in range(vertex_count):
        starts[degrees[vertex]] -= 1
        ranks[vertex], order[starts[degrees[vertex]]] = starts[degrees[vertex]], vertex
    for rank in range(vertex_count):
        vertex = load_element(order, rank)
        front, back, degree = indptr[vertex], indptr[vertex + 1] - 1, load_element(degrees, vertex)
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            neighbor = load_element(indices, arc)
            neighbor_rank, neighbor_degree = load_element(ranks, neighbor), load_element(degrees, neighbor)
            store_element(neighbors, front if neighbor_rank > rank else back, neighbor)
            front, back = front + (neighbor_rank > rank), back - (neighbor_rank < rank)
            if neighbor_degree > degree:  # swap it to the start of its bucket, and move that boundary
                start = load_element(starts, neighbor_degree)
                displaced = load_element(order, start)
                store_element(order, neighbor_rank, displaced)
                store_element(ranks, displaced, neighbor_rank)
                store_element(order, start, neighbor)
                store_element(ranks, neighbor, start)
                store_element(starts, neighbor_degree, start + 1)
                store_element(degrees, neighbor, neighbor_degree - 1)
        later_counts[vertex] = front - indptr[vertex]


@inline_function
def _clear_bit(pack: GraphPack, row: int, vertex: int) -> None:
    index = row * len(pack.bitset_shape) + (vertex >> 6)
    store_element(pack.rows, index, load_element(pack.rows, index) & ~(1 << (vertex & 63)))


@kernel
def pack_neighborhoods(
    indptr: Array, neighbors: Array, later_counts: Array, roots: Array, local_indices: Array, pack: GraphPack
) -> None:
    """Fill each span with a root and its first neighbors, and clear the original graph's edges in its rows.

    The rows start as all ones. `local_indices` is a buffer of n zeros; the root's own index 0 marks nothing.
    """
    for index in range(len(roots)):
        root, start, end = roots[index], pack.spans[index, 0], pack.spans[index, 1]
        if index and root == roots[index - 1]:
            continue
        pack.vertex_indices[start], last_bit = root, later_counts[root]
        for vertex in range(1, end - start):
            neighbor = load_element(neighbors, indptr[root] + vertex - 1)
            store_element(pack.vertex_indices, start + vertex, neighbor)
            store_element(local_indices, neighbor, vertex)
            _clear_bit(pack, start + vertex, 0)
        for vertex in range(1, end - start):
            tail = load_element(pack.vertex_indices, start + vertex)
            first_arc = load_element(indptr, tail)
            for arc in range(first_arc, first_arc + load_element(later_counts, tail)):
                other = load_element(local_indices, load_element(neighbors, arc))
                if 0 < other <= last_bit:
                    _clear_bit(pack, start + vertex, other)
                    if vertex <= last_bit:
                        _clear_bit(pack, start + other, vertex)
        for row in range(start + 1, end):
            store_element(local_indices, load_element(pack.vertex_indices, row), 0)


@kernel
def select_candidates(later_counts: Array, roots: Array, is_usable: Array, pack: GraphPack) -> None:
    """Remove from each problem's candidates the root, the unusable vertices and all but later neighbors."""
    for index in range(len(roots)):
        for word in range(len(pack.bitset_shape)):
            mask = 0
            for vertex in range(max(word << 6, 1), min((word + 1) << 6, later_counts[roots[index]] + 1)):
                mask |= is_usable[pack.vertex_indices[pack.spans[index, 0] + vertex]] << (vertex & 63)
            pack.candidates[index, word] &= mask
