"""Writing a graph as an edge list that reads back as the same graph."""

import re
from collections.abc import Iterator

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.io.graph_builder import validate_label_texts

_CHUNK_ROW_COUNT = 1 << 16
_BARE = re.compile(r"[-+]?\w[\w.+-]*")  # a label that needs no quotes
_PADDING_BYTE = 0xFF  # never occurs in UTF-8


def iter_edge_list_chunks(graph: Graph) -> Iterator[bytes]:
    """Yield a comment that states the size, then the edges, then the isolated vertices."""
    label_bytes = _build_label_bytes(graph)
    yield f"# Nodes: {graph.vertex_count} Edges: {graph.edges}\n".encode()
    for columns in (graph.get_edge_endpoints(), (np.flatnonzero(graph.degrees == 0),)):
        for start in range(0, len(columns[0]), _CHUNK_ROW_COUNT):
            rows = np.stack([column[start : start + _CHUNK_ROW_COUNT] for column in columns], 1)
            cells = label_bytes.take(rows, axis=0)
            cells[:, -1, -1] = ord("\n")
            yield cells[cells != _PADDING_BYTE].tobytes()


def _build_label_bytes(graph: Graph) -> Array:
    """Return a row of bytes for each vertex: padding, its label and a space."""
    if isinstance(labels := graph.labels, range) and labels.start >= 0 and labels.step > 0:
        return _build_digit_bytes(np.arange(labels.start, labels.stop, labels.step))
    validate_label_texts(texts := list(map(str, graph.get_labels())))
    quoted = (text if _BARE.fullmatch(text) else '"' + text.replace('"', '""') + '"' for text in texts)
    cells = [text.encode() + b" " for text in quoted]
    width = max(map(len, cells), default=1)
    padded = b"".join(cell.rjust(width, bytes([_PADDING_BYTE])) for cell in cells)
    return np.frombuffer(padded, np.uint8).reshape(-1, width)


def _build_digit_bytes(numbers: Array) -> Array:
    width = len(str(numbers.max(initial=0)))
    digits = np.full((len(numbers), width + 1), ord(" "), np.uint8)
    for power in range(width):
        is_printed = (numbers > 0) | (power == 0)
        digits[:, width - 1 - power] = np.where(is_printed, numbers % 10 + ord("0"), _PADDING_BYTE)
        numbers = numbers // 10
    return digits
