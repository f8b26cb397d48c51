"""Validating the options, detecting the format of a file or a stream, and dispatching to its reader."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Unpack

from isampler.errors import InputError, format_parameter
from isampler.graphs.graph import Graph
from isampler.io.delimited.header import WRITER_HEADER, find_commented_size
from isampler.io.delimited.table import Table, get_modal_width
from isampler.io.input_text import InputText, PathOrStream, format_for_message, load_input
from isampler.io.options import ReadOptions
from isampler.io.registry import FORMATS, REGISTRY, UNSUPPORTED_FORMATS
lazy from isampler.io import dimacs, graph6, molecules, points
lazy from isampler.io.delimited import adjacency, matrix

_SIGNATURE_BYTES = 1 << 16
_KNOWN_FORMATS = UNSUPPORTED_FORMATS | REGISTRY
_OPTION_CHOICES = {"format": FORMATS, "comments": ("strip", "keep"), "labels": ("exact", "casefold")}
_OPTION_TYPES = {"encoding": str, "weight_attribute": str, "columns": Iterable}
_SUPPORTING_FORMATS = {
    "radius": ("edgelist", "json", "npy", "xyz"),
    "columns": ("edgelist", "json", "npy", "xyz", "smiles"),
    "bipartite": ("edgelist", "json", "npy", "matrix", "mtx"),
}
_NUMPY_SIGNATURE = rb"(?s)\x93NUMPY|PK\x03\x04.{26}[^/]{1,200}?\.npy"
_INTEGER_PAIRS = rb"(?:#(?! GMT ).*\n)*+([0-9]+)[ \t](?!\1\n)[0-9]+\n(?:[0-9]+[ \t][0-9]+\n)++"


def read_graphs(source: PathOrStream, **options: Unpack[ReadOptions]) -> Iterator[Graph | InputError]:
    """Yield the graphs of a file or a stream in order. Each is named `path:K` if there are several.

    An error in the whole file is raised. In a file of many records, an invalid record is yielded as an
    InputError whose attribute `name` is the name that its graph would have had.
    """
    text = load_input(source, validate_options(options))
    with text.locate_errors():
        if isinstance(graphs := _dispatch_reader(text), list):
            if not graphs:
                raise InputError("holds no graph")
            suffixes = [f":{number}" for number in range(1, len(graphs) + 1)] if graphs[1:] else [""]
            graphs = [replace(g, name=text.name + suffix) for g, suffix in zip(graphs, suffixes, strict=True)]
        for graph in graphs:
            yield require_weights(graph, options) if isinstance(graph, Graph) else graph


def validate_options(options: ReadOptions) -> ReadOptions:
    """Return `options` with the format in lower case. Raise InputError if they are invalid."""
    if isinstance(format_name := options.get("format"), str):
        options = {**options, "format": format_name.lower()}  # type: ignore[typeddict-item]
    for name, choices in _OPTION_CHOICES.items():
        if (value := options.get(name)) is not None and value not in choices:
            raise InputError(f"`{name}` must be one of {', '.join(choices)}, got {format_for_message(value)}")
    for name, expected_type in _OPTION_TYPES.items():
        if not isinstance(value := options.get(name), expected_type | None):
            raise InputError(f"`{name}` must be a string, got {format_for_message(value)}")
    if options.get("radius") is None and options.get("box") is not None:
        raise InputError("`box` requires `radius`")
    if options.get("radius") is not None and options.get("bipartite"):
        raise InputError("`radius` reads points, so it excludes `bipartite`")
    return options


def require_weights(graph: Graph, options: ReadOptions) -> Graph:
    """Return `graph`. Raise InputError if `weight_attribute` was requested and no vertex has it."""
    if (attribute := options.get("weight_attribute")) is not None and graph.weights is None:
        raise InputError(f"no vertex has the attribute of {format_parameter('weight_attribute', attribute)}")
    return graph


def _dispatch_reader(source: InputText) -> Iterable[Graph | InputError]:
    options, has_radius = source.options, source.options.get("radius") is not None
    name: str | None = options.get("format")
    if source.raw.startswith((b"\x93", b"PK")) and re.match(_NUMPY_SIGNATURE, source.raw):
        name = "npy"
    elif name == "matrix" and re.match(REGISTRY["json"].signature, source.data):
        name = "json"
    if not (name := name or _detect_declared_format(source)) and has_radius:
        name = "json" if re.fullmatch(rb"\s*\[[-+0-9.eE,\s]*\]\s*", source.data) else "edgelist"
    if (name := name or _detect_by_rows(Table(source))) in UNSUPPORTED_FORMATS:
        raise InputError(f"is {name}, which is not supported; save the graph as an edge list or GraphML")
    for option, names in _SUPPORTING_FORMATS.items():
        if name not in names and (has_radius if option == "radius" else options.get(option)):
            raise InputError(f"has the format {name}, to which `{option}` does not apply")
    if has_radius and name == "edgelist":
        return points.read_point_table(source)
    module, _, function = REGISTRY[name].reader.rpartition(".")
    return getattr(import_module(f"isampler.io.{module}"), function)(source)


def _detect_declared_format(source: InputText) -> str | None:
    """Return the format that a signature or, failing that, the suffix declares."""
    if WRITER_HEADER.match(source.raw) or source.raw.startswith(b"<?xml"):  # Neither needs decoding.
        return "edgelist" if source.raw.startswith(b"#") else "graphml"
    prefix, suffix = source.data[:_SIGNATURE_BYTES], source.suffix
    by_suffix = [name for name, known in _KNOWN_FORMATS.items() if suffix in known.suffixes.split()]
    # Short lists of integer pairs import no other reader. `N N` above such pairs may be METIS.
    is_short = not by_suffix and len(prefix) < _SIGNATURE_BYTES and re.fullmatch(_INTEGER_PAIRS, prefix)
    if is_short or WRITER_HEADER.match(prefix):
        return "edgelist"
    for name, known in _KNOWN_FORMATS.items():
        if known.signature and re.match(known.signature, prefix):
            return name
    if find_commented_size(source):
        return "edgelist"
    return "dimacs" if dimacs.is_dimacs(source, prefix) else next(iter(by_suffix), None)


def _detect_by_rows(table: Table) -> str:
    """Return the format of delimited text. Each predicate raises InputError if the file is ambiguous."""
    source, texts = table.source, table.sample_texts
    if not table.sample or source.options.get("columns"):
        return "smiles" if table.sample and molecules.is_smiles_table(table) else "edgelist"
    if graph6.is_graph6(source, texts):
        has_pipes = 2 * sum("|" in text[1:-1] for text in texts) > len(texts) > 1  # `|` is a graph6 digit.
        if has_pipes and table.delimiter == "|" and get_modal_width(table.sample) < 5:
            raise InputError("may be graph6 (pass `format='graph6'`) or cells (pass `format='edgelist'`)")
        return "graph6"
    if adjacency.is_adjlist(table):
        return "adjlist"
    if source.header is None and dimacs.is_metis(source, table.sample):
        return "metis"
    if molecules.is_smiles_table(table):
        return "smiles"
    return "matrix" if matrix.is_matrix(table) else "edgelist"
