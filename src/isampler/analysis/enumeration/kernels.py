"""Resumable depth-first searches that write one packed row for each set.

Each kernel returns the number of rows written, when `rows` is full, MAX_WORK is spent or the search ends.
"""

from typing import NamedTuple

from isampler.analysis.diagram.kernels.construction import BLOCKED, Diagram
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, load_element, store_element
from isampler.methods.maximum.kernels.branch_and_bound import (
    OrderedGraph,
    Workspace,
    find_branching_set,
    load_subproblem,
    pop_branching_vertex,
    select_vertex,
)

# The indices of `Cursor.counters`. DEPTH is -1 after the last set.
DEPTH, NEXT_VERTEX, SIZE, SLACK, AVAILABLE_COUNT, EXCLUDED_COUNT, WORD_COUNT = range(COUNTER_COUNT := 7)
MAX_WORK = 1 << 23
EXCLUDED = 1 << 30  # added to a vertex's count of adjacent members


class Cursor(NamedTuple):
    """The state of a search between two calls."""

    bit_indices: Array  # of each vertex in a row
    row: Array  # the current set, with the vertices that every set has
    stack: Array  # rows of three integers for each open decision
    vertices: Array  # a second stack
    states: Array  # for each vertex
    counters: Array


@inline_function
def flip_bit(cursor: Cursor, vertex: int) -> None:
    bit = load_element(cursor.bit_indices, vertex)
    store_element(cursor.row, bit >> 6, load_element(cursor.row, bit >> 6) ^ 1 << (bit & 63))


@inline_function
def write_row(cursor: Cursor, rows: Array, row_index: int) -> None:
    for column in range(len(cursor.row)):
        store_element(rows, row_index * len(cursor.row) + column, load_element(cursor.row, column))


@kernel
def traverse_diagram(diagram: Diagram, size: int, cursor: Cursor, rows: Array) -> int:
    """List the sets of `size`, with no dead end.

    The slack is the size of the largest set that extends the decisions, minus `size`. No decision makes it
    negative. `states` holds each decided vertex's branch, and `vertices` the members.
    """
    counters, stack, branches, row_count = cursor.counters, cursor.stack, cursor.states, 0
    depth, vertex, count, slack = counters[DEPTH], counters[NEXT_VERTEX], counters[SIZE], counters[SLACK]
    for _ in range(MAX_WORK):
        if depth < 0 or row_count == len(rows):
            break
        if count == size:
            write_row(cursor, rows, row_count)
            row_count, depth = row_count + 1, depth - 1
            if depth >= 0:  # take the second branch of the last open decision
                vertex, slack = stack[depth, 0], stack[depth, 1]
                while count > stack[depth, 2]:
                    count -= 1
                    flip_bit(cursor, cursor.vertices[count] - 1)
                branches[vertex] -= 1
        else:
            vertex += 1
            parent_branch = load_element(branches, load_element(diagram.parents, vertex))
            branch = 2 * load_element(
                diagram.links, load_element(diagram.link_offsets, vertex) + parent_branch
            )
            size_with = load_element(diagram.max_sizes, branch + 1)
            gain = size_with - load_element(diagram.max_sizes, branch)
            if size_with != BLOCKED and -gain <= slack:
                if gain <= slack:
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = vertex, slack - max(gain, 0), count
                    depth += 1
                cursor.vertices[count] = vertex
                flip_bit(cursor, vertex - 1)
                branch, count, slack = branch + 1, count + 1, slack + min(gain, 0)
            store_element(branches, vertex, branch)
    counters[DEPTH], counters[NEXT_VERTEX], counters[SIZE], counters[SLACK] = depth, vertex, count, slack
    return row_count


@inline_function
def update_neighbors(indptr: Array, indices: Array, states: Array, vertex: int, step: int) -> int:
    """Add `step`, 1 or -1, to the neighbors' states. Return how many of them become or cease to be 0."""
    changed_count = 0
    for arc in range(indptr[vertex], indptr[vertex + 1]):
        neighbor = load_element(indices, arc)
        state = load_element(states, neighbor)
        store_element(states, neighbor, state + step)
        changed_count += min(state, state + step) == 0
    return changed_count


@inline_function
def select_dominator(indptr: Array, indices: Array, states: Array, excluded: Array) -> tuple[int, int]:
    """Find the undominated vertex of `excluded` with the fewest available neighbors.

    Return one of those, or -1 if every vertex is dominated, or -2 if one cannot be; and the work.
    """
    selected, min_count, work = -1, len(states), len(excluded)
    for vertex in excluded[::-1]:
        if load_element(states, vertex) == EXCLUDED:
            available_count, first = 0, -2
            for arc in range(indptr[vertex + 1] - 1, indptr[vertex] - 1, -1):
                if not load_element(states, load_element(indices, arc)):
                    available_count, first = available_count + 1, load_element(indices, arc)
            work += indptr[vertex + 1] - indptr[vertex]
            if available_count < min_count:
                selected, min_count = first, available_count
            if not min_count:
                break
    return selected, work


@kernel
def search_sets(
    indptr: Array, indices: Array, size: int, is_maximal: int, cursor: Cursor, rows: Array
) -> int:
    """List the sets of `size`, or of any size if it is -1, by including and then excluding each vertex.

    A vertex is available if its state is 0. For maximal sets, `vertices` holds the excluded vertices, and
    one that has no adjacent member is dominated first, as a pivot of Bron and Kerbosch.
    """
    counters, stack, states, row_count, work = cursor.counters, cursor.stack, cursor.states, 0, 0
    depth, vertex, count = counters[DEPTH], counters[NEXT_VERTEX], counters[SIZE]
    available_count, excluded_count = counters[AVAILABLE_COUNT], counters[EXCLUDED_COUNT]
    while depth >= 0 and row_count < len(rows) and work < MAX_WORK:
        selected = -1 if count + available_count >= size else -2
        if is_maximal and selected == -1:
            selected, scan_work = select_dominator(indptr, indices, states, cursor.vertices[:excluded_count])
            work += scan_work
        if selected == -1 and available_count and (is_maximal or count != size):
            while load_element(states, vertex):
                vertex += 1
            selected = vertex
        if selected >= 0 and count != size:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = selected, vertex, 1
            states[selected], depth, count = 1, depth + 1, count + 1
            available_count -= 1 + update_neighbors(indptr, indices, states, selected, 1)
            flip_bit(cursor, selected)
            work += 16 + indptr[selected + 1] - indptr[selected]
            continue
        if selected == -1:
            write_row(cursor, rows, row_count)
            row_count += 1
        while depth and not stack[depth - 1, 2]:
            depth, excluded_count, available_count = depth - 1, excluded_count - 1, available_count + 1
            states[stack[depth, 0]] = 0
        if not depth:
            depth = -1
            break
        selected, vertex, stack[depth - 1, 2] = stack[depth - 1, 0], stack[depth - 1, 1], 0
        available_count += update_neighbors(indptr, indices, states, selected, -1)
        flip_bit(cursor, selected)
        states[selected], cursor.vertices[excluded_count] = EXCLUDED, selected
        count, excluded_count = count - 1, excluded_count + 1
    counters[DEPTH], counters[NEXT_VERTEX], counters[SIZE] = depth, vertex, count
    counters[AVAILABLE_COUNT], counters[EXCLUDED_COUNT] = available_count, excluded_count
    return row_count


@kernel
def search_bitsets(graph: OrderedGraph, space: Workspace, size: int, cursor: Cursor, rows: Array) -> int:
    """List the nonempty sets of `size`, or of any size if it is -1, by branch and bound on each root.

    The weights are 1, and the workspace's best weight is `size` - 1. `vertices` holds the members.
    """
    counters, row_count, work = cursor.counters, 0, 0
    root, count, word_count = counters[NEXT_VERTEX], counters[SIZE], counters[WORD_COUNT]
    while (count or root < len(graph.weights)) and row_count < len(rows) and work < MAX_WORK:
        if count:
            candidates = (2 * count - 1) * word_count
            vertex = -1 if count == size else pop_branching_vertex(space.bitsets, candidates, word_count)
            if vertex < 0:
                count -= 1
                flip_bit(cursor, cursor.vertices[count])
                continue
            select_vertex(space, vertex, count - 1, word_count)
            cursor.vertices[count] = space.vertices[vertex]
        else:
            cursor.vertices[0], word_count, root = root, load_subproblem(graph, space, root), root + 1
            work += 1 + max(64 * word_count, 0) ** 2
            if word_count < 0:
                continue
        flip_bit(cursor, cursor.vertices[count])
        count += 1
        if count != size:
            work += find_branching_set(
                space, (2 * count - 1) * word_count, word_count, max(size - count - 1, 0)
            )
        if count >= size:
            write_row(cursor, rows, row_count)
            row_count += 1
    counters[NEXT_VERTEX], counters[SIZE], counters[WORD_COUNT] = root, count, word_count
    counters[DEPTH] = 0 if count or root < len(graph.weights) else -1
    return row_count
