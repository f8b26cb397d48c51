"""Formats with a size header and vertices 1 to N: DIMACS and PACE graphs, DIMACS CNF, and METIS."""

import re
from contextlib import suppress

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited.scanner import MISSING, scan_integers
from isampler.io.delimited.table import Row
from isampler.io.graph_builder import attach_weights, build_graph, to_vertex_indices, validate_edge_count
from isampler.io.input_text import InputText
from isampler.runtime.limits import validate_graph_size

_PROBLEM_LINE = rb"(?im)^[ \t]*+p[ \t]+([a-z][a-z_-]*)[ \t]+([0-9]{1,30})[ \t]+([0-9]{1,30})\b"
_GRAPH_PROBLEMS = b"edge edges col clq graph sp max min mat tw td tww ds cep vc mis".split()
_INVALID_LINE = rb"\n[ \t]*+(?![eaEA][ \t]|[cnvdxCNVDX#%0-9\n]|\Z)"
_EDGE_LINE = rb"(?im)^[ \t]*+(?:[ea][ \t]+)?[0-9]+[ \t]+[0-9]+[ \t]*$"
_WEIGHT_LINE = rb"(?i)\n[ \t]*+[nv][ \t]+([0-9]{1,30})[ \t]+(\S+)[ \t]*(?=\n|\Z)"
_EDGES_WITHOUT_PROBLEM = rb"(?:c(?:[ \t].*)?\n|\n)*+(?:e[ \t]+[0-9]+[ \t]+[0-9]+(?:\s+|\Z)){2}"
_WEIGHTS_IGNORED_NOTE = "ignored the vertex weights; pass `weight_attribute='weight'` to use them"
_METIS_HEADER = re.compile(
    rb"(?:[ \t]*+(?:[%#].*)?\n)*+[ \t]*(?P<vertices>[0-9]{1,30})[ \t]+(?P<edges>[0-9]{1,30})"
    rb"(?:[ \t]+(?P<flags>[01]{1,3})(?:[ \t]+(?P<weights>[0-9]{1,4}))?)?[ \t]*(?:%.*)?(?:\n|\Z)"
)


def is_dimacs(source: InputText, prefix: bytes) -> bool:
    """Return True if only comments precede a `p` line, or if `prefix` is DIMACS that lacks only that line."""
    if re.match(_EDGES_WITHOUT_PROBLEM, prefix):
        return True
    if (problem := re.search(_PROBLEM_LINE, source.data if prefix.startswith(b"c ") else prefix)) is None:
        return False
    preceding = map(bytes.lstrip, source.data[: problem.start()].splitlines())
    return len(problem[1]) > 1 and all(text[:1] in b"cC#%" for text in preceding)


def _parse_problem_line(source: InputText, example: str) -> tuple[re.Match[bytes], int, int, int]:
    """Return the `p` line's match, its line number and its two counts."""
    if (problem := re.search(_PROBLEM_LINE, source.data)) is None:
        raise InputError(f"has no line like '{example}'; if it is an edge list, pass `format='edgelist'`")
    line, vertex_count, edge_count = source.get_line_number(problem.start()), int(problem[2]), int(problem[3])
    validate_graph_size(vertex_count, edge_count, "the header")
    return problem, line, vertex_count, edge_count


def read_dimacs(source: InputText) -> list[Graph]:
    """Read `p edge N M` with lines `e U V`, or `p tw N M` with lines `U V`."""
    problem, line, vertex_count, edge_count = _parse_problem_line(source, "p edge VERTICES EDGES")
    if problem[1].lower() not in _GRAPH_PROBLEMS:
        raise source.create_line_error(line, "declares a formula or another problem that is not a graph")
    data, search_invalid = source.data, re.compile(_INVALID_LINE).search
    if invalid := re.search(_EDGE_LINE, data[: problem.start()]) or search_invalid(data, problem.end()):
        raise source.create_line_error(source.get_line_number(invalid.end()), "is not DIMACS; remove it")
    rows = scan_integers(data, source.get_offset(line + 1), line + 1, comment_markers=b"cnvdxCNVDX#%")
    has_descriptor = rows.get_column(0) == MISSING
    source.reject_lines(rows.lines[~has_descriptor & (rows.get_column(2) != MISSING)], "is not an edge")
    columns = (np.where(has_descriptor, rows.get_column(k + 1), rows.get_column(k)) for k in (0, 1))
    tails, heads = (to_vertex_indices(source, numbers, vertex_count, rows.lines) for numbers in columns)
    uses_weights = source.options.get("weight_attribute") == "weight"
    notes = [_WEIGHTS_IGNORED_NOTE] if not uses_weights and re.search(rb"\nn[ \t]", data) else []
    graph = build_graph(source.name, range(1, vertex_count + 1), tails, heads, notes)
    validate_edge_count(source, edge_count, len(tails), graph, line)
    values: list[str | None] = [None] * (vertex_count * uses_weights)
    for match in re.finditer(_WEIGHT_LINE, data) if uses_weights else ():
        if not 0 <= (vertex := int(match[1]) - 1) < vertex_count or values[vertex] is not None:
            source.reject_lines([source.get_line_number(match.end())], "has an unknown or a repeated vertex")
        values[vertex] = match[2].decode()
    return [attach_weights(graph, values)]


def read_cnf(source: InputText) -> list[Graph]:
    """Read a formula whose clauses are all `-u -v 0`. Its models are the independent sets."""
    problem, line, vertex_count, clause_count = _parse_problem_line(source, "p cnf VARIABLES CLAUSES")
    if problem[1].lower() != b"cnf" or re.search(rb"(?m)^c (?:p show|p weight|ind) ", source.data):
        raise InputError("is not a plain CNF formula; weights and projections are not supported")
    clauses = source.data[problem.end() :].partition(b"\n%")[0]  # SATLIB ends its files with "%".
    clauses = re.sub(rb"(?m)^[ \t]*c.*", b"", clauses)
    valid = re.match(rb"\s*+(?:-([1-9][0-9]{0,14})\s++-(?!\1\s)[1-9][0-9]{0,14}\s++0(?:\s++|\Z))*+", clauses)
    if valid and valid.end() < len(clauses):
        cause = "is not a clause '-u -v 0' of two variables, so the formula is not a graph"
        raise source.create_line_error(line + clauses.count(b"\n", 0, valid.end()), cause)
    rows = scan_integers(clauses.replace(b"-", b" "), 0, line)
    lines = np.repeat(rows.lines, rows.widths)
    tails, heads = (to_vertex_indices(source, rows.values[k::3], vertex_count, lines[k::3]) for k in (0, 1))
    graph = build_graph("", range(1, vertex_count + 1), tails, heads, ["read each clause as an edge"])
    validate_edge_count(source, clause_count, len(tails), graph, line)
    return [graph]


def is_metis(source: InputText, sample: list[Row]) -> bool:
    """Return True if the file is valid METIS, in which every edge is listed from both endpoints."""
    if (header := _METIS_HEADER.match(data := source.data)) is None:
        return False
    vertex_count, edge_count = int(header["vertices"]), int(header["edges"])
    cells = (cell for row in sample[1:] for cell in row.cells if not header["flags"])
    fits_cells = all(cell.isdecimal() and len(cell) < 30 and 0 < int(cell) <= vertex_count for cell in cells)
    if not (fits_cells and vertex_count > 1 and 4 * edge_count <= len(data)):
        return False
    line_count = data.count(b"\n", header.end()) + (not data.endswith(b"\n"))
    max_line_count = vertex_count + data.count(b"%") + 1000  # Comments and blank lines may be added.
    with suppress(InputError):
        if (vertex_count if edge_count < 3 else 0) <= line_count <= max_line_count:
            return not len(_parse_metis(source)[0].loops)
    return False


def read_metis(source: InputText) -> list[Graph]:
    """Read `N M [FLAGS [WEIGHTS]]` and a line of neighbors for each vertex, blank if it has none."""
    try:
        graph, weight_columns, lines = _parse_metis(source)
    except InputError as error:
        raise type(error)(f"{error}; if it is not METIS, pass `format='edgelist'`") from None
    if not weight_columns or source.options.get("weight_attribute") != "weight":
        return [graph]
    if len(weight_columns) > 1:
        raise InputError(f"has {len(weight_columns)} weights for each vertex, but one is required")
    texts = source.data.decode().split("\n")
    return [attach_weights(graph, [texts[line - 1].split()[weight_columns[0]] for line in lines.tolist()])]


def _parse_metis(source: InputText) -> tuple[Graph, range, Array]:
    """Return the graph, the columns of its vertex weights, and the line of each vertex."""
    if (header := _METIS_HEADER.match(source.data)) is None:
        raise source.create_error("does not start with a METIS header, 'VERTICES EDGES [FLAGS [WEIGHTS]]'")
    line = source.get_line_number(header.start("vertices"))
    vertex_count, edge_count = int(header["vertices"]), int(header["edges"])
    validate_graph_size(vertex_count, edge_count, "the header")
    has_sizes, has_weights, has_edge_weights = map(int, (header["flags"] or b"").decode().zfill(3))
    start, stride = has_sizes + has_weights * max(1, int(header["weights"] or 1)), 1 + has_edge_weights
    rows = scan_integers(source.data, header.end(), line + 1, keep_blank_lines=True)
    widths, lines = rows.widths[:vertex_count], rows.lines[:vertex_count]
    source.reject_lines(rows.lines[vertex_count:][rows.widths[vertex_count:] > 0], "follows the last vertex")
    source.reject_lines(lines[(widths < start) | ((widths - start) % stride != 0)], "lacks a declared weight")
    if start and len(widths) < vertex_count:
        raise InputError(f"is truncated after {len(widths):,} of its {vertex_count:,} vertices")
    tails, numbers = np.repeat(np.arange(len(rows.widths), dtype=np.int32), rows.widths), rows.values
    if start or stride > 1:
        offsets = np.arange(len(tails)) - rows.starts[tails] - start
        is_neighbor = (offsets >= 0) & (offsets % stride == 0)
        tails, numbers = tails[is_neighbor], numbers[is_neighbor]
    heads = to_vertex_indices(source, numbers, vertex_count, rows.lines[tails])
    is_ignored = has_weights and not source.options.get("weight_attribute")
    notes = ("read as METIS", *[_WEIGHTS_IGNORED_NOTE] * is_ignored)
    graph = Graph.from_edges(range(1, vertex_count + 1), tails, heads, source.name, notes)
    arc_count = int(np.count_nonzero(tails != heads))
    if edge_count not in (graph.edges, graph.edges + len(graph.loops)) or arc_count != 2 * graph.edges:
        cause = f"must list {edge_count:,} edges once from each endpoint, but has {arc_count:,} neighbors"
        raise source.create_error(f"{cause}, so it is corrupt or truncated", line)
    return graph, range(has_sizes, start), lines
