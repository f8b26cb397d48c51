"""The maximum-weight set as a mixed-integer linear program with clique constraints, solved by HiGHS."""

import math
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
lazy import pickle
lazy import subprocess

import numpy as np

from isampler.arrays import Array
from isampler.errors import TimeLimitError, UnprovenError
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import (
    CandidatePlan,
    Incumbent,
    Method,
    NotApplicable,
    PlanningContext,
    ResourceLimits,
    Solver,
    Task,
)
from isampler.methods.maximum import INCUMBENT_KEY, get_weights
from isampler.methods.maximum.clique_bound import build_clique_cover
from isampler.runtime import cost_model
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost
from isampler.runtime.number_format import format_bytes

# Within these, HiGHS's absolute tolerances of 1e-6 and 1e-7 are above the rounding of the objective.
MAX_COEFFICIENT, MAX_TOTAL_WEIGHT = 10**7, 10**9
BOUND_TOLERANCE = 0.25  # added to HiGHS's bound before it is rounded down
MAX_PREDICTED_SECONDS = 1e7  # where every method is intractable, this one still tightens the bounds
PROCESS_BYTES, BYTES_PER_EDGE = 10**8, 2000
RETURN_SECONDS, RETURN_FRACTION = 0.2, 0.05  # HiGHS stops this early, so that its bound arrives in time


def has_small_coefficients(weights: Array) -> bool:
    coefficients = weights // np.gcd.reduce(weights)
    return bool(coefficients.max() <= MAX_COEFFICIENT and coefficients.sum() <= MAX_TOTAL_WEIGHT)


class MilpMethod(Method):
    name = "milp"
    goals = {"maximum": "exact"}

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        return Cost(cost_model.MILP_STARTUP_SECONDS + cost_model.MILP_EDGE_SECONDS * model.graph.edges)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        graph, weights = submodel.model.graph, get_weights(submodel.model)
        if not has_small_coefficients(weights):
            yield NotApplicable("`weights` have too many digits for integer programming; round them")
            return
        if (required_bytes := PROCESS_BYTES + BYTES_PER_EDGE * graph.edges) > limits.max_bytes:
            yield NotApplicable(f"integer programming needs a `max_memory` of {format_bytes(required_bytes)}")
            return
        is_member, upper_bound = planning.get_cache(submodel.parent_model)[INCUMBENT_KEY]
        member_weights = get_weights(submodel.parent_model)[is_member]
        gap = (upper_bound - member_weights.sum()) / member_weights.mean() if is_member.any() else math.inf
        growth = 2 ** min(gap / cost_model.MILP_DOUBLING_GAP, 64)
        seconds = cost_model.MILP_STARTUP_SECONDS + cost_model.MILP_EDGE_SECONDS * graph.edges * growth
        if (seconds := min(seconds, MAX_PREDICTED_SECONDS)) > limits.max_seconds:
            yield NotApplicable("the linear relaxation has a large gap", seconds)
        else:
            divisor = int(np.gcd.reduce(weights))
            solver = MilpSolver(graph, weights // divisor, divisor)
            yield CandidatePlan(self.name, submodel, "exact", Cost(seconds), solver)


@dataclass(frozen=True, eq=False)
class MilpSolver(Solver):
    graph: Graph
    coefficients: Array
    divisor: int

    def iter_incumbents(self, start: Incumbent, context: ExecutionContext) -> Iterator[Incumbent]:
        cover = context.run_job(lambda _: build_clique_cover(self.graph))
        weight = int(self.coefficients[start.is_member].sum())
        deadline = time.time() + (1 - RETURN_FRACTION) * context.remaining_seconds - RETURN_SECONDS
        is_member, bound = _run_worker((self.coefficients, *cover, weight, deadline), context)
        if is_member is None or self.coefficients[is_member].sum() <= weight:
            is_member = start.is_member
        if (is_member[self.graph.tails] & is_member[self.graph.indices]).any():
            raise UnprovenError("HiGHS returned a set that is not independent")
        weight = int(self.coefficients[is_member].sum())
        bound = max(math.floor(min(bound + BOUND_TOLERANCE, self.coefficients.sum())), weight)
        yield Incumbent(is_member, bound * self.divisor)
        if bound > weight and time.time() >= deadline:
            raise TimeLimitError


def _run_worker(problem: tuple[object, ...], context: ExecutionContext) -> tuple[Array | None, float]:
    """Return the result of `highs_worker.solve_program`. The deadline and any exception kill the worker."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("highs_worker.py"))]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    pipe, request = subprocess.PIPE, pickle.dumps(problem)
    try:
        worker = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
    except OSError as error:
        raise UnprovenError(f"the process for HiGHS could not start: {error}") from None
    try:
        reply, errors = context.run_job(
            lambda _: worker.communicate(request), lambda _: context.report_progress("integer programming")
        )
    finally:
        worker.kill()
        worker.wait()
    if worker.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnprovenError(f"HiGHS failed: {cause or f'exit status {worker.returncode}'}")
    return pickle.loads(reply)
