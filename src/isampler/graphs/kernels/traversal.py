"""Breadth-first search."""

from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array


@kernel
def breadth_first(indptr: Array, indices: Array, roots: Array, order: Array, depths: Array) -> int:
    """List the vertices reached from `roots` in `order`, and return their number. `depths` starts at -1."""
    queue_start = queue_end = 0
    for root in roots:
        if depths[root] >= 0:
            continue
        depths[root], order[queue_end] = 0, root
        queue_end += 1
        while queue_start < queue_end:
            vertex = order[queue_start]
            queue_start += 1
            for arc in range(indptr[vertex], indptr[vertex + 1]):
                neighbor = indices[arc]
                if depths[neighbor] < 0:
                    depths[neighbor], order[queue_end] = depths[vertex] + 1, neighbor
                    queue_end += 1
    return queue_end
