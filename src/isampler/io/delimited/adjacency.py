"""Formats that list each vertex with its neighbors: adjacency lists, Cytoscape's SIF, and LGL."""

import re
from collections.abc import Iterator
from itertools import islice

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited.columns import find_endpoint_names, is_attribute_name, is_count, is_number
from isampler.io.delimited.edge_list import unify_spellings
from isampler.io.delimited.header import COMMENT_QUESTION
from isampler.io.delimited.table import Row, Table, iter_content_lines, split_at_blanks
from isampler.io.graph_builder import build_from_adjacency
from isampler.io.input_text import InputText

_MARKED_ROW = re.compile(r"([^\s:,;]++)([ \t]*:(?:\s+|$)|\s+->\s*|(?<=[0-9]):(?=[0-9, ]*$))(.*)")
_LGL_BLOCKS = rb"(?:# \S+\n(?:[^\s#,;]+(?: [-+.0-9e]+)?(?:\n|\Z))*+){2,}+\s*\Z"


def is_adjlist(table: Table) -> bool:
    """Return True if most lines are like `a: b c` or `a -> b, c`. Raise InputError if they may be LGL."""
    data, matches = table.source.data, list(filter(None, map(_MARKED_ROW.fullmatch, table.sample_texts)))
    if data.startswith(b"# ") and re.match(_LGL_BLOCKS, data) and re.search(rb"(?m)^[^#\n].*\n#", data):
        raise InputError("may be LGL (pass `format='lgl'`) or isolated vertices (pass `format='edgelist'`)")
    has_lists = any("->" not in match[2] or "," in match[3] for match in matches)
    return has_lists and 2 * len(matches) > len(table.sample_texts)


def read_adjlist(source: InputText) -> list[Graph]:
    if re.match(rb"#.*\n# GMT ", source.data):
        return [build_from_adjacency(_read_networkx_rows(Table(source, True)), "an adjacency list")]
    lines = list(iter_content_lines(source))[bool(source.header) :]
    if 2 * sum(bool(_MARKED_ROW.fullmatch(text)) for _, text in lines) > len(lines):
        rows = [_split_marked_row(source, line, text) for line, text in lines]
    else:
        rows = list(Table(source, keep_attributes=True).iter_rows())[bool(source.header) :]
    if any(row.cells[-1].startswith("{") for row in rows):
        rows = list(_join_multiline_rows(source, iter(rows)))
    if rows and source.header is None and not all(map(is_number, rows[0].cells)):
        is_recurring = {cell for row in rows[1:] for cell in row.cells if cell} & set(rows[0].cells)
        cause = "may be a title or a header (pass `header=True`) or data (pass `header=False`)"
        source.reject_lines([] if is_recurring else [rows[0].line], cause)
    texts = list(dict.fromkeys(label for row in rows for label in row.cells if label))
    labels = dict(zip(texts, unify_spellings(source, texts), strict=True))
    lists = [[labels[cell] for cell in row.cells if cell] for row in rows if any(row.cells)]
    return [build_from_adjacency(lists, "an adjacency list")] if lists else []


def _read_networkx_rows(table: Table) -> list[list[str]]:
    """NetworkX writes three comments, and then exactly one row for each vertex."""
    source, comments = table.source, table.source.options.get("comments")
    lines = ((line, text) for line, text in source.iter_lines(4) if text.strip())
    rows = [Row(k, table.split_line(s, k) if table.delimiter else split_at_blanks(s)) for k, s in lines]
    rows = [row for row in rows if row.cells and not (comments == "strip" and row.cells[0][:1] == "#")]
    neighbors = {cell for row in rows for cell in row.cells[1:]}
    marked = (line for line, cells in rows if cells[0][:1] == "#" and cells[0] not in neighbors)
    source.reject_lines(() if comments else marked, COMMENT_QUESTION)
    if all(row.cells[1:] == ["0"] for row in rows) or any(row.cells[-1].startswith("{") for row in rows):
        rows = list(_join_multiline_rows(source, iter(rows)))
    starts = {row.cells[0]: row.line for row in rows}
    if not neighbors and any(starts.keys() & re.split(r"\W", label)[1:] for label in starts):
        raise InputError("the labels seem to have another separator; separate them by blanks")
    invalid = (line for line, cells in rows if starts[cells[0]] != line or not starts.keys() >= {*cells})
    source.reject_lines(invalid, "has a vertex without exactly one row: it is truncated, or holds a blank")
    return [row.cells for row in rows]


def _split_marked_row(source: InputText, line: int, text: str) -> Row:
    if not (match := _MARKED_ROW.fullmatch(text.strip())):
        raise source.create_line_error(line, "must be 'vertex: neighbors'; `header=True` skips a title")
    neighbors = split_at_blanks(re.sub(r"[,;]", " ", match[3].rstrip(",").strip("[]{}")))
    return Row(line, [label.strip("\"'") for label in (match[1], *neighbors)])


def _join_multiline_rows(source: InputText, rows: Iterator[Row]) -> Iterator[Row]:
    """Yield one row for each `vertex degree` row and the `neighbor {data}` rows below it."""
    for line, cells in rows:
        degree = int(cells[1][:12]) if len(cells) == 2 and is_count(cells[1]) else -1
        if len(neighbors := [row.cells[0] for row in islice(rows, max(degree, 0))]) != degree:
            raise source.create_line_error(line, "must be a vertex and its degree, or the file is truncated")
        yield Row(line, [cells[0], *neighbors])


def read_sif(source: InputText) -> list[Graph]:
    """Each row is a vertex, a relation and its neighbors. If the file has a tab, labels may hold blanks."""
    delimiter = "\t" if b"\t" in source.data else None
    lines = ((line, text.rstrip()) for line, text in source.iter_lines() if not text.startswith("# "))
    rows = [Row(line, [cell.strip() for cell in text.split(delimiter)]) for line, text in lines if text]
    has_names = rows and find_endpoint_names(rows[0].cells) == [0, 2] and is_attribute_name(rows[0].cells[1])
    rows = rows[bool(has_names if source.header is None else source.header) :]
    relations = {row.get_cell(1) for row in rows}
    for line, (vertex, *rest) in rows:
        if not vertex or len(rest) == 1 or not (rest or relations.isdisjoint(vertex.split()[1:-1])):
            raise source.create_line_error(line, "must have the form 'vertex relation vertex'")
    return [build_from_adjacency([[cells[0], *filter(None, cells[2:])] for _, cells in rows], "SIF")]


def read_lgl(source: InputText) -> list[Graph]:
    """A line `# vertex` is followed by a line for each neighbor, with an optional weight."""
    rows: list[list[str]] = []
    for line, text in source.iter_lines():
        cells = text.strip().removeprefix("#").split()
        if text.lstrip().startswith("#") and len(cells) == 1:
            rows.append(cells)
        elif rows and "#" not in text[:1] and len(cells) <= 2 and all(map(is_number, cells[1:])):
            rows[-1] += cells[:1]
        elif text.strip():
            raise source.create_line_error(line, "must be '# vertex' or a neighbor")
    return [build_from_adjacency(rows, "LGL")]
