"""Reading the targets of a fit, and describing an infeasibility certificate by the vertices' labels."""

import math
from numbers import Real

import numpy as np

from isampler.analysis.fit.infeasibility import InfeasibleTargetsError
from isampler.analysis.fit.state import MIN_TARGET, Targets
from isampler.api.problem import GraphSource, Problem, Values, read_vertex_values
from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.input_text import format_for_message
from isampler.runtime.validation import reject_parameter

MAX_LISTED_VERTEX_COUNT = 40


def read_targets(
    source: GraphSource, problem: Problem, target: float | Values, encoding: str | None
) -> tuple[Array, tuple[str, ...]]:
    """Return each vertex's target, or NaN if it keeps its fugacity, and the notes on the input."""
    graph, forbidden = problem.graph, np.union1d(problem.excluded, problem.looped)
    if len(problem.included):
        raise InputError(
            "`include` is not supported, since no fugacity gives the marginal 1; exclude the neighbors"
        )
    if isinstance(target, Real):
        if not 0 <= float(target) < 1:
            reject_parameter("target", "in [0, 1)", target)
        requested, notes = np.full(graph.vertex_count, float(target)), tuple[str, ...]()
        if problem.weights is not None:
            requested[~np.isnan(problem.weights)] = math.nan
    else:
        values, notes = read_vertex_values(source, graph, target, encoding)  # type: ignore[arg-type]
        if values is None:
            reject_parameter("target", "a number, or a number for each vertex", target)
        requested, notes = values, tuple(f"targets: {note}" for note in notes)
        _reject_targets(
            graph, requested, forbidden[requested[forbidden] > 0], "0 for an excluded or looped vertex"
        )
    requested[forbidden] = 0
    _reject_targets(graph, requested, np.flatnonzero(requested >= 1), "less than 1")
    is_tiny = (requested > 0) & (requested < MIN_TARGET)
    _reject_targets(graph, requested, np.flatnonzero(is_tiny), f"0 or at least {MIN_TARGET}")
    if fixed_count := np.count_nonzero(np.isnan(requested)):
        if fixed_count == len(requested):
            raise InputError("no vertex has a target, since the vertices in `weights` keep their fugacity")
        notes += (
            f"{fixed_count:,} of the {len(requested):,} vertices have no target, and keep their fugacity",
        )
    return requested, notes


def _reject_targets(graph: Graph, requested: Array, invalid_indices: Array, requirement: str) -> None:
    if len(invalid_indices):
        label, value = format_for_message(graph.labels[invalid_indices[0]]), requested[invalid_indices[0]]
        raise InputError(f"`target` must be {requirement}, got {value:g} for {label}")


def build_targets(problem: Problem, requested: Array) -> tuple[Array, Targets]:
    """Return the indices of the vertices with a positive fugacity, and the targets on their subgraph."""
    fixed_fugacities = np.full(len(requested), problem.fugacity)
    if problem.weights is not None:
        fixed_fugacities = np.where(np.isnan(problem.weights), fixed_fugacities, problem.weights)
    indices = np.flatnonzero(np.where(np.isnan(requested), fixed_fugacities, requested) > 0)
    return indices, Targets(problem.graph, np.nan_to_num(requested), fixed_fugacities).select_vertices(
        indices
    )


def describe_infeasibility(graph: Graph, indices: Array, certificate: InfeasibleTargetsError) -> InputError:
    """Return the error for `certificate`, whose vertex i is the vertex `indices[i]` of `graph`."""
    coefficients, max_sum, vertex_count = (
        certificate.coefficients,
        certificate.max_sum,
        len(certificate.coefficients),
    )
    listed_indices = indices[certificate.vertex_indices[:MAX_LISTED_VERTEX_COUNT]]
    terms = ", ".join(
        format_for_message(graph.labels[index]) + (f" (weight {weight})" if weight > 1 else "")
        for index, weight in zip(listed_indices, coefficients, strict=False)
    )
    if omitted_count := vertex_count - len(listed_indices):
        terms += f" and {omitted_count:,} more"
    vertices, sum_name = f"the {vertex_count:,} vertices {terms}", "sum"
    if coefficients.max() > 1:
        constraint, sum_name = (
            f"no independent set has a weight above {max_sum} on {vertices}",
            "weighted sum",
        )
    elif max_sum > 1:
        constraint = f"no independent set contains more than {max_sum} of {vertices}"
    else:
        constraint = f"{vertices} form a clique"
    requirement = (
        f"the {sum_name} of their targets must be less than {max_sum}, got {certificate.target_sum:.12g}"
    )
    return InputError(f"`target` is infeasible: {constraint}, so {requirement}", graph.name)
