"""Generators of standard and random graphs. Vertices are numbered from 0, and lattices in row-major order."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
lazy from numpy.random import Generator
lazy from scipy.spatial import KDTree

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph, unrank_pairs
from isampler.runtime.limits import validate_graph_size
from isampler.runtime.validation import reject_parameter
lazy from isampler.graphs.kernels.attachment import attach_edges

type EdgeList = tuple[int, Array, Array]  # the vertex count, the tails and the heads
type Offset = Sequence[int]  # from one lattice cell to another

MAX_DIMENSIONS = 28  # with sides above 1; more would exceed the limit on vertices
MAX_UNIFORMS_PER_CALL = 1 << 20  # bounds the memory of preferential attachment
KING_OFFSETS = [(0, 1), (1, 0), (1, 1), (1, -1)]
KNIGHT_OFFSETS = [(1, 2), (1, -2), (2, 1), (2, -1)]
# A bond (a, b, offset) joins site a of each unit cell to site b of the cell at that offset.
HONEYCOMB_BONDS = [(1, 0, (0, 0)), (1, 0, (0, 1)), (1, 0, (1, 0))]
KAGOME_BONDS = [
    (0, 1, (0, 0)),
    (0, 2, (0, 0)),
    (1, 2, (0, 0)),
    (1, 0, (0, 1)),
    (2, 0, (1, 0)),
    (2, 1, (1, -1)),
]


def _build_board(offsets: Sequence[Offset], *sides: int, periodic: bool) -> EdgeList:
    """Join each cell, which has a single site, to the cells at `offsets` from it."""
    return _build_lattice([(0, 0, offset) for offset in offsets], *sides, periodic=periodic)


def _build_lattice(bonds: Sequence[tuple[int, int, Offset]], *sides: int, periodic: bool) -> EdgeList:
    """Number site a of cell c as c × (sites per cell) + a, and add `bonds` at each cell."""
    cell_count, site_count = math.prod(sides), 1 + max((max(a, b) for a, b, _ in bonds), default=0)
    edge_count = sum(
        math.prod(side if periodic else max(0, side - abs(d)) for side, d in zip(sides, offset, strict=True))
        for *_, offset in bonds
    )
    validate_graph_size(site_count * cell_count, edge_count, "the graph")
    cells = np.arange(0, site_count * cell_count, site_count, dtype=np.int32).reshape(sides)
    tails, heads = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    for tail_site, head_site, offset in bonds:
        if periodic:
            tail_cells, head_cells = cells, np.roll(cells, np.negative(offset), range(len(sides)))
        else:
            tail_cells = cells[tuple(slice(-d) if d > 0 else slice(-d, None) for d in offset)]
            head_cells = cells[tuple(slice(d) if d < 0 else slice(d, None) for d in offset)]
        tails.append(tail_cells.ravel() + tail_site)
        heads.append(head_cells.ravel() + head_site)
    return site_count * cell_count, np.concatenate(tails), np.concatenate(heads)


def _build_grid(*sides: int, periodic: bool = False) -> EdgeList:
    sides = tuple(side for side in sides if side > 1)
    if len(sides) > MAX_DIMENSIONS:
        raise InputError(f"a lattice can have at most {MAX_DIMENSIONS} dimensions")
    return _build_board(np.eye(len(sides), dtype=int).tolist(), *sides, periodic=periodic)


def _build_torus(*sides: int, periodic: bool) -> EdgeList:
    return _build_grid(*sides, periodic=True)


def _build_hypercube(dimension_count: int) -> EdgeList:
    return _build_grid(*[2] * min(dimension_count, MAX_DIMENSIONS + 1))


def _build_queen_graph(row_count: int, column_count: int, periodic: bool) -> EdgeList:
    rook_edge_count = row_count * column_count * (row_count + column_count - 2) // 2
    validate_graph_size(row_count * column_count, rook_edge_count, "even without diagonals, the graph")
    max_distance = math.lcm(row_count, column_count) // 2 if periodic else max(row_count, column_count) - 1
    offsets = [(k * dy, k * dx) for k in range(1, max_distance + 1) for dy, dx in KING_OFFSETS]
    if periodic:
        offsets = sorted({(dy % row_count, dx % column_count) for dy, dx in offsets})
    return _build_board(offsets, row_count, column_count, periodic=periodic)


def _build_complete_graph(vertex_count: int) -> EdgeList:
    validate_graph_size(vertex_count, math.comb(vertex_count, 2), "the graph")
    tails, heads = np.triu_indices(vertex_count, 1)
    return vertex_count, tails, heads


def _build_complete_bipartite_graph(left_count: int, right_count: int) -> EdgeList:
    validate_graph_size(left_count + right_count, left_count * right_count, "the graph")
    tails, heads = np.divmod(np.arange(left_count * right_count), right_count)
    return left_count + right_count, tails, heads + left_count


def _sample_gnp_graph(vertex_count: int, probability: float, generator: Generator) -> EdgeList:
    """Draw the number of edges, and then a uniform subset of the vertex pairs with that size."""
    validate_graph_size(vertex_count, 0, "the graph")
    edge_count = int(generator.binomial(pair_count := math.comb(vertex_count, 2), probability))
    validate_graph_size(vertex_count, edge_count, "the graph")
    ranks = np.sort(generator.choice(pair_count, edge_count, replace=False, shuffle=False))
    return vertex_count, *unrank_pairs(ranks, vertex_count)


def _sample_geometric_graph(vertex_count: int, radius: float, generator: Generator) -> EdgeList:
    validate_graph_size(vertex_count, 0, "the graph")
    r = min(radius, 1.0)
    edge_probability = math.pi * r**2 - 8 * r**3 / 3 + r**4 / 2  # the CDF of distances in the unit square
    expected_edge_count = round(edge_probability * math.comb(vertex_count, 2))
    validate_graph_size(vertex_count, expected_edge_count, "on average, the graph")
    pairs = KDTree(generator.random((vertex_count, 2))).query_pairs(min(radius, 2.0), output_type="ndarray")
    return vertex_count, pairs[:, 0], pairs[:, 1]


def _sample_regular_graph(vertex_count: int, degree: int, generator: Generator) -> EdgeList:
    """Use the configuration model, and pair the half-edges of self-loops and duplicate edges again.

    The distribution is close to uniform for small degrees, but not exactly uniform.
    """
    if degree >= vertex_count or vertex_count * degree % 2:
        raise InputError(f"D must be below N and N × D must be even, got N = {vertex_count}, D = {degree}")
    validate_graph_size(vertex_count, vertex_count * degree // 2, "the graph")
    if 2 * degree >= vertex_count:  # a dense graph is the complement of a sparse one
        _, tails, heads = _sample_regular_graph(vertex_count, vertex_count - 1 - degree, generator)
        is_edge = np.tri(vertex_count, k=-1, dtype=bool)
        is_edge[tails, heads] = is_edge[heads, tails] = False
        return vertex_count, *np.divmod(np.flatnonzero(is_edge), vertex_count)
    edges = np.empty(0, np.int64)  # sorted, each encoded as smaller endpoint × vertex_count + larger endpoint
    half_edges = np.repeat(np.arange(vertex_count), degree)
    while len(half_edges):
        tails, heads = np.sort(generator.permutation(half_edges).reshape(-1, 2), axis=1).T
        candidates = np.sort(tails * vertex_count + heads)
        indices = edges.searchsorted(candidates)
        is_valid = (np.diff(candidates, prepend=-1) != 0) & (np.append(edges, -1)[indices] != candidates)
        is_valid &= candidates // vertex_count != candidates % vertex_count
        edges, rejected = np.insert(edges, indices[is_valid], candidates[is_valid]), candidates[~is_valid]
        if not is_valid.any():  # the remaining half-edges may have no valid pairing, so release two edges
            indices = generator.choice(len(edges), min(len(edges), 2), replace=False)
            edges, rejected = np.delete(edges, indices), np.append(rejected, edges[indices])
        half_edges = np.concatenate(np.divmod(rejected, vertex_count))
    return vertex_count, *np.divmod(edges, vertex_count)


def _sample_barabasi_albert_graph(vertex_count: int, degree: int, generator: Generator) -> EdgeList:
    """Start from a star with `degree` edges, as NetworkX does, and attach each further vertex by as many."""
    if degree >= vertex_count:
        raise InputError(f"M must be below N, got N = {vertex_count}, M = {degree}")
    validate_graph_size(vertex_count, edge_count := degree * (vertex_count - degree), "the graph")
    endpoints, last_tails = np.zeros(2 * edge_count, np.int32), np.zeros(vertex_count, np.int32)
    endpoints[: 2 * degree : 2], edge_index = np.arange(1, degree + 1), degree
    while edge_index < edge_count:
        uniforms = generator.random(min(edge_count, MAX_UNIFORMS_PER_CALL))
        edge_index = attach_edges(endpoints, last_tails, uniforms, edge_index, degree)
    return vertex_count, endpoints[::2], endpoints[1::2]


class _Family(NamedTuple):
    """`build` takes the sizes, and also `periodic` for a lattice or `generator` for a random graph."""

    size_names: str
    description: str
    build: Callable[..., EdgeList]
    kind: Literal["lattice", "fixed", "random"] = "lattice"


_FAMILIES = {
    "grid": _Family("SIDE...", "a grid, with one side for each dimension", _build_grid),
    "torus": _Family("SIDE...", "a grid with periodic boundaries", _build_torus),
    "king": _Family("ROWS COLUMNS", "the king's graph", partial(_build_board, KING_OFFSETS)),
    "queen": _Family("ROWS COLUMNS", "the queen's graph", _build_queen_graph),
    "knight": _Family("ROWS COLUMNS", "the knight's graph", partial(_build_board, KNIGHT_OFFSETS)),
    "triangular": _Family("ROWS COLUMNS", "a triangular lattice", partial(_build_board, KING_OFFSETS[:3])),
    "honeycomb": _Family("ROWS COLUMNS", "a honeycomb lattice", partial(_build_lattice, HONEYCOMB_BONDS)),
    "kagome": _Family("ROWS COLUMNS", "a kagome lattice", partial(_build_lattice, KAGOME_BONDS)),
    "hypercube": _Family("D", "the hypercube of dimension D", _build_hypercube, "fixed"),
    "path": _Family("N", "the path on N vertices", _build_grid),
    "cycle": _Family("N", "the cycle on N vertices", _build_torus),
    "complete": _Family("N", "the complete graph on N vertices", _build_complete_graph, "fixed"),
    "bipartite": _Family("A B", "the complete bipartite graph", _build_complete_bipartite_graph, "fixed"),
    "regular": _Family("N D", "a random D-regular graph on N vertices", _sample_regular_graph, "random"),
    "gnp": _Family("N P", "an Erdos-Renyi graph with edge probability P", _sample_gnp_graph, "random"),
    "geometric": _Family(
        "N R", "N random points of the unit square, joined within R", _sample_geometric_graph, "random"
    ),
    "barabasi-albert": _Family(
        "N M", "preferential attachment, M edges per vertex", _sample_barabasi_albert_graph, "random"
    ),
}
FAMILIES = {name: f"{name} {family.size_names}: {family.description}" for name, family in _FAMILIES.items()}


def is_random_family(family: str, fill: float) -> bool:
    return fill < 1 or _get_family(family).kind == "random"


def generate_graph(
    family: str,
    sizes: Sequence[str | float],
    seed: int | None = None,
    periodic: bool = False,
    fill: float = 1.0,
) -> Graph:
    """Return a graph of `family`, or its subgraph on a uniformly random fraction `fill` of the vertices."""
    definition, generator = _get_family(family), np.random.default_rng(seed)
    values = _parse_sizes(family, sizes)
    if not 0 <= (fraction := _to_float(fill)) <= 1:
        reject_parameter("fill", "a number in [0, 1]", fill)
    if periodic and definition.kind != "lattice":
        lattices = ", ".join(name for name, other in _FAMILIES.items() if other.kind == "lattice")
        raise InputError(f"`periodic=True` requires a lattice ({lattices}), got {family!r}")
    options: Any = {"lattice": {"periodic": periodic}, "fixed": {}, "random": {"generator": generator}}
    vertex_count, tails, heads = definition.build(*values, **options[definition.kind])
    name = " ".join(map(str, (*["periodic"] * bool(periodic), family.lower(), *sizes)))
    graph = Graph.from_edges(range(vertex_count), tails, heads, name)
    if fraction < 1:
        vertex_indices = generator.choice(vertex_count, round(fraction * vertex_count), replace=False)
        return graph.induced_subgraph(np.sort(vertex_indices))
    return replace(graph, loops=graph.loops[:0])  # an offset that wraps around to its own cell is no edge


def _get_family(name: str) -> _Family:
    if (definition := _FAMILIES.get(str(name).lower())) is None:
        raise InputError(f"unknown family {name!r}; the families are {', '.join(FAMILIES)}")
    return definition


def _parse_sizes(family: str, sizes: Sequence[str | float]) -> list[float]:
    """Convert `sizes` to numbers. A single size stands for both ROWS and COLUMNS."""
    pattern = _get_family(family).size_names
    names = ["SIDE"] * max(1, len(sizes)) if pattern == "SIDE..." else pattern.split()
    sizes = list(sizes) * (2 if len(sizes) == 1 and names[0] == "ROWS" else 1)
    if len(sizes) != len(names):
        raise InputError(f"expected {FAMILIES[family.lower()]}; got the sizes {sizes}")
    return [_parse_size(name, size) for name, size in zip(names, sizes, strict=True)]


def _parse_size(name: str, size: str | float) -> float:
    value, minimum = _to_float(size), 0 if name == "D" else 1
    if (maximum := {"P": 1, "R": math.inf}.get(name)) is not None:
        if not 0 <= value <= maximum:
            raise InputError(f"{name} must be a number in [0, {maximum}], got {size!r}")
        return value
    if not (value >= minimum and value.is_integer()):
        raise InputError(f"{name} must be an integer of at least {minimum}, got {size!r}")
    return int(value)


def _to_float(value: str | float) -> float:
    """Return `value` as a float, or NaN, which fails every range check."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    return math.nan
