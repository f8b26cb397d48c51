"""`isampler.largest`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Unpack

from isampler.api.options import Options, Request, create_request, resolve_methods
from isampler.api.problem import GraphSource
from isampler.api.signatures import expand_options
from isampler.errors import UnprovenError
from isampler.graphs.model import Model
from isampler.methods.base import Task
from isampler.results import Guarantee, LargestResult, non_json_field
from isampler.runtime.context import ExecutionContext
from isampler.runtime.number_format import format_integer
from isampler.runtime.validation import reject_parameter, validate_integer
lazy from isampler.graphs.exact_weights import format_scaled_total, to_scaled_integers
lazy from isampler.methods.exact.semirings.weight_levels import merge_levels


@dataclass(frozen=True)
class WeightLevelsResult:
    """The largest total weights of an independent set, and the number of sets with each.

    Attributes
    ----------
    weights : tuple of str
        The total weights as exact decimals, largest first. `decimals` has them as `decimal.Decimal`.
    counts : tuple of str
        The number of sets with each total weight. `integers` has them as `int`.
    name : str
        The graph's name.
    vertices, edges : int
        The size of the graph.
    seconds : float
        The elapsed time.
    notes : tuple of str
        Remarks on how the input was read.
    guarantee : str
        Always "exact".

    Examples
    --------
    >>> result = isampler.largest([("a", "b"), ("b", "c")], weights={"a": 0.1, "b": 0.3, "c": 0.2}, levels=2)
    >>> result.weights, result.integers
    (('0.3', '0.2'), (2, 1))
    """

    weights: tuple[str, ...]
    counts: tuple[str, ...]
    name: str
    vertices: int
    edges: int
    seconds: float
    notes: tuple[str, ...]
    guarantee: Guarantee = "exact"
    integers: tuple[int, ...] = non_json_field(())

    @property
    def decimals(self) -> tuple[Decimal, ...]:
        return tuple(map(Decimal, self.weights))


@expand_options(Options)
def largest(
    graph: GraphSource, *, levels: int = 1, **options: Unpack[Options]
) -> LargestResult | WeightLevelsResult:
    """Count the independent sets of the largest sizes or, with weights, of the largest total weights.

    The total weight of a set is the sum of its vertices' `weights`, which are added as exact decimals. A
    vertex without a weight has the weight 1, and one of weight 0 may be in a set.

    Parameters
    ----------
    levels : int
        The number of sizes or total weights to count, from the maximum down.

    Returns
    -------
    LargestResult or WeightLevelsResult
        The latter if the vertices have weights.

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached.

    Examples
    --------
    >>> isampler.largest([("a", "b"), ("b", "c")], levels=2).integers
    (1, 3)
    """
    level_count, request = validate_integer("levels", levels, 1), create_request(graph, options)
    if (problem := request.problem).fugacity != 1:
        reject_parameter("fugacity", "1 where the largest sets are counted", problem.fugacity)
    instance, weights = problem.build_additive_instance()
    model, offset = instance.model, len(instance.included)
    if problem.weights is None:
        sizes, integers = _count_levels(request, model, Task("largest", level_count=level_count), offset)
        return LargestResult(sizes, *_get_shared_fields(request, integers), integers=integers)
    scaled, decimal_places = to_scaled_integers(weights)
    model, offset = replace(model, integer_weights=scaled[offset:]), int(scaled[:offset].sum())
    totals, integers = _count_levels(request, model, Task("heaviest", level_count=level_count), offset)
    decimals = tuple(format_scaled_total(total, decimal_places) for total in totals)
    return WeightLevelsResult(decimals, *_get_shared_fields(request, integers), integers=integers)


def _count_levels(request: Request, model: Model, task: Task, offset: int) -> Iterable[tuple[int, ...]]:
    """Return the largest totals plus `offset`, and their counts, from the levels of each submodel."""
    plan, context = request.plan(model, task, resolve_methods("auto", task.goal)), request.context
    if plan.reason:
        raise UnprovenError(f"{plan.reason}; maximum can find one largest set without counting them")
    levels = [(offset, 1)]
    for candidate in plan.candidates:
        if task.goal == "heaviest":
            factor = candidate.solver.compute_weight_levels(context)
        else:
            min_size, counts = candidate.solver.compute_coefficients(context)
            factor = list(enumerate(counts, min_size))[::-1][: task.level_count]
        levels = merge_levels(_iter_products(levels, factor, task.level_count, context), task.level_count)
    return zip(*levels, strict=True)


def _iter_products(
    first: list[tuple[int, int]], second: list[tuple[int, int]], level_count: int, context: ExecutionContext
) -> Iterator[tuple[int, int]]:
    """The sum of the levels i and j is below at least i + j other totals, so later pairs are skipped."""
    for index, (first_total, first_count) in enumerate(first):
        if index:
            context.check_deadline()
        for total, count in second[: level_count - index]:
            yield first_total + total, first_count * count


def _get_shared_fields(
    request: Request, integers: tuple[int, ...]
) -> tuple[tuple[str, ...], str, int, int, float, tuple[str, ...]]:
    counts, graph, notes = tuple(map(format_integer, integers)), request.problem.graph, request.problem.notes
    return counts, graph.name, graph.vertex_count, graph.edges, request.context.elapsed_seconds, notes
