"""Disk graphs: two points are adjacent if their distance is at most a radius."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
lazy from decimal import Decimal

import numpy as np
lazy from scipy.spatial import KDTree

from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph, Labels
from isampler.runtime.limits import validate_graph_size

RELATIVE_TOLERANCE = 1e-9
_MAX_FLOAT_TOLERANCE = 1e-6  # relative to the radius; caps the allowance for a pair's float64 resolution
_MAX_RELATIVE_COORDINATE = 1e150  # relative to the radius, so that squared distances are finite
_PROBE_COUNT = 2000  # points whose degrees are counted before any pair is listed
# Pairs of a band's half-width, relative to the radius, and the fraction of the edges in that band that marks
# a lattice. Points in general position have a fraction of at most 6 times the half-width.
_LATTICE_BANDS = ((1e-3, 0.1), (1e-2, 0.4))


def build_disk_graph(
    labels: Labels, positions: Array, radius: float | None, box: str | Sequence[float] | None = None
) -> Graph:
    """Return the disk graph of the rows of `positions`. With `box`, distances are periodic.

    Raise InputError if the rounding of the coordinates could decide many pairs.
    """
    if not isinstance(radius, Real) or not 0 <= radius < math.inf:
        raise InputError(f"`radius` must be a finite, nonnegative number, got {radius!r}")
    radius, lengths = float(radius), None if box is None else _parse_box(box, positions.shape[1])
    tails, heads = _find_candidate_pairs(positions, radius, lengths)
    distances, magnitudes = np.zeros(len(tails)), abs(positions).max(axis=1, initial=0)
    for axis, coordinates in enumerate(positions.T.copy()):
        offsets = abs(coordinates[tails] - coordinates[heads])
        if lengths is not None:
            offsets = np.minimum(offsets % lengths[axis], -offsets % lengths[axis])
        distances = np.hypot(distances, offsets)
    resolutions = np.minimum(4 * np.spacing(magnitudes), _MAX_FLOAT_TOLERANCE * radius)
    excesses = distances - radius
    is_edge = excesses <= RELATIVE_TOLERANCE * radius + np.maximum(resolutions[tails], resolutions[heads])
    _require_decisive_radius(positions, tails, excesses, is_edge, radius)
    note = f"joined the points at most {radius:g} apart{'' if box is None else ', with periodic boundaries'}"
    graph = Graph.from_edges(labels, tails[is_edge], heads[is_edge], "", (note,))
    return replace(graph, positions=np.pad(positions, ((0, 0), (0, int(positions.shape[1] == 1)))))


def _parse_box(box: str | Sequence[float], dimension: int) -> Array:
    try:
        lengths = np.array(box.split(",") if isinstance(box, str) else box, np.float64, ndmin=1)
    except TypeError, ValueError:
        lengths = np.empty(0)
    if lengths.shape != (dimension,) or not ((lengths > 0) & (lengths < math.inf)).all():
        raise InputError(f"`box` must be a positive length for each of {dimension} coordinates, got {box!r}")
    return lengths


def _find_candidate_pairs(positions: Array, radius: float, lengths: Array | None) -> Array:
    """Return the pairs within `radius` and the widest of `_LATTICE_BANDS`."""
    scale, point_count = radius or 1.0, len(positions)
    max_length = max(float(abs(positions).max(initial=0)), 0 if lengths is None else float(lengths.max()))
    if max_length / scale > _MAX_RELATIVE_COORDINATE:
        raise InputError(f"a coordinate or a box length exceeds {_MAX_RELATIVE_COORDINATE:g} times `radius`")
    boxsize = None if lengths is None else lengths / scale
    # The remainder of a tiny negative number rounds to the length itself, so it is reduced twice.
    scaled = positions / scale if boxsize is None else positions / scale % boxsize % boxsize
    tree = KDTree(scaled, balanced_tree=False, boxsize=boxsize)
    search_radius = (1 + _LATTICE_BANDS[-1][0]) * (radius > 0)
    probe_indices = np.random.default_rng(0).choice(point_count, min(point_count, _PROBE_COUNT), False)
    neighbor_count = KDTree(scaled[probe_indices], boxsize=boxsize).count_neighbors(tree, search_radius)
    edge_count = round((neighbor_count / max(len(probe_indices), 1) - 1) * point_count / 2)
    validate_graph_size(point_count, edge_count, "at this radius, by estimate, the graph")
    return tree.query_pairs(search_radius, output_type="ndarray").astype(np.int32).T


def _require_decisive_radius(
    positions: Array, tails: Array, excesses: Array, is_edge: Array, radius: float
) -> None:
    """Refuse a lattice with many distances on both sides of `radius`, within the rounding error."""
    for relative_width, min_fraction in _LATTICE_BANDS:
        is_near = abs(excesses) <= relative_width * radius
        min_count = max(3, min_fraction * np.count_nonzero(is_edge))
        if np.count_nonzero(is_near) < min_count or is_edge[is_near].all():
            continue
        coordinates = positions[tails[is_near][:_PROBE_COUNT]].ravel()
        if radius % 1 and not (positions % 1).any():
            return  # A fractional radius lies between the distances of integer points on purpose.
        is_near &= abs(excesses) <= _estimate_rounding_unit(coordinates) * math.sqrt(positions.shape[1])
        if np.count_nonzero(is_near) >= min_count and is_edge[is_near].any() and not is_edge[is_near].all():
            margin = float(f"{2 * abs(excesses[is_near]).max():.1g}")
            raise InputError(
                f"{np.count_nonzero(is_near):,} distances are so close to the radius that the "
                f"rounding of the coordinates decides them; pass `radius={radius + margin:.12g}` to join "
                f"all of those pairs, or `radius={radius - margin:.12g}` to join none"
            )


def _estimate_rounding_unit(coordinates: Array) -> float:
    """Return the resolution of `coordinates` in decimal places, significant digits or float32."""
    decimals = [Decimal(repr(value)).normalize() for value in coordinates.tolist() if value] or [Decimal(1)]
    digit_count = max(len(decimal.as_tuple().digits) for decimal in decimals)
    last_place = min(0, *(int(decimal.as_tuple().exponent) for decimal in decimals))
    unit = 10.0 ** max(last_place, min(0, max(decimal.adjusted() for decimal in decimals) + 1 - digit_count))
    is_float32 = abs(coordinates).max() < 1e38 and (coordinates.astype(np.float32) == coordinates).all()
    return max(unit, is_float32 * 2.0**-22 * float(abs(coordinates).max()))
