"""Points with one to three coordinates: tables, XYZ files and Python objects."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.geometric import build_disk_graph
from isampler.graphs.graph import Graph, Labels
from isampler.io.delimited import columns as cell_types
from isampler.io.delimited.columns import Schema, find_axis_names, is_count, is_number, is_word
from isampler.io.delimited.header import find_layout, is_pandas_header
from isampler.io.delimited.scanner import MISSING
from isampler.io.delimited.table import SAMPLE_ROW_COUNT, Row, Table, get_column, get_modal_width
from isampler.io.graph_builder import attach_weights, validate_label_texts
from isampler.io.input_text import InputText, format_for_message
from isampler.io.options import ReadOptions
from isampler.io.typed_table import TypedTable, to_label

_COLUMNS_HINT = "pass `columns` with the names or numbers of the coordinates, as in `columns='2,3'`"


def _build_graph(labels: Labels, positions: Array, options: ReadOptions, *notes: str) -> Graph:
    for index in np.flatnonzero(~np.isfinite(positions).all(axis=1)).tolist():
        raise InputError(f"a coordinate of {format_for_message(labels[index])} is missing or not finite")
    graph = build_disk_graph(labels, positions, options.get("radius"), options.get("box"))
    return replace(graph, notes=(*notes, *graph.notes))


def _select_columns(schema: Schema, options: ReadOptions) -> tuple[int | None, list[int], int | None]:
    """Return the column of the labels, those of the coordinates, and that of the weights."""
    attribute = options.get("weight_attribute")
    weight, types = None if attribute is None else schema.resolve_column(attribute), schema.types
    texts = [k for k, cells in enumerate(schema.samples) if 2 * sum(map(is_word, cells)) > len(cells)]
    columns = [k for k in range(len(types)) if k != weight and types[k] != "empty"]
    columns = [k for k in columns if not cell_types.is_attribute_name(schema.get_name(k))]
    named = [k for k in columns if cell_types.is_vertex_name(schema.get_name(k))]
    texts = [k for k in texts if k in columns or schema.get_name(k) == "index"]
    labels = [*named, *texts, *[0] * schema.has_row_index()]
    default = [] if schema.requested else _find_coordinates(schema, [k for k in columns if k not in labels])
    axes = schema.select_columns(default, range(1, 5), "the one to three coordinates", _COLUMNS_HINT)
    if len(axes) == 4 or (axes[2:] and axes[0] in labels and axes[0] not in find_axis_names(schema.names)):
        return axes[0], axes[1:], weight
    labels = [k for k in labels if k in named or k < axes[0] or schema.is_unique(k)]
    labels += [] if schema.names else [k for k in columns if k < axes[0]]
    return next((k for k in labels if k not in axes), None), axes, weight


def _find_coordinates(schema: Schema, numeric: list[int]) -> list[int]:
    """Return the columns named like axes, or the `numeric` ones unless one may be an id or a weight."""
    names, axes = schema.names, find_axis_names(schema.names)
    if len(axes) > 1:
        has_height = cell_types.find_matching_names(names, "height|altitude|alt|elevation|depth|h")
        return [] if len(axes) == 2 and has_height else axes
    if cell_types.has_geographic_names(names):
        raise InputError("latitude and longitude are not lengths; project them to columns x and y first")
    may_have_ids = schema.types[:1] == ["integer"] and numeric[:1] == [0] and schema.is_unique(0)
    may_have_ids &= "measurement" in schema.types or cell_types.is_row_index(schema.samples[0])
    return numeric if len(numeric) <= (1 if axes else 2 if names or may_have_ids else 3) else []


def read_point_table(source: InputText) -> list[Graph]:
    (table := Table(source)).require_one_delimiter()
    if not (body := (layout := find_layout(table, lambda cells: find_axis_names(cells)[1:])).body):
        raise InputError("holds no points")
    width = get_modal_width(body)
    is_ambiguous = is_pandas_header(body[0].cells) or len(body[0].cells) != width
    if is_ambiguous and source.header is None and not layout.skipped:
        raise layout.create_first_row_error(body[0], "a point")
    label_column, axes, weight_column = _select_columns(layout.build_schema(), source.options)
    if label_column == 0:
        layout.require_no_ambiguous_comment(lambda r: r.cells[0][1:2].isalnum() and is_number(r.cells[-1]))
    (codes,), widths, lines, texts = coded = table.read_columns(body, [label_column or 0])
    source.reject_lines(lines[widths > max(len(layout.names), width)], "has more cells than other rows")
    labels: Labels = range(1, len(lines) + 1)
    if label_column is not None:
        is_total = cell_types.is_total_label(coded.get_text(codes[-1]))
        source.reject_lines(lines[-1:] if is_total else (), "is a row of totals; remove it")
        source.reject_lines(lines[codes == MISSING], "has no name")
        source.reject_lines(np.delete(lines, np.unique(codes, return_index=True)[1]), "repeats a name")
        labels = codes if texts is None else texts
    note = f"read the coordinates from columns {', '.join(str(k + 1) for k in axes)}"
    positions = _load_positions(table, body, axes, len(lines))
    graph = _build_graph(labels, positions, source.options, *layout.format_notes(), note)
    cells = [] if weight_column is None else get_column(table.iter_rows(body[0].line), weight_column)
    return [attach_weights(graph, [cell.replace(",", ".") or None for cell in cells])]


def _load_positions(table: Table, body: list[Row], axes: list[int], row_count: int) -> Array:
    """Parse the coordinates with NumPy if the table is large and regular, and row by row otherwise."""
    source, first = table.source, _parse_position(table.source, body[0], axes)
    with suppress(ValueError):
        if len(table.sample) == SAMPLE_ROW_COUNT:
            text = io.StringIO(source.data[source.get_offset(body[0].line) :].decode())
            array = np.loadtxt(text, float, None, table.delimiter, usecols=axes, quotechar='"', ndmin=2)
            if len(array) == row_count and array[0].tolist() == first and np.isfinite(array).all():
                return array
    return np.array([_parse_position(source, row, axes) for row in table.iter_rows(body[0].line)])


def _parse_position(source: InputText, row: Row, axes: Sequence[int]) -> list[float]:
    position = [float(cell.replace(",", ".")) for k in axes if is_number(cell := row.get_cell(k))]
    if len(position) < len(axes) or not all(map(math.isfinite, position)):
        raise source.create_line_error(row.line, "has a coordinate that is missing or not a finite number")
    return position


def read_xyz(source: InputText) -> list[Graph]:
    """Each frame is an atom count, a comment line, and a line `symbol x y z` for each atom."""
    if source.options.get("radius") is None:
        raise InputError("is an XYZ file of points; pass `radius` to join those within that distance")
    if not is_count(source.get_line(1).strip()):  # Point clouds use the same suffix for a plain table.
        return read_point_table(source)
    graphs, lines = [], source.iter_lines()
    for line, count in ((line, text.strip()) for line, text in lines if text.strip()):
        comment, row_count = next(lines, (0, ""))[1], int(count[:12]) if is_count(count) else -1
        if len(atoms := [Row(k, text.split()) for k, text in islice(lines, max(row_count, 0))]) != row_count:
            raise source.create_line_error(line, "must be the number of atoms that follow the comment line")
        if "Properties=" in comment and not re.search(r'Properties="?\w+:\w:1:pos', comment):
            raise source.create_error("the positions must be the second property of extended XYZ", line + 1)
        positions = np.array([_parse_position(source, atom, (1, 2, 3)) for atom in atoms]).reshape(-1, 3)
        labels = [f"{symbol}{'_' * symbol[-1].isdigit()}{k}" for k, (_, (symbol, *_)) in enumerate(atoms, 1)]
        has_lattice = "Lattice=" in comment and source.options.get("box") is None
        notes = ["ignored the lattice; pass `box` for periodic distances"] * has_lattice
        graphs.append(_build_graph(labels, positions, source.options, *notes))
    return graphs


def from_points(points: Any, options: ReadOptions) -> Graph:
    """Return the disk graph of a mapping from labels to coordinates, or of an array of points."""
    labels = list(points) if isinstance(points, Mapping) else None
    try:
        rows = list(points.values()) if labels is not None else points
        columns = np.array(rows if hasattr(rows, "__array__") else list(rows), np.float64).T
    except TypeError, ValueError, OverflowError:
        columns = np.empty(())
    if columns.ndim not in (1, 2) or not (options.get("columns") or 0 < len(np.atleast_2d(columns)) <= 3):
        raise InputError("with `radius`, the graph must be points that all have one to three coordinates")
    return from_typed_table(TypedTable([], list(np.atleast_2d(columns))), options, labels)


def from_typed_table(table: TypedTable, options: ReadOptions, index: list[Any] | None = None) -> Graph:
    """Return the disk graph of a DataFrame or of JSON records. `index` holds the default labels."""
    schema, label_column, weight_column = table.build_schema(options), None, None
    axes = list(range(len(table.columns)))
    if len(axes) > 3 or table.names or schema.requested or "text" in schema.types:
        label_column, axes, weight_column = _select_columns(schema, options)
    try:
        positions = np.column_stack([np.array(table.columns[k], np.float64) for k in axes])
    except TypeError, ValueError, OverflowError:
        raise InputError(f"the coordinates must be numbers; {_COLUMNS_HINT}") from None
    is_named = label_column is not None and (table.names or schema.types[label_column] == "text")
    labels = list(map(to_label, table.columns[label_column or 0])) if is_named else index
    if labels and None in labels:
        raise InputError("a point has no name")
    validate_label_texts([str(label) for label in labels or ()])
    graph = _build_graph(labels or range(len(positions)), positions, options)
    return attach_weights(graph, () if weight_column is None else table.columns[weight_column])
