"""Building the circuit of an elimination order, and recording its tapes in chunks of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.methods.exact.kernels import circuit as kernels
from isampler.methods.exact.kernels import join_tree
from isampler.methods.exact.kernels import tape as tape_kernels
from isampler.methods.exact.kernels.circuit import UNLIMITED, Circuit, CircuitLimits, Diagram
from isampler.methods.exact.kernels.join_tree import MAX_BAG_SIZE
from isampler.methods.exact.kernels.tape import BLOCK, CACHED_PATTERN, CURSOR, MAX_BLOCK_TERMS, Tape
from isampler.runtime.cancellation import CancellationToken

INITIAL_NODE_COUNT = 1 << 12  # most diagrams are small, and a small hash table stays in the CPU's cache
MAX_BLOCKS, MAX_TERMS, MAX_CACHED_PATTERNS = 1 << 13, 1 << 18, 1 << 13  # of one tape
DIAGRAM_NODE_BYTES = 96

Recording = tuple[Tape, int]  # with the number of blocks in use


class JoinRange(NamedTuple):
    """The joins from `start` up or down to `end`, restricted to the entries in [`low`, `high`)."""

    start: int
    end: int
    low: int = 0
    high: int = UNLIMITED


def allocate_diagram(node_count: int) -> Diagram:
    slots = np.zeros(2 << node_count.bit_length(), np.int64)
    return Diagram(np.empty(node_count, kernels.NODE), slots, np.empty(6 * (MAX_BAG_SIZE + 4), np.int64))


def build_circuit(
    graph: Graph, unit_mask: Array, max_summed: int, limits: CircuitLimits, token: CancellationToken
) -> Circuit | None:
    """Return the joins that eliminate the vertices 0, 1, 2, ..., or None if a bag is too large."""
    vertex_count, adjacency, root = graph.vertex_count, (graph.indptr, graph.indices), join_tree.BUFFER_FULL
    capacity = 8 * vertex_count + min(4 * MAX_BAG_SIZE * vertex_count, 1 << 20) + 32 * MAX_BAG_SIZE
    while root == join_tree.BUFFER_FULL:
        tree, bags = np.empty(6 * vertex_count + 4, join_tree.TREE_JOIN), np.empty(capacity, np.int64)
        buckets, queues = np.full(vertex_count + 1, -1, np.int64), np.empty(MAX_BAG_SIZE + 1, join_tree.QUEUE)
        forest = join_tree.JoinForest(tree, bags, buckets, queues, np.zeros(1, join_tree.USAGE))
        root = join_tree.build_join_tree(*adjacency, unit_mask, max_summed, forest, token.cancel_flag)
        token.raise_if_cancelled()
        capacity *= 4
    if root < 0:
        return None
    joins, bags = np.empty(forest.usage[0]["join_count"], kernels.JOIN), bags[: forest.usage[0]["bags_end"]]
    joins = joins[: kernels.copy_in_post_order(tree, root, np.empty(len(joins), kernels.VISIT), joins)]
    circuit, node_count = Circuit(joins, bags, np.empty(len(bags), np.int64)), INITIAL_NODE_COUNT
    while True:
        trial = limits._replace(max_nodes=min(node_count, limits.max_nodes))
        diagram, slots = allocate_diagram(trial.max_nodes), np.full(vertex_count, -1, np.int64)
        kernels.measure_joins(*adjacency, circuit, diagram, slots, trial, token.cancel_flag)
        token.raise_if_cancelled()
        if node_count >= limits.max_nodes or not joins["node_count"][joins["term_count"] < 0].any():
            return circuit
        node_count *= 8


def _get_tape_sizes(joins: Array) -> tuple[int, int, int]:
    """Return the lengths of the arrays of a `Tape`, which are small for a small circuit."""
    term_count = int(joins["term_count"].sum(dtype=np.float64))
    block_count = min(len(joins) + term_count // 64, MAX_BLOCKS)
    pattern_count = min(1 << (int(joins["term_count"].max()) // 8).bit_length(), MAX_CACHED_PATTERNS)
    return block_count, 3 * (min(term_count, MAX_TERMS) + MAX_BLOCK_TERMS), pattern_count


def count_scratch_bytes(joins: Array) -> int:
    """Return the memory that one thread needs for recording."""
    block_count, rank_count, pattern_count = _get_tape_sizes(joins)
    tape_bytes = block_count * BLOCK.itemsize + 4 * rank_count + pattern_count * CACHED_PATTERN.itemsize
    return tape_bytes + DIAGRAM_NODE_BYTES * int(joins["node_count"].max())


def iter_recordings(circuit: Circuit, join_range: JoinRange) -> Iterator[Recording]:
    """Yield one tape repeatedly, each time overwritten with the next part of `join_range`."""
    sizes = _get_tape_sizes(circuit.joins)
    tape = Tape(np.empty(sizes[0], BLOCK), np.empty(sizes[1], np.int32), np.zeros(sizes[2], CACHED_PATTERN))
    diagram, cursor = allocate_diagram(int(circuit.joins["node_count"].max()) + 1), np.zeros(1, CURSOR)
    cursor["join"], cursor["end"], cursor["low"], cursor["high"] = join_range
    cursor["step"] = 1 if join_range.start < join_range.end else -1
    while cursor["join"] != join_range.end:
        yield tape, tape_kernels.record_tape(circuit, diagram, tape, cursor)


def record_circuit(circuit: Circuit, max_bytes: int) -> list[Recording] | None:
    """Return tapes of the entire circuit for many passes to share, or None if they exceed `max_bytes`."""
    recordings = []
    for tape, block_count in iter_recordings(circuit, JoinRange(0, len(circuit.joins))):
        blocks = tape.blocks[:block_count].copy()
        end = (blocks["pattern"] + 3 * blocks["term_count"])[blocks["term_count"] > 0].max(initial=0)
        recordings.append((Tape(blocks, tape.ranks[:end].copy(), tape.pattern_cache), block_count))
        if (max_bytes := max_bytes - blocks.nbytes - 4 * int(end)) < 0:
            return None
    return recordings
