"""Branch and bound on bitsets, bounded by a greedy weighted clique cover and unit propagation.

The subproblem of a *root* is the heaviest independent set whose largest vertex is that root.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import (
    Array,
    count_leading_zeros,
    count_trailing_zeros,
    is_cancelled,
    load_element,
    popcount,
    store_element,
)

# The indices of `Workspace.counters`.
BEST_WEIGHT, BEST_SIZE, FINISHED_COUNT, WORK = range(COUNTER_COUNT := 4)
VERTEX_WORK = 4  # the cost of covering one vertex, besides its words
RANDOM_MULTIPLIER = 6364136223846793005  # of Knuth's linear congruential generator


class OrderedGraph(NamedTuple):
    """Each vertex's smaller neighbors or, with `is_complement`, its smaller non-neighbors."""

    indptr: Array
    indices: Array
    weights: Array
    is_complement: int


class Workspace(NamedTuple):
    """The subproblem of one root. Bitsets are over its candidates, numbered from 0."""

    local_indices: Array  # of each vertex, or -1
    vertices: Array
    weights: Array
    residual_weights: Array
    clique: Array
    clique_weights: Array  # the part of each that no conflict has used
    unit_cliques: Array  # in order of propagation
    is_unit: Array
    path: Array  # the candidate selected at each depth
    path_weights: Array
    best_set: Array
    multipliers: Array  # in a probe, the number of nodes that the node at each depth represents
    adjacency: Array  # flat, with a bitset for each candidate
    cliques: Array  # flat, with a bitset for each clique of the cover
    removals: Array  # flat, with the vertices that each propagated vertex removes
    bitsets: Array  # flat: a buffer, then the candidates and the branching set at each depth
    counters: Array


@inline_function
def load_subproblem(graph: OrderedGraph, space: Workspace, root: int) -> int:
    """Load the candidates that are compatible with `root`, and return their number of words.

    Return -1 if their total weight cannot improve on the best set.
    """
    arc, end, size, total_weight = graph.indptr[root], graph.indptr[root + 1], 0, graph.weights[root]
    for index in range(end - arc if graph.is_complement else root):
        if not graph.is_complement and arc < end and graph.indices[arc] == index:
            arc += 1
            continue
        space.vertices[size] = graph.indices[arc + index] if graph.is_complement else index
        space.weights[size] = graph.weights[space.vertices[size]]
        total_weight, size = total_weight + space.weights[size], size + 1
    space.counters[WORK] += VERTEX_WORK * (size + 1)
    if total_weight <= space.counters[BEST_WEIGHT]:
        return -1
    word_count = (size + 63) >> 6
    for word in range(size * word_count):
        space.adjacency[word] = -graph.is_complement
    for word in range(word_count):
        space.bitsets[word_count + word] = -1 if size - 64 * word >= 64 else (1 << size - 64 * word) - 1
    for index, vertex in enumerate(space.vertices[:size]):
        space.local_indices[vertex] = index
        space.adjacency[index * word_count + (index >> 6)] &= ~(1 << (index & 63))
        space.counters[WORK] += word_count + 2 * (graph.indptr[vertex + 1] - graph.indptr[vertex])
        for neighbor in graph.indices[graph.indptr[vertex] : graph.indptr[vertex + 1]]:
            other = space.local_indices[neighbor]
            if other >= 0:
                space.adjacency[index * word_count + (other >> 6)] ^= 1 << (other & 63)
                space.adjacency[other * word_count + (index >> 6)] ^= 1 << (index & 63)
    for vertex in space.vertices[:size]:
        space.local_indices[vertex] = -1
    return word_count


@inline_function
def remove_neighbors(space: Workspace, vertex: int, unit_index: int, word_count: int) -> None:
    """Move the neighbors of `vertex` from the first bitset to the removals of `unit_index`."""
    for word in range(word_count):
        bits = load_element(space.bitsets, word)
        removed = bits & load_element(space.adjacency, vertex * word_count + word)
        store_element(space.removals, unit_index * word_count + word, removed)
        store_element(space.bitsets, word, bits ^ removed)


@inline_function
def propagate_units(space: Workspace, vertex: int, clique_count: int, word_count: int) -> tuple[int, int]:
    """Select `vertex`, and then the last vertex of each clique that has one left, until a clique has none.

    Return the number of `unit_cliques` up to that one, or 0 if there is no conflict; and the work.
    """
    for word in range(word_count):
        space.bitsets[word] = -1
    for clique in range(clique_count):
        space.is_unit[clique] = not space.clique_weights[clique]
    remove_neighbors(space, vertex, 0, word_count)
    unit_count, clique, unchanged_count, work = 0, 0, 0, clique_count
    while unchanged_count < clique_count:
        clique, unchanged_count = clique - 1 if clique else clique_count - 1, unchanged_count + 1
        if load_element(space.is_unit, clique):
            continue
        remaining_count, last, work = 0, 0, work + word_count + 1
        for word in range(word_count):
            bits = load_element(space.cliques, clique * word_count + word) & load_element(space.bitsets, word)
            remaining_count += popcount(bits)
            last = 64 * word + count_trailing_zeros(bits) if bits else last
        if remaining_count <= 1:
            space.unit_cliques[unit_count], space.is_unit[clique] = clique, 1
            unit_count, unchanged_count, work = unit_count + 1, 0, work + 2 * (word_count + VERTEX_WORK)
            if not remaining_count:
                return unit_count, work
            remove_neighbors(space, last, unit_count, word_count)
    return 0, work


@inline_function
def absorb_weight(space: Workspace, vertex: int, clique_count: int, word_count: int) -> tuple[int, int]:
    """Find cliques that no independent set with `vertex` meets all of, as in MaxSAT (Li and Quan, 2010).

    An equal part of the weight of each then also covers that much of `vertex`. Return the part and the work.
    """
    unit_count, work = propagate_units(space, vertex, clique_count, word_count)
    weight = space.residual_weights[vertex] if unit_count else 0
    for word in range(word_count):
        space.bitsets[word] = 0  # the vertices whose removal the conflict needs
    for index in range(unit_count - 1, -1, -1):
        clique, is_needed = space.unit_cliques[index], index == unit_count - 1
        for word in range(word_count):
            is_needed |= space.bitsets[word] & space.removals[(index + 1) * word_count + word] != 0
        if is_needed:
            weight = min(weight, space.clique_weights[clique])
            for word in range(word_count):
                space.bitsets[word] |= space.cliques[clique * word_count + word]
        space.is_unit[clique] = is_needed
    for clique in space.unit_cliques[:unit_count]:
        space.clique_weights[clique] -= weight * space.is_unit[clique]
    return weight, work


@inline_function
def find_branching_set(space: Workspace, candidates: int, word_count: int, budget: int) -> int:
    """Cover candidates with cliques of total weight at most `budget`, and return the work.

    The bitset after that at the offset `candidates` receives those whose weight is not fully covered. Every
    independent set that outweighs `budget` contains one of them.
    """
    bitsets, residuals, uncovered, work = space.bitsets, space.residual_weights, candidates + word_count, 0
    for word in range(word_count):
        bits = load_element(bitsets, candidates + word)
        store_element(bitsets, uncovered + word, bits)
        while bits:
            vertex, bits = 64 * word + count_trailing_zeros(bits), bits & bits - 1
            store_element(residuals, vertex, load_element(space.weights, vertex))
    clique_count = 0
    while budget:
        size, clique_weight = 0, budget
        for word in range(word_count):
            store_element(bitsets, word, load_element(bitsets, uncovered + word))
        for word in range(word_count):
            bits, members = load_element(bitsets, word), 0
            while bits:
                vertex, members = 64 * word + count_trailing_zeros(bits), members | bits & -bits
                store_element(space.clique, size, vertex)
                size, clique_weight = size + 1, min(clique_weight, load_element(residuals, vertex))
                bits &= load_element(space.adjacency, vertex * word_count + word)
                for later in range(word + 1, word_count):
                    row = load_element(space.adjacency, vertex * word_count + later)
                    store_element(bitsets, later, load_element(bitsets, later) & row)
            store_element(space.cliques, clique_count * word_count + word, members)
        if not size:
            break
        for index in range(size):
            vertex = load_element(space.clique, index)
            residual, offset = load_element(residuals, vertex) - clique_weight, uncovered + (vertex >> 6)
            store_element(residuals, vertex, residual)
            store_element(bitsets, offset, load_element(bitsets, offset) ^ int(not residual) << (vertex & 63))
        budget, work = budget - clique_weight, work + (size + 1) * (word_count + VERTEX_WORK)
        space.clique_weights[clique_count], clique_count = clique_weight, clique_count + 1
    for word in range(word_count if clique_count else 0):
        while bitsets[uncovered + word]:
            vertex = 64 * word + count_trailing_zeros(bitsets[uncovered + word])
            absorbed_weight, unit_work = absorb_weight(space, vertex, clique_count, word_count)
            work += unit_work
            if not absorbed_weight:
                return work + 4 * (word_count + VERTEX_WORK)
            residuals[vertex] -= absorbed_weight
            bitsets[uncovered + word] ^= int(not residuals[vertex]) << (vertex & 63)
    return work + 4 * (word_count + VERTEX_WORK)


@inline_function
def pop_branching_vertex(bitsets: Array, candidates: int, word_count: int) -> int:
    """Remove the largest vertex of the branching set from it and from the candidates. Return it, or -1."""
    for word in range(word_count - 1, -1, -1):
        if bitsets[candidates + word_count + word]:
            bit = 63 - count_leading_zeros(bitsets[candidates + word_count + word])
            bitsets[candidates + word_count + word] ^= 1 << bit
            bitsets[candidates + word] ^= 1 << bit
            return int(64 * word + bit)
    return -1


@inline_function
def select_vertex(space: Workspace, vertex: int, depth: int, word_count: int) -> None:
    """Append `vertex` to the path, and write the candidates of the next depth."""
    candidates = (2 * depth + 1) * word_count
    for word in range(word_count):
        row = space.adjacency[vertex * word_count + word]
        space.bitsets[candidates + 2 * word_count + word] = space.bitsets[candidates + word] & ~row
    space.path[depth] = vertex
    space.path_weights[depth + 1] = space.path_weights[depth] + space.weights[vertex]


@kernel
def search_roots(
    graph: OrderedGraph, space: Workspace, roots: Array, max_work: int, probe_seed: int, cancel_flag: Array
) -> float:
    """Improve the best set on the subproblems of `roots`, and return the work.

    If `probe_seed` is not 0, follow one random branch at each node, and return Knuth's unbiased estimate of
    the work of the full search.
    """
    counters, bitsets, estimated_work, random_state = space.counters, space.bitsets, 0.0, probe_seed
    for root in roots:
        previous_work = counters[WORK]
        word_count = load_subproblem(graph, space, root)
        estimated_work += counters[WORK] - previous_work
        depth, is_new_node = -1 if word_count < 0 else 0, True
        space.path_weights[0], space.multipliers[0] = graph.weights[root], 1.0
        while depth >= 0:
            if counters[WORK] > max_work or is_cancelled(cancel_flag):
                return estimated_work
            candidates, weight, branch_count = (2 * depth + 1) * word_count, space.path_weights[depth], 0
            if is_new_node:
                if weight > counters[BEST_WEIGHT]:
                    counters[BEST_WEIGHT], counters[BEST_SIZE] = weight, depth + 1
                    space.best_set[depth] = root
                    for index in range(depth):
                        space.best_set[index] = space.vertices[space.path[index]]
                work = find_branching_set(space, candidates, word_count, counters[BEST_WEIGHT] - weight)
                counters[WORK] += work
                estimated_work += space.multipliers[depth] * work
            if probe_seed:
                random_state = random_state * RANDOM_MULTIPLIER + 1
                for word in range(word_count):
                    branch_count += popcount(bitsets[candidates + word_count + word])
                for _ in range((random_state >> 33 & 0x7FFFFFFF) % max(branch_count, 1)):
                    pop_branching_vertex(bitsets, candidates, word_count)
            vertex = pop_branching_vertex(bitsets, candidates, word_count)
            is_new_node = vertex >= 0
            if not is_new_node:
                depth = -1 if probe_seed else depth - 1
                continue
            select_vertex(space, vertex, depth, word_count)
            space.multipliers[depth + 1] = space.multipliers[depth] * max(branch_count, 1)
            depth += 1
        counters[FINISHED_COUNT] += 1
    return estimated_work
