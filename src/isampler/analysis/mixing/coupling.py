"""An upper bound on the mixing time, from the coalescence times of independent bounding chains.

A bounding chain encloses coupled copies of the chain from every initial state. By the coupling inequality,
the probability that it has not coalesced by time t bounds the total variation distance at time t.
"""

import math
from functools import partial

import numpy as np

from isampler.analysis.mixing.kernels.coalescence import measure_coalescence
from isampler.analysis.mixing.result import Curve
from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.mcmc.kernels.single_site import RandomBuffer, StepTables
from isampler.mcmc.simulation import BATCH_STEP_COUNT, run_batches
from isampler.mcmc.transition_rules import build_step_tables
from isampler.runtime.context import ExecutionContext

PILOT_RUN_COUNT, DEFAULT_RUN_COUNT, MAX_RUN_COUNT = 3, 2000, 1_000_000
TIMEOUT_SWEEPS, TIMEOUT_OPERATIONS = 400, 2e8  # a run times out after the longer of these without progress
BUDGET_OPERATIONS = 2e9  # for the simulations behind one bound
MAX_BLOCK_EPS = 0.25  # a smaller `eps` is reached by several blocks, unless the budget allows more runs


def estimate_step_operations(graph: Graph) -> float:
    """Return the approximate operation count of one step, for budgets that do not depend on the clock."""
    return 6 + graph.edges / graph.vertex_count


def bound_by_coupling(
    model: Model, chain: str, eps: float, log_delta: float, budget_fraction: float, context: ExecutionContext
) -> tuple[int | None, Array]:
    """Return an upper bound on τ(`eps`) or None, and the sorted coalescence times, infinite for timeouts.

    The bound fails with probability at most exp(`log_delta`). The pilot only sets the size of the experiment.
    """
    tables, step_operations = build_step_tables(model, chain), estimate_step_operations(model.graph)
    timeout = max(TIMEOUT_SWEEPS * model.graph.vertex_count, int(TIMEOUT_OPERATIONS / step_operations))
    job = partial(_time_runs, tables, timeout), context.create_streams("pilot")
    pilot_times = np.concatenate(list(run_batches(job, PILOT_RUN_COUNT, 1, "pilot coupling", context)))
    if (pilot_times < 0).all():
        return None, np.full(PILOT_RUN_COUNT, np.inf)
    mean_steps, timeout = np.abs(pilot_times).mean(), max(timeout, 4 * int(pilot_times.max()))
    max_run_count = budget_fraction * BUDGET_OPERATIONS / (step_operations * mean_steps)
    run_count, block_count = _plan_runs(eps, log_delta, max_run_count)
    max_late_count = find_binomial_quantile(run_count, eps ** (1 / block_count), log_delta)
    job = partial(_time_runs, tables, timeout), context.create_streams("meeting")
    batches, timeout_count = [], 0
    for times in run_batches(job, run_count, int(BATCH_STEP_COUNT / mean_steps), "coupling", context):
        batches.append(np.where(times < 0, np.inf, times))
        if (timeout_count := timeout_count + int((times < 0).sum())) > max_late_count:
            return None, np.sort(np.concatenate(batches))
    times = np.sort(np.concatenate(batches))
    return block_count * int(times[run_count - 1 - max_late_count]), times


def summarize_coalescence(times: Array) -> tuple[dict[str, int | None], Curve | None]:
    """Return the statistics in `MixingResult` of the sorted coalescence `times`, and their tail function."""
    finite_times = times[np.isfinite(times)]
    fields: dict[str, int | None] = {"runs": len(times), "runs_met": len(finite_times)}
    for name, fraction in (("meeting_min", 0), ("meeting_median", 0.5), ("meeting_max", 1)):
        time = times[round(fraction * (len(times) - 1))]
        fields[name] = int(time) if math.isfinite(time) else None
    if not len(finite_times):
        return fields, None
    steps = np.unique(np.append(0, finite_times[np.linspace(0, len(finite_times) - 1, 400).astype(int)]))
    tail = 1 - finite_times.searchsorted(steps, "right") / len(times)
    return fields, Curve("fraction of uncoalesced runs", tuple(map(int, steps)), tuple(tail.tolist()))


def find_binomial_quantile(trial_count: int, probability: float, log_delta: float) -> int:
    """Return the largest j with ln P(Binomial(`trial_count`, `probability`) ≤ j) ≤ `log_delta`, or -1."""
    counts, log_complement = np.arange(trial_count), math.log1p(-probability)
    log_ratios = np.log((trial_count - counts) / (counts + 1)) + math.log(probability) - log_complement
    log_masses = trial_count * log_complement + np.append(0, np.cumsum(log_ratios[:-1]))
    return int(np.count_nonzero(np.logaddexp.accumulate(log_masses) <= log_delta - 1e-6)) - 1


def _plan_runs(eps: float, log_delta: float, max_run_count: float) -> tuple[int, int]:
    """Return the run count, and the number b of blocks, each uncoalesced with probability `eps`^(1/b)."""

    def count_required_runs(block_eps: float) -> float:
        return (log_delta - 1e-5) / math.log1p(-block_eps) + 1

    preferred_count = min(max(DEFAULT_RUN_COUNT, 30 / eps), max_run_count, MAX_RUN_COUNT)
    run_count, block_count = int(max(preferred_count, count_required_runs(max(eps, MAX_BLOCK_EPS)))), 1
    while (root := eps ** (1 / block_count)) < MAX_BLOCK_EPS and count_required_runs(root) > run_count:
        block_count += 1
    return run_count, block_count


def _time_runs(tables: StepTables, timeout: int, buffer: RandomBuffer, count: int, cancel: Array) -> Array:
    bounds, times = np.empty((2, len(tables.thresholds)), np.int32), np.empty(count, np.int64)
    measure_coalescence(tables, buffer, bounds, timeout, times, cancel)
    return times
