"""A circuit with its predicted time and memory, and `fill_tables`, which runs one pass over it."""

import mmap
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import concatenate_ranges
from isampler.methods.exact import circuits
from isampler.methods.exact.circuits import JoinRange, Recording, iter_recordings
from isampler.methods.exact.engine import STAGE
from isampler.methods.exact.kernels.circuit import Circuit, CircuitLimits
from isampler.methods.exact.kernels.tape import (
    BACKWARD,
    BACKWARD_TASKS,
    FORWARD,
    TABLE,
    Arena,
    Roles,
    TapeJob,
)
from isampler.methods.exact.query import Workload
from isampler.methods.exact.semirings.base import Semiring
from isampler.methods.exact.semirings.integers import Integers
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

LIMB_ESTIMATE_FACTOR = 1.2  # the margin on the estimated lengths of integers
ARENA_GROWTH_FACTOR = 4  # a further margin where the memory allows it, since untouched pages cost nothing
MAX_ENTRIES = 1 << 31  # of one table, so that the ranks on a tape fit 32 bits
# glibc would retain freed blocks of these sizes for each thread, which together exceed the memory limit.
MMAP_WORD_COUNTS = range(1 << 18, 1 << 22)
MIN_TASK_SECONDS, MAX_JOIN_TASKS = 0.002, 64  # a join is split into tasks by its entries
MIN_DIAGRAM_RATIO = 8  # each task rebuilds the join's diagram, and takes at least this multiple of that time


class Contraction:
    """The tables of the subgraph on the vertices `order`, which are eliminated in that order."""

    def __init__(self, workload: Workload, order: Array, circuit: Circuit) -> None:
        self.workload, self.order, self.circuit = workload, order, circuit
        self.joins = joins = circuit.joins
        widths: Array | float = workload.width
        term_seconds: Array | float = workload.term_seconds
        if workload.vertex_bits is not None:
            widths = _estimate_limb_counts(circuit, workload.vertex_bits[order], workload.weight_bits)
            nonzero_counts = np.where(joins["left"] < 0, 1, widths)  # a weight has one nonzero limb
            limb_products = widths[joins["left"]] * nonzero_counts[joins["right"]]
            term_seconds = cost_model.INTEGER_TERM_SECONDS + cost_model.LIMB_PRODUCT_SECONDS * limb_products
        self.join_seconds = _predict_join_seconds(joins, widths, term_seconds)
        self.pass_seconds = cost_model.EXACT_PASS_SECONDS + float(self.join_seconds.sum())
        self.build_seconds = cost_model.CIRCUIT_SECONDS + cost_model.CIRCUIT_VERTEX_SECONDS * len(order)
        self.build_seconds += cost_model.DIAGRAM_NODE_SECONDS * float(joins["node_count"].sum())
        self.node_count = int(joins["node_count"].max()) + 1
        self.term_count = float(joins["term_count"].sum(dtype=float))
        self.word_count = int(self._count_words(widths) * (1 if workload.width else LIMB_ESTIMATE_FACTOR))
        self.scratch_bytes = circuits.count_scratch_bytes(joins)
        self.fixed_bytes = self.scratch_bytes + sum(array.nbytes for array in circuit) + 24 * len(joins)
        self._is_indexable = bool(joins["entry_count"].max() < MAX_ENTRIES)
        self.peak_bytes = max(8 * self.word_count + self.fixed_bytes, 0 if self._is_indexable else 1 << 50)

    @property
    def rounding_count(self) -> float:
        """The maximum for any term of Z: two for each product that is added to one entry."""
        return 2 * float(np.minimum(2.0 ** self.joins["summed_count"], self.joins["term_count"]).sum())

    @property
    def seconds_per_sample(self) -> float:
        """A sample traverses the bag of each join that sums, and about half of the terms of one entry."""
        joins = self.joins[self.joins["summed_count"] > 0]
        steps = joins["bag_size"] + joins["summed_count"] * (joins["term_count"] / joins["entry_count"]) / 2
        return cost_model.SAMPLE_BAG_VERTEX_SECONDS * float(steps.sum())

    @property
    def task_counts(self) -> Array:
        """The tasks of each join, a power of two that does not depend on the number of threads."""
        diagram_seconds = cost_model.DIAGRAM_NODE_SECONDS * self.joins["node_count"]
        counts = 2 * self.join_seconds / np.maximum(MIN_TASK_SECONDS, MIN_DIAGRAM_RATIO * diagram_seconds)
        counts = np.where(counts < 8, np.minimum(counts, 2), counts / 2)  # only two tasks may be half as long
        return 2 ** np.log2(np.minimum(counts, self.joins["entry_count"]).clip(1, MAX_JOIN_TASKS)).astype(int)

    def sort_order_by_cost(self) -> Array:
        """Return an order with the same elimination tree, sorted by the time of each vertex's subtree."""
        joins, totals = self.joins, np.append(0, np.cumsum(self.join_seconds))
        summed = self.circuit.bags[concatenate_ranges(joins["bag_start"], joins["summed_count"])]
        seconds = np.empty(len(self.order))
        seconds[summed] = np.repeat(totals[1:] - totals[joins["subtree_start"]], joins["summed_count"])
        return self.order[np.argsort(seconds, kind="stable")]

    def fill_tables(
        self,
        semiring: Semiring[object],
        max_bytes: int,
        workers: ExecutionContext | CancellationToken,
        recordings: list[Recording] | None = None,
        free_arenas: list[Array] | None = None,
    ) -> Arena | None:
        """Run one forward pass. Return the tables, or None if they need more than `max_bytes`.

        The threads of a context share the large joins, and a token runs all on the calling thread. Stored
        `recordings` are replayed, and one of `free_arenas` is removed, and reused if it is long enough.
        """
        semiring, copy_count = semiring.select_vertices(self.order), self.workload.copy_count
        words = arena = None
        with suppress(IndexError):  # another thread may have removed the last one
            words = free_arenas.pop() if free_arenas else None
        for word_count in self._iter_arena_sizes(semiring, (max_bytes - self.fixed_bytes) // 8):
            if words is None or len(words) < word_count:
                words = arena = None  # frees the old words before the allocation
                words = _allocate_aligned_words(word_count, is_zeroed=copy_count == 2)
            tables = np.empty(len(self.joins), TABLE)
            arena = Arena(words, tables, copy_count > 0, semiring.weights, semiring.one, semiring.constants)
            if isinstance(workers, ExecutionContext):
                free_bytes = max_bytes - self.fixed_bytes - 8 * word_count
                has_fit = self._evaluate_in_parallel(semiring, arena, workers, free_bytes)
            else:
                tapes = recordings or iter_recordings(self.circuit, JoinRange(0, len(self.joins)))
                has_fit = self._evaluate_tapes(semiring, arena, tapes, workers)
            if has_fit:
                return arena
        return None

    def fill_derivatives(
        self, semiring: Semiring[object], arena: Arena, workers: ExecutionContext | CancellationToken
    ) -> Array:
        """Run the backward pass over retained tables. Return ∂Z/∂x for each of their words x."""
        (start, width), derivatives = arena.tables[-1], arena.words[len(arena.words) // 2 :]
        derivatives[start : start + width] = semiring.one

        def evaluate_range(task: tuple[JoinRange, Roles], token: CancellationToken) -> None:
            tapes = iter_recordings(self.circuit, JoinRange(task[0].end - 1, task[0].start - 1))
            self._evaluate_tapes(semiring, arena, tapes, token, task[1])

        if isinstance(workers, CancellationToken):
            evaluate_range((JoinRange(0, len(self.joins)), BACKWARD), workers)
            return derivatives
        for stage in reversed(list(self._iter_stages(min(workers.thread_count, 2)))):
            # Entry ranges would add to the same derivatives, so a large join is split by its operands.
            roles = BACKWARD_TASKS if len(stage) > 1 else [BACKWARD]
            workers.report_progress(STAGE, len(self.joins) - stage[0].end, len(self.joins), "backward pass")
            list(workers.map_batches(evaluate_range, [(stage[0], role) for role in roles]))
        return derivatives

    def _evaluate_tapes(
        self,
        semiring: Semiring[object],
        arena: Arena,
        tapes: Iterable[Recording],
        token: CancellationToken,
        roles: Roles = FORWARD,
    ) -> bool:
        """Return True if the tables fit. `token.completed_work` gets the index of the last join."""
        for tape, length in tapes:
            job = TapeJob(tape, length, roles, self.joins, self.circuit.bags, arena, token.cancel_flag)
            has_fit = semiring.evaluate_tape(job)
            token.raise_if_cancelled()
            if not has_fit:
                return False
            token.completed_work = tape.blocks["join"][length - 1] if length else token.completed_work
        return True

    def _count_words(self, widths: Array | float) -> int:
        """Return the words of all copies of the tables or, if none is retained, the peak number in use."""
        joins, sizes = self.joins, self.joins["entry_count"] * (widths * 1.0)
        if self.workload.copy_count:
            return int(self.workload.copy_count * sizes.sum())
        freed = np.where(joins["left"] < 0, 0, sizes[joins["left"]] + sizes[joins["right"]])
        return int((np.cumsum(sizes - freed) + freed).max())

    def _iter_arena_sizes(self, semiring: Semiring[object], max_words: int) -> Iterator[int]:
        """The widths of integers are only estimated, so their arena grows until the tables fit."""
        if self._is_indexable and isinstance(semiring, Integers):
            word_count = self.word_count
            while (word_count := ARENA_GROWTH_FACTOR * word_count + 1) < max_words:
                yield word_count
            yield max(max_words, 0)
        elif self._is_indexable and (word_count := self._count_words(semiring.one.size)) <= max_words:
            yield word_count

    def _evaluate_in_parallel(
        self, semiring: Semiring[object], arena: Arena, context: ExecutionContext, free_bytes: int
    ) -> bool:
        totals = np.append(0, np.cumsum(self.join_seconds))
        detail = f"tables of width {self.joins['bag_size'].max() - 1}"

        def evaluate_range(join_range: JoinRange, token: CancellationToken) -> bool:
            return self._evaluate_tapes(semiring, arena, iter_recordings(self.circuit, join_range), token)

        def report_progress(token: CancellationToken) -> None:
            context.report_progress(STAGE, totals[max(int(token.completed_work), start)], totals[-1], detail)

        max_tasks = 2 + free_bytes // self.scratch_bytes  # each running task has a tape and a diagram
        max_tasks = max_tasks if max_tasks < context.thread_count else MAX_JOIN_TASKS
        for stage in self._iter_stages(max_tasks if context.thread_count > 1 else 1):
            context.report_progress(STAGE, totals[start := stage[0].start], totals[-1], detail)
            if not all(list(context.map_batches(evaluate_range, stage, on_wait=report_progress))):
                return False
        return True

    def _iter_stages(self, max_tasks: int) -> Iterator[list[JoinRange]]:
        """Yield each run of small joins as one task, and each large join split by its entries.

        One task adds all the terms of an entry, in a fixed order, so the split changes no rounding.
        """
        start, entry_counts = 0, self.joins["entry_count"]
        task_counts = np.minimum(self.task_counts, max_tasks)
        for join in np.flatnonzero(task_counts > 1).tolist():
            if start < join:
                yield [JoinRange(start, join)]
            task_count = int(task_counts[join])
            boundaries = (int(entry_counts[join]) * index // task_count for index in range(task_count + 1))
            yield [JoinRange(join, join + 1, low, high) for low, high in pairwise(boundaries)]
            start = join + 1
        yield [JoinRange(start, len(entry_counts))]


def build_contraction(
    workload: Workload, order: Array, limits: CircuitLimits, token: CancellationToken
) -> Contraction | None:
    """Return None if a bag is too large. Beyond `limits`, `pass_seconds` is infinite."""
    graph, unit_mask = workload.graph.induced_subgraph(order), workload.unit_mask[order]
    circuit = circuits.build_circuit(graph, unit_mask, workload.max_summed, limits, token)
    return Contraction(workload, order, circuit) if circuit else None


def _allocate_aligned_words(word_count: int, is_zeroed: bool) -> Array:
    """The words start on a cache line, so that an entry of eight words occupies only one."""
    if sys.platform == "linux" and int(word_count) in MMAP_WORD_COUNTS:
        pages = mmap.mmap(-1, 8 * word_count, flags=mmap.MAP_PRIVATE)
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        return np.frombuffer(pages, np.int64)
    words = (np.zeros if is_zeroed else np.empty)(word_count + 7, np.int64)
    return words[-words.ctypes.data // 8 % 8 :][:word_count]


def _estimate_limb_counts(circuit: Circuit, vertex_bits: Array, weight_bits: int) -> Array:
    """Return the limbs of each table's entries, from the bits that each summed vertex contributes."""
    joins, starts, summed_counts = circuit.joins, circuit.joins["bag_start"], circuit.joins["summed_count"]
    units = np.ceil(vertex_bits * 256).astype(np.int64)  # integers, so that the prefix sums are exact
    bag_totals = np.append(0, np.cumsum(units[circuit.bags]))
    totals = np.append(0, np.cumsum(bag_totals[starts + summed_counts] - bag_totals[starts]))
    bits = (totals[1:] - totals[joins["subtree_start"]]) // 256 + 1 + joins["pending_count"] * weight_bits
    bits = bits[joins["left"]] + bits[joins["right"]] + summed_counts
    return np.ceil(np.where(joins["left"] < 0, np.maximum(joins["bag_size"] * weight_bits, 1), bits) / 64)


def _predict_join_seconds(joins: Array, widths: Array | float, term_seconds: Array | float) -> Array:
    seconds = cost_model.JOIN_SECONDS + cost_model.DIAGRAM_NODE_SECONDS * joins["node_count"]
    sizes = widths * joins["entry_count"]
    seconds += term_seconds * joins["term_count"]
    seconds += sizes * np.interp(np.log2(sizes), cost_model.TABLE_SIZE_BITS, cost_model.TABLE_WORD_SECONDS)
    return np.where(joins["term_count"] < 0, np.inf, seconds)
