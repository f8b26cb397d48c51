"""Tables of Python values: DataFrames, JSON records and sequences of rows. No value is converted to text."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited import columns as cell_types
from isampler.io.delimited.table import SAMPLE_ROW_COUNT
from isampler.io.graph_builder import LabelIndex, build_bipartite_graph, build_graph, validate_label_texts
from isampler.io.input_text import format_for_message
from isampler.io.options import ReadOptions

MATRIX_QUESTION = "may be a matrix (pass `format='matrix'`) or edges (pass `columns='1,2'`)"


class TypedTable(NamedTuple):
    """Columns of equal length, in which None is a missing value. `names` is empty for positional columns."""

    names: list[str]
    columns: Sequence[Sequence[Any]]

    @classmethod
    def from_records(cls, records: Sequence[Mapping[Any, Any]]) -> TypedTable:
        keys = list(dict.fromkeys(key for record in records for key in record))
        return cls(list(map(str, keys)), [[record.get(key) for record in records] for key in keys])

    def build_schema(self, options: ReadOptions) -> cell_types.Schema:
        samples = [column[:SAMPLE_ROW_COUNT] for column in self.columns]
        texts = [["" if value is None else str(value) for value in sample] for sample in samples]
        types = list(map(_infer_value_type, samples))
        return cell_types.Schema(self.names, texts, types, cell_types.get_requested_columns(options))


def _infer_value_type(values: Iterable[Any]) -> cell_types.ColumnType:
    present = [value for value in values if value is not None]
    if all(isinstance(value, bool | Mapping) or hasattr(value, "isoformat") for value in present):
        return "measurement" if present else "empty"
    if all(isinstance(value, Real) for value in present):
        return "integer" if all(abs(v) != math.inf and v % 1 == 0 for v in present) else "measurement"
    return "text"


def to_label(value: Any) -> Hashable:
    """Return None for a missing value, an integer for an integral float, and a tuple for a list."""
    if type(value) in (int, str):
        return value
    if type(value) in (list, tuple):
        return tuple(map(to_label, value))
    if isinstance(value, float | np.floating):
        if abs(float(value)) > 2**53:
            raise InputError(f"the floating-point label {value} may have lost digits; use integers")
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if not isinstance(value, Hashable):
        raise InputError(f"a label must be hashable, got {format_for_message(value)}")
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def build_from_table(table: TypedTable, options: ReadOptions) -> Graph:
    """Return the graph whose edges are the rows of `table`. A missing endpoint makes no edge."""
    schema, bipartite = table.build_schema(options), options.get("bipartite")
    if max(indices := cell_types.select_endpoint_columns(schema)) >= len(table.columns):
        raise InputError("a table of edges must have two columns")
    tails, heads = (list(map(to_label, table.columns[column])) for column in indices[:2])
    if bipartite is None and not schema.requested:
        cell_types.require_one_vertex_set(list(map(schema.get_name, indices)), tails, heads)
    left = LabelIndex({None: 0})
    right = LabelIndex({None: 0}) if bipartite else left
    pairs = [(left[tail], right[head]) for tail, head in zip(tails, heads, strict=True)]
    endpoints = np.array(pairs, np.int32).reshape(-1, 2).T - 1
    is_edge = (endpoints >= 0).all(axis=0)
    for weights in (table.columns[k] for k in indices[2:]):
        if not all(isinstance(weight, Real | None) for weight in weights):
            raise InputError("the third of `columns` must hold numeric weights")
        is_edge &= np.array([bool(weight) and math.isfinite(weight) for weight in weights], bool)
    for labels in (sides := [list(side)[1:] for side in (left, right)[: 1 + bool(bipartite)]]):
        validate_label_texts(labels)
    if bipartite:
        return build_bipartite_graph(sides[0], sides[1], [*endpoints[:, is_edge]])
    return build_graph("", sides[0], *endpoints[:, is_edge])


def build_from_rows(rows: list[Any], options: ReadOptions) -> Graph:
    """Return the graph of a sequence of edges. By default, items after the second are ignored."""
    edges = [() if isinstance(r, str | bytes | Mapping) or not np.iterable(r) else tuple(r) for r in rows]
    for index in (index for index, edge in enumerate(edges) if len(edge) < 2):
        raise InputError(f"edge {index} must be a pair of vertices, got {format_for_message(rows[index])}")
    if not options.get("columns") and classify_square(edges) is not False:
        raise InputError(MATRIX_QUESTION)
    table = TypedTable([], list(zip(*edges, strict=False)) or [(), ()])
    return build_from_table(table, {**options, "columns": options.get("columns") or (1, 2)})


def classify_square(rows: Any, min_size: int = 3) -> bool | None:
    """Return True if `rows` can only be an adjacency matrix, None if they may be one, and otherwise False."""
    if (size := len(rows)) < min_size or not all(isinstance(row, Sized) and len(row) == size for row in rows):
        return False
    if not all(issubclass(kind, Real | np.bool_) for row in rows for kind in set(map(type, row))):
        return False
    entries = np.nan_to_num(np.array(rows, float), posinf=0, neginf=0)
    is_symmetric, has_loops = np.array_equal(entries, entries.T), entries.diagonal().any()
    if np.isin(entries, (0, 1)).all() or (is_symmetric and (size > 3 or (size < 3 and not has_loops))):
        return True
    return None if size > 3 or not has_loops or (is_symmetric and size > min_size + 1) else False
