"""The elimination order: a smooth front that crosses each component, and its division into strips.

Both depend only on the graph, never on the thread count.
"""

import math

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search
from isampler.graphs.graph import Graph
from isampler.jit.backends import Backend
from isampler.methods.truncated.elimination import Strip
from isampler.methods.truncated.kernels import ordering as kernels
from isampler.methods.truncated.proposal import map_tasks
from isampler.runtime.cancellation import CancellationToken

HEIGHT_SMOOTHING_COUNT = 20
DISTANCE_SMOOTHING_COUNT = 2  # where a whole side of a lattice is equally far, this leaves a corner farthest
FRONT_TILT_HOPS = 0.02  # the lead of one end of a front over the other
MAX_SORT_TASK_COUNT = 64
CHECKPOINT_HOPS = [12, 20, 36]  # from the start of a strip
MAX_OVERLAP_FRACTIONS = {64: 0.05, 32: 0.05, 16: 0.27, 8: 0.15, 4: 0.15, 2: 0.15}  # by strip count


class FrontSorter:
    """Orders vertices on up to `thread_count` threads."""

    def __init__(self, thread_count: int, token: CancellationToken) -> None:
        self.backend, self.token = Backend(thread_count), token

    def compute_order(self, graph: Graph) -> tuple[Array, Graph, Array]:
        """Return the order, the permuted graph, and the first vertex of each of its components."""
        search_order, depths = breadth_first_search(graph, np.arange(graph.vertex_count))
        starts = np.flatnonzero(depths[search_order] == 0)
        graph = self.permute_graph(graph, search_order)  # for locality, whatever the input's numbering
        heights = self._compute_heights(graph, starts)
        maxima = np.maximum.reduceat(heights, starts)
        offsets = np.cumsum(maxima - np.minimum.reduceat(heights, starts) + 1) - maxima
        heights += _repeat_by_component(offsets, starts, graph)
        order = self._argsort_heights(heights)
        return search_order[order], self.permute_graph(graph, order), starts

    def permute_graph(self, graph: Graph, order: Array) -> Graph:
        """Return the graph whose vertex i is `order[i]`."""
        ranks, indptr = np.empty(graph.vertex_count, np.int32), np.zeros(graph.vertex_count + 1, np.int64)
        ranks[order] = np.arange(graph.vertex_count, dtype=np.int32)
        np.cumsum(graph.degrees[order], out=indptr[1:])
        indices = np.empty_like(graph.indices)
        arguments = graph.indptr, graph.indices, order, ranks, indptr, indices
        self.backend.launch(kernels.permute_rows, [_count_tasks(order)], arguments, self.token.cancel_flag)
        self.token.raise_if_cancelled()
        return Graph(indptr, indices, range(graph.vertex_count))

    def _compute_heights(self, graph: Graph, starts: Array) -> Array:
        """Return the difference of the distances from two peripheral vertices, tilted and smoothed."""

        def search_from_farthest(distances: Array) -> tuple[Array, Array]:
            smoothed = self._smooth_values(graph, distances, DISTANCE_SMOOTHING_COUNT)
            return breadth_first_search(graph, _find_maxima(smoothed, starts, graph))

        last_vertices = np.append(starts[1:], graph.vertex_count) - 1
        end_distances = search_from_farthest(breadth_first_search(graph, last_vertices)[1])[1]
        order, start_distances = search_from_farthest(end_distances)
        heights, midpoints = (
            (start_distances - end_distances).astype(float),
            order[(starts + last_vertices) // 2],
        )
        del order, start_distances, end_distances
        height_offsets = np.abs(heights - _repeat_by_component(heights[midpoints], starts, graph))
        lateral_distances = breadth_first_search(graph, midpoints)[1] - 2 * height_offsets
        positions = breadth_first_search(graph, _find_maxima(lateral_distances, starts, graph))[1]
        lengths = _repeat_by_component(np.maximum.reduceat(positions, starts) + 1, starts, graph)
        heights += FRONT_TILT_HOPS * positions / lengths
        return self._smooth_values(graph, heights, HEIGHT_SMOOTHING_COUNT)

    def _smooth_values(self, graph: Graph, values: Array, iteration_count: int) -> Array:
        rows, task_count = np.empty((2, len(values))), _count_tasks(values)
        rows[0], arguments = values, (task_count, graph.indptr, graph.indices, rows)
        self.backend.launch(
            kernels.smooth_values, [task_count], arguments, self.token.cancel_flag, iteration_count
        )
        self.token.raise_if_cancelled()
        return rows[iteration_count % 2]

    def _argsort_heights(self, heights: Array) -> Array:
        """Return the stable sorting order of the positive `heights`. Each task sorts one interval of them."""
        task_count = min(_count_tasks(heights), MAX_SORT_TASK_COUNT)
        task_indices = (heights * (task_count / (heights.max() + 1))).astype(np.uint8)
        groups = np.split(np.argsort(task_indices, kind="stable"), np.cumsum(np.bincount(task_indices))[:-1])

        def sort_group(group: Array) -> Array:
            return group[np.argsort(heights[group], kind="stable")]

        return np.concatenate(map_tasks(sort_group, groups, self.backend.thread_count))


def split_into_strips(graph: Graph) -> list[Strip]:
    """Return the most strips of equal size whose overlap is within MAX_OVERLAP_FRACTIONS."""
    vertex_count, has_neighbor = graph.vertex_count, graph.degrees > 0
    last_neighbors = np.arange(vertex_count, dtype=np.int32)
    last_neighbors[has_neighbor] = graph.indices[graph.indptr[1:][has_neighbor] - 1]
    np.maximum.accumulate(last_neighbors, out=last_neighbors)
    for strip_count, max_fraction in MAX_OVERLAP_FRACTIONS.items():
        cuts = np.unique(np.arange(strip_count + 1) * vertex_count // strip_count)[1:]
        fronts = [cuts[:-1]]  # for each strip but the first: the end of the vertices within 0, 1, ... hops
        for _ in range(CHECKPOINT_HOPS[-1]):
            fronts.append((last_neighbors[fronts[-1] - 1] + 1).clip(fronts[-1], cuts[1:]))
        overlaps, checkpoints = fronts[CHECKPOINT_HOPS[0]] - fronts[0], np.array(fronts)[CHECKPOINT_HOPS].T
        if overlaps.sum() <= max_fraction * vertex_count:
            columns = fronts[0].tolist(), checkpoints.tolist(), (overlaps / CHECKPOINT_HOPS[0]).tolist()
            return [Strip(), *map(Strip, *columns, strict=True)]
    return [Strip()]


def _count_tasks(values: Array) -> int:
    return math.ceil(len(values) / kernels.TASK_VERTEX_COUNT)


def _find_maxima(values: Array, starts: Array, graph: Graph) -> Array:
    """Return the vertices whose value is the maximum of their component."""
    return np.flatnonzero(values == _repeat_by_component(np.maximum.reduceat(values, starts), starts, graph))


def _repeat_by_component(values: Array, starts: Array, graph: Graph) -> Array:
    """Return an array that broadcasts to each vertex's entry of `values`."""
    return values if len(starts) == 1 else np.repeat(values, np.diff(starts, append=graph.vertex_count))
