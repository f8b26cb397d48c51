"""Looking up vertices by the user's labels."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.graph_builder import validate_label_texts
from isampler.io.input_text import format_for_message

_INTEGRAL_FLOAT = r"[0-9]{1,15}\.0*|[0-9](\.[0-9]+)?[eE]\+0?[0-9]"
_ESCAPE = r"\\([tnr]|x[0-9a-f]{2}|u[0-9a-f]{4})"


def find_vertices(graph: Graph, labels: Iterable[Hashable]) -> Array:
    """Return the index of the vertex that has each label or, failing that, a label with the same text."""
    return np.array(list(map(VertexLookup(graph).find_vertex, labels)), np.int64)


class VertexLookup:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _by_label(self) -> dict[Hashable, int]:
        return {label: vertex for vertex, label in enumerate(self._graph.get_labels())}

    @cached_property
    def _by_text(self) -> dict[str, int]:
        validate_label_texts(self._by_label)
        return {str(label): vertex for label, vertex in self._by_label.items()}

    def find_vertex(self, label: Hashable) -> int:
        if isinstance(label, Hashable) and label in self._by_label:
            return self._by_label[label]
        if (text := self._resolve_text(str(label))) is None:
            raise InputError(f"the graph has no vertex {format_for_message(label)}")
        return self._by_text[text]

    def has_label(self, text: str) -> bool:
        return self._resolve_text(text) is not None

    def _resolve_text(self, text: str) -> str | None:
        """Return the printed label that `text` denotes, undoing the escapes of the commands' output."""
        if text in self._by_text:
            return text
        unprefixed = text[1:] if text[:1] == "'" and text[1:2] in ("=", "+", "-", "@") else text
        unescaped = re.sub(_ESCAPE, lambda match: match[0].encode().decode("unicode_escape"), unprefixed)
        is_integral = re.fullmatch(_INTEGRAL_FLOAT, text) and float(text).is_integer()
        variants = (unprefixed, unescaped, f"{float(text):.0f}" if is_integral else text, f"'{text}'")
        candidates = (*variants, *(unicodedata.normalize(form, unescaped) for form in ("NFC", "NFD")))
        return next((candidate for candidate in candidates if candidate in self._by_text), None)
