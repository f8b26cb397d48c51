"""Glauber sweeps, measurements and exchanges on replicas of 512 lanes each.

Each Bernoulli draw takes its first two binary digits from fresh random words. Up to `share_count` consecutive
vertices of equal weight take the remaining digits from one word, rotated by eight lanes for each. So every
lane reads independent draws, and only the eight lanes of one *cluster* (one element, and one bit position
modulo 8) are weakly correlated.

Each block of vertices has its own generator and all counts are integers, so the result does not depend on the
division into tasks.
"""

from typing import NamedTuple

from isampler.jit.bit_parallel import add_bits, get_blocked_lanes, sample_bernoulli_lanes
from isampler.jit.dispatcher import inline_function, task_kernel
from isampler.jit.ops import (
    Array,
    Word,
    add_to_lanes,
    broadcast_word,
    has_any_lane,
    load_element,
    load_word,
    store_word,
)
from isampler.jit.rng import draw_word, load_state, rotate_left, store_state

BLOCK_SIZE = 64
CLUSTER_SIZE = 8
COUNT_STEP, SUM_STEP, DECIDE_STEP, SWAP_STEP, FINAL_STEP_COUNT = range(5)  # they follow a round's sweeps


class SweepLayout(NamedTuple):
    """A model whose vertices are sorted by color. A block is up to BLOCK_SIZE vertices of one color."""

    indptr: Array
    indices: Array
    weights: Array
    block_starts: Array  # the first vertex of each block
    color_starts: Array  # the first block of each color
    class_members: Array  # the vertices, sorted by the class in which they are counted
    class_starts: Array


class Schedule(NamedTuple):
    """The rounds of one launch. A round is `sweep_count` sweeps, then a count, then exchanges."""

    factors: Array  # by round (cyclically) and replica: the factor on every weight
    is_reversed: Array  # by replica: whether it visits the colors in reverse order
    exchange_probabilities: Array  # by lower replica and bit of the size difference, encoded. May be empty.
    vertex_rows: Array  # by replica: its row of `free_counts`, or -1
    sweep_count: int
    measurement_interval: int  # in rounds
    share_count: int
    slice_count: int  # the tasks of one replica in one step, or 0 if a task runs all of a replica's sweeps


class ReplicaState(NamedTuple):
    words: Array  # by replica and vertex, and a last word of zeros
    generators: Array  # by replica and block, and a last one for the exchanges
    class_planes: Array  # by replica, slice and class, a bit-sliced count: word k has bit k of each lane
    size_planes: Array  # by replica: the bit-sliced size, and a last word with the lanes that are exchanged


class Measurements(NamedTuple):
    class_counts: Array  # by measurement, replica, class and lane
    free_counts: Array  # by row, vertex and lane: the number of measurements at which the vertex was free


@inline_function
def get_slice_range(start: int, end: int, slice_index: int, slice_count: int) -> tuple[int, int]:
    length = end - start
    return start + length * slice_index // slice_count, start + length * (slice_index + 1) // slice_count


@inline_function
def update_block(
    layout: SweepLayout, words: Array, generators: Array, block: int, factor: float, share_count: int
) -> None:
    rng, run_weight, run_end, digits = load_state(generators, 4 * block), -1.0, 0, 0
    shared = complement = broadcast_word(0)
    for vertex in range(layout.block_starts[block], layout.block_starts[block + 1]):
        weight = load_element(layout.weights, vertex)
        if vertex >= run_end or weight != run_weight:
            fugacity, run_weight, run_end = weight * factor, weight, vertex + share_count
            scaled = 4 * min(fugacity, 1.0) / (1 + fugacity)  # the less likely outcome, so at most 2
            digits, complement = int(scaled), broadcast_word(-int(fugacity > 1))
            if digits < 2:
                shared, rng = sample_bernoulli_lanes(scaled - digits, rng)
        outcomes, rng = draw_word(rng)
        if digits < 2:
            bits, rng = draw_word(rng)
            outcomes &= bits | shared if digits else bits & shared
            shared = rotate_left(shared, CLUSTER_SIZE)
        blocked = get_blocked_lanes(layout.indptr, layout.indices, words, vertex)
        store_word(words, vertex, (outcomes ^ complement) & ~blocked)
    store_state(generators, 4 * block, rng)


@inline_function
def add_pair(words: Array, members: Array, index: int, end: int, ones: Word) -> tuple[Word, Word]:
    """Add the words of `members[index : index + 2]`, up to `end`, to the plane `ones`."""
    first = load_element(members, index) if index < end else len(words) - 1
    second = load_element(members, index + 1) if index + 1 < end else len(words) - 1
    return add_bits(ones, load_word(words, first), load_word(words, second))


@inline_function
def count_members(words: Array, members: Array, start: int, end: int, planes: Array) -> None:
    """Write the bit-sliced number of occupied vertices among `members[start:end]` to `planes`."""
    ones = twos = fours = broadcast_word(0)
    for plane in range(len(planes)):
        store_word(planes, plane, ones)
    for index in range(start, end, 8):
        ones, a = add_pair(words, members, index, end, ones)
        ones, b = add_pair(words, members, index + 2, end, ones)
        twos, low = add_bits(twos, a, b)
        ones, a = add_pair(words, members, index + 4, end, ones)
        ones, b = add_pair(words, members, index + 6, end, ones)
        twos, high = add_bits(twos, a, b)
        fours, carry = add_bits(fours, low, high)
        for plane in range(3, len(planes)):
            word = load_word(planes, plane)
            store_word(planes, plane, word ^ carry)
            carry &= word
    store_word(planes, 0, ones)
    store_word(planes, 1, twos)
    store_word(planes, 2, fours)


@inline_function
def add_planes(totals: Array, planes: Array) -> None:
    carry = broadcast_word(0)
    for plane in range(len(planes)):
        total, carry = add_bits(load_word(totals, plane), load_word(planes, plane), carry)
        store_word(totals, plane, total)


@inline_function
def sum_counts(state: ReplicaState, replica: int, class_counts: Array, is_measured: bool) -> None:
    """Add the slices' counts by class, and the classes' counts to the size."""
    sizes = state.size_planes[replica]
    for plane in range(len(sizes)):
        store_word(sizes, plane, broadcast_word(0))
    for class_index in range(state.class_planes.shape[2]):
        totals = state.class_planes[replica, 0, class_index]
        for slice_index in range(1, state.class_planes.shape[1]):
            add_planes(totals, state.class_planes[replica, slice_index, class_index])
        add_planes(sizes, totals)
        for plane in range(len(totals) if is_measured else 0):
            if has_any_lane(load_word(totals, plane)):
                add_to_lanes(class_counts[class_index], load_word(totals, plane), 1 << plane)


@inline_function
def decide_exchange(state: ReplicaState, replica: int, probabilities: Array) -> None:
    """Accept with probability min(1, r^d), where the next replica's set is larger by d: one draw per bit."""
    lower, upper, generators = state.size_planes[replica], state.size_planes[replica + 1], state.generators
    row = 4 * ((replica + 1) * generators.shape[1] - 1)
    rng, carry, rejected = load_state(generators, row), broadcast_word(-1), broadcast_word(0)
    for plane in range(len(probabilities)):
        bit, carry = add_bits(load_word(upper, plane), ~load_word(lower, plane), carry)
        accepted, rng = sample_bernoulli_lanes(load_element(probabilities, plane), rng)
        rejected |= bit & ~accepted
    store_word(lower, len(probabilities), ~(rejected & carry))  # no carry means that d is negative
    store_state(generators, row, rng)


@inline_function
def swap_lanes(first: Array, second: Array, lanes: Word, start: int, end: int) -> None:
    for vertex in range(start, end):
        a, b = load_word(first, vertex), load_word(second, vertex)
        store_word(first, vertex, a ^ ((a ^ b) & lanes))
        store_word(second, vertex, b ^ ((a ^ b) & lanes))


@task_kernel
def run_replica_task(
    task: int, layout: SweepLayout, schedule: Schedule, state: ReplicaState, measurements: Measurements
) -> None:
    """Run one slice of one step. If `slice_count` is 0, run the steps before or from DECIDE_STEP."""
    color_count, slice_count = len(layout.color_starts) - 1, max(schedule.slice_count, 1)
    color_step_count = schedule.sweep_count * color_count
    phase, index = divmod(task, len(state.words) * slice_count)
    replica, slice_index = divmod(index, slice_count)
    if schedule.slice_count:
        round_index, first_step = divmod(phase, color_step_count + FINAL_STEP_COUNT)
        end_step = first_step + 1
    else:
        round_index, first_step = phase >> 1, (phase & 1) * (color_step_count + DECIDE_STEP)
        end_step = color_step_count + (FINAL_STEP_COUNT if phase & 1 else DECIDE_STEP)
    words, factor = state.words[replica], schedule.factors[round_index % len(schedule.factors), replica]
    measurement, remainder = divmod(round_index, schedule.measurement_interval)
    is_measured = remainder == schedule.measurement_interval - 1
    is_exchanged = replica < len(schedule.exchange_probabilities) and not (replica ^ round_index) & 1
    first_vertex, end_vertex = get_slice_range(0, len(layout.weights), slice_index, slice_count)
    for step in range(first_step, min(end_step, color_step_count)):
        color = color_count - 1 - step % color_count if schedule.is_reversed[replica] else step % color_count
        starts = layout.color_starts
        first, end = get_slice_range(starts[color], starts[color + 1], slice_index, slice_count)
        for block in range(first, end):
            update_block(layout, words, state.generators[replica], block, factor, schedule.share_count)
    for step in range(max(first_step - color_step_count, 0), end_step - color_step_count):
        if step == COUNT_STEP:
            planes, starts = state.class_planes[replica], layout.class_starts
            for k in range(len(starts) - 1 if slice_index < len(planes) else 0):
                first, end = get_slice_range(starts[k], starts[k + 1], slice_index, len(planes))
                count_members(words, layout.class_members, first, end, planes[slice_index, k])
            if is_measured and schedule.vertex_rows[replica] >= 0:
                for vertex in range(first_vertex, end_vertex):
                    free = ~get_blocked_lanes(layout.indptr, layout.indices, words, vertex)
                    add_to_lanes(measurements.free_counts[schedule.vertex_rows[replica], vertex], free, 1)
        elif step == SUM_STEP and slice_index == 0:
            sum_counts(state, replica, measurements.class_counts[measurement, replica], is_measured)
        elif step == DECIDE_STEP and is_exchanged and slice_index == 0:
            decide_exchange(state, replica, schedule.exchange_probabilities[replica])
        elif step == SWAP_STEP and is_exchanged:
            lanes = load_word(state.size_planes[replica], state.size_planes.shape[1] - 1)
            swap_lanes(words, state.words[replica + 1], lanes, first_vertex, end_vertex)
