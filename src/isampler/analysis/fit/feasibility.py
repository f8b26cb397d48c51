"""Proofs that targets are feasible.

Each constructs a random independent set that contains every fitted vertex with a probability above its
target. The polytope is closed downward, so the targets then lie in its interior. Each `prove_` function
returns a mask of the vertices in the components for which it succeeds.
"""

import numpy as np

from isampler.analysis.fit.kernels import assign_slots, peel_vertices
from isampler.analysis.fit.state import Targets
from isampler.arrays import Array
from isampler.graphs.components import label_components
from isampler.graphs.kernels.greedy import compute_greedy_weight
from isampler.jit.ops import LANES
from isampler.runtime.cancellation import CancellationToken

MAX_SLOT_COUNT, MAX_SCHEDULE_BITS = 1 << 15, 1 << 29
PEELING_SLOT_COUNT = 1 << 32  # a neighborhood's total demand fits an int64
MAX_QUEUE_SLOT_COUNT, MAX_QUEUE_VISIT_COUNT = 4096, 1 << 28  # visits of vertices and arcs, in all slots


def find_core(targets: Targets) -> Targets:
    """Repeatedly delete the target and the edges of a vertex whose closed neighborhood's targets sum to < 1.

    Any schedule of the other vertices leaves enough slots for such a vertex. So the targets are feasible if
    and only if those that remain, the *core*, are.
    """
    graph = targets.graph
    demands = np.floor(PEELING_SLOT_COUNT * targets.values).astype(np.int64) + targets.is_fitted
    excesses = demands - PEELING_SLOT_COUNT
    np.add.at(excesses, graph.tails, demands[graph.indices])
    peel_vertices(graph.indptr, graph.indices, demands, excesses, np.empty_like(demands))
    return targets.restrict_to(excesses > 0)


def choose_slot_count(vertex_count: int) -> int:
    """Return a power of two, so that its product with a target is exact."""
    return min(max(1 << (MAX_SCHEDULE_BITS // (vertex_count + 1)).bit_length() >> 1, LANES), MAX_SLOT_COUNT)


def prove_feasible_by_schedule(targets: Targets, schedule: Array | None = None) -> Array:
    """Try to give each vertex more than its target fraction of the time slots, none shared with a neighbor.

    This is a fractional coloring. Row v of `schedule` has a bit for each slot of v, and is extended in place.
    """
    graph = targets.graph
    if schedule is None:
        schedule = np.zeros((graph.vertex_count, choose_slot_count(graph.vertex_count) // 64), np.int64)
    deficits = np.floor(64 * schedule.shape[1] * targets.values).astype(np.int64) + targets.is_fitted
    order = np.argsort(-targets.sum_neighborhoods(targets.values), kind="stable")
    assign_slots(graph.indptr, graph.indices, order, deficits, schedule)
    return select_satisfied_components(targets, deficits <= 0)


def schedule_longest_queues(targets: Targets, token: CancellationToken) -> Array:
    """Return a lower bound on each vertex's fraction of the slots, divided by its target (infinite if none).

    Each slot goes to a maximal independent set that prefers the vertices that are furthest behind, as in
    longest-queue-first scheduling. Ratios above 1 prove feasibility, and the lowest locate the obstructions.
    """
    indices = np.flatnonzero(targets.is_fitted)
    graph, values = targets.graph.induced_subgraph(indices), targets.values[indices]
    slot_counts, ratios = np.zeros(len(indices)), np.full(len(targets.values), np.inf)
    max_count = min(
        MAX_QUEUE_VISIT_COUNT // (len(indices) + len(graph.indices) + 1) + 1, MAX_QUEUE_SLOT_COUNT
    )
    for slot_count in range(1, max_count + 1):
        token.raise_if_cancelled()
        order, is_blocked = np.argsort(slot_counts / values, kind="stable"), np.zeros(len(indices), np.int8)
        compute_greedy_weight(graph.indptr, graph.indices, order, values, is_blocked)
        slot_counts += is_blocked == 0
        ratios[indices] = slot_counts / values * ((1 - 2.0**-48) / slot_count)
        if ratios.min(initial=np.inf) > 1:
            break
    return ratios


def prove_feasible_by_margin(targets: Targets, fugacities: Array, lower: Array) -> Array:
    """Prove feasibility from `lower` bounds on the marginals, which may be slightly below the targets.

    A vertex is free and unoccupied with probability marginal / fugacity. Mark each vertex independently, with
    twice its deficit divided by that probability, and add the marked, free vertices without a marked
    neighbor. If the marking probabilities sum to less than 1/2 in every closed neighborhood, each vertex
    gains more than its deficit.
    """
    deficits = (targets.values * (1 + 2.0**-48) - lower).clip(0)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        marks = np.where(targets.is_fitted, 2 * deficits / np.where(lower > 0, lower, 0.0) * fugacities, 0)
    is_satisfied = ~targets.is_fitted | (targets.sum_neighborhoods(marks) < 0.49)
    return select_satisfied_components(targets, is_satisfied)


def select_satisfied_components(targets: Targets, is_satisfied: Array) -> Array:
    """Return the mask of the components in which every vertex `is_satisfied`."""
    components = label_components(targets.graph)
    return ~np.isin(components, components[~is_satisfied])
