"""A heuristic for the maximum-weight independent set.

It is the iterated local search of Andrade, Resende and Werneck (2012), with the weighted swaps of Nogueira,
Pinheiro and Subramanian (2018).
"""

import math

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search
from isampler.graphs.graph import Graph
from isampler.graphs.kernels import local_search as kernels
from isampler.jit.rng import seed_generators
from isampler.runtime.cancellation import CancellationToken

TOTAL_WEIGHT_BITS = 61


def find_heavy_independent_set(
    graph: Graph, weights: Array, generator: Array, max_work: int, token: CancellationToken
) -> Array:
    """Return the mask of an independent set of large total weight, without vertices of weight 0.

    `weights` are finite and non-negative, and `generator` advances. The search starts from the heavier of
    two greedy sets, which take nearly linear time, and stops after `max_work` arc visits. If `token` is
    cancelled, it returns its best set so far.
    """
    vertex_count = graph.vertex_count
    if not weights.any():
        return np.zeros(vertex_count, bool)
    # Sums of integers do not drift. A power of 2 as the scale preserves ties.
    exponent = TOTAL_WEIGHT_BITS - vertex_count.bit_length() - math.frexp(weights.max())[1]
    integer_weights = np.maximum(np.ldexp(weights, exponent).astype(np.int64), weights > 0)
    random_keys = np.empty((vertex_count // 32 + 1, 4, 8), np.uint64)
    seed_generators(generator, random_keys)
    order = np.argsort(random_keys.ravel()[:vertex_count])
    # A breadth-first order selects the root's side of a bipartite graph, with no domain walls.
    breadth_first_order, _ = breadth_first_search(graph, order)
    buffers, priorities = np.empty((3, vertex_count), np.int32), np.empty(vertex_count)
    selected_count = kernels.order_by_residual_degree(
        graph.indptr, graph.indices, integer_weights, order, buffers, priorities
    )
    states = [_create_state(graph, integer_weights) for _ in range(2)]
    for state, initial_order in zip(states, (breadth_first_order, order[:selected_count]), strict=True):
        kernels.construct_set(state, initial_order, token.cancel_flag)
    state = max(states, key=lambda state: state.counters[kernels.BEST_WEIGHT])
    kernels.iterate_search(state, generator, min(int(max_work), 1 << 62), token.cancel_flag)
    return state.is_best_member


def _create_state(graph: Graph, weights: Array) -> kernels.SearchState:
    vertex_count = graph.vertex_count
    return kernels.SearchState(
        graph.indptr,
        graph.indices,
        weights,
        is_member=np.zeros(vertex_count, bool),
        tightness=np.zeros(vertex_count, np.int32),
        neighbor_weights=np.zeros(vertex_count, np.int64),
        neighbor_xor=np.zeros(vertex_count, np.int32),
        worklist=np.empty(vertex_count, np.int32),
        is_queued=np.zeros(vertex_count, bool),
        undo_log=np.empty(2 * vertex_count + 64, np.int32),
        is_best_member=np.zeros(vertex_count, bool),
        dirty_vertices=np.empty(vertex_count, np.int32),
        is_dirty=np.zeros(vertex_count, bool),
        stamps=np.zeros(vertex_count, np.int64),
        candidates=np.empty(vertex_count, np.int32),
        selection=np.empty(vertex_count, np.int32),
        random_words=np.zeros(8, np.int64),
        counters=np.zeros(kernels.COUNTER_COUNT, np.int64),
    )
