"""A task as the engines receive it: the graph to count, the semirings, and their predicted workloads.

Maximal sets reduce to the independent sets of a larger graph. Each vertex v gets a *guard*: a new vertex of
weight -1 that is adjacent to v and to its neighbors. Given a set of the original vertices, the guard is free
if and only if v could be added. Summing over it gives the factor 1 - 1 = 0 if it is free, and otherwise 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.jit.modular import MODULUS_BITS
from isampler.methods.base import Goal, Task
from isampler.methods.exact.kernels.arithmetic import NEGLIGIBLE_BITS
from isampler.methods.exact.kernels.join_tree import MAX_BAG_SIZE
from isampler.methods.exact.semirings.base import Semiring
from isampler.methods.exact.semirings.extended_float import LN2, ExtendedFloats
from isampler.methods.exact.semirings.floats import MAX_ESTIMATED_BITS, MIN_LOG_WEIGHT
from isampler.methods.exact.semirings.integers import UNIT_INTEGERS, Integers
from isampler.methods.exact.semirings.leading_terms import LeadingTerms
from isampler.methods.exact.semirings.moments import SizeMoments
from isampler.methods.exact.semirings.residues import VECTOR_LANES
from isampler.runtime import cost_model
lazy from isampler.methods.exact.semirings.weight_levels import WeightLevels

MAX_TRIVIAL_BOUND_VERTICES = 127  # up to this n, the bound 2ⁿ on a count is short enough to set the widths
MAX_TRUNCATED_LEVELS = 4  # with more levels, the full polynomial can be cheaper than its leading terms
LOW_MEMORY_LANES = 2  # no wider than the extended floats that bound the count first
MOMENTS_MAX_SUMMED = 4  # short sums keep the rounding bound small, which the variance amplifies
LOW_MEMORY_MAX_SUMMED = 6  # a table is up to 64 times smaller, and a sample reads up to 64 terms of it


@dataclass(frozen=True, eq=False)
class Workload:
    """The properties of one strategy for a query that determine the shape and the cost of its tables."""

    graph: Graph
    unit_mask: Array  # the vertices that have weight 1 in every pass
    width: int = 0  # the words of an entry, or 0 for integers of variable length
    term_seconds: float = 0.0
    pass_count: float = 1.0
    lane_count: int = 0  # of the residues, or 0 if none are used
    uses_floats: bool = False  # whether native floats are tried before extended floats
    vertex_bits: Array | None = None  # each vertex's estimated contribution to the length of the integers
    weight_bits: int = 0
    copy_count: int = 0  # of all tables, if they are retained: 1 for samples, and 2 with derivatives
    max_summed: int = MAX_BAG_SIZE  # the vertices that one join may sum over
    sample_count: int = 0
    interpolation_seconds: float = 0.0


class Query:
    """A task on a model. For a maximal model, the vertices of `graph` from `first_guard` on are guards."""

    def __init__(self, model: Model, task: Task) -> None:
        self.model, self.task, self.graph, self.log_weights = model, task, model.graph, model.log_weights
        self.goal: Goal = "log count" if task.goal == "count" and model.integer_weights is None else task.goal
        if model.maximal:
            is_usable = np.isfinite(model.log_weights)
            self.graph, self.log_weights = add_guards(model.graph, is_usable), model.log_weights[is_usable]
            self.goal = "count" if self.goal == "log count" else self.goal
        self.first_guard, self.vertex_count = len(self.log_weights), self.graph.vertex_count
        self.level_count = min(task.level_count, self.vertex_count + 1)
        if self.goal == "heaviest":
            weights = self.get_integer_weights(0)
            if len(weights) and weights.min() == weights.max() > 0:
                self.goal = "largest"  # the total weight is a multiple of the size
            else:
                total_count = int(weights.sum()) // max(int(np.gcd.reduce(weights)), 1) + 1
                self.level_count = min(task.level_count, total_count, 1 << self.vertex_count)
        # With the weights multiplied by 2 ** `concentrating_shift`, the mean size is close to the maximum.
        self.concentrating_shift = self.vertex_count.bit_length()
        if self.goal == "largest" and task.level_count > MAX_TRUNCATED_LEVELS:
            prime_count, point_count = self._estimate_residue_counts()
            residue_seconds = prime_count * point_count / VECTOR_LANES * cost_model.RESIDUES_TERM_SECONDS
            if residue_seconds < self.leading_width**2 / 8 * cost_model.LIMB_PRODUCT_SECONDS:
                self.goal = "polynomial"

    @property
    def owner_indices(self) -> Array:
        """For each vertex of `graph`, the model's vertex that it is or that it guards."""
        model, indices = self.model, np.arange(self.model.graph.vertex_count)
        return np.append(indices[np.isfinite(model.log_weights)], indices) if model.maximal else indices

    @property
    def guard_mask(self) -> Array:
        return np.arange(self.vertex_count) >= self.first_guard

    def get_integer_weights(self, guard_weight: int) -> Array:
        """Return the weight of each vertex of `graph`."""
        weights = self.model.integer_weights
        assert weights is not None
        if not self.model.maximal:
            return weights
        return np.append(weights[weights > 0], np.full(len(weights), guard_weight))

    def create_upper_bound_semiring(self, shift: Array | int = 0) -> ExtendedFloats:
        """Return a semiring whose Z is at least the model's at weights multiplied by 2 ** `shift`."""
        guard_shift = -2 * (shift + NEGLIGIBLE_BITS + self.vertex_count)  # makes every guard negligible
        log_weights = np.append(self.log_weights, np.zeros(self.vertex_count - self.first_guard))
        return ExtendedFloats.from_log_weights(log_weights, np.where(self.guard_mask, guard_shift, shift))

    @property
    def dominating_shift(self) -> int:
        """With the weights multiplied by 2 to this power, all but the maximum sets are negligible."""
        return int(np.abs(self.log_weights).sum() / LN2) + self.vertex_count + NEGLIGIBLE_BITS + 64

    @cached_property
    def extended_floats(self) -> ExtendedFloats:
        shift = self.dominating_shift if self.goal == "largest samples" else 0
        return ExtendedFloats.from_log_weights(self.log_weights, shift)

    @cached_property
    def first_semiring(self) -> Semiring[object]:
        """The semiring of the first pass. Trial counts use it, so that a finished one is not repeated."""
        match self.goal:
            case "count":
                return Integers.from_weights(self.get_integer_weights(1))  # branching never includes a guard
            case "polynomial":
                return UNIT_INTEGERS
            case "moments":
                return SizeMoments.from_log_weights(self.log_weights)
            case "largest" if self.vertex_count <= MAX_TRIVIAL_BOUND_VERTICES:
                return LeadingTerms.from_level_count(self.level_count, self.vertex_count + 1)
            case "largest":
                return SizeMoments.from_log_weights(np.full(1, self.concentrating_shift * LN2))
            case "heaviest":
                return WeightLevels.from_weights(self.get_integer_weights(0), self.level_count)
        return self.extended_floats

    @cached_property
    def estimated_bits(self) -> Array:
        """Each vertex's estimated contribution to log2 Z, from a fit to lattices and trees by degree."""
        degrees = self.model.graph.degrees[self.owner_indices[: self.first_guard]]
        degree_factors = np.log2(1 + np.maximum(degrees / 2 + 0.5, 1) ** -0.65)
        return degree_factors * np.logaddexp(0.0, self.log_weights) / LN2

    @property
    def leading_width(self) -> int:
        """The estimated words of an element of `LeadingTerms`."""
        bits = float(self.estimated_bits.sum()) / 4 + self.level_count * self.concentrating_shift
        return 1 + self.level_count * int(min(bits, self.vertex_count) / 64 + 1)

    def _estimate_residue_counts(self) -> tuple[float, float]:
        """Return the primes that a count needs, and the points that the polynomial needs for each prime."""
        prime_count = float(self.estimated_bits.sum()) // MODULUS_BITS + 1
        return prime_count, float((self.estimated_bits**1.3).sum()) * (0.7 + 0.3 / prime_count) + 1

    @cached_property
    def workloads(self) -> list[Workload]:
        """The default workload, followed by those that may be faster or need less memory."""
        unit_mask = np.zeros(self.vertex_count, bool)
        if self.goal in ("count", "log count", "samples"):
            unit_mask[: self.first_guard] = self.log_weights == 0
        base = Workload(self.graph, unit_mask, 2, cost_model.EXTENDED_FLOAT_TERM_SECONDS)
        match self.goal:
            case "count" | "polynomial":
                return self._build_integer_workloads(base)
            case "samples" | "largest samples":
                base = replace(base, copy_count=1, sample_count=self.task.sample_count)
                return [replace(base, max_summed=max_summed) for max_summed in (1, LOW_MEMORY_MAX_SUMMED)]
            case "marginals":
                base = replace(base, copy_count=2, pass_count=3)
            case "moments":
                base = replace(base, width=4, term_seconds=cost_model.MOMENTS_TERM_SECONDS)
                return [replace(base, max_summed=MOMENTS_MAX_SUMMED)]
            case "largest":
                seconds = cost_model.MOMENTS_TERM_SECONDS + cost_model.LEADING_TERM_SECONDS
                seconds += cost_model.LIMB_PRODUCT_SECONDS * (self.leading_width - 1) ** 2 / 2
                return [replace(base, width=max(self.leading_width, 4), term_seconds=seconds)]
            case "heaviest":  # most joins have an operand with few levels
                seconds = cost_model.LEADING_TERM_SECONDS * self.level_count * (1 + self.level_count // 3 / 4)
                return [replace(base, width=2 * self.level_count, term_seconds=seconds)]
        if self.log_weights.min(initial=0) < MIN_LOG_WEIGHT or self.estimated_bits.sum() > MAX_ESTIMATED_BITS:
            return [base]
        return [replace(base, width=1, term_seconds=cost_model.FLOAT_TERM_SECONDS, uses_floats=True)]

    def _build_integer_workloads(self, base: Workload) -> list[Workload]:
        bits, (prime_count, point_count) = self.estimated_bits, self._estimate_residue_counts()
        if self.goal == "polynomial":  # as the digits of one integer, or as values at many points
            weight_bits = int(bits.sum()) + 8
            bits = bits**1.3 * weight_bits
        else:
            weight_bits, point_count = int(np.max(self.log_weights, initial=0) / LN2) + 1, 1
        seconds = prime_count * point_count**2 * cost_model.INTERPOLATION_TERM_SECONDS
        residues = replace(base, term_seconds=cost_model.RESIDUES_TERM_SECONDS, interpolation_seconds=seconds)
        total, widths = prime_count * point_count, (VECTOR_LANES, LOW_MEMORY_LANES)
        variants = [replace(residues, width=w, lane_count=w, pass_count=2 + total // w) for w in widths]
        if not self.model.maximal:  # `Integers` has no negative weights
            integers = replace(base, width=0, vertex_bits=bits, weight_bits=weight_bits)
            variants.insert(int(self.goal == "polynomial"), integers)
        return variants


def add_guards(graph: Graph, is_usable: Array) -> Graph:
    """Return the graph on the vertices of the mask `is_usable`, followed by a guard for every vertex."""
    indices, count, tails, heads = np.cumsum(is_usable) - 1, int(is_usable.sum()), graph.tails, graph.indices
    is_edge, is_guarded = is_usable[tails] & is_usable[heads] & (tails < heads), is_usable[tails]
    new_tails = [indices[tails[is_edge]], indices[tails[is_guarded]], np.arange(count)]
    new_heads = [indices[heads[is_edge]], count + heads[is_guarded], count + np.flatnonzero(is_usable)]
    return Graph.from_edges(range(count + len(indices)), np.concatenate(new_tails), np.concatenate(new_heads))
