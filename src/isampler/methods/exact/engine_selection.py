"""The search for the cheapest engine. It counts its own operations and never reads the clock."""

import math
from functools import partial

import numpy as np

from isampler.arrays import Array
from isampler.methods.base import ResourceLimits
from isampler.methods.exact import orders
from isampler.methods.exact.branching import BranchingEngine, get_trial_bucket_count
from isampler.methods.exact.branching_workspace import BitGraph
from isampler.methods.exact.contraction import Contraction, build_contraction
from isampler.methods.exact.engine import Engine, select_fastest
from isampler.methods.exact.kernels.circuit import UNLIMITED, CircuitLimits
from isampler.methods.exact.kernels.join_tree import MAX_BAG_SIZE
from isampler.methods.exact.orders import HIGH_TEMPERATURE, LOW_TEMPERATURE
from isampler.methods.exact.query import Query
from isampler.methods.exact.tree_size_estimator import estimate_work, try_clique_branching
from isampler.methods.exact.variable_elimination import select_elimination_engine
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

MAX_SPARSE_BRANCHING_VERTICES, MAX_DENSE_BRANCHING_VERTICES = 256, 8192
MIN_DENSE_DEGREE = 32  # a graph is dense if this many vertices have this many neighbors,
MAX_DENSE_SET_SIZE = 400  # and the Caro-Wei bound on its independence number is below this
TRIAL_SWEEP_COUNT = 5  # if none of these sweep orders beats minimum degree, the graph is not a lattice
MAX_WIDTH_RATIO = 1.15  # a sweep whose front is this much wider than the narrowest is not measured
MIN_PLANAR_VERTICES = 300  # a smaller graph is always annealed at high temperature
MAX_IMPROVED_RATIO = 0.9  # a round stalls unless it multiplies the cost by less than this
MAX_LATE_GAIN_FACTOR = 10  # after a stall, the last two rounds do not reduce the cost by more
MAX_PROBE_COUNT = 64
MAX_CORE_VERTICES = 160  # if minimum degree leaves more, annealing does not reach MAX_BAG_SIZE
MIN_NODE_COUNT, MAX_NODE_COUNT = 1 << 12, 1 << 19  # the range of the limit on one decision diagram
MAX_TERM_RATIO = 3  # measuring a circuit stops at this multiple of the best circuit's terms
NODE_BUDGET_BYTES = 400  # of the memory limit for each node, since several diagrams exist at once
FIRST_ROUND_SECONDS, EARLY_ROUND_SECONDS, MAX_ROUND_SECONDS = 0.004, 0.2, 20.0
MIN_CHAIN_SECONDS, MAX_CHAIN_COUNT = 0.5, 16  # shorter annealing chains give worse orders for equal work
CHAINS_PER_MEASUREMENT = 8  # their estimated costs rank the chains, and only the best are measured
EARLY_CLIQUE_SECONDS = 0.03  # for the first trial of clique branching
MIN_LATE_CLIQUE_SECONDS = 0.5  # the predicted time from which it is tried again
MAX_PROBING_SECONDS = 1.0  # longer probing hardly improves the prediction for branching
PROBE_ERROR_FACTOR = 30  # the prediction from probes errs by less
EARLY_GAIN_FACTOR, LATE_GAIN_FACTOR = 1e5, 300  # further annealing reduces the cost by less
SLICING_EXPONENT = 0.3  # slicing multiplies the time by about this power of the factor of memory saved


def select_engine(
    query: Query, limits: ResourceLimits, budget_seconds: float, context: ExecutionContext
) -> Engine | None:
    """Return the cheapest engine found for a connected model, in a fraction of `budget_seconds`."""

    def search_engines(token: CancellationToken) -> Engine | None:
        return EngineSearch(query, limits, budget_seconds, context, token).find_engine()

    return context.run_job(search_engines, lambda _: context.report_progress("planning"))


def _is_branching_feasible(query: Query) -> bool:
    degrees = query.model.graph.degrees
    is_dense = np.count_nonzero(degrees >= MIN_DENSE_DEGREE) >= MIN_DENSE_DEGREE
    is_dense &= (1 / (degrees + 1)).sum() < MAX_DENSE_SET_SIZE
    return len(degrees) <= (MAX_DENSE_BRANCHING_VERTICES if is_dense else MAX_SPARSE_BRANCHING_VERTICES)


class EngineSearch:
    """Alternates between annealing the order and probing the branching tree, in rounds of doubling length."""

    def __init__(
        self,
        query: Query,
        limits: ResourceLimits,
        budget_seconds: float,
        context: ExecutionContext,
        token: CancellationToken,
    ) -> None:
        self.query, self.limits, self.budget_seconds = query, limits, budget_seconds
        self.context, self.token = context, token
        self.contraction: Contraction | None = None
        self.branching: BranchingEngine | None = None
        # None once there is nothing more to learn about branching.
        self.bit_graph = BitGraph(query.graph, query.first_guard) if _is_branching_feasible(query) else None
        self.elimination_seconds, self.spent_seconds = math.inf, 0.0
        self.schedule, self.stall_count = HIGH_TEMPERATURE, 0  # it counts consecutive stalled rounds

    def find_engine(self) -> Engine | None:
        order, round_seconds = self._try_initial_orders(), FIRST_ROUND_SECONDS
        self._try_cliques(EARLY_CLIQUE_SECONDS if order is None else 0)
        self._try_branching(round_seconds)
        while round_seconds < MAX_ROUND_SECONDS and self._can_spend(round_seconds):
            if order is None and PROBE_ERROR_FACTOR * self._best_seconds < self.budget_seconds:
                break  # branching has no alternative, and is certainly affordable
            is_intractable = self._best_seconds > MAX_LATE_GAIN_FACTOR * self.budget_seconds
            if self.stall_count and is_intractable and not self._can_spend(4 * round_seconds):
                break
            if not self.contraction and round_seconds > EARLY_ROUND_SECONDS:
                order = None  # its bags are still too large
            gain = EARLY_GAIN_FACTOR if round_seconds < EARLY_ROUND_SECONDS else LATE_GAIN_FACTOR
            if order is not None and self._is_competitive(self.elimination_seconds, gain):
                order = self._anneal_order(order, round_seconds)
            is_competitive = self._is_competitive(self._branching_seconds, PROBE_ERROR_FACTOR)
            if round_seconds < MAX_PROBING_SECONDS and is_competitive:
                self._try_branching(round_seconds)
            round_seconds *= 2
        if self._best_seconds > MIN_LATE_CLIQUE_SECONDS:
            self._try_cliques(min(self.budget_seconds, self._best_seconds) / 2)
        if not self.contraction:
            return self.branching
        limits = self.limits._replace(max_seconds=min(self.limits.max_seconds, self._branching_seconds))
        has_cluster = bool(self.context.executor)
        engine = select_elimination_engine(self.query, self.contraction, limits, self.token, has_cluster)
        return select_fastest([self.branching, engine]) if self.branching else engine

    @property
    def _branching_seconds(self) -> float:
        return self.branching.predicted_seconds if self.branching else math.inf

    @property
    def _best_seconds(self) -> float:
        return min(self.elimination_seconds, self._branching_seconds)

    @property
    def _max_search_seconds(self) -> float:
        fractions = cost_model.SEARCH_FRACTION_OF_BEST, cost_model.SEARCH_FRACTION_WITHOUT_PROGRESS
        max_seconds = cost_model.SEARCH_FRACTION_OF_BUDGET * self.budget_seconds
        return min(max_seconds, fractions[self.stall_count >= 2] * self._best_seconds)

    def _can_spend(self, seconds: float) -> bool:
        return self.spent_seconds + seconds <= self._max_search_seconds

    def _is_competitive(self, predicted_seconds: float, gain: float) -> bool:
        """Return True if there is no prediction, or if dividing it by `gain` would select its engine."""
        max_seconds = gain * min(self.budget_seconds, self._best_seconds)
        return math.isinf(predicted_seconds) or predicted_seconds < max_seconds

    def _try_initial_orders(self) -> Array | None:
        """Measure the minimum-degree and sweep orders. Return the initial order for annealing, if any."""
        eliminated, remaining = orders.order_by_minimum_degree(self.query.graph, MAX_BAG_SIZE - 1, self.token)
        if not len(eliminated):  # every degree is too high for any order
            return None
        if not len(remaining):
            self._measure_order(eliminated)
        initial, graph, min_width = self.contraction, self.query.model.graph, MAX_BAG_SIZE
        for index, order in enumerate(orders.iter_sweep_orders(graph)):
            is_unimproved = initial and self.contraction is initial
            if not self._can_spend(0) or (index == TRIAL_SWEEP_COUNT and is_unimproved):
                break
            width = int(orders.compute_front_widths(graph, order).max())
            if width < min(MAX_WIDTH_RATIO * min_width, MAX_BAG_SIZE):
                min_width = min(min_width, width)
                self._measure_order(np.argsort(np.argsort(order)[self.query.owner_indices], kind="stable"))
        if self.contraction is not initial and len(eliminated) > MIN_PLANAR_VERTICES:
            self.schedule = LOW_TEMPERATURE
        is_promising = self.contraction or len(remaining) <= MAX_CORE_VERTICES
        return np.append(eliminated, remaining) if is_promising else None

    def _measure_order(self, order: Array) -> None:
        """Build the contraction of `order`, and keep it if it is the cheapest so far."""
        max_bytes, best = self.limits.max_bytes, self.contraction
        max_nodes = max(self._max_search_seconds / cost_model.DIAGRAM_NODE_SECONDS / 128, MIN_NODE_COUNT)
        max_nodes = min(max_nodes, MAX_NODE_COUNT, max_bytes // NODE_BUDGET_BYTES + 64)
        max_terms = min(MAX_TERM_RATIO * int(best.term_count), UNLIMITED) if best else UNLIMITED
        limits = CircuitLimits(int(max_nodes), max_terms)
        if not (contraction := build_contraction(self.query.workloads[0], order, limits, self.token)):
            self.spent_seconds += cost_model.CIRCUIT_SECONDS + cost_model.CIRCUIT_VERTEX_SECONDS * len(order)
            return
        self.spent_seconds += contraction.build_seconds
        slicing_factor = math.pow(max(contraction.peak_bytes / max_bytes, 1), SLICING_EXPONENT)
        seconds = contraction.pass_seconds * contraction.workload.pass_count * slicing_factor
        seconds += cost_model.FIRST_TOUCH_BYTE_SECONDS * min(contraction.peak_bytes, max_bytes)
        if seconds < self.elimination_seconds:
            self.contraction, self.elimination_seconds = contraction, seconds

    def _anneal_order(self, order: Array, seconds: float) -> Array:
        """Anneal the best order, or `order` if none has a contraction yet, in independent chains."""
        order = self.contraction.sort_order_by_cost() if self.contraction else order
        target = MAX_IMPROVED_RATIO * self.elimination_seconds
        chain_count = int(min(max(seconds / MIN_CHAIN_SECONDS, 1), MAX_CHAIN_COUNT))
        move_count = int(seconds / chain_count / cost_model.TREE_ROTATION_SECONDS)
        job = partial(orders.anneal_order, self.query.graph, order, self.schedule)
        move_counts = range(move_count, move_count + chain_count)  # each is also the seed of its chain
        chains = self.context.map_batches(job, move_counts, on_wait=lambda _: self.token.raise_if_cancelled())
        best_chains = sorted(chains, key=lambda chain: chain[0])[: 1 + chain_count // CHAINS_PER_MEASUREMENT]
        self.spent_seconds += seconds
        for _, candidate in best_chains:
            self._measure_order(candidate)
        self.stall_count = 0 if self.elimination_seconds < target else self.stall_count + 1
        if self.stall_count and len(order) > MIN_PLANAR_VERTICES:
            self.schedule = HIGH_TEMPERATURE if self.schedule is LOW_TEMPERATURE else LOW_TEMPERATURE
        return best_chains[0][1]

    def _try_branching(self, seconds: float) -> None:
        """Spend half of `seconds` on a trial count and, if that does not finish, half on probes."""
        probe_seconds, graph = cost_model.PROBE_VERTEX_SECONDS * self.query.vertex_count, self.bit_graph
        if not graph or (self._best_seconds < math.inf and not self._can_spend(seconds + probe_seconds)):
            return
        seconds, max_bytes = max(seconds, probe_seconds), self.limits.max_bytes
        engine = BranchingEngine(self.query, graph, get_trial_bucket_count(seconds, graph, max_bytes))
        work: float | None = engine.try_count(seconds / 2, self.token)
        self.bit_graph = graph if work is None else None
        if work is None:
            probe_count = int(min(max(seconds / 4 / probe_seconds, 1), MAX_PROBE_COUNT))
            work = max(estimate_work(engine, probe_count, seconds / 2, self.token), engine.to_work(seconds))
            self.spent_seconds += probe_count * probe_seconds
        engine.set_predictions(work, max_bytes)
        self.branching, self.spent_seconds = engine, self.spent_seconds + seconds

    def _try_cliques(self, max_seconds: float) -> None:
        """The work of clique branching is hard to predict, so only a finished count is accepted."""
        if self.bit_graph and not self.query.model.maximal and max_seconds >= FIRST_ROUND_SECONDS:
            limits = self.limits._replace(max_seconds=max_seconds)
            if engine := try_clique_branching(self.query, self.bit_graph, limits, self.token):
                self.branching, self.bit_graph = engine, None
