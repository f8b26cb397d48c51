"""The bulk readers of large tables against the reader of single rows."""

import random

import pytest
from io_helpers import describe_graph, read_text

from isampler.errors import InputError
from isampler.io.delimited import scanner, table

ROWS = {
    "numbers": "{} {}",
    "attributes": "{} {} {{'weight': 3}}",
    "words": "n{}\tn{}",
    "names": "Zoë {}, Zoë {},0.5",
    "quoted": '"Doe, {}","Doe, {}"',
    "blanks": '"a {}" "a {}"',
}
IRREGULAR_ROWS = [
    "",
    "# c",
    "7",
    "7,",
    "x y z",
    "1 2 3",
    "1,2,3,4",
    "a,b # c",
    "---",
    "// a",
    "'a b' c",
    '"a\nb",c',
    ",",
    "01 2",
    "a\xa0b c",
]


def read_or_get_error(text):
    try:
        graph = read_text(text)
    except InputError as error:
        return str(error)
    return graph.get_labels(), describe_graph(graph)


@pytest.mark.parametrize("kind", ROWS)
def test_bulk_reading_agrees_with_reading_row_by_row(kind, monkeypatch):
    rng = random.Random(kind)
    rows = [ROWS[kind].format(*rng.sample(range(200), 2)) for _ in range(520)]
    texts = ["\n".join([*rows[:510], irregular_row, *rows[510:], ""]) for irregular_row in IRREGULAR_ROWS]
    monkeypatch.setattr(scanner, "MIN_KERNEL_BYTES", 0)
    bulk = list(map(read_or_get_error, texts))
    with monkeypatch.context() as patch:
        patch.delattr(table, "encode_rows")
        assert read_or_get_error(texts[0]) == bulk[0] and not isinstance(bulk[0], str)
    monkeypatch.setattr(table, "_verify_scan", lambda *_: None)
    for irregular_row, text, expected in zip(IRREGULAR_ROWS, texts, bulk, strict=True):
        assert read_or_get_error(text) == expected, irregular_row
