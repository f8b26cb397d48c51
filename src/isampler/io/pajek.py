"""Pajek: `*Vertices N`, optional labels, then sections of edges, neighbor lists or a matrix."""

from itertools import takewhile

from isampler.errors import InputError
from isampler.graphs.graph import Graph, Labels
from isampler.io.delimited.columns import is_count, is_number, parse_entry
from isampler.io.delimited.table import Row, split_at_blanks
from isampler.io.graph_builder import build_from_endpoints
from isampler.io.input_text import InputText
from isampler.runtime.limits import validate_graph_size

_EDGE_SECTIONS = ("*edges", "*arcs", "*matrix", "*edgeslist", "*arcslist")
_DATA_SECTIONS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")
_METADATA_SECTIONS = ("*description", "*date", "*author", "*source")
_Section = tuple[str, Row, list[Row]]  # the keyword, its line and the rows below it


def read_pajek(source: InputText) -> list[Graph]:
    sections: list[_Section] = []
    for row in (Row(line, split_at_blanks(text)) for line, text in source.iter_lines() if text.strip()):
        if row.cells[0].startswith("*"):
            sections.append((row.cells[0].lower().partition(":")[0], row, []))
        elif sections and not row.cells[0].startswith(("%", "#", "/*")):
            sections[-1][2].append(row)
    networks: list[list[_Section]] = []
    expects_data = is_in_network = False  # The `*Vertices` that follows `*Partition` starts no network.
    for keyword, header, rows in sections:
        if keyword in (*_DATA_SECTIONS, "*network"):
            expects_data, is_in_network = keyword in _DATA_SECTIONS and not rows, False
        elif keyword == "*vertices":
            networks += [] if expects_data else [[(keyword, header, rows)]]
            expects_data, is_in_network = False, not expects_data
        elif is_in_network and keyword in _EDGE_SECTIONS:
            networks[-1].append((keyword, header, rows))
        elif keyword in _EDGE_SECTIONS or (is_in_network and keyword not in _METADATA_SECTIONS):
            raise source.create_line_error(header.line, "is not a valid section at this position")
    if not networks:
        raise InputError("has no line like '*Vertices 10'; if it is an edge list, pass `format='edgelist'`")
    return [_build_network(source, *vertices[1:], sections) for vertices, *sections in networks]


def _build_network(source: InputText, header: Row, vertex_rows: list[Row], sections: list[_Section]) -> Graph:
    if not (counts := list(map(int, takewhile(is_count, header.cells[1:3])))):
        raise source.create_error("'*Vertices' must be followed by the number of vertices", header.line)
    count, first_mode_count = (*counts, 0)[:2]
    validate_graph_size(count, 0, "the header")
    if not sections and len(vertex_rows) not in (0, count):
        raise InputError("has no *Edges or *Arcs section, so it is truncated")

    def parse_vertex(cell: str, line: int) -> int:
        if not is_count(cell) or not 0 < int(cell) <= count:
            raise source.create_line_error(line, f"must have vertex numbers from 1 to {count:,}")
        return int(cell) - 1

    edges: list[tuple[int, int]] = []
    for keyword, _, rows in sections:
        if keyword == "*matrix":  # In a two-mode network, the rows are the first mode.
            entries = [cell for row in rows for cell in row.cells]
            height, width = first_mode_count or count, count - first_mode_count
            if width < 0 or len(entries) != height * width or not all(map(is_number, entries)):
                raise InputError(f"the *Matrix section does not hold {height:,} by {width:,} numbers")
            pairs = (divmod(index, width) for index, entry in enumerate(entries) if parse_entry(entry))
            edges += [(row, first_mode_count + column) for row, column in pairs]
        for line, (tail, *heads) in () if keyword == "*matrix" else rows:
            heads = [h.removeprefix("-") for h in heads] if keyword.endswith("list") else heads[:1] or [""]
            edges += [(parse_vertex(tail, line), parse_vertex(head, line)) for head in heads]
    names = {parse_vertex(row.cells[0], row.line): row.get_cell(1) for row in vertex_rows}
    labels: Labels = [names.get(k) or str(k + 1) for k in range(count if 2 * len(names) >= count else 0)]
    if len(set(labels)) == count:
        return build_from_endpoints("", labels, edges)
    notes = ["used the numbers as labels: the labels are not unique"] * bool(names)
    return build_from_endpoints("", range(1, count + 1), edges, *notes)
