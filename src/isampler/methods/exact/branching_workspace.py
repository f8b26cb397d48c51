"""One thread's memory for branching: the graph, the weights, the stack and the cache."""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.methods.exact.kernels import branching
from isampler.methods.exact.kernels.ancestral_sampling import LANE_GROUP, SampleBuffer
from isampler.methods.exact.kernels.circuit import UNLIMITED
from isampler.methods.exact.semirings.base import Semiring, to_integer, to_row
from isampler.methods.exact.semirings.extended_float import sample_by_branching
from isampler.runtime.cancellation import CancellationToken
lazy from isampler.methods.exact.semirings import recorded_floats

MAX_MATRIX_BUCKETS = 1 << 13  # of the cache whose keys are adjacency matrices
GREEDY_CHOICE_COUNT = 3  # a clique's first vertices, which determine its size, are chosen by degree

type Gradient = tuple[Array, Array, int]  # Z, the marginals, and the number of recorded operations


class BitGraph:
    """A graph as adjacency bitsets, with guards from the vertex `first_guard` on.

    With an `order`, bit i is the vertex `order[i]`, and the pivot is always a component's last vertex.
    """

    def __init__(self, graph: Graph, first_guard: int, order: Array | None = None) -> None:
        self.vertex_count, self.first_guard = graph.vertex_count, first_guard
        self.order = np.arange(self.vertex_count) if order is None else order
        self.word_count = max(2, 1 << ((self.vertex_count - 1) // 64).bit_length())  # each value is compiled
        self.rows, bit_indices = np.zeros(self.vertex_count * self.word_count, np.int64), self.order.argsort()
        branching.load_adjacency(graph.indptr, graph.indices, bit_indices, self.rows, self.word_count)
        self.all_vertices, self.is_ordered = (1 << self.vertex_count) - 1, order is not None

    @cached_property
    def neighbors(self) -> list[int]:
        return [to_integer(row) for row in self.rows.reshape(-1, self.word_count)]

    @cached_property
    def cliques(self) -> list[list[int]]:
        """A greedy partition of the vertices, other than guards, into cliques."""
        neighbors, remaining, cliques = self.neighbors, (1 << self.first_guard) - 1, []
        while remaining:
            candidates, clique = remaining, list[int]()
            while candidates:
                choices = list_members(candidates, 32 if 0 < len(clique) < GREEDY_CHOICE_COUNT else 1)
                vertex = max(choices, key=lambda choice: (candidates & neighbors[choice]).bit_count())
                remaining, candidates = remaining ^ 1 << vertex, candidates & neighbors[vertex]
                clique.append(vertex)
            cliques.append(clique)
        return cliques

    def adapt_semiring(self, semiring: Semiring[object]) -> Semiring[object]:
        """Return `semiring` in this numbering of the vertices, with rows of one sufficient width."""
        return semiring.select_vertices(self.order).widen_rows(self.first_guard, lambda: self.cliques)


def list_members(bitset: int, max_count: int = -1) -> list[int]:
    """Return the members of `bitset` in descending order, or only the first `max_count` of them."""
    members: list[int] = []
    while bitset and len(members) != max_count:
        members.append(bitset.bit_length() - 1)
        bitset ^= 1 << members[-1]
    return members


class BranchingWorkspace:
    """`semiring` comes from `graph.adapt_semiring`, and `bucket_count` is a power of two."""

    def __init__(self, graph: BitGraph, semiring: Semiring[object], bucket_count: int) -> None:
        self.graph, self.semiring, rows, width = graph, semiring, semiring.weights, semiring.one.size
        rows = np.pad(rows, ((0, 0), (0, width - rows.shape[1]))) if rows.shape[1] < width else rows
        vertex_count, word_count, entry_size = graph.vertex_count, graph.word_count, graph.word_count + width
        is_uniform = len(rows) == 1 and not semiring.has_rounding and graph.first_guard == vertex_count
        matrix_bucket_count = min(bucket_count, MAX_MATRIX_BUCKETS) if is_uniform else 0
        sizes = graph.rows.size, width, rows.size, entry_size, branching.MAX_MATRIX_VERTICES + 1
        one, weights, scratch, members, frames = accumulate(sizes)
        self._sampling_start = frames + (vertex_count + 2) * (3 * word_count + 2 * width)
        matrix_cache = self._sampling_start + width + (vertex_count + 3) * word_count
        cache = matrix_cache + 2 * matrix_bucket_count * entry_size
        rules = (0,) * word_count, width, is_uniform, graph.is_ordered, vertex_count, graph.first_guard
        starts = one, weights, width * (len(rows) > 1), scratch, members, frames, matrix_cache
        self.layout = branching.Layout(*rules, *starts, matrix_bucket_count - 1, cache, bucket_count - 1)
        self.words = words = np.zeros(cache + 2 * bucket_count * entry_size, np.int64)
        words[:one], words[one:weights], words[weights:scratch] = graph.rows, semiring.one, rows.ravel()
        self._decisions = np.empty(vertex_count + 1, branching.DECISION)

    def count_subset(
        self, members: int, token: CancellationToken, max_work: int = UNLIMITED
    ) -> tuple[Array | None, int]:
        """Return Z of the bitset `members`, or None if it needs more than `max_work`; and the work done."""
        frame = branching.get_frame(self.layout, 0)
        work = self.semiring.run_branching(self._create_stack(frame.remaining, members, token), max_work)
        token.raise_if_cancelled()
        return (None, max_work) if work < 0 else (self.words[frame.product : frame.total].copy(), work)

    def draw_vertices(self, members: int, buffer: SampleBuffer, token: CancellationToken) -> None:
        """Decide the vertices of the bitset `members` in the samples of `buffer`."""
        graph, start = self.graph, self._sampling_start
        stack = self._create_stack(start + self.layout.width + graph.word_count, members, token)
        groups = np.empty(graph.vertex_count + 1, LANE_GROUP)
        sample_by_branching(stack, start, groups, buffer._replace(vertex_indices=graph.order))
        token.raise_if_cancelled()

    def differentiate_subset(self, members: int, token: CancellationToken, max_work: int) -> Gradient | None:
        """Count `members` in `RecordedFloats` and run the backward pass, or return None after `max_work`."""
        size = recorded_floats.RECORD_SIZE
        first = size * (self.graph.vertex_count + 1)
        if len(tape := self.semiring.constants) < first:
            tape = np.empty(first + int(max_work * recorded_floats.WORDS_PER_WORK) + size, np.int64)
            self.semiring = replace(self.semiring, constants=tape)
        tape[:first] = self.words[self.layout.cache :] = 0  # cached values refer to the previous records
        tape[0] = first
        if (row := self.count_subset(members, token, max_work)[0]) is None:
            return None
        recorded_floats.propagate_adjoints(tape, first, int(row[recorded_floats.RECORD]))
        marginals = tape[size + recorded_floats.ADJOINT : first : size].view(np.float64).copy()
        return row, marginals, int(tape[0] - first) // size

    def _create_stack(self, start: int, members: int, token: CancellationToken) -> branching.Stack:
        """Return a kernel's input, with the bitset `members` written at `start`."""
        self.words[start : start + self.graph.word_count] = to_row(members, self.graph.word_count)
        constants = self.semiring.constants
        return branching.Stack(self.words, self.layout, self._decisions, constants, token.cancel_flag)
