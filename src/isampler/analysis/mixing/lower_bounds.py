"""Lower bounds on the mixing time, from two disjoint independent sets X and Y, the `starts`.

The bounds from the size of X and from a bottleneck are deterministic. The third simulates the distinguishing
statistic |I ∩ X| - |I ∩ Y|: while its distributions from the two starts differ, the chain has not mixed.
"""

import math
from functools import partial

import numpy as np

from isampler.analysis.mixing.coupling import BUDGET_OPERATIONS, estimate_step_operations
from isampler.analysis.mixing.kernels.enumeration import add_greedily
from isampler.analysis.mixing.result import Curve, MixingResult
from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search, label_components
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.mcmc.kernels.single_site import RandomBuffer, StepTables, run_steps
from isampler.mcmc.simulation import BATCH_STEP_COUNT, run_batches
from isampler.mcmc.transition_rules import TransitionRule, build_step_tables, encode_state
from isampler.runtime.context import ExecutionContext

RELATIVE_MARGIN = 1e-6  # far above the rounding error of any sum of logarithms here
MAX_LOG_STEPS = 690.0  # a larger lower bound is reduced to this, so that it fits in a float
PILOT_PAIR_COUNT, MAX_PAIR_COUNT = 4, 1000
MIN_BUDGET_SWEEPS = 40  # the budget of one chain, however large the graph
TIMES_PER_DOUBLING = 6


def find_distant_starts(graph: Graph) -> Array:
    """Return two disjoint, large independent sets as 0/1 rows: the color classes of a bipartite component."""
    labels, tails = label_components(graph), graph.tails
    parity = breadth_first_search(graph, np.arange(graph.vertex_count))[1] % 2
    conflicts = np.bincount(labels[tails[parity[tails] == parity[graph.indices]]], minlength=len(labels))
    order = np.lexsort((graph.degrees, parity * (conflicts[labels] == 0)))
    starts = np.zeros((2, graph.vertex_count), np.uint8)
    add_greedily(graph.indptr, graph.indices, order, starts[0])
    add_greedily(graph.indptr, graph.indices, order[starts[0, order] == 0], starts[1])
    return starts


def bound_by_start_size(model: Model, start: Array, eps: float) -> int:
    """Bound τ(`eps`): a step removes at most one vertex of `start`, and a stationary set contains few."""
    size = int(start.sum())
    max_overlap = model.free_probabilities[start == 1].sum() + math.sqrt(-size * math.log1p(-eps) / 2)
    is_initially_unmixed = eps < 1 - 1 / (model.graph.vertex_count + 1) - RELATIVE_MARGIN
    return max(math.ceil(size - max_overlap * (1 + RELATIVE_MARGIN)), int(is_initially_unmixed))


def bound_by_bottleneck(
    model: Model, rule: TransitionRule, starts: Array, eps: float
) -> tuple[int, Curve | None]:
    """Bound τ(`eps`) by the time to leave the subsets of one start, maximized over the components."""
    labels = label_components(model.graph)
    log_totals = np.array([np.bincount(labels, np.logaddexp(0, model.log_weights) * row) for row in starts])
    with np.errstate(divide="ignore"):  # a start with no vertex in a component has no nonempty subset there
        log_opposite = (log_totals + np.log(-np.expm1(-log_totals)))[::-1]
    outside_mass = np.exp(log_opposite - np.logaddexp(log_totals, log_opposite)) * (1 - RELATIVE_MARGIN)
    log_rates = np.full(log_totals.shape, -np.inf)
    for start, row in zip(starts, log_rates, strict=True):
        np.logaddexp.at(row, labels[start == 0], _compute_log_entry_rates(model, rule, start)[start == 0])
    outside_mass, log_rates = outside_mass[outside_mass > eps], log_rates[outside_mass > eps]
    if not len(outside_mass):
        return 0, None
    times = np.exp(np.minimum(np.log(outside_mass - eps) - log_rates, MAX_LOG_STEPS)) * (1 - RELATIVE_MARGIN)
    # The distance is at least the line from (0, mass) through (bound, eps).
    mass, bound = outside_mass[times.argmax()], times.max()
    steps = sorted({int(time) for time in np.linspace(0, 1.5 * bound, 100)})
    values = (max(float(mass - (mass - eps) * (time / bound)), 0.0) for time in steps)
    return math.ceil(bound), Curve("lower bound from a bottleneck", tuple(steps), tuple(values))


def _compute_log_entry_rates(model: Model, rule: TransitionRule, start: Array) -> Array:
    """Return each vertex's log probability of entering in one step from a stationary subset of `start`."""
    graph, is_arc_to_start = model.graph, start[model.graph.indices] == 1
    tails, log_weights = graph.tails[is_arc_to_start], model.log_weights[graph.indices[is_arc_to_start]]
    log_free = -np.bincount(tails, np.logaddexp(0, log_weights), graph.vertex_count)
    tiny = np.finfo(np.float64).tiny  # rounding a rate up keeps the bound valid
    log_entry = np.log(rule.add + tiny)
    if len(rule.swap):
        np.logaddexp.at(log_entry, tails, log_weights + np.log(rule.swap[is_arc_to_start] + tiny))
    return log_free + log_entry - math.log(graph.vertex_count)


def bound_by_statistic(
    model: Model, starts: Array, result: MixingResult, log_delta: float, context: ExecutionContext
) -> tuple[int, Curve | None]:
    """Bound τ for the `chain` and `eps` of `result`, or return 0 if its `lower` cannot be improved.

    The bound fails with probability at most exp(`log_delta`).
    """
    graph, eps, known_bound = model.graph, result.eps, result.lower or 0
    squared_margin = (math.log(2) - log_delta) / 2  # of the DKW inequality, times the number of pairs
    min_pair_count = math.ceil(squared_margin / (0.8 * (0.5 - eps)) ** 2) if eps < 0.5 else math.inf
    budget_steps = BUDGET_OPERATIONS / estimate_step_operations(graph) / 2
    max_steps = max(budget_steps / min_pair_count, MIN_BUDGET_SWEEPS * graph.vertex_count)
    if min_pair_count > MAX_PAIR_COUNT or known_bound >= max_steps:
        return 0, None
    tables, codes = build_step_tables(model, result.chain), np.stack([encode_state(graph, x) for x in starts])

    def sample_statistic(first: float, last: float, pair_count: int, stream_name: str) -> tuple[Array, Array]:
        """Return geometrically spaced times, and the statistic by pair, start and time."""
        first = min(max(first, 1), last)
        time_count = 2 + int(TIMES_PER_DOUBLING * math.log2(last / first))
        times = np.unique(np.geomspace(first, last, time_count).astype(np.int64))
        job = partial(_simulate_pairs, tables, codes, times), context.create_streams(stream_name)
        batch_size = BATCH_STEP_COUNT // (2 * int(times[-1] + codes.size))
        return times, np.concatenate(list(run_batches(job, pair_count, batch_size, "lower bound", context)))

    horizon = 8.0 * graph.vertex_count  # increased until the statistics of a pilot pair cross
    while horizon < max_steps:
        times, values = sample_statistic(horizon / 8, horizon, PILOT_PAIR_COUNT, "horizon")
        if (has_crossed := (values[:, 0] <= values[:, 1]).any(axis=0)).any():
            horizon = 2.0 * times[has_crossed][0] + graph.vertex_count
            break
        horizon *= 4
    horizon = min(horizon, max_steps)
    pair_count = int(min(max(min_pair_count, budget_steps / horizon), MAX_PAIR_COUNT))
    times, values = sample_statistic(max(known_bound / 2, horizon / 256), horizon, pair_count, "separation")
    distances = np.array([_compute_ks_statistic(*column) / 2 for column in values.T])
    # Fixed-sequence testing: stopping at the first failure needs no correction for multiple tests.
    has_passed = np.logical_and.accumulate(distances - math.sqrt(squared_margin / pair_count) > eps)
    curve = Curve("lower bound from a statistic", tuple(times.tolist()), tuple(distances.tolist()))
    return int(times[has_passed].max(initial=-1)) + 1, curve


def _simulate_pairs(
    tables: StepTables, codes: Array, times: Array, buffer: RandomBuffer, pair_count: int, cancel_flag: Array
) -> Array:
    rows, (first, second) = np.tile(codes, (pair_count, 1)), codes == 1
    values = np.empty((2 * pair_count, len(times)), np.int64)
    for column, step_count in enumerate(np.diff(times, prepend=0)):
        run_steps(tables, buffer, rows, step_count, cancel_flag)
        if cancel_flag[0]:
            break
        states = rows == 1
        values[:, column] = np.count_nonzero(states & first, 1) - np.count_nonzero(states & second, 1)
    return values.reshape(pair_count, 2, -1)


def _compute_ks_statistic(high: Array, low: Array) -> float:
    """Return the one-sided Kolmogorov-Smirnov statistic, the maximum of CDF(`low`) - CDF(`high`)."""
    low = np.sort(low)
    return float((np.arange(1, len(low) + 1) - np.sort(high).searchsorted(low, "right")).max() / len(low))
