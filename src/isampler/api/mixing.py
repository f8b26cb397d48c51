"""`isampler.mixing` and `isampler.trace_coupling`."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from isampler.analysis.mixing.analysis import TOGGLE_REASON, analyze_mixing
from isampler.analysis.mixing.coupled_trace import CoupledTraceBlock, trace_coupled_chains
from isampler.analysis.mixing.result import MixingResult
from isampler.api.options import Options, create_request, require_guarantee, validate_tolerances
from isampler.api.problem import GraphSource, Instance
from isampler.api.signatures import expand_options
from isampler.errors import InputError, Interrupted
from isampler.mcmc.simulation import EVENTS
from isampler.option_types import CHAINS, Chain, MixingMethod
from isampler.runtime.validation import validate_choice, validate_integer


@expand_options(Options)
def mixing(
    graph: GraphSource,
    *,
    method: MixingMethod = "auto",
    chain: Chain = "glauber",
    eps: float = 0.25,
    delta: float = 0.05,
    best_effort: bool = False,
    **options: Unpack[Options],
) -> MixingResult:
    """Bound the mixing time of a Markov chain on the independent sets.

    The chain never selects a vertex that is included, excluded, forbidden by a loop, of weight 0 or adjacent
    to an included vertex.

    Parameters
    ----------
    method : {"auto", "exact", "coupling"}
        The analysis.
    eps : float
        The total variation distance from the stationary distribution.

    Returns
    -------
    MixingResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached, unless `best_effort` is set.

    Examples
    --------
    >>> isampler.mixing([("a", "b"), ("b", "c")], method="exact").states
    5
    """
    validate_tolerances(eps=eps, delta=delta)
    request = create_request(graph, options)
    instance, notes = request.problem.build_instance().require_satisfiable(), request.problem.notes
    keywords: Any = {"chain": chain, "eps": eps, "delta": delta, "method": method}
    try:
        result = analyze_mixing(instance.model, request.context, max_bytes=request.max_bytes, **keywords)
    except Interrupted as interrupt:
        raise Interrupted(_relabel_result(interrupt.result, instance, notes)) from None
    result = _relabel_result(result, instance, notes)
    return require_guarantee(result, result.reason if result.guarantee == "unproven" else None, best_effort)


def _relabel_result(result: MixingResult, instance: Instance, notes: tuple[str, ...]) -> MixingResult:
    graph = instance.graph
    if result.chain_vertices < graph.vertex_count:
        notes += (
            f"the steps are those of a chain that selects from {result.chain_vertices:,} of the "
            f"{graph.vertex_count:,} vertices; the occupancy of the others is fixed",
        )
    result = replace(result, name=graph.name, vertices=graph.vertex_count, edges=graph.edges)
    return replace(result, notes=notes, labels=_get_model_labels(instance))


def _get_model_labels(instance: Instance) -> list[Hashable]:
    labels = instance.graph.get_labels()
    return [labels[vertex] for vertex in instance.vertex_indices.tolist()]


class CoupledStep(NamedTuple):
    """One step of two coupled copies of a Markov chain.

    Attributes
    ----------
    step : int
        The step's number, from 1.
    vertex : hashable
        The label of the vertex that both copies selected.
    first_event, second_event : str
        What the step did in each copy, such as "added", "removed" or "blocked".
    first_size, second_size : int
        The size of each copy's set after the step.
    distance : int
        The Hamming distance between the two sets after the step. At 0 the copies have coalesced.

    Examples
    --------
    >>> next(isampler.trace_coupling([("a", "b")], seed=1)).step
    1
    """

    step: int
    vertex: Hashable
    first_event: str
    second_event: str
    first_size: int
    second_size: int
    distance: int


@expand_options(Options)
def trace_coupling(
    graph: GraphSource, *, chain: Chain = "glauber", max_steps: int = 1_000_000, **options: Unpack[Options]
) -> Iterator[CoupledStep]:
    """Trace two copies of a Markov chain that share their random choices, until they coalesce.

    The first copy starts from the empty set, and the second from a greedy maximal independent set. Both also
    contain the included vertices. This is the coupling from which `mixing` derives its upper bound.

    Parameters
    ----------
    max_steps : int
        The number of steps after which the trace ends without coalescence.

    Returns
    -------
    iterator of CoupledStep
        It is empty if the occupancy of every vertex is fixed.

    Raises
    ------
    InputError
        If the graph or a parameter is invalid, or `chain` is "toggle", whose copies never coalesce.
    CutShort
        From the iterator, at the time limit.

    Examples
    --------
    >>> *_, last = isampler.trace_coupling([("a", "b"), ("b", "c")], seed=1)
    >>> last.distance
    0
    """
    validate_choice("chain", chain, CHAINS)
    if chain == "toggle":
        raise InputError(TOGGLE_REASON)
    max_steps, request = validate_integer("max_steps", max_steps, 1), create_request(graph, options)
    instance = request.problem.build_instance().require_satisfiable()
    return _iter_steps(trace_coupled_chains(instance.model, chain, request.context, max_steps), instance)


def _iter_steps(blocks: Iterator[CoupledTraceBlock], instance: Instance) -> Iterator[CoupledStep]:
    labels = _get_model_labels(instance)
    for steps, vertices, events, sizes, distances in blocks:
        columns = steps, vertices, *events.T, *(sizes + len(instance.included)).T, distances
        for step, vertex, first, second, *counts in zip(*(each.tolist() for each in columns), strict=True):
            yield CoupledStep(step, labels[vertex], EVENTS[first], EVENTS[second], *counts)
