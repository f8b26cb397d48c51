"""JSON and Python literals: node-link graphs, tables of edges, neighbor dictionaries, and points."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io import graph_builder as builder
from isampler.io.delimited.columns import find_axis_names, find_endpoint_names, select_endpoint_columns
from isampler.io.delimited.matrix import build_from_signs
from isampler.io.delimited.table import parse_literal
from isampler.io.input_text import InputText
from isampler.io.options import ReadOptions
from isampler.io.typed_table import TypedTable, build_from_rows, build_from_table, classify_square, to_label
from isampler.runtime.limits import validate_graph_size
lazy from isampler.io import points

_MAX_LITERAL_BYTES = 1 << 24  # Python's parser allocates a few hundred bytes for each byte of text.
_VERTEX_COUNT_KEY = "(?i)n|(n|num|number_?of)?_?(vertices|nodes)|(vertex|node)_?count"


def read_json(source: InputText) -> list[Graph]:
    document = _parse_document(source)
    parts = document if isinstance(document, list) and document else [None]
    is_collection = all(isinstance(part, dict) and {"nodes", "edges"} & set(part) for part in parts)
    try:
        return [_build_graph(source, part) for part in (parts if is_collection else [document])]
    except InputError:
        raise
    except AttributeError, LookupError, OverflowError, ValueError, TypeError, RecursionError:
        raise InputError("is JSON, but neither 'nodes' with 'edges' or 'links' nor a list of edges") from None


def _parse_document(source: InputText) -> Any:
    data = source.data
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):  # JSON Lines
            return [json.loads(text) for text in data.splitlines() if text.strip()]
        if len(data) < _MAX_LITERAL_BYTES and (document := parse_literal(data.decode())) is not None:
            return document
        raise InputError(f"the JSON is corrupt or truncated ({error})") from None


def _build_graph(source: InputText, document: Any) -> Graph:
    if (options := source.options).get("radius") is not None:
        return _build_from_points(document, options)
    if not isinstance(document, dict):
        return _build_from_edges(list(document), options)
    inner = "nodes" not in document and (document.get("elements") or document.get("graph"))
    document = inner if isinstance(inner, dict) and {"nodes", "edges"} & set(inner) else document
    if edge_keys := [key for key in ("edges", "links", "adjacency") if key in document]:
        (edge_key,) = edge_keys
        counts = [value for key, value in document.items() if re.fullmatch(_VERTEX_COUNT_KEY, str(key))]
        if counts and all(type(count) is int for count in counts):
            return _build_from_vertex_count(counts[0], _get_endpoints(document[edge_key], options))
        if (nodes := document.get("nodes", document.get("vertices"))) is not None:
            return _build_from_nodes(source, nodes, edge_key, document[edge_key])
        # Any other number or list might declare isolated vertices.
        if all(isinstance(value, str | bool) for key, value in document.items() if key != edge_key):
            return _build_from_edges(document[edge_key], options)
    if table := _find_table(document, options.get("columns") or find_endpoint_names([*map(str, document)])):
        return build_from_table(table, options)
    builder.validate_label_texts(document)
    rows = [[*map(_to_text, (key, *heads))] for key, heads in document.items() if not isinstance(heads, str)]
    if list(document) == ["nodes"] or not len(document) == len(rows) == len({v for row in rows for v in row}):
        raise LookupError  # In a dictionary of neighbors, every neighbor is a key.
    return builder.build_from_adjacency(rows, "a dictionary of neighbors")


def _find_table(document: dict[Any, Any], has_column_names: object) -> TypedTable | None:
    """Return the table that pandas writes with the orientation "split", "columns" or "index", if any."""
    if set(document) - {"index"} == {"columns", "data"}:
        return TypedTable(list(map(str, document["columns"])), list(zip(*document["data"], strict=True)))
    # A dictionary of neighbors may have vertices named "source" and "target".
    if any(isinstance(key, str) and key in document for part in document.values() for key in part):
        return None
    parts = [part if isinstance(part, dict) else dict(enumerate(part)) for part in document.values()]
    if has_column_names:
        index = dict.fromkeys(row for part in parts for row in part)
        return TypedTable(list(map(str, document)), [[part.get(row) for row in index] for part in parts])
    return TypedTable.from_records(parts) if parts and find_endpoint_names(list(map(str, parts[0]))) else None


def _build_from_points(document: Any, options: ReadOptions) -> Graph:
    if isinstance(document, dict):
        lists = [value for value in document.values() if isinstance(value, list)]
        is_nested = all(isinstance(value, list | dict) for value in document.values())
        if len(lists) == 1 and lists[0] and isinstance(lists[0][0], list | dict):
            document = lists[0]  # such as {"name": "register", "positions": [[0, 0], ...]}
        elif is_nested and (table := _find_table(document, find_axis_names(list(document))[1:])):
            return points.from_typed_table(table, options)
    labels = list(document) if isinstance(document, dict) else None
    if table := _to_record_table(list(document.values()) if labels else document):
        return points.from_typed_table(table, options, labels)
    return points.from_points(document, options)


def _to_record_table(items: list[Any]) -> TypedTable | None:
    are_records = items and all(isinstance(item, dict) for item in items)
    return TypedTable.from_records(list(map(_get_fields, items))) if are_records else None


def _build_from_edges(edges: list[Any], options: ReadOptions) -> Graph:
    if table := _to_record_table(edges):
        return build_from_table(table, options)
    if options.get("format") == "matrix" or (not options.get("columns") and classify_square(edges)):
        return build_from_signs(np.nan_to_num(np.array(edges, float), posinf=0, neginf=0), [], [], options)
    return build_from_rows(edges, options)


def _get_endpoints(edges: list[Any], options: ReadOptions) -> list[Any]:
    """Return two endpoints for each edge."""
    if table := _to_record_table(edges):
        tails, heads = (table.columns[k] for k in select_endpoint_columns(table.build_schema(options)))
        edges = list(zip(tails, heads, strict=True))
    if not all(isinstance(edge, list | tuple) for edge in edges):
        raise TypeError
    return [edge[k] for edge in edges for k in (0, 1)]


def _build_from_vertex_count(count: int, endpoints: list[Any]) -> Graph:
    """The vertices are 0 to `count` - 1, or 1 to `count` if that is an endpoint."""
    validate_graph_size(count, len(endpoints) // 2, "the graph")
    labels = range(first := int(count in endpoints), first + count)
    if count < 0 or not all(type(endpoint) is int and endpoint in labels for endpoint in endpoints):
        raise InputError(f"the endpoints must be integers from 0 to {count - 1:,}, or from 1 to {count:,}")
    return builder.build_from_endpoints("", labels, [endpoint - first for endpoint in endpoints])


def _build_from_nodes(source: InputText, nodes: Any, edge_key: str, edges: list[Any]) -> Graph:
    if isinstance(nodes, dict):
        nodes = [{**(fields if isinstance(fields, dict) else {}), "id": key} for key, fields in nodes.items()]
    nodes, table = list(map(_get_fields, nodes)), builder.NodeTable(source)
    if edge_key == "adjacency":
        edges = [(node["id"], head["id"]) for node, heads in zip(nodes, edges, strict=True) for head in heads]
    endpoints, attribute = _get_endpoints(edges, source.options), source.options.get("weight_attribute")
    key = next((key for key in ("id", "key", "name", "label") if all(key in node for node in nodes)), None)
    labels = [_to_text(node[key]) if key else str(index) for index, node in enumerate(nodes)]
    builder.validate_label_texts(set(labels))
    # The links of D3 version 3 refer to nodes by their index.
    is_by_index = set(map(type, endpoints)) <= {int} and not any(type(node.get(key)) is int for node in nodes)
    is_by_index &= key != "id" or not set(labels).issuperset(map(str, endpoints))
    for index, (node, label) in enumerate(zip(nodes, labels, strict=True)):
        table.add_node(str(index) if is_by_index else label, label, node.get(attribute))
    table.endpoints = [(_to_text(endpoint), None) for endpoint in endpoints]
    return table.build_graph()


def _get_fields(item: Any) -> dict[Any, Any]:
    """Return the fields of a node or an edge. Cytoscape stores them under `data`."""
    if not isinstance(item, dict):
        return {"id": item}
    return item["data"] if isinstance(item.get("data"), dict) and not {"id", "source"} & set(item) else item


def _to_text(value: Any) -> str:
    if (label := to_label(value)) is None:
        raise InputError("a node or an endpoint is null or missing")
    return str(label)
