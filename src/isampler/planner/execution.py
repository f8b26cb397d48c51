"""Plans, and their execution for counts and for samples.

Z is the product of the submodels' partition functions. Every solver that is not exact gets an equal part of
δ, fixed before any of them starts, so all the bounds hold together with probability 1 - δ. A *width* is the
distance between two bounds on ln Z. Widths add in a product, and their split affects only the cost.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.methods.base import (
    SAMPLER_ROUNDING_PER_VERTEX,
    CandidatePlan,
    SampleGenerator,
    Solver,
    Task,
    get_word_count,
)
from isampler.methods.bounds import ONE, Bounds, compute_deterministic_bounds, compute_trivial_bounds
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
lazy from isampler.graphs.reductions import Reduction
lazy from isampler.jit.bit_parallel import allocate_zeroed_words

MIN_BATCH_SECONDS = 0.004  # amortizes the overhead of a batch
MAX_BATCH_WORD_COUNT = 1 << 14
SCALAR_SAMPLER_VERTEX_SECONDS = 2e-7  # a sampler that is slower than this gains nothing from full words


@dataclass(eq=False)
class ReducedModel:
    """`reduction` maps `submodel` to `reduced_submodel`, whose components `candidates` solve."""

    submodel: Submodel
    reduction: "Reduction"  # noqa: UP037 (the dataclass would load its module)
    reduced_submodel: Submodel
    candidates: list[CandidatePlan] = field(default_factory=list)


@dataclass(eq=False)
class Plan(Solver):
    """The accepted candidates for one task: `candidates` on `model`, and the others on `reduced`.

    No method gives a guarantee for `unassigned`, which belongs to the reduced model if there is one, and
    `reason` says why. Each of `fallbacks` is a list of unproven candidates that covers `unassigned`.
    """

    model: Model
    task: Task
    unassigned: Submodel
    candidates: list[CandidatePlan] = field(default_factory=list)
    reduced: ReducedModel | None = None
    fallbacks: list[list[CandidatePlan]] = field(default_factory=list)
    reason: str = ""

    def accept_candidates(self, candidates: list[CandidatePlan]) -> None:
        """Assign disjoint submodels of `unassigned` to `candidates`."""
        submodels = [candidate.submodel for candidate in candidates]
        unassigned = self.unassigned.remove_submodels(submodels)
        if len(unassigned) + sum(map(len, submodels)) != len(self.unassigned):
            raise ValueError("a method's candidates overlap, or lie outside the submodel that it was given")
        (self.reduced.candidates if self.reduced else self.candidates).extend(candidates)
        self.unassigned = unassigned

    @property
    def accepted(self) -> list[CandidatePlan]:
        """The candidates that have a guarantee."""
        return self.candidates + (self.reduced.candidates if self.reduced else [])

    @property
    def is_exact(self) -> bool:
        """Whether the result has every digit that the task asks for."""
        loses_digits = self.reduced and self.task.goal == "count" and self.model.integer_weights is not None
        has_exact_solvers = all(candidate.guarantee == "exact" for candidate in self.accepted)
        return has_exact_solvers and not loses_digits and not len(self.unassigned)

    @property
    def method(self) -> str:
        """The methods' names, joined by +."""
        names = "+".join(dict.fromkeys(candidate.method for candidate in self._get_all_candidates()))
        if self.is_exact or (len(self.unassigned) and not self.fallbacks):
            return names or "exact"
        has_exact_solvers = all(candidate.guarantee == "exact" for candidate in self._get_all_candidates())
        return "reductions" if has_exact_solvers else names

    @property
    def predicted_seconds(self) -> float:
        """The predicted time on one thread."""
        return sum(candidate.cost.seconds for candidate in self._get_all_candidates())

    def _get_all_candidates(self) -> list[CandidatePlan]:
        return self.accepted + [candidate for fallback in self.fallbacks for candidate in fallback]

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        """Yield tightening bounds on ln Z. The last ones meet `eps`, or have the reason why they do not."""
        if len(self.unassigned) and not self.fallbacks:
            yield replace(compute_deterministic_bounds(self.model), reason=self.reason)
            return
        reduction = self.reduced and self.reduced.reduction
        exact_factor = Bounds.from_value(reduction.log_factor, reduction.error) if reduction else ONE
        for candidate in self.accepted:
            if candidate.guarantee == "exact":
                *_, bounds = candidate.solver.iter_bounds(eps, delta, context)
                exact_factor *= bounds
        proven = [candidate for candidate in self.accepted if candidate.guarantee != "exact"]
        if not proven and not self.fallbacks:
            yield exact_factor
            return
        delta /= len(proven) + sum(map(len, self.fallbacks))
        width = 2 * math.atanh(eps) - exact_factor.width
        try:
            for bounds in self._refine_bounds(proven, width, delta, context):
                bounds = exact_factor * bounds
                context.detail = f"ln Z in [{bounds.lower:.3f}, {bounds.upper:.3f}]"
                yield replace(bounds, reason=self.reason or bounds.reason)
        finally:
            context.detail = ""

    def _refine_bounds(
        self, proven: list[CandidatePlan], width: float, delta: float, context: ExecutionContext
    ) -> Iterator[Bounds]:
        """Run the proven candidates, and then intersect the bounds of the fallbacks."""
        if not self.fallbacks:
            yield from _iter_product_bounds(proven, width, delta, context)
            return
        proven_factor, best = ONE, compute_trivial_bounds(self.unassigned.model)
        if proven:
            width /= 2
            for proven_factor in _iter_product_bounds(proven, width, delta, context):
                yield proven_factor * best
        for candidates in self.fallbacks:
            previous = best
            for bounds in _iter_product_bounds(candidates, width, delta, context):
                best = previous & bounds
                yield proven_factor * best
            if best.estimate is not None and best.estimate - best.lower <= width:
                return

    def create_sampler(self, context: ExecutionContext) -> SampleGenerator:
        """Return an exact sampler of `model`. The plan must have no `reason`."""
        factors = _create_factor_samplers(self.candidates, context)
        if self.reduced:
            factors.append((self.reduced.submodel.vertex_indices, self.create_reduced_sampler(context)))
        return ProductSampler(self.model.graph.vertex_count, factors)

    def create_reduced_sampler(self, context: ExecutionContext) -> SampleGenerator:
        """Return a sampler of `reduced.submodel`, the components that were reduced."""
        assert self.reduced and not self.reason
        factors = _create_factor_samplers(self.reduced.candidates, context)
        return ReductionSampler(
            self.reduced.reduction, ProductSampler(len(self.reduced.reduced_submodel), factors)
        )

    def bound_rounding_error(self, model: Model) -> float:
        return _sum_rounding_errors(self.candidates) + self.bound_reduced_sampler_error()

    def bound_reduced_sampler_error(self) -> float:
        """Return a bound on the total variation distance that rounding adds in `create_reduced_sampler`."""
        if not self.reduced:
            return 0.0
        lifting_error = SAMPLER_ROUNDING_PER_VERTEX * len(self.reduced.submodel)
        return self.reduced.reduction.error + lifting_error + _sum_rounding_errors(self.reduced.candidates)


def _iter_product_bounds(
    candidates: list[CandidatePlan], width: float, delta: float, context: ExecutionContext
) -> Iterator[Bounds]:
    """Run the candidates in turn. Costlier ones get more of `width`, and unused width is passed on."""
    # This split minimizes a sum of costs that are each proportional to 1/width².
    weights = [(candidate.cost.seconds + 1e-6) ** (1 / 3) for candidate in candidates]
    suffix_bounds = [ONE]  # trivial bounds on the product of the last 0, 1, 2, ... submodels
    for candidate in candidates[:0:-1]:
        suffix_bounds.append(suffix_bounds[-1] * compute_trivial_bounds(candidate.submodel.model))
    prefix, total_weight, remaining_weight = ONE, sum(weights), sum(weights)
    for candidate, weight in zip(candidates, weights, strict=True):
        own_width = max(
            width * weight / total_weight, (width - prefix.width) * weight / remaining_weight, 1e-300
        )
        suffix, remaining_weight = suffix_bounds.pop(), max(remaining_weight - weight, 1e-9)
        for bounds in candidate.solver.iter_bounds(math.tanh(own_width / 2), delta, context):
            yield prefix * bounds * suffix
        prefix *= bounds


def _sum_rounding_errors(candidates: list[CandidatePlan]) -> float:
    return sum(candidate.solver.bound_rounding_error(candidate.submodel.model) for candidate in candidates)


def _create_factor_samplers(
    candidates: list[CandidatePlan], context: ExecutionContext
) -> list[tuple[Array, SampleGenerator]]:
    return [(each.submodel.vertex_indices, each.solver.create_sampler(context)) for each in candidates]


@dataclass(frozen=True, eq=False)
class ProductSampler:
    """Samples a model whose disjoint submodels, given by vertex indices, each have their own sampler."""

    vertex_count: int
    factors: list[tuple[Array, SampleGenerator]]

    @property
    def seconds_per_sample(self) -> float:
        return sum(sampler.seconds_per_sample for _, sampler in self.factors)

    @property
    def is_picklable(self) -> bool:
        return all(sampler.is_picklable for _, sampler in self.factors)

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        if len(self.factors) == 1 and len(self.factors[0][0]) == self.vertex_count:
            return self.factors[0][1].draw_samples(generator, sample_count, token)
        words = allocate_zeroed_words(get_word_count(sample_count), self.vertex_count)
        for vertex_indices, sampler in self.factors:
            words[:, vertex_indices] = sampler.draw_samples(generator, sample_count, token)
        return words


@dataclass(frozen=True, eq=False)
class ReductionSampler:
    """Samples a model by lifting samples of its reduced model."""

    reduction: "Reduction"  # noqa: UP037 (the dataclass would load its module)
    reduced_sampler: SampleGenerator

    @property
    def seconds_per_sample(self) -> float:
        return self.reduced_sampler.seconds_per_sample

    @property
    def is_picklable(self) -> bool:
        return self.reduced_sampler.is_picklable

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        reduced_samples = self.reduced_sampler.draw_samples(generator, sample_count, token)
        return self.reduction.lift_samples(reduced_samples, generator)


def choose_batch_size(sampler: SampleGenerator, vertex_count: int) -> int:
    """Return the samples to draw in one batch: full words of lanes, unless each sample is expensive."""
    seconds = sampler.seconds_per_sample
    if seconds > max(SCALAR_SAMPLER_VERTEX_SECONDS * vertex_count, 1 / LANES):
        return max(1, int(1 / seconds))
    word_count = int(MIN_BATCH_SECONDS / (LANES * seconds + 1e-9))
    return LANES * max(1, min(word_count, MAX_BATCH_WORD_COUNT // (vertex_count + 16)))
