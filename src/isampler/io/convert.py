"""Converting Python objects and NumPy files to graphs."""

import io
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, Unpack
lazy import zlib
lazy from tokenize import TokenError
lazy from zipfile import BadZipFile

import numpy as np
lazy from scipy.sparse import load_npz

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io import graph_builder as builder
from isampler.io.delimited.columns import find_endpoint_names
from isampler.io.input_text import InputText, get_source_name, validate_byte_count
from isampler.io.options import ReadOptions
from isampler.io.reading import read_graphs, require_weights, validate_options
lazy from isampler.io import molecules, points, typed_table
lazy from isampler.io.delimited.matrix import build_labeled_matrix


def to_graph(source: Any, **options: Unpack[ReadOptions]) -> Graph:
    """Return the graph of a Graph, a file, another library's graph, a matrix, a table or a list of edges."""
    if isinstance(source, str | os.PathLike) or callable(getattr(source, "read", None)):
        first, *others = islice(read_graphs(source, **options), 2)
        if others:
            raise InputError("holds several graphs, but one is required", get_source_name(source))
        assert isinstance(first, Graph)  # The error of an only record is raised.
        return first
    graph = source if isinstance(source, Graph) else _convert_object(source, validate_options(options))
    return require_weights(graph, options)


def _is_instance(source: Any, module: str, class_name: str) -> bool:
    """An object can be an instance of a library's class only if the library is already imported."""
    return isinstance(source, getattr(sys.modules.get(module), class_name, ()))


def _convert_object(source: Any, options: ReadOptions) -> Graph:
    attribute, is_networkx = options.get("weight_attribute"), _is_instance(source, "networkx", "Graph")
    if _is_instance(source, "pandas", "DataFrame"):
        return _from_dataframe(source, options)
    if options.get("radius") is not None:
        return points.from_points(None if is_networkx else source, options)
    if is_networkx:
        builder.validate_label_texts(indices := {label: index for index, label in enumerate(source)})
        endpoints = [indices[label] for edge in source.edges() for label in edge]
        graph = builder.build_from_endpoints(str(source.name), list(indices), endpoints)
        return builder.attach_weights(graph, [w for _, w in source.nodes(attribute)] if attribute else [])
    if _is_instance(source, "igraph", "Graph"):
        values = {key: source.vs[key] for key in source.vs.attributes() if key in ("name", attribute)}
        builder.validate_label_texts(names := set(values.get("name", ())) - {None})
        labels = values["name"] if 0 < len(names) == source.vcount() else range(source.vcount())
        graph = builder.build_from_endpoints("", labels, source.get_edgelist())
        return builder.attach_weights(graph, values.get(attribute, []))
    if _is_instance(source, "rdkit.Chem.rdchem", "Mol"):
        return molecules.from_molecule(source)
    if options.get("format") == "matrix" or hasattr(source, "tocoo"):
        matrix = source if hasattr(source, "tocoo") and source.ndim == 2 else _to_dense_matrix(source)
        return builder.build_from_matrix(matrix, list(map(range, matrix.shape)), options.get("bipartite"))
    if hasattr(source, "__array__"):
        return _from_array(np.asarray(source), options)
    # NetworkX's edge views are mappings whose keys are the edges.
    is_other_mapping = isinstance(source, Mapping) and not type(source).__name__.endswith("EdgeView")
    if isinstance(source, Iterable) and not isinstance(source, bytes) and not is_other_mapping:
        return typed_table.build_from_rows(list(source), options)
    kinds = "a NetworkX or igraph graph, a sparse matrix, a DataFrame, a molecule, a list of edges or a path"
    raise InputError(f"a graph must be {kinds}, got {type(source).__name__}")


def _to_dense_matrix(rows: Any) -> Array:
    with suppress(TypeError, ValueError, OverflowError):
        if (matrix := np.asarray(rows, np.float64)).ndim == 2:
            return matrix
    raise InputError("a matrix must be rows of numbers, all of one length")


def _from_array(array: Array, options: ReadOptions) -> Graph:
    has_columns, bipartite = bool(options.get("columns")), options.get("bipartite")
    if array.ndim == 2 and bipartite and array.shape[1] > 3 and not has_columns:
        return _convert_object(array, {**options, "format": "matrix"})
    has_edge_shape = array.shape[1:] in ((2,), (3,)) and array.dtype != bool
    if array.size and not (has_edge_shape or (has_columns and array.ndim == 2)):
        cause = f"an array of edges must have the shape (edges, 2), got {array.shape}"
        raise InputError(f"{cause}; pass `format='matrix'` for an adjacency matrix")
    if array.size and not (has_columns or bipartite or array.shape == (3, 3)):
        array = array[:, :2]
        if array.dtype.kind == "f" and (abs(array) < 2**53).all() and (array % 1 == 0).all():
            array = array.astype(np.int64)
        if array.dtype.kind in "iu":
            labels, (tails, heads) = builder.factorize_integers(*array.T)
            return builder.build_graph("", labels, tails, heads)
    return typed_table.build_from_rows(array.tolist() if array.size else [], options)


def _from_dataframe(frame: Any, options: ReadOptions) -> Graph:
    """Read an adjacency matrix, a table of edges or, with `radius`, a table of points."""
    index, names, has_radius = frame.index.tolist(), frame.columns.tolist(), options.get("radius") is not None
    is_positional, has_selection = names == list(range(len(names))), has_radius or options.get("columns")
    has_equal_axes = 0 < len(names) == len(index) == len(set(index)) and set(index) == set(names)
    if not has_selection and (options["format"] == "matrix" if options.get("format") else has_equal_axes):
        entries = frame.astype(object).where(frame.notna(), 0).to_numpy()
        # Default axes agree in any square table, so then the entries must also show a matrix.
        is_declared = options.get("format") or not is_positional
        if (is_matrix := is_declared or typed_table.classify_square(entries, min_size=1)) is None:
            raise InputError(typed_table.MATRIX_QUESTION)
        if is_matrix:
            return build_labeled_matrix(_to_dense_matrix(entries), index, names, options)
    headers = [] if is_positional else list(map(str, names))
    is_pair = len(names) == 2 and (is_positional or find_endpoint_names(headers))
    if is_pair and not has_selection and set(frame.dtypes) == {np.dtype(np.int64)}:
        return _from_array(frame.to_numpy(), options)
    series = [frame.iloc[:, column] for column in range(len(names))]
    if headers and (any(frame.index.names) or not (has_radius or frame.index.dtype.kind in "iu")):
        # The index is appended, so that column numbers keep their meaning.
        series += [frame.index.to_frame().iloc[:, level] for level in range(frame.index.nlevels)]
        headers += [str(name or "index") for name in frame.index.names]
    table = typed_table.TypedTable(headers, [[*s.astype(object).where(s.notna(), None)] for s in series])
    if has_radius:
        return points.from_typed_table(table, options, index)
    if not index or (is_positional and len(names) in (2, 3)):
        return typed_table.build_from_rows(list(zip(*table.columns, strict=True)), options)
    return typed_table.build_from_table(table, options)


def read_numpy(source: InputText) -> list[Graph]:
    """Read a .npy file, or a .npz file that holds one array or a SciPy sparse matrix."""
    try:
        array, options = _load_array(source.raw), source.options
    except (
        ValueError,
        LookupError,
        EOFError,
        OSError,
        MemoryError,
        TokenError,
        BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"is not a valid NumPy file of one array without pickles ({error})") from None
    is_plain = isinstance(array, np.ndarray) and options.get("radius") is None and not options.get("columns")
    is_matrix = is_plain and array.ndim == 2 and typed_table.classify_square(array, min_size=1)
    return [_convert_object(array, {**options, "format": "matrix"} if is_matrix else options)]


def _load_array(raw: bytes) -> Any:
    if isinstance(archive := np.load(io.BytesIO(raw), allow_pickle=False), np.ndarray):
        return archive
    validate_byte_count(sum(member.file_size for member in archive.zip.infolist()), len(raw))
    if {"format", "data", "shape"} <= set(archive.files):
        matrix = load_npz(io.BytesIO(raw))
        getattr(matrix, "check_format", bool)(True)  # Compressed formats do not validate indices on load.
        return matrix
    if len(archive.files) != 1:
        raise ValueError(f"it holds {len(archive.files)} arrays")
    return np.asarray(archive[archive.files[0]])
