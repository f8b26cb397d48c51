"""The result of each goal, from an engine's passes in the semirings that the goal needs."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods import base
from isampler.methods.base import CandidatePlan, Coefficients, Marginals, Moments, ResourceLimits
from isampler.methods.bounds import Bounds
from isampler.methods.exact import crt
from isampler.methods.exact.engine import UNDERFLOW_ERROR, Engine
from isampler.methods.exact.query import Query
from isampler.methods.exact.semirings.base import split_digits
from isampler.methods.exact.semirings.extended_float import LN2, UNIT_ROUNDOFF, bound_log_error
from isampler.methods.exact.semirings.floats import Floats
from isampler.methods.exact.semirings.integers import UNIT_INTEGERS, Integers
from isampler.methods.exact.semirings.leading_terms import LeadingTerms
from isampler.methods.exact.semirings.moments import SizeMoments
from isampler.runtime.context import ExecutionContext
lazy from isampler.methods.exact.semirings.weight_levels import OVERFLOWED_COUNT, WeightLevels

FUGACITY_SHIFTS = (-4, -2, 0, 2, 4)  # log2 of the fugacities at which Z bounds the coefficients
MAX_SHIFTED_TOTAL = 1 << 50  # times a shift, it fits the exponent of an extended float
TABLE_ROUNDING_PER_VERTEX = 2.0**-44  # derived in docs/guarantees.md, under Rounding


class ExactSolver(base.Solver):
    def __init__(self, engine: Engine) -> None:
        self.engine, self.query = engine, engine.query

    def create_candidate(self, submodel: Submodel) -> CandidatePlan:
        return CandidatePlan("exact", submodel, "exact", self.engine.cost, self)

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        context.check_deadline()
        engine, log_weights, log_count = self.engine, self.query.log_weights, math.inf
        if self.query.goal == "count":
            yield Bounds.from_integer(self._compute_integer_count(context))
            return
        if engine.uses_floats:
            log_count = math.log(engine.evaluate_semiring(Floats.from_log_weights(log_weights), context))
        if math.isinf(log_count):
            log_count = engine.evaluate_semiring(self.query.extended_floats, context).log
        yield Bounds.from_value(log_count, self._bound_error(log_count))

    def create_sampler(self, context: ExecutionContext) -> base.SampleGenerator:
        return self.engine.create_sampler(context)

    def bound_rounding_error(self, model: Model) -> float:
        """Each decision of a sample also compares table entries, whose error grows with the vertex count."""
        vertex_count = len(model.log_weights)
        magnitude = vertex_count + float(np.abs(model.log_weights).sum())
        return super().bound_rounding_error(model) + TABLE_ROUNDING_PER_VERTEX * vertex_count * magnitude

    def compute_marginals(self, context: ExecutionContext) -> Marginals:
        return Marginals(self.engine.compute_marginals(context), 2 * self._bound_error(0))

    def compute_moments(self, context: ExecutionContext) -> Moments:
        """Rounding the weights changes every set's probability by a factor within 1 ± `tilt`."""
        semiring = cast(SizeMoments, self.query.first_semiring)
        total, mean, square = self.engine.evaluate_semiring(semiring, context)
        rounding, tilt = self._moment_error, math.expm1(2 * bound_log_error(self.query.log_weights, 0, 0))
        variance, slack = max(square - mean * mean, 0.0), 3.1 * rounding * square + UNDERFLOW_ERROR
        mean_error = 1.01 * (rounding * mean + tilt * math.sqrt(variance + slack)) + UNDERFLOW_ERROR
        bounds = Bounds.from_value(total.log, self._bound_error(total.log))
        return Moments(bounds, mean, mean_error, variance, slack + tilt * (variance + slack))

    def compute_coefficients(self, context: ExecutionContext) -> Coefficients:
        if self.query.goal == "largest":
            return self._compute_leading_terms(context)
        return Coefficients(0, self._compute_polynomial(context))

    def compute_weight_levels(self, context: ExecutionContext) -> list[tuple[int, int]]:
        """Float counts below 2⁵³ are exact. Larger ones are within a factor of 2, which sets the limbs."""
        engine, query, weights = self.engine, self.query, self.query.get_integer_weights(0)
        if query.goal != "heaviest":
            min_size, counts = self.compute_coefficients(context)
            levels = [(size * int(weights[0]), count) for size, count in enumerate(counts, min_size)]
            return levels[::-1][: query.level_count]
        levels = engine.evaluate_semiring(cast(WeightLevels, query.first_semiring), context)
        if (max_count := max(count for _, count in levels)) < 2**53:
            return levels
        bits = max_count.bit_length() + 1
        if max_count >= OVERFLOWED_COUNT:
            bits = self._bound_level_bits(weights, levels[-1][0], context)
        semiring = WeightLevels.from_weights(weights, len(levels), -(-bits // 64))
        return engine.evaluate_semiring(semiring, context)

    def propose_reweighted_plan(self, submodel: Submodel, limits: ResourceLimits) -> CandidatePlan | None:
        if submodel.model.maximal:
            return None
        engine = self.engine.reweight_engine(Query(submodel.model, self.query.task), limits.max_bytes)
        max_seconds = max(limits.max_seconds, 2 * self.engine.predicted_seconds)
        if not engine or engine.exceeds_memory or engine.predicted_seconds > max_seconds:
            return None
        return ExactSolver(engine).create_candidate(submodel)

    def _compute_integer_count(self, context: ExecutionContext) -> int:
        engine, query = self.engine, self.query
        if not engine.lane_count:
            return engine.evaluate_semiring(cast(Integers, query.first_semiring), context)
        bits = self._bound_bits(engine.evaluate_semiring(query.create_upper_bound_semiring(), context).log)
        return crt.reconstruct_count(engine, bits, context)

    def _compute_polynomial(self, context: ExecutionContext) -> list[int]:
        """In integers, the coefficients are the digits of Z at a fugacity above all of them."""
        if not self.engine.lane_count:
            digit_bytes = self.engine.evaluate_semiring(UNIT_INTEGERS, context).bit_length() // 8 + 1
            packed = self.engine.evaluate_semiring(Integers.from_uniform_weight(256**digit_bytes), context)
            return split_digits(packed, digit_bytes) or [0]
        counts = crt.reconstruct_polynomial(self.engine, self._bound_coefficient_bits(context), context)
        return counts[: max((size for size, count in enumerate(counts) if count), default=0) + 1]

    def _compute_leading_terms(self, context: ExecutionContext) -> Coefficients:
        """At any λ ≥ 1, at most Z / λ ** s sets have a size of s or more, and one has at least the mean."""
        semiring, shift = self.query.first_semiring, self.query.concentrating_shift
        if not isinstance(semiring, LeadingTerms):
            total, mean, _ = self.engine.evaluate_semiring(cast(SizeMoments, semiring), context)
            level_count = min(self.query.level_count, total.exponent // shift + 2)
            min_size = max(math.ceil(mean * (1 - 2 * self._moment_error)) - level_count + 1, 0)
            bits = min(self._bound_bits(total.log) - min_size * shift, self.query.vertex_count + 1)
            semiring = LeadingTerms.from_level_count(level_count, max(math.ceil(bits), 1))
        return self.engine.evaluate_semiring(semiring, context)

    def _bound_level_bits(self, weights: Array, min_total: int, context: ExecutionContext) -> int:
        """At the fugacities x ** w for any x ≥ 1, at most Z / x ** t sets have a total of t or more."""
        unit = max(int(np.gcd.reduce(weights)), 1)
        shifts = (0, self.query.concentrating_shift) if weights.sum() // unit < MAX_SHIFTED_TOTAL else (0,)
        semirings = (self.query.create_upper_bound_semiring(weights // unit * shift) for shift in shifts)
        totals = zip(shifts, self.engine.iter_passes(semirings, len(shifts), context), strict=True)
        return min(z.exponent + math.frexp(z.mantissa)[1] + 1 - s * (min_total // unit) for s, z in totals)

    def _bound_coefficient_bits(self, context: ExecutionContext) -> Array:
        """Return log2 of a bound on each coefficient: at any λ, at most Z / λ ** s sets have the size s."""
        query = self.query
        shifts = FUGACITY_SHIFTS if query.estimated_bits.sum() > 2 * crt.PRIME_BITS else (0,)
        semirings = map(query.create_upper_bound_semiring, (query.dominating_shift, *shifts))
        dominated, *totals = self.engine.iter_passes(semirings, 1 + len(shifts), context)
        sizes = np.arange(dominated.exponent // query.dominating_shift + 1)
        bits = [self._bound_bits(z.log) - shift * sizes for shift, z in zip(shifts, totals, strict=True)]
        return np.min(bits, axis=0)

    def _bound_error(self, log_count: float) -> float:
        return bound_log_error(self.query.log_weights, self.engine.rounding_count, log_count)

    def _bound_bits(self, log_count: float) -> float:
        """Return a bound on log2 Z. The extra bit covers the rounding of a weight that is a power of two."""
        return (log_count + self._bound_error(log_count)) / LN2 + 1

    @property
    def _moment_error(self) -> float:
        """A bound on the relative error of the mean size and of the mean square, at the rounded weights."""
        return 1.01 * UNIT_ROUNDOFF * (2 * self.engine.rounding_count + 16)
