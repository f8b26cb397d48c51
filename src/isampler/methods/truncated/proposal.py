"""The result of a pass: deterministic bounds on ln Z, and a proposal distribution q with weights W = w/q."""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.jit.bit_parallel import allocate_zeroed_words
from isampler.jit.ops import LANES
from isampler.jit.rng import seed_generators
from isampler.methods.base import get_word_count
from isampler.methods.truncated.kernels import proposal_sampling as kernels
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken

# The types of a chunk's variables, masks and coefficients, from the widest to the narrowest.
WIDE_FORMAT: tuple[Any, ...] = np.int32, np.int64, np.int64
NARROW_FORMATS: list[tuple[Any, ...]] = [(np.int32, np.uint32, np.int32), (np.uint16, np.uint16, np.int16)]
WORD_BYTES = LANES // 8
SPECULATIVE_ROUND_COUNT = 2  # one draws the strips, and one repairs their ends
CHUNK_VERTEX_COUNT = 4096  # in one kernel call; summing in two stages limits the rounding error
LOG_PROBABILITY_ERROR = 2.0**-26  # η: no simulated log-probability is below the ideal one by more
BATCH_BYTES_PER_VERTEX = 200  # the bounding chain needs the most


def bound_log_weight_error(log_weights: Array) -> float:
    """Return ρ, a bound on the rounding error of a computed ln W."""
    return 2.0**-36 * (len(log_weights) + float(np.abs(log_weights).sum()))


def map_tasks[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item], thread_count: int
) -> list[Value]:
    """Return `function` of each item, started in order. The caller must be a job of the context."""
    if min(thread_count, len(items)) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))


class Chunk(NamedTuple):
    """The log-odds of consecutive vertices. If `is_narrow`, the terms of each sum within int32."""

    conditionals: kernels.Conditionals
    is_narrow: bool

    @classmethod
    def from_arrays(cls, first_vertex: int, shift: int, constants: Array, *arrays: Array) -> Chunk:
        """Copy the fields of `Conditionals`, in the narrowest format that holds them."""
        variable_starts, variables, term_starts, masks, coefficients = arrays
        dtypes, is_narrow = WIDE_FORMAT, False
        if shift:
            magnitude = int(max(coefficients.max(initial=0), -coefficients.min(initial=0)))
            maxima = variables.max(initial=0), masks.max(initial=0), magnitude
            for each in NARROW_FORMATS if magnitude * int(np.diff(term_starts).max()) < 2**31 else ():
                if all(value <= np.iinfo(dtype).max for value, dtype in zip(maxima, each, strict=True)):
                    dtypes, is_narrow = each, True
        variable_rows = variable_starts.astype(np.int32), variables.astype(dtypes[0])
        term_rows = term_starts.astype(np.int32), masks.astype(dtypes[1]), coefficients.astype(dtypes[2])
        conditionals = kernels.Conditionals(first_vertex, shift, constants.copy(), *variable_rows, *term_rows)
        return cls(conditionals, is_narrow)

    @property
    def byte_count(self) -> int:
        return sum(array.nbytes for array in self.conditionals[2:])

    @property
    def term_seconds(self) -> float:
        seconds = (
            cost_model.NARROW_PROPOSAL_TERM_SECONDS if self.is_narrow else cost_model.PROPOSAL_TERM_SECONDS
        )
        return seconds * (len(self.conditionals.masks) + len(self.conditionals.constants))


@dataclass(frozen=True, eq=False)
class Proposal:
    """`lower` ≤ ln Z ≤ `upper` holds deterministically. `pass_seconds` is the pass's predicted time.

    `strips` has the indices of each strip's `chunks`. `storage_error` bounds the total difference between
    their log-odds and those of the pass.
    """

    model: Model
    chunks: list[Chunk]
    strips: list[range]
    lower: float
    upper: float
    storage_error: float
    pass_seconds: float

    @property
    def vertex_count(self) -> int:
        return self.model.graph.vertex_count

    @cached_property
    def rounding_error(self) -> float:
        return bound_log_weight_error(self.model.log_weights)

    @property
    def log_weight_bound(self) -> float:
        """ln U, an upper bound on every ln W, exact or computed."""
        proposal_error = self.storage_error + LOG_PROBABILITY_ERROR * self.vertex_count
        return self.upper + proposal_error + 2 * self.rounding_error

    @cached_property
    def byte_count(self) -> int:
        """The memory of the graph, the chunks and one running batch."""
        graph_bytes = self.model.graph.indptr.nbytes + self.model.graph.indices.nbytes
        chunk_bytes = sum(chunk.byte_count for chunk in self.chunks)
        return graph_bytes + chunk_bytes + BATCH_BYTES_PER_VERTEX * self.vertex_count

    @cached_property
    def batch_seconds(self) -> float:
        """The predicted time to draw or to weigh 512 sets, on one thread."""
        seconds = cost_model.PROPOSAL_CALL_SECONDS + cost_model.PROPOSAL_VERTEX_SECONDS * self.vertex_count
        return seconds + sum(chunk.term_seconds for chunk in self.chunks)

    @cached_property
    def dependency_ends(self) -> list[int]:
        """For each chunk, the index after the last chunk whose states it reads."""
        graph, starts = self.model.graph, np.array([chunk.conditionals.first_vertex for chunk in self.chunks])
        last_neighbors = [rows.max(initial=0) for rows in np.split(graph.indices, graph.indptr[starts[1:]])]
        max_offsets = [int(chunk.conditionals.variables.max(initial=0)) for chunk in self.chunks]
        last_vertices = np.maximum(last_neighbors, starts + max_offsets)
        return starts.searchsorted(last_vertices, "right").tolist()

    def draw_batch(
        self, generator: Array, token: CancellationToken, thread_count: int = 1
    ) -> tuple[Array, Array]:
        """Return 512 independent draws from q, as one word for each vertex, and their ln W.

        A chunk's states are a function of its own generator and of later states. So the strips can be drawn
        speculatively, before those states are final, if each chunk whose inputs have changed is drawn again.
        The result is that of one sequential visit, on any number of threads.
        """
        batch = Batch(self, allocate_zeroed_words(self.vertex_count), 1, token)
        seed_generators(generator, generators := allocate_zeroed_words(len(self.chunks), 4))
        is_speculative, clock = min(thread_count, len(self.strips)) > 1, itertools.count(1)
        start_times, change_times = [-1] * len(self.chunks), [0] * len(self.chunks)

        def draw_stale_chunks(indices: range) -> None:
            for index in reversed(indices):
                if start_times[index] < max(change_times[index + 1 : self.dependency_ends[index]], default=0):
                    first_vertex, _, constants, *_ = self.chunks[index].conditionals
                    states = batch.states[first_vertex : first_vertex + len(constants)]
                    previous = states.copy() if start_times[index] > 0 else None
                    start_times[index] = next(clock)
                    batch.visit_chunk(index, generators[index].copy())
                    if previous is None or not np.array_equal(states, previous):
                        change_times[index] = next(clock)

        for _ in range(SPECULATIVE_ROUND_COUNT * is_speculative):
            map_tasks(draw_stale_chunks, self.strips[::-1], thread_count)
        draw_stale_chunks(range(len(self.chunks)))
        return batch.states, batch.sum_log_weights()

    def compute_log_weights(self, states: Array, token: CancellationToken, thread_count: int = 1) -> Array:
        """Return ln W for each of the 512 independent sets in `states`."""
        # The bounding chain's states are every other row of a large array, which is not worth copying.
        row_step = states.strides[0] // WORD_BYTES
        rows = as_strided(states, (row_step * (len(states) - 1) + 1, 8), (WORD_BYTES, states.strides[1]))
        batch = Batch(self, rows, row_step, token)
        map_tasks(batch.visit_chunk, range(len(self.chunks)), thread_count)
        return batch.sum_log_weights()


class Batch:
    """512 sets, with vertex v in row `row_step` * v of `states`, and each chunk's factor of their weights."""

    def __init__(self, proposal: Proposal, states: Array, row_step: int, token: CancellationToken) -> None:
        self.proposal, self.states, self.row_step, self.token = proposal, states, row_step, token
        rows = allocate_zeroed_words(3, len(proposal.chunks), LANES // 8).reshape(3, -1, LANES)
        self.mantissas, self.log_set_weights = rows[:2].view(float)
        self.exponents = rows[2].view(np.int64)

    def visit_chunk(self, index: int, generator: Array | None = None) -> None:
        """Compute the factor of chunk `index`. With a `generator`, draw its states too."""
        (conditionals, is_narrow), model = self.proposal.chunks[index], self.proposal.model
        factors = self.mantissas[index], self.exponents[index], self.log_set_weights[index]
        factors[0][:], factors[1][:], factors[2][:] = 1, 0, 0
        log_odds, thresholds, offsets, random_bits, words = allocate_zeroed_words(5, LANES // 8)
        sums = log_odds.view(np.int32 if is_narrow else np.int64)
        lanes = kernels.LaneState(
            *factors, sums, thresholds.view(float), offsets.view(np.int64), random_bits, words
        )
        arrays = model.graph.indptr, model.graph.indices, model.log_weights, self.states, self.row_step
        generator, is_drawing = (words, False) if generator is None else (generator, True)
        kernels.visit_vertices(conditionals, *arrays, lanes, generator, is_drawing, self.token.cancel_flag)
        self.token.raise_if_cancelled()
        self.token.completed_work += len(conditionals.constants)

    def sum_log_weights(self) -> Array:
        totals = (self.log_set_weights - np.log(self.mantissas)).sum(axis=0)
        return np.asarray(totals - math.log(2) * self.exponents.sum(axis=0))


@dataclass(frozen=True, eq=False)
class RejectionSampler:
    """Accepts a draw from q with probability W/U.

    Vertex i of `proposal` is vertex `order[i]` of the samples.
    """

    proposal: Proposal
    order: Array
    seconds_per_sample: float
    is_picklable = True

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        samples, filled_count = allocate_zeroed_words(get_word_count(sample_count), len(self.order)), 0
        while filled_count < sample_count:
            states, log_weights = self.proposal.draw_batch(generator, token)
            log_ratios = log_weights - self.proposal.log_weight_bound
            lane_indices = select_accepted_lanes(log_ratios, generator)[: sample_count - filled_count]
            kernels.append_lanes(states, lane_indices, self.order, samples, filled_count)
            filled_count += len(lane_indices)
        return samples


def select_accepted_lanes(log_probabilities: Array, generator: Array) -> Array:
    """Return the indices of the lanes that independent Bernoulli draws accept.

    A probability m 2^-k, with m in (1/2, 1], is a product of factors that 53 random bits simulate exactly.
    So its rounding error is relative, however small it is.
    """
    exponents = np.floor(-log_probabilities / math.log(2))
    factors = np.exp(log_probabilities + exponents * math.log(2))
    is_accepted, bits = np.ones(LANES, bool), np.empty((LANES // 32, 4, 8), np.uint64)
    while True:
        seed_generators(generator, bits)  # this fills the array with uniform bits
        is_accepted &= bits.ravel() >> 11 < factors * 2.0**53
        if not exponents[is_accepted].any():
            return np.flatnonzero(is_accepted)
        factors, exponents = np.exp2(-exponents.clip(max=53)), (exponents - 53).clip(min=0)
