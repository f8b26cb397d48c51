"""Bucket elimination: from an elimination order to a binary tree of joins.

Vertices are numbered in elimination order. A *table* has one entry for each independent subset of its
*scope*. A *join* multiplies two tables, its operands. Its *bag* is an ascending list of vertices, as in a
tree decomposition: it sums over the first `summed_count` of them, and the others are the scope of its own
table. A join without operands is a *leaf*: the table [1, λ] of its one vertex, or [1] if its bag is empty.
"""

from typing import NamedTuple

import numpy as np

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled

MAX_BAG_SIZE = 62  # a subset of a bag is a mask in one int64
MIN_FUSED_BAG_SIZE = 8  # a table with a smaller scope is cheap to store
BAG_TOO_LARGE, BUFFER_FULL = -1, -2
HASH_MULTIPLIER = -0x61C8864680B583EB  # 2⁶⁴ divided by the golden ratio, for Fibonacci hashing

Range = tuple[int, int]  # the start and the end of an ascending list of vertices in `bags`


def create_record_dtype(fields: str) -> np.dtype[np.void]:
    """Return the structured dtype with one int64 for each of the space-separated `fields`."""
    return np.dtype([(field, np.int64) for field in fields.split()], align=True)


# A leaf has the operands -1. `next` links the tables of one bucket or queue.
TREE_JOIN = create_record_dtype("left right bag_start bag_size summed_count next")
QUEUE = create_record_dtype("first last")
# The used lengths of `joins` and `bags`, one bit for each nonempty queue, and the size of the largest bag.
USAGE = create_record_dtype("join_count bags_end queue_mask max_bag_size")


class JoinForest(NamedTuple):
    """The join tree under construction."""

    joins: Array  # of TREE_JOIN
    bags: Array
    buckets: Array  # for each vertex, the tables whose scope starts with it; then those with an empty scope
    queues: Array  # of QUEUE: the tables of the current bucket, by scope size
    usage: Array  # one USAGE


@inline_function
def _get_scope(joins: Array, table: int) -> Range:
    return joins[table].bag_start + joins[table].summed_count, joins[table].bag_start + joins[table].bag_size


@inline_function
def _write_union(bags: Array, first: Range, second: Range, start: int) -> int:
    """Merge two ranges into `bags[start:]`, and return the size of their union."""
    i, j, end = first[0], second[0], start
    while i < first[1] or j < second[1]:
        a = bags[i] if i < first[1] else 1 << 40
        b = bags[j] if j < second[1] else 1 << 40
        bags[end] = min(a, b)
        i, j, end = i + (a <= b), j + (b <= a), end + 1
    return end - start


@inline_function
def _append_join(forest: JoinForest, left: int, right: int, bag_size: int) -> int:
    """Return the index of a new join, whose bag has just been written at `bags_end`."""
    joins, usage = forest.joins, forest.usage[0]
    join = usage.join_count
    joins[join].left, joins[join].right, joins[join].summed_count = left, right, 0
    joins[join].bag_start, joins[join].bag_size = usage.bags_end, bag_size
    usage.join_count, usage.bags_end = join + 1, usage.bags_end + bag_size
    usage.max_bag_size = max(usage.max_bag_size, bag_size)
    return join


@inline_function
def _merge_scopes(forest: JoinForest, left: int, right: int) -> int:
    """Write the union of two tables' scopes at `bags_end`, and return its size."""
    left_scope, right_scope = _get_scope(forest.joins, left), _get_scope(forest.joins, right)
    return _write_union(forest.bags, left_scope, right_scope, forest.usage[0].bags_end)


@inline_function
def _enqueue_table(forest: JoinForest, table: int) -> None:
    size = min(forest.joins[table].bag_size - forest.joins[table].summed_count, MAX_BAG_SIZE)
    if forest.usage[0].queue_mask >> size & 1:
        forest.joins[forest.queues[size].last].next = table
    else:
        forest.queues[size].first = table
    forest.queues[size].last = table
    forest.usage[0].queue_mask |= 1 << size


@inline_function
def _dequeue_table(forest: JoinForest) -> int:
    size = count_trailing_zeros(forest.usage[0].queue_mask)
    table = forest.queues[size].first
    forest.queues[size].first = forest.joins[table].next
    if table == forest.queues[size].last:
        forest.usage[0].queue_mask ^= 1 << size
    return table


@inline_function
def _has_overflowed(forest: JoinForest) -> bool:
    usage = forest.usage[0]
    return usage.max_bag_size > MAX_BAG_SIZE or usage.bags_end + 16 * MAX_BAG_SIZE > forest.bags.size


@inline_function
def _reduce_bucket(forest: JoinForest, table: int) -> tuple[int, int]:
    """Multiply a bucket's tables, smallest scopes first. Return the last two, larger first (-1 for none)."""
    while table >= 0:
        next_table = forest.joins[table].next
        _enqueue_table(forest, table)
        table = next_table
    while forest.usage[0].queue_mask and not _has_overflowed(forest):
        smaller = _dequeue_table(forest)
        if not forest.usage[0].queue_mask:
            return smaller, -1
        larger = _dequeue_table(forest)
        if not forest.usage[0].queue_mask:
            return larger, smaller
        _enqueue_table(forest, _append_join(forest, larger, smaller, _merge_scopes(forest, larger, smaller)))
    return -1, -1


@inline_function
def _fuse_factor(forest: JoinForest, join: int, factor: int) -> bool:
    """Multiply an operand of `join` by `factor`, if that product has a smaller scope than the join."""
    joins = forest.joins
    if joins[factor].bag_size == 0:
        return True
    left, right = joins[join].left, joins[join].right
    operand = left if _merge_scopes(forest, left, factor) < _merge_scopes(forest, right, factor) else right
    size = _merge_scopes(forest, operand, factor)
    if size >= joins[join].bag_size - joins[join].summed_count:
        return False
    if operand == left:
        joins[join].left = _append_join(forest, left, factor, size)
    else:
        joins[join].right = _append_join(forest, right, factor, size)
    return True


@inline_function
def _eliminate_vertex(forest: JoinForest, larger: int, smaller: int, clique: Range, max_summed: int) -> int:
    """Return the join that sums over a vertex. `clique` lists the vertex and its later neighbors."""
    joins, bags, start = forest.joins, forest.bags, forest.usage[0].bags_end
    scratch = start + 4 * MAX_BAG_SIZE
    size = _write_union(bags, clique, _get_scope(joins, smaller), scratch)
    scope = _get_scope(joins, larger)
    size = _write_union(bags, scope, (scratch, scratch + size), start)
    join = _append_join(forest, larger, smaller, size)
    is_fusible = joins[larger].summed_count < max_summed and size == scope[1] - scope[0] >= MIN_FUSED_BAG_SIZE
    if is_fusible and _fuse_factor(forest, larger, smaller):
        join = larger
    joins[join].summed_count += 1
    return join


@kernel
def build_join_tree(
    indptr: Array, indices: Array, unit_mask: Array, max_summed: int, forest: JoinForest, cancel_flag: Array
) -> int:
    """Return the root of the tree, BAG_TOO_LARGE, or BUFFER_FULL if `forest.bags` is too short.

    A vertex in `unit_mask` has weight 1 and gets no leaf. No join sums over more than `max_summed` vertices.
    """
    joins, bags, vertex_count = forest.joins, forest.bags, unit_mask.size
    for vertex in range(vertex_count + 1):
        larger, smaller = _reduce_bucket(forest, forest.buckets[vertex])
        if _has_overflowed(forest) or is_cancelled(cancel_flag):
            break
        if larger < 0:
            larger = _append_join(forest, -1, -1, 0)
        is_weighted = vertex < vertex_count and not unit_mask[vertex]
        if is_weighted or smaller < 0:
            bags[forest.usage[0].bags_end] = vertex
            factor = _append_join(forest, -1, -1, 1 if is_weighted else 0)
            if smaller >= 0:
                factor = _append_join(forest, smaller, factor, _merge_scopes(forest, smaller, factor))
            smaller = factor
        if vertex == vertex_count:
            return _append_join(forest, larger, smaller, 0)
        start = end = bags.size - MAX_BAG_SIZE
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            if indices[arc] > vertex:
                end += 1
                if end == bags.size:
                    return BAG_TOO_LARGE
                bags[end] = indices[arc]
        bags[start] = vertex
        join = _eliminate_vertex(forest, larger, smaller, (start, end + 1), max_summed)
        start, end = _get_scope(joins, join)
        bucket = bags[start] if start < end else vertex_count
        joins[join].next, forest.buckets[bucket] = forest.buckets[bucket], join
    return BAG_TOO_LARGE if forest.usage[0].max_bag_size > MAX_BAG_SIZE else BUFFER_FULL
