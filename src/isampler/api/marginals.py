"""`isampler.marginals`."""

import math
from typing import Literal, Unpack

import numpy as np

from isampler.analysis.estimation.budget import join_reasons, limit_planner, limit_time
from isampler.analysis.sampling.batches import validate_size
from isampler.analysis.sampling.marginals import estimate_marginals
from isampler.api.options import (
    Options,
    create_request,
    require_guarantee,
    resolve_methods,
    validate_tolerances,
)
from isampler.api.problem import GraphSource
from isampler.api.signatures import expand_options
from isampler.graphs.submodel import Submodel
from isampler.methods.base import Goal, Method
from isampler.option_types import SampleMethod
from isampler.results import MarginalsResult
lazy from isampler.analysis.estimation.marginals import estimate_checked_marginals
lazy from isampler.analysis.size_marginals import compute_size_marginals

TARGET_EPS_FRACTION = 0.99  # the rest of ε is left for printing
MAX_EXACT_WIDTH = 1e-9  # between the bounds of a marginal that needs no estimate


@expand_options(Options)
def marginals(
    graph: GraphSource,
    *,
    eps: float = 0.01,
    delta: float = 0.05,
    method: SampleMethod | Method = "auto",
    size: int | Literal["max"] | None = None,
    best_effort: bool = False,
    **options: Unpack[Options],
) -> MarginalsResult:
    """Compute each vertex's occupation probability.

    Parameters
    ----------
    eps : float
        The permitted absolute error in each marginal.
    size : int or "max", optional
        Condition on sets of this size, or on maximum independent sets. These have no unproven estimate.

    Returns
    -------
    MarginalsResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached, unless `best_effort` is set.

    Examples
    --------
    >>> round(isampler.marginals([("a", "b"), ("b", "c")]).marginals["b"], 9)
    0.2
    """
    validate_tolerances(eps=eps, delta=delta)
    validate_size(size)
    goal: Goal = "marginals" if size is None else "largest samples" if size == "max" else "samples"
    methods, request = resolve_methods(method, goal), create_request(graph, options)
    instance, context = request.problem.build_instance().require_satisfiable(), request.context
    model, planner, labels = instance.model, request.create_planner(methods), instance.graph.get_labels()
    tolerances = TARGET_EPS_FRACTION * eps, delta
    if size is not None:
        model_size = size if size == "max" else size - len(instance.included)
        proof = compute_size_marginals(model, model_size, *tolerances, planner, context)
    elif best_effort:
        with limit_time(context):
            proof = estimate_marginals(model, *tolerances, limit_planner(planner, model, context), context)
    else:
        proof = estimate_marginals(model, *tolerances, planner, context)
    columns, checked = np.zeros((4, len(labels))), None
    model_columns = np.stack((proof.values, proof.lower, proof.upper, np.zeros(len(proof.values))))
    if proof.reason:
        is_inexact = np.isnan(proof.values) | (proof.upper - proof.lower > MAX_EXACT_WIDTH)
        model_columns[::3, is_inexact] = np.nan
        if best_effort and size is None and is_inexact.any():
            request.discard_pilot_results()
            submodel = Submodel.from_model(model).select_components(is_inexact)
            checked = estimate_checked_marginals(submodel.model, eps, request.max_bytes, context)
            model_columns[::3, submodel.vertex_indices] = checked.values, checked.stderrs
            model_columns[0] = model_columns[0].clip(proof.lower, proof.upper)
    columns[:3, instance.included], columns[:, instance.vertex_indices] = 1, model_columns
    (values, lower, upper, stderrs), (mean_size, min_size, max_size, _) = (
        columns.tolist(),
        columns.sum(1).tolist(),
    )
    result = MarginalsResult(
        guarantee="unproven" if proof.reason else "proven" if proof.sample_count else "exact",
        marginals=dict(zip(labels, map(_to_optional, values), strict=True)),
        intervals=dict(zip(labels, zip(lower, upper, strict=True), strict=True)),
        mean_size=_to_optional(mean_size),
        mean_size_interval=(min_size, max_size),
        samples=proof.sample_count,
        eps=eps,
        delta=delta,
        seed=context.seed,
        name=instance.graph.name,
        vertices=instance.graph.vertex_count,
        edges=instance.graph.edges,
        seconds=context.elapsed_seconds,
        reason=join_reasons(proof.reason, checked and checked.failure) or None,
        notes=request.problem.notes,
        marginals_stderr=checked and dict(zip(labels, map(_to_optional, stderrs), strict=True)),
        mean_size_stderr=checked and _to_optional(checked.mean_size_stderr),
        diagnostics=checked and checked.diagnostics,
        graph=instance.graph,
    )
    return require_guarantee(result, result.reason, best_effort)


def _to_optional(value: float) -> float | None:
    return None if math.isnan(value) else value
