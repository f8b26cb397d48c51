"""Greedy construction and iterated local search for an independent set of large total weight."""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, is_cancelled
from isampler.jit.rng import fill_random_buffer

# The indices of `SearchState.counters`.
WEIGHT, BEST_WEIGHT, SIZE, WORK, WORKLIST_SIZE, LOG_SIZE, DIRTY_COUNT, STAMP = range(COUNTER_COUNT := 8)
MAX_SWAP_ATTEMPTS = 4  # first vertices tried for one (1, k)-swap
PHASE_ITERATIONS_PER_VERTEX = 4  # phases that accept no loss of weight alternate with phases that may
RANDOM_MASK = (1 << 62) - 1


class SearchState(NamedTuple):
    """The current independent set, whose vertices are the *members*, and the best set so far."""

    indptr: Array
    indices: Array
    weights: Array  # int64
    is_member: Array
    tightness: Array  # the number of adjacent members
    neighbor_weights: Array  # their total weight
    neighbor_xor: Array  # the XOR of their indices, which is the adjacent member if there is only one
    worklist: Array  # a stack of the vertices at which a swap may have become possible
    is_queued: Array
    undo_log: Array  # the vertices flipped in this iteration
    is_best_member: Array
    dirty_vertices: Array  # those flipped since `is_best_member` was updated
    is_dirty: Array
    stamps: Array
    candidates: Array  # a buffer for the 1-tight neighbors of a member
    selection: Array  # a buffer for an independent subset of them
    random_words: Array
    counters: Array


@inline_function
def sift_up(heap: Array, positions: Array, priorities: Array, vertex: int, index: int) -> None:
    """Insert `vertex` at or above `index`, and above equal priorities, so that the set grows locally."""
    while index and priorities[heap[(index - 1) >> 1]] <= priorities[vertex]:
        heap[index] = heap[(index - 1) >> 1]
        positions[heap[index]] = index
        index = (index - 1) >> 1
    heap[index], positions[vertex] = vertex, index


@kernel
def order_by_residual_degree(
    indptr: Array, indices: Array, weights: Array, order: Array, buffers: Array, priorities: Array
) -> int:
    """Repeatedly select the vertex of largest weight/(degree + 1) and delete its closed neighborhood.

    `order` is a permutation that breaks ties. It receives the selected vertices, whose number is returned.
    `buffers` has the shape (3, vertex_count).
    """
    heap, positions, degrees = buffers[0], buffers[1], buffers[2]
    for index, vertex in enumerate(order):
        degrees[vertex] = indptr[vertex + 1] - indptr[vertex]
        priorities[vertex] = weights[vertex] / (degrees[vertex] + 1)
        sift_up(heap, positions, priorities, vertex, index)
    selected_count = 0
    for heap_size in range(len(order) - 1, -1, -1):
        vertex, index = heap[0], 0
        while 2 * index + 1 < heap_size:
            child = 2 * index + 1
            child += child + 1 < heap_size and priorities[heap[child + 1]] > priorities[heap[child]]
            if priorities[heap[child]] < priorities[heap[heap_size]]:
                break
            heap[index], positions[heap[child]], index = heap[child], index, child
        heap[index], positions[heap[heap_size]] = heap[heap_size], index
        if degrees[vertex] < 0:  # deleted
            continue
        order[selected_count], degrees[vertex] = vertex, -1
        selected_count += 1
        for neighbor in indices[indptr[vertex] : indptr[vertex + 1]]:
            if degrees[neighbor] >= 0:
                degrees[neighbor] = -1
                for other in indices[indptr[neighbor] : indptr[neighbor + 1]]:
                    if degrees[other] > 0:
                        priorities[other] = weights[other] / degrees[other]
                        degrees[other] -= 1
                        sift_up(heap, positions, priorities, other, positions[other])
    return selected_count


@inline_function
def enqueue_vertex(state: SearchState, vertex: int) -> None:
    if not state.is_queued[vertex]:
        state.is_queued[vertex], state.worklist[state.counters[WORKLIST_SIZE]] = 1, vertex
        state.counters[WORKLIST_SIZE] += 1


@inline_function
def flip_vertex(state: SearchState, vertex: int) -> None:
    """Insert `vertex` into the set, or remove it."""
    counters, sign = state.counters, -1 if state.is_member[vertex] else 1
    weight = sign * state.weights[vertex]
    state.is_member[vertex] = sign > 0
    counters[WEIGHT] += weight
    counters[SIZE] += sign
    counters[WORK] += 1 + state.indptr[vertex + 1] - state.indptr[vertex]
    if not state.is_dirty[vertex]:
        state.is_dirty[vertex], state.dirty_vertices[counters[DIRTY_COUNT]] = 1, vertex
        counters[DIRTY_COUNT] += 1
    for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
        neighbor = state.indices[arc]
        state.tightness[neighbor] += sign
        state.neighbor_weights[neighbor] += weight
        state.neighbor_xor[neighbor] ^= vertex


@inline_function
def flip_and_log(state: SearchState, vertex: int) -> None:
    """Flip `vertex`. A log that overflows keeps its count, and its iteration is not undone."""
    flip_vertex(state, vertex)
    if state.counters[LOG_SIZE] < len(state.undo_log):
        state.undo_log[state.counters[LOG_SIZE]] = vertex
    state.counters[LOG_SIZE] += 1


@inline_function
def force_vertex(state: SearchState, vertex: int) -> None:
    """Insert `vertex`, remove the adjacent members, and queue the vertices that this affects."""
    flip_and_log(state, vertex)
    enqueue_vertex(state, vertex)
    for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
        member = state.indices[arc]
        if state.is_member[member]:
            flip_and_log(state, member)
            for other in state.indices[state.indptr[member] : state.indptr[member + 1]]:
                if state.weights[other] > state.neighbor_weights[other]:
                    enqueue_vertex(state, other)
                elif state.tightness[other] == 1:
                    enqueue_vertex(state, state.neighbor_xor[other])


@inline_function
def find_swap(state: SearchState, member: int, random_word: int) -> int:
    """Select independent 1-tight neighbors that outweigh `member`, and return their number or 0."""
    counters, candidate_count, total_weight = state.counters, 0, 0
    counters[WORK] += state.indptr[member + 1] - state.indptr[member]
    for neighbor in state.indices[state.indptr[member] : state.indptr[member + 1]]:
        if state.tightness[neighbor] == 1 and state.weights[neighbor]:
            state.candidates[candidate_count] = neighbor
            candidate_count += 1
            total_weight += state.weights[neighbor]
    if total_weight <= state.weights[member]:
        return 0
    for attempt in range(min(max(candidate_count - 1, 1), MAX_SWAP_ATTEMPTS)):
        counters[STAMP] += 1
        selected_count, gain = 0, -state.weights[member]
        for offset in range(candidate_count):
            vertex = state.candidates[(random_word + attempt + offset) % candidate_count]
            if state.stamps[vertex] != counters[STAMP]:
                state.selection[selected_count] = vertex
                selected_count += 1
                gain += state.weights[vertex]
                counters[WORK] += state.indptr[vertex + 1] - state.indptr[vertex]
                for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
                    state.stamps[state.indices[arc]] = counters[STAMP]
        if gain > 0:
            return selected_count
    return 0


@inline_function
def apply_swaps(state: SearchState, forced_vertex: int, random_word: int, cancel_flag: Array) -> None:
    """Apply improving (ω, 1)-swaps and (1, k)-swaps at the queued vertices, keeping `forced_vertex`."""
    while state.counters[WORKLIST_SIZE] and not is_cancelled(cancel_flag):
        state.counters[WORKLIST_SIZE] -= 1
        vertex, selected_count = state.worklist[state.counters[WORKLIST_SIZE]], 0
        state.is_queued[vertex] = 0
        if state.is_member[vertex]:
            selected_count = 0 if vertex == forced_vertex else find_swap(state, vertex, random_word)
        elif state.weights[vertex] > state.neighbor_weights[vertex]:
            is_blocked = state.tightness[vertex] == 1 and state.neighbor_xor[vertex] == forced_vertex
            state.selection[0], selected_count = vertex, 0 if is_blocked else 1
        for selected in state.selection[:selected_count]:
            force_vertex(state, selected)


@inline_function
def update_best_set(state: SearchState) -> None:
    counters = state.counters
    if counters[WEIGHT] > counters[BEST_WEIGHT]:
        for vertex in state.dirty_vertices[: counters[DIRTY_COUNT]]:
            state.is_best_member[vertex], state.is_dirty[vertex] = state.is_member[vertex], 0
        counters[BEST_WEIGHT], counters[DIRTY_COUNT] = counters[WEIGHT], 0


@kernel
def construct_set(state: SearchState, order: Array, cancel_flag: Array) -> None:
    """Insert the vertices of `order` greedily into the empty set, and then apply swaps."""
    for vertex in order:
        if not state.tightness[vertex] and state.weights[vertex]:
            flip_vertex(state, vertex)
    for vertex in range(len(state.weights)):
        enqueue_vertex(state, vertex)
    apply_swaps(state, -1, 0, cancel_flag)
    update_best_set(state)


@kernel
def iterate_search(state: SearchState, generator: Array, max_work: int, cancel_flag: Array) -> None:
    """Force a random vertex into the set, apply swaps, and accept or undo, until `max_work` is spent.

    A loss of d mean member weights that ends D of them below the best set is accepted with probability
    1/(1 + dD), in every second phase.
    """
    counters, vertex_count, iteration = state.counters, len(state.weights), 0
    while counters[WORK] < max_work and not is_cancelled(cancel_flag):
        fill_random_buffer(generator, state.random_words)
        vertex = (state.random_words[0] & RANDOM_MASK) % vertex_count
        counters[WORK] += len(state.random_words)
        iteration += 1
        if state.is_member[vertex] or not state.weights[vertex]:
            continue
        previous_weight, counters[LOG_SIZE] = counters[WEIGHT], 0
        force_vertex(state, vertex)
        apply_swaps(state, vertex, state.random_words[1] & RANDOM_MASK, cancel_flag)
        update_best_set(state)
        if counters[WEIGHT] >= previous_weight or counters[LOG_SIZE] > len(state.undo_log):
            continue
        scale = counters[SIZE] / counters[BEST_WEIGHT]
        loss, gap = previous_weight - counters[WEIGHT], counters[BEST_WEIGHT] - counters[WEIGHT]
        may_accept = iteration // (PHASE_ITERATIONS_PER_VERTEX * vertex_count) & 1
        uniform = (state.random_words[2] & RANDOM_MASK) / RANDOM_MASK
        if not may_accept or uniform * (1 + scale * loss * scale * gap) >= 1:
            for index in range(counters[LOG_SIZE] - 1, -1, -1):
                flip_vertex(state, state.undo_log[index])
