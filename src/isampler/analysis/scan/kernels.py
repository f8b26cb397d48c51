"""Sums over the free vertices of samples, and the propagation of forced colors."""

from isampler.jit.bit_parallel import get_blocked_lanes
from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array, add_to_lanes, load_element, popcount


@kernel
def sum_over_free_vertices(indptr: Array, indices: Array, words: Array, terms: Array, totals: Array) -> None:
    """Add to each lane's total the `terms` of the vertices that have no neighbor in its set."""
    for vertex in range(len(terms)):
        add_to_lanes(totals, ~get_blocked_lanes(indptr, indices, words, vertex), load_element(terms, vertex))


@kernel
def propagate_colors(indptr: Array, indices: Array, allowed: Array, queue: Array, seed_count: int) -> int:
    """Remove forced colors from the neighbors' `allowed` masks. Return the number of forced vertices.

    The first `seed_count` vertices of `queue` have one allowed color. A conflict returns -1.
    """
    start, end = 0, seed_count
    while start < end:
        vertex = queue[start]
        start += 1
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            neighbor = indices[arc]
            if allowed[neighbor] & allowed[vertex]:
                allowed[neighbor] ^= allowed[vertex]
                if not allowed[neighbor]:
                    return -1
                if popcount(allowed[neighbor]) == 1:
                    queue[end] = neighbor
                    end += 1
    return end
