"""The arrays in which the kernel eliminates one strip of vertices."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.methods.truncated.kernels import elimination as kernels
from isampler.methods.truncated.kernels import term_truncation
from isampler.methods.truncated.kernels.subset_tables import MAX_TABLE_BITS, SubsetIndex
from isampler.methods.truncated.proposal import Chunk
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken

UNIT = 2.0**-term_truncation.FRACTION_BITS
MAX_INSERTED_TERMS_PER_ENTRY = 24  # beyond this, a step shortens its neighbor indicator
MIN_INFLUENCE_IN_THRESHOLDS = 2
# Both by `is_majorizing`. Without a noise floor, truncation errors generate terms that amplify them.
THRESHOLD_FACTOR_PER_DEGREE, NOISE_FRACTION = {True: 1.5, False: 1.0}, {True: 0.07, False: 0.005}
RESOLUTION_IN_THRESHOLDS = 0.25  # the largest spacing of a compressed proposal's coefficients
BYTES_PER_VERTEX, BYTES_PER_ENTRY, BYTES_PER_PENDING_TERM = 73, 8 * (MAX_TABLE_BITS + 10), 64


class TruncationLevel(NamedTuple):
    """The accuracy of a pass. The bounds are valid at every level."""

    threshold: float  # τ: a term of degree 1 is dropped unless its coefficient's magnitude is larger
    max_entry_count: int  # of a table
    is_majorizing: bool  # whether to minimize the weight bound U instead of the variance of ln W
    max_indicator_term_count: int = 1024


class PendingTerms(NamedTuple):
    """A copy of the buckets: each term's bucket, its row, and the variables that the rows refer to."""

    vertex_indices: Array
    terms: Array
    variables: Array

    def subtract_terms(self, other: PendingTerms, vertex_count: int) -> Array:
        """Return the coefficients of this polynomial minus `other`, or raise `OverflowError`."""
        vertex_indices, terms, variables = map(np.concatenate, zip(self, other, strict=True))
        terms[len(self.terms) :, kernels.COEFFICIENT] *= -1
        terms[len(self.terms) :, kernels.VARIABLE_START] += len(self.variables)
        if np.abs(terms[:, kernels.COEFFICIENT]).sum(dtype=float) > kernels.OVERFLOW:
            raise OverflowError("the pending terms exceed the fixed-point range")
        order = np.argsort(vertex_indices, kind="stable")
        vertex_indices, terms = vertex_indices[order], terms[order]
        kernels.normalize_masks(vertex_indices, terms, variables, np.zeros(vertex_count, np.int64))
        terms = terms[np.lexsort((terms[:, kernels.MASK], vertex_indices))]
        is_first = np.diff(vertex_indices, prepend=-1) | np.diff(terms[:, kernels.MASK], prepend=0)
        return np.add.reduceat(terms[:, kernels.COEFFICIENT], np.flatnonzero(is_first))


@cache
def build_softplus_table() -> Array:
    """Return the Taylor coefficients of ln(1 + e^-a) on each interval, in fixed point. The last row is 0."""
    midpoints = (np.arange(term_truncation.INTERVAL_COUNT) + 0.5) / 2**term_truncation.INTERVAL_BITS
    sigmoid = 1 / (1 + np.exp(midpoints))
    curvature = sigmoid * (1 - sigmoid)
    cubic = curvature * (2 * sigmoid - 1) * UNIT**2 / 6
    columns = np.log1p(np.exp(-midpoints)) / UNIT, -sigmoid, curvature * UNIT / 2, cubic
    return np.vstack((np.column_stack(columns), np.zeros(4)))


class EliminationWorkspace:
    """The arrays that eliminate the vertices of `strip`. Their index i is vertex `start` + i of the graph."""

    def __init__(
        self, graph: Graph, log_weights: Array, level: TruncationLevel, is_compressed: bool, strip: range
    ) -> None:
        self.start, self.eliminated_count, threshold = strip.start, 0, level.threshold / UNIT
        indptr, indices = graph.indptr[strip.start :], graph.indices
        end = int(indices[indptr[0] : indptr[len(strip)]].max(initial=strip.stop - 1)) + 1  # of its neighbors
        vertex_count = end - strip.start
        if strip.start:  # earlier neighbors become negative, and the kernel ignores them
            indices = indices[indptr[0] : indptr[vertex_count]] - np.int32(strip.start)
            indptr = indptr[: vertex_count + 1] - indptr[0]
        entry_count = min(level.max_entry_count, 1 << MAX_TABLE_BITS)
        padded_count = entry_count + term_truncation.BLOCK_ENTRY_COUNT
        shift = int(math.log2(max(RESOLUTION_IN_THRESHOLDS * threshold * is_compressed, 1)))
        constants, variable_starts, term_starts, heads, influences = np.zeros((5, vertex_count + 1), np.int64)
        variables, masks, coefficients = np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64)
        arrays = constants, variable_starts, variables, term_starts, masks, coefficients
        self.output = kernels.Output(indptr, indices, shift, log_weights[strip.start :], *arrays)
        counters = np.zeros(kernels.COUNTER_COUNT, np.int64)
        indicator = np.zeros((level.max_indicator_term_count, 3), np.int64)
        counters[kernels.ALLOCATED_TERMS], indicator[0, 2] = 1, kernels.NO_VERTEX
        self.buckets = kernels.Buckets(heads, np.zeros((1, 4), np.int64), counters)
        limits = entry_count, MAX_INSERTED_TERMS_PER_ENTRY * max(entry_count, 256)
        floors = int(MIN_INFLUENCE_IN_THRESHOLDS * threshold), NOISE_FRACTION[level.is_majorizing]
        bits, candidates = np.zeros(graph.vertex_count, np.int8), np.empty(vertex_count + 1, np.int32)
        self.step = kernels.Step(*limits, *floors, influences, bits, candidates, indicator)
        masks, pair_counts = np.zeros(2 * padded_count, np.int64), np.zeros(2 * MAX_TABLE_BITS + 2, np.int64)
        pairs = np.empty((MAX_TABLE_BITS + 1, entry_count + 1), np.int64)
        self.subsets = SubsetIndex(masks, np.empty(entry_count, np.int64), pairs, pair_counts)
        factors = THRESHOLD_FACTOR_PER_DEGREE[level.is_majorizing] ** np.arange(-1, MAX_TABLE_BITS)
        rule = build_softplus_table(), (threshold * factors).astype(np.int64), int(level.is_majorizing)
        self.truncation = term_truncation.Truncation(*rule, *np.empty((5, padded_count), np.int64))

    @property
    def next_vertex(self) -> int:
        return self.start + self.eliminated_count

    def eliminate_vertices(self, max_count: int, token: CancellationToken) -> Array:
        """Eliminate up to `max_count` vertices, and return their records."""
        records = np.empty((max_count, 4), np.int64)
        arrays = self.output, self.buckets, self.step, self.subsets, self.truncation
        vertex_count = kernels.eliminate_vertices(*arrays, self.eliminated_count, records, token.cancel_flag)
        token.raise_if_cancelled()
        self.eliminated_count += vertex_count
        token.completed_work += vertex_count
        if records[:vertex_count].min() <= -kernels.OVERFLOW:
            raise OverflowError("a bucket exceeds the fixed-point range")
        return records[:vertex_count]

    def predict_seconds(self) -> float:
        """Return the predicted time of the operations so far."""
        entry_count, scanned_count, inserted_count = self.buckets.counters[kernels.TABLE_ENTRIES :].tolist()
        seconds = cost_model.PASS_CALL_SECONDS + cost_model.PASS_VERTEX_SECONDS * self.eliminated_count
        seconds += cost_model.PASS_ENTRY_SECONDS * entry_count + cost_model.PASS_SCAN_SECONDS * scanned_count
        return float(seconds + cost_model.PASS_TERM_SECONDS * inserted_count)

    def reserve_capacity(self) -> int:
        """Grow the arrays so that at least one vertex can be eliminated. Return their size in bytes."""
        *_, variable_starts, variables, term_starts, masks, coefficients = self.output
        entry_count, pending_count = self.step.max_entry_count, self.buckets.counters[kernels.ALLOCATED_TERMS]
        vertex, step_length = self.eliminated_count, entry_count + kernels.MASK_BIT_COUNT
        for array, starts in (variables, variable_starts), (masks, term_starts), (coefficients, term_starts):
            if starts[vertex] + step_length > len(array):  # in place: no view of these arrays exists
                array.resize(int(starts[vertex] * 5 // 4 + 8 * step_length), refcheck=False)
        if (required_count := pending_count + self.step.max_inserted_count) > len(self.buckets.terms):
            pending = np.empty((2 * required_count, 4), np.int64)  # most of its pages are never touched
            pending[:pending_count] = self.buckets.terms[:pending_count]
            self.buckets = self.buckets._replace(terms=pending)
        output_bytes = BYTES_PER_VERTEX * vertex + variables.nbytes + masks.nbytes + coefficients.nbytes
        return int(output_bytes + BYTES_PER_ENTRY * entry_count + BYTES_PER_PENDING_TERM * pending_count)

    def flush_chunk(self, first_vertex: int) -> Chunk:
        """Copy the log-odds of the eliminated vertices from `first_vertex` on, and reuse their space."""
        start, end = first_vertex - self.start, self.eliminated_count
        _, _, shift, _, constants, variable_starts, variables, term_starts, masks, coefficients = self.output
        offsets = variables[variable_starts[start] : variable_starts[end]] - np.int32(start)
        variable_rows = variable_starts[start : end + 1] - variable_starts[start], offsets
        term_rows = term_starts[start : end + 1], masks[: term_starts[end]], coefficients[: term_starts[end]]
        chunk = Chunk.from_arrays(first_vertex, shift, constants[start:end], *variable_rows, *term_rows)
        term_starts[end] = 0
        return chunk

    def copy_terms(self) -> PendingTerms:
        """Return the terms in the buckets of the remaining vertices."""
        heads, terms, _ = self.buckets
        vertices = self.eliminated_count + np.flatnonzero(heads[self.eliminated_count :])
        visited = [(vertices, indices := heads[vertices])]
        while (next_indices := terms[indices, kernels.NEXT]).any():
            vertices, indices = vertices[next_indices > 0], next_indices[next_indices > 0]
            visited.append((vertices, indices))
        vertices, indices = map(np.concatenate, zip(*visited, strict=True))
        terms = terms[indices]
        starts, inverse = np.unique(terms[:, kernels.VARIABLE_START], return_inverse=True)
        terms[:, kernels.VARIABLE_START] = kernels.MASK_BIT_COUNT * inverse
        variables = self.output.variables[starts[:, None] + np.arange(kernels.MASK_BIT_COUNT)]
        return PendingTerms(self.start + vertices, terms, self.start + variables.ravel())
