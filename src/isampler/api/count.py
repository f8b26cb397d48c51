"""`isampler.count`, `count_at` and `samples_needed`."""

from dataclasses import replace
from typing import Unpack

from isampler.analysis.estimation.budget import limit_time
from isampler.api.counting import TARGET_EPS_FRACTION, CountRunner
from isampler.api.fugacities import Fugacities, fugacity_list
from isampler.api.options import (
    Options,
    create_request,
    require_guarantee,
    resolve_methods,
    validate_tolerances,
)
from isampler.api.problem import GraphSource, Instance
from isampler.api.signatures import expand_options
from isampler.errors import InputError, Interrupted
from isampler.methods.base import Method, Task
from isampler.option_types import BOUNDS, CHAINS, Bound, Chain, CountMethod
from isampler.results import CountResult, EdgeRatio
from isampler.runtime.validation import validate_choice, validate_integer
lazy from isampler.methods.edge_ratios import EdgeRatioMethod, EdgeSequence, FixedSteps, SampleRequirement

MAX_TIME_SHARE_COUNT = 4


class CountOptions(Options, total=False):
    """`bound`, or else `steps`, `samples` and `chain`, configure `method="edges"`."""

    bound: Bound | None
    steps: int | None
    samples: int | None
    chain: Chain | None


@expand_options(CountOptions)
def count(
    graph: GraphSource,
    *,
    eps: float = 0.1,
    delta: float = 0.05,
    method: CountMethod | Method = "auto",
    maximal: bool = False,
    log: bool = False,
    best_effort: bool = False,
    **options: Unpack[CountOptions],
) -> CountResult:
    """Count the independent sets or, with weights, compute the partition function Z.

    Parameters
    ----------
    eps : float
        The permitted relative error in Z.
    log : bool
        Whether ln Z suffices, so that an exact count need not compute every digit.
    bound : {"tight", "median", "chernoff"}, optional
        The inequality that sets the sample count of method "edges".
    steps : int, optional
        With `samples`, the chain length of an unproven run of method "edges".
    samples : int, optional
        The number of samples for each edge in that run.

    Returns
    -------
    CountResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached, unless `best_effort` is set.

    Examples
    --------
    >>> isampler.count([("a", "b"), ("b", "c")]).integer
    5
    """
    task = _build_task(eps, delta, log and not maximal)
    (result,) = _run_counts(
        graph, [options.get("fugacity", 1.0)], task, method, maximal, best_effort, options
    )
    return require_guarantee(result, result.reason, best_effort)


@expand_options(CountOptions, count)
def count_at(
    graph: GraphSource,
    fugacities: Fugacities,
    *,
    eps: float = 0.1,
    delta: float = 0.05,
    method: CountMethod | Method = "auto",
    maximal: bool = False,
    log: bool = False,
    best_effort: bool = False,
    **options: Unpack[CountOptions],
) -> list[CountResult]:
    """Compute Z at each fugacity. `delta` applies to each result separately.

    Parameters
    ----------
    fugacities : float, iterable or str
        The fugacities, as `fugacity_list` takes them. They replace `fugacity`.

    Returns
    -------
    list of CountResult

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached, unless `best_effort` is set.

    Examples
    --------
    >>> [row.count for row in isampler.count_at([("a", "b"), ("b", "c")], "1,2")]
    ['5', '11']
    """
    task = _build_task(eps, delta, log and not maximal)
    results = _run_counts(graph, fugacities, task, method, maximal, best_effort, options)
    return require_guarantee(
        results, next((each.reason for each in results if each.reason), None), best_effort
    )


def _build_task(eps: float, delta: float, is_log: bool) -> Task:
    validate_tolerances(eps=eps, delta=delta)
    return Task("log count" if is_log else "count", eps, delta)


def _run_counts(
    graph: GraphSource,
    fugacities: Fugacities,
    task: Task,
    method: CountMethod | Method,
    maximal: bool,
    best_effort: bool,
    options: CountOptions,
) -> list[CountResult]:
    values, ratios, is_provable = fugacity_list(fugacities), list[EdgeRatio](), options.get("steps") is None
    methods = _resolve_count_methods(method, options, ratios)
    if maximal and all(each.uses_reductions or each.goals.get("count") != "exact" for each in methods):
        raise InputError("maximal sets can only be counted exactly; omit `method`")
    options["fugacity"] = max(values, default=1.0)  # the notes cover the largest
    request, results = create_request(graph, options), list[CountResult]()
    runner = CountRunner(request, task, methods, is_provable, len(values) if best_effort else 0)
    for index, fugacity in enumerate(values):
        if index and request.context.remaining_seconds <= 0:
            return [*results, *runner.iter_expired_results(values[index:], maximal)]
        if index:
            request.discard_pilot_results()
        instance = request.problem.build_instance(fugacity, maximal)
        context = request.context.copy_with_reset_streams() if index else request.context
        # An estimate that cannot converge runs until its deadline, so later rows need a share of the time.
        row_count = min(len(values) - index, MAX_TIME_SHARE_COUNT) if best_effort else 1
        try:
            with limit_time(context, 1 / row_count):
                results.append(_attach_ratios(runner.count(instance, context), instance, ratios))
        except Interrupted as interrupt:
            raise Interrupted(_attach_ratios(interrupt.result, instance, ratios), results) from None
    return results


@expand_options(Options)
def samples_needed(
    graph: GraphSource, *, eps: float = 0.1, delta: float = 0.05, **options: Unpack[Options]
) -> "list[SampleRequirement]":  # noqa: UP037 (the signature would load its module)
    """Return the `samples` per edge, `repeats` and `total` that each bound of method "edges" requires.

    Parameters
    ----------
    eps : float
        The permitted relative error in Z.

    Returns
    -------
    list of SampleRequirement

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.

    Examples
    --------
    >>> [row.bound for row in isampler.samples_needed([("a", "b"), ("b", "c")])]
    ['tight', 'median', 'chernoff']
    """
    validate_tolerances(eps=eps, delta=delta)
    sequence = EdgeSequence(create_request(graph, options).problem.build_instance().model)
    return [sequence.get_sample_requirement(bound, TARGET_EPS_FRACTION * eps, delta) for bound in BOUNDS]


def _resolve_count_methods(
    method: CountMethod | Method, options: CountOptions, ratios: list[EdgeRatio]
) -> list[Method]:
    """Return the permitted methods, and remove the parameters of `method="edges"` from `options`."""
    bound, chain = options.pop("bound", None), options.pop("chain", None)
    steps, samples = options.pop("steps", None), options.pop("samples", None)
    has_fixed_steps = (steps, samples, chain) != (None, None, None)
    if method != "edges":
        if has_fixed_steps or bound:
            raise InputError("`bound`, `steps`, `samples` and `chain` require `method='edges'`")
        return resolve_methods(method, "count")
    validate_choice("bound", bound or "tight", BOUNDS)
    validate_choice("chain", chain or "glauber", CHAINS)
    if not has_fixed_steps:
        return [EdgeRatioMethod(bound or "tight", ratios)]
    if steps is None or samples is None or bound:
        raise InputError("a run of fixed length requires both `steps` and `samples`, and excludes `bound`")
    fixed_steps = FixedSteps(
        chain or "glauber", validate_integer("steps", steps), validate_integer("samples", samples, 1)
    )
    return [EdgeRatioMethod(fixed_steps, ratios)]


def _attach_ratios(result: CountResult, instance: Instance, ratios: list[EdgeRatio]) -> CountResult:
    """Move the table of ratios into the result, in the user's labels."""
    if not ratios:
        return result
    labels, vertex_indices = instance.graph.get_labels(), dict(enumerate(instance.vertex_indices.tolist()))
    rows = [row._replace(u=labels[vertex_indices[row.u]], v=labels[vertex_indices[row.v]]) for row in ratios]  # type: ignore[index]
    ratios.clear()
    return replace(result, ratios=rows)
