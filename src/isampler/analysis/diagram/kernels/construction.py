"""Building the AND/OR decision diagram of an elimination tree (Dechter and Mateescu, 2007).

Vertices are numbered in preorder from 1, and 0 is a root that is in no set. A vertex's *separator* is
the set of ancestors that are adjacent to its subtree, and it has a *node* for each independent subset.
Node n has the *branches* 2n, without the vertex, and 2n + 1, with it. A branch links to a node of each child.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array, is_cancelled

HASH_MULTIPLIER = -0x61C8864680B583EB  # 2⁶⁴ divided by the golden ratio
SIGN_BIT = -1 << 63
BLOCKED = -(1 << 30)  # the size on a branch whose vertex has a neighbor in the node's subset


class EliminationTree(NamedTuple):
    """The vertices of a separator have distinct `bits`, so a subset of it is one int64 mask."""

    vertex_indices: Array  # in the graph
    parents: Array
    bits: Array
    separator_masks: Array
    neighbor_masks: Array  # the adjacent ancestors


class Diagram(NamedTuple):
    """The parent's branch b links to the node `links[link_offsets[v] + b]` of v, if b is not blocked."""

    parents: Array
    node_starts: Array  # the nodes of v are those from `node_starts[v]` up to `node_starts[v + 1]`
    link_offsets: Array
    links: Array
    max_sizes: Array  # on each branch, the size of the largest set in the vertex's subtree, or BLOCKED


@kernel
def build_tree(indptr: Array, indices: Array, buffers: Array, tree: EliminationTree) -> int:
    """Eliminate the vertices n - 1 to 0 of a graph. Return 0 if a bag has more than 63 vertices.

    `tree` starts at 0, and `buffers`, of shape (4, n + 1), at -1. Its last column stands for the root.
    """
    vertex_count = len(indptr) - 1
    parents, ancestors, sizes, ranks = buffers[0], buffers[1], buffers[2], buffers[3]
    for vertex in range(vertex_count - 1, -1, -1):  # Liu's algorithm, with path compression
        sizes[vertex] = 1
        for descendant in indices[indptr[vertex] : indptr[vertex + 1]]:
            while descendant > vertex:
                following, ancestors[descendant] = ancestors[descendant], vertex
                if following < 0:
                    parents[descendant] = vertex
                    sizes[vertex] += sizes[descendant]
                descendant = following
    next_ranks = ancestors
    ranks[vertex_count], next_ranks[vertex_count] = 0, 1
    for vertex in range(vertex_count):
        ranks[vertex] = rank = next_ranks[parents[vertex]]
        next_ranks[parents[vertex]], next_ranks[vertex] = rank + sizes[vertex], rank + 1
        tree.vertex_indices[rank], tree.parents[rank] = vertex, ranks[parents[vertex]]
    for vertex in range(vertex_count):
        rank = ranks[vertex]
        tree.bits[rank] = bit = ~tree.separator_masks[rank] & tree.separator_masks[rank] + 1
        if bit == SIGN_BIT:
            return 0
        for neighbor in indices[indptr[vertex] : indptr[vertex + 1]]:
            if neighbor > vertex:
                descendant = ranks[neighbor]
                tree.neighbor_masks[descendant] |= bit
                while descendant != rank and not tree.separator_masks[descendant] & bit:
                    tree.separator_masks[descendant] |= bit
                    descendant = tree.parents[descendant]
    return 1


@kernel
def build_nodes(
    tree: EliminationTree, diagram: Diagram, subsets: Array, slots: Array, cancel_flag: Array
) -> int:
    """Return the number of links, or -1 if the buffers are too small. The hash table `slots` starts at 0."""
    node_starts, max_sizes, node_count, link_count = diagram.node_starts, diagram.max_sizes, 1, 0
    node_starts[0], node_starts[1], subsets[0], max_sizes[0], max_sizes[1] = 0, 1, 0, 0, BLOCKED
    for vertex in range(1, len(tree.parents)):
        parent = tree.parents[vertex]
        first, end, slot_count = 2 * node_starts[parent], 2 * node_starts[parent + 1], 4
        while slot_count < 2 * (end - first):
            slot_count *= 2
        is_full = link_count + end - first > len(diagram.links) or node_count + end - first > len(subsets)
        if is_full or slot_count > len(slots) or is_cancelled(cancel_flag):
            return -1
        diagram.link_offsets[vertex], link_count = link_count - first, link_count + end - first
        for branch in range(first, end):
            if max_sizes[branch] == BLOCKED:
                continue
            subset = (subsets[branch >> 1] | (branch & 1) * tree.bits[parent]) & tree.separator_masks[vertex]
            slot = (subset ^ subset >> 29) * HASH_MULTIPLIER >> 32 & slot_count - 1
            while slots[slot] >= node_starts[vertex] and subsets[slots[slot]] != subset:
                slot = slot + 1 & slot_count - 1
            if slots[slot] < node_starts[vertex]:
                slots[slot], subsets[node_count], max_sizes[2 * node_count] = node_count, subset, 0
                max_sizes[2 * node_count + 1] = BLOCKED if subset & tree.neighbor_masks[vertex] else 1
                node_count += 1
            diagram.links[diagram.link_offsets[vertex] + branch] = slots[slot]
        node_starts[vertex + 1] = node_count
    for vertex in range(len(tree.parents) - 1, 0, -1):
        for branch in range(2 * node_starts[tree.parents[vertex]], 2 * node_starts[tree.parents[vertex] + 1]):
            if max_sizes[branch] != BLOCKED:
                node = diagram.links[diagram.link_offsets[vertex] + branch]
                max_sizes[branch] += max(max_sizes[2 * node], max_sizes[2 * node + 1])
    return link_count
