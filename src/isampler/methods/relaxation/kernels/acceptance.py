"""Lifting states of the core to the whole graph, and counting those that are independent sets.

The rows of a state hold the core, and then the eliminated vertices from the last eliminated to the first.
"""

from typing import NamedTuple

from isampler.jit.bit_parallel import get_blocked_lanes, sample_bernoulli_lanes
from isampler.jit.dispatcher import inline_function, kernel, task_kernel
from isampler.jit.ops import (
    Array,
    Word,
    add_to_lanes,
    broadcast_word,
    has_any_lane,
    is_cancelled,
    load_element,
    load_word,
    store_word,
)
from isampler.jit.rng import RngState, load_state, store_state

MIN_HUB_DEGREE, HUB_STEP_ARC_COUNT = 24, 8


class Proposal(NamedTuple):
    """A row's neighbors are those in the core, or its clique. Its deleted edges lead to earlier rows."""

    core_size: int
    indptr: Array
    indices: Array
    probabilities: Array  # encoded λ/(1 + λ)
    deleted_indptr: Array
    deleted_indices: Array


class Schedule(NamedTuple):
    """A lane makes `burn_in_length` sweeps, and then `test_count` times `test_interval` sweeps and a test."""

    burn_in_length: int
    test_interval: int
    test_count: int


@inline_function
def update_row(proposal: Proposal, words: Array, row: int, state: RngState) -> RngState:
    """Make a Glauber update. A few neighbors usually block a hub in every lane, which ends its update."""
    first, end = load_element(proposal.indptr, row), load_element(proposal.indptr, row + 1)
    if end - first < MIN_HUB_DEGREE:
        lanes = ~get_blocked_lanes(proposal.indptr, proposal.indices, words, row)
    else:
        lanes = broadcast_word(-1)
        while first < end and has_any_lane(lanes):
            for offset in range(HUB_STEP_ARC_COUNT):  # the last step repeats the last arc
                lanes &= ~load_word(words, load_element(proposal.indices, min(first + offset, end - 1)))
            first += HUB_STEP_ARC_COUNT
    if has_any_lane(lanes):
        draws, state = sample_bernoulli_lanes(load_element(proposal.probabilities, row), state)
        lanes &= draws
    store_word(words, row, lanes)
    return state


@inline_function
def lift_and_test(proposal: Proposal, words: Array, state: RngState) -> tuple[Word, RngState]:
    """Return the lanes whose lifted state violates no deleted edge. The other lanes may stay unlifted."""
    accepted = broadcast_word(-1)
    for row in range(len(proposal.probabilities)):
        if row >= proposal.core_size:
            state = update_row(proposal, words, row, state)
        blocked = get_blocked_lanes(proposal.deleted_indptr, proposal.deleted_indices, words, row)
        accepted &= ~(blocked & load_word(words, row))
        if not has_any_lane(accepted):
            break
    return accepted, state


@task_kernel
def count_accepted_task(
    task: int,
    proposal: Proposal,
    sweep_order: Array,
    schedule: Schedule,
    states: Array,
    generators: Array,
    counts: Array,
    cancel_flag: Array,
) -> None:
    """Run one word of chains from the empty set, and add to `counts` each lane's accepted states."""
    words, state = states[task], load_state(generators, 4 * task)
    for test in range(schedule.test_count):
        for _ in range(schedule.test_interval + (0 if test else schedule.burn_in_length)):
            for row in sweep_order:
                state = update_row(proposal, words, row, state)
            if is_cancelled(cancel_flag):
                return
        accepted, state = lift_and_test(proposal, words, state)
        if has_any_lane(accepted):
            add_to_lanes(counts[task], accepted, 1)


@kernel
def lift_samples(proposal: Proposal, samples: Array, generator: Array, accepted: Array) -> None:
    """Lift each word of `samples` in place, and store its accepted lanes in `accepted`."""
    state = load_state(generator, 0)
    for index in range(len(samples)):
        lanes, state = lift_and_test(proposal, samples[index], state)
        store_word(accepted, index, lanes)
    store_state(generator, 0, state)
