"""Relaxations of a model, and exact samples of the model by rejection from one.

A relaxation *eliminates* some vertices in order, and keeps some of the edges among the others, the *core*.
An eliminated vertex v keeps only its edges to one clique of later neighbors, whose weights it divides by
1 + λ_v. A state of the core is *lifted* by adding the eliminated vertices, last first, each with odds λ_v if
its clique is empty. It is *accepted* if the result is an independent set of the graph. Then

    Z = Z(core) · ∏(1 + λ_v) · μ,

where μ is the probability that an exact sample of the core is accepted. The *gap* is -ln μ.
"""

import math
from dataclasses import dataclass

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.jit.bit_parallel import allocate_zeroed_words, encode_probabilities
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import BYTES_PER_VERTEX, BoundingChain
from isampler.methods.base import get_word_count
from isampler.methods.relaxation.kernels.acceptance import Proposal, lift_samples
from isampler.methods.relaxation.kernels.moves import eliminate_vertices
from isampler.runtime.cancellation import CancellationToken

MAX_BATCH_BYTES = 1 << 22  # of the proposals that one thread holds at a time
CFTP_SWEEP_FACTOR = 2  # the sweeps of coupling from the past, relative to the chain's `sweep_count`


@dataclass(frozen=True, eq=False)
class RelaxedModel:
    """Row i of `proposal` is the vertex `vertex_indices[i]`. `log_factor` is ln ∏(1 + λ_v).

    `error` bounds the effect of rounding on the logarithm of any set's weight, in the sweeps and the lifting.
    """

    core: Model
    proposal: Proposal
    vertex_indices: Array
    log_factor: float
    error: float


def build_relaxed_model(
    model: Model, eliminated: Array, is_core_arc: Array, is_clique_arc: Array
) -> RelaxedModel:
    """Return the relaxation that eliminates `eliminated` in order, and keeps the arcs of the two masks."""
    graph, log_weights, vertex_count = model.graph, model.log_weights.copy(), model.graph.vertex_count
    magnitude = eliminate_vertices(graph.indptr, graph.indices, is_clique_arc, eliminated, log_weights)
    log_factor = math.fsum(np.logaddexp(0, log_weights[eliminated]).tolist())
    error = 2.0**-48 * (magnitude + log_factor + vertex_count + float(np.abs(model.log_weights).sum()))
    core_size = vertex_count - len(eliminated)
    vertex_indices = np.append(np.delete(np.arange(vertex_count), eliminated), eliminated[::-1])
    rows = np.argsort(vertex_indices).astype(np.int32)
    tails, heads, is_kept = rows[graph.tails], rows[graph.indices], (is_core_arc | is_clique_arc) > 0

    def build_adjacency(is_selected: Array) -> tuple[Array, Array]:
        order = np.argsort(tails[is_selected], kind="stable")
        return tails[is_selected][order].searchsorted(np.arange(vertex_count + 1)), heads[is_selected][order]

    (indptr, indices), log_weights = build_adjacency(is_kept), log_weights[vertex_indices]
    deleted = build_adjacency(~is_kept & (heads < tails))
    proposal = Proposal(core_size, indptr, indices, encode_probabilities(log_weights), *deleted)
    core_graph = Graph(indptr[: core_size + 1], indices[: indptr[core_size]], range(core_size))
    return RelaxedModel(
        Model(core_graph, log_weights[:core_size]), proposal, vertex_indices, log_factor, error
    )


@dataclass(frozen=True, eq=False)
class RejectionSampler:
    """Keeps the accepted exact samples of the core. `chain` runs on the core, and `gap` is an estimate."""

    relaxed: RelaxedModel
    chain: BoundingChain
    gap: float
    is_picklable = True

    @property
    def seconds_per_sample(self) -> float:
        return (
            math.exp(self.gap) * CFTP_SWEEP_FACTOR * self.chain.sweep_count * self.chain.sweep_seconds / LANES
        )

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        proposal, vertex_indices = self.relaxed.proposal, self.relaxed.vertex_indices
        bits = np.zeros((get_word_count(sample_count) * LANES, len(vertex_indices)), np.uint8)
        max_word_count, done_count = max(MAX_BATCH_BYTES // (BYTES_PER_VERTEX * len(vertex_indices)), 1), 0
        while done_count < sample_count:
            expected_count = (sample_count - done_count) * math.exp(self.gap) / LANES
            word_count = math.ceil(min(expected_count / 2, max_word_count))
            samples, accepted = (
                allocate_zeroed_words(word_count, len(vertex_indices)),
                allocate_zeroed_words(word_count),
            )
            samples[:, : proposal.core_size] = self.chain.draw_exact_samples(generator, word_count, token)[0]
            lift_samples(proposal, samples, generator, accepted)
            lanes = np.flatnonzero(np.unpackbits(accepted.view(np.uint8), bitorder="little"))[
                : len(bits) - done_count
            ]
            lane_bytes = samples.view(np.uint8)[lanes // LANES, :, lanes % LANES // 8]
            bits[done_count : done_count + len(lanes), vertex_indices] = (
                lane_bytes >> (lanes % 8)[:, None] & 1
            )
            done_count += len(lanes)
        words = allocate_zeroed_words(len(bits) // LANES, len(vertex_indices))
        by_vertex = bits.reshape(len(words), LANES, -1).transpose(0, 2, 1)
        words.view(np.uint8)[...] = np.packbits(by_vertex, axis=2, bitorder="little")
        return words
