"""Building a sweep of the bounding chain: its cliques, their draw thresholds, and its parallel phases."""

import math
from itertools import pairwise

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search
from isampler.graphs.kernels.cliques import cover_edges
from isampler.graphs.model import Model
from isampler.jit.bit_parallel import encode_probabilities
from isampler.mcmc.kernels import coloring
from isampler.mcmc.kernels.bounding_chain import SweepUpdates

# Members' weights become multiples of 2^-46, the same in every clique, so that the draws are exact.
# Within these limits that changes a weight by a relative 2^-35 at most, and a clique's sum fits in 63 bits.
WEIGHT_FRACTION_BITS = 46
MIN_MEMBER_WEIGHT, MAX_MEMBER_WEIGHT, MAX_CLIQUE_SIZE = 2.0**-12, 2.0**8, 255
CLIQUE_WEIGHT_ERROR = 2.0**-34
MAX_DRAW_COUNT = 3  # further draws cost time, and leave more vertices undetermined than they determine
BLOCK_VERTEX_COUNT = 64  # vertices that share one generator, in a parallel sweep


def build_sweep(model: Model, region: Array | None = None) -> tuple[SweepUpdates, Array]:
    """Return a sweep that updates cliques at the vertices in the mask `region`, and the others singly.

    Also return the first block of each phase. The blocks of one phase share no edge.
    """
    graph = model.graph
    clique_starts, members = np.zeros(1, np.int64), np.empty(0, np.int32)
    if region is not None:
        clique_starts, members = _cover_with_cliques(model, region)
    singles = np.flatnonzero(np.bincount(members, minlength=graph.vertex_count) == 0).astype(np.int32)
    block_starts, phase_starts = np.array([0, len(singles)]), np.arange(2)
    if len(singles) >= coloring.MIN_PARALLEL_VERTEX_COUNT:
        order = breadth_first_search(graph, np.arange(graph.vertex_count))[0]
        colors = coloring.color_greedily(graph.indptr, graph.indices, order)[singles]
        singles, ends = singles[np.argsort(colors, kind="stable")], np.cumsum(np.bincount(colors))
        phases = [np.arange(first, end, BLOCK_VERTEX_COUNT) for first, end in pairwise(ends)]
        phases += [ends[-1:]] * bool(len(members))  # an empty block for the cliques
        block_starts = np.concatenate([*phases, ends[-1:]])
        phase_starts = np.unique(np.cumsum([0, *map(len, phases)]))
    probabilities = encode_probabilities(model.log_weights[singles])
    cliques = clique_starts, members, _compute_thresholds(clique_starts, model.log_weights[members])
    updates = SweepUpdates(
        graph.indptr, graph.indices, singles, probabilities, block_starts, *cliques, MAX_DRAW_COUNT
    )
    return updates, phase_starts


def _cover_with_cliques(model: Model, region: Array) -> tuple[Array, Array]:
    log_weights = model.log_weights
    eligible = np.flatnonzero(
        (log_weights >= math.log(MIN_MEMBER_WEIGHT)) & (log_weights <= math.log(MAX_MEMBER_WEIGHT))
    )
    graph, region = model.graph.induced_subgraph(eligible), region[eligible]
    is_covered = (~(region[graph.tails] | region[graph.indices])).astype(np.int8)
    starts, members = (
        np.zeros(graph.edges + 1, np.int64),
        np.empty(4 * graph.edges + MAX_CLIQUE_SIZE, np.int32),
    )
    max_work = 10**6 + 200 * graph.edges
    clique_count = cover_edges(
        graph.indptr, graph.indices, MAX_CLIQUE_SIZE, is_covered, starts, members, max_work
    )
    return starts[: clique_count + 1], eligible[members[: starts[clique_count]]].astype(np.int32)


def _compute_thresholds(starts: Array, log_weights: Array) -> Array:
    """Return each clique's cumulative weights, "none" first, scaled by a power of two to fill 63 bits."""
    sizes, one = np.diff(starts) + 1, 1 << WEIGHT_FRACTION_BITS
    firsts = starts[:-1] + np.arange(len(sizes))
    weights = np.rint(np.ldexp(np.exp(log_weights), WEIGHT_FRACTION_BITS)).astype(np.int64)
    cumulative = np.cumsum(np.insert(weights, starts[:-1], one))  # may overflow; the differences do not
    cumulative -= np.repeat(cumulative[firsts] - one, sizes)
    bit_counts = np.searchsorted(1 << np.arange(63), cumulative[firsts + sizes - 1])
    return cumulative << np.repeat(63 - bit_counts, sizes)
