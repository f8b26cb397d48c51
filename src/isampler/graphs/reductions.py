"""Reductions to a smaller hard-core model with the same partition function, up to a known factor.

Deleting a simplicial vertex (whose neighbors form a clique) contributes the factor 1 + λ and divides its
neighbors' fugacities by it. Merging adjacent twins adds their λ; merging non-adjacent twins multiplies
their 1 + λ.
"""

import math
from dataclasses import dataclass

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.kernels import reduction as kernels
from isampler.graphs.model import Model
from isampler.jit.bit_parallel import allocate_zeroed_words, encode_probabilities

MAX_OPERATIONS_PER_ARC = 100  # keeps the time linear where the clique tests would be superlinear


@dataclass(frozen=True, eq=False)
class Reduction:
    """ln Z(model) = `log_factor` + ln Z(`reduced_model`), to within `error`.

    Vertex i of `reduced_model` is vertex `vertex_indices[i]` of `graph`. `removals` has its log-odds
    encoded for `sample_bernoulli_lanes`.
    """

    graph: Graph
    reduced_model: Model
    vertex_indices: Array
    log_factor: float
    error: float
    removals: kernels.Removals

    def lift_samples(self, samples: Array, generator: Array) -> Array:
        """Extend exact samples of `reduced_model`, of shape (batches, n, 8), to exact samples of `graph`."""
        if not len(self.removals.vertex_indices):
            return samples
        lifted = allocate_zeroed_words(len(samples), self.graph.vertex_count)
        lifted[:, self.vertex_indices] = samples
        kernels.lift_samples(self.graph.indptr, self.graph.indices, self.removals, lifted, generator)
        return lifted


def reduce_model(model: Model) -> Reduction:
    graph, vertex_count, magnitude = model.graph, model.graph.vertex_count, np.zeros(1)
    state = _create_state(model)
    indices = np.empty((2, vertex_count), np.int32)
    removals = kernels.Removals(indices[0], indices[1], np.empty((vertex_count, 2)))
    operation_budget = MAX_OPERATIONS_PER_ARC * (vertex_count + len(graph.indices))
    removal_count = kernels.reduce_graph(state, removals, operation_budget, magnitude)
    removed_indices, twin_indices, log_odds = (column[:removal_count] for column in removals)
    log_factor = math.fsum(np.logaddexp(0.0, log_odds[twin_indices < 0, 0]).tolist())
    vertex_indices = np.flatnonzero(state.status != kernels.REMOVED)
    subgraph = graph.induced_subgraph(vertex_indices) if removal_count else graph
    reduced_model = Model(subgraph, state.log_weights[vertex_indices])
    error = 2.0**-49 * (float(magnitude[0]) + log_factor + float(np.abs(model.log_weights).sum()))
    removals = kernels.Removals(removed_indices, twin_indices, encode_probabilities(log_odds))
    return Reduction(graph, reduced_model, vertex_indices, log_factor, error, removals)


def _create_state(model: Model) -> kernels.ReductionState:
    graph, vertex_count = model.graph, model.graph.vertex_count
    keys = np.random.PCG64(0).random_raw(vertex_count).view(np.int64)
    return kernels.ReductionState(
        graph.indptr,
        graph.indices,
        model.log_weights.copy(),
        status=np.full(vertex_count, kernels.QUEUED, np.int8),
        degrees=graph.degrees,
        keys=keys,
        key_sums=np.diff(np.append(0, np.cumsum(keys[graph.indices]))[graph.indptr]),
        hash_table=np.full(4 << vertex_count.bit_length(), -1, np.int32),
        is_simplicial=np.zeros(vertex_count, np.int8),
        worklist=np.argsort(graph.degrees, kind="stable").astype(np.int32),
        neighbors=np.empty(vertex_count + 1, np.int32),
    )
