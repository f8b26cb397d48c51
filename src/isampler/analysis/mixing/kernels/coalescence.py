"""The bounding chain of a single-site chain: sets L ⊆ U that enclose the copies from all initial states.

`lower` and `upper` hold L and U as vertex codes. No vertex of L has a neighbor in U.
"""

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, is_cancelled, load_element
from isampler.mcmc.kernels.single_site import (
    POLL_STEP_MASK,
    RandomBuffer,
    StepTables,
    apply_step,
    change_occupancy,
    draw_step,
    find_swap_partner,
    get_rejection_threshold,
    is_swap_possible,
)


@inline_function
def set_occupancy(tables: StepTables, codes: Array, vertex: int, occupied: int) -> int:
    """Set the occupancy of `vertex` to 0 or 1, and return the change in the set's size."""
    change = occupied - (load_element(codes, vertex) & 1)
    if change:
        change_occupancy(tables, codes, vertex, change)
    return change


@inline_function
def apply_bounding_step(tables: StepTables, lower: Array, upper: Array, vertex: int, uniform: int) -> int:
    """Update L and U, and return the change in the size of U - L."""
    add_difference = uniform - load_element(tables.thresholds, 2 * vertex)
    keep_difference = uniform - load_element(tables.thresholds, 2 * vertex + 1)
    if keep_difference & ~add_difference < 0:  # between the thresholds, no copy changes
        return 0
    is_adding, change = add_difference < 0, 0
    min_blockers, max_blockers = load_element(lower, vertex) >> 1, load_element(upper, vertex) >> 1
    in_lower, in_upper = int(is_adding & (max_blockers == 0)), int(is_adding & (min_blockers == 0))
    has_one_blocker = (max_blockers == 1) | (min_blockers == 1)
    if tables.swap.size and is_swap_possible(tables, vertex, uniform) & has_one_blocker:
        partner = find_swap_partner(tables, upper if max_blockers == 1 else lower, vertex, uniform)
        if partner >= 0:  # if it is the only possible blocker, `vertex` replaces it in every copy
            in_lower, in_upper = int(max_blockers == 1), 1
            change -= set_occupancy(tables, lower, partner, 0)
            change += set_occupancy(tables, upper, partner, 1 - in_lower)
    change -= set_occupancy(tables, lower, vertex, in_lower)
    return change + set_occupancy(tables, upper, vertex, in_upper)


@kernel
def measure_coalescence(
    tables: StepTables, buffer: RandomBuffer, bounds: Array, timeout: int, times: Array, cancel_flag: Array
) -> None:
    """Fill `times` with the number of steps until L = U in independent runs. `bounds` receives L and U.

    A run times out, and stores minus its step count, if U - L does not shrink by 1/8 in `timeout` steps.
    """
    lower, upper, vertex_count = bounds[0], bounds[1], bounds.shape[1]
    rejection, position = get_rejection_threshold(vertex_count), buffer.position[0]
    for run in range(times.size):
        for vertex in range(vertex_count):
            lower[vertex], upper[vertex] = 0, 2 * (tables.indptr[vertex + 1] - tables.indptr[vertex]) + 1
        uncoalesced_count, target_count, step, deadline = vertex_count, vertex_count, 0, timeout
        while uncoalesced_count > 0 and step < deadline:
            if step & POLL_STEP_MASK == 0 and is_cancelled(cancel_flag):
                return
            vertex, uniform, position = draw_step(tables, buffer, position, rejection)
            uncoalesced_count += apply_bounding_step(tables, lower, upper, vertex, uniform)
            step += 1
            if uncoalesced_count < target_count:
                target_count, deadline = uncoalesced_count - uncoalesced_count // 8, step + timeout
        times[run] = -step if uncoalesced_count else step
    buffer.position[0] = position


@inline_function
def count_differences(tables: StepTables, codes: Array, vertex: int) -> int:
    """Return the Hamming distance of the two rows of `codes` on the closed neighborhood of `vertex`."""
    count = (codes[0, vertex] ^ codes[1, vertex]) & 1
    for arc in range(tables.indptr[vertex], tables.indptr[vertex + 1]):
        count += (codes[0, tables.indices[arc]] ^ codes[1, tables.indices[arc]]) & 1
    return count


@kernel
def trace_coupled_steps(tables: StepTables, buffer: RandomBuffer, codes: Array, rows: Array) -> None:
    """Apply each step to both rows of `codes`, and store its vertex, events and change in distance."""
    rejection, position = get_rejection_threshold(codes.shape[1]), buffer.position[0]
    for step in range(len(rows)):
        vertex, uniform, position = draw_step(tables, buffer, position, rejection)
        previous_count = count_differences(tables, codes, vertex)
        for copy in range(2):
            rows[step, 1 + copy] = apply_step(tables, codes[copy], vertex, uniform)
        rows[step, 0], rows[step, 3] = vertex, count_differences(tables, codes, vertex) - previous_count
    buffer.position[0] = position
