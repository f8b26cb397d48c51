"""The sweep order: vertices grouped into classes that share a schedule, and into colors that threads share.

Any grouping gives valid importance weights. A fine one lowers their variance, and a coarse one makes sweeps
cheaper.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.mcmc.kernels import coloring
from isampler.methods.ais.kernels import BLOCK_SIZE, GROUP_SIZE, TILE_SIZE, SweepGraph
from isampler.runtime import cost_model

MAX_LOG_WEIGHT = 30.0  # of a class; the last step of a path applies each vertex's true weight
MIN_CLASS_SIZE = 32  # a class costs as much as about 50 vertices
MIN_MEAN_SEGMENT_SIZE = 500  # colors that split the classes further than this cost more than threads gain
SHUFFLE_WINDOW_SIZE = 256  # vertices that share draws must not have their neighbors in the same pattern
PREFETCH_ARC_COUNT = 48


@dataclass(frozen=True, eq=False)
class SweepLayout:
    """A model in sweep order: position i holds vertex `order[i]`.

    Segment s, the positions from `segment_starts[s]` on, has one class and one color. If `segment_colors` is
    None, the sweep is sequential.
    """

    model: Model
    order: Array
    segment_starts: Array
    segment_classes: Array
    segment_colors: Array | None

    @cached_property
    def vertex_classes(self) -> Array:
        """The class of each position."""
        return np.repeat(self.segment_classes, np.diff(self.segment_starts))

    @cached_property
    def class_sizes(self) -> Array:
        return np.bincount(self.vertex_classes)

    def average_by_class(self, values: Array) -> Array:
        """Return each class's mean of `values`, which are given by vertex."""
        return np.bincount(self.vertex_classes, values[self.order]) / self.class_sizes

    @property
    def sweep_seconds(self) -> float:
        """The predicted time of one sweep on one thread."""
        return (
            cost_model.ANNEALING_VERTEX_SECONDS * len(self.order)
            + cost_model.ANNEALING_ARC_SECONDS * len(self.model.graph.indices)
            + cost_model.ANNEALING_CLASS_SECONDS * len(self.segment_classes)
        )

    def reverse_order(self) -> SweepLayout:
        colors = None if self.segment_colors is None else self.segment_colors[::-1]
        starts = len(self.order) - self.segment_starts[::-1]
        return SweepLayout(self.model, self.order[::-1], starts, self.segment_classes[::-1], colors)


class TiledGraph:
    """A layout's kernel arrays. Position i is row `rows[i]`, and phase p has `phase_sizes[p]` tiles."""

    def __init__(self, layout: SweepLayout) -> None:
        sizes, graph = np.diff(layout.segment_starts), layout.model.graph
        starts = np.append(0, np.cumsum(-(-sizes // GROUP_SIZE) * GROUP_SIZE))
        self.rows = np.arange(len(layout.order)) + np.repeat(starts[:-1] - layout.segment_starts[:-1], sizes)
        self.row_count = int(starts[-1])
        blocks, tiles = (
            np.concatenate([*(np.arange(*bounds, size) for bounds in pairwise(starts)), starts[-1:]])
            for size in (BLOCK_SIZE, TILE_SIZE)
        )
        block_segments, tile_segments = (
            starts.searchsorted(firsts[:-1], "right") - 1 for firsts in (blocks, tiles)
        )
        self.tile_classes, colors = layout.segment_classes[tile_segments], layout.segment_colors
        tile_colors = np.arange(len(tiles) - 1) if colors is None else colors[tile_segments]
        phase_starts = np.flatnonzero(np.diff(tile_colors, prepend=-1, append=-1))
        tile_starts, distance = (
            blocks.searchsorted(tiles),
            PREFETCH_ARC_COUNT * (len(self.rows) > 4 * TILE_SIZE),
        )
        self.phase_sizes = np.diff(phase_starts)
        indptr, indices = self._pad_adjacency(graph, layout.order, distance)
        self.graph = SweepGraph(
            indptr, indices, blocks, tile_starts, layout.segment_classes[block_segments], distance
        )

    def _pad_adjacency(self, graph: Graph, order: Array, extra_count: int) -> tuple[Array, Array]:
        """Make each degree even by repeating the last neighbor, and join the padding to the full word."""
        vertex_rows, degrees = np.empty(len(order), np.int32), graph.degrees[order]
        vertex_rows[order] = self.rows
        even_degrees = degrees + degrees % 2
        row_degrees = np.full(self.row_count, 2)
        row_degrees[self.rows] = even_degrees
        indptr = np.append(0, np.cumsum(row_degrees))
        offsets = np.arange(even_degrees.sum()) - np.repeat(
            np.cumsum(even_degrees) - even_degrees, even_degrees
        )
        arcs = np.minimum(offsets, np.repeat(degrees - 1, even_degrees)) + np.repeat(
            graph.indptr[order], even_degrees
        )
        indices = np.full(indptr[-1] + extra_count, self.row_count, np.int32)
        indices[offsets + np.repeat(indptr[self.rows], even_degrees)] = vertex_rows[graph.indices[arcs]]
        return indptr, indices


def build_layout(model: Model) -> SweepLayout:
    graph = model.graph
    order = breadth_first_search(graph, np.arange(graph.vertex_count))[0]  # keeps neighbors close in memory
    classes = np.unique(_compute_class_keys(model), return_inverse=True)[1]
    keys, colors = classes, None
    if graph.vertex_count >= coloring.MIN_PARALLEL_VERTEX_COUNT:
        colors = coloring.color_greedily(graph.indptr, graph.indices, order)
        keys = colors * (classes.max() + 1) + classes
        if len(np.unique(keys)) > max(
            graph.vertex_count // MIN_MEAN_SEGMENT_SIZE, 2 * int(classes.max() + 1)
        ):
            keys, colors = classes, None
    order = order[np.argsort(keys[order], kind="stable")]
    is_first = np.diff(keys[order], prepend=-1) != 0
    # A window is shuffled only among vertices of one degree, which keeps the kernel's branches predictable.
    windows = np.cumsum(is_first | (np.arange(len(order)) % SHUFFLE_WINDOW_SIZE == 0))
    ranks = (graph.degrees[order].clip(max=1000) + 1) // 2 + np.random.default_rng(0).random(len(order))
    order, starts = order[np.argsort(1024 * windows + ranks)], np.flatnonzero(is_first)
    segment_colors = None if colors is None else colors[order[starts]]
    return SweepLayout(model, order, np.append(starts, len(order)), classes[order[starts]], segment_colors)


def _compute_class_keys(model: Model) -> Array:
    """Return equal keys for vertices of nearly equal weight that are blocked about equally often."""
    graph, log_weights = model.graph, model.log_weights.clip(max=MAX_LOG_WEIGHT)
    # On this scale, rounding a weight by d adds about d²/6 to the variance of ln W.
    scaled = np.where(log_weights < 0, 4 * np.exp(log_weights / 4), 4 + log_weights)
    distinct, counts = np.unique(scaled, return_counts=True)
    is_common = counts >= 2 * MIN_CLASS_SIZE  # such a weight gets its own class
    bins = np.rint(distinct * math.sqrt(max(1, graph.vertex_count - int(counts[is_common].sum())))).astype(
        np.int64
    )
    starts_bin = np.append(True, (np.diff(bins) != 0) | is_common[1:] | is_common[:-1])
    weight_keys = 64 * np.cumsum(starts_bin)[np.searchsorted(distinct, scaled)]
    tails, probabilities = graph.tails, model.free_probabilities
    occupancies = probabilities / (
        1 + 0.6 * np.bincount(tails, probabilities[graph.indices], graph.vertex_count)
    )
    blocker_counts = np.bincount(tails, occupancies[graph.indices], graph.vertex_count)
    keys = weight_keys + np.rint(8 * np.log1p(blocker_counts)).clip(max=62).astype(np.int64)
    _, classes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where(sizes[classes] >= MIN_CLASS_SIZE, keys, weight_keys + 63)
