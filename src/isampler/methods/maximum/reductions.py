"""Reductions of the maximum-weight independent set problem to a smaller weighted graph.

Local rules (see `kernels.reduction`) alternate with the LP reduction of Nemhauser and Trotter (1975), which
solves bipartite components. All arithmetic is in integers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph, concatenate_ranges
from isampler.methods.maximum.kernels import flow
from isampler.methods.maximum.kernels import reduction as kernels
from isampler.runtime.cancellation import CancellationToken

MIN_WORK, MAX_WORK_PER_ARC = 10**7, 200  # for the local rules in one round
MAX_ROUND_COUNT = 30
MAX_REMAINING_FRACTION = 0.995  # of the vertices; a round that leaves more is the last


class ReductionStep(NamedTuple):
    """A reduction of `vertex_count` vertices. With those that it creates, there are at most `slot_count`."""

    vertex_count: int
    slot_count: int
    remaining_indices: Array
    log: Array


@dataclass(frozen=True, eq=False)
class WeightedReduction:
    """The maximum weight of the original graph is `offset` plus that of `graph` with positive `weights`."""

    graph: Graph
    weights: Array
    offset: int = 0
    steps: tuple[ReductionStep, ...] = ()

    def lift_set(self, is_member: Array) -> Array:
        """Map an independent set of `graph` to one of the original graph that is heavier by `offset`."""
        for step in reversed(self.steps):
            lifted = np.zeros(step.slot_count, bool)
            lifted[step.remaining_indices] = is_member
            kernels.replay_log(step.log, lifted)
            is_member = lifted[: step.vertex_count]
        return is_member


def iter_reductions(reduction: WeightedReduction, token: CancellationToken) -> Iterator[WeightedReduction]:
    """Yield ever smaller reductions that continue `reduction`.

    The first round has no struction, which could create odd cycles in a graph that the LP rule solves.
    """
    for round_index in range(MAX_ROUND_COUNT):
        if not (vertex_count := len(reduction.weights)):
            return
        yield (reduction := apply_local_rules(reduction, token, has_struction=round_index > 0))
        if len(reduction.weights) and (not round_index or len(reduction.weights) < vertex_count):
            yield (reduction := apply_lp_rule(reduction, token))
        if round_index and len(reduction.weights) >= MAX_REMAINING_FRACTION * vertex_count:
            return


def apply_local_rules(
    reduction: WeightedReduction, token: CancellationToken, has_struction: bool = True
) -> WeightedReduction:
    graph, vertex_count = reduction.graph, len(reduction.weights)
    state = _create_dynamic_graph(graph, reduction.weights)
    max_work = MIN_WORK + MAX_WORK_PER_ARC * (vertex_count + len(graph.indices))
    kernels.reduce_graph(state, has_struction, max_work, token.cancel_flag)
    token.raise_if_cancelled()
    remaining, log = np.flatnonzero(state.weights), state.log[: state.counters[kernels.LOG_SIZE]].copy()
    if len(remaining) == vertex_count:  # every rule decreases the vertex count
        return reduction
    lengths, new_indices = (state.ends - state.starts)[remaining], np.cumsum(state.weights > 0) - 1
    heads = state.arena[concatenate_ranges(state.starts[remaining], lengths)]
    indices = new_indices[heads[state.weights[heads] > 0]].astype(np.int32)
    return WeightedReduction(
        Graph(np.append(0, np.cumsum(state.degrees[remaining])), indices, range(len(remaining))),
        state.weights[remaining],
        reduction.offset + int(state.counters[kernels.OFFSET]),
        (*reduction.steps, ReductionStep(vertex_count, len(state.weights), remaining, log)),
    )


def apply_lp_rule(reduction: WeightedReduction, token: CancellationToken) -> WeightedReduction:
    """Select the vertices at 1 in the half-integral LP optimum with the fewest values 1/2 (Iwata et al.)."""
    graph, weights, node_count = reduction.graph, reduction.weights, 2 * len(reduction.weights)
    reverse_arcs, flows = np.argsort(graph.indices, kind="stable"), np.zeros(len(graph.indices), np.int64)
    network = flow.FlowNetwork(
        graph.indptr, graph.indices, reverse_arcs, flows, weights.repeat(2), *np.empty((3, node_count), int)
    )
    flow.maximize_flow(network, token.cancel_flag)
    token.raise_if_cancelled()
    component_indices = np.full(node_count, -1)
    flow.label_strong_components(network, np.zeros((3, node_count), np.int64), component_indices)
    is_reachable, is_earlier = network.levels >= 0, component_indices[::2] < component_indices[1::2]
    is_selected = is_reachable[::2] | (is_earlier & ~is_reachable[1::2])
    if not is_selected.any():
        return reduction
    is_removed = is_selected.copy()
    is_removed[graph.indices[is_selected[graph.tails]]] = True
    remaining, log = np.flatnonzero(~is_removed), np.empty((is_selected.sum(), 3), np.int32)
    log[:, :2], log[:, 2] = (kernels.INSERT, kernels.ALWAYS), np.flatnonzero(is_selected)
    return WeightedReduction(
        graph.induced_subgraph(remaining),
        weights[remaining],
        reduction.offset + int(weights[is_selected].sum()),
        (*reduction.steps, ReductionStep(len(weights), len(weights), remaining, log)),
    )


def _create_dynamic_graph(graph: Graph, weights: Array) -> kernels.DynamicGraph:
    """Queue every vertex, with the lowest degrees on top. Unused capacity is never touched."""
    vertex_count, arc_count = graph.vertex_count, len(graph.indices)
    slot_count, counters = 2 * vertex_count + 64, np.zeros(kernels.COUNTER_COUNT, np.int64)
    counters[[kernels.VERTEX_COUNT, kernels.ARENA_SIZE]] = vertex_count, arc_count
    columns, arena = np.zeros((7, slot_count), np.int64), np.empty(6 * arc_count + (1 << 16), np.int32)
    columns[:5, :vertex_count] = graph.indptr[:-1], graph.indptr[1:], graph.indptr[1:], weights, graph.degrees
    arena[:arc_count] = graph.indices
    worklists = np.empty((kernels.LEVEL_COUNT, slot_count), np.int32)
    worklists[:, :vertex_count] = np.argsort(-graph.degrees, kind="stable")
    queued_levels = np.zeros(slot_count, np.int8)
    queued_levels[:vertex_count] = (1 << kernels.LEVEL_COUNT) - 1
    return kernels.DynamicGraph(
        starts=columns[0],
        ends=columns[1],
        limits=columns[2],
        arena=arena,
        weights=columns[3],
        degrees=columns[4],
        log=np.empty((6 * vertex_count + 2 * (kernels.MAX_STRUCTION_DEGREE + 1) ** 2, 3), np.int32),
        worklists=worklists,
        worklist_sizes=np.full(kernels.LEVEL_COUNT, vertex_count),
        queued_levels=queued_levels,
        stamps=columns[5],
        adjacent_weights=columns[6],
        frontier=np.empty(slot_count, np.int32),
        neighbors=np.empty(slot_count, np.int32),
        masks=np.empty(kernels.MAX_STRUCTION_DEGREE, np.int64),
        subsets=np.empty((kernels.MAX_STRUCTION_DEGREE, 3), np.int64),
        counters=counters,
    )
