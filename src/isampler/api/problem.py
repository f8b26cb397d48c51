"""Converting the user's graph and options to the model that the methods solve.

Every argument is read exactly once, in `build_problem`, so a stream serves any number of fugacities.
"""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, get_args

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs import transforms
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.io import to_graph
from isampler.io.labels import find_vertices
from isampler.io.options import ReadOptions
from isampler.option_types import Loops
from isampler.runtime.validation import is_real_number, reject_parameter, validate_choice
lazy from isampler.io.weights import read_weights

ROUNDING_NOTE = "fugacities and weights from 2**53 up are rounded to float64, so a count loses digits"
NO_VERTICES: Array = np.empty(0, np.int64)
GraphSource = Any  # a path, a stream, a Graph, a sequence of edges, or another library's graph or table
Values = Mapping[Any, float] | Iterable[float] | str | PathLike[str]  # a number for each vertex


class TransformOptions(ReadOptions, total=False):
    """The options that determine the graph."""

    loops: Loops
    largest_component: bool
    complement: bool
    line_graph: bool


class ProblemOptions(TransformOptions, total=False):
    """The options that determine the graph, the weights and the conditions."""

    fugacity: float
    weights: Values | None
    include: Iterable[Hashable] | None
    exclude: Iterable[Hashable] | None


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem at one fugacity. A set that meets the conditions is `included` plus a set of `model`.

    The model's vertex i is `vertex_indices[i]`. A nonempty `conflict` says why no set meets the conditions.
    """

    graph: Graph
    model: Model
    vertex_indices: Array
    included: Array
    included_weights: Array
    fugacity: float
    conflict: str

    def require_satisfiable(self) -> Instance:
        if self.conflict:
            raise InputError(self.conflict, self.graph.name)
        return self


@dataclass(frozen=True, eq=False)
class Problem:
    """A graph with its conditions. `weights` is NaN where a vertex takes the fugacity, or None if all do."""

    graph: Graph
    weights: Array | None
    included: Array
    excluded: Array
    looped: Array  # the vertices that `loops="forbid"` excludes
    fugacity: float
    notes: tuple[str, ...]

    def build_instance(self, fugacity: float | None = None, maximal: bool = False) -> Instance:
        """Return the instance at `fugacity`, by default that of the options.

        A `maximal` set is maximal in the full graph, so a vertex that is excluded or has weight 0 still needs
        a neighbor in it. A vertex with a forbidden loop needs none, since it could never be added.
        """
        graph, included = self.graph, self.included
        fugacity = self.fugacity if fugacity is None else validate_fugacity(fugacity)
        has_conditions = len(included) or len(self.excluded) or len(self.looped)
        if self.weights is None and fugacity and not has_conditions and (fugacity == 1 or not maximal):
            model = Model.from_weights(graph, fugacity, maximal)  # a fast path for small graphs
            return Instance(graph, model, np.arange(graph.vertex_count), included, NO_VERTICES, fugacity, "")
        weights = np.full(graph.vertex_count, fugacity)
        if self.weights is not None:
            weights = np.where(np.isnan(self.weights), fugacity, self.weights)
        is_usable, is_free = weights > 0, np.ones(graph.vertex_count, bool)
        is_usable[self.excluded] = is_free[self.looped] = False
        for vertex in included:
            is_free[graph.get_neighbors(vertex)] = False
        conflict = _describe_conflict(graph, included[~(is_usable & is_free)[included]])
        is_free[included] = False
        indices = np.flatnonzero(is_free if maximal else is_free & is_usable)
        subgraph = graph if len(indices) == graph.vertex_count else graph.induced_subgraph(indices)
        model = Model.from_weights(subgraph, (weights * is_usable)[indices], maximal)
        if maximal and model.integer_weights is None:
            raise InputError(
                "`maximal=True` requires integer weights and fugacities below 2**53; "
                "polynomial counts the maximal sets by size, which gives Z at any fugacity"
            )
        return Instance(graph, model, indices, included, weights[included], fugacity, conflict)

    def build_additive_instance(self) -> tuple[Instance, Array]:
        """Return the unweighted instance, and the weights of its included vertices and then of its model.

        These weights are added, not multiplied, so the default is 1 and a weight of 0 excludes nothing.
        """
        instance = replace(self, weights=None).build_instance().require_satisfiable()
        indices = np.append(instance.included, instance.vertex_indices)
        weights = (
            np.ones(len(indices)) if self.weights is None else np.nan_to_num(self.weights[indices], nan=1)
        )
        if weights.max(initial=0) >= 2**53:
            reject_parameter("weights", "below 2**53 to be added exactly", float(weights.max()))
        return instance, weights


def build_problem(source: GraphSource, options: ProblemOptions) -> Problem:
    fugacity = validate_fugacity(options.get("fugacity", 1.0))
    graph, looped = load_and_transform_graph(source, options)
    weights, notes = read_vertex_values(source, graph, options.get("weights"), options.get("encoding"))
    if graph.weights is not None:
        if weights is not None:
            raise InputError("`weights` cannot be combined with `weight_attribute`", graph.name)
        weights = graph.weights
    if fugacity >= 2**53 or (weights is not None and (weights >= 2**53).any()):
        notes += (ROUNDING_NOTE,)
    included = find_vertex_indices(graph, options.get("include"))
    excluded = find_vertex_indices(graph, options.get("exclude"))
    return Problem(graph, weights, included, excluded, looped, fugacity, graph.notes + notes)


def validate_fugacity(value: Any) -> float:
    """Return `value` as a float. A subnormal one is rejected, since it has lost precision."""
    if not (is_real_number(value) and 0 <= value <= sys.float_info.max):
        reject_parameter("fugacity", "a finite, nonnegative number", value)
    if 0 < value < sys.float_info.min:
        raise InputError(f"`fugacity` must be 0 or at least {sys.float_info.min:.3g}, to have full precision")
    return math.fabs(value)


def select_read_options(options: ReadOptions) -> ReadOptions:
    return {key: value for key, value in options.items() if key in ReadOptions.__optional_keys__}  # type: ignore[return-value]


def load_and_transform_graph(source: GraphSource, options: TransformOptions) -> tuple[Graph, Array]:
    """Return the transformed graph, and the vertices that `loops="forbid"` excludes."""
    validate_choice("loops", loops := options.get("loops", "drop"), get_args(Loops))
    graph = to_graph(source, **select_read_options(options))
    if graph.weights is not None and options.get("line_graph"):
        raise InputError("`line_graph` cannot be combined with `weight_attribute`", graph.name)
    if options.get("largest_component"):
        graph = transforms.extract_largest_component(graph)
    looped = graph.loops if loops == "forbid" else NO_VERTICES
    if options.get("complement"):
        graph = transforms.build_complement(graph)
    if not options.get("line_graph"):
        return graph, looped
    if len(looped):
        tails, heads = graph.get_edge_endpoints()
        is_kept = ~(np.isin(tails, looped) | np.isin(heads, looped))
        graph = graph.replace_edges(Graph.from_edges(graph.labels, tails[is_kept], heads[is_kept]))
    return transforms.build_line_graph(graph), NO_VERTICES


def read_vertex_values(
    source: GraphSource, graph: Graph, values: Values | None, encoding: str | None
) -> tuple[Array | None, tuple[str, ...]]:
    """Return a number or NaN for each vertex, and the reader's notes. A string may name a node attribute."""
    if values is None:
        return None, ()
    if isinstance(name := values, str) and hasattr(source, "nodes"):
        labels, attributes = set(graph.get_labels()), source.nodes(data=name)
        values = {node: value for node, value in attributes if value is not None and node in labels}
        if not values:
            raise InputError(f"no vertex has the attribute {name!r}; pass a weights file as a pathlib.Path")
    return read_weights(graph, values, encoding)


def find_vertex_indices(graph: Graph, labels: Iterable[Hashable] | None) -> Array:
    label_list = [] if labels is None else [labels] if isinstance(labels, str) else list(labels)
    return np.unique(find_vertices(graph, label_list)) if label_list else NO_VERTICES


def _describe_conflict(graph: Graph, vertex_indices: Array) -> str:
    if not len(vertex_indices):
        return ""
    label = str(graph.labels[vertex_indices[0]])
    return f"no set contains {label!r}: it is excluded, has weight 0 or is adjacent to an included vertex"
