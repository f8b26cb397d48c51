"""A batch is one slice in one semiring. Batches are independent, so any thread or worker can run them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.methods.exact.circuits import Recording, record_circuit
from isampler.methods.exact.contraction import Contraction
from isampler.methods.exact.engine import INLINE_SECONDS, STAGE
from isampler.methods.exact.kernels.tape import Arena
from isampler.methods.exact.semirings.base import Semiring, Term
from isampler.methods.exact.semirings.extended_float import (
    ExtendedFloat,
    compute_probabilities,
    from_float_rows,
)
from isampler.methods.exact.semirings.floats import Floats
from isampler.methods.exact.slicing import Slice, Slicing
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.number_format import format_bytes

MAX_TAPE_BYTES = 1 << 26  # for the tapes that all batches share
MAX_REUSED_BYTES = 1 << 28  # a smaller arena is kept for the next batch
MAX_SPLIT_DEPTH = 10  # for a slice that needs more memory than predicted


class Batch(NamedTuple):
    pass_index: int
    semiring: Semiring[object]
    subproblem: Slice


class BatchResult(NamedTuple):
    batch: Batch
    term: Term
    rounding_count: float
    marginals: Array | None  # of the undecided vertices, if the workload has derivatives and none overflowed


def _read_batch(
    batch: Batch, contraction: Contraction, arena: Arena, workers: ExecutionContext | CancellationToken
) -> BatchResult:
    """The backward pass gives ∂Z/∂λ for each vertex, whose marginal is λ (∂Z/∂λ) / Z."""
    (start, width), semiring, joins = arena.tables[-1], batch.semiring, contraction.joins
    term = Term(arena.words[start : start + width].copy(), batch.subproblem.included)
    if contraction.workload.copy_count < 2:
        return BatchResult(batch, term, contraction.rounding_count if semiring.has_rounding else 0.0, None)
    derivatives = contraction.fill_derivatives(semiring, arena, workers)
    leaves = np.flatnonzero((joins["left"] < 0) & (joins["bag_size"] == 1))
    rows = arena.tables["start"][leaves, None] + width + np.arange(width)  # of the weights
    factors = [derivatives[rows], arena.words[rows], term.row]
    if isinstance(semiring, Floats):
        if not all(np.isfinite(factor.view(np.float64)).all() for factor in factors):
            return BatchResult(batch, term, 0.0, None)
        factors = list(map(from_float_rows, factors))
    values = compute_probabilities(factors[0], factors[1], ExtendedFloat.from_row(factors[2]))
    marginals = np.empty(len(contraction.order))
    marginals[contraction.circuit.bags[joins["bag_start"][leaves]]] = values
    return BatchResult(batch, term, 6 * contraction.term_count, marginals)  # two for each term and role


@dataclass(frozen=True, eq=False)
class BatchJob:
    """Runs a batch on one thread. It returns the batch itself if its tables exceed `max_bytes`."""

    slicing: Slicing
    max_bytes: int
    tape_bytes: int
    _arenas: list[Array] = field(default_factory=list)  # the words of finished batches

    @cached_property
    def _recordings(self) -> list[Recording] | None:
        return record_circuit(self.slicing.largest.circuit, self.tape_bytes) if self.tape_bytes else None

    def __call__(self, batch: Batch, token: CancellationToken) -> BatchResult | Batch:
        contraction = self.slicing.build_slice(batch.subproblem, token)
        tapes = self._recordings if contraction is self.slicing.largest else None
        if not (arena := contraction.fill_tables(batch.semiring, self.max_bytes, token, tapes, self._arenas)):
            return batch
        result = _read_batch(batch, contraction, arena, token)
        if contraction.peak_bytes < MAX_REUSED_BYTES and not arena.keeps_tables:
            self._arenas.append(arena.words)
        return result


def run_batches(
    slicing: Slicing,
    semirings: Iterable[Semiring[object]],
    pass_count: int,
    max_bytes: int,
    context: ExecutionContext,
) -> Iterator[BatchResult]:
    """Yield the result of every slice in each of the `pass_count` semirings, in order, within `max_bytes`."""
    batches = (Batch(*item, child) for item in enumerate(semirings) for child in slicing.iter_slices())
    total, peak_bytes, tape_bytes = pass_count * slicing.slice_count, slicing.largest.peak_bytes, 0
    if not slicing.cutset and pass_count >= 4:
        tape_bytes = max(min(MAX_TAPE_BYTES, (max_bytes - peak_bytes) // 8), 0)
    max_bytes, thread_count = max_bytes - tape_bytes, context.thread_count
    job = BatchJob(slicing, max_bytes // (1 if context.executor else thread_count), tape_bytes)
    results: Iterator[BatchResult | Batch] = batches
    if pass_count * slicing.pass_seconds < INLINE_SECONDS:
        results = (job(batch, CancellationToken()) for batch in batches)
    elif peak_bytes <= job.max_bytes and (total > 1 if context.executor else total >= 2 * thread_count):
        results = context.map_batches(job, batches, is_picklable=True)
    for done_count, result in enumerate(results, 1):
        context.check_deadline()
        yield from _run_alone(slicing, result, max_bytes, context) if isinstance(result, Batch) else [result]
        if total > 1:
            context.report_progress(STAGE, done_count, max(total, done_count), f"about {total:,.0f} batches")


def _run_alone(
    slicing: Slicing, batch: Batch, max_bytes: int, context: ExecutionContext, depth: int = 0
) -> Iterator[BatchResult]:
    """Run `batch` with all threads and all of `max_bytes`, and split it further if it still does not fit."""
    contraction = context.run_job(partial(slicing.build_slice, batch.subproblem))
    if arena := contraction.fill_tables(batch.semiring, max_bytes, context):
        result = _read_batch(batch, contraction, arena, context)
        del arena
        yield result
        return
    if depth == MAX_SPLIT_DEPTH or not len(contraction.order):
        raise UnprovenError(f"an exact answer needs more than the {format_bytes(max_bytes)} that are allowed")
    vertex = context.run_job(partial(slicing.find_best_split, contraction)).vertex
    for child in batch.subproblem.split(contraction.workload.graph, vertex):
        yield from _run_alone(slicing, batch._replace(subproblem=child), max_bytes, context, depth + 1)
