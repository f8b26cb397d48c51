"""A *circuit* is a join tree in post-order. A decision diagram indexes the tables of each of its joins.

Tables are allocated in one array of words, the *arena*. A table lies at the opposite end from its operands,
so each end is a stack.

The index of an entry is the *rank* of its independent subset in a zero-suppressed decision diagram (ZDD). A
node represents the mask of the bag positions that are still free, and decides the highest of them: the child
`low` excludes it, and `high` includes it and removes its neighbors. The subsets under `low` come first, so
including a position adds their count to the rank. The scope of the join's own table is the top of the bag, so
one node ranks both. A *state* is a triple of nodes: for the bag, the left operand and the right operand.
"""

from typing import Any, NamedTuple

import numpy as np

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_leading_zeros, is_cancelled, load_element, store_element
from isampler.methods.exact.kernels.join_tree import HASH_MULTIPLIER, create_record_dtype

UNLIMITED = 1 << 62

JOIN = create_record_dtype(
    "left right bag_start bag_size summed_count"  # as in TREE_JOIN
    " subtree_start"  # the first join of its subtree
    " side below opposite"  # its end of the arena, the table under it, and the top table of the other end
    " pending_count"  # the vertices of its scope whose weights are already in its table
    " left_scope right_scope"  # masks over its bag
    " entry_count term_count node_count"  # `term_count` is -1 if the join exceeds the CircuitLimits
)
VISIT = create_record_dtype("join operand_count subtree_start below opposite")
# `term_count` independent subsets lie under a node, and they add to `entry_count` entries of the join's
# table. Including the highest position adds the two offsets to the ranks among those terms and entries.
NODE = create_record_dtype("mask slot low high term_count entry_count term_offset entry_offset")

Triple = tuple[int, int, int]  # for the bag or the result, the left operand and the right operand


class CircuitLimits(NamedTuple):
    """Measuring stops after `max_terms` terms, or `max_overflows` diagrams of more than `max_nodes` nodes."""

    max_nodes: int
    max_terms: int = UNLIMITED
    max_overflows: int = 1


class Circuit(NamedTuple):
    joins: Array  # of JOIN, operands first
    bags: Array
    neighbor_masks: Array  # parallel to `bags`: each vertex's earlier neighbors in its bag


class Diagram(NamedTuple):
    nodes: Array  # of NODE
    slots: Array  # a hash table that needs no clearing: an entry is valid only if its node points back to it
    stack: Array  # six words for each state and its ranks


@inline_function
def get_record(records: Array, index: int) -> Any:
    """Return `records[index]`, without the test for a negative index."""
    return records[np.uint64(index)]


@inline_function
def get_top_bit(mask: int) -> int:
    return 63 - count_leading_zeros(mask)


@inline_function
def _find_node(diagram: Diagram, node_count: int, slot_mask: int, mask: int) -> int:
    """Return the node with this `mask`, or the complement of the free slot for it."""
    if mask == 0:
        return 0
    slot = (mask ^ mask >> 29) * HASH_MULTIPLIER >> 40 & slot_mask
    while True:
        node = load_element(diagram.slots, slot)
        if not 0 < node < node_count or get_record(diagram.nodes, node).slot != slot:
            return ~slot
        if get_record(diagram.nodes, node).mask == mask:
            return node
        slot = (slot + 1) & slot_mask


@inline_function
def _initialize_node(nodes: Array, index: int, mask: int, low: int, high: int, summed_count: int) -> None:
    is_in_scope, node = get_top_bit(mask) >= summed_count, get_record(nodes, index)
    excluded, included = get_record(nodes, low), get_record(nodes, high)
    node.mask, node.low, node.high = mask, low, high
    entry_count = excluded.entry_count + is_in_scope * included.entry_count
    node.term_count, node.entry_count = excluded.term_count + included.term_count, entry_count
    node.term_offset, node.entry_offset = excluded.term_count, is_in_scope * excluded.entry_count


@inline_function
def build_diagram(circuit: Circuit, index: int, diagram: Diagram) -> tuple[int, Triple]:
    """Return the node count of a join's diagram (-1 on overflow) and its root state. Node 0 is terminal."""
    join, nodes, stack = circuit.joins[index], diagram.nodes, diagram.stack
    masks = ((1 << join.bag_size) - 1, join.left_scope, join.right_scope)
    bag_start, summed_count = join.bag_start, join.summed_count
    slot_mask = min(diagram.slots.size, 8 << min(get_top_bit(masks[0]) + 1, 30)) - 1
    nodes[0].mask, nodes[0].term_count, nodes[0].entry_count = 0, 1, 1
    node_count, roots = 1, (0, 0, 0)
    for role in range(3):
        store_element(stack, 0, masks[role])
        depth, node = 1, 0
        while depth:
            mask = load_element(stack, depth - 1)
            node = _find_node(diagram, node_count, slot_mask, mask)
            if node < 0:
                low_mask = mask ^ 1 << get_top_bit(mask)
                high_mask = low_mask & ~load_element(circuit.neighbor_masks, bag_start + get_top_bit(mask))
                low = _find_node(diagram, node_count, slot_mask, low_mask)
                high = _find_node(diagram, node_count, slot_mask, high_mask)
                if low < 0 or high < 0:
                    store_element(stack, depth, low_mask if low < 0 else high_mask)
                    depth += 1
                    continue
                if node_count == len(nodes):
                    return -1, roots
                store_element(diagram.slots, ~node, node_count)
                get_record(nodes, node_count).slot = ~node
                _initialize_node(nodes, node_count, mask, low, high, summed_count)
                node, node_count = node_count, node_count + 1
            depth -= 1
        roots = (roots[1], roots[2], node)
    return node_count, roots


@inline_function
def _advance_operand(nodes: Array, index: int, rank: int, bit: int, free_mask: int) -> tuple[int, int]:
    """Include `bit` if the operand's scope has it, and exclude every other position above `free_mask`."""
    if get_record(nodes, index).mask & bit:
        index, rank = get_record(nodes, index).high, rank + get_record(nodes, index).term_offset
    while get_record(nodes, index).mask >> (get_top_bit(free_mask) + 1):
        index = get_record(nodes, index).low
    return index, rank


@inline_function
def advance_state(nodes: Array, state: Triple, ranks: Triple, include: int) -> tuple[Triple, Triple]:
    """Return the state and the ranks after including (1) or excluding (0) the highest free position."""
    node = get_record(nodes, state[0])
    child, bit = node.high if include else node.low, include << get_top_bit(node.mask)
    left, left_rank = _advance_operand(nodes, state[1], ranks[1], bit, get_record(nodes, child).mask)
    right, right_rank = _advance_operand(nodes, state[2], ranks[2], bit, get_record(nodes, child).mask)
    return (child, left, right), (ranks[0] + include * node.entry_offset, left_rank, right_rank)


@inline_function
def push_state(stack: Array, depth: int, state: Triple, ranks: Triple) -> int:
    """Push a state and its ranks, and return the new depth."""
    for role in range(3):
        store_element(stack, 6 * depth + role, state[role])
        store_element(stack, 6 * depth + 3 + role, ranks[role])
    return depth + 1


@inline_function
def load_triple(array: Array, start: int) -> Triple:
    return load_element(array, start), load_element(array, start + 1), load_element(array, start + 2)


@inline_function
def peek_state(stack: Array, depth: int) -> tuple[Triple, Triple]:
    return load_triple(stack, 6 * (depth - 1)), load_triple(stack, 6 * (depth - 1) + 3)


@inline_function
def push_children(diagram: Diagram, depth: int, state: Triple, ranks: Triple) -> int:
    """Push both children of `state`, with the one of lower ranks on top."""
    for include in (1, 0):
        child, child_ranks = advance_state(diagram.nodes, state, ranks, include)
        depth = push_state(diagram.stack, depth, child, child_ranks)
    return depth


@inline_function
def _push_visit(stack: Array, depth: int, join: int, subtree_start: int, below: int, opposite: int) -> int:
    visit = stack[depth]
    visit.join, visit.operand_count, visit.subtree_start = join, 0, subtree_start
    visit.below, visit.opposite = below, opposite
    return depth + 1


@kernel
def copy_in_post_order(tree: Array, root: int, stack: Array, joins: Array) -> int:
    """Copy `tree` to `joins`, and return the join count. Each `next` in `tree` becomes the new index."""
    join_count, depth = 0, _push_visit(stack, 0, root, 0, -1, -1)
    while depth:
        visit = stack[depth - 1]
        source, operand_count = tree[visit.join], visit.operand_count
        if source.left >= 0 and operand_count < 2:
            below = tree[source.left].next if operand_count else visit.opposite
            visit.operand_count += 1
            operand = source.right if operand_count else source.left
            depth = _push_visit(stack, depth, operand, join_count, below, visit.below)
            continue
        join = joins[join_count]
        join.bag_start, join.bag_size = source.bag_start, source.bag_size
        join.summed_count, join.pending_count = source.summed_count, source.bag_size
        join.subtree_start, join.side, join.below = visit.subtree_start, depth & 1, visit.below
        join.left, join.right, join.opposite = -1, -1, visit.opposite
        if operand_count:
            join.left, join.right, join.opposite = tree[source.left].next, join_count - 1, join_count - 1
            left, right = joins[join.left], joins[join.right]
            join.pending_count = 0 if join.summed_count else left.pending_count + right.pending_count
        source.next, join_count, depth = join_count, join_count + 1, depth - 1
    return join_count


@inline_function
def _mark_edges(indptr: Array, indices: Array, circuit: Circuit, start: int, end: int, slots: Array) -> None:
    """Fill the neighbor masks of one bag, and set `slots[v]` to the index of each member v in `bags`."""
    for slot in range(start, end):
        slots[circuit.bags[slot]], circuit.neighbor_masks[slot] = slot, 0
    for slot in range(start, end):
        vertex = circuit.bags[slot]
        for arc in range(indptr[vertex + 1] - 1, indptr[vertex] - 1, -1):
            if indices[arc] < vertex:
                break
            if start <= slots[indices[arc]] < end:
                circuit.neighbor_masks[slots[indices[arc]]] |= 1 << (slot - start)


@inline_function
def _compute_scope_mask(circuit: Circuit, index: int, slots: Array, bag_start: int) -> int:
    operand, mask = circuit.joins[index], 0
    for slot in range(operand.bag_start + operand.summed_count, operand.bag_start + operand.bag_size):
        mask |= 1 << (slots[circuit.bags[slot]] - bag_start)
    return mask


@kernel
def measure_joins(
    indptr: Array,
    indices: Array,
    circuit: Circuit,
    diagram: Diagram,
    slots: Array,
    limits: CircuitLimits,
    cancel_flag: Array,
) -> None:
    """Fill in the masks and the counts of every join. Those beyond `limits` get the `term_count` -1."""
    overflow_budget, term_budget = limits.max_overflows, limits.max_terms
    for index in range(len(circuit.joins)):
        join = circuit.joins[index]
        join.entry_count, join.term_count, join.node_count = 1 + join.bag_size, 0, 0
        if join.left < 0:
            continue
        _mark_edges(indptr, indices, circuit, join.bag_start, join.bag_start + join.bag_size, slots)
        join.left_scope = _compute_scope_mask(circuit, join.left, slots, join.bag_start)
        join.right_scope = _compute_scope_mask(circuit, join.right, slots, join.bag_start)
        node_count, roots, has_budget = -1, (0, 0, 0), overflow_budget > 0 and term_budget >= 0
        if has_budget and not is_cancelled(cancel_flag):
            node_count, roots = build_diagram(circuit, index, diagram)
        if node_count < 0:
            join.term_count, join.node_count = -1, len(diagram.nodes) * has_budget
            overflow_budget -= 1
        else:
            root = diagram.nodes[roots[0]]
            join.entry_count, join.term_count, join.node_count = root.entry_count, root.term_count, node_count
            term_budget -= root.term_count * (limits.max_terms < UNLIMITED)
