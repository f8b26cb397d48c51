"""Upper bounds on the maximum weight, from an edge clique cover.

An independent set meets each clique at most once. So for any duals y ≥ 0 on the cliques, its weight is at
most Σ y_C + Σ_v max(0, w_v - Σ_{C ∋ v} y_C). Floats only choose y; the bound is evaluated in integers.
"""

from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.kernels.cliques import cover_edges
from isampler.methods.maximum.kernels.clique_duals import optimize_duals
from isampler.runtime.cancellation import CancellationToken

MIN_COVER_WORK, MAX_COVER_WORK = 10**6, 10**8  # adjacency tests
COVER_WORK_PER_EDGE, MEMBERS_PER_EDGE = 200, 4
MIN_SWEEP_COUNT, MAX_SWEEP_COUNT, MAX_DUAL_WORK = 8, 300, 2 * 10**7  # the work is in visits of members
FIRST_TEMPERATURE, LAST_TEMPERATURE = 0.1, 0.001  # in mean weights
TOTAL_BITS = 61


class CliqueCover(NamedTuple):
    """Clique i is `members[starts[i]:starts[i + 1]]`, and every edge lies in a clique."""

    starts: Array
    members: Array


def build_clique_cover(graph: Graph) -> CliqueCover:
    """Cover the edges greedily. Those that are left when the work is spent are cliques of their own."""
    max_size, is_covered = int(graph.degrees.max(initial=0)) + 1, np.zeros(len(graph.indices), np.int8)
    starts = np.zeros(graph.edges + 1, np.int64)
    members = np.empty(MEMBERS_PER_EDGE * graph.edges + max_size, np.int32)
    max_work = min(MIN_COVER_WORK + COVER_WORK_PER_EDGE * graph.edges, MAX_COVER_WORK)
    count = cover_edges(graph.indptr, graph.indices, max_size, is_covered, starts, members, max_work)
    is_left = (is_covered == 0) & ((tails := graph.tails) < graph.indices)
    pairs = np.column_stack((tails[is_left], graph.indices[is_left])).ravel()
    return CliqueCover(
        np.append(starts[:count], starts[count] + np.arange(0, len(pairs) + 1, 2)),
        np.append(members[: starts[count]], pairs),
    )


def bound_components(
    graph: Graph, weights: Array, component_indices: Array, token: CancellationToken
) -> Array:
    """Return an upper bound on the maximum weight in each component. It is valid even if cancelled."""
    starts, members = build_clique_cover(graph)
    sweep_count = min(max(MAX_DUAL_WORK // (len(members) + 1), MIN_SWEEP_COUNT), MAX_SWEEP_COUNT)
    temperatures = weights.mean() * np.geomspace(FIRST_TEMPERATURE, LAST_TEMPERATURE, sweep_count)
    duals, sizes = np.zeros(len(starts) - 1), np.diff(starts)
    optimize_duals(starts, members, temperatures, duals, weights.astype(float), token.cancel_flag)
    shift = TOTAL_BITS - int(max((duals * sizes).sum(), weights.sum(dtype=float))).bit_length()
    totals = sum_by_index(component_indices, weights)
    if shift < 0:
        return totals
    scaled_duals, excess = np.ldexp(duals.clip(0), shift).astype(np.int64), weights << shift
    np.subtract.at(excess, members, scaled_duals.repeat(sizes))
    terms = excess.clip(0)
    np.add.at(terms, members[starts[:-1]], scaled_duals)
    return np.minimum(sum_by_index(component_indices, terms) >> shift, totals)


def sum_by_index(indices: Array, values: Array) -> Array:
    """Like `np.bincount(indices, values)`, but in integers."""
    sums = np.zeros(indices.max(initial=-1) + 1, np.int64)
    np.add.at(sums, indices, values)
    return sums
