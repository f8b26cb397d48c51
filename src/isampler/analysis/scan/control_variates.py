"""An unbiased estimator of the mean size, the *score*, whose range is narrower than that of the size.

A vertex v is occupied with p_v = λ_v/(1 + λ_v) times the probability that it is free. So for any c in [0, 1],
a score of 1 - c for each occupied vertex and c·p_v for each free vertex has the mean size as its expectation.
Small sets leave many vertices free, so the two terms are negatively correlated. The sample count of a proof
is proportional to the remaining range.
"""

from dataclasses import dataclass

import numpy as np

from isampler.analysis.scan.kernels import sum_over_free_vertices
from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.jit.bit_parallel import sum_over_members
from isampler.jit.ops import LANES

SCALE = 2**30  # the terms are integer multiples of 1/SCALE, so their sums are exact
COEFFICIENTS = [numerator / 8 for numerator in range(9)]  # the candidates for c


@dataclass(frozen=True, eq=False)
class Score:
    """The two terms, multiplied by SCALE. Every independent set's score is in [`lower`, `upper`]."""

    graph: Graph
    occupied_term: int
    free_terms: Array
    lower: float
    upper: float

    @property
    def bias(self) -> float:
        """A bound on the bias from rounding the terms."""
        return self.graph.vertex_count / SCALE

    def evaluate_samples(self, samples: Array) -> Array:
        """Return a row of sizes and a row of scores, for words of shape (word_count, vertex_count, 8)."""
        graph, (sizes, free_sums) = self.graph, np.zeros((2, len(samples), LANES), np.int64)
        for row, words in enumerate(samples):
            sum_over_members(words, np.ones(graph.vertex_count, np.int64), sizes[row])
            sum_over_free_vertices(graph.indptr, graph.indices, words, self.free_terms, free_sums[row])
        return np.stack((sizes.ravel(), (self.occupied_term * sizes + free_sums).ravel() / SCALE))


def build_score(model: Model, coefficient: float) -> Score:
    """Return the score with c = `coefficient`."""
    graph, occupied_term = model.graph, round((1 - coefficient) * SCALE)
    free_terms = np.rint(coefficient * SCALE * model.free_probabilities).astype(np.int64)
    lower = _bound_score_below(graph, occupied_term, free_terms) / SCALE - 1e-12 * graph.vertex_count
    upper = _bound_score_above(graph, occupied_term, free_terms) / SCALE + 1e-12 * graph.vertex_count
    return Score(graph, occupied_term, free_terms, lower, upper)


def _bound_score_below(graph: Graph, occupied_term: int, free_terms: Array) -> int:
    """Distribute each occupied vertex's score over its closed neighborhood. All other vertices are free."""
    shares = (occupied_term + free_terms) // (graph.degrees + 1)
    minima = np.minimum(free_terms, shares)
    np.minimum.at(minima, graph.tails, shares[graph.indices])
    return int(minima.sum())


def _bound_score_above(graph: Graph, occupied_term: int, free_terms: Array) -> int:
    """Relative to the empty set, an occupied vertex gains its term and loses a share of each neighbor's.

    Distribute that gain over the vertex's edges, each of which has at most one occupied endpoint.
    """
    degrees, (tails, heads) = np.maximum(graph.degrees, 1), graph.get_edge_endpoints()
    gains = np.full(graph.vertex_count, occupied_term)
    np.subtract.at(gains, graph.tails, (free_terms // degrees)[graph.indices])
    edge_gains = -(-gains.clip(0) // degrees)
    edge_sum = np.maximum(edge_gains[tails], edge_gains[heads]).sum()
    return int(free_terms.sum() + edge_sum + gains[graph.degrees == 0].sum())
