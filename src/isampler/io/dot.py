"""Graphviz DOT. Ports are ignored, and an edge to a subgraph is an edge to each of its vertices."""

import re
from dataclasses import dataclass, field
from itertools import product

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.graph_builder import LabelIndex, attach_weights, build_from_endpoints
from isampler.io.input_text import InputText, format_for_message
from isampler.runtime.cancellation import raise_if_thread_cancelled
from isampler.runtime.limits import validate_graph_size

_WHITESPACE = r"(?:[ \t\n\f\v]|(?:#|//)[^\n]*|/\*.*?\*/)*+"
_IDENTIFIER = r"[A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*|-?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?![\w.])"
_TOKEN = re.compile(rf'{_WHITESPACE}("(?:[^"\\]|\\.)*+"|--|->|{_IDENTIFIER}|[\w.]+|.|\Z)', re.S)
_KEYWORDS = ("graph", "digraph", "subgraph", "node", "edge", "strict")
_MAX_DEPTH = 100


def read_dot(source: InputText) -> list[Graph]:
    parser, graphs = _Parser(source), list[Graph]()
    while parser.token or not graphs:
        graphs.append(parser.parse_graph())
    return graphs


@dataclass
class _Scope:
    """A graph or a subgraph. The names of subgraphs are local to their parent."""

    depth: int = 0
    default_weight: str | None = None
    vertices: set[int] = field(default_factory=set)
    subgraphs: dict[str, _Scope] = field(default_factory=dict)


class _Parser:
    """A recursive-descent parser. `token` is the lookahead, and is empty at the end of the text."""

    def __init__(self, source: InputText) -> None:
        self.source, self.text, self.offset, self.token = source, source.data.decode(), 0, ""
        self._consume_token()

    def parse_graph(self) -> Graph:
        self.indices, self.edges, self.weights = LabelIndex(), list[tuple[int, int]](), list[str | None]()
        self._accept_token("strict")
        if not self._accept_token("graph", "digraph"):
            raise self._create_error("'graph' or 'digraph'")
        if self.token != "{":
            self._parse_id()
        self._parse_block(_Scope())
        graph = build_from_endpoints(self.source.name, list(self.indices), self.edges)
        return attach_weights(graph, [weight or None for weight in self.weights])

    def _parse_block(self, scope: _Scope) -> None:
        if scope.depth > _MAX_DEPTH or not self._accept_token("{"):
            raise self._create_error(f"'{{', in at most {_MAX_DEPTH} nested subgraphs,")
        while not self._accept_token("}"):
            raise_if_thread_cancelled()
            if self._accept_token("node"):
                scope.default_weight = self._parse_weight(scope.default_weight)
            elif self._accept_token("graph", "edge"):
                self._parse_weight(None)
            elif not self._accept_token(";", ","):
                self._parse_statement(scope)

    def _parse_statement(self, scope: _Scope) -> None:
        is_node_statement = self.token.lower() not in ("subgraph", "{")
        tails = self._parse_operand(scope)
        while self._accept_token("--", "->"):
            heads, is_node_statement = self._parse_operand(scope), False
            validate_graph_size(0, len(self.edges) + len(tails) * len(heads), "the graph")
            self.edges += product(tails, heads)
            tails = heads
        weight = self._parse_weight(None)
        for vertex in tails if is_node_statement and weight is not None else ():
            self.weights[vertex] = weight

    def _parse_operand(self, scope: _Scope) -> set[int]:
        """Return the vertices of a subgraph or of a list like `a, b:port`. An assignment `a = b` has none."""
        vertices: set[int] = set()
        if self._accept_token("subgraph") or self.token == "{":
            subgraph = _Scope(scope.depth + 1, scope.default_weight)
            if self.token != "{":
                subgraph = scope.subgraphs.setdefault(self._parse_id(), subgraph)
            if self.token == "{":
                self._parse_block(subgraph)
            scope.vertices |= subgraph.vertices
            return subgraph.vertices
        while not vertices or self._accept_token(","):
            name = self._parse_id()
            if self._accept_token("="):
                self._parse_id()
                break
            self.weights += [scope.default_weight] * (name not in self.indices)
            vertices.add(self.indices[name])
            while self._accept_token(":"):
                self._parse_id()
        scope.vertices |= vertices
        return vertices

    def _parse_weight(self, weight: str | None) -> str | None:
        """Consume the attribute lists. Return the value of `weight_attribute` in them, or else `weight`."""
        while self._accept_token("["):
            while not self._accept_token("]"):
                name = self._parse_id(is_attribute=True)
                value = self._parse_id(is_attribute=True) if self._accept_token("=") else None
                weight = value if name == self.source.options.get("weight_attribute") else weight
                self._accept_token(",", ";")
        return weight

    def _parse_id(self, is_attribute: bool = False) -> str:
        if self.token == "<":
            return self._parse_html_string()
        parts: list[str] = []
        while len(self.token) > 1 and self.token.startswith('"'):
            parts.append(self._consume_token()[1:-1].replace('\\"', '"').replace("\\\n", ""))
            if not self._accept_token("+"):
                return "".join(parts)
        is_id = re.fullmatch(_IDENTIFIER, self.token) and self.token.lower() not in _KEYWORDS
        if parts or not (is_id or (is_attribute and self.token[:1].isalnum())):
            raise self._create_error("a name, a number or a quoted string")
        return self._consume_token()

    def _parse_html_string(self) -> str:
        start, depth = self.offset, 1
        for bracket in re.compile("[<>]").finditer(self.text, start):
            if not (depth := depth + (1 if bracket[0] == "<" else -1)):
                self.offset = bracket.end()
                self._consume_token()
                return self.text[start : bracket.start()]
        raise self._create_error("a closing '>'")

    def _accept_token(self, *tokens: str) -> bool:
        return self.token.lower() in tokens and bool(self._consume_token())

    def _consume_token(self) -> str:
        match = _TOKEN.match(self.text, self.offset)
        assert match
        token, self.token, self.offset = self.token, match[1], match.end()
        return token

    def _create_error(self, expected: str) -> InputError:
        actual = format_for_message(self.token) if self.token else "the end of a truncated file"
        line = self.text.count("\n", 0, self.offset) + 1
        return self.source.create_error(f"expected {expected} in DOT, got {actual}", line)
