"""Single-site steps, each driven by a uniform vertex and a uniform integer in [0, UNIFORM_RANGE).

A state is an array of vertex codes. Bit 0 of a code is set if the vertex is occupied, and the higher bits
count its occupied neighbors. A step that leaves the state unchanged, as most do, thus reads no neighbor.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, is_cancelled, load_element, store_element
from isampler.jit.rng import fill_random_buffer

HELD, ADDED, REMOVED, BLOCKED, SWAPPED = range(5)
BUFFER_WORD_COUNT = 512
LOW_BIT_COUNT = 30  # the bits of the uniform integer below its leading 32
UNIFORM_RANGE = 1 << (32 + LOW_BIT_COUNT)
UINT32_MASK = (1 << 32) - 1
POLL_STEP_MASK = (1 << 14) - 1  # a kernel polls for cancellation when these bits of its step index are 0


class RandomBuffer(NamedTuple):
    generator: Array
    words: Array  # int64
    position: Array  # the index of the first unused word, preserved between calls


class StepTables(NamedTuple):
    indptr: Array
    indices: Array
    thresholds: Array  # by vertex: a uniform below the first adds, and one at or above the second removes
    swap: Array  # by arc: a uniform below it swaps; at most a quarter of the threshold for adding
    extra_word_count: int  # 1 if some threshold depends on the uniform's low bits, else 0


@inline_function
def get_rejection_threshold(vertex_count: int) -> int:
    """Return the threshold of Lemire's method, which makes the choice of a vertex exactly uniform."""
    return (1 << 32) % max(vertex_count, 1)


@inline_function
def draw_step(tables: StepTables, buffer: RandomBuffer, position: int, rejection: int) -> tuple[int, ...]:
    """Return a vertex, a uniform integer and the next `position`. See `get_rejection_threshold`."""
    while True:
        if position == BUFFER_WORD_COUNT:
            fill_random_buffer(buffer.generator, buffer.words)
            position = 0
        product = ((load_element(buffer.words, position) >> 32) & UINT32_MASK) * len(tables.thresholds)
        word = load_element(buffer.words, position + tables.extra_word_count)
        position += 1 + tables.extra_word_count
        if product & UINT32_MASK >= rejection:
            uniform = (word & UINT32_MASK) << LOW_BIT_COUNT | (word >> 32) & ((1 << LOW_BIT_COUNT) - 1)
            return product >> 32, uniform, position


@inline_function
def change_occupancy(tables: StepTables, codes: Array, vertex: int, change: int) -> None:
    """Add `vertex` to the set if `change` is 1, or remove it if `change` is -1."""
    store_element(codes, vertex, load_element(codes, vertex) + change)
    for arc in range(load_element(tables.indptr, vertex), load_element(tables.indptr, vertex + 1)):
        neighbor = load_element(tables.indices, arc)
        store_element(codes, neighbor, load_element(codes, neighbor) + 2 * change)


@inline_function
def find_swap_partner(tables: StepTables, codes: Array, vertex: int, uniform: int) -> int:
    """Return the only occupied neighbor of `vertex` if `uniform` swaps the two, and otherwise -1."""
    arc = load_element(tables.indptr, vertex)
    while load_element(codes, load_element(tables.indices, arc)) & 1 == 0:
        arc += 1
    return load_element(tables.indices, arc) if uniform < load_element(tables.swap, arc) else -1


@inline_function
def is_swap_possible(tables: StepTables, vertex: int, uniform: int) -> bool:
    return uniform < load_element(tables.thresholds, 2 * vertex) >> 2


@inline_function
def apply_step(tables: StepTables, codes: Array, vertex: int, uniform: int) -> int:
    """Update `codes`, and return the event."""
    code = load_element(codes, vertex)
    occupied = code & 1
    difference = uniform - load_element(tables.thresholds, 2 * vertex + occupied)
    if (code - 2) & (difference ^ -occupied) < 0:  # one branch: the vertex is free, and `uniform` flips it
        change_occupancy(tables, codes, vertex, 1 - 2 * occupied)
        return ADDED + occupied
    if tables.swap.size and is_swap_possible(tables, vertex, uniform) & (code == 2):
        partner = find_swap_partner(tables, codes, vertex, uniform)
        if partner >= 0:
            change_occupancy(tables, codes, partner, -1)
            change_occupancy(tables, codes, vertex, 1)
            return SWAPPED
    return HELD if code < 2 else BLOCKED


@kernel
def run_steps(tables: StepTables, buffer: RandomBuffer, rows: Array, step_count: int, cancel: Array) -> None:
    """Apply `step_count` steps to each row of vertex codes. `cancel` is the cancellation flag."""
    rejection, position = get_rejection_threshold(rows.shape[1]), buffer.position[0]
    for row in range(len(rows)):
        codes = rows[row]
        for step in range(step_count):
            if step & POLL_STEP_MASK == 0 and is_cancelled(cancel):
                return
            vertex, uniform, position = draw_step(tables, buffer, position, rejection)
            apply_step(tables, codes, vertex, uniform)
    buffer.position[0] = position


@kernel
def run_branchless_steps(
    tables: StepTables, buffer: RandomBuffer, neighbors: Array, rows: Array, step_count: int, cancel: Array
) -> None:
    """Do the same as `run_steps` for a chain without swaps, on 0/1 rows that end with a sentinel 0.

    Each row of `neighbors` is padded to 4 or 8 columns with the sentinel's index.
    """
    vertex_count, width = neighbors.shape
    rejection, position = get_rejection_threshold(vertex_count), buffer.position[0]
    for row in range(len(rows)):
        state = rows[row]
        for step in range(step_count):
            if step & POLL_STEP_MASK == 0 and is_cancelled(cancel):
                return
            vertex, uniform, position = draw_step(tables, buffer, position, rejection)
            blocked = _test_four_neighbors(state, neighbors, vertex * width)
            if width > 4:
                blocked |= _test_four_neighbors(state, neighbors, vertex * width + 4)
            proposed = uniform < load_element(tables.thresholds, 2 * vertex + load_element(state, vertex))
            store_element(state, vertex, int(proposed & (blocked == 0)))
    buffer.position[0] = position


@inline_function
def _test_four_neighbors(state: Array, neighbors: Array, start: int) -> int:
    """Return 1 if a vertex in `neighbors.flat[start : start + 4]` is occupied, and otherwise 0."""
    occupied = load_element(state, load_element(neighbors, start))
    occupied |= load_element(state, load_element(neighbors, start + 1))
    occupied |= load_element(state, load_element(neighbors, start + 2))
    return occupied | load_element(state, load_element(neighbors, start + 3))


@kernel
def trace_steps(tables: StepTables, buffer: RandomBuffer, codes: Array, sites: Array, events: Array) -> None:
    """Apply `len(sites)` steps, and store each step's vertex in `sites` and its event in `events`."""
    rejection, position = get_rejection_threshold(codes.size), buffer.position[0]
    for step in range(sites.size):
        vertex, uniform, position = draw_step(tables, buffer, position, rejection)
        sites[step], events[step] = vertex, apply_step(tables, codes, vertex, uniform)
    buffer.position[0] = position
