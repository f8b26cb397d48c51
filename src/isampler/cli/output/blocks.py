"""Printing a `ResultBlock` by columns, with the same bytes that its results would give one by one."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

from isampler import ResultBlock
from isampler.cli.output.text import escape_cell
from isampler.cli.session import Session


def print_block(session: Session, block: ResultBlock) -> None:
    """Print the rows of `count`, `polynomial` or `largest` in one write."""
    pairs = list(zip(block.prototypes, block.columns, strict=True))
    if session.is_json:
        return session.print_lines(*_interleave_rows(_format_json(session, *pair) for pair in pairs))
    names, columns = list(map(escape_cell, block.columns[0]["name"])), block.columns[0]
    if "count" in columns and session.is_csv:
        tables = (_get_csv_cells(session, prototype, each | {"name": names}) for prototype, each in pairs)
        session.print_csv_cells(_interleave_rows(tables))
    elif "count" in columns:
        suffixes = [f"\t{each.fugacity:.15g}" for each in block.prototypes] if len(pairs) > 1 else [""]
        texts = (
            map("{}\t{}{}".format, each["count"], names, repeat(suffix), strict=False)
            for each, suffix in zip(block.columns, suffixes, strict=True)
        )
        session.print_lines(*_interleave_rows(texts))
    elif session.is_csv:
        session.print_csv_cells(_iter_size_rows(names, columns))
    elif "coefficients" in columns:
        session.print_lines(*map("{}\t{}".format, map(" ".join, columns["coefficients"]), names, strict=True))
    else:
        rows = _iter_size_rows(names, columns)
        session.print_lines(*(f"{size}\t{count}\t{name}" for name, size, count, _ in rows))


def _interleave_rows[Row](tables: Iterable[Iterable[Row]]) -> Iterator[Row]:
    """Each table has a row for each graph, at one fugacity."""
    return chain.from_iterable(zip(*tables, strict=True))


def _get_csv_cells(
    session: Session, prototype: Any, columns: dict[str, list[Any]]
) -> Iterator[tuple[Any, ...]]:
    cells = (columns.get(name) or repeat(getattr(prototype, name, None)) for name in session.csv_columns)
    return zip(*cells, strict=False)


def _iter_size_rows(names: list[str], columns: dict[str, list[Any]]) -> Iterator[tuple[str, int, str, str]]:
    if "coefficients" in columns:
        levels: Iterable[Any] = map(enumerate, columns["coefficients"])
    else:
        levels = map(zip, columns["sizes"], columns["counts"], strict=True)
    named_levels = zip(names, levels, strict=True)
    return ((name, size, count, "exact") for name, pairs in named_levels for size, count in pairs)


def _format_json(session: Session, prototype: Any, columns: dict[str, list[Any]]) -> Iterator[str]:
    """Fill a template with the prototype's keys, in which each column has a placeholder."""
    items, texts = [], []
    for key, value in json.loads(session.format_json(prototype)).items():
        items.append(f'"{key}": ' + ("%s" if key in columns else json.dumps(value).replace("%", "%%")))
        if key in columns:
            texts.append(_format_json_column(session, key, columns[key]))
    return map(("{" + ", ".join(items) + "}").__mod__, zip(*texts, strict=True))


def _format_json_column(session: Session, key: str, values: list[Any]) -> Iterable[str]:
    if key in ("name", "count"):
        return map(json.encoder.encode_basestring_ascii, values)
    if key in ("coefficients", "counts"):
        return map('["{}"]'.format, map('", "'.join, values))
    if key == "notes":
        texts = {notes: json.dumps(list(map(session.rewrite_message, notes))) for notes in set(values)}
    else:  # finite numbers, or a tuple of sizes, which mostly repeat
        texts = {value: repr(list(value) if key == "sizes" else value) for value in set(values)}
    return map(texts.__getitem__, values)
