"""`isampler.fit`."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from isampler.analysis.fit.fitter import Fitter
from isampler.analysis.fit.infeasibility import InfeasibleTargetsError
from isampler.analysis.fit.result import FitResult
from isampler.analysis.fit.state import FitState
from isampler.api.options import (
    Options,
    Request,
    create_request,
    read_with_timeout,
    require_guarantee,
    resolve_methods,
    validate_tolerances,
)
from isampler.api.problem import GraphSource, Values
from isampler.api.signatures import expand_options
from isampler.api.targets import build_targets, describe_infeasibility, read_targets
from isampler.arrays import Array
from isampler.errors import Interrupted, UnprovenError
from isampler.methods.base import Method
from isampler.option_types import SampleMethod

TARGET_EPS_FRACTION = 0.99  # the remainder of ε covers the rounding of printed values


@expand_options(Options)
def fit(
    graph: GraphSource,
    target: float | Values,
    *,
    eps: float = 0.001,
    delta: float = 0.05,
    method: SampleMethod | Method = "auto",
    best_effort: bool = False,
    **options: Unpack[Options],
) -> FitResult:
    """Find fugacities that give each vertex its target marginal.

    Parameters
    ----------
    target : float, mapping, iterable or path
        The target marginals. A vertex without one keeps its fugacity.
    eps : float
        The permitted absolute error in each marginal.
    best_effort : bool
        Whether to return an unproven result instead of raising `UnprovenError`. Where there are no exact
        samples, the marginals are then estimated. The fit succeeded if `largest_error` is at most `eps`.

    Returns
    -------
    FitResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid, or the targets are proven infeasible.
    UnprovenError
        If no guarantee is reached, unless `best_effort` is set.

    Examples
    --------
    >>> isampler.fit([("a", "b"), ("b", "c")], 0.25).fugacities
    {'a': 0.5, 'b': 0.75, 'c': 0.5}
    """
    validate_tolerances(eps=eps, delta=delta)
    methods, request = resolve_methods(method, "marginals"), create_request(graph, options)
    problem, reason = request.problem, None
    encoding = options.get("encoding")
    requested, notes = read_with_timeout(
        lambda: read_targets(graph, problem, target, encoding), request.context
    )
    vertex_indices, targets = build_targets(problem, requested)
    state, planner = FitState(targets), request.create_planner(methods)
    builder = ResultBuilder(request, state, vertex_indices, requested, eps, delta, notes)
    try:
        Fitter(state, TARGET_EPS_FRACTION * eps, delta, best_effort, planner, request.context).fit_targets()
    except InfeasibleTargetsError as certificate:
        raise describe_infeasibility(problem.graph, vertex_indices, certificate) from None
    except UnprovenError as error:
        reason = str(error)
    except KeyboardInterrupt:
        raise Interrupted(builder.build_result("interrupted")) from None
    return require_guarantee(builder.build_result(reason), reason, best_effort)


@dataclass(frozen=True, eq=False)
class ResultBuilder:
    """Vertex i of `state` is the input graph's vertex `vertex_indices[i]`. The others have the fugacity 0."""

    request: Request
    state: FitState
    vertex_indices: Array
    requested_targets: Array
    eps: float
    delta: float
    notes: tuple[str, ...]

    def build_result(self, reason: str | None) -> FitResult:
        state, graph, context = self.state, self.request.problem.graph, self.request.context
        labels = graph.get_labels()

        def map_labels(values: Array, indices: Array | slice = self.vertex_indices) -> dict[Hashable, Any]:
            column = np.zeros(len(labels))
            column[indices] = values
            return {
                label: None if math.isnan(x) else x for label, x in zip(labels, column.tolist(), strict=True)
            }

        return FitResult(
            guarantee="unproven" if reason else "proven" if state.sample_count else "exact",
            fugacities=map_labels(state.fugacities),
            marginals=map_labels(state.marginals),
            targets=map_labels(self.requested_targets, slice(None)),
            largest_error=float(state.errors.max(initial=0)) * (1 + 2.0**-50),
            reachable=bool(state.is_feasible.all()),
            samples=state.sample_count,
            marginals_stderr=None if state.stderrs is None else map_labels(state.stderrs),
            diagnostics=state.diagnostics,
            eps=self.eps,
            delta=self.delta,
            seed=context.seed,
            name=graph.name,
            vertices=graph.vertex_count,
            edges=graph.edges,
            seconds=context.elapsed_seconds,
            reason=reason,
            notes=self.request.problem.notes + self.notes,
            graph=graph,
        )
