"""The targets of a fit, and its current iterate."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.results import Diagnostics

FUGACITY_DIGITS = 10  # fugacities are rounded before the marginals are computed, so printing loses nothing
MAX_LOG_FUGACITY = 700.0  # float64 overflows near e^709
MIN_TARGET = 1e-200


@dataclass(frozen=True, eq=False)
class Targets:
    """Each vertex has a target marginal in `values`, or else 0 there and a value in `fixed_fugacities`."""

    graph: Graph
    values: Array
    fixed_fugacities: Array

    @cached_property
    def is_fitted(self) -> Array:
        return self.values > 0

    def select_vertices(self, indices: Array) -> Targets:
        """Return the targets on the subgraph that the ascending `indices` induce."""
        graph = self.graph if len(indices) == len(self.values) else self.graph.induced_subgraph(indices)
        return Targets(graph, self.values[indices], self.fixed_fugacities[indices])

    def restrict_to(self, mask: Array) -> Targets:
        """Return the same vertices, with only the targets in `mask` and the edges among those."""
        mask, (tails, heads) = mask & self.is_fitted, self.graph.get_edge_endpoints()
        is_kept = mask[tails] & mask[heads]
        graph = Graph.from_edges(self.graph.labels, tails[is_kept], heads[is_kept])
        return Targets(graph, self.values * mask, self.fixed_fugacities)

    def round_fugacities(self, log_fugacities: Array) -> Array:
        """Return every vertex's fugacity as it is printed, given the logarithms of the fitted ones."""
        fugacities = self.fixed_fugacities.copy()
        values = np.exp(log_fugacities.clip(-MAX_LOG_FUGACITY, MAX_LOG_FUGACITY))
        fugacities[self.is_fitted] = [float(f"{value:.{FUGACITY_DIGITS}g}") for value in values.tolist()]
        return fugacities

    def bound_errors(self, lower: Array, upper: Array) -> Array:
        """Return the greatest distance from each target to [`lower`, `upper`]'s endpoints, or 0 if none."""
        return np.where(self.is_fitted, np.maximum(upper - self.values, self.values - lower), 0)

    def sum_neighborhoods(self, terms: Array) -> Array:
        """Return the sum of `terms` over each vertex's closed neighborhood."""
        return terms + np.bincount(self.graph.tails, terms[self.graph.indices], len(terms))


class FitState:
    """The reported fugacities, with estimates (NaN if unknown) of their marginals, and bounds.

    `is_feasible` marks the components whose targets are proven feasible. `sample_count` is the number of
    exact samples behind the bounds, which are deterministic if it is 0. If there are `stderrs`, the bounds
    come from them instead, and are unproven.
    """

    stderrs: Array | None = None
    diagnostics: Diagnostics | None = None

    def __init__(self, targets: Targets) -> None:
        self.targets, self.is_feasible, self.sample_count = targets, np.zeros(len(targets.values), bool), 0
        self.fugacities, self.marginals, self.lower, self.upper = np.empty((4, len(targets.values)))
        self.record_fugacities(np.where(targets.is_fitted, targets.values, targets.fixed_fugacities))

    def record_fugacities(self, fugacities: Array) -> None:
        """Replace all fugacities. A marginal is then only known to be at most λ/(1 + λ)."""
        upper = np.minimum(fugacities / (1 + fugacities) * (1 + 2.0**-40), 1)
        self.fugacities[:], self.marginals[:], self.lower[:], self.upper[:] = fugacities, np.nan, 0, upper
        self.sample_count = 0

    def record_marginals(self, indices: Array, fugacities: Array, rows: Iterable[Array]) -> None:
        """Store `rows`, the estimates and the lower and upper bounds, for a union of components."""
        self.fugacities[indices] = fugacities
        self.marginals[indices], self.lower[indices], self.upper[indices] = rows

    @property
    def errors(self) -> Array:
        return self.targets.bound_errors(self.lower, self.upper)
