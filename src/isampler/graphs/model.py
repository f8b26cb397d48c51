"""The hard-core model on a graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph


@dataclass(frozen=True, eq=False)
class Model:
    """The hard-core model, in which an independent set's weight is the product of its vertices' fugacities.

    The partition function Z is the sum of those weights.

    Attributes
    ----------
    graph : Graph
        The graph.
    log_weights : ndarray of float64
        ln λ for each vertex's fugacity λ > 0. Only a `maximal` model may have λ = 0: such a vertex is in no
        set, but must still have a neighbor in it.
    integer_weights : ndarray of int64 or None
        The fugacities, if all are integers below 2**53. Z is then an integer.
    maximal : bool
        Whether the model has only the maximal independent sets. With a fugacity of 0, it may have none.

    Examples
    --------
    >>> model = isampler.Model.from_weights(isampler.generate("path", 3), 3.0)
    >>> model.integer_weights.tolist(), model.free_probabilities.round(2).tolist()
    ([3, 3, 3], [0.75, 0.75, 0.75])
    """

    graph: Graph
    log_weights: Array
    integer_weights: Array | None = None
    maximal: bool = False

    @classmethod
    def from_weights(cls, graph: Graph, weights: Array | float = 1.0, maximal: bool = False) -> Model:
        """Return the model with one fugacity for all vertices, or an array with one for each."""
        if isinstance(weights, float) and weights == 1:
            return cls(graph, np.zeros(graph.vertex_count), np.ones(graph.vertex_count, np.int64), maximal)
        values = np.full(graph.vertex_count, weights, np.float64)
        is_integer = (values == np.rint(values)).all() and (values < 2**53).all()
        with np.errstate(divide="ignore" if maximal else None):
            return cls(graph, np.log(values), values.astype(np.int64) if is_integer else None, maximal)

    def induced_model(self, vertex_indices: Array) -> Model:
        """Return the model on the subgraph whose vertex i is `vertex_indices[i]`."""
        subgraph = self.graph.induced_subgraph(vertex_indices)
        integer_weights = None if self.integer_weights is None else self.integer_weights[vertex_indices]
        return Model(subgraph, self.log_weights[vertex_indices], integer_weights, self.maximal)

    @cached_property
    def free_probabilities(self) -> Array:
        """λ/(1 + λ): the probability that a vertex is in the set, given that none of its neighbors is."""
        return np.exp(-np.logaddexp(0.0, -self.log_weights))

    def has_same_graph(self, other: Model) -> bool:
        return self.graph.has_same_edges(other.graph)
