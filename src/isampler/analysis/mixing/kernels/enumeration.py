"""Greedy construction and exhaustive enumeration of independent sets."""

from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array, is_cancelled


@kernel
def add_greedily(indptr: Array, indices: Array, order: Array, state: Array) -> None:
    """Add to the 0/1 `state` each vertex of `order` that is free when it is visited."""
    for vertex in order:
        blocked = 0
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            blocked |= state[indices[arc]]
        state[vertex] = blocked == 0


@kernel
def enumerate_sets(adjacency: Array, candidates: Array, stack: Array, tree: Array, cancel_flag: Array) -> int:
    """Fill `tree` depth first, and return the number of independent sets, or -1 if they do not fit.

    A set's row of `tree` is its size, its largest vertex and the row of the set without that vertex. At each
    depth, `candidates` lists the vertices that extend the current set, and `stack` holds that set's row, the
    index of the next candidate and the number of candidates.
    """
    for vertex in range(len(adjacency)):
        candidates[0, vertex] = vertex
    stack[0, 2], depth, set_count = len(adjacency), 0, 1
    while depth >= 0 and not is_cancelled(cancel_flag):
        parent, position, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        if position == end:
            depth -= 1
            continue
        if set_count == len(tree) or 2 << depth > len(tree):  # all subsets of the next set are independent
            return -1
        vertex, candidate_count = candidates[depth, position], 0
        for index in range(position + 1, end):
            candidates[depth + 1, candidate_count] = candidates[depth, index]
            candidate_count += 1 - adjacency[vertex, candidates[depth, index]]
        stack[depth, 1] += 1
        depth += 1
        tree[set_count, 0], tree[set_count, 1], tree[set_count, 2] = depth, vertex, parent
        stack[depth, 0], stack[depth, 1], stack[depth, 2] = set_count, 0, candidate_count
        set_count += 1
    return set_count
