"""The update rates of the bit-parallel kernels, against a scalar chain."""

import time
from collections.abc import Callable
from functools import cache

import numba
import numpy as np

import isampler
from benchmarks.harness import Settings, print_header, print_row
from isampler.arrays import Array
from isampler.jit.backends import SERIAL_BACKEND, Backend
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import BoundingChain
from isampler.mcmc.clique_cover import build_sweep
from isampler.methods.ais.schedule import Schedule
from isampler.methods.ais.trajectories import Batch, PathSampler
from isampler.methods.ais.vertex_classes import TiledGraph, build_layout
from isampler.runtime.cancellation import CancellationToken

WORD_UPDATE_COUNT = 4 * 10**7  # in each timing
REPEAT_COUNT = 3


@numba.njit
def run_scalar_chain(indptr: Array, indices: Array, state: Array, step_count: int) -> None:
    """The textbook's chain. An inline generator and no branch on the state make it a fair baseline."""
    bits = np.uint64(88172645463325252)
    for _ in range(step_count):
        bits ^= bits << np.uint64(13)
        bits ^= bits >> np.uint64(7)
        bits ^= bits << np.uint64(17)
        vertex = (bits >> np.uint64(32)) * np.uint64(len(state)) >> np.uint64(32)
        is_blocked = state[vertex]
        for arc in range(indptr[vertex], indptr[vertex + np.uint64(1)]):
            is_blocked |= state[indices[arc]]
        state[vertex] = is_blocked ^ 1


def measure_best_seconds(function: Callable[[], object]) -> float:
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_scalar_rate(graph: isampler.Graph) -> float:
    """Return the steps per nanosecond."""
    state, step_count = np.zeros(graph.vertex_count, np.uint8), 2 * 10**7
    return (
        step_count
        / measure_best_seconds(lambda: run_scalar_chain(graph.indptr, graph.indices, state, step_count))
        / 1e9
    )


@cache
def predict_scalar_seconds(side: int, step_count: float) -> float:
    """Return the scalar chain's time for `step_count` steps on a square grid."""
    return step_count / measure_scalar_rate(isampler.generate("grid", side, side)) / 1e9


def measure_update_rates(
    model: isampler.Model, backend: Backend, word_update_count: int
) -> tuple[float, float]:
    """Return the updates per nanosecond of the bounding chain and of annealing."""
    streams, vertex_count = isampler.ExecutionContext(1).create_streams("benchmark"), model.graph.vertex_count
    layout, chain = build_layout(model), BoundingChain(*build_sweep(model), backend=backend)
    sampler = PathSampler(layout, (TiledGraph(layout),), Schedule.from_layout(layout), streams, None, backend)
    sweep_count, token = word_update_count // vertex_count, CancellationToken()
    bounding_seconds = measure_best_seconds(
        lambda: chain.run_forward(sweep_count, streams.create_generator(0), token)
    )
    annealing_seconds = measure_best_seconds(lambda: sampler(Batch(0, sweep_count), token))
    update_count = LANES * sweep_count * vertex_count / 1e9
    return update_count / bounding_seconds, update_count / annealing_seconds


def measure_kernels(_: Settings) -> None:
    print_header("graph", "scalar chain", "bounding chain", "annealing")
    for name in ("grid 100 100", "torus 60 60 60", "regular 1000 5", "regular 200000 5"):
        graph = isampler.generate(*name.split(), seed=1)
        rates = measure_update_rates(isampler.Model.from_weights(graph), SERIAL_BACKEND, WORD_UPDATE_COUNT)
        print_row(name, measure_scalar_rate(graph), *rates)
