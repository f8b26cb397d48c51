"""Variable elimination, with tables over independent subsets only, and the sampler that reads them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from threading import Semaphore

import numpy as np

from isampler.arrays import Array
from isampler.jit.ops import LANES
from isampler.methods.base import ResourceLimits, SampleGenerator
from isampler.methods.exact.batches import run_batches
from isampler.methods.exact.circuits import allocate_diagram
from isampler.methods.exact.contraction import Contraction, build_contraction
from isampler.methods.exact.engine import (
    Engine,
    MarginalMixture,
    MixtureSampler,
    create_sample_buffer,
    select_fastest,
)
from isampler.methods.exact.kernels.ancestral_sampling import SampleBuffer
from isampler.methods.exact.kernels.circuit import CircuitLimits
from isampler.methods.exact.kernels.tape import Arena
from isampler.methods.exact.query import Query
from isampler.methods.exact.semirings.base import Semiring
from isampler.methods.exact.semirings.extended_float import from_float_rows, sample_from_tables
from isampler.methods.exact.semirings.floats import Floats
from isampler.methods.exact.slicing import Slice, Slicing
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import INTEGER_TERM_SECONDS, Cost

CONCURRENT_SLICE_COUNT = 2  # that the memory must hold; fixed, so that threads cannot change the rounding
MAX_CLUSTER_COST_RATIO = 1.25  # on a cluster, each vertex of the cutset may multiply the time by this
MAX_SLICED_PASSES = 8  # more passes are enough batches without slices
MIN_SLICED_WORDS = 1 << 25  # smaller tables are sliced only for the memory limit or for a cluster
MIN_VARIANT_SECONDS = 0.2  # for a shorter pass, the other workloads are not measured
TYPICAL_BATCH_SAMPLES = 4096
MAX_BUDGET_FACTOR = 100  # a rejected engine is sliced, to predict its time, up to this multiple of the limit


class EliminationEngine(Engine):
    def __init__(
        self, query: Query, unsliced: Contraction, max_bytes: int, slicing: Slicing | None = None
    ) -> None:
        self.slicing = slicing = slicing or Slicing(unsliced.order, unsliced, unsliced.pass_seconds)
        self.query, self.unsliced, self.max_bytes, workload = query, unsliced, max_bytes, unsliced.workload
        self.lane_count, self.uses_floats = workload.lane_count, workload.uses_floats
        self.peak_bytes, self.rounding_count = slicing.largest.peak_bytes, 0.0
        self.count_seconds = unsliced.pass_seconds * min(1, INTEGER_TERM_SECONDS / workload.term_seconds)
        self.predicted_seconds = workload.pass_count * slicing.pass_seconds + workload.interpolation_seconds
        self.retained_bytes = sum(array.nbytes for c in {unsliced, slicing.largest} for array in c.circuit)
        self._sample_seconds = 0.0
        if sample_count := workload.sample_count:  # each batch of samples refills the slices that it selects
            refill_count = min(sample_count / slicing.slice_count, -(-sample_count // TYPICAL_BATCH_SAMPLES))
            self._sample_seconds = sample_count * slicing.largest.seconds_per_sample
            self.predicted_seconds += self._sample_seconds
            self.predicted_seconds += slicing.pass_seconds * refill_count if slicing.cutset else 0
            self.retained_bytes = self.peak_bytes

    @property
    def cost(self) -> Cost:
        """Slices, residue passes and samples are independent tasks. A single pass splits its large joins."""
        seconds, workload, largest = self.predicted_seconds, self.unsliced.workload, self.slicing.largest
        if (task_count := self.slicing.slice_count * (workload.pass_count if self.lane_count else 1)) > 1:
            return Cost(seconds, 1 - workload.interpolation_seconds / seconds, task_count)
        split_seconds = largest.join_seconds * ((task_counts := largest.task_counts) > 1)
        task_count = np.average(task_counts, weights=split_seconds) if split_seconds.any() else 1
        task_count = max(float(task_count), workload.sample_count // LANES)
        return Cost(seconds, float(split_seconds.sum() + self._sample_seconds) / seconds, task_count)

    def remove_cutset(self) -> Engine:
        return EliminationEngine(self.query, self.unsliced, self.max_bytes)

    def add_cutset(self, max_seconds: float, has_cluster: bool, token: CancellationToken) -> Engine:
        """Slice where the memory requires it, and where it costs no time, since small tables are faster."""
        workload, max_ratio = self.unsliced.workload, MAX_CLUSTER_COST_RATIO if has_cluster else 1.0
        is_small = self.unsliced.word_count < MIN_SLICED_WORDS and not has_cluster
        keeps_tables = workload.sample_count and not self.exceeds_memory
        if is_small or keeps_tables or workload.pass_count > MAX_SLICED_PASSES:
            max_ratio = 0.0
        max_bytes = self.max_bytes // (CONCURRENT_SLICE_COUNT if self.exceeds_memory else 1)
        limits = ResourceLimits(max_seconds / workload.pass_count, max_bytes)
        slicing = self.slicing.extend_cutset(limits, max_ratio, token)
        return EliminationEngine(self.query, self.unsliced, self.max_bytes, slicing)

    def iter_passes[Value](
        self, semirings: Iterable[Semiring[Value]], pass_count: int, context: ExecutionContext
    ) -> Iterator[Value]:
        results = run_batches(self.slicing, semirings, pass_count, self.max_bytes, context)
        for _, group in groupby(results, lambda result: result.batch.pass_index):
            terms = []
            for batch, term, rounding_count, _ in group:  # noqa: B007
                terms.append(term)
                self.rounding_count = max(self.rounding_count, rounding_count + len(term.included) + 1)
            yield batch.semiring.sum_terms(terms)  # type: ignore[misc]

    def compute_marginals(self, context: ExecutionContext) -> Array:
        """If a native float overflows, the passes are repeated in extended floats."""
        mixture = MarginalMixture(self.query.extended_floats)
        semiring = Floats.from_log_weights(self.query.log_weights) if self.uses_floats else mixture.semiring
        results = run_batches(self.slicing, [semiring], 1, self.max_bytes, context)
        for batch, term, rounding_count, marginals in results:
            if marginals is None:
                del results  # cancels the pending batches, and frees their tables
                self.uses_floats = False
                return self.compute_marginals(context)
            term = term._replace(row=from_float_rows(term.row)) if self.uses_floats else term
            mixture.add_subproblem(term, batch.subproblem.order, marginals, rounding_count)
        self.rounding_count = mixture.rounding_count
        return np.minimum(mixture.marginals, 1.0)

    def create_sampler(self, context: ExecutionContext) -> SampleGenerator:
        semiring, largest = self.query.extended_floats, self.slicing.largest
        if not self.slicing.cutset and (arena := largest.fill_tables(semiring, self.max_bytes, context)):
            return TableSampler(largest, arena, largest.seconds_per_sample)
        results = run_batches(self.slicing, [semiring], 1, self.max_bytes, context)
        subproblems = [(result.batch.subproblem, result.term) for result in results]
        semaphore = Semaphore(max(self.max_bytes // self.peak_bytes, 1))
        return MixtureSampler(semiring, subproblems, partial(self._draw_slice, semaphore))

    def _draw_slice(
        self, semaphore: Semaphore, subproblem: Slice, buffer: SampleBuffer, token: CancellationToken
    ) -> None:
        """Refill the tables of one slice, while `semaphore` limits the memory, and sample its vertices."""
        contraction = self.slicing.build_slice(subproblem, token)
        with semaphore:
            arena = contraction.fill_tables(self.query.extended_floats, self.max_bytes, token)
            assert arena, "the slice fitted `max_bytes` in the first pass"
            TableSampler(contraction, arena).draw_vertices(buffer, token)
            del arena

    def reweight_engine(self, query: Query, max_bytes: int) -> Engine | None:
        circuit_limits, token = CircuitLimits(4 * self.unsliced.node_count), CancellationToken()
        unsliced = build_contraction(query.workloads[0], self.unsliced.order, circuit_limits, token)
        limits = ResourceLimits(10 * self.predicted_seconds, max_bytes)
        return select_elimination_engine(query, unsliced, limits, token, False) if unsliced else None


def select_elimination_engine(
    query: Query, unsliced: Contraction, limits: ResourceLimits, token: CancellationToken, has_cluster: bool
) -> Engine:
    """Return the fastest workload in the order of `unsliced`, sliced if `limits.max_bytes` requires it."""
    engines: list[Engine] = []
    variants, best_seconds = _iter_variants(query, unsliced, limits.max_bytes, token), math.inf
    has_cluster &= query.goal in ("count", "polynomial", "largest", "heaviest")  # slices change a rounding
    candidates = [EliminationEngine(query, variant, limits.max_bytes) for variant in variants]
    for engine in sorted(candidates, key=lambda engine: engine.predicted_seconds):
        is_promising = engine.predicted_seconds < min(best_seconds, limits.max_seconds)
        max_seconds = min(best_seconds, MAX_BUDGET_FACTOR * limits.max_seconds)
        sliced = engine.add_cutset(max_seconds, has_cluster, token) if is_promising else engine
        engines.append(sliced)
        best_seconds = min(best_seconds, math.inf if sliced.exceeds_memory else sliced.predicted_seconds)
    return select_fastest(engines)


def _iter_variants(
    query: Query, default: Contraction, max_bytes: int, token: CancellationToken
) -> Iterator[Contraction]:
    """Yield `default`, and the contractions of the other workloads that may save time or memory."""
    yield default
    fits, max_seconds = default.peak_bytes <= max_bytes, default.pass_seconds * default.workload.pass_count
    if fits and default.pass_seconds <= MIN_VARIANT_SECONDS and query.goal != "polynomial":
        return
    limits = CircuitLimits(4 * default.node_count)
    for workload in query.workloads[1:]:
        is_slower = default.term_count * workload.term_seconds * workload.pass_count > max_seconds
        if is_slower and workload.lane_count and fits:
            continue
        if workload.max_summed == default.workload.max_summed:
            yield Contraction(workload, default.order, default.circuit)
        elif variant := build_contraction(workload, default.order, limits, token):
            yield variant


@dataclass(frozen=True, eq=False)
class TableSampler:
    contraction: Contraction
    arena: Arena
    seconds_per_sample: float = 0.0
    is_picklable: bool = False

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        buffer = create_sample_buffer(len(self.contraction.order), generator, sample_count)
        self.draw_vertices(buffer, token)
        return buffer.words

    def draw_vertices(self, buffer: SampleBuffer, token: CancellationToken) -> None:
        diagram = allocate_diagram(self.contraction.node_count)
        buffer = buffer._replace(vertex_indices=self.contraction.order)
        sample_from_tables(self.contraction.circuit, self.arena, diagram, buffer, token.cancel_flag)
        token.raise_if_cancelled()
