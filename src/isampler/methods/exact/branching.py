"""The engine that branches with component caching, for small or dense graphs. See `kernels.branching`."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import batched, chain
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.methods.base import SampleGenerator
from isampler.methods.exact.branching_workspace import BitGraph, BranchingWorkspace, list_members
from isampler.methods.exact.engine import (
    INLINE_SECONDS,
    STAGE,
    Engine,
    MarginalMixture,
    MixtureSampler,
    create_sample_buffer,
)
from isampler.methods.exact.kernels.ancestral_sampling import SampleBuffer
from isampler.methods.exact.query import Query
from isampler.methods.exact.semirings.base import Semiring, Term, to_integer
from isampler.methods.exact.semirings.extended_float import ExtendedFloat, compute_probabilities
from isampler.methods.exact.semirings.integers import Integers
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost
lazy from isampler.methods.exact.semirings import recorded_floats

Subproblem = tuple[int, tuple[int, ...]]  # the bitset of the undecided vertices, and the included vertices
MAX_CACHE_BYTES = 1 << 29  # for each thread
# With pivots of maximum degree, a component recurs soon or never, so a cache that fits the CPU's is fastest.
# A static order depends on retaining every component.
MAX_TRIAL_BUCKETS, DYNAMIC_WORK_PER_BUCKET, STATIC_WORK_PER_BUCKET = 1 << 13, 1 << 18, 1 << 7
MIN_SPLIT_SECONDS, SUBPROBLEM_SECONDS, MAX_SUBPROBLEMS = 0.1, 0.005, 256
SAMPLING_COST_FACTOR, BACKWARD_COST_FACTOR = 3, 1.3  # samples and marginals, relative to one count
MAX_TAPE_BYTES = 1 << 33  # so that the start of a record fits in 31 bits
MAX_SUBPROBLEM_TAPE_BYTES = 1 << 27  # for each thread; most subproblems touch only a part of it
TAPE_MARGIN_FACTOR = 4  # a tape holds this multiple of the mean work of a subproblem
MIN_TAPE_WORK, MAX_TAPE_SUBPROBLEMS, MAX_CLEARED_BUCKETS = 1 << 12, 1 << 16, 1 << 15
OVERFLOW_SPLIT_FACTOR = 8  # the parts of a subproblem that exceeds its tape


@dataclass(frozen=True, eq=False)
class WorkspacePool:
    """Lends each running thread a workspace, whose cache stays warm for the next one.

    It is a batch job, and in the semiring of extended floats also a sampler.
    """

    graph: BitGraph
    semiring: Semiring[object]
    bucket_count: int
    tape_work: int = 0  # if positive, a batch also runs the backward pass, unless it exceeds this work
    is_picklable: bool = False
    _idle: list[BranchingWorkspace] = field(default_factory=list)

    def __call__(self, members: int, token: CancellationToken) -> object:
        with self._borrow_workspace() as workspace:
            if self.tape_work:
                return workspace.differentiate_subset(members, token, self.tape_work)
            return workspace.count_subset(members, token)[0]

    @property
    def seconds_per_sample(self) -> float:
        return cost_model.SAMPLE_BAG_VERTEX_SECONDS * self.graph.vertex_count

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        buffer = create_sample_buffer(self.graph.vertex_count, generator, sample_count)
        self.draw_vertices(self.graph.all_vertices, buffer, token)
        return buffer.words

    def draw_vertices(self, members: int, buffer: SampleBuffer, token: CancellationToken) -> None:
        with self._borrow_workspace() as workspace:
            workspace.draw_vertices(members, buffer, token)

    @contextmanager
    def _borrow_workspace(self) -> Iterator[BranchingWorkspace]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = BranchingWorkspace(self.graph, self.semiring, self.bucket_count)
        yield workspace
        self._idle.append(workspace)


class BranchingEngine(Engine):
    """Until `set_predictions` is called, its cost is unknown and its cache has `bucket_count` buckets."""

    def __init__(self, query: Query, graph: BitGraph, bucket_count: int) -> None:
        self.query, self.graph, self.bucket_count = query, graph, bucket_count
        self.rounding_count = 5 * graph.vertex_count + 2  # moments need 5 for each pivot, and the others 3
        self._first_semiring = graph.adapt_semiring(query.first_semiring)
        self._trial_row: Array | None = None  # Z in the first semiring, if a trial has finished
        self._tape_work = 0

    def create_workspace(self) -> BranchingWorkspace:
        return BranchingWorkspace(self.graph, self._first_semiring, self.bucket_count)

    def predict_work_seconds(self, width: int = 0) -> float:
        """Return the time of one unit of work on elements of `width` words, or in the first semiring."""
        seconds = cost_model.BRANCH_VERTEX_SECONDS + cost_model.BRANCH_WORD_SECONDS * self.graph.word_count
        return seconds + cost_model.BRANCH_LIMB_SECONDS * (width or self._first_semiring.one.size)

    def to_work(self, seconds: float) -> int:
        return int(seconds / self.predict_work_seconds())

    def try_count(self, max_seconds: float, token: CancellationToken) -> int | None:
        """Return the work of one count, or None if it is predicted to exceed `max_seconds`."""
        members, max_work = self.graph.all_vertices, self.to_work(max_seconds)
        self._trial_row, work = self.create_workspace().count_subset(members, token, max_work)
        return None if self._trial_row is None else work

    def set_predictions(self, work: float, max_bytes: int) -> None:
        """Set the predicted time and memory, and the size of the cache, from the `work` of one count."""
        graph, width, goal = self.graph, self._first_semiring.one.size, self.query.goal
        if goal == "polynomial":
            bits = 64 * width if self._trial_row is None else to_integer(self._trial_row).bit_length() + 7
            width = graph.adapt_semiring(Integers.from_uniform_weight(1 << bits)).one.size
        elif goal == "largest" and self._first_semiring.has_rounding:
            width = max(width, self.query.leading_width)
        width += goal == "marginals"  # the start of its record
        self._work, self.count_seconds, self.max_bytes = work, work * self.predict_work_seconds(2), max_bytes
        self.predicted_seconds = work * self.predict_work_seconds(width)
        stack_bytes = 8 * (graph.vertex_count + 3) * (6 * graph.word_count + 3 * width + 5)
        self._cache_bytes, bucket_bytes = max_bytes - stack_bytes, 32 * (graph.word_count + width)
        useful_count = work / (STATIC_WORK_PER_BUCKET if graph.is_ordered else DYNAMIC_WORK_PER_BUCKET)
        max_count = min(MAX_CACHE_BYTES, self._cache_bytes) / bucket_bytes
        if goal == "marginals" and not graph.is_ordered:  # each subproblem clears the cache
            max_count = min(max_count, MAX_CLEARED_BUCKETS)
        self.bucket_count = _round_to_power_of_two(min(max(useful_count, self.bucket_count), max_count))
        self.peak_bytes = stack_bytes + self.bucket_count * bucket_bytes
        if goal.endswith("samples"):
            self.predicted_seconds *= SAMPLING_COST_FACTOR
            self.retained_bytes = self.peak_bytes
        elif goal == "marginals":
            self._reserve_tape(max_bytes - self.peak_bytes)

    def _reserve_tape(self, free_bytes: int) -> None:
        """Add the backward pass to the predictions. Without a tape, each vertex needs a count of its own."""
        work_bytes, is_ordered = 8 * recorded_floats.WORDS_PER_WORK, self.graph.is_ordered
        max_bytes = MAX_TAPE_BYTES if is_ordered else min(free_bytes / 2, MAX_SUBPROBLEM_TAPE_BYTES)
        max_work = min(max_bytes, free_bytes) / work_bytes
        self._tape_work = int(min(max_work, TAPE_MARGIN_FACTOR * self._work + MIN_TAPE_WORK))
        if max_work < (self._work if is_ordered else MIN_TAPE_WORK):
            self._tape_work = 0
        self.peak_bytes += int(self._tape_work * work_bytes)
        self.predicted_seconds *= BACKWARD_COST_FACTOR if self._tape_work else 1 + self.graph.vertex_count / 8

    @property
    def cost(self) -> Cost:
        is_per_vertex = self.query.goal == "marginals" and not self._tape_work
        task_count = self.graph.vertex_count + 1 if is_per_vertex else self._subproblem_count
        return Cost(self.predicted_seconds, float(task_count > 1), task_count)

    def reweight_engine(self, query: Query, max_bytes: int) -> BranchingEngine:
        engine = BranchingEngine(query, self.graph, self.bucket_count)
        engine.set_predictions(self._work, max_bytes)
        return engine

    def iter_passes[Value](
        self, semirings: Iterable[Semiring[Value]], pass_count: int, context: ExecutionContext
    ) -> Iterator[Value]:
        for semiring in semirings:
            context.check_deadline()
            if self._trial_row is not None and semiring is self.query.first_semiring:
                yield semiring.sum_terms([Term(self._trial_row)])
            else:
                yield semiring.sum_terms([term for _, term in self._compute_terms(semiring, context)])

    def compute_marginals(self, context: ExecutionContext) -> Array:
        """Differentiate each subproblem. Neither the caches nor the tapes depend on the number of threads."""
        graph, indices = self.graph, np.arange(self.graph.vertex_count)
        mixture = MarginalMixture(self.query.extended_floats.select_vertices(graph.order))
        semiring = recorded_floats.RecordedFloats.from_extended_floats(mixture.semiring)
        pool = WorkspacePool(graph, semiring, self.bucket_count, self._tape_work)
        pending = self._split_subproblems([(graph.all_vertices, ())], self._subproblem_count)
        while pending and self._tape_work:
            sets, overflowed = [members for members, _ in pending], []
            gradients = self._map_subsets(pool, sets, self.max_bytes // self.peak_bytes, context)
            for (members, included), gradient in zip(pending, gradients, strict=True):
                if gradient is None:
                    overflowed.append((members, included))
                else:
                    row, values, record_count = gradient
                    rounding_count = 11 * graph.vertex_count + 2 + 3 * record_count
                    mixture.add_subproblem(Term(row, included), indices, values, rounding_count)
            if overflowed and graph.is_ordered:
                break
            pending = self._split_subproblems(overflowed, OVERFLOW_SPLIT_FACTOR * len(overflowed))
        self.rounding_count = max(self.rounding_count, mixture.rounding_count)
        marginals = self._count_marginals(context) if pending else np.minimum(mixture.marginals, 1.0)
        return marginals[np.argsort(graph.order)]

    def _count_marginals(self, context: ExecutionContext) -> Array:
        """Count G - N[v] for each v. A static order cannot be split if its tape exceeds the memory."""
        pool = self._create_pool(self.query.extended_floats, context.thread_count)
        members, weights = self.graph.all_vertices, pool.semiring.weights
        sets = [members & ~(mask | 1 << vertex) for vertex, mask in enumerate(self.graph.neighbors)]
        total, *rows = self._map_subsets(pool, [members, *sets], context.thread_count, context)
        return compute_probabilities(np.reshape(rows, (-1, 2)), weights, ExtendedFloat.from_row(total))

    def create_sampler(self, context: ExecutionContext) -> SampleGenerator:
        pool = self._create_pool(semiring := self.query.extended_floats, context.thread_count)
        if self._subproblem_count == 1:
            return pool
        return MixtureSampler(semiring, self._compute_terms(semiring, context), pool.draw_vertices)

    @property
    def _subproblem_count(self) -> int:
        """Subproblems do not share a cache, on which a static order depends."""
        seconds, tape_count = self.predicted_seconds, self._work / (self._tape_work or math.inf)
        count = min(MAX_SUBPROBLEMS, seconds / SUBPROBLEM_SECONDS) if seconds > MIN_SPLIT_SECONDS else 1
        count = max(count, min(TAPE_MARGIN_FACTOR * tape_count, MAX_TAPE_SUBPROBLEMS))
        return 1 if self.graph.is_ordered else int(count)

    def _compute_terms(self, semiring: Semiring[object], context: ExecutionContext) -> list[tuple[int, Term]]:
        """Return the terms of Z, each with the bitset of its undecided vertices."""
        subproblems = self._split_subproblems([(self.graph.all_vertices, ())], self._subproblem_count)
        sets, included = zip(*subproblems, strict=True)
        pool = self._create_pool(semiring, min(context.thread_count, len(sets)))
        terms = map(Term, self._map_subsets(pool, sets, context.thread_count, context), included, strict=True)
        return list(zip(sets, terms, strict=True))

    def _create_pool(self, semiring: Semiring[object], thread_count: int) -> WorkspacePool:
        """The threads divide the memory among their caches, whose sizes affect no result."""
        semiring = self.graph.adapt_semiring(semiring)
        max_count = self._cache_bytes / thread_count / (32 * (self.graph.word_count + semiring.one.size))
        return WorkspacePool(self.graph, semiring, _round_to_power_of_two(min(self.bucket_count, max_count)))

    def _split_subproblems(self, subproblems: list[Subproblem], count: int) -> list[Subproblem]:
        """Branch on the largest subproblem until there are `count`, whatever the number of threads."""
        masks, non_guards = self.graph.neighbors if count > 1 else [], (1 << self.graph.first_guard) - 1
        heap = sorted((-(subproblem[0] & non_guards).bit_count(), subproblem) for subproblem in subproblems)
        while len(heap) < count and heap[0][0]:
            _, (members, included) = heapq.heappop(heap)
            _, pivot = max(((masks[v] & members).bit_count(), v) for v in list_members(members & non_guards))
            members ^= 1 << pivot
            for subproblem in ((members, included), (members & ~masks[pivot], (*included, pivot))):
                heapq.heappush(heap, (-(subproblem[0] & non_guards).bit_count(), subproblem))
        return [subproblem for _, subproblem in sorted(heap)]

    def _map_subsets(
        self, pool: WorkspacePool, sets: Sequence[int], max_workspaces: int, context: ExecutionContext
    ) -> Iterator[Any]:
        """Yield the result of `pool` for each of `sets`, with at most `max_workspaces` running at once."""
        context.check_deadline()
        if self.predicted_seconds <= INLINE_SECONDS:
            yield from (pool(members, CancellationToken()) for members in sets)
            return
        is_picklable = len(sets) > 1 and self.predicted_seconds > MIN_SPLIT_SECONDS
        is_limited = max_workspaces < context.thread_count and not context.executor
        groups = batched(sets, max(max_workspaces, 1), strict=False) if is_limited else [sets]
        results = (context.map_batches(pool, group, is_picklable=is_picklable) for group in groups)
        for done_count, result in enumerate(chain.from_iterable(results), 1):
            context.report_progress(STAGE, done_count, len(sets), "branching")
            yield result


def get_trial_bucket_count(seconds: float, graph: BitGraph, max_bytes: int) -> int:
    """Return the size of the cache for a trial of `seconds`."""
    max_count = min(MAX_TRIAL_BUCKETS, max_bytes / (64 * (graph.word_count + 4)))
    return _round_to_power_of_two(min(seconds * 2e6, max_count))


def _round_to_power_of_two(count: float) -> int:
    """Round down, to at least 2."""
    return 1 << int(math.log2(max(count, 2)))
