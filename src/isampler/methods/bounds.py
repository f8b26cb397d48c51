"""Intervals for ln Z, and the deterministic bounds that take linear time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import ComplementGraph
from isampler.graphs.model import Model
lazy from isampler.graphs.kernels.greedy import (
    compute_forest_bound,
    compute_greedy_weight,
    compute_partition_bound,
)

MAX_TRIVIAL_EDGE_COUNT = 1 << 20  # beyond this, an interrupted run gets only the quickest bounds
GREEDY_ROUND_COUNT = 8


@dataclass(frozen=True)
class Bounds:
    """Bounds on ln Z, and an estimate of it, where Z is the partition function.

    `a * b` bounds the product of two partition functions, and `a & b` intersects two bounds on one.

    Parameters
    ----------
    estimate : float or None
        The estimate of ln Z, or None unless samples or tight bounds support one.
    lower, upper : float
        The bounds on ln Z.
    updates : int
        The number of Markov chain updates that were made.
    integer : int or None
        Z itself, if it is a known integer.
    reason : str
        Why the method stopped before the bounds met its tolerance.

    Examples
    --------
    >>> bounds = isampler.Bounds(None, 1.0, 3.0) & isampler.Bounds(2.5, 2.0, 4.0)
    >>> bounds.lower, bounds.estimate, bounds.upper
    (2.0, 2.5, 3.0)
    """

    estimate: float | None
    lower: float
    upper: float
    updates: int = 0
    integer: int | None = None
    reason: str = ""

    @classmethod
    def from_value(cls, value: float, error: float) -> Bounds:
        """Return the bounds for ln Z = `value` ± `error`."""
        return cls(value, value - error, value + error)

    @classmethod
    def from_integer(cls, value: int) -> Bounds:
        """Return the bounds for Z = `value`."""
        log_value = math.log(value) if value else -math.inf
        return cls(log_value, log_value * (1 - 2.0**-50), log_value * (1 + 2.0**-50), integer=value)

    def __mul__(self, other: Bounds) -> Bounds:
        """Return the bounds on the product, rounded outward."""
        if self is ONE or other is ONE:
            return other if self is ONE else self
        if self.integer is not None and other.integer is not None:
            return Bounds.from_integer(self.integer * other.integer)
        return Bounds(
            None if self.estimate is None or other.estimate is None else self.estimate + other.estimate,
            math.nextafter(self.lower + other.lower, -math.inf),
            math.nextafter(self.upper + other.upper, math.inf),
            self.updates + other.updates,
            reason=self.reason or other.reason,
        )

    def __and__(self, other: Bounds) -> Bounds:
        """Return the intersection, with the estimate of the operand that has the higher lower bound."""
        estimate = max(other, self, key=lambda each: (each.estimate is not None, each.lower)).estimate
        bounds = self.intersect_interval(estimate, other.lower, other.upper, self.updates + other.updates)
        return replace(bounds, reason=self.reason or other.reason)

    @property
    def width(self) -> float:
        """The distance between the bounds."""
        return self.upper - self.lower if self.upper > self.lower else 0.0

    def with_midpoint_estimate(self) -> Bounds:
        """Return a copy whose estimate is the midpoint. The caller must know that the bounds are tight."""
        return replace(self, estimate=(self.lower + self.upper) / 2)

    def intersect_interval(self, estimate: float | None, lower: float, upper: float, updates: int) -> Bounds:
        """Return the intersection with [`lower`, `upper`], and `estimate` clamped to it."""
        # The intervals are disjoint only if a confidence bound has failed.
        lower, upper = sorted((max(lower, self.lower), min(upper, self.upper)))
        return Bounds(None if estimate is None else min(max(estimate, lower), upper), lower, upper, updates)

    def get_valid_estimate_range(self, eps: float) -> tuple[float, float]:
        """Return the range of ln X with X within a factor 1 ± `eps` of each Z in bounds. It may be empty."""
        return self.upper + math.log1p(-eps), self.lower + math.log1p(eps)


ONE = Bounds.from_integer(1)


def compute_trivial_bounds(model: Model) -> Bounds:
    """Return deterministic bounds without loading a kernel, for a run that was interrupted."""
    log_factors = np.logaddexp(0, model.log_weights)
    if model.maximal:  # there may be no maximal set, and each is an independent set
        return replace(_round_outward(model, 0.0, log_factors.sum()), lower=-math.inf)
    if isinstance(graph := model.graph, ComplementGraph):  # the sets of at most one vertex need no adjacency
        return _round_outward(model, np.logaddexp.reduce(model.log_weights, initial=0.0), log_factors.sum())
    tails, heads = graph.get_edge_endpoints()
    # Z is a product of ratios 1 + λ P(no later neighbor is occupied), and P(u is unoccupied) ≥ 1/(1 + λ_u).
    neighbor_sums = np.bincount(tails, log_factors[heads], graph.vertex_count)
    lower, upper = np.logaddexp(0, model.log_weights - neighbor_sums).sum(), log_factors.sum()
    if len(tails) <= MAX_TRIVIAL_EDGE_COUNT:
        lower = max(
            lower,
            log_factors[_find_greedy_set(graph.degrees / np.maximum(log_factors, 1e-9), tails, heads)].sum(),
        )
        upper = min(upper, _compute_degree_bound(graph.degrees, log_factors, tails, heads))
    return _round_outward(model, lower, upper)


def compute_deterministic_bounds(model: Model) -> Bounds:
    """Return the tightest deterministic bounds that take linear time."""
    bounds = compute_trivial_bounds(model)
    if model.maximal:
        return bounds
    graph, log_weights, log_factors = model.graph, model.log_weights, np.logaddexp(0, model.log_weights)
    order = np.argsort(graph.degrees / np.maximum(log_factors, 1e-9), kind="stable")
    arrays = graph.indptr, graph.indices
    lower = compute_greedy_weight(*arrays, order, log_factors, np.zeros(graph.vertex_count, np.int8))
    clique_bound = compute_partition_bound(
        *arrays, order, log_weights, *np.zeros((2, graph.vertex_count), np.int32)
    )
    upper = min(clique_bound, compute_forest_bound(*arrays, log_weights.copy()))
    if graph.edges > MAX_TRIVIAL_EDGE_COUNT:
        upper = min(upper, _compute_degree_bound(graph.degrees, log_factors, *graph.get_edge_endpoints()))
    return bounds & _round_outward(model, lower, upper)


def _find_greedy_set(keys: Array, tails: Array, heads: Array) -> Array:
    """Return the mask of an independent set. Each round adds the vertices whose key is a local minimum."""
    keys = keys * (1 + (np.arange(len(keys)) * 0.6180339887) % 1 / 64)  # breaks long chains of ties
    is_member, is_free = np.zeros(len(keys), bool), np.ones(len(keys), bool)
    for _ in range(GREEDY_ROUND_COUNT):
        is_minimum = is_free.copy()
        is_minimum[np.where(keys[tails] < keys[heads], heads, tails)] = False
        is_member |= is_minimum
        is_free[is_minimum] = is_free[heads[is_minimum[tails]]] = is_free[tails[is_minimum[heads]]] = False
        is_remaining = is_free[tails] & is_free[heads]
        tails, heads = tails[is_remaining], heads[is_remaining]
    return is_member


def _compute_degree_bound(degrees: Array, log_factors: Array, tails: Array, heads: Array) -> float:
    """Return the upper bound of Sah, Sawhney, Stoner and Zhao, which is exact on complete bipartite graphs.

    The edge uv contributes ln((1 + λ_u)^d_v + (1 + λ_v)^d_u - 1)/(d_u d_v), where d is the degree.
    """
    first, second = log_factors[tails] * degrees[heads], log_factors[heads] * degrees[tails]
    high, low = np.maximum(first, second), np.minimum(first, second)
    terms = (high + np.log1p(-np.exp(low - high) * np.expm1(-low))) / (degrees[tails] * degrees[heads])
    return float(terms.sum() * (1 + 2.0**-52 * len(terms)) + log_factors[degrees == 0].sum())


def _round_outward(model: Model, lower: float, upper: float) -> Bounds:
    error = 2.0**-49 * (model.graph.vertex_count + 4) * float(1 + upper + np.abs(model.log_weights).sum())
    return Bounds(None, max(float(lower - error), 0.0), float(upper + error))
