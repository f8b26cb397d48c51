"""The maximum-weight independent set, with bounds that are valid whenever the search stops.

After the reductions, local search and a clique cover bound each component from both sides. The planner
assigns each component in which they differ to a method for the goal "maximum".
"""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from isampler.analysis.weight_rounding import ROUNDING_REASON, RoundedSearch
from isampler.arrays import Array
from isampler.errors import CutShort, TimeLimitError, UnprovenError
from isampler.graphs.components import group_by_component, label_components
from isampler.graphs.graph import ComplementGraph, Graph
from isampler.graphs.model import Model
from isampler.methods.base import CandidatePlan, Incumbent, Method, Task
from isampler.methods.maximum import INCUMBENT_KEY
from isampler.methods.maximum.reductions import WeightedReduction, iter_reductions
from isampler.methods.registry import METHODS
from isampler.planner.selection import Planner
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.number_format import format_duration
lazy from isampler.graphs.local_search import find_heavy_independent_set
lazy from isampler.mcmc.kernels.coloring import color_greedily
lazy from isampler.methods.maximum.branch_and_bound import BranchAndBoundMethod
lazy from isampler.methods.maximum.clique_bound import bound_components, sum_by_index
lazy from isampler.methods.maximum.elimination import (
    ExactMaximumMethod,
    get_max_total_weight,
    has_supported_weights,
)
lazy from isampler.methods.maximum.milp import (
    MilpMethod,
    has_small_coefficients,
)

logger = logging.getLogger("isampler.maximum")

MAX_INLINE_ARC_COUNT = 20_000  # a smaller graph is reduced and bounded without a thread
MAX_BUILT_EDGE_COUNT, MAX_BUILT_EDGE_RATIO = 2 * 10**6, 10  # of a complement, and relative to its original
FIRST_SEARCH_WORK_PER_ARC, MAX_FIRST_SEARCH_WORK = 1000, 10**7
SEARCH_FRACTION_OF_PLAN, SEARCH_FRACTION_OF_TIME_LIMIT = 0.1, 0.3  # for further local search
MIN_SEARCH_SECONDS, MAX_RESTART_COUNT, MIN_RESTART_WORK_PER_ARC = 0.02, 16, 20_000
MAX_GROUPED_VERTEX_COUNT, MIN_GROUPED_COUNT = 32, 16  # so many components of that size are planned together
MIN_ROUNDING_SECONDS = 5.0  # of branch and bound, from which the other methods get rounded weights
CANCELLATION_SECONDS = 0.5  # how long a cancelled job may take to store its partial result


class MaximumSearch:
    """The search on a graph with positive int64 weights, whose sum is below 2**62.

    With a `target_weight`, it stops as soon as a set reaches that weight or the bound excludes it.

    `is_member` and `bound_terms` refer to the vertices of `reduction.graph`. The sum of `bound_terms` over a
    component, or over a group of them that was solved together, bounds its maximum weight. Both change only
    by single assignments, which Ctrl-C cannot split.
    """

    def __init__(
        self,
        graph: Graph,
        weights: Array,
        max_bytes: int,
        context: ExecutionContext,
        target_weight: int | None = None,
    ) -> None:
        if isinstance(graph, ComplementGraph):
            original_count = graph.original_graph.edges
            max_count = max(original_count, min(MAX_BUILT_EDGE_RATIO * original_count, MAX_BUILT_EDGE_COUNT))
            graph = graph.replace_edges(graph) if graph.edges <= max_count else graph
        self.graph, self.weights, self.max_bytes, self.context = graph, weights, max_bytes, context
        self.target_weight, self.streams = target_weight, context.create_streams("local search")
        self.reduction, self.method_names = WeightedReduction(graph, weights), dict[str, None]()
        self.is_member: Array | None = None
        self.bound_terms: Array | None = None

    def solve(self) -> None:
        """Raise UnprovenError unless the search succeeds. `get_incumbent` is valid in any case."""
        try:
            groups = self._bound_complement() if self._is_implicit else self._bound_graph()
            reasons = [self._solve_group(indices) for indices in groups if self._has_gap(indices)]
        finally:
            self.context.detail = ""
        if any(reasons) and self._has_gap(slice(None)):
            raise UnprovenError("; ".join(dict.fromkeys(filter(None, reasons))))

    def get_incumbent(self) -> Incumbent:
        """Return the best set of the original graph, after checking its independence and its weight."""
        if self.is_member is None and not self._is_implicit:
            self.is_member = self._search_locally(self.reduction, 0, 0, CancellationToken())
        lifted = self.reduction.lift_set(self._get_local_incumbent(slice(None)).is_member)
        (weight, upper_bound), members = self._get_bounds(), np.flatnonzero(lifted)
        if (
            self.graph.induced_subgraph(members).edges
            or not weight == self.weights[members].sum() <= upper_bound
        ):
            raise RuntimeError(f"the set of weight {weight} under the bound {upper_bound} failed its check")
        return Incumbent(lifted, upper_bound)

    @property
    def _is_implicit(self) -> bool:
        return isinstance(self.graph, ComplementGraph)

    def _bound_graph(self) -> list[Array]:
        """Reduce the graph and bound its components. Return those that remain unsolved, smallest first."""
        self.context.report_progress("reducing")
        reductions, results = deque([self.reduction], maxlen=1), dict[str, Array]()
        try:
            self._run_job(lambda token: reductions.extend(iter_reductions(reductions[0], token)))
        finally:
            self.reduction = reduction = reductions[0]
        graph, weights = reduction.graph, reduction.weights
        logger.info("reductions leave %d of %d vertices", len(weights), len(self.weights))
        if not len(weights):
            self.is_member = np.zeros(0, bool)
            return []
        self.context.report_progress("bounding")
        component_indices = label_components(graph)

        def compute_bounds(token: CancellationToken) -> None:
            max_work = min(FIRST_SEARCH_WORK_PER_ARC * len(graph.indices), MAX_FIRST_SEARCH_WORK)
            results["set"] = self._search_locally(reduction, 0, max_work, token)
            terms = np.zeros_like(weights)
            first_indices = np.unique(component_indices, return_index=True)[1]
            terms[first_indices] = bound_components(graph, weights, component_indices, token)
            results["bounds"] = terms

        try:
            self._run_job(compute_bounds)
        finally:
            self.is_member, self.bound_terms = results.get("set"), results.get("bounds")
        has_gap = sum_by_index(component_indices, results["bounds"] - weights * results["set"]) > 0
        groups = group_by_component(component_indices, np.flatnonzero(has_gap[component_indices]))
        groups.sort(key=len)
        small_groups = [group for group in groups if len(group) <= MAX_GROUPED_VERTEX_COUNT]
        if len(small_groups) >= MIN_GROUPED_COUNT:
            joined = np.sort(np.concatenate(small_groups))
            groups[: len(small_groups)] = [joined] if has_supported_weights(weights[joined]) else small_groups
        return groups

    def _bound_complement(self) -> list[Array]:
        """A color class of the original graph is a clique of its complement."""
        assert isinstance(self.graph, ComplementGraph)
        graph, indices = self.graph.original_graph, np.arange(len(self.weights))
        self.is_member, terms = indices == self.weights.argmax(), np.zeros_like(self.weights)
        colors = color_greedily(graph.indptr, graph.indices, np.argsort(-graph.degrees, kind="stable"))
        np.maximum.at(terms, colors - 1, self.weights)
        self.bound_terms = terms
        return [indices]

    def _solve_group(self, vertex_indices: Array) -> str:
        """Return the reason why the components of `vertex_indices` remain unsolved, if they do."""
        graph, weights = self.reduction.graph, self.reduction.weights[vertex_indices]
        subgraph = graph if len(weights) == graph.vertex_count else graph.induced_subgraph(vertex_indices)
        model = Model(subgraph, np.log(weights), weights)
        methods: list[Method] = [BranchAndBoundMethod()]
        methods += [] if self._is_implicit else [ExactMaximumMethod(), MilpMethod(), *METHODS]
        planner = Planner(methods, self.max_bytes)
        planner.caches[model] = {INCUMBENT_KEY: self._get_local_incumbent(vertex_indices)}
        self._describe_gap()
        plan = planner.make_plan(model, Task("maximum"), self.context)
        is_slow = plan.method == BranchAndBoundMethod.name and plan.predicted_seconds > MIN_ROUNDING_SECONDS
        if (plan.reason or is_slow) and not self._is_implicit:
            self._solve_rounded(subgraph, vertex_indices)
        if plan.reason:
            self._improve_locally(subgraph, vertex_indices, math.inf)
        for candidate in plan.candidates:
            indices = vertex_indices[candidate.submodel.vertex_indices]
            if candidate.method != ExactMaximumMethod.name:  # whose time does not depend on the incumbent
                self._improve_locally(candidate.submodel.model.graph, indices, candidate.cost.seconds)
            if self._has_gap(indices):
                self._run_candidate(candidate, indices)
        reason = plan.reason or ROUNDING_REASON
        return reason if self._has_gap(vertex_indices) else ""

    def _solve_rounded(self, graph: Graph, vertex_indices: Array) -> None:
        """Try the floating-point methods at rounded weights, if the exact ones are too long for them."""
        weights, start = self.reduction.weights[vertex_indices], self._get_local_incumbent(vertex_indices)
        if has_small_coefficients(weights):
            return
        create_search = partial(MaximumSearch, graph, max_bytes=self.max_bytes, context=self.context)
        search = RoundedSearch(weights, get_max_total_weight(len(weights)), create_search, start)
        try:
            search.solve()
        except UnprovenError as error:
            if isinstance(error, CutShort):
                raise
        finally:
            self.method_names |= search.method_names
            self._update_incumbent(vertex_indices, search.get_incumbent())

    def _run_candidate(self, candidate: CandidatePlan, vertex_indices: Array) -> None:
        """Without a time limit, a candidate that is predicted to be intractable gets a timeout."""
        context = self.context
        is_intractable = candidate.cost.seconds > cost_model.MAX_ONLY_METHOD_SECONDS
        has_timeout = is_intractable and math.isinf(context.time_limit)
        timeout = cost_model.MAX_PROOF_SECONDS if has_timeout else math.inf
        context.set_timeout(timeout)
        incumbents = candidate.solver.iter_incumbents(self._get_local_incumbent(vertex_indices), context)
        try:
            for incumbent in incumbents:
                self.method_names[candidate.method] = None
                self._update_incumbent(vertex_indices, incumbent)
                if not self._has_gap(vertex_indices):
                    break
        except TimeLimitError:
            if not has_timeout:
                raise
            reason = f"no proof was found in {format_duration(timeout)}; a `time_limit` replaces that timeout"
            raise TimeLimitError(reason) from None
        context.set_timeout(math.inf)

    def _improve_locally(self, graph: Graph, vertex_indices: Array, predicted_seconds: float) -> None:
        """Spend a fraction of the predicted time of the proof on local search."""
        limit = self.context.time_limit
        max_seconds = SEARCH_FRACTION_OF_TIME_LIMIT * (
            cost_model.UNPROVEN_BOUNDS_SECONDS if math.isinf(limit) else limit
        )
        seconds = min(SEARCH_FRACTION_OF_PLAN * predicted_seconds, max_seconds)
        if seconds < MIN_SEARCH_SECONDS or self._is_implicit or not self._has_gap(vertex_indices):
            return
        work = int(seconds / cost_model.LOCAL_SEARCH_ARC_SECONDS)
        restart_count = min(
            max(work // (MIN_RESTART_WORK_PER_ARC * len(graph.indices)), 1), MAX_RESTART_COUNT
        )
        problem, sets = WeightedReduction(graph, self.reduction.weights[vertex_indices]), dict[int, Array]()

        def search(index: int, token: CancellationToken) -> None:
            sets[index] = self._search_locally(problem, 1 + index, work // restart_count, token)

        self.context.report_progress("local search")
        try:
            self._run_jobs([partial(search, index) for index in range(restart_count)])
        finally:
            for _, is_member in sorted(sets.copy().items()):
                self._update_incumbent(vertex_indices, Incumbent(is_member, int(problem.weights.sum())))

    def _search_locally(
        self, problem: WeightedReduction, index: int, work: int, token: CancellationToken
    ) -> Array:
        generator, self.method_names["local search"] = self.streams.create_generator(index), None
        return find_heavy_independent_set(
            problem.graph, problem.weights.astype(float), generator, work, token
        )

    def _get_local_incumbent(self, selection: Array | slice) -> Incumbent:
        weights = self.reduction.weights
        is_member = np.zeros(len(weights), bool) if self.is_member is None else self.is_member
        terms = weights if self.bound_terms is None else self.bound_terms
        return Incumbent(is_member[selection], int(terms[selection].sum()))

    def _get_bounds(self, selection: Array | slice = slice(None)) -> tuple[int, int]:
        """Return the weight of the best set and the upper bound, on `selection` and the removed vertices."""
        (is_member, upper_bound), offset = self._get_local_incumbent(selection), self.reduction.offset
        return offset + int(self.reduction.weights[selection][is_member].sum()), offset + upper_bound

    def _has_gap(self, selection: Array | slice) -> bool:
        if self.target_weight is not None:
            weight, upper_bound = self._get_bounds()
            if not weight < self.target_weight <= upper_bound:
                return False
        weight, upper_bound = self._get_bounds(selection)
        return weight < upper_bound

    def _update_incumbent(self, vertex_indices: Array, incumbent: Incumbent) -> None:
        """Keep the heavier set and the smaller bound."""
        assert self.is_member is not None and self.bound_terms is not None
        current, weights = self._get_local_incumbent(vertex_indices), self.reduction.weights[vertex_indices]
        if weights[incumbent.is_member].sum() > weights[current.is_member].sum():
            self.is_member[vertex_indices] = incumbent.is_member
        if incumbent.upper_bound < current.upper_bound:
            self.bound_terms[vertex_indices] = (np.arange(len(weights)) == 0) * incumbent.upper_bound

    def _describe_gap(self) -> None:
        weight, upper_bound = self._get_bounds()
        self.context.detail = f"gap at most {upper_bound / weight - 1:.2%}"

    def _run_job(self, job: Callable[[CancellationToken], None]) -> None:
        if len(self.graph.indices) > MAX_INLINE_ARC_COUNT:
            self._run_jobs([job])
        else:
            self.context.check_deadline()
            job(CancellationToken())

    def _run_jobs(self, jobs: list[Callable[[CancellationToken], None]]) -> None:
        """Run the jobs on threads. If they are cancelled, give them time to store their partial results."""
        events: list[threading.Event] = []

        def run_job(job: Callable[[CancellationToken], None], token: CancellationToken) -> None:
            events.append(event := threading.Event())
            try:
                job(token)
            finally:
                event.set()

        try:
            list(self.context.map_batches(run_job, jobs))
        finally:
            all(event.wait(CANCELLATION_SECONDS) for event in events)
