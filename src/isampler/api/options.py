"""The options that every public function takes, and the first steps that they all share."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from isampler.api.problem import GraphSource, Problem, ProblemOptions, build_problem
from isampler.errors import TimeLimitError, UnprovenError
from isampler.graphs.model import Model
from isampler.methods.base import Goal, Method, Task
from isampler.methods.registry import METHODS
from isampler.planner.execution import Plan
from isampler.planner.selection import REDUCED_GOALS, Planner
from isampler.runtime.context import ExecutionContext, ProgressCallback
from isampler.runtime.limits import get_memory_limit
from isampler.runtime.validation import reject_parameter, validate_choice, validate_fraction, validate_integer

MIN_TOLERANCE = 1e-100  # for ε and δ, so that δ·ε² does not underflow
READ_GRACE_SECONDS = 1  # reading may exceed the time limit by this, since a graph has trivial bounds at once
DEFAULT_MEMORY_FRACTION = 0.6


class Options(ProblemOptions, total=False):
    """The keyword arguments that every function of a graph takes. `help(isampler.count)` describes them.

    Examples
    --------
    >>> isampler.count([("a", "b")], **isampler.Options(fugacity=2)).integer
    5
    """

    seed: int | None
    threads: int | None
    time_limit: float | None
    started: float | None
    max_memory: int | None
    progress: ProgressCallback | None
    executor: Executor | None


@dataclass(frozen=True, eq=False)
class Request:
    """One call of a public function, after its arguments have been read."""

    problem: Problem
    context: ExecutionContext
    max_bytes: int
    caches: WeakKeyDictionary[Any, dict[Any, Any]] = field(default_factory=WeakKeyDictionary)

    def create_planner(self, methods: list[Method]) -> Planner:
        """Return a planner that shares the call's caches."""
        return Planner(methods, self.max_bytes, self.caches)

    def discard_pilot_results(self) -> None:
        """Drop the caches of all but the input graph. A value that refers to its key is never freed."""
        for owner in [owner for owner in self.caches if owner is not self.problem.graph]:
            del self.caches[owner]

    def plan(
        self,
        model: Model,
        task: Task,
        methods: list[Method],
        context: ExecutionContext | None = None,
        previous: Plan | None = None,
    ) -> Plan:
        return self.create_planner(methods).make_plan(model, task, context or self.context, previous)


def create_request(graph: GraphSource, options: Options) -> Request:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    context = ExecutionContext(
        options.get("seed"),
        options.get("threads"),
        options.get("time_limit"),
        options.get("progress"),
        options.get("executor"),
        options.get("started"),
    )
    limit = options.get("max_memory")
    max_bytes = (
        int(get_memory_limit() * DEFAULT_MEMORY_FRACTION)
        if limit is None
        else validate_integer("max_memory", limit, 1)
    )
    return Request(read_with_timeout(lambda: build_problem(graph, options), context), context, max_bytes)


def read_with_timeout[Value](read: Callable[[], Value], context: ExecutionContext) -> Value:
    """Call `read`. Under a time limit it runs on a worker thread, which the deadline cancels."""
    if math.isinf(context.time_limit):
        return read()
    timeout_seconds = max(context.remaining_seconds, 0) + READ_GRACE_SECONDS
    try:
        return ExecutionContext(0, 1, timeout_seconds).run_job(lambda _: read())
    except TimeLimitError:
        raise TimeLimitError("the time limit was reached while the graph was being read") from None


def validate_tolerances(**tolerances: float) -> None:
    """Raise InputError unless each value is in [MIN_TOLERANCE, 1)."""
    for name, value in tolerances.items():
        validate_fraction(name, value)
        if value < MIN_TOLERANCE:
            reject_parameter(name, f"at least {MIN_TOLERANCE:g}", value)


def supports_goal(method: Method, goal: Goal) -> bool:
    """Return True if the planner can use `method` for `goal`."""
    if method.uses_reductions:
        return REDUCED_GOALS.get(goal) in method.goals
    if goal in ("marginals", "moments"):  # their solvers take no ε or δ
        return method.goals.get(goal) == "exact"
    return goal in method.goals


def resolve_methods(method: str | Method, goal: Goal) -> list[Method]:
    """Return the registered methods that support `goal` for "auto", or else the one named or given."""
    if isinstance(method, Method):
        return [method]
    methods = [registered for registered in METHODS if supports_goal(registered, goal)]
    if method == "auto":
        return methods
    validate_choice("method", method, ["auto", *dict.fromkeys(each.name for each in methods)])
    return [registered for registered in methods if registered.name == method]


def require_guarantee[Value](result: Value, reason: str | None, best_effort: bool) -> Value:
    """Return `result`, or raise UnprovenError if there is a `reason` and `best_effort` is off."""
    if reason and not best_effort:
        raise UnprovenError(reason, result)
    return result
