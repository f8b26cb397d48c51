"""Replicas of the hard-core model at several tilts, with exchanges between neighbors (parallel tempering).

The model at the *tilt* t has every fugacity multiplied by e^t. Lane j of all replicas is one ladder. Replicas
at t < u whose sets have the sizes M and N exchange them with probability min(1, e^((u - t)(M - N))), which
preserves the product of their stationary distributions. Even and odd pairs alternate.
"""

from dataclasses import dataclass

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search
from isampler.graphs.model import Model
from isampler.jit.backends import Backend, allocate_aligned_zeros
from isampler.jit.bit_parallel import allocate_zeroed_words
from isampler.jit.ops import LANES
from isampler.jit.rng import seed_generators
from isampler.mcmc.kernels import replica_exchange as kernels
from isampler.mcmc.kernels.coloring import color_greedily
from isampler.mcmc.kernels.replica_exchange import BLOCK_SIZE, CLUSTER_SIZE
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken

MAX_LOG_WEIGHT = 300.0  # a weight, and the factor that makes it negligible, stay within float64
SWEEPS_PER_ROUND = 4
MIN_SLICE_BLOCK_COUNT = 16  # of one color, on CPU threads
TASKS_PER_THREAD = 4
MAX_COUNT_SLICE_COUNT = 64


@dataclass(frozen=True, eq=False)
class SweepModel:
    """A nonempty model in sweep order: vertex i of `layout` is vertex `order[i]` of `model`."""

    model: Model
    order: Array
    layout: kernels.SweepLayout
    draw_seconds: float  # for the Bernoulli draws of one sweep

    @classmethod
    def from_model(cls, model: Model, class_indices: Array, class_count: int) -> SweepModel:
        """Return the layout in which vertex v is counted in the class `class_indices[v]`."""
        graph, vertex_count = model.graph, model.graph.vertex_count
        search_order, _ = breadth_first_search(graph, np.arange(vertex_count))
        orders = np.arange(vertex_count), search_order
        colors = min((color_greedily(graph.indptr, graph.indices, order) for order in orders), key=np.max)
        _, weight_indices, frequencies = np.unique(model.log_weights, return_inverse=True, return_counts=True)
        is_shared = frequencies[weight_indices] >= CLUSTER_SIZE  # the other vertices keep their locality
        order = np.lexsort((np.where(is_shared, weight_indices, -1), colors))
        sorted_graph, colors, classes = graph.induced_subgraph(order), colors[order], class_indices[order]
        block_starts = np.flatnonzero(
            (np.arange(vertex_count) - colors.searchsorted(colors)) % BLOCK_SIZE == 0
        )
        layout = kernels.SweepLayout(
            sorted_graph.indptr,
            sorted_graph.indices,
            np.exp(model.log_weights[order].clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT)),
            np.append(block_starts, vertex_count),
            colors[block_starts].searchsorted(np.arange(1, colors[-1] + 2)),
            np.argsort(classes, kind="stable"),
            np.append(0, np.bincount(classes, minlength=class_count).cumsum()),
        )
        draw_count = vertex_count - np.count_nonzero(is_shared) * (1 - 1 / CLUSTER_SIZE)
        return cls(model, order, layout, cost_model.BIASED_DRAW_SECONDS * float(draw_count))

    @property
    def vertex_count(self) -> int:
        return len(self.order)

    @property
    def color_count(self) -> int:
        return len(self.layout.color_starts) - 1

    @property
    def sweep_seconds(self) -> float:
        """The predicted time of one sweep of one replica, with its share of the counting."""
        vertex_seconds = cost_model.GLAUBER_VERTEX_SECONDS * self.vertex_count + self.draw_seconds
        edge_seconds = cost_model.GLAUBER_EDGE_SECONDS * self.model.graph.edges
        return vertex_seconds + edge_seconds + cost_model.ANNEALING_CLASS_SECONDS

    @property
    def replica_bytes(self) -> int:
        return LANES // 8 * (self.vertex_count + 4 * len(self.layout.block_starts))

    def predict_seconds(self, replica_count: int, sweep_count: float) -> float:
        return replica_count * self.sweep_seconds * sweep_count


class Replicas:
    """The states of several replicas, whose sweeps run on `backend`.

    `words` has the shape (replica_count, vertex_count, 8), in sweep order. `generator` seeds the replicas.
    While `has_exchanges` is False, they are independent.
    """

    def __init__(self, model: SweepModel, words: Array, generator: Array, backend: Backend) -> None:
        self.model, self.backend, replica_count = model, backend, len(words)
        self.has_exchanges = True
        useful_count = -(-TASKS_PER_THREAD * backend.thread_count // replica_count)
        max_count = len(model.layout.block_starts) // model.color_count // MIN_SLICE_BLOCK_COUNT
        slice_count = min(useful_count, max_count)
        self._slice_count = slice_count if slice_count > 1 and backend.thread_count > 1 else 0
        padded = allocate_zeroed_words(replica_count, model.vertex_count + 1)
        padded[:, :-1] = words
        generators = allocate_zeroed_words(replica_count, len(model.layout.block_starts), 4)
        seed_generators(generator, generators.reshape(-1, 4, 8))
        self._class_count = len(model.layout.class_starts) - 1
        self._plane_count = max(model.vertex_count.bit_length(), 3)
        count_slice_count = min(max(self._slice_count, 1), MAX_COUNT_SLICE_COUNT)
        self._state = kernels.ReplicaState(
            padded,
            generators,
            allocate_zeroed_words(replica_count, count_slice_count, self._class_count, self._plane_count),
            allocate_zeroed_words(replica_count, self._plane_count + 1),
        )

    def get_words(self) -> Array:
        """Return a view of the states."""
        return self._state.words[:, :-1]

    def allocate_free_counts(self, row_count: int) -> Array:
        return allocate_aligned_zeros((row_count, self.model.vertex_count, LANES), np.uint16)

    def run_exchange_rounds(
        self,
        tilts: Array,
        measurement_count: int,
        measurement_interval: int,
        token: CancellationToken,
        free_counts: Array | None = None,
        vertex_rows: Array | None = None,
        share_count: int = CLUSTER_SIZE,
    ) -> Array:
        """Run rounds at the ascending `tilts`. Return the counts by measurement, replica, class and lane.

        A measurement adds replica r's free vertices to `free_counts[vertex_rows[r]]`, unless that row is -1.
        """
        log_probabilities = -np.outer(
            np.diff(tilts) if self.has_exchanges else [], 2.0 ** np.arange(self._plane_count)
        )
        probabilities = np.exp(log_probabilities)
        schedule = kernels.Schedule(
            _to_factors(tilts[None]),
            np.zeros(len(tilts), np.int8),
            np.where(probabilities > 0.5, -np.abs(np.expm1(log_probabilities)), probabilities),
            np.full(len(tilts), -1) if vertex_rows is None else vertex_rows,
            SWEEPS_PER_ROUND,
            measurement_interval,
            share_count,
            self._slice_count,
        )
        return self._run_schedule(schedule, measurement_count, free_counts, token)

    def run_annealing_sweeps(self, tilts: Array, is_reversed: Array, token: CancellationToken) -> Array:
        """Sweep once at each row of `tilts`, without exchanges. Return sizes by sweep, replica and lane."""
        no_exchanges, vertex_rows = np.zeros((0, self._plane_count)), np.full(len(is_reversed), -1)
        schedule = kernels.Schedule(
            _to_factors(tilts),
            is_reversed.astype(np.int8),
            no_exchanges,
            vertex_rows,
            sweep_count=1,
            measurement_interval=1,
            share_count=CLUSTER_SIZE,
            slice_count=self._slice_count,
        )
        return self._run_schedule(schedule, len(tilts), None, token).sum(axis=2, dtype=np.int32)

    def _run_schedule(
        self,
        schedule: kernels.Schedule,
        measurement_count: int,
        free_counts: Array | None,
        token: CancellationToken,
    ) -> Array:
        replica_count = len(schedule.is_reversed)
        measurements = kernels.Measurements(
            allocate_aligned_zeros((measurement_count, replica_count, self._class_count, LANES), np.int32),
            self.allocate_free_counts(0) if free_counts is None else free_counts,
        )
        step_count = schedule.sweep_count * self.model.color_count + kernels.FINAL_STEP_COUNT
        round_count = measurement_count * schedule.measurement_interval
        self.backend.launch(
            kernels.run_replica_task,
            [replica_count * max(self._slice_count, 1)],
            (self.model.layout, schedule, self._state, measurements),
            token.cancel_flag,
            round_count * (step_count if self._slice_count else 2),
        )
        token.raise_if_cancelled()
        return measurements.class_counts


def _to_factors(tilts: Array) -> Array:
    return np.ascontiguousarray(np.exp(tilts))


def to_cluster_means(values: Array) -> Array:
    """Average the last axis, of 512 lanes, over each of the 64 mutually independent clusters."""
    by_element = values.reshape(*values.shape[:-1], 8, 64 // CLUSTER_SIZE, CLUSTER_SIZE)
    return by_element.mean(axis=-2).reshape(*values.shape[:-1], LANES // CLUSTER_SIZE)
