"""The limits on the attempt at a proof, where an estimate follows if it fails."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from isampler.graphs.model import Model
from isampler.methods.base import CandidatePlan
from isampler.planner.selection import Planner
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import CHEAP_EXACT_SECONDS

PROOF_TIME_FRACTION = 0.5  # of the remaining time
MAX_PROOF_SECONDS = 8.0  # predicted, for all rows together
TIME_LIMIT_PROOF_FRACTION = 0.1  # raises that limit, under a long time limit
ESTIMATE_VERTEX_SECONDS = 3e-4  # a typical estimate's time, which any row's proof may take
BOUNDS_TIME_FRACTION = 0.5  # of that limit, for each method that only tightens the bounds
ROUGH_EPS = 0.5  # for the bounds on a count that is unproven anyway


def limit_planner(planner: Planner, model: Model, context: ExecutionContext, row_count: int = 1) -> Planner:
    """Return a planner that declines proofs far costlier than an estimate, unless it has one method."""
    if len({method.name for method in planner.methods}) == 1:
        return planner
    allowed = TIME_LIMIT_PROOF_FRACTION * context.time_limit if math.isfinite(context.time_limit) else 0
    estimate_seconds = max(ESTIMATE_VERTEX_SECONDS * model.graph.vertex_count, CHEAP_EXACT_SECONDS)
    return replace(planner, max_seconds=max(max(allowed, MAX_PROOF_SECONDS) / row_count, estimate_seconds))


@contextmanager
def limit_time(context: ExecutionContext, fraction: float = PROOF_TIME_FRACTION) -> Iterator[None]:
    """Give the block `fraction` of the remaining time."""
    if math.isinf(deadline := context.elapsed_seconds + context.remaining_seconds):
        yield
        return
    context.set_timeout(fraction * context.remaining_seconds)
    try:
        yield
    finally:
        context.set_timeout(deadline - context.elapsed_seconds)


def select_cheap_fallbacks(
    fallbacks: list[list[CandidatePlan]], max_seconds: float
) -> list[list[CandidatePlan]]:
    """Return the fallbacks that tighten the bounds within a fraction of the proof's `max_seconds`."""
    max_seconds *= BOUNDS_TIME_FRACTION
    return [group for group in fallbacks if sum(each.cost.seconds for each in group) <= max_seconds]


def join_reasons(*reasons: str | None) -> str:
    """Join `reasons`, without empty or repeated clauses."""
    return "; ".join(dict.fromkeys(clause for each in reasons if each for clause in each.split("; ")))
