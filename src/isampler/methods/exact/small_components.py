"""Isolated vertices and other small components, solved in bulk by enumerating their subsets with NumPy.

Components of equal size k form *blocks*: arrays with one row of k vertex indices for each component. Subset
number s of a row includes column i if bit i of s is set. Only one block is expanded at a time, so the memory
is one index for each vertex. docs/guarantees.md derives the error bounds.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, combinations

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import label_components
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods import base
from isampler.methods.base import CandidatePlan, Marginals, Moments, ResourceLimits, Task
from isampler.methods.bounds import Bounds
from isampler.methods.exact.engine import UNDERFLOW_ERROR, derive_numpy_generator
from isampler.methods.exact.semirings.extended_float import LN2, bound_log_error
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost

MAX_COMPONENT_SIZE = 8
BLOCK_ELEMENT_COUNT = 1 << 16  # subsets, or random draws, in one temporary array


def find_small_components(graph: Graph) -> Array:
    """Return the mask of the vertices in components of at most MAX_COMPONENT_SIZE vertices."""
    if not graph.edges:
        return np.ones(graph.vertex_count, bool)
    labels = label_components(graph)
    return (np.bincount(labels) <= MAX_COMPONENT_SIZE)[labels]


def split_into_blocks(graph: Graph) -> list[Array]:
    """Return the blocks of a graph that has only small components."""
    groups = [np.arange(graph.vertex_count, dtype=np.int32).reshape(-1, 1)]
    if graph.edges:
        labels = label_components(graph)
        order = np.argsort(labels, kind="stable").astype(np.int32)
        sizes = np.bincount(labels).astype(np.int8)[labels][order]
        groups = [order[sizes == size].reshape(-1, size) for size in range(1, MAX_COMPONENT_SIZE + 1)]
    steps = [max(BLOCK_ELEMENT_COUNT >> group.shape[1], 1) for group in groups]
    return [g[i : i + step] for g, step in zip(groups, steps, strict=True) for i in range(0, len(g), step)]


@dataclass(frozen=True, eq=False)
class SmallComponentSolver(base.Solver):
    """Solves every goal but the counts by size. It is also its own sampler."""

    model: Model
    task: Task
    blocks: list[Array]
    is_picklable = False

    def create_candidate(self, submodel: Submodel) -> CandidatePlan:
        seconds = cost_model.MOMENTS_TERM_SECONDS * sum(block.size << block.shape[1] for block in self.blocks)
        if self._is_integer_count:  # Karatsuba multiplication of 30-bit digits
            digit_count = float(np.logaddexp(0.0, self.model.log_weights).sum()) / LN2 / 30
            seconds += 10 * cost_model.LIMB_PRODUCT_SECONDS * digit_count ** math.log2(3)
        sample_seconds = self.seconds_per_sample * self.task.sample_count * (self.task.goal == "samples")
        cost = Cost(seconds + sample_seconds, sample_seconds / (seconds + sample_seconds))
        return CandidatePlan("exact", submodel, "exact", cost, self)

    def propose_reweighted_plan(self, submodel: Submodel, limits: ResourceLimits) -> CandidatePlan | None:
        candidate = SmallComponentSolver(submodel.model, self.task, self.blocks).create_candidate(submodel)
        return None if submodel.model.maximal or candidate.cost.seconds > limits.max_seconds else candidate

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        if self._is_integer_count:
            yield Bounds.from_integer(self._compute_integer_count(context))
        else:
            yield self._bound_log_count([log_count for _, _, log_count in self._iter_distributions(context)])

    def compute_marginals(self, context: ExecutionContext) -> Marginals:
        values = np.empty(self.model.graph.vertex_count)
        for block, probabilities, _ in self._iter_distributions(context):
            for column in range(block.shape[1]):
                includes_column = np.arange(probabilities.shape[1]) >> column & 1 == 1
                values[block[:, column]] = probabilities[:, includes_column].sum(axis=1).clip(max=1.0)
        return Marginals(values, self._relative_error)

    def compute_moments(self, context: ExecutionContext) -> Moments:
        rows = []
        for _, probabilities, log_count in self._iter_distributions(context):
            sizes = np.bitwise_count(np.arange(probabilities.shape[1]))
            means = (probabilities * sizes).sum(axis=1)
            variances = (probabilities * (sizes - means[:, None]) ** 2).sum(axis=1)
            rows.append((log_count, math.fsum(means.tolist()), math.fsum(variances.tolist())))
        log_counts, mean, variance = [r[0] for r in rows], *(math.fsum(r[i] for r in rows) for i in (1, 2))
        error = self._relative_error
        variance_error = error * variance + error**2 * MAX_COMPONENT_SIZE * mean + UNDERFLOW_ERROR
        bounds = self._bound_log_count(log_counts)
        return Moments(bounds, mean, error * mean + UNDERFLOW_ERROR, variance, variance_error)

    def create_sampler(self, context: ExecutionContext) -> SmallComponentSolver:
        return self

    @property
    def seconds_per_sample(self) -> float:
        return 2 * cost_model.SAMPLE_BAG_VERTEX_SECONDS * self.model.graph.vertex_count

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        """Decide the columns from the last one, each conditionally on the later ones."""
        rng = derive_numpy_generator(generator)
        words = np.zeros((base.get_word_count(sample_count), self.model.graph.vertex_count, 8), np.uint64)
        for block in self.blocks:
            sums, rows = [self._compute_distribution(block)[0]], np.arange(len(block))[:, None]
            while sums[-1].shape[1] > 1:  # sums[i] has summed over the columns before i
                sums.append(sums[-1][:, ::2] + sums[-1][:, 1::2])
            for start in range(0, sample_count, 64):
                token.raise_if_cancelled()
                lanes = np.arange(min(64, sample_count - start), dtype=np.uint64)
                subsets = np.zeros((len(block), len(lanes)), np.int32)
                for column in reversed(range(block.shape[1])):
                    probabilities = sums[column][rows, 2 * subsets + 1] / sums[column + 1][rows, subsets]
                    is_included = rng.random(subsets.shape) < probabilities
                    words[start >> 9, block[:, column], start >> 6 & 7] = (is_included << lanes).sum(axis=1)
                    subsets = 2 * subsets + is_included
        return words

    @property
    def _is_integer_count(self) -> bool:
        return self.task.goal == "count" and self.model.integer_weights is not None

    @property
    def _relative_error(self) -> float:
        """A bound for any sum over the distribution of one component."""
        log_weights = np.full(self.blocks[-1].shape[1], np.abs(self.model.log_weights).max())
        return math.expm1(min(4 * self._bound_error(log_weights, 0.0), 300))

    def _bound_error(self, log_weights: Array, log_count: float) -> float:
        size = self.blocks[-1].shape[1]
        rounding_count = (size + 2) * np.abs(log_weights).sum() + (2**size / size + 9) * len(log_weights)
        return bound_log_error(log_weights, rounding_count, log_count)

    def _bound_log_count(self, log_counts: list[float]) -> Bounds:
        log_count = math.fsum(log_counts)
        return Bounds.from_value(log_count, self._bound_error(self.model.log_weights, log_count))

    def _find_independent_subsets(self, block: Array) -> Array:
        """Return a mask with a row for each component and a column for each subset."""
        size, subgraph = block.shape[1], self.model.graph.induced_subgraph(block.ravel())
        tails, heads = subgraph.get_edge_endpoints()
        adjacency = np.zeros((len(block), size, size), bool)
        adjacency[tails // size, tails % size, heads % size] = True
        is_independent, subsets = np.ones((len(block), 1 << size), bool), np.arange(1 << size)
        for i, j in combinations(range(size), 2):
            is_independent &= ~(adjacency[:, i, j, None] & (subsets >> i & subsets >> j & 1 == 1))
        return is_independent

    def _compute_distribution(self, block: Array) -> tuple[Array, Array]:
        """Return each component's probabilities of its subsets, and its ln Z."""
        logs = np.zeros((len(block), 1))
        for column in self.model.log_weights[block].T:
            logs = np.hstack([logs, logs + column[:, None]])
        logs[~self._find_independent_subsets(block)] = -np.inf
        maxima = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - maxima)
        totals = weights.sum(axis=1, keepdims=True)
        return weights / totals, (maxima + np.log(totals)).ravel()

    def _iter_distributions(self, context: ExecutionContext) -> Iterator[tuple[Array, Array, float]]:
        for block in self.blocks:
            context.check_deadline()
            probabilities, log_counts = self._compute_distribution(block)
            yield block, probabilities, math.fsum(log_counts.tolist())

    def _compute_integer_count(self, context: ExecutionContext) -> int:
        """Equal factors become a power, and a balanced tree multiplies the powers."""
        assert self.model.integer_weights is not None
        factors = []
        for block in self.blocks:
            context.check_deadline()
            weights = self.model.integer_weights[block]
            fits_int64 = block.shape[1] * (int(weights.max()).bit_length() + 1) < 63
            products = np.ones((len(block), 1), np.int64 if fits_int64 else object)
            for column in weights.astype(products.dtype).T:
                products = np.hstack([products, products * column[:, None]])
            counts = (products * self._find_independent_subsets(block)).sum(axis=1)
            factors += [count**power for count, power in Counter(counts.tolist()).items()]
        while len(factors) > 1:
            pairs, factors = batched(factors, 2, strict=False), []
            for pair in pairs:
                context.check_deadline()
                factors.append(math.prod(pair))
        return factors[0]
