"""Labels and results as text that is safe for a terminal, a shell, JSON or a spreadsheet."""

import dataclasses
import decimal
import json
import math
import re
import shlex
from collections.abc import Callable
from functools import cache
from typing import Any

from isampler import __version__

# Controls, bidirectional overrides, and the surrogates that `surrogateescape` cannot encode.
UNSAFE_CHARACTER = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udc7f\udd00-\udfff]")
SHELL_METACHARACTER = re.compile(r"[^\w@%+=:,./-]|^$")
SPREADSHEET_FORMULA = re.compile(r"(?!-?\d+(\.\d*)?$)[=+\-@]")
MESSAGE_KEYS = ("reason", "error", "unproven")


def escape_control_characters(text: str) -> str:
    return UNSAFE_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quote_for_shell(text: str) -> str:
    """Return `text` as one shell word. Unlike `shlex.quote`, this leaves non-ASCII letters unquoted."""
    if UNSAFE_CHARACTER.search(text):
        return "$'" + escape_control_characters(text.replace("\\", "\\\\").replace("'", "\\'")) + "'"
    return shlex.quote(text) if SHELL_METACHARACTER.search(text) else text


def escape_cell(label: object) -> str:
    """Return `label` as a table cell that a spreadsheet does not evaluate as a formula."""
    text = escape_control_characters(str(label))
    return f"'{text}" if SPREADSHEET_FORMULA.match(text) else text


def format_json(result: Any, rewrite_message: Callable[[str], str]) -> str:
    """Return a dataclass or a dict as one JSON object, in which a non-finite number is null."""
    if not isinstance(result, dict):
        result = {key: getattr(result, key) for key in _get_json_keys(result.__class__)}
    fields = {"schema": 1, "version": __version__, "notes": [], **_to_json_value(result)}
    fields |= {key: rewrite_message(fields[key]) for key in MESSAGE_KEYS if fields.get(key)}
    return json.dumps(fields | {"notes": list(map(rewrite_message, fields["notes"]))})


@cache
def _get_json_keys(result_type: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(result_type) if field.metadata.get("json", True)]


def _to_json_value(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    return [_to_json_value(item) for item in value] if isinstance(value, list | tuple) else value


def format_bound(value: float, digit_count: int, rounding: str) -> str:
    """Return `value` with `digit_count` significant digits, in the `decimal` module's mode `rounding`."""
    return f"{decimal.Context(digit_count, rounding).create_decimal(value):g}"


def format_confidence(delta: float) -> str:
    return f"with probability ≥ 1 − {delta!r}"


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
