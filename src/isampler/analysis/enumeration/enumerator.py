"""Choosing and running the search for each kind of set.

All sets and the maximal sets come from backtracking. The sets of one size come from a decision diagram. If
that is too large, a *cutset* of vertices is decided first, and each decision is tested with a search for a
maximum set (Lawler, 1972), so that no branch is a dead end. Branch and bound lists the sets of a
dense graph instead, and the cliques of a sparse one without building its complement.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from isampler.analysis.enumeration import kernels
from isampler.analysis.sampling.packing import get_column_count
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.graph import ComplementGraph, Graph, concatenate_ranges
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
lazy from isampler.analysis.diagram.construction import DecisionDiagram, build_diagram, build_ordered_diagram
lazy from isampler.analysis.maximum import MaximumSearch
lazy from isampler.methods.cliques.subproblems import DegeneracySplit
lazy from isampler.methods.exact.orders import order_by_minimum_degree
lazy from isampler.methods.maximum.branch_and_bound import MAX_VERTEX_COUNT, create_workspace, order_vertices

FIRST_BLOCK_ROW_COUNT, MAX_BLOCK_BYTES, MAX_BLOCK_ROW_COUNT = 64, 1 << 22, 1 << 15
MAX_INLINE_VERTEX_COUNT = 64  # the diagram of a larger graph is built on a thread, to allow Ctrl-C
MAX_BACKTRACKING_VERTEX_COUNT = 16  # up to which dead ends cost less than a diagram
MAX_DIAGRAM_BYTES, MAX_DENSE_DIAGRAM_BYTES = 1 << 29, 1 << 26
MIN_DENSITY = 0.08  # from which branch and bound replaces the cutset
MAX_CUTSET_DEGREE = 12  # minimum-degree elimination up to it leaves the cutset
CLIQUE_TASK_WORK = 1 << 17
ANY_SIZE = -1


class Subproblem(NamedTuple):
    """The sets of `graph`, whose vertex i is bit `bit_indices[i]` of a row, with the bits `included`."""

    graph: Graph
    bit_indices: Array
    included: Array


@dataclass(frozen=True, eq=False)
class Enumerator:
    """Yields blocks of packed rows of `bit_count` bits. Their order does not depend on the seed."""

    bit_count: int
    max_bytes: int
    context: ExecutionContext

    def iter_sets(self, problem: Subproblem, size: int | Literal["max"] | None) -> Iterator[Array]:
        """List the sets that have `size` vertices of the problem's graph, or all of them."""
        graph, vertex_count = problem.graph, problem.graph.vertex_count
        if isinstance(size, int) and not 0 <= size <= vertex_count:
            return
        is_small = isinstance(size, int) and (size <= 2 or vertex_count <= MAX_BACKTRACKING_VERTEX_COUNT)
        is_dense = vertex_count <= MAX_VERTEX_COUNT and 2 * graph.edges >= MIN_DENSITY * vertex_count**2
        max_bytes = min(self.max_bytes, MAX_DENSE_DIAGRAM_BYTES if is_dense else MAX_DIAGRAM_BYTES)
        if _get_sparse_original(graph):
            yield from self._search_bitsets(problem, size)
        elif size is None or is_small:
            yield from self._search_subsets(problem, size if isinstance(size, int) else ANY_SIZE)
        elif diagram := self._run_job(graph, partial(build_diagram, graph, max_bytes)):
            size = diagram.independence_number if size == "max" else size
            yield from self._traverse_diagram(problem, diagram, size)
        elif is_dense:
            yield from self._search_bitsets(problem, size)
        elif size != "max" and 2 * size <= (1 / (graph.degrees + 1)).sum():  # half the Caro-Wei bound
            yield from self._search_subsets(problem, size)
        else:
            yield from self._iter_cutset_assignments(problem, None if size == "max" else size)

    def iter_maximal_sets(
        self, problem: Subproblem, is_usable: Array, size: int | Literal["max"] | None
    ) -> Iterator[Array]:
        """List the maximal sets within the mask `is_usable`. The others need an adjacent member too."""
        if size == "max" and is_usable.all():
            yield from self.iter_sets(problem, size)
        elif size == "max":
            largest = self._find_large_set(problem.graph.induced_subgraph(np.flatnonzero(is_usable)))
            for candidate_size in range(len(largest), -1, -1):
                blocks = self.iter_maximal_sets(problem, is_usable, candidate_size)
                if (first := next(blocks, None)) is not None:
                    yield first
                    yield from blocks
                    return
        elif size is not None and size < 0:
            return
        elif original := _get_sparse_original(problem.graph):
            yield from self._iter_maximal_cliques(problem, DegeneracySplit(original, is_usable, True), size)
        else:
            yield from self._search_subsets(problem, ANY_SIZE if size is None else size, is_usable)

    def _search_subsets(
        self, problem: Subproblem, size: int, is_usable: Array | None = None
    ) -> Iterator[Array]:
        """With `is_usable`, list only maximal sets."""
        graph, cursor = problem.graph, self._create_cursor(problem.bit_indices, problem.included)
        excluded = np.empty(0, np.int64) if is_usable is None else np.flatnonzero(~is_usable)
        cursor.vertices[: len(excluded)], cursor.states[excluded] = excluded, kernels.EXCLUDED
        cursor.counters[kernels.AVAILABLE_COUNT] = graph.vertex_count - len(excluded)
        cursor.counters[kernels.EXCLUDED_COUNT] = len(excluded)
        search = partial(kernels.search_sets, graph.indptr, graph.indices, size, is_usable is not None)
        return self._iter_blocks(search, cursor)

    def _traverse_diagram(self, problem: Subproblem, diagram: DecisionDiagram, size: int) -> Iterator[Array]:
        cursor = self._create_cursor(problem.bit_indices[diagram.vertex_indices], problem.included)
        cursor.counters[kernels.SLACK] = slack = diagram.independence_number - size
        cursor.counters[kernels.DEPTH] = 0 if slack >= 0 else -1
        return self._iter_blocks(partial(kernels.traverse_diagram, diagram.arrays, size), cursor)

    def _iter_cutset_assignments(self, problem: Subproblem, size: int | None) -> Iterator[Array]:
        """List the sets of `size`, or the maximum sets, grouped by their intersection with the cutset."""
        graph = problem.graph
        order, cutset = self._run_job(graph, partial(order_by_minimum_degree, graph, MAX_CUTSET_DEGREE))
        witness, cutset = self._find_large_set(graph, size), cutset[::-1]
        size = len(witness) if size is None else size
        # A frame has a feasible assignment, and the positions at which a later one can first differ from it.
        stack: list[tuple[Array, Iterator[int]]] = []
        members, first_position = witness if len(witness) >= size else None, 0
        while members is not None:
            assignment = np.isin(cutset, members[:size])
            stack.append((assignment, reversed(range(first_position, len(cutset)))))
            selected = cutset[assignment]
            free_order = order[_get_available_mask(graph, selected)[order]]
            diagram = self._run_job(graph, partial(build_ordered_diagram, graph, free_order, self.max_bytes))
            if not diagram:
                raise UnprovenError("listing the sets of one `size` needs a larger `max_memory`")
            included = np.append(problem.included, problem.bit_indices[selected])
            yield from self._traverse_diagram(
                problem._replace(included=included), diagram, size - len(selected)
            )
            members = None
            while stack and members is None:
                if (position := next(stack[-1][1], None)) is None:
                    stack.pop()
                else:
                    prefix, first_position = stack[-1][0][: position + 1].copy(), position + 1
                    prefix[position] ^= True
                    members = self._extend_assignment(graph, cutset[: position + 1], prefix, size)

    def _extend_assignment(self, graph: Graph, decided: Array, is_member: Array, size: int) -> Array | None:
        """Return a set of at least `size` vertices that begins with the members of `decided`, or None."""
        members = decided[is_member]
        is_available = _get_available_mask(graph, members)
        if len(members) > size or not is_available[members].all():
            return None
        is_available[decided] = False
        available, missing_count = np.flatnonzero(is_available), size - len(members)
        extension = self._find_large_set(graph.induced_subgraph(available), missing_count)
        return np.append(members, available[extension]) if len(extension) >= missing_count else None

    def _find_large_set(self, graph: Graph, target_size: int | None = None) -> Array:
        """Return a maximum set or, with `target_size`, a set that reaches it if any does."""
        context = self.context.copy_with_reset_streams()
        context.seed, weights = 0, np.ones(graph.vertex_count, np.int64)  # the seed fixes the order
        search = MaximumSearch(graph, weights, self.max_bytes, context, target_size)
        search.solve()
        return np.flatnonzero(search.get_incumbent().is_member)

    def _search_bitsets(self, problem: Subproblem, size: int | Literal["max"] | None) -> Iterator[Array]:
        size = len(self._find_large_set(problem.graph)) if size == "max" else size
        if not size:
            yield self._create_row(problem.included)[None].view(np.uint64)
        if size != 0:
            weights = np.ones(problem.graph.vertex_count, np.int64)
            graph, order = self._run_job(problem.graph, lambda _: order_vertices(problem.graph, weights))
            workspace = create_workspace(graph, best_weight=(size or 1) - 1)
            search = partial(kernels.search_bitsets, graph, workspace, size or ANY_SIZE)
            cursor = self._create_cursor(problem.bit_indices[order], problem.included)
            yield from self._iter_blocks(search, cursor)

    def _iter_maximal_cliques(
        self, problem: Subproblem, split: DegeneracySplit, size: int | None
    ) -> Iterator[Array]:
        roots, row = split.create_subproblems(), self._create_row(problem.included)
        for task in split.partition_subproblems(roots, CLIQUE_TASK_WORK) if len(roots) else ():
            for block in split.iter_maximal_cliques(task, CancellationToken()):
                self.context.check_deadline()
                sizes = np.diff(np.flatnonzero(block < 0), prepend=-1) - 1
                bits = problem.bit_indices[block[block >= 0]]
                if size is not None:
                    bits, sizes = bits[(sizes == size).repeat(sizes)], sizes[sizes == size]
                offsets, row_count = np.append(0, sizes.cumsum()), self._get_max_row_count()
                for start in range(0, len(sizes), row_count):
                    chunk_sizes = sizes[start : start + row_count]
                    chunk = bits[offsets[start] :][: chunk_sizes.sum()]
                    rows = np.tile(row, (len(chunk_sizes), 1))
                    row_starts = len(row) * np.arange(len(rows)).repeat(chunk_sizes)
                    np.add.at(rows.ravel(), row_starts + (chunk >> 6), 1 << (chunk & 63))
                    yield rows.view(np.uint64)

    def _iter_blocks(
        self, search: Callable[[kernels.Cursor, Array], int], cursor: kernels.Cursor
    ) -> Iterator[Array]:
        """The blocks grow, so that the first sets arrive at once."""
        row_count = FIRST_BLOCK_ROW_COUNT
        while cursor.counters[kernels.DEPTH] >= 0:
            self.context.check_deadline()
            rows = np.empty((min(row_count, self._get_max_row_count()), len(cursor.row)), np.int64)
            if written_count := search(cursor, rows):
                row_count = 8 * len(rows)
                yield rows[:written_count].view(np.uint64)

    def _get_max_row_count(self) -> int:
        return max(min(MAX_BLOCK_BYTES // (self.bit_count // 8 + 8), MAX_BLOCK_ROW_COUNT), 1)

    def _create_row(self, bits: Array) -> Array:
        row = np.zeros(get_column_count(self.bit_count), np.int64)
        np.add.at(row, bits >> 6, 1 << (bits & 63))
        return row

    def _create_cursor(self, bit_indices: Array, included: Array) -> kernels.Cursor:
        length, counters = len(bit_indices) + 1, np.zeros(kernels.COUNTER_COUNT, np.int64)
        stack, vertices, states = np.empty((length, 3), np.int64), *np.zeros((2, length), np.int64)
        return kernels.Cursor(bit_indices, self._create_row(included), stack, vertices, states, counters)

    def _run_job[Value](self, graph: Graph, job: Callable[[CancellationToken], Value]) -> Value:
        is_inline = graph.vertex_count <= MAX_INLINE_VERTEX_COUNT
        return job(CancellationToken()) if is_inline else self.context.run_job(job)


def _get_sparse_original(graph: Graph) -> Graph | None:
    """Return the graph whose implicit complement `graph` is, if it has fewer edges."""
    if isinstance(graph, ComplementGraph) and graph.original_graph.edges < graph.edges:
        return graph.original_graph
    return None


def _get_available_mask(graph: Graph, members: Array) -> Array:
    """Return the mask of the vertices that have no neighbor in `members`."""
    is_available = np.ones(graph.vertex_count, bool)
    is_available[graph.indices[concatenate_ranges(graph.indptr[members], graph.degrees[members])]] = False
    return is_available
