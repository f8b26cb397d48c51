"""The results of `count`, `count_at`, `polynomial` and `largest` for many small graphs at once.

The function itself is called once, on the graph without vertices. That validates its arguments, and gives the
fields that every graph's result shares. Kernels compute the others, as columns.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from isampler.api.options import Options
from isampler.errors import IsamplerError
from isampler.graphs.graph import Graph, get_encoded_text
from isampler.io.options import ReadOptions
from isampler.methods.bounds import Bounds
from isampler.results import CountResult, PolynomialResult
from isampler.runtime.cancellation import CancellationToken
lazy from isampler.api.count import count, count_at
lazy from isampler.api.largest import largest
lazy from isampler.api.polynomial import polynomial
lazy from isampler.methods.bulk.small_graphs import SmallGraphSolver

# Any other keyword must be unset. Most of these cannot change an exact result.
BULK_KEYWORDS = ReadOptions.__optional_keys__ - {"weight_attribute"} | {
    *("loops", "complement", "line_graph", "fugacity", "fugacities", "maximal", "levels", "method", "eps"),
    *(
        "delta",
        "best_effort",
        "seed",
        "threads",
        "time_limit",
        "max_memory",
        "progress",
        "executor",
    ),
}
MIN_LIMITS = {"time_limit": 0.1, "max_memory": 1 << 24}  # enough for any graph that a kernel finishes

type Columns = dict[str, list[Any]]


@dataclass(frozen=True, eq=False)
class ResultBlock:
    """The exact results of consecutive graphs of a `Collection`, stored by column.

    Attributes
    ----------
    graphs : list of Graph
        The graphs.
    prototypes : list
        For each fugacity of `count_at`, and otherwise once: a result with the fields that all graphs share.
    columns : list of dict
        For each prototype, the other fields by name, each as a list with a value for each graph.

    Examples
    --------
    >>> import io
    >>> (block,) = isampler.Collection([io.BytesIO(b"A_\\nBw")], format="graph6").iter_blocks(isampler.count)
    >>> block.columns[0]["integer"]
    [3, 4]
    """

    graphs: list[Graph]
    prototypes: list[Any]
    columns: list[Columns]

    def __getitem__(self, rows: slice) -> Self:
        columns = [{name: values[rows] for name, values in each.items()} for each in self.columns]
        return type(self)(self.graphs[rows], self.prototypes, columns)

    def iter_results(self) -> Iterator[tuple[Any, ...]]:
        """Yield each graph's results, one for each prototype."""
        return zip(*map(_iter_copies, self.prototypes, self.columns, strict=True), strict=True)


def _iter_copies(prototype: Any, columns: Columns) -> Iterator[Any]:
    """`dataclasses.replace` would take as long as all the rest."""
    for row in zip(*columns.values(), strict=True):
        result = object.__new__(type(prototype))
        vars(result).update(vars(prototype))
        vars(result).update(zip(columns, row, strict=True))
        yield result


@dataclass(frozen=True, eq=False)
class BulkQuery:
    """A call of a public function that kernels can answer. If `returns_list`, it is `count_at`."""

    keywords: dict[str, Any]
    prototypes: list[Any]
    returns_list: bool

    @classmethod
    def from_function(cls, function: Callable[..., Any], options: Options) -> Self | None:
        """Return the query of `function(graph, **options)`, or None if that needs the general path."""
        keywords: dict[str, Any] = dict(options)
        if isinstance(function, partial) and not function.args:
            keywords, function = function.keywords | keywords, function.func
        if function not in (count, count_at, polynomial, largest) or not _has_bulk_keywords(keywords):
            return None
        try:
            result = function(Graph.from_edges((), *np.empty((2, 0), np.int32)), **keywords)
        except IsamplerError:
            return None  # each graph reports it
        if any((keywords.get(name) or math.inf) < minimum for name, minimum in MIN_LIMITS.items()):
            return None
        prototypes = result if isinstance(result, list) else [result]
        fugacities = [getattr(prototype, "fugacity", 1.0) for prototype in prototypes]
        is_integer = fugacities and all(0 < each < 2**53 and each % 1 == 0 for each in fugacities)
        return cls(keywords, prototypes, isinstance(result, list)) if is_integer else None

    def solve_graphs(self, graphs: list[Graph], token: CancellationToken) -> tuple[ResultBlock, list[int]]:
        """Return the results, and the indices of the unsolved graphs, whose results are invalid."""
        start_time, keywords = time.monotonic(), self.keywords
        transforms = bool(keywords.get("complement")), bool(keywords.get("line_graph"))
        columns = self._compute_columns(solver := SmallGraphSolver(graphs, *transforms, token))
        shared_columns: Columns = {
            "name": [graph.name for graph in graphs],
            "vertices": solver.vertex_counts.tolist(),
            "edges": solver.edge_counts.tolist(),
            "notes": [() if get_encoded_text(graph) else graph.notes for graph in graphs],
            "seconds": [(time.monotonic() - start_time) / len(graphs)] * len(graphs),
        }
        if keywords.get("loops") == "forbid":  # the kernels reject a record that has a loop
            solver.is_solved &= [bool(get_encoded_text(graph)) or not len(graph.loops) for graph in graphs]
        block = ResultBlock(graphs, self.prototypes, [shared_columns | each for each in columns])
        return block, np.flatnonzero(~solver.is_solved).tolist()

    def _compute_columns(self, solver: SmallGraphSolver) -> list[Columns]:
        maximal = bool(self.keywords.get("maximal"))
        if isinstance(self.prototypes[0], CountResult):
            fugacities = [int(prototype.fugacity) for prototype in self.prototypes]
            return list(map(_build_count_columns, solver.count_sets(fugacities, maximal)))
        if isinstance(self.prototypes[0], PolynomialResult):
            integers = solver.compute_polynomials(maximal)
            return [{"coefficients": _format_rows(integers), "integers": integers}]
        max_sizes, integers = solver.count_largest_sets(level_count := int(self.keywords.get("levels", 1)))
        sizes = {size: tuple(range(size, max(size - level_count, -1), -1)) for size in set(max_sizes)}
        size_rows = list(map(sizes.get, max_sizes))
        return [{"sizes": size_rows, "counts": _format_rows(integers), "integers": integers}]


def _has_bulk_keywords(keywords: dict[str, Any]) -> bool:
    other_values = (value for name, value in keywords.items() if name not in BULK_KEYWORDS)
    is_exact = keywords.get("method", "auto") in ("auto", "exact")
    return is_exact and all(value is None or value is False for value in other_values)


def _format_rows(rows: Sequence[tuple[int, ...]]) -> list[tuple[str, ...]]:
    return [tuple(map(str, row)) for row in rows]


def _build_count_columns(integers: list[int]) -> Columns:
    bounds = list(map({value: Bounds.from_integer(value) for value in set(integers)}.__getitem__, integers))
    return {
        "count": list(map(str, integers)),  # at most 64 * 53 bits, which is within the limit of `str`
        "integer": integers,
        "log_estimate": [each.estimate for each in bounds],
        "log_lower": [each.lower for each in bounds],
        "log_upper": [each.upper for each in bounds],
    }
