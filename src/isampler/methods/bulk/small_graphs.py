"""Exact counts for a list of graphs of at most 64 vertices, with a few kernel calls for the whole list."""

from collections.abc import Callable, Sequence

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph, get_encoded_text
from isampler.methods.bulk.kernels import loading
from isampler.methods.bulk.kernels.loading import MAX_VERTEX_COUNT, REJECTED
from isampler.methods.bulk.kernels.pack import GraphPack
from isampler.methods.bulk.solvers import MAX_CACHE_BYTES, PackSolver
from isampler.methods.exact.kernels.branching import UNFINISHED
from isampler.methods.exact.semirings.integers import Integers
from isampler.methods.exact.semirings.leading_terms import DEGREE, DIGITS
from isampler.runtime.cancellation import CancellationToken

WORK_LIMITS = (1 << 13, 1 << 17, 1 << 21)  # beyond the last, planning a better engine costs less


class SmallGraphSolver:
    """Each method returns a value for each graph. It is valid where `is_solved` remains True."""

    def __init__(
        self, graphs: Sequence[Graph], complement: bool, line_graph: bool, token: CancellationToken
    ) -> None:
        (rows, sizes), buffer = _load_graphs(graphs), np.empty((3, MAX_VERTEX_COUNT), np.int64)
        loading.transform_graphs(rows, sizes, complement, line_graph, buffer)
        self.vertex_counts, self.edge_counts, candidates = sizes
        self.is_solved, self.token = self.vertex_counts != REJECTED, token
        starts = np.arange(len(graphs)) * MAX_VERTEX_COUNT
        spans = np.column_stack((starts, starts + self.vertex_counts.clip(0)))
        bitsets = candidates.reshape(-1, 1), np.zeros((len(graphs), 1), np.int64)
        self.pack = GraphPack((0,), rows.ravel(), np.empty(0, np.int32), spans, *bitsets)

    def count_sets(self, fugacities: Sequence[int], maximal: bool) -> list[list[int]]:
        """Return Z at each fugacity. Several are evaluated from the polynomial."""
        if maximal or len(fugacities) > 1:
            counts = self._count_maximal_sets() if maximal else self._count_by_size()
            sizes = np.arange(counts.shape[1], dtype=object)
            return [(counts.astype(object) @ fugacity**sizes).tolist() for fugacity in fugacities]
        semiring = Integers.from_uniform_weight(fugacities[0])
        return [_to_integers(self._solve_pack(lambda solver: solver.count_weighted_sets(semiring))).tolist()]

    def compute_polynomials(self, maximal: bool) -> list[tuple[int, ...]]:
        counts = self._count_maximal_sets() if maximal else self._count_by_size()
        lengths = counts.shape[1] - (counts[:, ::-1] != 0).argmax(axis=1)
        rows = counts[:, : lengths.max()].tolist()
        return [tuple(row[:length]) for row, length in zip(rows, lengths.tolist(), strict=True)]

    def count_largest_sets(self, level_count: int) -> tuple[list[int], list[tuple[int, ...]]]:
        """Return the independence numbers, and the counts of up to `level_count` sizes from each down."""
        degrees, digits = self._compute_leading_terms(level_count)
        pairs = zip(digits.tolist(), max_sizes := degrees.tolist(), strict=True)
        return max_sizes, [tuple(row[: max_size + 1]) for row, max_size in pairs]

    def _compute_leading_terms(self, level_count: int | None) -> tuple[Array, Array]:
        limb_counts = []

        def solve(solver: PackSolver) -> Array:
            semiring, rows = solver.count_sets_by_size(level_count)
            limb_counts.append(int(semiring.constants[0]))
            return rows

        rows = self._solve_pack(solve)
        return rows[:, DEGREE], _to_integers(rows[:, DIGITS:].reshape(len(rows), -1, limb_counts[0]))

    def _count_by_size(self) -> Array:
        degrees, digits = self._compute_leading_terms(None)
        levels = degrees[:, None] - np.arange(digits.shape[1])
        return np.take_along_axis(digits, levels, axis=1)  # a negative level is beyond the degree, so gives 0

    def _count_maximal_sets(self) -> Array:
        return self._solve_pack(PackSolver.count_maximal_sets)

    def _solve_pack(self, solve: Callable[[PackSolver], Array]) -> Array:
        """Retry the unfinished graphs at each work limit. A graph's row is zero in every other call."""
        solver = PackSolver(self.pack, WORK_LIMITS[0], MAX_CACHE_BYTES, self.token)
        rows = solve(solver)
        for solver.max_work in WORK_LIMITS[1:]:
            if (solver.works == UNFINISHED).any():
                rows += solve(solver)
        self.is_solved &= solver.works != UNFINISHED
        return rows


def _load_graphs(graphs: Sequence[Graph]) -> tuple[Array, Array]:
    """Return the rows and the sizes for `transform_graphs`. Records of graph6 are decoded by a kernel."""
    rows, sizes = np.empty((len(graphs), MAX_VERTEX_COUNT), np.int64), np.empty((3, len(graphs)), np.int64)
    texts = list(map(get_encoded_text, graphs))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    if len(slots := np.flatnonzero(lengths)):
        text = np.frombuffer("".join(texts).encode(), np.uint8)
        loading.load_records(text, lengths[slots].cumsum(), slots, rows, sizes[0])
    if len(slots := np.flatnonzero(lengths == 0)):
        decoded = [graphs[slot] for slot in slots.tolist()]
        sizes[0, slots] = [graph.vertex_count for graph in decoded]
        arrays = [graph.indptr for graph in decoded], [graph.indices for graph in decoded]
        loading.load_arcs(np.concatenate(arrays[0]), np.concatenate(arrays[1]), slots, rows, sizes[0])
    return rows, sizes


def _to_integers(limbs: Array) -> Array:
    """Combine the limbs on the last axis, into Python integers if there are several."""
    limbs = limbs.view(np.uint64)
    if limbs.shape[-1] == 1:
        return limbs[..., 0]
    return limbs.astype(object) @ (1 << 64 * np.arange(limbs.shape[-1], dtype=object))
