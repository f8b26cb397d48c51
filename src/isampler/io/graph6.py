"""nauty's graph6, sparse6 and digraph6: one graph on each line, with six bits in each character."""

import re
from collections.abc import Iterator

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import EncodedGraph, Graph, unrank_pairs
from isampler.io.graph_builder import Record, build_from_endpoints, build_graph, iter_decoded_records
from isampler.io.input_text import InputText, format_for_message
from isampler.runtime.limits import validate_graph_size

_HEADER = re.compile(r">>(graph6|sparse6|digraph6)<<")
_RECORD = re.compile(r"[:&]?[?-~]+")
_TRUNCATED_RECORD = r"(?=.{9}).*[?@`^~{}\\]"  # long, and with a character that words lack
_BITS = np.unpackbits((np.arange(256) - 63).astype(np.uint8)[:, None], axis=1)[:, 2:].astype(bool)
_MAX_SHORT_VERTEX_COUNT = 62  # the largest count that one character encodes


def is_graph6(source: InputText, texts: list[str]) -> bool:
    """Return True if at least half of the lines are records. Raise InputError if they may also be words."""
    records = [
        text
        for text in texts
        if _RECORD.fullmatch(text) and (_has_valid_length(text) or re.match(_TRUNCATED_RECORD, text))
    ]
    if len(records) < len(texts) <= 2 * len(records) and all(
        text.isalpha() and len(text) < 5 for text in records
    ):
        raise source.create_error(
            "may be graph6 or an edge list; pass `format='graph6'` or `format='edgelist'`"
        )
    return 2 * len(records) >= len(texts)


def read_graph6(source: InputText) -> Iterator[Graph | InputError]:
    texts = ((line, _HEADER.sub("", text).strip()) for line, text in source.iter_lines())
    records = (Record(line, text) for line, text in texts if text and text[0] != "#")
    return iter_decoded_records(source, records, decode_graph6)


def decode_graph6(text: str, name: str) -> Graph:
    """Decode one line of graph6, sparse6 or digraph6."""
    if not _RECORD.fullmatch(text):
        raise InputError(f"{format_for_message(text)} is not graph6 or sparse6")
    is_sparse = text[0] == ":"
    vertex_count = ord(text[is_sparse]) - 63
    has_valid_length = is_sparse or len(text) == (vertex_count * (vertex_count - 1) // 2 + 11) // 6
    if has_valid_length and 0 <= vertex_count <= _MAX_SHORT_VERTEX_COUNT:
        return EncodedGraph.from_text(text, name, vertex_count, _decode_record)
    return _decode_record(text, name)


def _decode_record(text: str, name: str) -> Graph:
    prefix, text = (text[0], text[1:]) if text[0] in ":&" else ("", text)
    vertex_count, start = _decode_vertex_count(text)
    if len(text) < start:
        raise InputError("the number of vertices is truncated")
    bits, labels = _BITS[np.frombuffer(text.encode(), np.uint8)[start:]].ravel(), range(vertex_count)
    if prefix == ":":
        validate_graph_size(vertex_count, 0, "the graph")
        return build_from_endpoints(name, labels, _decode_sparse_edges(bits, vertex_count))
    bit_count = vertex_count**2 if prefix else vertex_count * (vertex_count - 1) // 2
    if not 0 <= len(bits) - bit_count < 6:
        raise InputError(
            f"{vertex_count:,} vertices require {-(-bit_count // 6):,} characters, got {len(bits) // 6:,}"
        )
    indices = bits[:bit_count].nonzero()[0]
    if prefix:
        tails, heads = np.divmod(indices, max(vertex_count, 1))
        return build_graph(name, labels, tails, heads, is_matrix=True)
    return Graph.from_edges(labels, *unrank_pairs(indices, vertex_count), name)


def _has_valid_length(text: str) -> bool:
    if text[0] in ":&":
        return len(text) > 1
    vertex_count, start = _decode_vertex_count(text)
    padding_bits = 6 * (len(text) - start) - vertex_count * (vertex_count - 1) // 2
    return 0 <= padding_bits < 6 and (ord(text[-1]) - 63) % (1 << padding_bits) == 0


def _decode_vertex_count(text: str) -> tuple[int, int]:
    """Return the number of vertices, and the number of characters that encode it."""
    if text[0] != "~":
        return ord(text[0]) - 63, 1
    start, end = (2, 8) if text.startswith("~~") else (1, 4)
    return sum((ord(digit) - 63) << 6 * index for index, digit in enumerate(reversed(text[start:end]))), end


def _decode_sparse_edges(bits: Array, vertex_count: int) -> list[int]:
    """Each group is a bit that increments the current vertex, and a neighbor or a later vertex to move to."""
    width = max(1, (vertex_count - 1).bit_length())
    groups = bits[: len(bits) - len(bits) % (width + 1)].reshape(-1, width + 1)
    vertices = groups[:, 1:] @ (1 << np.arange(width)[::-1])
    endpoints, current = [], 0
    for increment, vertex in zip(groups[:, 0].tolist(), vertices.tolist(), strict=True):
        current += increment
        if vertex >= vertex_count or current >= vertex_count:
            break
        if vertex > current:
            current = vertex
        else:
            endpoints += [vertex, current]
    return endpoints
