"""Deleting simplicial vertices and merging twins, and undoing both on samples."""

import math
from typing import NamedTuple

from isampler.graphs.kernels.cliques import find_arc
from isampler.jit.bit_parallel import get_blocked_lanes, sample_bernoulli_lanes
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, load_word, store_word
from isampler.jit.rng import load_state, store_state

REMOVED, IDLE, QUEUED = range(3)
PROBE_COUNT = 8  # hash table slots for each lookup
MAX_PRIORITY_DEGREE = 16  # vertices up to this degree are examined first, so that hubs rarely are


class ReductionState(NamedTuple):
    """The partially reduced graph."""

    indptr: Array
    indices: Array
    log_weights: Array
    status: Array
    degrees: Array
    keys: Array  # a random hash key for each vertex
    key_sums: Array  # the sum of the remaining neighbors' keys
    hash_table: Array  # the entry 2v for v's open neighborhood, 2v + 1 for its closed one, or -1
    is_simplicial: Array  # set where it is known; removing vertices preserves it
    worklist: Array  # two stacks: the priority vertices from the start, and the others from the end
    neighbors: Array  # a buffer for the current vertex's remaining neighbors


class Removals(NamedTuple):
    """The removed vertices, in order of removal."""

    vertex_indices: Array
    twin_indices: Array  # the twin into which it was merged, or -1 for a simplicial vertex
    log_odds: Array  # that it is in the set, where it can be; and that its twin then remains in the set


@inline_function
def add_logs(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@inline_function
def hash_neighborhood(state: ReductionState, entry: int) -> int:
    return state.key_sums[entry >> 1] + (entry & 1) * state.keys[entry >> 1]


@inline_function
def find_twin(state: ReductionState, vertex: int, degree: int) -> int:
    """Return a twin of `vertex`, or insert `vertex` into the hash table and return -1."""
    mask = len(state.hash_table) - 1
    for entry in range(2 * vertex, 2 * vertex + 2):
        entry_hash, free_probe = hash_neighborhood(state, entry), 0
        for probe in range(PROBE_COUNT - 1, -1, -1):
            slot = (entry_hash + probe) & mask
            stored_entry = state.hash_table[slot]
            other = stored_entry >> 1
            if stored_entry < 0 or stored_entry == entry or state.status[other] == REMOVED:
                free_probe = probe
                continue
            stored_hash = hash_neighborhood(state, stored_entry)
            if stored_hash == entry_hash and other != vertex and state.degrees[other] == degree:
                common_count = 0
                for head in state.neighbors[:degree]:
                    common_count += head == other or find_arc(state.indptr, state.indices, other, head) >= 0
                if common_count == degree:
                    return other
            elif (slot - stored_hash) & mask >= PROBE_COUNT:  # its neighborhood changed after the insertion
                free_probe = probe
        state.hash_table[(entry_hash + free_probe) & mask] = entry
    return -1


@inline_function
def count_adjacent_pairs(state: ReductionState, degree: int) -> int:
    """Count the adjacent pairs of `state.neighbors`, stopping as soon as they cannot form a clique."""
    pair_count = 0
    for i in range(degree):
        if state.degrees[state.neighbors[i]] < degree:
            return pair_count
        for j in range(i):
            if find_arc(state.indptr, state.indices, state.neighbors[i], state.neighbors[j]) < 0:
                return pair_count
            pair_count += 1
    return pair_count


@kernel
def reduce_graph(state: ReductionState, removals: Removals, operation_budget: int, magnitude: Array) -> int:
    """Reduce until no rule applies or `operation_budget` is spent, and return the number of removals.

    `magnitude[0]` accumulates the absolute values that were rounded, which bounds the error in ln Z.
    """
    log_weights, log_odds = state.log_weights, removals.log_odds
    priority_count, other_start, step = 0, 0, 0  # initially, every vertex is on the second stack
    while (priority_count or other_start < len(state.status)) and operation_budget > 0:
        if priority_count:
            priority_count -= 1
            vertex = state.worklist[priority_count]
        else:
            vertex = state.worklist[other_start]
            other_start += 1
        state.status[vertex], degree = IDLE, 0
        for arc in range(state.indptr[vertex], state.indptr[vertex + 1]):
            state.neighbors[degree] = state.indices[arc]
            degree += state.status[state.indices[arc]] != REMOVED
        pair_count = 0 if state.is_simplicial[vertex] else count_adjacent_pairs(state, degree)
        operation_budget -= state.indptr[vertex + 1] - state.indptr[vertex] + pair_count
        is_simplicial = state.is_simplicial[vertex] or pair_count == degree * (degree - 1) // 2
        twin = -1 if is_simplicial else find_twin(state, vertex, degree)
        if not is_simplicial and twin < 0:
            continue
        log_weight, log_factor = log_weights[vertex], add_logs(0.0, log_weights[vertex])
        removals.vertex_indices[step], removals.twin_indices[step] = vertex, twin
        log_odds[step, 0], log_odds[step, 1] = log_weight, -math.inf
        if twin >= 0:
            twin_log_weight = log_weights[twin]
            log_odds[step, 0] = log_weight - twin_log_weight
            log_weights[twin] = add_logs(log_weight, twin_log_weight)
            if find_arc(state.indptr, state.indices, vertex, twin) < 0:
                log_odds[step, 0] += add_logs(0.0, twin_log_weight)
                log_odds[step, 1] = twin_log_weight
                log_weights[twin] = add_logs(log_weights[twin], log_weight + twin_log_weight)
            magnitude[0] += abs(log_weight) + abs(twin_log_weight) + 1
        step += 1
        state.status[vertex] = REMOVED
        for neighbor in state.neighbors[:degree]:
            if is_simplicial:
                magnitude[0] += abs(log_weights[neighbor]) + log_factor + 1
                log_weights[neighbor] -= log_factor
                state.is_simplicial[neighbor] |= state.degrees[neighbor] == degree
            state.degrees[neighbor] -= 1
            state.key_sums[neighbor] -= state.keys[vertex]
            if state.status[neighbor] == IDLE:
                state.status[neighbor] = QUEUED
                if state.degrees[neighbor] <= MAX_PRIORITY_DEGREE:
                    state.worklist[priority_count] = neighbor
                    priority_count += 1
                else:
                    other_start -= 1
                    state.worklist[other_start] = neighbor
    return step


@kernel
def lift_samples(indptr: Array, indices: Array, removals: Removals, samples: Array, generator: Array) -> None:
    """Sample the removed vertices, in reverse order, in each batch of `samples`. They must start as 0."""
    rng_state = load_state(generator, 0)
    for words in samples:
        for step in range(len(removals.vertex_indices) - 1, -1, -1):
            vertex, twin = removals.vertex_indices[step], removals.twin_indices[step]
            occupied, rng_state = sample_bernoulli_lanes(removals.log_odds[step, 0], rng_state)
            if twin < 0:
                store_word(words, vertex, occupied & ~get_blocked_lanes(indptr, indices, words, vertex))
            else:
                twin_retained, rng_state = sample_bernoulli_lanes(removals.log_odds[step, 1], rng_state)
                store_word(words, vertex, occupied & load_word(words, twin))
                store_word(words, twin, load_word(words, twin) & (twin_retained | ~occupied))
    store_state(generator, 0, rng_state)
