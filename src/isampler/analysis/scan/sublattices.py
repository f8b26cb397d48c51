"""The sublattices of an order parameter: a unique proper coloring, a mapping, or a file."""

import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from isampler.analysis.scan.kernels import propagate_colors
from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.input_text import format_for_message, load_input
from isampler.io.labels import VertexLookup
from isampler.runtime.validation import reject_parameter
lazy from isampler.io.delimited.table import Table

MAX_SUBLATTICE_COUNT = 64

SublatticeSource = str | os.PathLike[str] | Mapping[Any, Hashable]


def resolve_sublattices(graph: Graph, source: SublatticeSource) -> Array:
    """Return each vertex's sublattice index, or -1 if `source` assigns it none."""
    if isinstance(source, str) and source == "auto":
        return _find_unique_coloring(graph)
    lookup, file_name = VertexLookup(graph), None
    if isinstance(source, str | os.PathLike):
        table = Table(load_input(source, {}))
        entries, file_name = _iter_file_entries(table, lookup), table.source.name
    elif hasattr(source, "items"):
        entries = ((label, name, None) for label, name in source.items())
    else:
        reject_parameter("sublattices", "'auto', a path, or a mapping from labels to sublattices", source)
    indices, index_by_name = np.full(graph.vertex_count, -1), dict[Hashable, int]()
    for label, name, line in entries:
        try:
            if indices[vertex := lookup.find_vertex(label)] >= 0:
                raise InputError(f"{format_for_message(label)} already has a sublattice")
        except InputError as error:
            raise InputError(str(error), file_name, line) from None
        indices[vertex] = index_by_name.setdefault(name, len(index_by_name))
    if not 2 <= len(index_by_name) <= MAX_SUBLATTICE_COUNT:
        cause = f"`sublattices` must name 2 to {MAX_SUBLATTICE_COUNT} sublattices, got {len(index_by_name)}"
        raise InputError(cause, file_name)
    return indices


def _iter_file_entries(table: Table, lookup: VertexLookup) -> Iterator[tuple[Hashable, Hashable, int | None]]:
    """Yield each row's label, sublattice and line. The first row is a header unless it has a label."""
    table.include_rows(row for row in table.iter_comment_rows() if lookup.has_label(row.get_cell(0)))
    for index, row in enumerate(table.iter_rows()):
        if len(row.cells) != 2 or not row.cells[1]:
            raise table.source.create_line_error(row.line, "must be a label and a sublattice")
        if index or lookup.has_label(row.cells[0]):
            yield row.cells[0], row.cells[1], row.line


def _find_unique_coloring(graph: Graph) -> Array:
    """Color one edge, which loses no generality, and require that this forces every other vertex's color."""
    for color_count in (2, 3) if graph.edges else ():
        first = int(graph.degrees.argmax())
        neighbors, queue = graph.get_neighbors(first), np.empty(graph.vertex_count, np.int64)
        allowed = np.full(graph.vertex_count, (1 << color_count) - 1)
        queue[:2] = first, neighbors[graph.degrees[neighbors].argmax()]
        allowed[queue[:2]] = 1, 2
        if propagate_colors(graph.indptr, graph.indices, allowed, queue, 2) == graph.vertex_count:
            return allowed >> 1
    cause = "`sublattices='auto'` found no unique 2- or 3-coloring; give each vertex's sublattice in a file"
    raise InputError(cause, graph.name)
