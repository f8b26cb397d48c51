"""Dense adjacency matrices, with or without axis labels. A rectangular matrix is a biadjacency matrix."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited import columns as cell_types
from isampler.io.delimited.columns import is_row_index, parse_entry
from isampler.io.delimited.header import MAX_TOP_ROW_COUNT
from isampler.io.delimited.table import SAMPLE_ROW_COUNT, Row, Table, get_column
from isampler.io.graph_builder import build_from_matrix
from isampler.io.input_text import InputText
from isampler.io.options import ReadOptions

_MANGLING = r"^x(?=[0-9])|[\W_]"
_DEFAULT_LABEL = r"(?i)^(v|x|var|col|column|row)? ?\[?,?([0-9]+),?\]?$"  # as R and pandas number an axis


def is_matrix(table: Table) -> bool:
    """Return True if the table can only be a matrix. Raise InputError if it may also be an edge list."""
    body, row_labels, names, width = _split_axis_labels(table.sample, table.source.header)
    has_names, top = not _has_default_labels(names), table.sample[0].cells
    if not body or width < 3 - bool(row_labels and has_names and all(map(cell_types.is_word, names))):
        return False
    if width > 2 and has_names and 2 * len(_match_labels(row_labels, names)) > max(2, len(row_labels)):
        return True
    values = {cell: parse_entry(cell) for cell in {"", *(cell for row in body for cell in row.cells)}}
    has_attribute = has_names and width < 6 and len(names[-1]) > 1 and cell_types.is_attribute_name(names[-1])
    has_roles = has_names and (cell_types.find_endpoint_names(top) or cell_types.find_axis_names(top)[1:])
    if None in values.values() or has_attribute or has_roles:
        return False
    entries = np.array([[values[row.get_cell(column)] for column in range(width)] for row in body])
    is_square = width == len(body) or (len(body) + MAX_TOP_ROW_COUNT > SAMPLE_ROW_COUNT and width > len(body))
    is_complete = _omits_zeros(table, body) or all(len(row.cells) == width for row in body)
    is_binary, is_zero, block = np.isin(entries, (0, 1)).all(), entries == 0, entries[:, : len(body)]
    # Many zeros in the first two columns cannot be the endpoints of edges.
    has_many_zeros = width > 3 and 4 * is_zero[:, :2].all(axis=1).sum() > len(body) + 1
    has_many_zeros |= width > 5 and is_zero[:, :2].mean() > 0.3 and is_zero.mean() > 0.4
    is_sparse = (is_binary and entries.size > 6) or (is_complete and has_many_zeros)
    is_full = is_square and is_complete
    is_structured = is_full and (not block.diagonal().any() or np.array_equal(block, block.T))
    if is_full and (is_binary or is_sparse or (is_structured and (width > 3 or row_labels))):
        return True
    if not (is_structured or is_sparse or (is_full and width > 5)) or table.source.options.get("bipartite"):
        return bool(is_structured or is_sparse or (is_full and width > 5))
    is_rectangle = is_complete and not is_square and len(table.sample) < SAMPLE_ROW_COUNT
    hint = "`bipartite=True`" if is_rectangle else "`format='matrix'`"
    cause = f"may be a row of a matrix (pass {hint}) or an edge (pass `columns`)"
    raise table.source.create_line_error(body[-1].line, cause)


def _omits_zeros(table: Table, body: list[Row]) -> bool:
    """Return True if zeros are written as empty cells, so that rows may be short."""
    return bool(table.delimiter) and {"", "0"} & {cell for row in body for cell in row.cells} == {""}


def _match_labels(*axes: Sequence[Any]) -> list[int]:
    """Return the rows that the column labels name, even if R's `make.names` has rewritten those."""
    if set(axes[0]) != set(axes[1]):
        axes = tuple([re.sub(_MANGLING, "", str(label).casefold()) for label in axis] for axis in axes)
    rows = {label: index for index, label in enumerate(axes[0])}
    return list(dict.fromkeys(rows[label] for label in axes[1] if label in rows))


def _has_default_labels(labels: Sequence[Any]) -> bool:
    return is_row_index([re.sub(_DEFAULT_LABEL, r"\2", str(label)) for label in labels])


def _are_ids(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _is_entry(cell: str) -> bool:
    return parse_entry(cell) is not None


def _split_axis_labels(rows: list[Row], header: bool | None) -> tuple[list[Row], list[str], list[str], int]:
    """Return the rows of entries, the row labels, the column labels and the number of columns."""
    width = max((len(row.cells) for row in rows[len(rows) // 2 :]), default=0)
    for _, cells in rows[: min(MAX_TOP_ROW_COUNT, len(rows) - 1)] if header is not False else ():
        is_size = len(cells) < 3 <= width and set(cells) == {str(width)}
        is_title = not cells[1:] or (width - len(cells) not in (0, 1) and cells[-1] != rows[-1].cells[0])
        if not is_size and (_is_entry(cells[0]) or not is_title):
            break
        rows = rows[1:]
    top, first_column = rows[0].cells, get_column(rows[1:], 0)
    width = max((len(row.cells) for row in rows[1:]), default=0)
    omits_corner = len(top) == len(first_column) != width and (top == first_column or width == len(top) + 1)
    has_corner = top[1:] == first_column and not (top[0] and _is_entry(top[0]))
    has_corner |= not top[0] and all(top[1:]) and all(first_column)
    has_empty_diagonal = len(top) > 2 and not any(row.get_cell(index) for index, row in enumerate(rows))
    if header is None and not (has_empty_diagonal and all(map(_is_entry, top)) and not _are_ids(top[1:])):
        is_binary = _are_ids(top) and all({"0", "1", "0.0", "1.0"}.issuperset(row.cells) for row in rows[1:])
        has_ids = 2 < len(top) == len(first_column) == width and (is_row_index(top) or is_binary)
        has_names = (omits_corner and top == first_column) or not all(map(_is_entry, top[1:]))
        header = has_corner or has_ids or has_names
    body, names = (rows[1:], top) if header else (rows, [])
    has_labels = header and (omits_corner or has_corner or top[1:] == first_column)
    has_index = 3 < len(body) == width - 1 and is_row_index(get_column(body, 0))
    if has_labels or has_index or 2 * sum(map(_is_entry, get_column(body, 0))) <= len(body):
        names = names[not top[0] or (len(top) >= width and not omits_corner) :]
        entries = [Row(line, cells[1:]) for line, cells in body]
        return entries, get_column(body, 0), names, len(names) or max(len(top), width) - 1
    return body, [], names, len(names) or max(len(top), width)


def read_matrix(source: InputText) -> list[Graph]:
    if not (table := Table(source)).sample:
        return []
    top, marked = table.sample[0], table.iter_comment_rows() if table.delimiter else ()
    table.include_rows(row for row in marked if row.line > top.line and row.cells[0] in top.cells)
    rows = list(table.iter_rows())
    if len(rows) > 1 and all(len(row.cells) == 1 and set(row.cells[0]) <= set("01") for row in rows[1:]):
        rows = [Row(line, cells if cells == [str(len(rows) - 1)] else list(cells[0])) for line, cells in rows]
    body, row_labels, names, width = _split_axis_labels(rows, source.header)
    if len(row_labels) > 2 and (cell_types.is_total_label(row_labels[-1]) or row_labels[-1] == "All"):
        raise source.create_error("ends with a row of totals; remove it and its column", body[-1].line)
    omits_zeros, signs = _omits_zeros(table, body), []
    for line, cells in body:
        values = {cell: parse_entry(cell) for cell in set(cells)}
        if len(cells) > width or (len(cells) < width and not omits_zeros) or None in values.values():
            raise source.create_line_error(line, f"must hold {width} numbers, or the matrix is truncated")
        row_signs = {cell: (value > 0) - (value < 0) for cell, value in values.items() if value is not None}
        signs.append(np.array([row_signs[cell] for cell in cells] + [0] * (width - len(cells)), np.int8))
    return [build_from_signs(np.array(signs), row_labels, names, source.options)] if body else []


def build_from_signs(signs: Array, row_labels: list[str], names: list[str], options: ReadOptions) -> Graph:
    """Return the graph of a matrix in text, where a negative entry may stand for a missing edge."""
    off_diagonal = signs if options.get("bipartite") else signs[~np.eye(*signs.shape[:2], dtype=np.bool_)]
    if (off_diagonal < 0).any() and (off_diagonal.all() or not options.get("format")):
        hint = "remove their signs" if off_diagonal.all() else "pass `format='matrix'`"
        raise InputError(f"has negative entries; write 0 for no edge, or {hint} if they are edges")
    return build_labeled_matrix(signs, row_labels, names, options)


def build_labeled_matrix(entries: Array, rows: list[Any], names: list[Any], options: ReadOptions) -> Graph:
    """Return the graph of a matrix with the row labels `rows` and the column labels `names`, or none."""
    (height, width), bipartite = entries.shape, options.get("bipartite")
    matched_rows = _match_labels(rows, names)
    if len(set(rows)) < len(rows) or len(set(names)) < len(names):
        raise InputError("two rows or two columns have the same label; remove any title, or rename one")
    if height != width and matched_rows and not (bipartite or _has_default_labels(names)):
        raise InputError("only some rows and columns share a label; complete it, or pass `bipartite=True`")
    if height == width and not bipartite:
        if len(matched_rows) == width:
            entries = entries[:, np.argsort(matched_rows)]
        elif bipartite is None and not (_has_default_labels(rows) or _has_default_labels(names)):
            hint = "pass `bipartite=True`, or `bipartite=False` if row k is column k"
            raise InputError(f"the rows and the columns have different labels; {hint}")
        rows = names if not rows or (_has_default_labels(rows) and not _has_default_labels(names)) else rows
    return build_from_matrix(entries, (rows or range(1, height + 1), names or range(1, width + 1)), bipartite)
