"""GraphML and GEXF, which both declare `<node id>` and `<edge source target>`."""

from xml.etree.ElementTree import Element, ParseError, XMLParser

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.graph_builder import NodeTable
from isampler.io.input_text import InputText
from isampler.runtime.cancellation import raise_if_thread_cancelled

_BLOCK_BYTES = 1 << 20


def read_xml(source: InputText) -> list[Graph]:
    is_decoded = source.options.get("encoding") is not None
    parser = XMLParser(encoding="utf-8" if is_decoded else None)
    data = (source.data if is_decoded else source.raw).lstrip()
    try:
        for start in range(0, len(data), _BLOCK_BYTES):
            raise_if_thread_cancelled()
            parser.feed(data[start : start + _BLOCK_BYTES])
        root = parser.close()
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"the XML is corrupt or truncated ({error}), or needs `encoding`") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.tag == "data":  # Its children are the application's own XML, even if named <node>.
            del element[:]
        elif element.tag in ("hyperedge", "locator"):
            raise InputError("hyperedges and references to other files (<locator>) are not supported")
    if root.tag not in ("graphml", "gexf") or root.find("graph") is None:
        raise InputError("is XML, but holds no GraphML or GEXF <graph>")
    keys = [key for key in root.iterfind("key") if key.get("for", "all") in ("node", "all")]
    keys += root.iterfind("graph/attributes[@class='node']/attribute")
    return [_build_graph(source, graph, keys) for graph in root.iterfind("graph")]


def _build_graph(source: InputText, graph: Element, keys: list[Element]) -> Graph:
    """Return the graph with the nodes and the edges of its nested graphs."""
    nodes, attribute = NodeTable(source), source.options.get("weight_attribute")
    ids = {key.get("attr.name", "").lower(): key.get("id") for key in reversed(keys)}
    label_id = ids.get("label", ids.get("name", ""))
    # NetworkX declares a key for each type of value.
    keys = [k for k in keys if attribute and k.get("attr.name", k.get("title", k.get("id"))) == attribute]
    default = next(filter(None, (key.findtext("default") for key in keys)), None)
    for node in graph.iter("node"):
        values = {data.get("key"): data.text for data in node.findall("data")}
        values |= {v.get("for"): v.get("value") for group in node.findall("attvalues") for v in group}
        weight = next(filter(None, (values.get(key.get("id")) for key in keys)), default)
        nodes.add_node(node.get("id"), node.get("label") or values.get(label_id), weight)
    for edge in graph.iter("edge"):
        nodes.add_edge(edge.get("source"), edge.get("target"))
    return nodes.build_graph()
