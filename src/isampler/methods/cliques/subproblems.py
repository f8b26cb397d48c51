"""The cliques of a sparse graph, split into one small problem for each vertex.

In a degeneracy order, each vertex has at most d later neighbors, where d is the degeneracy. Each nonempty
clique is its first vertex, the *root*, with a clique among the root's later neighbors. That is an independent
set in the complement of a graph of at most d vertices (Eppstein, Löffler and Strash).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.methods.bulk.kernels.enumeration import list_maximal_sets
from isampler.methods.bulk.kernels.pack import GraphPack
from isampler.methods.bulk.solvers import PackSolver
from isampler.methods.cliques.kernels import orient_edges, pack_neighborhoods, select_candidates
from isampler.methods.exact.kernels.branching import UNFINISHED
from isampler.methods.exact.semirings.base import to_integer, to_row
from isampler.runtime.cancellation import CancellationToken

SPLIT_COUNT = 16  # the problems that replace one that exceeds the work limit
MAX_TASK_COUNT = 128
ROOT_WORK = 32  # the overhead of one problem, in visits to a vertex
MAX_LISTING_WORK = 1 << 19


@dataclass(frozen=True, eq=False)
class Subproblems:
    """Roots with the bitsets of `GraphPack`. Bit 0 is the root, and bit i its i-th later neighbor."""

    roots: Array
    candidates: Array
    included: Array

    def __len__(self) -> int:
        return len(self.roots)

    def __getitem__(self, selection: Array | slice) -> Self:
        return type(self)(self.roots[selection], self.candidates[selection], self.included[selection])

    @classmethod
    def from_parts(cls, parts: list[Self]) -> Self:
        fields = zip(*((part.roots, part.candidates, part.included) for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))


class DegeneracySplit:
    """The subproblems of `graph`, in which `order` is a degeneracy order.

    Only the vertices of the mask `is_usable` can be in a clique. If `is_maximal`, a subproblem also has
    the root's earlier neighbors, since a clique that one of them extends is not maximal.
    """

    def __init__(self, graph: Graph, is_usable: Array | None = None, is_maximal: bool = False) -> None:
        self.graph, vertex_count = graph, graph.vertex_count
        self.is_usable = np.ones(vertex_count, np.int8) if is_usable is None else is_usable.view(np.int8)
        self.later_counts, self.neighbors = np.empty(vertex_count, np.int32), np.empty_like(graph.indices)
        buffers = np.zeros((4, vertex_count + 1), np.int32)
        orient_edges(graph.indptr, graph.indices, buffers, self.later_counts, self.neighbors)
        self.order, self.degeneracy = buffers[0, :-1].copy(), int(self.later_counts.max(initial=0))
        self.word_count = 1 << (self.degeneracy // 64).bit_length()  # few values: each is compiled
        self.row_counts = 1 + (graph.degrees if is_maximal else self.later_counts.astype(np.int64))
        self.max_leaf_work = 2 * int(self.row_counts.max(initial=0))  # for a problem that cannot be split

    def get_later_neighbors(self, vertex: int) -> Array:
        start = self.graph.indptr[vertex]
        return self.neighbors[start : start + self.later_counts[vertex]]

    def create_subproblems(self) -> Subproblems:
        """Return one for each usable vertex, in reverse order, which begins with the densest core."""
        roots = self.order[self.is_usable[self.order].view(bool)][::-1].copy()
        included = np.zeros((len(roots), self.word_count), np.int64)
        included[:, 0] = 1
        return Subproblems(roots, np.full_like(included, -1), included)

    def build_pack(self, problems: Subproblems) -> GraphPack:
        roots, spans = problems.roots, np.empty((len(problems), 2), np.int64)
        row_counts = new_row_counts = self.row_counts[roots]
        if (is_repeated := roots[1:] == roots[:-1]).any():
            new_row_counts = row_counts * np.append(True, ~is_repeated)
        spans[:, 1] = new_row_counts.cumsum()
        spans[:, 0], row_count = spans[:, 1] - row_counts, spans[-1, 1]
        rows, vertex_indices = np.full(row_count * self.word_count, -1), np.empty(row_count, np.int32)
        bitsets = problems.candidates.copy(), problems.included
        pack = GraphPack((0,) * self.word_count, rows, vertex_indices, spans, *bitsets)
        local_indices = np.zeros(self.graph.vertex_count, np.int32)
        pack_neighborhoods(self.graph.indptr, self.neighbors, self.later_counts, roots, local_indices, pack)
        select_candidates(self.later_counts, roots, self.is_usable, pack)
        return pack

    def partition_subproblems(self, problems: Subproblems, min_task_work: int) -> list[Subproblems]:
        """Return consecutive groups that take about equally long to pack, and at least `min_task_work`."""
        works = (self.row_counts[problems.roots] * self.later_counts[problems.roots] + ROOT_WORK).cumsum()
        task_work = max(min_task_work, works[-1] // MAX_TASK_COUNT)
        starts = dict.fromkeys(works.searchsorted(np.arange(0, works[-1], task_work), "right").tolist())
        return [problems[start:end] for start, end in zip(starts, [*starts, None][1:], strict=True)]

    def split_subproblems(self, problems: Subproblems) -> Subproblems:
        """Replace each by up to SPLIT_COUNT that partition its sets, by branching on vertices."""
        roots, branches = list[int](), list[tuple[int, int]]()
        for index, root in enumerate(problems.roots.tolist()):
            pack = self.build_pack(problems[index : index + 1])
            rows = list(map(to_integer, pack.rows.reshape(-1, self.word_count)[: self.degeneracy + 1]))
            branches += _branch_on_vertices(rows, to_integer(pack.candidates), to_integer(pack.included))
            roots += [root] * (len(branches) - len(roots))
        bitsets = np.array([[to_row(bits, self.word_count) for bits in branch] for branch in branches])
        return Subproblems(np.array(roots, np.int32), bitsets[:, 0].copy(), bitsets[:, 1].copy())

    def iter_maximal_cliques(self, problems: Subproblems, token: CancellationToken) -> Iterator[Array]:
        """Yield the maximal cliques of `problems` in blocks of bounded size. The split must be `is_maximal`.

        A block has the vertex indices of each clique, followed by -1.
        """
        max_work = MAX_LISTING_WORK + self.max_leaf_work
        solver = PackSolver(self.build_pack(problems), max_work, 0, token, is_summed=True)
        job, index = solver.create_enumeration_job(max_work + 64 * self.word_count), 0
        while index < len(problems):
            job.row[0] = 0
            index = list_maximal_sets(job, index)
            token.raise_if_cancelled()
            if job.row[0]:
                yield job.row[1 : job.row[0] + 1].copy()
        for index in np.flatnonzero(solver.works == UNFINISHED).tolist():
            yield from self.iter_maximal_cliques(self.split_subproblems(problems[index : index + 1]), token)


def _branch_on_vertices(rows: list[int], candidates: int, included: int) -> list[tuple[int, int]]:
    """Return (candidates, included) pairs. The one with the most candidates branches on a maximum degree."""
    branches = [(candidates, included)]
    while len(branches) < SPLIT_COUNT:
        index = max(range(len(branches)), key=lambda index: branches[index][0].bit_count())
        candidates, included = branches[index]
        if not candidates:
            break
        members = (vertex for vertex in range(candidates.bit_length()) if candidates >> vertex & 1)
        _, pivot = max(((rows[vertex] & candidates).bit_count(), vertex) for vertex in members)
        children = (candidates & ~rows[pivot], included | 1 << pivot), (candidates ^ 1 << pivot, included)
        branches[index : index + 1] = children
    return branches
