"""Sweeps of the bounding chain on 512 lanes.

Row 2v of `bounds` holds the lanes in which v is in every copy of the chain (L), and row 2v + 1 those in which
it may be in one (U). The random bits that an update reads never depend on the bounds, so a period of time can
be replayed from its generator states.
"""

from typing import NamedTuple

from isampler.jit.bit_parallel import sample_bernoulli_lanes
from isampler.jit.dispatcher import inline_function, kernel, task_kernel
from isampler.jit.ops import (
    Array,
    Word,
    broadcast_word,
    has_any_lane,
    is_cancelled,
    load_element,
    load_word,
    popcount,
    prefetch_word,
    store_element,
    store_word,
)
from isampler.jit.rng import RngState, draw_four_words, load_state, store_state

# The rows of scratch space for each member of the current clique.
OLD_LOWER, OLD_UPPER, BLOCKED, MAYBE_BLOCKED, BELOW, TIED, SCRATCH_ROW_COUNT = range(7)
PREFETCH_VERTEX_COUNT = 6  # how far ahead the neighbors' rows are requested


class SweepUpdates(NamedTuple):
    """One sweep: a Glauber update of each vertex in `singles`, and then an update of each clique."""

    indptr: Array
    indices: Array
    singles: Array
    probabilities: Array  # encoded, by position in `singles`
    block_starts: (
        Array  # block b is singles[block_starts[b]:block_starts[b + 1]]; the last has the cliques too
    )
    clique_starts: Array  # clique c is members[clique_starts[c]:clique_starts[c + 1]]
    members: Array
    # From clique_starts[c] + c on: a 63-bit draw below the first is "none", below the next is member 0, ...
    thresholds: Array
    max_draw_count: int  # after this many failed draws, a clique keeps its state


class ChainState(NamedTuple):
    """The arrays of several words of chains. Each has a first axis for the word."""

    bounds: Array
    scratch: Array
    generators: Array  # one for each block
    differences: Array  # by task: the lanes in which L ≠ U at one of its vertices, after the last sweep
    uncoalesced_sweeps: (
        Array  # by task: the last sweep of a launch, from 1, after which there was such a lane
    )


@inline_function
def get_blocking_lanes(updates: SweepUpdates, bounds: Array, vertex: int) -> tuple[Word, Word]:
    """Return the lanes in which `vertex` is blocked in every copy, and those in which it may be blocked."""
    blocked = maybe_blocked = broadcast_word(0)
    for arc in range(load_element(updates.indptr, vertex), load_element(updates.indptr, vertex + 1)):
        row = 2 * load_element(updates.indices, arc)
        blocked |= load_word(bounds, row)
        maybe_blocked |= load_word(bounds, row + 1)
    return blocked, maybe_blocked


@inline_function
def compare_draws(thresholds: Array, first: int, count: int, scratch: Array, state: RngState) -> RngState:
    """Draw a 63-bit number in each lane, from the top bit down, until BELOW is known for each threshold."""
    digits = 0
    for i in range(count):
        is_maximal = broadcast_word(load_element(thresholds, first + i) >> 63)  # 2^63 exceeds every draw
        store_word(scratch, SCRATCH_ROW_COUNT * i + BELOW, is_maximal)
        store_word(scratch, SCRATCH_ROW_COUNT * i + TIED, ~is_maximal)
        digits |= load_element(thresholds, first + i)
    shift = 1
    while shift < 64 and digits << shift:
        words, state = draw_four_words(state)  # four digits of each lane's number
        undecided = broadcast_word(0)
        for i in range(count):
            threshold, row = load_element(thresholds, first + i) << shift, SCRATCH_ROW_COUNT * i
            below, tied = load_word(scratch, row + BELOW), load_word(scratch, row + TIED)
            for bits in words:
                digit, threshold = broadcast_word(threshold >> 63), threshold << 1
                below, tied = below | (tied & digit & ~bits), tied & ~(digit ^ bits)
            store_word(scratch, row + BELOW, below)
            store_word(scratch, row + TIED, tied)
            undecided |= tied
        if not has_any_lane(undecided):
            break
        shift += len(words)
    return state


@inline_function
def update_clique(updates: SweepUpdates, clique: int, bounds: Array, scratch: Array, state: RngState) -> None:
    """Draw members and "none" in proportion to their weights, and accept the first draw that is free."""
    first = load_element(updates.clique_starts, clique)
    size = load_element(updates.clique_starts, clique + 1) - first
    for i in range(size):
        row = 2 * load_element(updates.members, first + i)
        store_word(scratch, SCRATCH_ROW_COUNT * i + OLD_LOWER, load_word(bounds, row))
        store_word(scratch, SCRATCH_ROW_COUNT * i + OLD_UPPER, load_word(bounds, row + 1))
        store_word(bounds, row, broadcast_word(0))
        store_word(bounds, row + 1, broadcast_word(0))
    for i in range(size):
        blocked, maybe_blocked = get_blocking_lanes(updates, bounds, load_element(updates.members, first + i))
        store_word(scratch, SCRATCH_ROW_COUNT * i + BLOCKED, blocked)
        store_word(scratch, SCRATCH_ROW_COUNT * i + MAYBE_BLOCKED, maybe_blocked)
    some_pending = all_pending = broadcast_word(-1)  # the lanes in which some, or all, copies still draw
    for _ in range(updates.max_draw_count):
        state = compare_draws(updates.thresholds, first + clique, size + 1, scratch, state)
        some_pending &= ~load_word(scratch, BELOW)
        for i in range(size):
            row, own = 2 * load_element(updates.members, first + i), SCRATCH_ROW_COUNT * i
            drawn = load_word(scratch, own + SCRATCH_ROW_COUNT + BELOW) & ~load_word(scratch, own + BELOW)
            maybe_accepted = drawn & some_pending & ~load_word(scratch, own + BLOCKED)
            free = maybe_accepted & ~load_word(scratch, own + MAYBE_BLOCKED)
            store_word(bounds, row, load_word(bounds, row) | (free & all_pending))
            store_word(bounds, row + 1, load_word(bounds, row + 1) | maybe_accepted)
            some_pending &= ~free
            all_pending &= ~maybe_accepted
        if not has_any_lane(some_pending):
            return
    for i in range(size):
        row, own = 2 * load_element(updates.members, first + i), SCRATCH_ROW_COUNT * i
        kept = some_pending & ~load_word(scratch, own + BLOCKED)
        store_word(
            bounds, row, load_word(bounds, row) | (kept & all_pending & load_word(scratch, own + OLD_LOWER))
        )
        store_word(bounds, row + 1, load_word(bounds, row + 1) | (kept & load_word(scratch, own + OLD_UPPER)))


@inline_function
def update_block(
    updates: SweepUpdates, block: int, bounds: Array, scratch: Array, state: RngState
) -> tuple[Word, RngState]:
    """Update one block. Return the lanes in which L ≠ U at its vertices, and the next state."""
    differences, block_count = broadcast_word(0), len(updates.block_starts) - 1
    prefetch_end = len(updates.singles) - PREFETCH_VERTEX_COUNT if block_count > 1 else 0
    for position in range(
        load_element(updates.block_starts, block), load_element(updates.block_starts, block + 1)
    ):
        if position < prefetch_end:
            vertex = load_element(updates.singles, position + PREFETCH_VERTEX_COUNT)
            for arc in range(load_element(updates.indptr, vertex), load_element(updates.indptr, vertex + 1)):
                prefetch_word(bounds, 2 * load_element(updates.indices, arc))
                prefetch_word(bounds, 2 * load_element(updates.indices, arc) + 1)
            prefetch_word(bounds, 2 * vertex)
            prefetch_word(bounds, 2 * vertex + 1)
        vertex = load_element(updates.singles, position)
        proposal, state = sample_bernoulli_lanes(load_element(updates.probabilities, position), state)
        blocked, maybe_blocked = get_blocking_lanes(updates, bounds, vertex)
        store_word(bounds, 2 * vertex, proposal & ~maybe_blocked)
        store_word(bounds, 2 * vertex + 1, proposal & ~blocked)
        differences |= proposal & (blocked ^ maybe_blocked)
    if block == block_count - 1:
        for clique in range(len(updates.clique_starts) - 1):
            own_state, state = draw_four_words(state)  # the number of its draws depends on the bounds
            update_clique(updates, clique, bounds, scratch, own_state)
        for vertex in updates.members:
            differences |= load_word(bounds, 2 * vertex) ^ load_word(bounds, 2 * vertex + 1)
    return differences, state


@inline_function
def reset_bounds(bounds: Array, first_vertex: int, end_vertex: int) -> None:
    """Set L to the empty set and U to all vertices, which encloses every state."""
    for vertex in range(first_vertex, end_vertex):
        store_word(bounds, 2 * vertex, broadcast_word(0))
        store_word(bounds, 2 * vertex + 1, broadcast_word(-1))


@task_kernel
def run_bounding_task(
    task: int,
    updates: SweepUpdates,
    task_starts: Array,
    chains: ChainState,
    sweep_count: int,
    cancel_flag: Array,
) -> None:
    """Make `sweep_count` sweeps over one range of blocks in one word. Several ranges need a count of 1."""
    word_count, range_count = chains.uncoalesced_sweeps.shape
    word, index, repetition = (
        task % word_count,
        task // word_count % range_count,
        task // word_count // range_count,
    )
    bounds, scratch, generators = chains.bounds[word], chains.scratch[word], chains.generators[word]
    for sweep in range(repetition * sweep_count, (repetition + 1) * sweep_count):
        differences = broadcast_word(0)
        for block in range(load_element(task_starts, index), load_element(task_starts, index + 1)):
            own_differences, state = update_block(
                updates, block, bounds, scratch, load_state(generators, 4 * block)
            )
            store_state(generators, 4 * block, state)
            differences |= own_differences
        store_word(chains.differences, word * range_count + index, differences)
        if has_any_lane(differences):
            store_element(chains.uncoalesced_sweeps, word * range_count + index, sweep + 1)
        if is_cancelled(cancel_flag):
            return


@task_kernel
def reset_bounds_task(task: int, bounds: Array, vertices_per_task: int) -> None:
    reset_bounds(bounds, task * vertices_per_task, min((task + 1) * vertices_per_task, bounds.size // 16))


@kernel
def count_uncoalesced(bounds: Array, lane_counts: Array) -> int:
    """Store for each vertex the number of lanes in which L ≠ U, and return their sum."""
    total = 0
    for vertex in range(len(lane_counts)):
        lane_count = 0
        for index in range(16 * vertex, 16 * vertex + 8):
            lane_count += popcount(load_element(bounds, index) ^ load_element(bounds, index + 8))
        lane_counts[vertex] = lane_count
        total += lane_count
    return total
