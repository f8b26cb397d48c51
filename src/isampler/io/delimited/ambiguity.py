"""The checks that refuse an edge list with a second plausible reading. None of them changes the reading."""

import re
from collections import Counter

import numpy as np

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited import columns as cell_types
from isampler.io.delimited.columns import find_endpoint_names, is_number, is_word, normalize_name
from isampler.io.delimited.header import COMMENT_QUESTION, Layout, count_title_candidates, is_pandas_header
from isampler.io.delimited.scanner import MISSING, CodedColumns
from isampler.io.delimited.table import Row, get_column, get_modal_width, strip_comment
from isampler.io.input_text import format_for_message

_NULL_LABELS = {"NA", "NaN", "nan", "N/A", "n/a", "<NA>", "NULL", "null", "None", r"\N", "?", "...", "…"}
_NULL_LABELS |= {"-", "--", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
_MAX_NAME_CHECK_COUNT = 50  # Matching a row against the known names takes about a hundred calls.
_SEPARATOR = r"[\s;,|，；、]|->|--"
_ANNOTATION = r"\{['}]|\([a-z]+\)$"  # an attribute dictionary, or a unit such as "(km)"
_NO_PAIRS = (
    "is one label, and no row has two; separate the endpoints by a blank or a comma, pass `format='matrix'` "
    "for rows of bits, or `header=False` if every row is an isolated vertex"
)
_IRREGULAR_WIDTH = (
    "differs in width from other rows; put labels that hold a separator in double quotes, or pass "
    "`columns='1,2'`, or `format='adjlist'`, `format='metis'` or `format='sif'` if a row lists neighbors"
)
_KEEP_HINT = "or pass `format='edgelist'` if it holds labels"


class EdgeValidator:
    """Validates the selected `columns` of a table. The option `format` vouches for its labels and widths."""

    def __init__(self, layout: Layout, columns: list[int], coded: CodedColumns) -> None:
        self.layout, self.columns, self.coded, self.texts = layout, columns, coded, coded.get_used_texts()
        self.table, self.source, self.joined = layout.table, layout.table.source, "\n".join(self.texts)

    def validate_rows(self, has_size: bool) -> None:
        source, layout, has_format = self.source, self.layout, self.source.options.get("format")
        if not source.options.get("comments"):
            self._validate_comments()
        has_pairs = has_size or layout.names[1:] or self.coded.is_complete.any()
        if source.header is None and not (has_format or has_pairs):
            source.reject_lines([layout.body[0].line], _NO_PAIRS)
        if source.header is not False:
            self._validate_first_rows()
        if not has_format:
            self._validate_isolated_rows()
            self._validate_widths()
            self._validate_labels()
            if source.header is not False:
                self._validate_later_rows()

    def _get_labels(self, row: Row) -> list[str]:
        return [row.get_cell(column) for column in self.columns[:2]]

    def _has_recurring_label(self, row: Row) -> bool:
        """Return True if a label of `row` is also in a row that is not a copy of it."""
        first, second = map(self.coded.match_text, self._get_labels(row))
        is_other_row = ~(first[0] & second[1]) & (self.coded.lines != row.line)
        return bool(((first | second).any(axis=0) & is_other_row).any())

    def _validate_first_rows(self) -> None:
        """Require that the header is no possible edge, and that each row that may be a header is data."""
        layout, source, names, body = self.layout, self.source, self.layout.names, self.layout.body
        is_requested = any(name in str(source.options.get("columns") or "") for name in names)
        if layout.skipped and not (source.header or is_requested or "" in names[:1]):
            # The names `v1 v2` above the labels `v3 v4` may be labels too.
            stems = {normalize_name(name)[:-1] for name in self._get_labels(layout.skipped[-1])}
            labels = (label for row in body for label in self._get_labels(row))
            is_enumerated = len(stems) == 1 and stems <= {normalize_name(s)[:-1] for s in labels} - {""}
            if is_enumerated or self._has_recurring_label(layout.skipped[-1]):
                raise layout.create_first_row_error(layout.skipped[-1], "an edge")
        has_header = len(names) == get_modal_width(body) or "" in names[:1] or find_endpoint_names(names)
        has_size = source.header and any(row.cells[0].isdigit() for row in layout.skipped[-1:])
        for row in [] if has_header or has_size else reversed(body[: count_title_candidates(body) + 1]):
            is_numeric = all(map(is_number, filter(None, self._get_labels(row))))
            may_be_names = not is_numeric or (len(body) > 1 and is_pandas_header(row.cells))
            if may_be_names and not self._has_recurring_label(row):
                raise layout.create_first_row_error(row, "data")

    def _validate_later_rows(self) -> None:
        """Refuse a footer, or a row that would be the header if it came first. So order changes no count."""
        coded, body = self.coded, self.layout.body
        last = [coded.get_text(column[-1]) for column in coded.codes]
        is_footer = last in (["0", "0"], ["-1", "-1"]) or cell_types.is_total_label(last[0])
        lines = [coded.lines[-1]] if is_footer and not coded.match_text(last[0])[:, :-1].any() else []
        counts = Counter(cell for row in body if self.texts for cell in row.cells)
        rows = [row for row in body if all(counts[label] == 1 for label in self._get_labels(row))]
        rows = [row for row in rows[:_MAX_NAME_CHECK_COUNT] if find_endpoint_names(row.cells)]
        for codes, column in zip(coded.codes, self.columns, strict=False) if coded.texts else ():
            if sum(map(is_word, get_column(body, column))) < 2:
                words = [k for k, s in enumerate(coded.texts or ()) if not s.isdigit() and is_word(s)]
                is_lone_word = (is_word_row := np.isin(codes, words)).sum() == 1 < (codes != MISSING).sum()
                rows += [next(self.table.iter_rows(line)) for line in coded.lines[is_word_row & is_lone_word]]
        rows = [row for row in rows if not (any(map(is_number, row.cells)) or self._has_recurring_label(row))]
        cause = f"may be a header or a footer; remove it or the titles above it, {_KEEP_HINT}"
        self.source.reject_lines([*(row.line for row in rows), *lines * (len(body) > 2)], cause)

    def _validate_comments(self) -> None:
        source, table, coded = self.source, self.table, self.coded
        if "#" in self.joined or "%" in self.joined or "//" in self.joined:
            row_lines = set(coded.lines.tolist())
            for line, text in source.iter_lines(int(coded.lines[0])):
                if line in row_lines and (stripped := strip_comment(text.rstrip())) != text.rstrip():
                    whole, cut = (Row(line, table.split_line(part, line)) for part in (text, stripped))
                    if self._get_labels(whole) != self._get_labels(cut):
                        raise source.create_line_error(line, COMMENT_QUESTION)
        labels = set(self.texts if next(table.iter_comment_rows(), None) else ())
        has_only_numbers = all(map(is_number, labels))

        def is_possible_edge(row: Row) -> object:
            first, second = row.cells[0].lstrip("#%/"), row.get_cell(self.columns[1])
            if has_only_numbers:  # "#1 2" is an edge that was commented out.
                return first.strip() and not is_number(first.strip()) and is_number(second)
            is_in_delimited_body = table.delimiter and (self.layout.skipped or row.line > coded.lines[0])
            is_attached = first[:1].strip() and not find_endpoint_names(row.cells)
            return row.cells[0] in labels or second in labels or is_in_delimited_body or is_attached

        self.layout.require_no_ambiguous_comment(is_possible_edge)

    def _validate_widths(self) -> None:
        """Refuse partial rows, and rows of different widths unless their optional cells cannot be labels."""
        source, coded, names, delimiter = self.source, self.coded, self.layout.names, self.table.delimiter
        is_partial, max_width = ~coded.is_complete, int(coded.widths.max())
        lines = coded.lines[is_partial & (coded.widths > max(self.columns) + 1)]
        source.reject_lines(lines, "has no second endpoint; remove the row, or keep only its label")
        if len(is_partial) > 20 and is_partial.argmax() == len(is_partial) - 1 and source.data[-1:] != b"\n":
            source.reject_lines(coded.lines[-1:], "may be truncated; end the line if it is a vertex")
        min_width = int(coded.widths.min(initial=max_width, where=coded.widths > 1))
        has_named_columns = delimiter and max_width <= len(names) and find_endpoint_names(names)
        if min_width == max_width or has_named_columns or source.options.get("columns"):
            return
        types = self.layout.build_schema().types
        label_types = set(types[:min_width]) - {"measurement"} if delimiter else {"integer", "text", "empty"}
        is_optional = max_width <= len(types) and label_types.isdisjoint(types[min_width:])
        if not is_optional or (min_width > 2 and not delimiter):
            is_irregular = (coded.widths > 1) & (coded.widths != get_modal_width(self.layout.body))
            source.reject_lines(coded.lines[is_irregular], _IRREGULAR_WIDTH)

    def _validate_labels(self) -> None:
        """Refuse null values, fragments of other syntax, and cells that list several labels."""
        causes, labels = dict.fromkeys(_NULL_LABELS.intersection(self.texts), "a missing value"), None
        characters = '[](){}",;|' + ":" * (not self.table.delimiter)
        if present := "".join(character for character in characters if character in self.joined):
            for text in filter(re.compile(f"[{re.escape(present)}]").search, self.texts):
                parts, labels = re.split(r"\s*[,;|]\s*", text), labels or set(self.texts)
                if self.table.delimiter and len(parts) > 1 and labels.issuperset(parts):
                    causes[text] = "a list of vertices"
                elif self._is_fragment(text):
                    causes[text] = "cut at a bracket, a quotation mark or a second kind of separator"
                    break
        for text, cause in sorted(causes.items())[:1]:
            line = int(self.coded.lines[self.coded.match_text(text).any(axis=0).argmax()])
            cause = f"{format_for_message(text)} may be {cause}; correct the row, {_KEEP_HINT}"
            raise self.source.create_error(cause, line)

    def _is_fragment(self, text: str) -> bool:
        brackets = [(a, b) for a, b in ("()", "[]", "{}") if text[0] == a or text.rstrip(".,;").endswith(b)]
        has_separator = not self.table.delimiter and re.search(r'^"|[":,;|]$|^[^(\[]*[,;|]', text)
        is_fragment = any(text.count(a) != text.count(b) for a, b in brackets) or re.match(_ANNOTATION, text)
        quoted = '"' + text.replace('"', '""') + '"'
        return bool(is_fragment or has_separator) and quoted.encode() not in self.source.data

    def _validate_isolated_rows(self) -> None:
        """Refuse an unquoted isolated label that holds a separator, since it may be an edge or a footnote."""
        coded, (tails, heads), delimiter = self.coded, self.coded.codes, self.table.delimiter
        isolated_rows = np.flatnonzero(heads == MISSING).tolist() if self.texts else []
        if not (rows := [row for row in isolated_rows if re.search(_SEPARATOR, coded.get_text(tails[row]))]):
            return
        endpoints = "".join(map(coded.get_text, np.union1d(tails[heads != MISSING], heads).tolist()))
        separators, texts = set(re.findall(_SEPARATOR, endpoints)), self.source.data.decode().split("\n")
        for line, label in ((int(coded.lines[row]), coded.get_text(tails[row])) for row in rows):
            is_padded = not delimiter or delimiter in texts[line - 1]
            has_known_separators = is_padded and separators.issuperset(re.findall(_SEPARATOR, label))
            if not (has_known_separators or '"' in texts[line - 1]):
                cause = f"may be an edge with another separator, or a footnote; correct it, {_KEEP_HINT}"
                raise self.source.create_line_error(line, cause)

    def validate_graph(self, graph: Graph) -> None:
        """Refuse rows that may be neighbor lists, pairs of two kinds of ids, or all pairs with weights."""
        source, (_, _, names, body), columns, codes = self.source, self.layout, self.columns, self.coded.codes
        if source.options.get("bipartite") is None:
            cell_types.require_one_vertex_set([name for k in columns for name in names[k : k + 1]], *codes)
        if (width := get_modal_width(body)) < 3:
            return
        numbers = f"{columns[0] + 1},{columns[1] + 1}"
        if not find_endpoint_names(names) and self._is_regular_adjacency_list():
            hint = f"pass `format='adjlist'` if so, or `columns='{numbers}'` if it is one edge"
            raise source.create_line_error(body[0].line, f"may be a vertex and its neighbors; {hint}")
        count, degree = graph.vertex_count, int(graph.degrees.max(initial=0))
        is_complete_bipartite = 1 < degree < count - 1 and degree * (count - degree) == graph.edges
        if graph.edges < 3 or not (2 * graph.edges == count * (count - 1) or is_complete_bipartite):
            return
        rows = [row for row in self.table.iter_rows(body[0].line) if len(set(self._get_labels(row))) > 1]
        for k in sorted(set(range(width)) - set(columns)):
            values = set(map(cell_types.parse_entry, set(get_column(rows, k))))
            if values > {0} and None not in values and not cell_types.is_row_index(get_column(body, k)):
                raise InputError(
                    f"lists all pairs, some with weight zero; pass `columns='{numbers},{k + 1}'` if zero "
                    f"means no edge, or `columns='{numbers}'` if every row is an edge"
                )

    def _is_regular_adjacency_list(self) -> bool:
        """Return True if every cell starts exactly one row, and no row repeats a cell."""
        body = self.layout.body
        if len(set(get_column(body, 0))) < len(body) or any(len(set(r.cells)) < len(r.cells) for r in body):
            return False
        if any(is_number(cell) and not cell.isdecimal() for cell in get_column(body, 2)):
            return False
        neighbors = {row.cells[0]: row.cells[1:] for row in self.table.iter_rows(body[0].line)}
        return all(head in neighbors for heads in neighbors.values() for head in heads)
