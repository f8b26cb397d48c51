"""A greedy edge clique cover."""

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array


@inline_function
def find_arc(indptr: Array, indices: Array, tail: int, head: int) -> int:
    """Return the index in `indices` of the arc from `tail` to `head`, or -1."""
    low, high = indptr[tail], indptr[tail + 1]
    while low < high:
        middle = (low + high) >> 1
        if indices[middle] < head:
            low = middle + 1
        else:
            high = middle
    return low if low < indptr[tail + 1] and indices[low] == head else -1


@kernel
def cover_edges(
    indptr: Array, indices: Array, max_size: int, covered: Array, starts: Array, members: Array, budget: int
) -> int:
    """Cover the arcs where `covered` is 0 with cliques of up to `max_size` vertices, and return their number.

    Clique i is `members[starts[i]:starts[i + 1]]`. It grows from an uncovered edge through the neighbors of
    the endpoint of smaller degree: first those on uncovered edges, then the others. The cover is partial if
    `members` is full, or after `budget` adjacency tests.
    """
    clique_count = end = 0
    for vertex in range(len(indptr) - 1):
        degree = indptr[vertex + 1] - indptr[vertex]
        for first_arc in range(indptr[vertex], indptr[vertex + 1]):
            neighbor, start = indices[first_arc], end
            if covered[first_arc] or indptr[neighbor + 1] - indptr[neighbor] < degree:
                continue
            if budget < 0 or end + max_size > len(members):
                return clique_count
            members[end], members[end + 1] = vertex, neighbor
            end += 2
            for step in range(2 * degree):
                arc = indptr[vertex] + step % degree
                if covered[arc] == step // degree and end - start < max_size:
                    index = start + 1
                    while index < end and find_arc(indptr, indices, indices[arc], members[index]) >= 0:
                        index += 1
                    budget -= index - start
                    if index == end:
                        members[end] = indices[arc]
                        end += 1
            for i in range(start, end):
                for j in range(start, end):
                    if i != j:
                        covered[find_arc(indptr, indices, members[i], members[j])] = 1
            clique_count += 1
            starts[clique_count] = end
    return clique_count
