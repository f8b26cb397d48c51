"""Counting by self-reducibility: the textbook FPRAS, which adds the edges one at a time.

The partition function is that of the edgeless graph times one ratio for each edge: the probability that a
sample from the graph before that edge does not contain both its endpoints. docs/guarantees.md proves the
three bounds on the sample size.
"""

import decimal
import math
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.components import breadth_first_search
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.graphs.reductions import reduce_model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import find_coalescing_chain
from isampler.mcmc.clique_cover import CLIQUE_WEIGHT_ERROR
from isampler.mcmc.coalescence_test import STALLED_REASON, check_coalescence
from isampler.mcmc.simulation import run_chains
from isampler.methods.base import CandidatePlan, Method, PlanningContext, ResourceLimits, Solver, Task
from isampler.methods.bounds import Bounds, compute_deterministic_bounds
from isampler.option_types import Bound, Chain
from isampler.results import EdgeRatio
from isampler.runtime.context import CancellationToken, ExecutionContext, RandomStreams
from isampler.runtime.cost_model import EDGE_RATIO_SECONDS, Cost

MAX_SAMPLE_COUNT = 2**62
MAX_MOMENT_ORDER = 60
MAX_DRAW_WORD_COUNT = 1 << 15  # the words of samples in memory at once
PILOT_TIMEOUT_FACTOR = 4.0  # the chain coalesces on the full graph, so a pilot on a subgraph may run longer


class SampleRequirement(NamedTuple):
    """The estimate is the median of `repeats` products, each from `samples` samples for every edge."""

    bound: str
    samples: int
    repeats: int
    edges: int

    @property
    def total(self) -> int:
        return self.samples * self.repeats * self.edges


def compute_sample_size(bound: str, edge_count: int, min_ratio: float, eps: float, delta: float) -> int:
    """Return the number of samples for each edge and repeat. `min_ratio` is a lower bound on every ratio."""

    def apply_chebyshev(probability: float) -> int:
        variance = Fraction(probability) * Fraction(eps) ** 2  # a float could underflow
        log_variance = Fraction(math.log1p(variance)) if variance > 1e-100 else variance / (1 + variance)
        return math.ceil(Fraction(edge_count * (1 / min_ratio - 1)) / log_variance) + 1

    def is_sufficient(sample_count: int) -> bool:
        return bound_failure_probability(sample_count, edge_count, min_ratio, eps, delta) <= delta

    if bound == "chernoff":
        log_odds = math.log(2 * edge_count) - math.log(delta)
        return math.ceil(3 * log_odds / ((eps / (2 * edge_count)) ** 2 * min_ratio))
    if bound == "median":
        return apply_chebyshev(1 / 4)
    candidates = range(1, min(apply_chebyshev(delta) + 1, MAX_SAMPLE_COUNT))
    index = bisect_left(candidates, True, key=is_sufficient)
    return candidates[index] if index < len(candidates) else apply_chebyshev(delta)


def count_median_repeats(delta: float) -> int:
    """Return the least odd r with P(Binomial(r, 1/4) > r/2) ≤ `delta`."""
    count, tail = 1, Fraction(1, 4)
    while tail > delta:  # two more trials change the majority only if it had a margin of one
        tail -= math.comb(count, count // 2) * Fraction(3, 16) ** (count // 2 + 1) / 2
        count += 2
    return count


def bound_failure_probability(size: int, edge_count: int, ratio: float, eps: float, delta: float) -> Decimal:
    """Apply Markov's inequality to the best even moment of the product's relative error.

    Each edge has `size` samples and the worst-case `ratio`. `delta` sets the maximum order of the moments.
    """
    max_order = min(2 * math.ceil(1 - math.log(delta)), MAX_MOMENT_ORDER)
    # The central moments are tiny differences of raw moments near 1, so they need many digits.
    digit_count = 60 + max_order * math.ceil(2 - math.log10(eps)) - math.ceil(math.log10(delta))
    with decimal.localcontext(decimal.Context(digit_count, Emax=decimal.MAX_EMAX, traps=[])):
        raw = [moment**edge_count for moment in _compute_binomial_moments(size, Decimal(ratio), max_order)]
        bounds = (
            sum((-1) ** k * math.comb(order, k) * raw[k] for k in range(order + 1)) / Decimal(eps) ** order
            for order in range(2, max_order + 1, 2)
        )
        return min((bound for bound in bounds if bound.is_finite()), default=Decimal(1))


def _compute_binomial_moments(trial_count: int, probability: Decimal, max_order: int) -> list[Decimal]:
    """Return E[(B / E B)^k] for a binomial B and each k ≤ `max_order`, from the factorial moments of B."""
    moments, stirling = [Decimal(1)], [1]
    for order in range(1, max_order + 1):
        stirling = [j * a + b for j, (a, b) in enumerate(zip([*stirling, 0], [0, *stirling], strict=True))]
        raw = sum(count * math.perm(trial_count, j) * probability**j for j, count in enumerate(stirling))
        moments.append(raw / (trial_count * probability) ** order)
    return moments


@dataclass(frozen=True, eq=False)
class EdgeSequence:
    """The edges of `model` in order of their larger endpoint, so that the graph grows a vertex at a time."""

    model: Model

    @cached_property
    def endpoints(self) -> Array:
        endpoints = np.stack(self.model.graph.get_edge_endpoints(), axis=1)
        return endpoints[np.argsort(endpoints[:, 1], kind="stable")]

    def build_model_before(self, edge: int) -> tuple[Model, Array]:
        """Return the components of the endpoints before `edge` is added, and the endpoints' indices there."""
        graph = Graph.from_edges(range(self.model.graph.vertex_count), *self.endpoints[:edge].T)
        indices = np.sort(breadth_first_search(graph, self.endpoints[edge])[0])
        model = Model(graph.induced_subgraph(indices), self.model.log_weights[indices])
        return model, indices.searchsorted(self.endpoints[edge])

    def get_sample_requirement(self, bound: str, eps: float, delta: float) -> SampleRequirement:
        if not (edge_count := len(self.endpoints)):
            return SampleRequirement(bound, 0, 1, 0)
        min_ratio = 1 - self.model.free_probabilities[self.endpoints].prod(axis=1).max() - 1e-9
        # The sampler's rounded weights change the product's logarithm by at most a quarter of this.
        margin = 8 * CLIQUE_WEIGHT_ERROR * self.model.graph.vertex_count * edge_count
        if min_ratio <= 0:
            raise InputError("`method='edges'` cannot bound ratios at such fugacities; use `method='auto'`")
        if eps <= margin:
            raise InputError(f"`method='edges'` needs `eps` > {1.1 * margin:.2g} here; use `method='auto'`")
        sample_count = compute_sample_size(bound, edge_count, min_ratio, eps - margin, delta)
        repeat_count = count_median_repeats(delta) if bound == "median" else 1
        return SampleRequirement(bound, sample_count, repeat_count, edge_count)

    def count_successes(
        self, shape: tuple[int, int], streams: tuple[RandomStreams, ...], edge: int, token: CancellationToken
    ) -> tuple[Array, int] | None:
        """Count the exact samples that lack an endpoint of `edge`, for each repeat, and the vertex updates.

        `shape` is the number of repeats and of batches in each. `streams` serve the pilot and the samples.
        Return None if the pilot does not coalesce or the reductions' rounding error is too large.
        """
        (model, (u, v)), (repeat_count, batch_count) = self.build_model_before(edge), shape
        pilot_generator, generator = (family.create_generator(edge) for family in streams)
        reduction = reduce_model(model)
        pilot = find_coalescing_chain(reduction.reduced_model, pilot_generator, token, PILOT_TIMEOUT_FACTOR)
        if not pilot.chain or reduction.error > CLIQUE_WEIGHT_ERROR * self.model.graph.vertex_count:
            return None
        successes, update_count = np.zeros(repeat_count, np.int64), pilot.updates
        stride = max(1, MAX_DRAW_WORD_COUNT // model.graph.vertex_count)
        for repeat in range(repeat_count):
            for start in range(0, batch_count, stride):
                draw_count = min(stride, batch_count - start)
                words, updates = pilot.chain.draw_exact_samples(generator, draw_count, token)
                words = reduction.lift_samples(words, generator)
                successes[repeat] += np.bitwise_count(~(words[:, u] & words[:, v])).sum(dtype=np.int64)
                update_count += updates
        return successes, update_count


class FixedSteps(NamedTuple):
    """The textbook procedure without a mixing bound: `samples` runs of `steps` steps for each edge."""

    chain: Chain
    steps: int
    samples: int


@dataclass(frozen=True, eq=False)
class EdgeRatioMethod(Method):
    """The method for one count. Its solver appends a row to `ratios` for each edge, by vertex index."""

    sampling: Bound | FixedSteps
    ratios: list[EdgeRatio] = field(default_factory=list)
    name = "edges"
    goals = {"count": "proven", "log count": "proven"}

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        return Cost(EDGE_RATIO_SECONDS * model.graph.edges**3, 1.0, max(model.graph.edges, 1))

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan]:
        solver = EdgeRatioSolver(submodel.model, self.sampling, self.ratios)
        yield CandidatePlan(self.name, submodel, "proven", self.estimate_cost(submodel.model, task), solver)


class EdgeRatioSolver(Solver):
    """`log_products` holds the logarithm of the running product, for each repeat."""

    def __init__(self, model: Model, sampling: Bound | FixedSteps, rows: list[EdgeRatio]) -> None:
        self.model, self.sequence, self.sampling, self.rows = model, EdgeSequence(model), sampling, rows

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        self.log_products = np.array([math.fsum(np.logaddexp(0, self.model.log_weights).tolist())])
        if isinstance(self.sampling, FixedSteps):
            yield self._estimate_by_mcmc(*self.sampling, context)
        else:
            bounds = self._bound_from_exact_samples(self.sampling, eps, delta, context)
            yield bounds or replace(compute_deterministic_bounds(self.model), reason=STALLED_REASON)

    def _bound_from_exact_samples(
        self, bound: str, eps: float, delta: float, context: ExecutionContext
    ) -> Bounds | None:
        """Return the proven bounds, or None if a pilot does not coalesce."""
        required = self.sequence.get_sample_requirement(bound, eps, delta)
        if required.total > MAX_SAMPLE_COUNT:
            raise InputError("`method='edges'` needs over 2**62 samples here; use `method='auto'`")
        report = check_coalescence(Submodel.from_model(reduce_model(self.model).reduced_model), {}, context)
        if not report or len(report.stalled):
            return None
        batch_count, update_count = -(-required.samples // LANES), report.updates
        streams = context.create_streams("pilot"), context.create_streams("edges")
        job = partial(self.sequence.count_successes, (required.repeats, batch_count), streams)
        with closing(context.map_batches(job, range(required.edges), is_picklable=True)) as results:
            for result in results:
                if result is None:
                    return None
                self._record_ratio(result[0], LANES * batch_count, context)
                update_count += result[1]
        estimate = max(float(np.median(self.log_products)), 0.0)
        return Bounds(estimate, estimate - math.log1p(eps), estimate - math.log1p(-eps), update_count)

    def _estimate_by_mcmc(self, chain: str, steps: int, samples: int, context: ExecutionContext) -> Bounds:
        for edge in range(len(self.sequence.endpoints)):
            model, (u, v) = self.sequence.build_model_before(edge)
            batches = run_chains(model, chain, steps, samples, context)
            failure_count = sum(int((rows[:, u] & rows[:, v]).sum()) for rows in batches)
            self._record_ratio(np.array([samples - failure_count]), samples, context)
        reason = f"no bound proves that `steps={steps}` and `samples={samples}` are sufficient"
        bounds, updates = compute_deterministic_bounds(self.model), steps * samples * len(self.rows)
        return replace(bounds, estimate=float(self.log_products[0]), updates=updates, reason=reason)

    def _record_ratio(self, successes: Array, sample_count: int, context: ExecutionContext) -> None:
        """Multiply each repeat's product by its ratio, `successes / sample_count`, and append a row."""
        with np.errstate(divide="ignore"):
            self.log_products = self.log_products + np.log(successes / sample_count)
        edge, edge_count = len(self.rows) + 1, len(self.sequence.endpoints)
        ratio, median = float(successes.mean()) / sample_count, float(np.median(self.log_products))
        (u, v), total = self.sequence.endpoints[edge - 1].tolist(), sample_count * len(successes)
        self.rows.append(EdgeRatio(edge, u, v, total, int(successes.sum()), ratio, median))
        detail = f"edge {edge} of {edge_count}, ratio {ratio:.4f}, ln product {median:.3f}"
        context.report_progress("edge ratios", edge, edge_count, detail)
