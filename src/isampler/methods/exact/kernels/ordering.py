"""Elimination orders: the minimum-degree heuristic, and simulated annealing on an elimination tree.

A vertex's *separator* is the set of its ancestors that are adjacent to its subtree, and is the scope of its
table. A *rotation* exchanges a vertex with its parent. The vertex inherits the parent's separator, so only
the parent needs a new one.
"""

import math
from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled, load_element, popcount, store_element
from isampler.methods.exact.kernels.join_tree import HASH_MULTIPLIER, MAX_BAG_SIZE, create_record_dtype

LN2 = math.log(2)
QUEUE_LINK = create_record_dtype("previous next")  # a node of a circular doubly linked list
FILL_ARC = create_record_dtype("head previous")
TREE_LINK = create_record_dtype("parent child sibling")  # the first child and the next sibling; -1 for none


class FillGraph(NamedTuple):
    """A graph with its fill-in edges, which are kept in a hash set and in a linked list for each vertex."""

    indptr: Array
    indices: Array
    degrees: Array  # -1 for an eliminated vertex
    keys: Array  # zeroed; its size is a power of two, above the number of edges that `arcs` can hold
    last_arcs: Array  # for each vertex, initially -1
    arcs: Array  # of FILL_ARC


class EliminationTree(NamedTuple):
    indptr: Array
    indices: Array
    adjacency: Array  # a bitset for each vertex
    separators: Array  # a bitset for each vertex, and two scratch rows
    links: Array  # a TREE_LINK for each vertex
    log_sizes: Array  # the estimated log2 of the number of independent subsets of each separator
    costs: Array  # 2 to that power
    entropies: Array  # the contribution of a member to `log_sizes`, by its degree within the separator
    first_movable: int  # the vertices before it remain leaves


@inline_function
def _move_to_queue(links: Array, vertex: int, queue: int) -> None:
    previous, following = links[vertex].previous, links[vertex].next
    links[previous].next, links[following].previous = following, previous
    last = links[queue].previous
    links[vertex].previous, links[vertex].next = last, queue
    links[last].next = links[queue].previous = vertex


@inline_function
def _get_queue_index(degree: int, max_degree: int) -> int:
    """Degrees up to 2 share a queue, so that a path is halved and its integer products are balanced."""
    return min(max(degree, 2), max_degree + 1)


@inline_function
def _insert_edge(graph: FillGraph, tail: int, head: int) -> bool:
    """Insert the edge into the hash set unless the graph has it. Return True if it is new."""
    low, high, indices, keys = graph.indptr[tail], graph.indptr[tail + 1], graph.indices, graph.keys
    while low < high:
        middle = (low + high) >> 1
        if indices[middle] == head:
            return False
        low, high = (middle + 1, high) if indices[middle] < head else (low, middle)
    key = min(tail, head) << 32 | max(tail, head)
    slot = (key * HASH_MULTIPLIER >> 30) & (keys.size - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (keys.size - 1)
    is_new = keys[slot] == 0
    keys[slot] = key
    return is_new


@inline_function
def _collect_neighbors(graph: FillGraph, vertex: int, neighbors: Array) -> int:
    neighbor_count = 0
    for arc in range(graph.indptr[vertex], graph.indptr[vertex + 1]):
        neighbors[neighbor_count] = graph.indices[arc]
        neighbor_count += graph.degrees[graph.indices[arc]] >= 0
    arc = graph.last_arcs[vertex]
    while arc >= 0:
        neighbors[neighbor_count] = graph.arcs[arc].head
        neighbor_count += graph.degrees[neighbors[neighbor_count]] >= 0
        arc = graph.arcs[arc].previous
    return neighbor_count


@kernel
def eliminate_by_minimum_degree(
    graph: FillGraph, links: Array, neighbors: Array, order: Array, cancel_flag: Array
) -> int:
    """Eliminate vertices while some degree is below `neighbors.size` and the fill fits. Return their count.

    `links` initially holds a circular list of one node for each vertex, and then for each degree.
    """
    vertex_count, max_degree, degrees, arc_count = order.size, neighbors.size - 1, graph.degrees, 0
    for vertex in range(vertex_count):
        _move_to_queue(links, vertex, vertex_count + _get_queue_index(degrees[vertex], max_degree))
    for index in range(vertex_count):
        queue = vertex_count
        while links[queue].next == queue:
            queue += 1
        degree = queue - vertex_count
        if degree > max_degree or arc_count + degree * degree > len(graph.arcs) or is_cancelled(cancel_flag):
            return index
        vertex = order[index] = links[queue].next
        _move_to_queue(links, vertex, vertex_count + max_degree + 1)
        degrees[vertex] = -1
        neighbor_count = _collect_neighbors(graph, vertex, neighbors)
        for i in range(neighbor_count):
            for j in range(i):
                if _insert_edge(graph, neighbors[i], neighbors[j]):
                    for tail, head in ((neighbors[i], neighbors[j]), (neighbors[j], neighbors[i])):
                        arc = graph.arcs[arc_count]
                        arc.head, arc.previous, graph.last_arcs[tail] = head, graph.last_arcs[tail], arc_count
                        degrees[tail] += 1
                        arc_count += 1
        for i in range(neighbor_count):
            neighbor = neighbors[i]
            degrees[neighbor] -= 1
            _move_to_queue(links, neighbor, vertex_count + _get_queue_index(degrees[neighbor], max_degree))
    return vertex_count


@inline_function
def _has_member(bitsets: Array, row: int, vertex: int) -> int:
    return load_element(bitsets, row * bitsets.shape[1] + (vertex >> 6)) >> (vertex & 63) & 1


@inline_function
def _load_neighbors(tree: EliminationTree, row: int, vertex: int, word: int) -> int:
    """Return one word of the bitset of the neighbors of `vertex` in the separator `row`."""
    word_count = tree.separators.shape[1]
    neighbors = load_element(tree.adjacency, vertex * word_count + word)
    return neighbors & load_element(tree.separators, row * word_count + word)


@inline_function
def _count_neighbors(tree: EliminationTree, row: int, vertex: int) -> int:
    word_count, degree = tree.separators.shape[1], 0
    if load_element(tree.indptr, vertex + 1) - load_element(tree.indptr, vertex) <= word_count:
        for arc in range(load_element(tree.indptr, vertex), load_element(tree.indptr, vertex + 1)):
            degree += _has_member(tree.separators, row, load_element(tree.indices, arc))
    else:
        for word in range(word_count):
            degree += popcount(_load_neighbors(tree, row, vertex, word))
    return degree


@inline_function
def _estimate_increment(tree: EliminationTree, row: int, vertex: int) -> float:
    """Return the increase in the log size of the separator `row` if `vertex` were added to it."""
    degree, increment = 0, 0.0
    for word in range(tree.separators.shape[1]):
        neighbors = _load_neighbors(tree, row, vertex, word)
        while neighbors:
            previous = _count_neighbors(tree, row, word << 6 | count_trailing_zeros(neighbors))
            increment += load_element(tree.entropies, previous + 1) - load_element(tree.entropies, previous)
            neighbors, degree = neighbors & (neighbors - 1), degree + 1
    return increment + load_element(tree.entropies, degree)


@inline_function
def _estimate_separator(tree: EliminationTree, row: int, base_row: int) -> tuple[float, int]:
    """Return the log size and the member count of the separator `row`, incrementally from `base_row`."""
    separators, word_count, scratch = tree.separators, tree.separators.shape[1], len(tree.links) + 1
    log_size, member_count = load_element(tree.log_sizes, base_row), 0
    for word in range(word_count):
        members = load_element(separators, base_row * word_count + word)
        store_element(separators, scratch * word_count + word, members)
    for word in range(word_count):
        members, index = load_element(separators, row * word_count + word), scratch * word_count + word
        member_count, changes = member_count + popcount(members), members ^ load_element(separators, index)
        while changes:
            bit = changes & -changes
            store_element(separators, index, load_element(separators, index) & ~bit)
            increment = _estimate_increment(tree, scratch, word << 6 | count_trailing_zeros(bit))
            store_element(separators, index, load_element(separators, index) | members & bit)
            log_size, changes = log_size + (increment if members & bit else -increment), changes ^ bit
    return log_size, member_count


@inline_function
def _compute_cost(log_size: float, member_count: int) -> float:
    """Return the entry count of a table, with a penalty if its bag exceeds MAX_BAG_SIZE."""
    return math.exp(LN2 * min(log_size + max(member_count + 1 - MAX_BAG_SIZE, 0), 500.0))


@inline_function
def _attach_child(links: Array, parent: int, child: int) -> None:
    links[child].parent = parent
    if parent >= 0:
        links[child].sibling, links[parent].child = links[parent].child, child


@inline_function
def _initialize_tree(tree: EliminationTree, parents: Array) -> None:
    """Build the elimination tree of the order 0, 1, 2, ..."""
    separators, indptr, indices = tree.separators, tree.indptr, tree.indices
    for vertex in range(parents.size):
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            separators[vertex, indices[arc] >> 6] |= (indices[arc] > vertex) << (indices[arc] & 63)
        separators[vertex, vertex >> 6] &= ~(1 << (vertex & 63))
        parent = -1
        for word in range(separators.shape[1]):
            if parent < 0 and separators[vertex, word]:
                parent = word << 6 | count_trailing_zeros(separators[vertex, word])
            if parent >= 0:
                separators[parent, word] |= separators[vertex, word]
        _attach_child(tree.links, parent, vertex)
        log_size, member_count = _estimate_separator(tree, vertex, parents.size)  # that row is still empty
        parents[vertex], tree.log_sizes[vertex] = parent, log_size
        tree.costs[vertex] = _compute_cost(log_size, member_count)


@inline_function
def _propose_rotation(tree: EliminationTree, vertex: int, parent: int) -> None:
    """Write to the first scratch row the separator that `parent` would have below `vertex`."""
    separators, links, word_count = tree.separators, tree.links, tree.separators.shape[1]
    scratch = len(links) * word_count
    for word in range(parent * word_count, (parent + 1) * word_count):
        neighbors = load_element(tree.adjacency, word) & load_element(separators, word)
        store_element(separators, scratch + word - parent * word_count, neighbors)
    for owner in (vertex, parent):
        child = links[owner].child
        while child >= 0:
            if child != vertex and _has_member(separators, child, parent):
                for word in range(word_count):
                    added = load_element(separators, child * word_count + word)
                    members = load_element(separators, scratch + word) | added
                    store_element(separators, scratch + word, members)
            child = links[child].sibling
    separators[len(links), vertex >> 6] |= 1 << (vertex & 63)
    separators[len(links), parent >> 6] &= ~(1 << (parent & 63))


@inline_function
def _apply_rotation(tree: EliminationTree, vertex: int, parent: int, log_size: float, cost: float) -> None:
    separators, links, grandparent = tree.separators, tree.links, tree.links[parent].parent
    for owner in (grandparent, parent, vertex):
        child = -1
        if owner >= 0:
            child, links[owner].child = links[owner].child, -1
        while child >= 0:
            sibling = links[child].sibling
            if child != vertex and child != parent:
                is_moved = owner == vertex and _has_member(separators, child, parent) != 0
                _attach_child(links, parent if is_moved else owner, child)
            child = sibling
    _attach_child(links, grandparent, vertex)
    _attach_child(links, vertex, parent)
    for word in range(separators.shape[1]):
        inherited, proposed = separators[parent, word], separators[len(links), word]
        separators[vertex, word], separators[parent, word] = inherited, proposed
    tree.log_sizes[vertex], tree.log_sizes[parent] = tree.log_sizes[parent], log_size
    tree.costs[vertex], tree.costs[parent] = tree.costs[parent], cost


@inline_function
def _advance_lcg(state: int) -> int:
    return state * 6364136223846793005 + 1442695040888963407


@inline_function
def _find_largest_child(tree: EliminationTree, vertex: int) -> int:
    best, child = -1, tree.links[vertex].child
    while child >= 0:
        if child >= tree.first_movable and (best < 0 or tree.log_sizes[child] > tree.log_sizes[best]):
            best = child
        child = tree.links[child].sibling
    return best


@inline_function
def _sum_costs(tree: EliminationTree) -> float:
    total = 0.0
    for vertex in range(tree.first_movable, len(tree.links)):
        total += load_element(tree.costs, vertex)
    return total


@kernel
def anneal_tree(
    tree: EliminationTree, parents: Array, max_moves: int, schedule: tuple[float, ...], cancel_flag: Array
) -> float:
    """Write the cheapest tree found to `parents`, and return its cost. `max_moves` is also the random seed.

    `schedule` holds the first three fields of `AnnealingSchedule`.

    A vertex keeps moving up or down until a rotation is rejected, since single rotations only diffuse. The
    energy is the logarithm of the cost plus a multiple of every log size, which keeps cheap subtrees small.
    """
    _initialize_tree(tree, parents)
    total = best = _sum_costs(tree)
    vertex_count, random, move_count = parents.size, max_moves, 0
    while move_count < max_moves and not is_cancelled(cancel_flag):
        temperature = schedule[0] + (schedule[1] - schedule[0]) * move_count / max_moves
        for moving_vertex in range(tree.first_movable, vertex_count):
            random = _advance_lcg(random)
            moves_up, move_count = random < 0, move_count + 1
            while True:
                vertex = moving_vertex if moves_up else _find_largest_child(tree, moving_vertex)
                if vertex < 0 or tree.links[vertex].parent < 0:
                    break
                parent, random, move_count = tree.links[vertex].parent, _advance_lcg(random), move_count + 1
                _propose_rotation(tree, vertex, parent)
                log_size, member_count = _estimate_separator(tree, vertex_count, vertex)
                cost = _compute_cost(log_size, member_count)
                change = cost - load_element(tree.costs, vertex)
                energy = change / total + schedule[2] * (log_size - tree.log_sizes[vertex])
                if energy > 0 and (random >> 32 & 0xFFFFFF) >= 2.0**24 * math.exp(-energy / temperature):
                    break
                _apply_rotation(tree, vertex, parent, log_size, cost)
                total = max(total + change, 1.0)
        total = _sum_costs(tree)  # the running total loses precision by cancellation as it decreases
        if total < best:
            best = total
            for vertex in range(vertex_count):
                parents[vertex] = tree.links[vertex].parent
    return best
