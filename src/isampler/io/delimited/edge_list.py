"""Edge lists: two labels in a row are an edge, and one label declares a vertex."""

import re
import unicodedata
from contextlib import suppress
from typing import Any
lazy from decimal import Decimal

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph, Labels
from isampler.io import graph_builder as builder
from isampler.io.delimited import columns as cell_types
from isampler.io.delimited import header
from isampler.io.delimited.ambiguity import EdgeValidator
from isampler.io.delimited.header import WRITER_HEADER, DeclaredSize, Layout
from isampler.io.delimited.scanner import MISSING, CodedColumns, scan_integers, scan_strings
from isampler.io.delimited.table import Row, Table, encode_rows
from isampler.io.input_text import InputText, format_for_message
from isampler.runtime.limits import validate_graph_size

_WRITTEN_LABEL = r'[\w.+-]++|"(?:[^"]|"")*+"'
_WRITTEN_ROW = rf"({_WRITTEN_LABEL})(?: ({_WRITTEN_LABEL}))?\n"
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,39})(\.0*|(?:\.[0-9]{1,40})?[eE]\+[0-9]{1,2})?")
_SIZE_PHRASES = (
    r"(?i)\b(?:nodes|vertices|n)[ :=]+([0-9]{1,12})\b(?:\W+(?:edges|links|m)[ :=]+([0-9]{1,12}))?",
    r"(?i)(?<![\w.,])([0-9]{1,12}) +(?:nodes|vertices)\b(?:\W+(?:and )?([0-9]{1,12}) +(?:edges|links))?",
)


def read_edge_list(source: InputText) -> list[Graph]:
    with suppress(UnicodeDecodeError):
        if graph := _read_writer_output(source):
            return [graph]
    return [_read_table(Table(source))]


def _read_writer_output(source: InputText) -> Graph | None:
    """Return the graph, with verbatim labels, if the text has the writer's syntax and its declared size."""
    is_raw = WRITER_HEADER.match(source.raw) and source.options.get("encoding") in (None, "utf-8")
    size = WRITER_HEADER.match(data := source.raw if is_raw else source.data)
    if not size or any(map(source.options.get, ("header", "columns", "bipartite", "labels"))):
        return None
    if (coded := _scan_writer_output(data, size.end())) is None or coded.widths.max(initial=0) not in (1, 2):
        return None
    labels, (tails, heads, *_) = builder.factorize_integers(*_separate_isolated(coded, coded.widths == 2))
    if coded.texts is not None:
        texts = [coded.texts[code] for code in np.asarray(labels).tolist()]
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
            labels = np.array(texts).astype(np.int64)
        else:
            labels = list(dict.fromkeys(t[1:-1].replace('""', '"') if t[0] == '"' else t for t in texts))
        if len(labels) < len(texts):
            return None
    has_declared_size = (len(labels), len(tails)) == (int(size[1]), int(size[2]))
    return builder.build_graph("", labels, tails, heads) if has_declared_size else None


def _scan_writer_output(data: bytes, offset: int) -> CodedColumns | None:
    if not data[offset : offset + 4096].translate(None, b"0123456789 \n"):
        rows = scan_integers(data, offset, 2, allow_leading_zeros=False)
        if rows.values.min(initial=0) != MISSING:
            return CodedColumns([rows.get_column(0), rows.get_column(1)], rows.widths, rows.lines)
    coded, match_label = scan_strings(data, offset, 2, None, [0, 1]), re.compile(_WRITTEN_LABEL).fullmatch
    if coded and all(map(match_label, filter(None, coded.texts or ()))):
        return coded
    if not re.fullmatch(f"(?:{_WRITTEN_ROW})*+", text := data[offset:].decode()):
        return None
    return encode_rows((Row(0, [*filter(None, pair)]) for pair in re.findall(_WRITTEN_ROW, text)), [0, 1])


def _separate_isolated(coded: CodedColumns, is_edge: Array) -> list[Array]:
    """Return the tails and the heads of the edges, then the labels in each column of the other rows."""
    if is_edge.all():
        return [*coded.codes, coded.codes[0][:0], coded.codes[1][:0]]
    empty_code = coded.texts.index("") if coded.texts and "" in coded.texts else MISSING
    isolated = [column[~is_edge & (column != MISSING) & (column != empty_code)] for column in coded.codes]
    return [*(column[is_edge] for column in coded.codes), *isolated]


def _has_known_names(cells: list[str]) -> object:
    has_coordinates = len(cell_types.find_axis_names(cells)) > 2 or cell_types.has_geographic_names(cells)
    return has_coordinates or cell_types.find_endpoint_names(cells)


def _read_table(table: Table) -> Graph:
    table.require_one_delimiter()
    source, layout, columns = table.source, header.find_layout(table, _has_known_names), [0, 1]
    # Leading rows of another width may be titles or the size, so they do not determine the column types.
    if typed_rows := layout.body[0 if layout.names else header.count_title_candidates(layout.body) :]:
        with source.locate_errors(typed_rows[0].line):
            columns = cell_types.select_endpoint_columns(layout._replace(body=typed_rows).build_schema())
    coded, notes = table.read_columns(layout.body, columns[:2]), layout.format_notes()
    layout, coded = _drop_headers(layout, coded, columns)
    if not (size := header.find_commented_size(source)):
        size, layout, coded = _extract_size(layout, coded)
        notes += [f"read line {size.line} as the size"] if size else []
    validator, is_edge = EdgeValidator(layout, columns, coded), coded.is_complete
    if layout.body and len(is_edge):
        validator.validate_rows(has_size=size is not None)
        size = size or (None if _is_bipartite(source) else _find_size_phrase(layout, coded))
    elif not size:
        layout.require_no_ambiguous_comment(lambda _: table.delimiter)
        raise InputError("holds no vertices and no edges")
    if coded.widths.max(initial=0) > 2:
        notes.append(f"read the endpoints from columns {columns[0] + 1} and {columns[1] + 1}")
    if len(columns) > 2:
        weights = {row.line: row.get_cell(columns[2]) for row in table.iter_rows(layout.body[0].line)}
        values = np.array([cell_types.parse_entry(weights[line]) for line in coded.lines.tolist()], float)
        source.reject_lines(coded.lines[np.isnan(values)], "has a weight that is not a number")
        is_edge &= values != 0
        notes.append(f"a weight of zero is no edge: skipped {np.count_nonzero(values == 0):,}")
    graph = _build_table_graph(source, coded, is_edge, size, notes)
    if not (source.options.get("columns") or source.options.get("format")):
        validator.validate_graph(graph)
    return graph


def _drop_headers(layout: Layout, coded: CodedColumns, columns: list[int]) -> tuple[Layout, CodedColumns]:
    """Drop the copies of the header that concatenated files contain."""
    names = [row.get_cell(column) for row in layout.skipped[-1:] for column in columns[:2]]
    if not (coded.texts and layout.names and any(map(cell_types.is_word, names))):
        return layout, coded
    is_copy = coded.match_text(names[0])[0] & coded.match_text(names[1])[1]
    body = [row for row, is_dropped in zip(layout.body, is_copy, strict=False) if not is_dropped]
    return layout._replace(body=body), coded.select_rows(~is_copy) if is_copy.any() else coded


def _is_bipartite(source: InputText) -> bool:
    option = source.options.get("bipartite")
    return bool(re.match(rb"\s*% *bip\b", source.data)) if option is None else option


def _is_count_row(row: Row) -> bool:
    return len(row.cells) <= 3 and all(map(cell_types.is_count, row.cells))


def _extract_size(layout: Layout, coded: CodedColumns) -> tuple[DeclaredSize | None, Layout, CodedColumns]:
    """Return the size in a leading row of counts, if any, and the table without that row."""
    source, count_rows = layout.table.source, list(filter(_is_count_row, layout.skipped))
    if source.header and count_rows and not header.is_pandas_header(count_rows[0].cells):
        row = Row(count_rows[0].line, [cell for row in count_rows for cell in row.cells])  # N, then M
        size = _find_fitting_size(source, row, coded)
        if size is None and not layout.table.delimiter and len(row.cells) > 1:
            raise source.create_line_error(row.line, "is not the size of the rows below; correct it")
        if size and row.cells == [str(len(coded.lines))] and len(coded.lines) > _count_min_vertices(coded):
            raise source.create_line_error(row.line, "may count the edges; remove it, or write '# Nodes: N'")
        return size, layout, coded
    if source.header is not None or layout.names or len(layout.body) < 2 or not _is_count_row(layout.body[0]):
        return None, layout, coded
    row, below = layout.body[0], coded.select_rows(slice(1, None))
    size = _find_fitting_size(source, row, below)
    if size and len(row.cells) > 1 and not (below.widths == len(row.cells)).any():
        return size, layout._replace(body=layout.body[1:]), below
    if (size or row.cells == [str(len(below.lines))]) and below.widths.max() > 1:
        cause = "may be the size of the graph (pass `header=True`) or data (pass `header=False`)"
        raise source.create_line_error(row.line, cause)
    return None, layout, coded


def _find_fitting_size(source: InputText, row: Row, below: CodedColumns) -> DeclaredSize | None:
    """Return the reading of `row` as `N`, `N M`, `M N`, `M N N` or `N N M` that the rows `below` fit."""
    counts, edge_count = list(map(int, row.cells)), np.count_nonzero(below.is_complete)
    min_vertex_count, may_be_reversed = _count_min_vertices(below), counts[0] > counts[-1] + 1
    orders = [(0,), (0, 1), *[(1, 0)] * may_be_reversed, (1, 0, 2), (0, 2, 1)]
    for order in (order for order in orders if len(order) == len(counts)):
        size = DeclaredSize(row.line, *(counts[k] for k in order))
        # Some files list each edge in both directions.
        fits_edges = size.edge_count is None or edge_count in (size.edge_count, 2 * size.edge_count)
        fits_sides = len(counts) < 3 or size.right_count == size.vertex_count or _is_bipartite(source)
        if fits_edges and fits_sides and max(size.vertex_count, size.right_count) >= min_vertex_count:
            return size
    return None


def _count_min_vertices(coded: CodedColumns) -> int:
    """Return the smallest vertex count that the labels fit, as vertex numbers if they all are numbers."""
    if coded.texts is None:
        return max(int(codes.max(initial=0)) for codes in coded.codes) + any(0 in c for c in coded.codes)
    are_numbers = (labels := coded.get_used_texts()) and all(map(cell_types.is_count, labels))
    return max(map(int, labels)) + ("0" in labels) if are_numbers else len(labels)


def _find_size_phrase(layout: Layout, coded: CodedColumns) -> DeclaredSize | None:
    """Return a size like `5 nodes, 2 edges` above the body, if it fits or starts a title."""
    source = layout.table.source
    top = source.data[: source.get_offset(int(coded.lines[0]))].decode()
    for match in filter(None, (re.search(phrase, top) for phrase in _SIZE_PHRASES if top)):
        is_title = any(source.get_line(row.line).startswith(match[0]) for row in layout.skipped)
        if int(match[2]) == np.count_nonzero(coded.is_complete) if match[2] else is_title:
            return DeclaredSize(top.count("\n", 0, match.start()) + 1, int(match[1]))
    return None


def _build_table_graph(
    source: InputText, coded: CodedColumns, is_edge: Array, size: DeclaredSize | None, notes: list[str]
) -> Graph:
    columns = _separate_isolated(coded, is_edge)
    if _is_bipartite(source):
        left, (tails, _) = _merge_labels(source, coded, columns[::2])
        right, (heads, _) = _merge_labels(source, coded, columns[1::2])
        if size and size.right_count:
            left = _pad_labels(left, size.vertex_count, notes)
            right = _pad_labels(right, size.right_count, notes)
        elif size and size.vertex_count != len(left) + len(right):
            raise InputError(f"declares {size.vertex_count:,} vertices but names {len(left) + len(right):,}")
        graph = builder.build_bipartite_graph(left, right, (tails, heads), *notes)
    else:
        labels, (tails, heads, *_) = _merge_labels(source, coded, columns)
        labels = _pad_labels(labels, size.vertex_count, notes) if size else labels
        graph = builder.build_graph("", labels, tails, heads, notes)
    if size and size.edge_count is not None:
        builder.validate_edge_count(source, size.edge_count, len(tails), graph, size.line)
    return graph


def _pad_labels(labels: Labels, vertex_count: int, notes: list[str]) -> Labels:
    """Append unused numbers to `labels`, for the declared vertices that no row names."""
    if (missing_count := vertex_count - len(labels)) < 0:
        raise InputError(f"declares {vertex_count:,} vertices but names {len(labels):,}")
    if not missing_count:
        return labels
    validate_graph_size(vertex_count, 0, "the header")
    notes.append(f"declares {missing_count:,} more vertices than the rows name; they are isolated")
    is_text = isinstance(labels, list)
    numbers = [s for s in map(str, labels) if s.isdecimal() and len(s) < 18] if is_text else labels
    used = np.asarray(numbers, np.int64)
    first, is_unused = int(0 not in used), np.ones(vertex_count, bool)
    is_unused[used[(used >= first) & (used < first + vertex_count)] - first] = False
    padding = np.flatnonzero(is_unused)[:missing_count] + first
    return builder.ConcatenatedLabels(labels, padding) if is_text else np.concatenate((used, padding))


def _merge_labels(source: InputText, coded: CodedColumns, columns: list[Array]) -> tuple[Labels, list[Array]]:
    """Return the distinct labels of the codes in `columns`, and the columns as indices into those labels."""
    codes, columns = builder.factorize_integers(*columns)
    if (texts := coded.texts) is None:
        return codes, columns
    texts = texts if len(codes) == len(texts) else [texts[code] for code in np.asarray(codes).tolist()]
    if (integers := _parse_integer_labels(texts)) and max(map(abs, integers)) < 2**63:
        return builder.factorize_integers(*(np.array(integers, np.int64)[column] for column in columns))
    if (labels := list(map(str, integers)) or unify_spellings(source, texts)) is texts:
        return texts, columns
    indices = builder.LabelIndex()
    recoding = np.array([indices[label] for label in labels], np.int32)
    return list(indices), [recoding[column] for column in columns]


def _parse_integer_labels(texts: list[str]) -> list[int]:
    """Return the labels' exact values if all are integers, or []. Then 2, 2.0 and 2e+00 are one vertex."""
    if not all(map(_INTEGER.fullmatch, texts)):
        return []
    values: list[Any] = [int(text) if text.lstrip("-").isdigit() else Decimal(text) for text in texts]
    for value in (value for value in values if type(value) is not int and abs(value) > 2**53):
        raise InputError(f"the floating-point label {value} may have lost digits; save the ids as text")
    return list(map(int, values)) if all(value == int(value) for value in values) else []


def unify_spellings(source: InputText, texts: list[str]) -> list[str]:
    """Apply the option `labels` to distinct texts. Return `texts` itself if no two are merged."""
    mode, joined = source.options.get("labels"), "\0".join([*texts, ""])
    if mode == "exact":
        return texts
    if not joined.isascii() and re.search("[Â-ô][\xa0-\xbfŒ-™]", joined):  # UTF-8 decoded as Windows-1252
        joined = "".join(f"{_repair_encoding(text)}\0" for text in texts)
    folded = unicodedata.normalize("NFKC", joined.replace("\u200b", "")).casefold().replace(".\0", "\0")
    if folded == "\0".join([*texts, ""]) or len(set(keys := folded.split("\0")[:-1])) == len(texts):
        return texts
    first_spellings: dict[str, str] = {}
    labels = [first_spellings.setdefault(key, text) for key, text in zip(keys, texts, strict=True)]
    for pair in (pair for pair in zip(labels, texts, strict=True) if pair[0] != pair[1] and mode is None):
        raise InputError(
            f"the labels {' and '.join(map(format_for_message, pair))} differ only in case, encoding or a "
            "final period; pass `labels='exact'` if they are two vertices, or `labels='casefold'` if one"
        )
    return labels


def _repair_encoding(text: str) -> str:
    with suppress(UnicodeError):
        return text.encode("cp1252").decode()
    return text
