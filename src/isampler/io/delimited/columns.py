"""Cell types, known column names, and the selection of columns for every kind of table."""

import math
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from isampler.errors import InputError
from isampler.io.input_text import format_for_message
from isampler.io.options import ReadOptions

# A measurement is a fraction, a date, a time or a Boolean. It is not a label unless `columns` says so.
ColumnType = Literal["empty", "integer", "measurement", "text"]

_MISSING_VALUES = {"", "na", "nan", "n/a", "<na>", "#n/a", "null", "none", "inf", "-inf", "infinity", "∞"}
_SYMBOL_VALUES = {"true": 1.0, "false": 0.0, "-": 0.0, ".": 0.0}
_NUMBER = re.compile(r"[-+]?([0-9]++([.,][0-9]*+)?|\.[0-9]++)([eE][-+]?[0-9]++)?")
_MEASUREMENT = (
    r"(?i)([0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})([ T].*)?"
    r"|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{1,2}:[0-9]{2}(:[0-9.]+)?|true|false|[0-9.,]+ ?%|[$€£][0-9.,]+"
)
# The patterns below match normalized names, and are compiled only when a table has words.
_ENTITY = (
    "(?:node|vertex|vertices|id|uuid|name|label|user|person|friend|neighbou?r|gene|protein|author|actor|"
    "employee|manager|follower|followee|item|city|station|airport|atom|site|column|col|endpoint|end|ego|alter|"
    "team|player|character|country|word|interactor|link|ap|mote|sensor|knoten)"
)
_QUALIFIER = f"{_ENTITY}?(?:id|name|label|idx|index)?"
_ENDPOINT_ROLES = (
    ("source|src|quelle", "target|tgt|trg|dst|dest|destination|sink|ziel"),
    ("from|von", "to|nach"),
    ("source|origin|sender|parent|citing|caller", "to|dest(ination)?|receiver|recipient|child|cited|callee"),
    ("start|first|left", "end|second|right"),
)
_ENUMERATED_ENTITY = f"((?:disease)?{_ENTITY}{{1,2}}|var|[vnxp])[012ab](?:id|name)?"
_ATTRIBUTE = (
    "(?:edge)?(?:weights?|w|values?|score|cost|count|length|distance|dist|km|capacity|strength|rating|type|"
    "kind|relation(?:ship)?|interaction(?:type)?|sign|colou?r|year|month|day|date|time|timestamp|datetime|"
    "since|age|season|round|layer|degree|freq(?:uency)?|fugacity|edgeid|edge|key|index|idx|row|no|unnamed0)"
)
_MEMBER = "(?:user|person|customer|author|actor|student|member)(?:id)?"
_GROUP = "(?:item|movie|film|product|paper|book|event|group|course|club|tag)(?:id)?"
_AXIS_QUALIFIER = "coord(inate)?|pos(ition)?|loc(ation)?|(?<=[xyz])[kcmnuμ]?m$"


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 100


def is_word(text: str) -> bool:
    return not (is_number(text) or text.lower() in _MISSING_VALUES or re.fullmatch(_MEASUREMENT, text))


def is_total_label(text: str) -> bool:
    return text.lower().removeprefix("grand ").removesuffix(":") in ("total", "totals", "sum")


def is_row_index(cells: Sequence[str]) -> bool:
    """Return True if `cells` count up from 0 or from 1."""
    return any(all(cell == str(index) for index, cell in enumerate(cells, start)) for start in (0, 1))


def parse_entry(text: str) -> float | None:
    """Return the value of a matrix entry or a weight: 0 if it means no edge, None if it is invalid."""
    if is_number(text):
        return value if math.isfinite(value := float(text.replace(",", "."))) else 0.0
    return 0.0 if text.lower() in _MISSING_VALUES else _SYMBOL_VALUES.get(text.lower())


def infer_column_type(cells: Iterable[str]) -> ColumnType:
    present = [cell for cell in set(cells) if cell.lower() not in _MISSING_VALUES]
    if all(c.isdecimal() or (is_number(c) and "," not in c and float(c) % 1 == 0) for c in present):
        return "integer" if present else "empty"
    return "text" if any(map(is_word, present)) else "measurement"


def normalize_name(name: str) -> str:
    """Remove the case, the punctuation and the unit of a column name. R prints V1 as `[,1]`."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", name[:100].casefold().replace("[,", "v"))


def find_endpoint_names(names: list[str]) -> list[int]:
    """Return the one pair of columns with names like `source` and `target` or `node1` and `node2`, or []."""
    words = list(map(normalize_name, names))
    exact_pairs = [pair for pair in (("source", "target"), ("from", "to")) if set(pair) <= set(words)]
    if exact_pairs:
        is_unique = len(exact_pairs) == 1 and all(words.count(word) == 1 for word in exact_pairs[0])
        return sorted(map(words.index, exact_pairs[0])) if is_unique else []
    for roles in _ENDPOINT_ROLES:
        tails, heads = (find_matching_names(names, f"{_QUALIFIER}(?:{role}){_QUALIFIER}") for role in roles)
        may_be_times = len(words) > 3 and {"start", "end"} <= {words[column] for column in tails + heads}
        if tails and heads and tails[0] != heads[0] and len(tails) == len(heads) and not may_be_times:
            return sorted((tails[0], heads[0]))
    stems = {k: match[1] for k, word in enumerate(words) if (match := re.fullmatch(_ENUMERATED_ENTITY, word))}
    stem = next(iter(stems.values()), "")
    columns = [column for column in stems if stems[column] == stem]
    suffixes = "".join(words[column][len(stem)] for column in columns)
    lists_neighbors = len(names) > 2 and stem.startswith(("neighbo", "friend", "link"))
    return columns if suffixes in ("01", "12", "ab") and not (lists_neighbors or f"{stem}3" in words) else []


def find_matching_names(names: list[str], pattern: str) -> list[int]:
    return [column for column, name in enumerate(names) if re.fullmatch(pattern, normalize_name(name))]


def find_axis_names(names: list[str]) -> list[int]:
    """Return the columns with names like x, y and z, or like `row` and `col`. Without x, return []."""
    words = [re.sub(_AXIS_QUALIFIER, "", normalize_name(name)) for name in names]
    for axes in ("xyz", ("row", "col", "layer"), ("row", "column", "layer")):
        if words.count(axes[0]) == 1 and (axes == "xyz" or axes[1] in words) and words.count(axes[1]) < 2:
            return [words.index(axis) for axis in axes if axis in words]
    return []


def has_geographic_names(names: list[str]) -> bool:
    return all(find_matching_names(names, pattern) for pattern in ("lat(itude)?", "lon|lng|long(itude)?"))


def is_vertex_name(name: str) -> bool:
    return bool(re.fullmatch(f"{_ENTITY}s?(?:id|name)?|source|from", normalize_name(name)))


def is_attribute_name(name: str) -> bool:
    return bool(re.fullmatch(_ATTRIBUTE, normalize_name(name)))


def require_one_vertex_set(names: list[str], tails: Iterable[object], heads: Iterable[object]) -> None:
    """Refuse shared labels below names like `user` and `movie`, whose ids may number different things."""
    is_two_mode = names and find_matching_names(names, _MEMBER) and find_matching_names(names, _GROUP)
    if is_two_mode and not set(tails).isdisjoint(heads):
        hint = "pass `bipartite=True` if they hold different vertices, or else `bipartite=False`"
        raise InputError(f"the two endpoint columns share labels; {hint}")


def get_requested_columns(options: ReadOptions) -> list[str | int]:
    """Return the option `columns` as column names and column numbers from 1."""
    columns = () if (given := options.get("columns")) is None else given
    texts = [str(column).strip() for column in (columns.split(",") if isinstance(columns, str) else columns)]
    return [int(text) if text.isdecimal() and len(text) < 10 else text for text in texts]


@dataclass(frozen=True)
class Schema:
    """The column names (none without a header), sampled cells and types of a file, a DataFrame or JSON."""

    names: list[str]
    samples: list[list[str]]
    types: list[ColumnType]
    requested: list[str | int]

    def get_name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def is_unique(self, column: int) -> bool:
        return all(cells := self.samples[column]) and len(set(cells)) == len(cells)

    def has_row_index(self) -> bool:
        """Return True if the first column has distinct values below an empty name, as in pandas and R."""
        return bool(self.names) and normalize_name(self.names[0]) in ("", "unnamed0") and self.is_unique(0)

    def select_columns(self, default: list[int], counts: Container[int], role: str, hint: str) -> list[int]:
        """Return the requested columns, or else `default`. Their number must be in `counts`."""
        columns = list(map(self.resolve_column, self.requested)) or default
        if len(columns) in counts and len(set(columns)) == len(columns):
            return columns
        if self.requested:
            raise InputError(f"`columns` must name {role}, got {format_for_message(self.requested)}")
        raise InputError(f"cannot determine which columns hold {role}; {hint}")

    def resolve_column(self, column: str | int) -> int:
        if isinstance(column, int):
            if not 0 < column <= len(self.samples):
                raise InputError(f"`columns` must be numbers from 1 to {len(self.samples)}, got {column}")
            return column - 1
        for normalize in (str, str.casefold):
            if (names := list(map(normalize, self.names))).count(normalize(column)) == 1:
                return names.index(normalize(column))
        header = format_for_message(", ".join(self.names)) if self.names else "absent"
        raise InputError(f"expected one column {format_for_message(column)}, but the header is {header}")


def select_endpoint_columns(schema: Schema) -> list[int]:
    """Return the columns of the two endpoints, followed by that of a weight if one is requested."""
    default = [] if schema.requested else _find_named_endpoints(schema.names) or _find_typed_endpoints(schema)
    hint = "pass `columns` with their names or numbers, as in `columns='1,2'`"
    if sum(column_type in ("integer", "measurement") for column_type in schema.types) > 1:
        hint += ", or `radius` if the rows are points"
    if max(schema.types.count("text"), schema.types.count("integer")) > 2:
        hint += ", or `format='adjlist'` or `format='sif'` if a row lists neighbors"
        hint += "; put labels that hold a separator in double quotes" * ("text" in schema.types)
    return schema.select_columns(default, (2, 3), "the two endpoints", hint)


def _find_named_endpoints(names: list[str]) -> list[int]:
    if not names or (columns := find_endpoint_names(names)):
        return columns if names else []
    if len(find_axis_names(names)) > 1 or has_geographic_names(names):
        raise InputError("the header names coordinates; pass `radius` for points, or `columns` for edges")
    # These names are also common labels, so they select columns but do not mark a row as the header.
    words = list(map(normalize_name, names))
    pairs = [pair for pair in ("uv", "ij", "ab", ("tail", "head")) if set(pair) <= set(words)]
    return sorted(map(words.index, pairs[0])) if len(pairs) == 1 and not {"c", "k"} & set(words) else []


def _find_typed_endpoints(schema: Schema) -> list[int]:
    """Return the only two columns that can hold labels, or the only two of one type."""
    types, used = schema.types, [k for k, column_type in enumerate(schema.types) if column_type != "empty"]
    if len(used) < 2 and (not schema.names or len(types) == 2):
        return [first := 0 if schema.names else min(used, default=0), first + 1]
    columns = [k for k in used if types[k] != "measurement" and not is_attribute_name(schema.get_name(k))]
    columns = [k for k in columns if k or not schema.has_row_index()]
    if len(columns) == 2:
        names = ",".join(sorted(normalize_name(schema.get_name(k)) for k in columns))
        skips_column = "measurement" in types[slice(*columns)] and types[columns[0]] != types[columns[1]]
        return [] if skips_column or re.fullmatch(".*id,(name|label)|(name|label),.*id", names) else columns
    integers, texts = ([k for k in columns if types[k] == column_type] for column_type in ("integer", "text"))
    if not (schema.names or texts) and integers[:2] == [0, 1]:
        return [0, 1]
    if len(texts) == 2 and len(integers) < 2:
        shares_labels = not set(filter(None, schema.samples[texts[0]])).isdisjoint(schema.samples[texts[1]])
        return texts if texts == columns[:2] or shares_labels else []
    return integers if len(columns) == 3 and integers == columns[:2] else []
