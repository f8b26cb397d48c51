"""GML. NetworkX's reader would reject the repeated edges and the UTF-8 of published files."""

import html
import re
from collections.abc import Iterator

from isampler.graphs.graph import Graph
from isampler.io.graph_builder import NodeTable
from isampler.io.input_text import InputText

_TOKEN = re.compile(r'"[^"]*"|[\[\]\n]|#.*|[^\s\[\]"]+|"')
_ENTITY = re.compile(r"&#?\w{1,10};")
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")


def read_gml(source: InputText) -> list[Graph]:
    nodes, graphs, attribute = NodeTable(source), [], source.options.get("weight_attribute") or ""
    for path, values, line in _iter_lists(source):
        # Keys are case-sensitive, so a key in another case is used only if the standard key is absent.
        values = {key.lower(): value for key, value in values.items()} | values
        ids = [values.get(key) for key in ("id", "source", "target")]
        node_id, tail_id, head_id = (str(int(t)) if t and _INTEGER.fullmatch(t) else t for t in ids)
        if path == ["graph", "node"]:
            nodes.add_node(node_id, values.get("label") or values.get("name"), values.get(attribute), line)
        elif path == ["graph", "edge"]:
            nodes.add_edge(tail_id, head_id, line)
        elif path == ["graph"]:
            graphs.append(nodes.build_graph())
            nodes = NodeTable(source)
    return graphs


def _iter_tokens(source: InputText) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(source.data.decode()):
        if token == '"':
            raise source.create_error("a quotation mark is never closed", line)
        if token[0] not in "\n#":
            yield token, line
        line += token.count("\n")


def _iter_lists(source: InputText) -> Iterator[tuple[list[str], dict[str, str], int]]:
    """Yield the key path, the scalar values and the first line of each list when it is closed."""
    path: list[str] = []
    stack: list[tuple[dict[str, str], int]] = [({}, 1)]
    tokens = _iter_tokens(source)
    for key, line in tokens:
        if key == "]" and path:
            yield path, *stack.pop()
            path.pop()
            continue
        value, _ = next(tokens, ("]", line))
        if value == "]" or not (key[0].isalpha() or key[0] == "_"):
            raise source.create_line_error(line, "must hold GML keys and values, or the file is truncated")
        if value == "[":
            path.append(key.lower())
            stack.append(({}, line))
        elif key not in stack[-1][0]:
            stack[-1][0][key] = _ENTITY.sub(lambda entity: html.unescape(entity[0]), value.strip('"'))
        elif key in ("id", "source", "target") and len(path) == 2:
            raise source.create_error(f"a node or an edge has the key '{key}' twice", line)
    if path:
        raise source.create_error("this list is never closed, so the file is truncated", stack[-1][1])
