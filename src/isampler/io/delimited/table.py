"""Splitting delimited text into rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
lazy import ast
lazy import warnings

import numpy as np

from isampler.errors import InputError
from isampler.io.delimited.scanner import MISSING, CodedColumns, scan_integers, scan_strings
from isampler.io.graph_builder import LabelIndex
from isampler.io.input_text import InputText

SAMPLE_ROW_COUNT = 500  # The delimiter and the column types are inferred from this many rows.
RULE_LINE = r"(?=\s*\|.*-|.*(?:---|===|───))[-=─\s|+:]*+$"
_SKIPPED_LINE = re.compile(rf"\s*+(#|%|//\s|```|sep=.$|$)|(?=[-=─\s|+:]*+$){RULE_LINE}")
_COMMENT_MARKERS = ("#", "%", "//")
_DELIMITERS = "\t;,|"  # in order of precedence
_ARROWS = frozenset(("-", "--", "->", "<-", "<->", "=>", "-->", "–", "—", "→", "↔"))
_TUPLE = r"\((?:[^()]|\([^()]*+\))*+\)"  # NetworkX labels the vertices of its lattices with tuples.
_BLANK_FIELD = rf'"((?:[^"]|"")*+)"(?!\S)|({_TUPLE}(?!\S)|\{{(?:\}}|\'.*)|\S+)'
_OPAQUE_SPAN = rf'"[^"]*"|{_TUPLE}|\[[0-9]*,[0-9]*\]|\{{\'.*'
_NUMBER_CELL = r"[-+]?[0-9][-+0-9.eE]*+(?:,[0-9]++)?"
_DECIMAL_COMMA = r"(?<![^;|\t]) *+[-+]?[0-9]++,[0-9]++(?:[eE][-+]?[0-9]++)? *+%?(?![^;|\t])"
_PLAIN_FIELDS = r"(?:\w[\w.:@+-]*+\n)*+"
_MARKUP = (  # Each matches a whole line, and captures its content: a terminator, a list marker, outer pipes.
    r"([^;]*+);",
    r"(?:[-*+•·–]|[0-9]{1,9}[.)](?! ++-?[0-9]++\.)) ++(?![;,|])(.*)",
    r"\|(.*)\|",
)
_BRACKETS = r"(?:\[\[?([^\[\]]*+)\]\]?|\(([^()]*+)\)|\{([^{}]*+)\})[,;]?"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def get_column(rows: Iterable[Row], column: int) -> list[str]:
    return [row.get_cell(column) for row in rows]


def get_modal_width(rows: list[Row]) -> int:
    """Return the most frequent width among the rows of two or more cells. Later rows win a tie."""
    counts = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return max(counts, key=counts.__getitem__, default=1)


def iter_content_lines(source: InputText) -> Iterator[tuple[int, str]]:
    """Yield the numbered, trimmed lines that are not blank, comments or rule lines."""
    return ((line, text.strip(" \n")) for line, text in source.iter_lines() if not _SKIPPED_LINE.match(text))


def split_at_blanks(text: str) -> list[str]:
    """Split at whitespace. A double-quoted string, a tuple or an attribute dictionary is one field."""
    if '"' not in text and "(" not in text and "{" not in text:
        return text.split()
    return [quoted.replace('""', '"') or unquoted for quoted, unquoted in re.findall(_BLANK_FIELD, text)]


def strip_comment(text: str) -> str:
    """Remove everything from the first unquoted blank that is followed by `#`, `%` or `//`."""
    return match[0] if (match := re.match(r'(?:"[^"]*+"|[^"\s]|\s(?!#|%|//))*+(?=\s)', text)) else text


def parse_literal(text: str) -> Any:
    """Return the value of a Python literal, or None if `text` is not one."""
    errors = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
    with suppress(*errors), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text.strip().removesuffix(","))
    return None


def _strip_markup(pattern: str, text: str) -> str:
    return "".join(filter(None, match.groups())) if (match := re.fullmatch(pattern, text.strip())) else text


def _find_delimiters(texts: list[str]) -> list[str]:
    """Return the delimiters that occur in the most lines, or [] if more lines have only blanks."""
    if not any(map((joined := "".join(texts)).__contains__, _DELIMITERS)):
        return []
    numeric = [text for text in texts if re.fullmatch(rf"{_NUMBER_CELL}(?:[ \t]++{_NUMBER_CELL})++", text)]
    if any(" " in text for text in numeric) or (len(numeric) == len(texts) and "\t\t" not in joined):
        return []
    texts = [re.sub(_OPAQUE_SPAN, "_", text[:2000]) for text in texts]
    if not any(all(delimiter in text for text in texts) for delimiter in _DELIMITERS):
        texts = [re.sub(r"\s(?:#|%|//) .*", "", text) if text.count(" ") > 2 else text for text in texts]
    texts = [re.sub(_DECIMAL_COMMA, "0", text) if re.search(r"[;|\t]", text) else text for text in texts]
    # Among equals, RFC 4180 selects the delimiter that gives every line the same number of cells.
    ranks = {d: (sum(d in t for t in texts), len({t.count(d) for t in texts}) == 1) for d in _DELIMITERS}
    best = [delimiter for delimiter in _DELIMITERS if ranks[delimiter] == max(ranks.values())]
    # Up to four lines above the first delimiter may be titles, so they do not count as blank-separated.
    first_index = next((index for index, text in enumerate(texts[:4]) if best[0] in text), 4)
    if ranks[best[0]][0] < max(1, sum(" " in text and best[0] not in text for text in texts[first_index:])):
        return []
    if len(best) > 1 and best[0] == "\t" and all("\t" not in re.sub(r"[;,|] *\t+", "", t) for t in texts):
        return best[1:]  # The tabs are padding.
    has_decimal_commas = all(re.fullmatch(r"[^\s,]+ [^\s,]+ -?[0-9]+,[0-9]+", text) for text in texts)
    return best + [" "] * has_decimal_commas


class Table:
    """The nonempty rows of a text, without comments, list markers, brackets, arrows and trailing empty cells.

    Markup is removed only if every sampled line below the first has it.
    """

    def __init__(self, source: InputText, keep_attributes: bool = False) -> None:
        self.source, self._keep_attributes = source, keep_attributes
        self._comments, self._markup = source.options.get("comments"), list[str]()
        self._data_lines: set[int] = set()  # lines that start with a comment marker, but are rows
        self.sample_texts = texts = [text for _, text in islice(iter_content_lines(source), SAMPLE_ROW_COUNT)]
        texts = list(map(strip_comment, texts)) if self._comments == "strip" else texts
        self._has_literals = False
        for pattern in (*_MARKUP, _BRACKETS)[: 4 - keep_attributes] if texts else ():
            body = texts[1:] or texts
            if pattern == _BRACKETS and any(re.match(r"""[(\[].*['"(]""", text) for text in body):
                self._has_literals = all(isinstance(parse_literal(text), list | tuple) for text in body)
            if not self._has_literals and all(re.fullmatch(pattern, text.strip()) for text in body):
                self._markup.append(pattern)
                texts = [_strip_markup(pattern, text) for text in texts]
        self._delimiters = [","] if self._has_literals else _find_delimiters(texts)
        self.delimiter = self._delimiters[0] if self._delimiters else None
        self.sample = list(islice(self.iter_rows(), SAMPLE_ROW_COUNT))

    def require_one_delimiter(self) -> None:
        """Refuse a table that two delimiters fit equally well, unless the option `format` is given."""
        if len(self._delimiters) > 1 and self.sample and not self.source.options.get("format"):
            first, second = self._delimiters[:2]
            hint = f"pass `format='edgelist'` for {first!r}, or put the cells that hold it in double quotes"
            raise InputError(f"may be split at {first!r} or at {second!r} on every line; {hint}")

    def iter_rows(self, first_line: int = 1) -> Iterator[Row]:
        for line, text in (lines := self.source.iter_lines(first_line)):
            is_data = not _SKIPPED_LINE.match(text) or line in self._data_lines
            if is_data and (cells := self.split_line(text, line, lines)):
                yield Row(line, cells)

    def iter_comment_rows(self) -> Iterator[Row]:
        """Yield the lines that start with a comment marker and are skipped, split as if they were rows."""
        data, line, offset = self.source.data, 1, 0
        last_marker = max(data.rfind(b"#"), data.rfind(b"%"), data.rfind(b"//") if b"/" in data else -1)
        end = (data.find(b"\n", last_marker) + 1 or len(data)) if last_marker >= 0 else 0
        for match in re.compile(rb"(?m)^[ \t]*+(?:#|%|//\s).*").finditer(data, 0, end):
            line, offset = line + data.count(b"\n", offset, match.start()), match.start()
            if line not in self._data_lines and match[0].count(b'"') % 2 == 0:
                with suppress(ValueError):
                    yield Row(line, self.split_line(match[0].decode(), line) or [""])

    def include_rows(self, rows: Iterable[Row]) -> None:
        """Read these comment rows as data from now on."""
        if lines := {row.line for row in rows}:
            self._data_lines |= lines
            self.sample = list(islice(self.iter_rows(), SAMPLE_ROW_COUNT))

    def split_line(self, text: str, line: int, next_lines: Iterable[tuple[int, str]] = ()) -> list[str]:
        """Return the cells of a line. A quoted cell may continue into `next_lines`."""
        text = strip_comment(text) if self._comments == "strip" and self.delimiter else text
        for pattern in self._markup:
            text = _strip_markup(pattern, text)
        if self._has_literals and isinstance(items := parse_literal(text), list | tuple):
            return [ascii(item) if "\\ud" in repr(item) else str(item) for item in items]
        cells = self._split_csv(text, line, next_lines) if self.delimiter else self._split_blank(text, line)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _split_blank(self, text: str, line: int) -> list[str]:
        cells = split_at_blanks(text)
        if self._comments != "keep" and ("#" in text or "%" in text or "//" in text):
            # In the second cell, "#b" or a final "#" may be a label, so the caller must decide.
            is_remark = len(cells) > 2 and cells[1] in _COMMENT_MARKERS and cells[2][:2] not in ("{'", "{}")
            for index in reversed(range(1 if is_remark or self._comments else 2, len(cells))):
                if cells[index].startswith(_COMMENT_MARKERS) and f'"{cells[index]}"' not in text:
                    del cells[index:]
        if len(cells) > 2 and cells[-1].startswith(("{'", "{}")) and not self._keep_attributes:
            attributes = cells.pop()
            if len(cells) > 2 or not attributes.rstrip().endswith("}"):
                cause = "must be two labels and an attribute dictionary; put blanks in double quotes"
                raise self.source.create_line_error(line, cause)
        return [cells[0], *cells[2:]] if len(cells) > 2 and cells[1] in _ARROWS else cells

    def _split_csv(self, text: str, line: int, next_lines: Iterable[tuple[int, str]]) -> list[str]:
        if '"' not in text:
            return [cell.strip() for cell in text.split(self.delimiter)]

        def iter_record_lines() -> Iterator[str]:
            yield text
            yield from (next_text for _, next_text in next_lines)
            raise self.source.create_error("a quotation mark is never closed", line)

        try:
            reader = csv.reader(iter_record_lines(), delimiter=self._delimiters[0], skipinitialspace=True)
            return [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise self.source.create_error(f"a quoted cell is invalid ({error})", line) from None

    def read_columns(self, body: list[Row], columns: list[int]) -> CodedColumns:
        """Return `columns` of all rows from `body[0]` on, where `body` is a suffix of the sample."""
        if not body or len(self.sample) < SAMPLE_ROW_COUNT:
            return encode_rows(body, columns)
        if not (self._data_lines or self._markup or self._has_literals or self._comments == "strip"):
            for scan_columns in (self._scan_integer_columns, self._scan_string_columns):
                if (coded := scan_columns(body, columns)) and (coded := _verify_scan(coded, body, columns)):
                    return coded
        return encode_rows(self.iter_rows(body[0].line), columns)

    def _scan_integer_columns(self, body: list[Row], columns: list[int]) -> CodedColumns | None:
        data, offset = self.source.data, self.source.get_offset(body[0].line)
        sampled = "".join(row.get_cell(column) for row in body for column in columns)
        if not sampled.isdigit() or data.find(b'"', offset) >= 0:
            return None
        rows = scan_integers(data, offset, body[0].line, self.delimiter, allow_leading_zeros=False)
        codes = [rows.get_column(column) for column in columns]
        for column, values in zip(columns, codes, strict=True):
            if values.min() == MISSING and (rows.widths[values == MISSING] > column).any():
                return None
        return CodedColumns(codes, rows.widths, rows.lines)

    def _scan_string_columns(self, body: list[Row], columns: list[int]) -> CodedColumns | None:
        line = body[0].line
        coded = scan_strings(self.source.data, self.source.get_offset(line), line, self.delimiter, columns)
        if not (coded and coded.texts) or re.fullmatch(_PLAIN_FIELDS, "\n".join([*coded.texts, ""])):
            return coded
        if None in (texts := list(map(self._parse_field, coded.texts))):
            return None
        indices = LabelIndex()
        recoding = np.array([indices[text] if text else MISSING for text in texts], np.int32)
        codes = [recoding[column] for column in coded.codes]
        # The width of a row with an empty selected cell is reliable only if the row has no further cells.
        is_empty = np.array(codes) == MISSING
        if is_empty.all(axis=0).any() or coded.widths[is_empty.any(axis=0)].max(initial=0) > len(columns):
            return None
        return coded._replace(codes=codes, texts=list(indices))

    def _parse_field(self, field: str) -> str | None:
        """Return the label in a raw field, or None if it may depend on the rest of its line."""
        if len(text := field.strip()) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1]:
            return text[1:-1].strip() if self.delimiter else text[1:-1]
        is_special = not self.delimiter and (text.split()[1:] or text in _ARROWS or text[:1] in ("(", "{"))
        is_skipped = text and not text[0].isalnum() and (_SKIPPED_LINE.match(text) or text[:2] == "//")
        return None if '"' in text or is_special or is_skipped else text


def encode_rows(rows: Iterable[Row], columns: list[int]) -> CodedColumns:
    indices, codes, widths, lines = LabelIndex(), [], [], []
    for line, cells in rows:
        codes += [indices[cells[k]] if k < len(cells) and cells[k] else MISSING for k in columns]
        widths.append(len(cells))
        lines.append(line)
    matrix = np.array(codes, np.int32).reshape(-1, len(columns))
    return CodedColumns(list(matrix.T), np.array(widths, int), np.array(lines, int), list(indices))


def _verify_scan(coded: CodedColumns, body: list[Row], columns: list[int]) -> CodedColumns | None:
    """Return `coded` if it equals the sample and each later row has width 1 or a sampled width."""
    if coded.lines[: len(body)].tolist() != [row.line for row in body]:
        return None
    for column, codes in zip(columns, coded.codes, strict=True):
        if list(map(coded.get_text, codes[: len(body)].tolist())) != get_column(body, column):
            return None
    # The scanner also counts the fields of attribute dictionaries and trailing comments.
    pairs = zip(coded.widths[: len(body)].tolist(), (len(row.cells) for row in body), strict=True)
    cell_counts = {1: 1} | dict(sorted(pairs))
    if (max_width := int(coded.widths.max())) == coded.widths.min():
        return coded._replace(widths=np.broadcast_to(cell_counts[max_width], coded.widths.shape))
    widths = np.array([cell_counts.get(width, 0) for width in range(max_width + 1)], np.int32)[coded.widths]
    return coded._replace(widths=widths) if widths.all() else None
