"""The registry of file formats. Importing it loads neither NumPy nor any reader.

A reader takes an `InputText`, and returns a list of graphs or an iterator of named records. A signature is a
regular expression for the start of a file. The first that matches takes precedence over the suffix.
"""

from typing import NamedTuple


class Format(NamedTuple):
    reader: str  # "module.function", relative to this package
    suffixes: str = ""
    signature: bytes = b""


_COMMENTS = rb"(?:\s|#.*\n)*+"
_GML_ENTRY = rb'[a-z]\w*\s+(?:"[^"]*"|[-0-9.]+|\[[^\[\]]*\])'
_GML = rb"(?i)%s(?:%s%s)*+graph\s*\[(?![^\s\]]+\])" % (_COMMENTS, _GML_ENTRY, _COMMENTS)
_DOT = rb'(?i)(?:\s|//.*\n|#.*\n|/\*(?s:.*?)\*/)*+(strict\s+)?(di)?graph\b\s*+("[^"]*"|[\w.\x80-\xff]+)?\s*\{'
_DIMACS = rb"(?im)(?:.*\n)*?[ \t]*+p[ \t]+(?:edges?|col|tw|td)[ \t]+[0-9]+[ \t]+[0-9]+"
_JSON = rb"""\s*+(\{\s*("[^"]*"|'[^']*'|[0-9]+)\s*:|\[\s*+(\{|[\[(][^\n\])]*,|\[\s*\n)|\{\s*\()"""
_XYZ = rb"[ \t]*[0-9]+[ \t]*\n.*\n[ \t]*[A-Z][a-z]?(?:[ \t]+-?[0-9]+\.[0-9]+){3}"

REGISTRY = {
    "edgelist": Format("delimited.edge_list.read_edge_list"),
    "adjlist": Format("delimited.adjacency.read_adjlist", ".adjlist .multiline_adjlist", rb"#.*\n# GMT "),
    "matrix": Format("delimited.matrix.read_matrix"),
    "mtx": Format("matrix_market.read_matrix_market", "", rb"(?i)\s*%+ ?MatrixMarket"),
    "graphml": Format("graphml.read_xml", ".graphml .xml", rb"\s*<(\?xml|!--|!DOCTYPE|(\w+:)?graphml\b)"),
    "gexf": Format("graphml.read_xml", ".gexf", rb"\s*<gexf\b"),
    "gml": Format("gml.read_gml", ".gml", _GML),
    "json": Format("json_graph.read_json", ".json .jsonl .cyjs", _JSON),
    "dot": Format("dot.read_dot", ".dot .gv", _DOT),
    "sdf": Format("molecules.read_sdf", ".sdf .mol", rb"(?:.*\n){3}[ 0-9]{6}.*V[23]000"),
    "pajek": Format("pajek.read_pajek", ".net .paj .pajek", rb"(?im)(?:.*\n)*?[ \t]*\*(vertices|network)\b"),
    "cnf": Format("dimacs.read_cnf", ".cnf", rb"(?:c.*\n|\s)*+p[ \t]+cnf[ \t]+[0-9]+[ \t]+[0-9]"),
    "dimacs": Format("dimacs.read_dimacs", ".col .clq .dimacs", _DIMACS),
    "pace": Format("dimacs.read_dimacs", ".gr"),
    "metis": Format("dimacs.read_metis", ".graph .metis"),
    "graph6": Format("graph6.read_graph6", ".g6 .d6 .graph6", rb">>(di)?graph6<<"),
    "sparse6": Format("graph6.read_graph6", ".s6 .sparse6", rb">>sparse6<<"),
    "sif": Format("delimited.adjacency.read_sif", ".sif"),
    "lgl": Format("delimited.adjacency.read_lgl", ".lgl"),
    "smiles": Format("molecules.read_smiles", ".smi .smiles"),
    "xyz": Format("points.read_xyz", ".xyz .extxyz", _XYZ),
    "npy": Format("convert.read_numpy", ".npy .npz"),
}
FORMATS = tuple(REGISTRY)

UNSUPPORTED_FORMATS = {  # Recognized so that they are refused by name instead of read as an edge list.
    "HTML": Format("", ".html", rb"(?i)\s*<(!doctype )?html"),
    "LEDA": Format("", ".gw .lgr", _COMMENTS + rb"LEDA\.GRAPH"),
    "UCINET DL": Format("", ".dl", rb"(?i)\s*dl[\s,]+n[rc]?\s*="),
    "Netdraw VNA": Format("", ".vna", rb"(?i)\s*\*(node|tie) data"),
    "GUESS GDF": Format("", ".gdf", rb"(?i)\s*nodedef>"),
    "Tulip TLP": Format("", ".tlp", rb"\s*\(tlp\b"),
    "Trivial Graph Format": Format("", ".tgf", rb"(?:[0-9]+(?: +[^\s0-9].*)?\n)++#\n[0-9]+ [0-9]"),
    "Graphs.jl text": Format("", ".lg .lgz", rb"[0-9]+,[0-9]+,[ud],[^,\n]*(,2,.*)?\n[0-9]+,[0-9]+\n"),
    "a gSpan database": Format("", "", rb"t (# )?-?[0-9].*\nv [0-9]"),
    "SteinLib STP": Format("", ".stp", rb"(?i)\s*(33D32945|SECTION +(Graph|Comment))"),
    "TSPLIB": Format("", ".tsp .hcp", rb"NAME *:.*\n(COMMENT|TYPE) *:"),
    "Tripos MOL2": Format("", ".mol2", _COMMENTS + rb"@<TRIPOS>"),
    "a Protein Data Bank file": Format("", ".pdb", rb"(HEADER|COMPND|HETATM|ATOM  )    "),
    "a MaxSAT formula": Format("", ".wcnf", rb"(?:c.*\n)*+(p wcnf |h( -[0-9]+)+ 0\n)"),
    "a linear program": Format("", ".lp .mps"),
    "Mermaid": Format("", ".mmd", rb"\s*(graph|flowchart) +(TD|TB|BT|LR|RL)\b"),
    "YAML": Format("", ".yaml .yml"),
    "a Git LFS pointer": Format("", "", rb"version https://git-lfs"),
}
