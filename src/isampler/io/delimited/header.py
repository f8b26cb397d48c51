"""Classifying the top rows of a table as titles, the header, the size and data."""

import re
from collections.abc import Callable
from typing import NamedTuple

from isampler.errors import InputError
from isampler.io.delimited.columns import Schema, get_requested_columns, infer_column_type, is_number, is_word
from isampler.io.delimited.table import RULE_LINE, Row, Table, get_column, get_modal_width
from isampler.io.input_text import InputText, format_for_message

MAX_TOP_ROW_COUNT = 12  # The titles and the header are searched for in this many rows.
WRITER_HEADER = re.compile(rb"# Nodes: ([0-9]{1,30}) Edges: ([0-9]{1,30})\n")
COMMENT_QUESTION = "may hold a comment (pass `comments='strip'`) or only labels (pass `comments='keep'`)"
_LEADING_COMMENTS = re.compile(rb"(?:[ \t]*+(?:[#%].*)?\n){0,200}")
_COUNT = rb"([0-9]{1,3}(?:,[0-9]{3}){1,9}|[0-9]{1,30})"
_SNAP = rb"(?im)^#[ \t]*nodes:[ \t]*%s(?:[ \t,;]+|\n#[ \t]*)?(?:edges:[ \t]*%s)?" % (_COUNT, _COUNT)
_KONECT = rb"% *(?:sym|asym|bip)\b.*\n% *([0-9]{1,30}) +([0-9]{1,30}) +([0-9]{1,30})\s"

NamePredicate = Callable[[list[str]], object]


class DeclaredSize(NamedTuple):
    """In a bipartite file, `vertex_count` counts the first side and `right_count` the second."""

    line: int
    vertex_count: int
    edge_count: int | None = None
    right_count: int = 0


def find_commented_size(source: InputText) -> DeclaredSize | None:
    """Return the size in a SNAP or a KONECT comment."""
    comments = match[0] if (match := _LEADING_COMMENTS.match(source.data)) else b""
    if comments and (match := re.search(_SNAP, comments)):
        counts = [int(group.replace(b",", b"")) for group in match.groups() if group]
        return DeclaredSize(source.get_line_number(match.start()), *counts)
    match = re.match(_KONECT, comments) if comments else None
    return DeclaredSize(2, int(match[2]), int(match[1]), int(match[3])) if match else None


class Layout(NamedTuple):
    """`skipped` holds the titles and then the header. `body` is the rest of the table's sample."""

    table: Table
    skipped: list[Row]
    names: list[str]
    body: list[Row]

    def build_schema(self) -> Schema:
        width = max(len(self.names), max((len(row.cells) for row in self.body), default=0))
        samples = [get_column(self.body, column) for column in range(width)]
        requested = get_requested_columns(self.table.source.options)
        return Schema(self.names, samples, list(map(infer_column_type, samples)), requested)

    def format_notes(self) -> list[str]:
        texts = (format_for_message(self.table.source.get_line(row.line).strip()) for row in self.skipped)
        return [f"skipped the title or header {text}" for text in texts]

    def create_first_row_error(self, row: Row, meaning: str) -> InputError:
        """Return the error for a top row that may be a title, a header or `meaning`."""
        source, rows = self.table.source, self.table.sample
        forced = self.skipped or rows[: count_title_candidates(rows) or 1]
        lines = "it" if forced == [row] else f"lines {forced[0].line} to {forced[-1].line}"
        hint = "pass `header=False` if every row is data"
        if source.header or row.line > forced[-1].line:
            hint += ", or else remove the titles above it"
        elif len(rows) > len(forced):
            hint += f", or `header=True` to skip {lines}"
        return source.create_line_error(row.line, f"may be a title, a header or {meaning}; {hint}")

    def require_no_ambiguous_comment(self, is_possible_row: Callable[[Row], object]) -> None:
        """Refuse a comment below the header that has the table's width and satisfies `is_possible_row`."""
        width = get_modal_width(self.body) if self.body else 2
        header_line = self.skipped[-1].line if self.skipped else 0
        for row in () if self.table.source.options.get("comments") else self.table.iter_comment_rows():
            if row.line > header_line and len(row.cells) == width and is_possible_row(row):
                raise self.table.source.create_line_error(row.line, COMMENT_QUESTION)


def find_layout(table: Table, has_known_names: NamePredicate) -> Layout:
    """Find the titles and the header. Without an evident header, the caller must check the first row.

    If no header is evident, `header=True` skips the leading rows of another width, or else the first row.
    """
    source, rows, title_count = table.source, table.sample, count_title_candidates(table.sample)
    requested = {name.casefold() for name in get_requested_columns(source.options) if isinstance(name, str)}

    def has_names(cells: list[str]) -> bool:
        return requested <= set(map(str.casefold, cells)) if requested else bool(has_known_names(cells))

    indices = reversed(range(min(title_count + 1, len(rows)))) if source.header is not False else ()
    skipped_count = next((k + 1 for k in indices if _is_header(table, rows[k], rows[k + 1 :], has_names)), 0)
    if source.header and not skipped_count and not (title_count or len(rows) < 2):
        # Known names that cannot be an edge like `v1 v2` are the header, even below a title of their width.
        names, cells = rows[1].cells, [cell for row in rows for cell in row.cells]
        if has_names(names) and all(cells.count(name) == 1 and not name[-1:].isdigit() for name in names):
            skipped_count = 2
    skipped = rows[: skipped_count or (bool(source.header) and (title_count or 1))]
    header_line, width = skipped[-1].line if skipped else 0, get_modal_width(rows)
    # `#python,alice` is data below the header of a delimited file, or with `comments="keep"`.
    marked = (row for row in table.iter_comment_rows() if row.line > header_line)
    if (comments := source.options.get("comments")) == "keep":
        table.include_rows(row for row in marked if len(row.cells) == width or (skipped and table.delimiter))
    elif not comments and skipped and (delimiter := table.delimiter) and len(skipped[-1].cells) > 1:
        attached = (row for row in marked if row.cells[0][1:2].strip(" /"))
        table.include_rows(row for row in attached if row.cells[1:] or delimiter in source.get_line(row.line))
    body = [row for row in table.sample if row.line > header_line]
    if skipped or not body or source.header is False:
        return Layout(table, skipped, _align_names(table, skipped[-1], body) if skipped else [], body)
    # The names may be in a comment directly above the first row, such as `#node1 node2 score`.
    comment = source.get_line(body[0].line - 1) if body[0].line > 1 else ""
    names = [name.strip() for name in comment.lstrip("#% ").rstrip().split(table.delimiter)]
    return Layout(table, [], names if len(names) == width > 2 and has_names(names) else [], body)


def is_pandas_header(cells: list[str]) -> bool:
    """Return True for `0,1,...`, the names that pandas gives to unnamed columns."""
    return len(cells) > 1 and all(cell == str(index) for index, cell in enumerate(cells))


def count_title_candidates(rows: list[Row]) -> int:
    """Return the number of leading rows whose width differs from the table's."""
    width = get_modal_width(rows)
    return next((index for index, row in enumerate(rows[:MAX_TOP_ROW_COUNT]) if len(row.cells) == width), 0)


def _is_header(table: Table, row: Row, below: list[Row], has_names: NamePredicate) -> bool:
    cells, width, get_line = row.cells, get_modal_width(below), table.source.get_line
    has_corner = not cells[0] and len(cells) >= width > 1 and all(cells[1:])
    if has_corner and len(set(get_column(below, 0)) - {""}) == len(below):
        return True
    if below and "|" in get_line(row.line) and re.match(RULE_LINE, get_line(row.line + 1)):
        return not re.match(RULE_LINE, get_line(below[0].line + 1)) or len(below) == 1
    may_be_vertex = len(cells) == 1 < width and " " not in cells[0] and '"' not in get_line(row.line)
    if may_be_vertex or not any(map(is_word, cells)) or (len(cells) == width and any(map(is_number, cells))):
        return False
    types = (infer_column_type(get_column(below, k)) for k, cell in enumerate(cells[:width]) if is_word(cell))
    return bool(has_names(cells)) or not {"integer", "measurement"}.isdisjoint(types)


def _align_names(table: Table, header: Row, body: list[Row]) -> list[str]:
    """Return a name for each column, or [] if the row is a title or does not match the columns."""
    names, width, source = header.cells, get_modal_width(body), table.source
    if not body or len(names) == width:
        return names
    if len(names) != width - 1 or len(set(get_column(body, 0))) < len(body):
        return names if len(names) > 1 and (table.delimiter or len(names) == width - 1) else []
    # R omits the name of the row index and quotes the other names. R and pandas print them indented.
    header_text, row_text = source.get_line(header.line), source.get_line(body[0].line)
    if header_text.startswith('"') or (header_text.startswith(" ") and not row_text.startswith("  ")):
        return ["", *names]
    has_trailing_weight = len(names) == 2 and infer_column_type(get_column(body, 2)) == "measurement"
    if len(names) == 1 or has_trailing_weight or source.options.get("columns"):
        return names if len(names) > 1 else []
    cause = f"has {len(names)} names for {width} columns; name every column, or pass `columns` with numbers"
    raise source.create_line_error(header.line, cause)
