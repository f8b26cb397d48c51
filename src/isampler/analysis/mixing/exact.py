"""Analysis of the transition matrix. Each stage yields the fields of `MixingResult` that it determines."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from isampler.analysis.mixing import spectrum, state_space
from isampler.analysis.mixing.markov import Sparse
from isampler.analysis.mixing.matrix_powers import ROUNDOFF
from isampler.analysis.mixing.orbits import find_orbits
from isampler.analysis.mixing.result import MixingResult
from isampler.analysis.mixing.worst_case_distance import BYTES_PER_ENTRY, MixingTimeSearch, normalize_logs
from isampler.arrays import Array
from isampler.errors import CutShort
from isampler.graphs.model import Model
from isampler.mcmc.transition_rules import build_transition_rule
from isampler.runtime.context import ExecutionContext

MAX_RATIONAL_STATE_COUNT, MAX_RATIONAL_STEP_COUNT = 64, 32
PRECISION_REASON = "rounding error prevents an upper bound: the chain is too slow, or `eps` is near a tie"


def is_never_mixed(result: MixingResult) -> bool:
    """Return True if τ is infinite: a chain of period 2 stays at a distance of at least 1/2."""
    return result.period == 2 and result.eps < 0.5


def get_max_dense_state_count(max_bytes: int) -> int:
    """Return the largest state count for which the mixing time itself is computed."""
    return max(min(state_space.MAX_DENSE_STATE_COUNT, int(math.sqrt(max_bytes / BYTES_PER_ENTRY))), 1)


def analyze_matrix(
    model: Model, tree: Array, result: MixingResult, max_bytes: int, context: ExecutionContext, is_full: bool
) -> Iterator[dict[str, Any]]:
    """Analyze the chain of `result` on the states in `tree`. `is_full` adds the spectrum and the curve."""
    context.report_progress("building the matrix")
    vertex_count, eps, rule = model.graph.vertex_count, result.eps, build_transition_rule(model, result.chain)
    space = state_space.build_state_space(tree, vertex_count, context)
    matrix = context.run_job(lambda _: state_space.build_transition_matrix(model, rule, space, max_bytes))
    sets = space.build_matrix(np.ones(len(space.members), np.uint8), space.members, vertex_count)
    log_weights = space.compute_log_weights(model)
    stationary, is_dense = normalize_logs(log_weights), len(tree) <= get_max_dense_state_count(max_bytes)
    yield {"method": "exact", "states": len(tree), "matrix": matrix, "stationary": stationary, "sets": sets}
    if is_full and len(tree) > 1:
        context.report_progress("spectral gap")
        gap, vector = context.run_job(lambda _: spectrum.compute_gap(matrix, stationary, is_dense, context))
        yield {"spectral_gap": gap}
        if gap and gap < 0.5 and eps < 0.5:  # the true gap is no larger, and d(t) ≥ (1 - gap)^t / 2
            steps = math.log(2 * eps) / math.log1p(-gap * (1 + 10 * spectrum.MAX_RELATIVE_RESIDUAL))
            yield {"lower": math.floor(steps), "lower_method": "the spectral gap", "lower_curve": None}
        if len(tree) <= spectrum.MAX_CONDUCTANCE_STATE_COUNT:
            value = spectrum.compute_conductance(matrix, log_weights)
            yield {"conductance": value, "conductance_lower": value, "conductance_upper": value}
        else:
            value = context.run_job(lambda _: spectrum.bound_conductance(matrix, stationary, vector))
            yield {"conductance_lower": min((gap or 0.0) / 2, value), "conductance_upper": value}
    if not is_dense:
        return
    log_error = ROUNDOFF * (tree[:, 0].max() + 2) * (sets @ np.abs(model.log_weights)).max()
    orbits = find_orbits(model, sets, log_weights)
    search = MixingTimeSearch(matrix, orbits, log_error, eps, max_bytes, context)
    if is_never_mixed(result):
        yield {"curve": search.compute_curve(4 * vertex_count)}
        return
    try:
        search.find_bounds()
    except CutShort, KeyboardInterrupt:
        yield _to_fields(search.lower, search.upper)
        raise
    lower, upper = _resolve_tie(model, result.chain, sets, search)
    yield _to_fields(lower, upper)
    if is_full:
        yield {"curve": search.compute_curve(1.5 * lower)}


def _to_fields(lower: int, upper: float) -> dict[str, Any]:
    upper_fields = {"upper": int(upper)} if math.isfinite(upper) else {"reason": PRECISION_REASON}
    return {"lower": lower, "lower_method": "the transition matrix", "lower_curve": None, **upper_fields}


def _resolve_tie(model: Model, chain: str, sets: Sparse, search: MixingTimeSearch) -> tuple[int, float]:
    """Refine the bounds of a small chain with integer fugacities, in rational arithmetic.

    Floating point cannot decide a distance that equals `eps`, which is common at 1/4.
    """
    lower, upper = search.lower, search.upper
    is_small = sets.shape[0] <= MAX_RATIONAL_STATE_COUNT and lower <= MAX_RATIONAL_STEP_COUNT
    if lower == upper or model.integer_weights is None or not is_small:
        return lower, upper
    graph, fugacities = model.graph, np.array([Fraction(x) for x in model.integer_weights.tolist()], object)
    states = {frozenset(np.flatnonzero(row).tolist()): index for index, row in enumerate(sets.toarray())}
    weights = np.array([math.prod(fugacities[list(state)], start=Fraction(1)) for state in states], object)
    add, remove, swap = build_transition_rule(model, chain, fugacities)
    moves = [(x, x ^ {v}, (remove if v in x else add)[v]) for x in states for v in range(len(add))]
    swaps = list(zip(graph.tails.tolist(), graph.indices.tolist(), swap, strict=False))
    moves += [(x, x - {u} | {v}, rate) for x in states for v, u, rate in swaps if u in x]
    moves = [(x, y, rate / graph.vertex_count) for x, y, rate in moves if y in states]
    distributions = np.eye(len(states), dtype=object)
    for step in range(MAX_RATIONAL_STEP_COUNT + 1):
        distance = np.abs(distributions - weights / weights.sum()).sum(axis=1).max() / 2
        if step >= lower and distance <= Fraction(str(search.eps)):
            return step, step
        previous = distributions.copy()
        for source, target, probability in moves:
            flow = previous[:, states[source]] * probability
            distributions[:, states[source]] -= flow
            distributions[:, states[target]] += flow
    return MAX_RATIONAL_STEP_COUNT + 1, upper
