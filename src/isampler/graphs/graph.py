"""The immutable graph, in compressed sparse row (CSR) format."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
lazy import networkx as nx

from isampler.arrays import Array
from isampler.runtime.limits import validate_graph_size

MAX_BLOCK_ENTRIES = 1 << 24  # of the complement's adjacency matrix, in memory at once

Labels = Sequence[Hashable] | Array


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A simple undirected graph on the vertices 0 to n - 1, as `read_graph` and `generate` return it.

    Attributes
    ----------
    indptr, indices : ndarray of int64, ndarray of int32
        The adjacency in CSR format: ``indices[indptr[v]:indptr[v + 1]]`` are v's neighbors, ascending.
    labels : sequence
        Each vertex's label in the input.
    name : str
        The name of the graph or its file.
    loops : ndarray of int32
        The vertices that had a self-loop in the input. Self-loops are not part of the adjacency.
    notes : tuple of str
        What the reader dropped or decided.
    positions : ndarray or None
        Each vertex's coordinates, if the graph was built from points.
    weights : ndarray of float64 or None
        Each vertex's weight in the graph's own file, and NaN for a vertex that has none.
    vertex_count, edges : int
        The numbers of vertices and of edges.
    degrees : ndarray of int64
        Each vertex's degree.

    Examples
    --------
    >>> graph = isampler.generate("path", 4)
    >>> graph.vertex_count, graph.edges, graph.get_neighbors(1).tolist()
    (4, 3, [0, 2])
    """

    indptr: Array
    indices: Array
    labels: Labels
    name: str = ""
    loops: Array = field(default_factory=lambda: np.empty(0, np.int32))
    notes: tuple[str, ...] = ()
    positions: Array | None = None
    weights: Array | None = None

    def __post_init__(self) -> None:
        self.indptr.flags.writeable = self.indices.flags.writeable = False

    def __repr__(self) -> str:
        return f"Graph(name={self.name!r}, vertices={self.vertex_count}, edges={self.edges})"

    @classmethod
    def from_edges(
        cls, labels: Labels, tails: Array, heads: Array, name: str = "", notes: tuple[str, ...] = ()
    ) -> Graph:
        """Join the vertex indices `tails[i]` and `heads[i]`. Merge duplicates; move self-loops to `loops`."""
        loops = np.empty(0, np.int32)
        if (is_loop := tails == heads).any():
            loops = np.flatnonzero(np.bincount(tails[is_loop])).astype(np.int32)
            tails, heads = tails[~is_loop], heads[~is_loop]
        arcs = np.concatenate((tails, heads), dtype=np.int64, casting="unsafe")
        arcs <<= 32  # with the tail in the high half and the head in the low half, one sort gives CSR order
        arcs[: len(tails)] |= heads.astype(np.int32, copy=False)
        arcs[len(tails) :] |= tails.astype(np.int32, copy=False)
        arcs.sort()
        if (is_duplicate := arcs[1:] == arcs[:-1]).any():
            arcs = arcs[np.append(True, ~is_duplicate)]
        indptr = arcs.searchsorted(np.arange(len(labels) + 1) << 32)
        return cls(indptr, arcs.astype(np.int32), labels, name, loops, notes)

    @property
    def vertex_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def edges(self) -> int:
        return int(self.indptr[-1]) // 2

    @property
    def degrees(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def tails(self) -> Array:
        """The tail of each arc. `indices` holds the heads; reading it first checks a complement's size."""
        return np.repeat(np.arange(self.vertex_count, dtype=self.indices.dtype), self.degrees)

    def get_neighbors(self, vertex: int) -> Array:
        return self.indices[self.indptr[vertex] : self.indptr[vertex + 1]]

    def get_edge_endpoints(self) -> tuple[Array, Array]:
        """Return each edge's smaller endpoint and larger endpoint, in lexicographic order."""
        is_forward = (tails := self.tails) < self.indices
        return tails[is_forward], self.indices[is_forward]

    def replace_edges(self, other: Graph) -> Graph:
        """Return a copy with the adjacency of `other`, which has the same number of vertices."""
        return Graph(other.indptr, other.indices, **_get_metadata(self))

    def has_same_edges(self, other: Graph) -> bool:
        if isinstance(self, ComplementGraph) and isinstance(other, ComplementGraph):
            return self.original_graph.has_same_edges(other.original_graph)
        return self is other or (
            np.array_equal(self.indptr, other.indptr) and np.array_equal(self.indices, other.indices)
        )

    def get_labels(self) -> list[Hashable]:
        """Return the labels as Python objects, not NumPy scalars."""
        return self.labels.tolist() if isinstance(self.labels, np.ndarray) else list(self.labels)

    def induced_subgraph(self, vertex_indices: Array) -> Graph:
        """Return the subgraph whose vertex i is `vertex_indices[i]`, which is also its label."""
        vertex_indices = np.asarray(vertex_indices, np.int64)
        starts = self.indptr[vertex_indices]
        degrees = self.indptr[vertex_indices + 1] - starts
        new_indices = np.zeros(self.vertex_count, np.int32)  # one-based, so most pages are never touched
        new_indices[vertex_indices] = np.arange(1, len(vertex_indices) + 1)
        heads = new_indices[self.indices[concatenate_ranges(starts, degrees)]] - 1
        tails = np.repeat(np.arange(len(vertex_indices), dtype=np.int32), degrees)
        is_kept = heads > tails
        return Graph.from_edges(vertex_indices, tails[is_kept], heads[is_kept], self.name)

    def to_networkx(self) -> nx.Graph:
        """Convert the graph to NetworkX.

        Returns
        -------
        networkx.Graph
            Its nodes are the labels, in vertex order, with the attributes ``pos`` and ``weight`` where the
            graph has positions and weights. The self-loops in `loops` are restored.

        Examples
        --------
        >>> list(isampler.read_graph([("a", "b"), ("b", "c")]).to_networkx().edges)
        [('a', 'b'), ('b', 'c')]
        """
        network, labels = nx.Graph(name=self.name) if self.name else nx.Graph(), self.get_labels()
        network.add_nodes_from(labels)
        for tails, heads in (self.get_edge_endpoints(), (self.loops, self.loops)):
            network.add_edges_from((labels[u], labels[v]) for u, v in zip(tails, heads, strict=True))
        for vertex, label in enumerate(labels):
            if self.positions is not None:
                network.nodes[label]["pos"] = tuple(self.positions[vertex].tolist())
            if self.weights is not None and not np.isnan(self.weights[vertex]):
                network.nodes[label]["weight"] = float(self.weights[vertex])
        return network


def _get_metadata(graph: Graph) -> dict[str, Any]:
    """Return the fields other than `indptr` and `indices`."""
    return {name: getattr(graph, name) for name in Graph.__match_args__[2:]}


def _build_complement_indices(complement: ComplementGraph) -> Array:
    graph, vertex_count, indptr = complement.original_graph, complement.vertex_count, complement.indptr
    validate_graph_size(vertex_count, complement.edges, "the complement", graph.name)
    indices, rows_per_block = np.empty(indptr[-1], np.int32), max(1, MAX_BLOCK_ENTRIES // (vertex_count or 1))
    tails = graph.tails
    for start in range(0, vertex_count, rows_per_block):
        stop = min(start + rows_per_block, vertex_count)
        is_edge = ~np.eye(stop - start, vertex_count, start, bool)
        arcs = slice(graph.indptr[start], graph.indptr[stop])
        is_edge[tails[arcs] - start, graph.indices[arcs]] = False
        indices[indptr[start] : indptr[stop]] = is_edge.nonzero()[1]
    indices.flags.writeable = False
    return indices


@dataclass(frozen=True, eq=False, repr=False)
class ComplementGraph(Graph):
    """The complement of `original_graph`. Its quadratic array `indices` is built when it is first read.

    That raises InputError if the array is too large. Sizes, degrees, `get_neighbors`, `induced_subgraph` and
    `label_components` do not read it.
    """

    indptr: Array = field(init=False)
    indices: Array = field(init=False, default=cached_property(_build_complement_indices))  # type: ignore[arg-type]
    original_graph: Graph = field(kw_only=True)

    def __post_init__(self) -> None:
        offsets = self.original_graph.indptr
        indptr = np.arange(len(offsets)) * (len(offsets) - 2) - offsets
        indptr.flags.writeable = False
        object.__setattr__(self, "indptr", indptr)

    @classmethod
    def from_graph(cls, graph: Graph) -> ComplementGraph:
        return cls(**_get_metadata(graph), original_graph=graph)

    def get_neighbors(self, vertex: int) -> Array:
        non_neighbors = np.append(self.original_graph.get_neighbors(vertex), vertex)
        return np.delete(np.arange(self.vertex_count, dtype=np.int32), non_neighbors)

    def induced_subgraph(self, vertex_indices: Array) -> Graph:
        return ComplementGraph.from_graph(self.original_graph.induced_subgraph(vertex_indices))


class EncodedGraph(Graph):
    """A valid graph6 or sparse6 record, decoded when a field other than its name or labels is first read."""

    text = ""
    _decoded = cached_property(lambda self: self._decode(self.text, self.name))
    indptr, indices, loops, notes = (
        cached_property(attrgetter(f"_decoded.{name}")) for name in ("indptr", "indices", "loops", "notes")
    )

    @classmethod
    def from_text(cls, text: str, name: str, vertex_count: int, decode: Callable[[str, str], Graph]) -> Graph:
        graph = object.__new__(cls)
        vars(graph).update(text=text, name=name, labels=range(vertex_count), _decode=decode)
        return graph


def get_encoded_text(graph: Graph) -> str:
    """Return the record of an `EncodedGraph`, or else an empty string."""
    return getattr(graph, "text", "")


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `range(start, start + length)` over `starts` and `lengths`."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def unrank_pairs(ranks: Array, vertex_count: int) -> tuple[Array, Array]:
    """Return the pairs at the indices `ranks` of the sequence (1, 0), (2, 0), (2, 1), (3, 0), ..."""
    row_starts = np.arange(vertex_count) * (np.arange(vertex_count) - 1) // 2
    rows = row_starts.searchsorted(ranks, "right") - 1
    return rows, ranks - row_starts[rows]
