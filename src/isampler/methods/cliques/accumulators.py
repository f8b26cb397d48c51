"""For each goal, the search that solves a pack of subproblems, and the sum of the results."""

import heapq
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.methods.base import Task
from isampler.methods.bounds import Bounds
from isampler.methods.bulk.solvers import PackSolver
from isampler.methods.exact.kernels.branching import UNFINISHED
from isampler.methods.exact.semirings import extended_float
from isampler.methods.exact.semirings.base import Term, to_integer
from isampler.methods.exact.semirings.integers import Integers

COUNTING_WORK_LIMITS = (1 << 13, 1 << 18, 1 << 23, 1 << 26)
ENUMERATION_WORK_LIMITS = (1 << 18, 1 << 25)  # with no cache to clear, a high limit costs nothing


class Accumulator[Value](ABC):
    """The sum over the finished subproblems and the empty clique. Only `solve_pack` runs on many threads."""

    is_maximal = False

    @property
    def work_limits(self) -> tuple[int, ...]:
        return ENUMERATION_WORK_LIMITS if self.is_maximal else COUNTING_WORK_LIMITS

    @abstractmethod
    def solve_pack(self, solver: PackSolver) -> Value:
        """Return the sum over the problems that finish."""

    @abstractmethod
    def add_value(self, value: Value) -> None:
        """Add a result of `solve_pack` to the sum."""

    def start_round(self) -> None:  # noqa: B027 (it is optional)
        """Copy what `solve_pack` reads of the sum, so that the order of the threads has no effect."""

    def get_bounds(self) -> Bounds:
        raise NotImplementedError

    def get_levels(self) -> list[tuple[int, int]]:
        """Return each size or total weight with its count, largest first."""
        raise NotImplementedError


class IntegerAccumulator(Accumulator[int]):
    """Z for integer weights."""

    def __init__(self, weights: Array, is_maximal: bool) -> None:
        self.weights, self.is_maximal, self.total = weights, is_maximal, int(not is_maximal)
        self.semiring = Integers.from_weights(weights[weights > 0])  # only a maximal model has zeros

    def solve_pack(self, solver: PackSolver) -> int:
        if not self.is_maximal:
            return to_integer(solver.count_weighted_sets(self.semiring))
        if len(self.semiring.weights) > 1:
            return to_integer(solver.weigh_maximal_sets(self.weights, int(self.semiring.constants[0])))
        weight, counts = int(self.semiring.weights[0, 0]), solver.count_maximal_sets()[0].tolist()
        return sum(count * weight**size for size, count in enumerate(counts) if count)

    def add_value(self, value: int) -> None:
        self.total += value

    def get_bounds(self) -> Bounds:
        return Bounds.from_integer(self.total)


class FloatAccumulator(Accumulator[Array]):
    """ln Z for real weights."""

    def __init__(self, log_weights: Array, degeneracy: int) -> None:
        self.semiring = extended_float.ExtendedFloats.from_log_weights(log_weights)
        self.terms, self.max_problem_count = [Term(self.semiring.one)], 0
        self.max_log_weights = np.full(degeneracy + 1, np.abs(log_weights).max())  # bounds those of a clique

    def solve_pack(self, solver: PackSolver) -> Array:
        """Return the element, followed by the number of problems that were added up in it."""
        return np.append(solver.evaluate_semiring(self.semiring, extended_float.WIDTH), len(solver.works))

    def add_value(self, value: Array) -> None:
        if value[extended_float.MANTISSA]:
            self.terms.append(Term(value[:-1]))
            self.max_problem_count = max(self.max_problem_count, int(value[-1]))

    def get_bounds(self) -> Bounds:
        log_count = self.semiring.sum_terms(self.terms).log
        rounding_count = 5 * len(self.max_log_weights) + self.max_problem_count + 4
        error = extended_float.bound_log_error(self.max_log_weights, rounding_count, log_count)
        return Bounds.from_value(log_count, error)


class LevelAccumulator(Accumulator[Counter[int]]):
    """The number of cliques, or of maximal cliques, of each size."""

    def __init__(self, is_maximal: bool = False) -> None:
        self.is_maximal, self.counts = is_maximal, Counter({0: int(not is_maximal)})

    def solve_pack(self, solver: PackSolver) -> Counter[int]:
        if self.is_maximal:
            return +Counter(dict(enumerate(solver.count_maximal_sets()[0].tolist())))
        return _count_by_size(solver)

    def add_value(self, value: Counter[int]) -> None:
        self.counts.update(value)

    def get_levels(self) -> list[tuple[int, int]]:
        return [(size, self.counts[size]) for size in range(max(self.counts), -1, -1)]


class HeaviestAccumulator(LevelAccumulator):
    """The number of cliques of each of the `level_count` largest total weights.

    Branch and bound is fast unless very many cliques are heavy. With unit weights, component caching then
    solves what it leaves.
    """

    def __init__(self, weights: Array, level_count: int) -> None:
        super().__init__()
        self.weights, self.level_count, self.has_unit_weights = weights, level_count, (weights == 1).all()

    def start_round(self) -> None:
        self.known_totals = [total for total, _ in self.get_levels()]

    def solve_pack(self, solver: PackSolver) -> Counter[int]:
        counts = Counter(solver.count_heavy_sets(self.weights, self.level_count, self.known_totals))
        if self.has_unit_weights and (solver.works == UNFINISHED).any():
            counts.update(_count_by_size(solver, self.level_count))
        return counts

    def get_levels(self) -> list[tuple[int, int]]:
        return heapq.nlargest(self.level_count, self.counts.items())


def _count_by_size(solver: PackSolver, level_count: int | None = None) -> Counter[int]:
    semiring, (row,) = solver.count_sets_by_size(level_count)
    min_size, counts = semiring.sum_terms([Term(row)])
    return Counter(dict(enumerate(counts, min_size)))


def create_accumulator(model: Model, task: Task, degeneracy: int) -> Accumulator[Any]:
    if task.goal == "largest":
        weights = np.ones(model.graph.vertex_count, np.int64)
        return HeaviestAccumulator(weights, min(task.level_count, degeneracy + 2))
    if task.goal == "heaviest" and model.integer_weights is not None:
        return HeaviestAccumulator(model.integer_weights, task.level_count)
    if task.goal == "polynomial":
        return LevelAccumulator(model.maximal)
    if model.integer_weights is not None and (task.goal == "count" or model.maximal):
        return IntegerAccumulator(model.integer_weights, model.maximal)
    return FloatAccumulator(model.log_weights, degeneracy)
