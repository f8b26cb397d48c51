"""`isampler.polynomial`."""

from functools import reduce
from typing import Unpack

import numpy as np

from isampler.api.options import Options, create_request, resolve_methods
from isampler.api.problem import GraphSource
from isampler.api.signatures import expand_options
from isampler.errors import InputError, UnprovenError
from isampler.methods.base import Task
from isampler.results import PolynomialResult
from isampler.runtime.number_format import format_integer


@expand_options(Options)
def polynomial(graph: GraphSource, *, maximal: bool = False, **options: Unpack[Options]) -> PolynomialResult:
    """Compute the independence polynomial: the number of independent sets of each size.

    Parameters
    ----------

    Returns
    -------
    PolynomialResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached.

    Examples
    --------
    >>> isampler.polynomial([("a", "b"), ("b", "c")]).integers
    (1, 3, 1)
    """
    request = create_request(graph, options)
    problem, context = request.problem, request.context
    if problem.weights is not None or problem.fugacity != 1:
        raise InputError("the polynomial takes no `weights`, `weight_attribute` or `fugacity`")
    instance = problem.build_instance(maximal=maximal).require_satisfiable()
    plan = request.plan(instance.model, Task("polynomial"), resolve_methods("auto", "polynomial"))
    if plan.reason:
        raise UnprovenError(plan.reason)
    factors = [candidate.solver.compute_coefficients(context) for candidate in plan.candidates]
    min_size = len(instance.included) + sum(factor.min_size for factor in factors)
    counts = reduce(np.convolve, (np.array(factor.counts, object) for factor in factors), np.ones(1, object))
    integers = (0,) * min_size + tuple(counts) if any(counts) else (0,)
    summary = problem.graph.name, problem.graph.vertex_count, problem.graph.edges, context.elapsed_seconds
    return PolynomialResult(tuple(map(format_integer, integers)), *summary, problem.notes, integers=integers)
