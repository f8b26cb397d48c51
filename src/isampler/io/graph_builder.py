"""Building graphs from a reader's records, with the validation and the notes that all readers share."""

import math
import re
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph, Labels
from isampler.io.input_text import InputText, format_for_message
from isampler.runtime.cancellation import raise_if_thread_cancelled
from isampler.runtime.limits import validate_graph_size

_SEARCH_BATCH_SIZE = 1 << 18  # Each batch of labels is sorted, so that its binary searches hit the cache.


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def build_graph(
    name: str, labels: Labels, tails: Array, heads: Array, notes: Iterable[str] = (), is_matrix: bool = False
) -> Graph:
    """Return the graph of these edge records. A matrix repeats each edge by design, so that gets no note."""
    raise_if_thread_cancelled()
    validate_graph_size(len(labels), len(tails) // (1 + is_matrix), "the graph")
    graph = Graph.from_edges(labels, tails, heads, name)
    loop_count = int(np.count_nonzero(tails == heads)) if len(graph.loops) else 0
    repeat_count = 0 if is_matrix else len(tails) - loop_count - graph.edges
    changes = (("merged", repeat_count, "repeated or reversed edge"), ("dropped", loop_count, "loop"))
    notes = (*notes, *(f"{verb} {format_count(count, noun)}" for verb, count, noun in changes if count))
    return replace(graph, notes=notes)


@dataclass(frozen=True)
class ConcatenatedLabels(Sequence[Hashable]):
    """Two label sequences with a prefix each. Labels are formatted on demand and occupy no memory."""

    first: Labels
    second: Labels
    prefixes: tuple[str, str] = ("", "")

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index := range(len(self))[index], range):
            return [self[vertex] for vertex in index]
        if index < len(self.first):
            return f"{self.prefixes[0]}{self.first[index]}"
        return f"{self.prefixes[1]}{self.second[index - len(self.first)]}"


def build_bipartite_graph(left: Labels, right: Labels, edges: Sequence[Array], *notes: str) -> Graph:
    """Return the graph whose tails `edges[0]` index `left` and whose heads `edges[1]` index `right`."""
    note = "read as bipartite: the labels of the first side start with L, those of the second with R"
    labels = ConcatenatedLabels(left, right, ("L", "R"))
    return build_graph("", labels, edges[0], edges[1] + len(left), [*notes, note])


def build_from_endpoints(name: str, labels: Labels, endpoints: Sequence[Any], *notes: str) -> Graph:
    """Return the graph of `endpoints`, which holds two vertex indices for each edge."""
    pairs = np.array(endpoints, np.int32).reshape(-1, 2)
    return build_graph(name, labels, pairs[:, 0], pairs[:, 1], notes)


def build_from_adjacency(rows: Sequence[Sequence[Hashable]], format_name: str) -> Graph:
    """Return the graph in which the first label of each row is adjacent to the row's other labels."""
    indices = LabelIndex()
    tails = [indices[row[0]] for row in rows]
    pairs = [(tail, indices[label]) for tail, row in zip(tails, rows, strict=True) for label in row[1:]]
    return build_from_endpoints("", list(indices), pairs, f"read as {format_name}")


def build_from_matrix(matrix: Any, axes: Sequence[Labels], bipartite: bool | None) -> Graph:
    """Return the graph of a dense or sparse matrix's finite, nonzero entries. A rectangle is bipartite."""
    (height, width), is_dense = matrix.shape, isinstance(matrix, np.ndarray)
    if bipartite is False and height != width:
        raise InputError(f"has {height:,} rows and {width:,} columns, but `bipartite=False` needs a square")
    validate_graph_size(height if height == width else height + width, 0, "the matrix")
    if not is_dense:
        (matrix := matrix.tocoo(copy=True)).sum_duplicates()
        matrix.data[~np.isfinite(matrix.data)] = 0
    tails, heads = np.nonzero((matrix != 0) & np.isfinite(matrix)) if is_dense else matrix.nonzero()
    if bipartite or height != width:
        return build_bipartite_graph(axes[0], axes[1], (tails, heads))
    return build_graph("", axes[0], tails, heads, ["read as an adjacency matrix"], is_matrix=True)


@dataclass
class NodeTable:
    """Declared nodes, with labels and weights by id, and two (id, line) pairs for each edge."""

    source: InputText
    labels: dict[str, str | None] = field(default_factory=dict)
    weights: list[Any] = field(default_factory=list)
    endpoints: list[tuple[str | None, int | None]] = field(default_factory=list)

    def add_node(self, node_id: str | None, label: str | None, weight: Any, line: int | None = None) -> None:
        if node_id is None or node_id in self.labels:
            cause = "a node has no id" if node_id is None else f"two nodes are {format_for_message(node_id)}"
            raise self.source.create_error(cause, line)
        self.labels[node_id] = label
        self.weights.append(weight)

    def add_edge(self, tail_id: str | None, head_id: str | None, line: int | None = None) -> None:
        raise_if_thread_cancelled()
        self.endpoints += (tail_id, line), (head_id, line)

    def build_graph(self) -> Graph:
        """The vertices have the labels if each node has a unique one, and otherwise the ids."""
        indices: dict[str | None, int] = {node_id: index for index, node_id in enumerate(self.labels)}
        for node_id, line in (endpoint for endpoint in self.endpoints if endpoint[0] not in indices):
            endpoint = "a missing endpoint" if node_id is None else format_for_message(node_id)
            raise self.source.create_error(f"an edge has {endpoint}, which is the id of no node", line)
        labels, notes = [label for label in self.labels.values() if label], []
        if len(set(labels)) < len(indices):
            labels, notes = list(self.labels), ["used the ids: the labels are not unique"] * bool(labels)
        endpoints = [indices[node_id] for node_id, _ in self.endpoints]
        return attach_weights(build_from_endpoints("", labels, endpoints, *notes), self.weights)


class LabelIndex(dict[Any, int]):
    """Assigns consecutive indices to labels in the order of their first lookup."""

    def __missing__(self, label: Hashable) -> int:
        self[label] = index = len(self)
        return index


def factorize_integers(*columns: Array) -> tuple[Labels, list[Array]]:
    """Return the distinct integers of `columns` in ascending order, and the columns as indices into them."""
    minimum = min((int(column.min()) for column in columns if len(column)), default=0)
    maximum = max((int(column.max()) for column in columns if len(column)), default=0)
    if minimum < 0 or maximum > min(8 * sum(map(len, columns)), 2**31 - 2):
        return _factorize_by_sorting(columns)
    is_present = np.zeros(maximum + 1, bool)
    for column in columns:
        is_present[column] = True
    if is_present[minimum:].all():
        shifted = [(column - minimum).astype(np.int32, copy=False) for column in columns]
        return range(minimum, maximum + 1), shifted
    ranks = np.cumsum(is_present, dtype=np.int32) - 1
    return np.flatnonzero(is_present), [ranks[column] for column in columns]


def _factorize_by_sorting(columns: Sequence[Array]) -> tuple[Array, list[Array]]:
    labels = np.concatenate(columns)
    labels.sort()
    labels = labels[np.append(True, labels[1:] != labels[:-1])]
    index_columns = [np.empty(len(column), np.int32) for column in columns]
    for column, indices in zip(columns, index_columns, strict=True):
        for start in range(0, len(column), _SEARCH_BATCH_SIZE):
            order = start + column[start : start + _SEARCH_BATCH_SIZE].argsort()
            indices[order] = labels.searchsorted(column[order].astype(labels.dtype))
    return labels, index_columns


def to_vertex_indices(source: InputText, numbers: Array, vertex_count: int, lines: Array) -> Array:
    """Convert vertex numbers in [1, vertex_count], found on `lines`, to indices from 0."""
    invalid_lines = lines[(numbers < 1) | (numbers > vertex_count)]
    source.reject_lines(invalid_lines, f"must have vertex numbers from 1 to {vertex_count:,}")
    return numbers - 1


def validate_edge_count(source: InputText, declared: int, record_count: int, graph: Graph, line: int) -> None:
    """Require the `declared` number of edges to count either the records or the distinct edges."""
    if declared not in (record_count, graph.edges, graph.edges + len(graph.loops)):
        cause = f"declares {format_count(declared, 'edge')} but holds {record_count:,}"
        raise source.create_error(f"{cause}, so it is corrupt or truncated", line)


def validate_label_texts(labels: Collection[Hashable]) -> None:
    """Require distinct labels to print as distinct, valid Unicode strings."""
    seen: set[str] = set()
    for text in map(str, () if all(type(label) is int for label in labels) else labels):
        if text in seen:
            raise InputError(f"two different labels both print as {format_for_message(text)}")
        if not text.isascii() and re.search("[\ud800-\udfff]", text):
            raise InputError(f"the label {format_for_message(text)} holds a lone surrogate")
        seen.add(text)


def parse_weight(value: Any, label: Hashable) -> float:
    try:
        weight = float(value)
    except TypeError, ValueError, OverflowError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        cause = f"must be a finite, nonnegative number, got {format_for_message(value)}"
        raise InputError(f"the weight of {format_for_message(label)} {cause}")
    if weight < sys.float_info.min and (re.match("[^eE]*[1-9]", value) if isinstance(value, str) else value):
        cause = f"is too small to represent; the minimum is {sys.float_info.min:.1e}"
        raise InputError(f"the weight {format_for_message(value)} {cause}")
    return weight


def attach_weights(graph: Graph, values: Sequence[Any]) -> Graph:
    """Return `graph` with `values` as its weights. None is absent; if all are absent, attach nothing."""
    if all(value is None for value in values):
        return graph
    pairs = zip(values, graph.labels, strict=True)
    weights = [math.nan if value is None else parse_weight(value, label) for value, label in pairs]
    return replace(graph, weights=np.array(weights))


class Record(NamedTuple):
    line: int
    text: str
    title: str = ""


def iter_decoded_records(
    source: InputText, records: Iterable[Record], decode_record: Callable[[str, str], Graph]
) -> Iterator[Graph | InputError]:
    """Yield `decode_record(text, name)` or its error for each record. Raise that of an only record."""
    first_records = list(islice(records := iter(records), 2))
    if not first_records:
        raise source.create_error("holds no graph")
    is_only_record = len(first_records) == 1
    for number, record in enumerate(chain(first_records, records), 1):
        name = record.title or (source.name if is_only_record else f"{source.name}:{number}")
        try:
            yield decode_record(record.text, name)
        except InputError as error:
            record_error = source.create_error(str(error), record.line)
            record_error.name = name
            if is_only_record:
                raise record_error from None
            yield record_error
