"""A weight for each vertex, from a file of `label value` rows, a mapping or an iterable."""

import math
import os
import re
import sys
from collections.abc import Hashable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited.columns import Schema, find_matching_names, is_number, is_vertex_name, is_word
from isampler.io.delimited.header import Layout, find_layout, is_pandas_header
from isampler.io.delimited.table import Table, get_modal_width
from isampler.io.graph_builder import format_count, parse_weight
from isampler.io.input_text import InputText, format_for_message, load_input
from isampler.io.labels import VertexLookup

_VALUE_NAMES = (  # in order of precedence
    "weights?|fugacity|fugacities|activity|lambda|λ",
    "values?|w|rate|targets?|share|throughput|marginals?|probability",
)
_Entry = tuple[Hashable, Any, int | None]  # a label, its value and its line


def read_weights(graph: Graph, source: Any, encoding: str | None = None) -> tuple[Array, tuple[str, ...]]:
    """Return each vertex's weight, or NaN if it has none, and notes. `encoding` applies to a file."""
    lookup, origin = VertexLookup(graph), ""
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        with (text := load_input(source, {"encoding": encoding})).locate_errors():
            entries, origin = _read_command_output(text, lookup) or _read_table(Table(text), lookup)
        weights = _assign_weights(graph, lookup, entries, text.name)
    elif hasattr(source, "items"):
        weights = _assign_weights(graph, lookup, ((key, value, None) for key, value in source.items()), None)
    else:
        weights = _from_sequence(graph, source)
    return weights, (f"read {format_count(int(np.count_nonzero(~np.isnan(weights))), 'weight')}{origin}",)


def _assign_weights(graph: Graph, lookup: VertexLookup, entries: Iterable[_Entry], name: str | None) -> Array:
    weights = np.full(graph.vertex_count, math.nan)
    for label, value, line in entries:
        try:
            if not math.isnan(weights[vertex := lookup.find_vertex(label)]):
                raise InputError(f"{format_for_message(label)} already has a weight")
            weights[vertex] = parse_weight(value, label)
        except InputError as error:
            raise InputError(str(error), name, line) from None
    return weights


def _from_sequence(graph: Graph, source: Any) -> Array:
    try:
        values = source if isinstance(source, np.ndarray) else list(islice(source, graph.vertex_count + 1))
        weights = np.array(values, np.float64)
    except TypeError, ValueError, OverflowError:
        weights = np.empty(())
    if weights.shape != (graph.vertex_count,) or isinstance(source, set | frozenset):
        raise InputError(f"`weights` must be a path, a mapping or {graph.vertex_count:,} numbers in order")
    for vertex in np.flatnonzero(~(np.isfinite(weights) & (weights >= sys.float_info.min))).tolist():
        parse_weight(values[vertex], graph.labels[vertex])
    return weights


def _read_command_output(source: InputText, lookup: VertexLookup) -> tuple[list[_Entry], str] | None:
    """Return the rows `label<TAB>value` if all are as `fit` prints them, without quotes or comments."""
    entries: list[_Entry] = []
    for line, text in source.iter_lines():
        label, tab, value = text.rstrip("\n").partition("\t")
        if tab and is_number(value) and "," not in value and lookup.has_label(label):
            entries.append((label, value, line))
        elif text.strip():
            return None
    return entries, " from columns 1 and 2"


def _find_value_names(names: list[str]) -> list[int]:
    matches = (find_matching_names(names, pattern) for pattern in _VALUE_NAMES)
    return next((columns for columns in matches if len(columns) == 1), [])


def _read_table(table: Table, lookup: VertexLookup) -> tuple[list[_Entry], str]:
    table.include_rows(r for r in table.iter_comment_rows() if r.cells[1:] and lookup.has_label(r.cells[0]))
    source, schema = table.source, (layout := _find_weight_layout(table, lookup)).build_schema()
    with source.locate_errors(layout.body[0].line):
        role, hint = "the labels and the values", "keep only those two columns"
        columns = schema.select_columns(_find_label_and_value(schema, lookup), (2,), role, hint)
    rows, width = list(table.iter_rows(layout.body[0].line)), max(len(schema.names), max(columns) + 1)
    entries: list[_Entry] = []
    has_decimal_comma = any("," in row.get_cell(columns[1]) for row in rows)
    for row in rows:
        label, value = map(row.get_cell, columns)
        if len(row.cells) > width or not value or not (label or lookup.has_label("")):
            raise source.create_line_error(row.line, "must be a label and a value")
        if has_decimal_comma and re.fullmatch(r"[1-9][0-9]{0,2}[,.][0-9]{3}", value):
            raise source.create_line_error(row.line, "may have a thousands separator; use decimal points")
        entries.append((label, value.replace(",", ".") if is_number(value) else value, row.line))
    names = [format_for_message(schema.get_name(k)) if schema.get_name(k) else k + 1 for k in columns]
    return entries, f" from columns {names[0]} and {names[1]}"


def _find_weight_layout(table: Table, lookup: VertexLookup) -> Layout:
    """A row that starts with a label of the graph is data, unless it has the name of a value column."""
    _, skipped, names, body = layout = find_layout(table, _find_value_names)
    for index, (_, cells) in enumerate(skipped):
        if lookup.has_label(cells[0]) and not _find_value_names(cells) and len(cells) == 2:
            return Layout(table, [], [], table.sample[index:])
    if not body:
        raise InputError("holds no 'label value' row")
    has_words = any(is_word(row.cells[0]) for row in body)
    if not skipped and is_pandas_header(body[0].cells) and has_words and not lookup.has_label("0"):
        return Layout(table, body[:1], body[0].cells, body[1:])
    return layout._replace(names=names if len(names) >= get_modal_width(body) else [])


def _find_label_and_value(schema: Schema, lookup: VertexLookup) -> list[int]:
    used = [column for column, cells in enumerate(schema.samples) if any(cells)]
    values = _find_value_names(schema.names)
    if len(used) < 2 or not schema.names:
        return [used[0], used[0] + 1]
    if len(used) == 2:
        return used[::-1] if values == used[:1] else used
    labels = [k for k in used if k not in values and any(map(lookup.has_label, schema.samples[k]))]
    if schema.has_row_index() and any(schema.is_unique(k) for k in labels if k):
        used, labels = used[1:], [k for k in labels if k]
    labels = [k for k in labels if is_vertex_name(schema.get_name(k)) or not schema.get_name(k)] or labels
    values = values or [k for k in used if k not in labels and schema.types[k] != "text"]
    return [labels[0], *values] if len({tuple(schema.samples[k]) for k in labels}) == 1 else []
