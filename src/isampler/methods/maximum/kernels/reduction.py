"""Local reductions that preserve the maximum weight up to an offset. docs/guarantees.md proves each rule.

Adjacency lists are ranges of one arena, and may still hold removed vertices. Every added edge has a new
vertex as an endpoint, and a new vertex has the largest index, so the lists stay sorted.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled, popcount

# The indices of `DynamicGraph.counters`.
VERTEX_COUNT, ARENA_SIZE, LOG_SIZE, OFFSET, WORK, STAMP = range(COUNTER_COUNT := 6)
# The worklists, in order of priority.
TRANSFER_LEVEL, STRUCTION_LEVEL, CONFINEMENT_LEVEL = range(LEVEL_COUNT := 3)
# A log entry (operation, source, target) sets the target's membership to `operation` if the source is a
# member, or if the source is ALWAYS.
REMOVE, INSERT, ALWAYS = 0, 1, -1
MAX_STRUCTION_DEGREE = 24
MAX_SUBSET_STEPS = 256  # in listing the independent subsets of one neighborhood
MAX_CONFINING_SET_SIZE = 32
EDGE_GROWTH_SLACK = 4  # the edges that one struction may add


class DynamicGraph(NamedTuple):
    """A weighted graph in which a vertex of weight 0 is removed."""

    starts: Array
    ends: Array
    limits: Array  # the end of each list's capacity
    arena: Array
    weights: Array
    degrees: Array
    log: Array
    worklists: Array  # a stack for each level
    worklist_sizes: Array
    queued_levels: Array  # a bit for each level
    stamps: Array
    adjacent_weights: Array  # the weight of a stamped vertex's neighbors in the confining set
    frontier: Array  # a buffer for the neighbors of the confining set
    neighbors: Array  # a buffer for the current vertex's neighbors
    masks: Array  # their adjacency, as bit masks over `neighbors`
    subsets: Array  # rows of a mask over `neighbors`, its surplus weight, and the vertex that represents it
    counters: Array


@inline_function
def compact_list(graph: DynamicGraph, vertex: int) -> int:
    """Drop the removed vertices from the list of `vertex` if they are the majority, and return its end."""
    start, end = graph.starts[vertex], graph.ends[vertex]
    if end - start > 2 * graph.degrees[vertex]:
        graph.ends[vertex] = start
        for neighbor in graph.arena[start:end]:
            graph.arena[graph.ends[vertex]] = neighbor
            graph.ends[vertex] += graph.weights[neighbor] > 0
    return int(graph.ends[vertex])


@inline_function
def is_adjacent(graph: DynamicGraph, first: int, second: int) -> bool:
    if graph.degrees[first] > graph.degrees[second]:
        first, second = second, first
    low, high = graph.starts[first], graph.ends[first]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if graph.arena[middle] < second else (low, middle)
    graph.counters[WORK] += 4
    return bool(low < graph.ends[first] and graph.arena[low] == second)


@inline_function
def enqueue_vertex(graph: DynamicGraph, vertex: int) -> None:
    for level in range(LEVEL_COUNT):
        if not graph.queued_levels[vertex] >> level & 1:
            graph.worklists[level, graph.worklist_sizes[level]] = vertex
            graph.worklist_sizes[level] += 1
    graph.queued_levels[vertex] = (1 << LEVEL_COUNT) - 1


@inline_function
def append_log(graph: DynamicGraph, operation: int, source: int, target: int) -> None:
    entry = graph.log[graph.counters[LOG_SIZE]]
    entry[0], entry[1], entry[2] = operation, source, target
    graph.counters[LOG_SIZE] += 1


@inline_function
def remove_vertex(graph: DynamicGraph, vertex: int) -> None:
    graph.weights[vertex] = 0
    for neighbor in graph.arena[graph.starts[vertex] : graph.ends[vertex]]:
        if graph.weights[neighbor]:
            graph.degrees[neighbor] -= 1
            enqueue_vertex(graph, neighbor)


@inline_function
def append_arc(graph: DynamicGraph, tail: int, head: int) -> None:
    """Append `head` to the list of `tail`. A full list moves to the end of the arena, and doubles."""
    if graph.ends[tail] == graph.limits[tail]:
        start = end = graph.counters[ARENA_SIZE]
        for neighbor in graph.arena[graph.starts[tail] : graph.ends[tail]]:
            graph.arena[end] = neighbor
            end += graph.weights[neighbor] > 0
        graph.starts[tail], graph.ends[tail] = start, end
        graph.limits[tail] = graph.counters[ARENA_SIZE] = 2 * end - start + 2
    graph.arena[graph.ends[tail]] = head
    graph.ends[tail] += 1
    graph.degrees[tail] += 1


@inline_function
def transfer_weight(graph: DynamicGraph, vertex: int, neighbors: Array) -> bool:
    """Eliminate `vertex` if it outweighs its neighborhood, or if its neighbors form a clique."""
    weight, total_weight, min_degree = graph.weights[vertex], 0, len(neighbors)
    for neighbor in neighbors:
        total_weight = min(total_weight, weight + 1) + graph.weights[neighbor]
        min_degree = min(min_degree, graph.degrees[neighbor])
    if total_weight > weight:
        if min_degree < len(neighbors):
            return False
        for i in range(len(neighbors)):
            for j in range(i):
                if not is_adjacent(graph, neighbors[i], neighbors[j]):
                    return False
    graph.counters[OFFSET] += weight
    remove_vertex(graph, vertex)
    for neighbor in neighbors:
        if graph.weights[neighbor] > weight:
            graph.weights[neighbor] -= weight
            append_log(graph, REMOVE, neighbor, vertex)
        else:
            remove_vertex(graph, neighbor)
    append_log(graph, INSERT, ALWAYS, vertex)
    return True


@inline_function
def list_heavy_subsets(graph: DynamicGraph, vertex: int, neighbors: Array) -> int:
    """List the independent subsets of `neighbors` that outweigh `vertex`. Return -1 if they are too many."""
    degree, masks = len(neighbors), graph.masks
    for i in range(degree):
        masks[i] = 0
        for j in range(i):
            if is_adjacent(graph, neighbors[i], neighbors[j]):
                masks[i] |= 1 << j
                masks[j] |= 1 << i
    subset, surplus, subset_count, index = 0, -graph.weights[vertex], 0, degree - 1
    for _ in range(MAX_SUBSET_STEPS):
        while index >= 0 and masks[index] & subset:
            index -= 1
        if index >= 0:
            subset, surplus = subset | 1 << index, surplus + graph.weights[neighbors[index]]
            if surplus > 0:
                if subset_count == degree:
                    return -1
                graph.subsets[subset_count, 0], graph.subsets[subset_count, 1] = subset, surplus
                subset_count += 1
        elif subset:
            index = count_trailing_zeros(subset)
            subset, surplus = subset & subset - 1, surplus - graph.weights[neighbors[index]]
        else:
            return subset_count
        index -= 1
    return -1


@inline_function
def select_reused_neighbors(graph: DynamicGraph, neighbors: Array, subsets: Array) -> int:
    """Return the mask of a clique of neighbors that represent their own singletons.

    Return -1 if the struction would add too many edges or increase the total weight.
    """
    reused_mask, edge_growth = 0, len(subsets) * (len(subsets) - 1) // 2 - len(neighbors)
    removed_weight = 0
    for index, neighbor in enumerate(neighbors):
        copy_count = 0
        for row in subsets:
            copy_count += row[0] >> index & 1
        outer_degree = graph.degrees[neighbor] - 1 - popcount(graph.masks[index])
        edge_growth += (copy_count - 1) * outer_degree - popcount(graph.masks[index] >> index)
        removed_weight += graph.weights[neighbor]
    for row in subsets:
        removed_weight = max(removed_weight - row[1], -1)
        if not row[0] & row[0] - 1 and not reused_mask & ~graph.masks[count_trailing_zeros(row[0])]:
            reused_mask |= row[0]
    return reused_mask if edge_growth <= EDGE_GROWTH_SLACK and removed_weight >= 0 else -1


@inline_function
def has_capacity(graph: DynamicGraph, neighbors: Array, subset_count: int) -> bool:
    """Return True if a struction fits. The moves of a list that grows to k entries take at most 4k."""
    entry_count = 0
    for neighbor in neighbors:
        graph.counters[WORK] += graph.degrees[neighbor]
        for head in graph.arena[graph.starts[neighbor] : compact_list(graph, neighbor)]:
            entry_count += 4 * (graph.degrees[head] + subset_count) + subset_count
        entry_count += 4 * graph.degrees[neighbor] + 6 * subset_count
    return bool(
        graph.counters[VERTEX_COUNT] + subset_count <= len(graph.weights)
        and graph.counters[ARENA_SIZE] + entry_count <= len(graph.arena)
    )


@inline_function
def sort_ascending(values: Array) -> None:
    """Shell sort, in place."""
    gap = len(values)
    while gap > 1:
        gap = gap // 3 + 1
        for index in range(gap, len(values)):
            value, position = values[index], index
            while position >= gap and values[position - gap] > value:
                values[position], position = values[position - gap], position - gap
            values[position] = value


@inline_function
def add_subset_vertex(graph: DynamicGraph, neighbors: Array, subsets: Array, row: Array) -> None:
    """Create the vertex of `row`, adjacent to its members' outer neighbors and the other representatives."""
    counters, head_count, vertex = graph.counters, 0, graph.counters[VERTEX_COUNT]
    counters[VERTEX_COUNT] += 1
    counters[STAMP] += 1
    for other in subsets:
        if other[2] >= 0:
            graph.stamps[other[2]], graph.frontier[head_count] = counters[STAMP], other[2]
            head_count += 1
    for index, member in enumerate(neighbors):
        if row[0] >> index & 1:
            append_log(graph, INSERT, vertex, member)
            for head in graph.arena[graph.starts[member] : graph.ends[member]]:
                if graph.weights[head] and graph.stamps[head] != counters[STAMP]:
                    graph.stamps[head], graph.frontier[head_count] = counters[STAMP], head
                    head_count += 1
    sort_ascending(graph.frontier[:head_count])
    graph.starts[vertex] = graph.ends[vertex] = counters[ARENA_SIZE]
    graph.limits[vertex] = counters[ARENA_SIZE] = counters[ARENA_SIZE] + head_count + len(subsets)
    graph.weights[vertex], row[2] = row[1], vertex
    for head in graph.frontier[:head_count]:
        append_arc(graph, vertex, head)
        append_arc(graph, head, vertex)
        enqueue_vertex(graph, head)
    enqueue_vertex(graph, vertex)


@inline_function
def apply_struction(graph: DynamicGraph, vertex: int, neighbors: Array) -> bool:
    """Replace N[vertex] by a clique of the independent sets of N(vertex) that outweigh `vertex`."""
    subset_count = list_heavy_subsets(graph, vertex, neighbors)
    subsets = graph.subsets[: max(subset_count, 0)]
    reused_mask = select_reused_neighbors(graph, neighbors, subsets) if subset_count >= 0 else -1
    if reused_mask < 0 or not has_capacity(graph, neighbors, subset_count):
        return False
    graph.counters[OFFSET] += graph.weights[vertex]
    remove_vertex(graph, vertex)
    for index, neighbor in enumerate(neighbors):
        if not reused_mask >> index & 1:
            remove_vertex(graph, neighbor)
    for row in subsets:
        row[2] = -1
        if row[0] & reused_mask and not row[0] & row[0] - 1:
            row[2] = neighbors[count_trailing_zeros(row[0])]
            graph.weights[row[2]] = row[1]
    for row in subsets:
        if row[2] < 0:
            add_subset_vertex(graph, neighbors, subsets, row)
        append_log(graph, REMOVE, row[2], vertex)
    append_log(graph, INSERT, ALWAYS, vertex)
    return True


@inline_function
def merge_twin(graph: DynamicGraph, vertex: int, neighbors: Array) -> bool:
    """Merge `vertex` into a vertex with the same open neighborhood, if there is one."""
    pivot = neighbors[0]
    for neighbor in neighbors:
        pivot = neighbor if graph.degrees[neighbor] < graph.degrees[pivot] else pivot
    graph.counters[WORK] += graph.degrees[pivot]
    for twin in graph.arena[graph.starts[pivot] : compact_list(graph, pivot)]:
        if twin != vertex and graph.weights[twin] and graph.degrees[twin] == len(neighbors):
            index = 0
            while index < len(neighbors) and is_adjacent(graph, twin, neighbors[index]):
                index += 1
            if index == len(neighbors):
                graph.weights[twin] += graph.weights[vertex]
                append_log(graph, INSERT, twin, vertex)
                remove_vertex(graph, vertex)
                enqueue_vertex(graph, twin)
                return True
    return False


@inline_function
def is_unconfined(graph: DynamicGraph, vertex: int) -> bool:
    """Return True if the assumption that every optimal set contains `vertex` leads to a contradiction.

    The confining set holds the vertices that every optimal set then contains. Its closed neighborhood is
    stamped. Swapping in one of its neighbors must lose weight, which may force another vertex into it.
    """
    counters, frontier_size, forced = graph.counters, 0, vertex
    counters[STAMP] += 1
    for _ in range(MAX_CONFINING_SET_SIZE):
        graph.stamps[forced] = counters[STAMP]
        for neighbor in graph.arena[graph.starts[forced] : compact_list(graph, forced)]:
            if graph.weights[neighbor] and graph.stamps[neighbor] != counters[STAMP]:
                graph.stamps[neighbor], graph.adjacent_weights[neighbor] = counters[STAMP], 0
                graph.frontier[frontier_size] = neighbor
                frontier_size += 1
            if graph.weights[neighbor]:
                graph.adjacent_weights[neighbor] += graph.weights[forced]
        forced = -1
        counters[WORK] += frontier_size
        for child in graph.frontier[:frontier_size]:
            loss, max_weight, heaviest = graph.adjacent_weights[child] - graph.weights[child], 0, -1
            for outer in graph.arena[graph.starts[child] : compact_list(graph, child)]:
                if loss > max_weight:
                    break
                counters[WORK] += 1
                if graph.stamps[outer] != counters[STAMP]:
                    loss += graph.weights[outer]
                    if graph.weights[outer] > max_weight:
                        max_weight, heaviest = graph.weights[outer], outer
            if loss <= 0:
                return True
            if loss <= max_weight and (forced < 0 or graph.degrees[heaviest] < graph.degrees[forced]):
                forced = heaviest
        if forced < 0:
            break
    return False


@kernel
def reduce_graph(graph: DynamicGraph, has_struction: int, max_work: int, cancel_flag: Array) -> None:
    """Apply the rules at the queued vertices, until `max_work` is spent or the log is full."""
    counters, level = graph.counters, 0
    while level < LEVEL_COUNT and counters[WORK] < max_work and not is_cancelled(cancel_flag):
        if not graph.worklist_sizes[level]:
            level += 1
            continue
        graph.worklist_sizes[level] -= 1
        vertex, degree = graph.worklists[level, graph.worklist_sizes[level]], 0
        graph.queued_levels[vertex] ^= 1 << level
        is_small = graph.degrees[vertex] <= MAX_STRUCTION_DEGREE
        if not graph.weights[vertex] or (level != CONFINEMENT_LEVEL and not is_small):
            continue
        for neighbor in graph.arena[graph.starts[vertex] : compact_list(graph, vertex)]:
            graph.neighbors[degree] = neighbor
            degree += graph.weights[neighbor] > 0
        counters[WORK] += degree + 1
        if counters[LOG_SIZE] + degree + (MAX_STRUCTION_DEGREE + 1) ** 2 > len(graph.log):
            return
        neighbors = graph.neighbors[:degree]
        if level == STRUCTION_LEVEL:
            is_reduced = has_struction > 0 and apply_struction(graph, vertex, neighbors)
        else:
            is_reduced = transfer_weight(graph, vertex, neighbors)
        if level == CONFINEMENT_LEVEL and not is_reduced:
            is_reduced = is_unconfined(graph, vertex)
            if is_reduced:
                remove_vertex(graph, vertex)
            else:
                is_reduced = merge_twin(graph, vertex, neighbors)
        level = 0 if is_reduced else level


@kernel
def replay_log(log: Array, is_member: Array) -> None:
    """Extend an independent set of the reduced graph to the graph before the logged reductions."""
    for index in range(len(log) - 1, -1, -1):
        if log[index, 1] == ALWAYS or is_member[log[index, 1]]:
            is_member[log[index, 2]] = log[index, 0]
