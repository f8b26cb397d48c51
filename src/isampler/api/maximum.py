"""`isampler.maximum`."""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Unpack

import numpy as np

from isampler.analysis.maximum import MaximumSearch
from isampler.analysis.weight_rounding import RoundedSearch, Search
from isampler.api.options import Options, create_request
from isampler.api.problem import GraphSource
from isampler.api.signatures import expand_options
from isampler.arrays import Array
from isampler.errors import InputError, Interrupted, UnprovenError
from isampler.graphs.exact_weights import MAX_SCALED_TOTAL, format_scaled_total, to_scaled_integers
from isampler.results import Guarantee
from isampler.runtime.validation import reject_parameter

MILP_NOTE = "the upper bound comes from HiGHS, which computes in floating point"


@dataclass(frozen=True)
class MaximumResult:
    """An independent set of maximum total weight, or the best one found with an upper bound.

    Attributes
    ----------
    guarantee : {"exact", "unproven"}
        "exact" if `weight` equals `weight_upper`, so that the set is optimal.
    set : tuple
        The labels of the set, in the graph's vertex order.
    size : int
        The number of its vertices.
    weight : int or decimal.Decimal
        Its exact total weight, which is `size` without weights. It is an int if every weight is an integer.
    weight_upper : int or decimal.Decimal
        An upper bound on the total weight of any independent set that meets the conditions.
    method : str
        The methods that contributed after the reductions, joined by +, or "reductions" if none was needed.
    seed : int
        The seed of the local search, which can decide between optimal sets.
    name : str
        The graph's name.
    vertices, edges : int
        The size of the graph.
    seconds : float
        The elapsed time.
    reason : str or None
        Why the result is unproven.
    notes : tuple of str
        Remarks on how the input was read, and on the proof.

    Examples
    --------
    >>> result = isampler.maximum([("a", "b"), ("b", "c")], weights={"a": 0.1, "b": 0.25, "c": 0.2})
    >>> result.set, result.weight
    (('a', 'c'), Decimal('0.3'))
    """

    guarantee: Guarantee
    set: tuple[Hashable, ...]
    size: int
    weight: int | Decimal
    weight_upper: int | Decimal
    method: str
    seed: int
    name: str
    vertices: int
    edges: int
    seconds: float
    reason: str | None
    notes: tuple[str, ...]


@expand_options(Options)
def maximum(graph: GraphSource, *, best_effort: bool = False, **options: Unpack[Options]) -> MaximumResult:
    """Find a maximum independent set or, with weights, one of maximum total weight, and prove it optimal.

    The weights are added as exact decimals. A vertex without a weight has the weight 1, and one of weight 0
    is in the set only if it is included. With `complement`, the set is a maximum clique, and with
    `line_graph` a maximum matching.

    Parameters
    ----------

    Returns
    -------
    MaximumResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If the set is not proven optimal, unless `best_effort` is set. Its `result` has the best set found
        and an upper bound, as has that of `Interrupted` after Ctrl-C.

    Examples
    --------
    >>> isampler.maximum(isampler.generate("cycle", 7)).size
    3
    """
    request = create_request(graph, options)
    problem, context = request.problem, request.context
    if problem.fugacity != 1:
        reject_parameter("fugacity", "1 where total weights are maximized", problem.fugacity)
    instance, weights = problem.build_additive_instance()
    indices, included_count = np.append(instance.included, instance.vertex_indices), len(instance.included)
    scaled, decimal_places = _scale_weights(weights)
    subgraph, positive = instance.model.graph, np.flatnonzero(scaled[included_count:])
    subgraph = subgraph if len(positive) == subgraph.vertex_count else subgraph.induced_subgraph(positive)
    create_search = partial(MaximumSearch, subgraph, max_bytes=request.max_bytes, context=context)
    search: Search
    if (free_weights := scaled[included_count + positive]).sum() < MAX_SCALED_TOTAL:
        search = create_search(free_weights.astype(np.int64))
    else:
        search = RoundedSearch(free_weights, MAX_SCALED_TOTAL - 1, create_search)
    failure: BaseException | None = None
    try:
        search.solve()
    except (UnprovenError, KeyboardInterrupt) as error:
        failure = error
    is_member, upper_bound = search.get_incumbent()
    selection = np.append(np.arange(included_count), included_count + positive[is_member])
    totals = int(scaled[selection].sum()), int(scaled[:included_count].sum()) + upper_bound
    weight, weight_upper = (
        Decimal(format_scaled_total(total, decimal_places)) if decimal_places else total for total in totals
    )
    labels, is_optimal = problem.graph.get_labels(), weight == weight_upper
    result = MaximumResult(
        guarantee="exact" if is_optimal else "unproven",
        set=tuple(labels[index] for index in np.sort(indices[selection]).tolist()),
        size=len(selection),
        weight=weight,
        weight_upper=weight_upper,
        method="+".join(search.method_names) or "reductions",
        seed=context.seed,
        name=problem.graph.name,
        vertices=problem.graph.vertex_count,
        edges=problem.graph.edges,
        seconds=context.elapsed_seconds,
        reason=None if is_optimal else str(failure) or "interrupted",
        notes=problem.notes + (MILP_NOTE,) * ("milp" in search.method_names),
    )
    if isinstance(failure, KeyboardInterrupt):
        raise Interrupted(result) from None
    if isinstance(failure, UnprovenError) and not is_optimal and not best_effort:
        failure.result = result
        raise failure
    return result


def _scale_weights(weights: Array) -> tuple[Array, int]:
    """Like `to_scaled_integers`, but return Python integers if the sum does not fit in an int64."""
    try:
        return to_scaled_integers(weights)
    except InputError:
        decimals = [Decimal(repr(weight)) for weight in weights.tolist()]
        decimal_places = max((-int(value.as_tuple().exponent) for value in decimals if value % 1), default=0)
        ratios = (value.as_integer_ratio() for value in decimals)
        return np.array([a * 10**decimal_places // b for a, b in ratios], object), decimal_places
