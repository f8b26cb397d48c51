"""Loading graphs of at most 64 vertices, each as 64 one-word rows of closed neighborhoods.

Each kernel fills the graphs at `slots`. A vertex count of REJECTED marks a graph that needs the general path.
"""

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, popcount

MAX_VERTEX_COUNT = 64
REJECTED = -1
SPARSE6_PREFIX, CHARACTER_OFFSET = ord(":"), 63


@inline_function
def _add_edge(rows: Array, slot: int, tail: int, head: int) -> None:
    rows[slot, tail] |= 1 << head
    rows[slot, head] |= 1 << tail


@inline_function
def _read_bit(text: Array, start: int, index: int) -> int:
    return (text[start + index // 6] - CHARACTER_OFFSET) >> (5 - index % 6) & 1


@inline_function
def _decode_graph6(text: Array, start: int, rows: Array, slot: int) -> int:
    vertex_count, bits, bit_count = text[start] - CHARACTER_OFFSET, 0, 0
    for head in range(vertex_count):
        rows[slot, head] = 1 << head
        for tail in range(head):
            if bit_count == 0:
                start += 1
                bits, bit_count = text[start] - CHARACTER_OFFSET, 6
            bit_count -= 1
            rows[slot, tail] |= (bits >> bit_count & 1) << head
            rows[slot, head] |= (bits >> bit_count & 1) << tail
    return vertex_count


@inline_function
def _decode_sparse6(text: Array, start: int, end: int, rows: Array, slot: int) -> int:
    """A loop or a repeated edge is rejected, since the reader gives it a note."""
    vertex_count, width, current = text[start] - CHARACTER_OFFSET, 1, 0
    for vertex in range(vertex_count):
        rows[slot, vertex] = 1 << vertex
        width += vertex >> width
    for group in range(0, 6 * (end - start - 1) - width, width + 1):
        vertex, current = 0, current + _read_bit(text, start + 1, group)
        for index in range(group + 1, group + 1 + width):
            vertex = vertex << 1 | _read_bit(text, start + 1, index)
        if max(vertex, current) >= vertex_count:
            break
        if vertex > current:
            current = vertex
        elif rows[slot, current] >> vertex & 1:
            return REJECTED
        else:
            _add_edge(rows, slot, vertex, current)
    return vertex_count


@kernel
def load_records(text: Array, ends: Array, slots: Array, rows: Array, vertex_counts: Array) -> None:
    """Decode valid graph6 and sparse6 records of at most 62 vertices. Record i ends at `text[ends[i]]`."""
    for index in range(len(slots)):
        start, slot = ends[index - 1] if index else 0, slots[index]
        if text[start] == SPARSE6_PREFIX:
            vertex_counts[slot] = _decode_sparse6(text, start + 1, ends[index], rows, slot)
        else:
            vertex_counts[slot] = _decode_graph6(text, start, rows, slot)


@kernel
def load_arcs(indptr: Array, indices: Array, slots: Array, rows: Array, vertex_counts: Array) -> None:
    """Load the concatenated CSR arrays of graphs whose `vertex_counts` are given."""
    first_vertex = first_arc = 0
    for slot in slots:
        for vertex in range(vertex_counts[slot]):
            rows[slot, vertex] = 1 << vertex
            for arc in range(indptr[first_vertex + vertex], indptr[first_vertex + vertex + 1]):
                rows[slot, vertex] |= 1 << indices[first_arc + arc]
        first_vertex += vertex_counts[slot] + 1
        first_arc += indptr[first_vertex - 1]


@inline_function
def _count_edges(rows: Array, slot: int, vertex_count: int) -> int:
    arc_count = -vertex_count
    for vertex in range(vertex_count):
        arc_count += popcount(rows[slot, vertex])
    return arc_count // 2


@inline_function
def _get_mask(bit_count: int) -> int:
    return (1 << bit_count) - 1 if bit_count < MAX_VERTEX_COUNT else -1


@inline_function
def _build_line_graph(rows: Array, slot: int, vertex_count: int, buffer: Array) -> int:
    """The rows of `buffer` hold each vertex's incident edges, and each edge's two endpoints."""
    if _count_edges(rows, slot, vertex_count) > MAX_VERTEX_COUNT:
        return REJECTED
    edge_count = 0
    for head in range(vertex_count):
        tails, buffer[0, head] = rows[slot, head] & _get_mask(head), 0
        while tails:
            tail, tails = count_trailing_zeros(tails), tails & (tails - 1)
            buffer[0, tail] |= 1 << edge_count
            buffer[0, head] |= 1 << edge_count
            buffer[1, edge_count], buffer[2, edge_count] = tail, head
            edge_count += 1
    for edge in range(edge_count):
        rows[slot, edge] = buffer[0, buffer[1, edge]] | buffer[0, buffer[2, edge]]
    return edge_count


@kernel
def transform_graphs(rows: Array, sizes: Array, complement: int, line_graph: int, buffer: Array) -> None:
    """Take the complement and then the line graph, if requested.

    The rows of `sizes` are the vertex counts, and receive the edge counts and the sets of all vertices.
    """
    for slot in range(len(rows)):
        for vertex in range(sizes[0, slot] if complement else 0):
            rows[slot, vertex] = ~rows[slot, vertex] & _get_mask(sizes[0, slot]) | 1 << vertex
        if line_graph and sizes[0, slot] != REJECTED:
            sizes[0, slot] = _build_line_graph(rows, slot, sizes[0, slot], buffer)
        vertex_count = max(sizes[0, slot], 0)
        sizes[1, slot], sizes[2, slot] = _count_edges(rows, slot, vertex_count), _get_mask(vertex_count)
