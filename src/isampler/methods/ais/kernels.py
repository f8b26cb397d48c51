"""Annealing sweeps on 512 lanes, with each lane's log importance weight.

Eight consecutive vertices share one word of Bernoulli draws, which is rotated by eight lanes for each of
them. That needs an eighth of the random bits. Each lane still reads independent draws, and only the 8 lanes
of one *group* (one element, and one bit position modulo 8) read the same draws, each at different vertices.

A *block* is up to 64 vertices with one generator, and a *tile* is up to 32 blocks of one class. Counts are
integers within a tile and floats only across tiles, so the result does not depend on the division into tasks.
"""

from typing import NamedTuple

import numpy as np

from isampler.jit.bit_parallel import add_bits, sample_bernoulli_lanes
from isampler.jit.dispatcher import inline_function, task_kernel
from isampler.jit.ops import (
    LANES,
    Array,
    Word,
    add_to_lanes,
    broadcast_word,
    count_leading_zeros,
    load_element,
    load_word,
    prefetch_word,
    store_element,
    store_word,
)
from isampler.jit.rng import load_state, rotate_left, store_state

GROUP_SIZE, GROUP_COUNT = 8, 64
BLOCK_SIZE, BLOCK_PLANE_COUNT = 64, 7
TILE_SIZE, TILE_PLANE_COUNT = 2048, 12

Counter = tuple[Word, ...]  # bit-sliced: word k holds bit k of each lane's count


class SweepGraph(NamedTuple):
    """The graph in sweep order. Each tile is padded to a multiple of 8 with always-blocked vertices."""

    indptr: Array
    indices: Array  # followed by `prefetch_distance` zeros
    block_starts: Array  # the first vertex of each block
    tile_starts: Array  # the first block of each tile
    block_classes: Array
    prefetch_distance: int  # in arcs; 0 for a graph that fits in the cache


class SweepTables(NamedTuple):
    """By sweep and class: the encoded probability, and the log weight of each member and each free vertex."""

    probabilities: Array
    per_member: Array
    per_free: Array


class AnnealingState(NamedTuple):
    words: Array  # by vertex, and a last one with every lane set, which blocks the padding
    generators: Array  # by block
    tile_planes: Array
    tile_counts: Array
    log_weights: Array  # by tile and lane
    free_counts: Array  # by sweep, tile and element, summed over the element's lanes. Empty unless a pilot.


@inline_function
def update_vertex(graph: SweepGraph, words: Array, vertex: int, proposal: Word) -> tuple[Word, Word]:
    """Return the lanes in which `vertex` is now a member, and those in which it is free."""
    blocked, indices = broadcast_word(0), graph.indices
    arc, end = load_element(graph.indptr, vertex), load_element(graph.indptr, vertex + 1)
    while arc + 4 <= end:  # independent loads, which the processor overlaps
        blocked |= load_word(words, load_element(indices, arc)) | load_word(
            words, load_element(indices, arc + 1)
        )
        blocked |= load_word(words, load_element(indices, arc + 2)) | load_word(
            words, load_element(indices, arc + 3)
        )
        arc += 4
    if arc < end:  # the degree is padded to an even number
        blocked |= load_word(words, load_element(indices, arc)) | load_word(
            words, load_element(indices, arc + 1)
        )
    store_word(words, vertex, proposal & ~blocked)
    return proposal & ~blocked, ~blocked


@inline_function
def update_pair(
    graph: SweepGraph, words: Array, vertex: int, proposal: Word, member_ones: Word, free_ones: Word
) -> tuple[tuple[Word, Word], tuple[Word, Word]]:
    """Update two vertices. Return the new lowest plane and its carry, for each of the two counters."""
    if graph.prefetch_distance:
        for arc in range(load_element(graph.indptr, vertex), load_element(graph.indptr, vertex + 2), 2):
            prefetch_word(words, load_element(graph.indices, arc + graph.prefetch_distance))
            prefetch_word(words, load_element(graph.indices, arc + graph.prefetch_distance + 1))
    first_members, first_free = update_vertex(graph, words, vertex, proposal)
    second_members, second_free = update_vertex(graph, words, vertex + 1, rotate_left(proposal, 8))
    return add_bits(member_ones, first_members, second_members), add_bits(free_ones, first_free, second_free)


@inline_function
def add_carries(counter: Counter, ones: Word, a: Word, b: Word, c: Word, d: Word) -> Counter:
    """Return `counter` with the lowest plane `ones`, plus the four carries out of that plane."""
    twos, first_carry = add_bits(counter[1], a, b)
    twos, second_carry = add_bits(twos, c, d)
    fours, carry8 = add_bits(counter[2], first_carry, second_carry)
    carry16 = counter[3] & carry8
    carry32 = counter[4] & carry16
    upper = (
        counter[3] ^ carry8,
        counter[4] ^ carry16,
        counter[5] ^ carry32,
        counter[6] | (counter[5] & carry32),
    )
    return ones, twos, fours, upper[0], upper[1], upper[2], upper[3]


@inline_function
def update_block(
    graph: SweepGraph, state: AnnealingState, block: int, probability: float
) -> tuple[Counter, Counter]:
    """Update the vertices of `block`. Return the counters of its members and of its free vertices."""
    zero, words, rng = broadcast_word(0), state.words, load_state(state.generators, 4 * block)
    members = free = (zero, zero, zero, zero, zero, zero, zero)
    for first in range(
        load_element(graph.block_starts, block), load_element(graph.block_starts, block + 1), 8
    ):
        proposal, rng = sample_bernoulli_lanes(probability, rng)
        m0, f0 = update_pair(graph, words, first, proposal, members[0], free[0])
        m1, f1 = update_pair(graph, words, first + 2, rotate_left(proposal, 16), m0[0], f0[0])
        m2, f2 = update_pair(graph, words, first + 4, rotate_left(proposal, 32), m1[0], f1[0])
        m3, f3 = update_pair(graph, words, first + 6, rotate_left(proposal, 48), m2[0], f2[0])
        members = add_carries(members, m3[0], m0[1], m1[1], m2[1], m3[1])
        free = add_carries(free, f3[0], f0[1], f1[1], f2[1], f3[1])
    store_state(state.generators, 4 * block, rng)
    return members, free


@inline_function
def add_counter(planes: Array, row: int, counter: Counter) -> None:
    """Add a block's counter to the tile's counter that starts at `row`."""
    carry = broadcast_word(0)
    for plane in range(TILE_PLANE_COUNT):
        addend = counter[plane] if plane < BLOCK_PLANE_COUNT else broadcast_word(0)
        total, carry = add_bits(load_word(planes, row + plane), addend, carry)
        store_word(planes, row + plane, total)


@inline_function
def flush_tile(
    state: AnnealingState, tile: int, size: int, per_member: float, per_free: float, sweep: int
) -> None:
    """Add the tile's weighted counts to its log weights, and clear its counters."""
    for counter in range(2):
        counts, row = state.tile_counts[tile, counter], (2 * tile + counter) * TILE_PLANE_COUNT
        for lane in range(LANES):
            store_element(counts, lane, 0)
        for plane in range(64 - count_leading_zeros(size)):
            add_to_lanes(counts, load_word(state.tile_planes, row + plane), 1 << plane)
            store_word(state.tile_planes, row + plane, broadcast_word(0))
    counts, log_weights = state.tile_counts[tile], state.log_weights[tile]
    for lane in range(LANES):
        member_count, free_count = (
            np.int32(load_element(counts, lane)),
            np.int32(load_element(counts, LANES + lane)),
        )
        store_element(
            log_weights,
            lane,
            load_element(log_weights, lane) + (per_member * member_count + per_free * free_count),
        )
    if len(state.free_counts):
        for element in range(8):
            total = 0
            for lane in range(64 * element, 64 * element + 64):
                total += int(load_element(counts, LANES + lane))
            state.free_counts[sweep, tile, element] = total


@task_kernel
def run_annealing_task(task: int, graph: SweepGraph, tables: SweepTables, state: AnnealingState) -> None:
    """Update one tile in one sweep, and flush it."""
    sweep, tile = divmod(task, len(graph.tile_starts) - 1)
    first_block, end_block = load_element(graph.tile_starts, tile), load_element(graph.tile_starts, tile + 1)
    entry = sweep * tables.probabilities.shape[1] + load_element(graph.block_classes, first_block)
    for block in range(first_block, end_block):
        members, free = update_block(graph, state, block, load_element(tables.probabilities, entry))
        add_counter(state.tile_planes, 2 * tile * TILE_PLANE_COUNT, members)
        add_counter(state.tile_planes, (2 * tile + 1) * TILE_PLANE_COUNT, free)
    size = load_element(graph.block_starts, end_block) - load_element(graph.block_starts, first_block)
    flush_tile(
        state, tile, size, load_element(tables.per_member, entry), load_element(tables.per_free, entry), sweep
    )
