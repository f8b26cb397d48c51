"""Permuting a graph's vertices, and smoothing a function on them. Each task has a range of vertices."""

from isampler.jit.dispatcher import task_kernel
from isampler.jit.ops import Array, load_element, store_element

TASK_VERTEX_COUNT = 1 << 14


@task_kernel
def permute_rows(
    task: int,
    indptr: Array,
    indices: Array,
    order: Array,
    ranks: Array,
    new_indptr: Array,
    new_indices: Array,
) -> None:
    """Fill the ascending rows of the graph whose vertex i is `order[i]`. `ranks` inverts `order`."""
    for rank in range(task * TASK_VERTEX_COUNT, min((task + 1) * TASK_VERTEX_COUNT, len(order))):
        start, end = load_element(new_indptr, rank), load_element(new_indptr, rank + 1)
        offset, gap = load_element(indptr, load_element(order, rank)) - start, 1
        for arc in range(start, end):
            store_element(new_indices, arc, load_element(ranks, load_element(indices, arc + offset)))
        while 9 * gap < end - start:
            gap = 3 * gap + 1
        while gap:  # Shell sort
            for arc in range(start + gap, end):
                neighbor, position = load_element(new_indices, arc), arc
                while position - gap >= start and load_element(new_indices, position - gap) > neighbor:
                    store_element(new_indices, position, load_element(new_indices, position - gap))
                    position -= gap
                store_element(new_indices, position, neighbor)
            gap //= 3


@task_kernel
def smooth_values(task: int, task_count: int, indptr: Array, indices: Array, values: Array) -> None:
    """Average each value with the mean of its neighbors'. The two rows of `values` alternate as input."""
    vertex_count, first_vertex = values.shape[1], task % task_count * TASK_VERTEX_COUNT
    source = task // task_count % 2 * vertex_count
    for vertex in range(first_vertex, min(first_vertex + TASK_VERTEX_COUNT, vertex_count)):
        start, end = load_element(indptr, vertex), load_element(indptr, vertex + 1)
        value, difference, arc = load_element(values, source + vertex), 0.0, start
        while arc < end:
            difference += load_element(values, source + load_element(indices, arc)) - value
            arc += 1
        store_element(values, vertex_count - source + vertex, value + difference / (2 * max(end - start, 1)))
