"""Peeling, greedy fractional coloring, and the clique expansion of the entropy."""

from typing import NamedTuple

from isampler.graphs.kernels.cliques import find_arc
from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array, count_trailing_zeros, load_element, popcount, store_element

MAX_LOCAL_VERTEX_COUNT = 62  # the neighbors of higher rank are the bits of one int64


class CliqueTerms(NamedTuple):
    """Term i is `signs[i]` (f(B + `owners[i]`) - f(B)) for the clique B = `members[rows == i]`."""

    owners: Array
    signs: Array
    rows: Array
    members: Array


@kernel
def peel_vertices(indptr: Array, indices: Array, demands: Array, excesses: Array, stack: Array) -> None:
    """Delete the vertices whose excess is at most 0, subtracting their demands from their neighbors'."""
    end = 0
    for vertex in range(len(demands)):
        if excesses[vertex] <= 0:
            stack[end], end = vertex, end + 1
    while end:
        vertex, end = stack[end - 1], end - 1
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            neighbor = indices[arc]
            if 0 < excesses[neighbor] <= demands[vertex]:
                stack[end], end = neighbor, end + 1
            excesses[neighbor] -= demands[vertex]


@kernel
def assign_slots(indptr: Array, indices: Array, order: Array, deficits: Array, schedule: Array) -> None:
    """Give each vertex, in `order`, the first slots that no neighbor has, until its deficit is 0.

    Row v of `schedule` has a bit for each slot of v. Its initial slots count against its deficit.
    """
    width = schedule.shape[1]
    for vertex in order:
        deficit = load_element(deficits, vertex)
        for column in range(width):
            deficit -= popcount(load_element(schedule, vertex * width + column))
        for column in range(width):
            if deficit <= 0:
                break
            assigned = blocked = load_element(schedule, vertex * width + column)
            for arc in range(load_element(indptr, vertex), load_element(indptr, vertex + 1)):
                blocked |= load_element(schedule, load_element(indices, arc) * width + column)
            while deficit > 0 and ~blocked:
                lowest_bit = ~blocked & (blocked + 1)
                assigned, blocked, deficit = assigned | lowest_bit, blocked | lowest_bit, deficit - 1
            store_element(schedule, vertex * width + column, assigned)
        store_element(deficits, vertex, deficit)


@kernel
def list_clique_terms(
    indptr: Array, indices: Array, ranks: Array, local: Array, stack: Array, terms: CliqueTerms
) -> int:
    """Expand the cliques whose vertex of least rank is each owner, by Bron-Kerbosch pivoting.

    Return 2³² times the term count plus the member count, or -1 if a buffer is too small. A row of `local`
    holds a neighbor and its adjacency mask, and a row of `stack` a sign, a clique and its common neighbors.
    """
    term_count = member_count = 0
    for owner in range(len(ranks)):
        size = 0
        for arc in range(indptr[owner], indptr[owner + 1]):
            if ranks[indices[arc]] > ranks[owner]:
                if size == MAX_LOCAL_VERTEX_COUNT:
                    return -1
                local[size, 0], local[size, 1] = indices[arc], 0
                for other in range(size):
                    if find_arc(indptr, indices, local[size, 0], local[other, 0]) >= 0:
                        local[size, 1] |= 1 << other
                        local[other, 1] |= 1 << size
                size += 1
        stack[0, 0], stack[0, 1], stack[0, 2], depth = 1, 0, (1 << size) - 1, 1
        while depth:
            depth -= 1
            sign, clique, candidates = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if not candidates:
                if term_count == len(terms.owners) or member_count + size > len(terms.members):
                    return -1
                terms.owners[term_count], terms.signs[term_count] = owner, sign
                while clique:
                    terms.members[member_count] = local[count_trailing_zeros(clique), 0]
                    terms.rows[member_count], member_count = term_count, member_count + 1
                    clique &= clique - 1
                term_count += 1
                continue
            pivot, pivot_degree = 0, -1
            for index in range(size):
                if candidates >> index & 1 and popcount(candidates & local[index, 1]) > pivot_degree:
                    pivot, pivot_degree = index, popcount(candidates & local[index, 1])
            for index in range(size):
                if (candidates & ~local[pivot, 1]) >> index & 1:
                    common = candidates & local[index, 1]
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = sign, clique | 1 << index, common
                    depth += 1
                    if index != pivot:  # at the pivot, this term cancels the cliques without it
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = -sign, clique, common
                        candidates, depth = candidates ^ 1 << index, depth + 1
    return term_count << 32 | member_count
