"""Independent runs of a chain for a fixed number of steps, and the batching that all simulations share."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError, format_parameter
from isampler.graphs.model import Model
from isampler.mcmc.kernels import single_site
from isampler.mcmc.kernels.single_site import ADDED, BUFFER_WORD_COUNT, REMOVED, RandomBuffer, StepTables
from isampler.mcmc.transition_rules import build_step_tables, encode_state
from isampler.runtime.context import CancellationToken, ExecutionContext, RandomStreams

EVENTS = ("held", "added", "removed", "blocked", "swapped")  # indexed by the kernels' event codes
BATCH_STEP_COUNT = 1 << 21  # the total for a batch of several runs
TRACE_BLOCK_STEP_COUNT = 1 << 14
MAX_BRANCHLESS_DEGREE = 8

# (buffer, run_count, cancel_flag) -> one row for each run. It must be picklable.
Simulation = Callable[[RandomBuffer, int, Array], Array]


class TraceBlock(NamedTuple):
    """Consecutive steps of one chain, and its 0/1 `state` after the last of them."""

    steps: Array  # numbered from 1
    vertices: Array
    events: Array  # indices into EVENTS
    sizes: Array
    state: Array


def create_random_buffer(generator: Array) -> RandomBuffer:
    return RandomBuffer(generator, np.empty(BUFFER_WORD_COUNT, np.int64), np.full(1, BUFFER_WORD_COUNT))


def run_batches(
    job: tuple[Simulation, RandomStreams], run_count: int, size: int, stage: str, context: ExecutionContext
) -> Iterator[Array]:
    """Yield the rows of `run_count` runs in order, in batches of `size` (at least 1), as progress `stage`."""
    size, row_count = max(size, 1), 0
    batches = enumerate(min(size, run_count - start) for start in range(0, run_count, size))

    def report_rows(_: object = None) -> None:
        context.report_progress(stage, row_count, run_count)

    results = context.map_batches(partial(_run_batch, *job), batches, is_picklable=True, on_wait=report_rows)
    with closing(results):
        for rows in results:
            row_count += len(rows)
            report_rows()
            yield rows


def _run_batch(
    simulate: Simulation, streams: RandomStreams, batch: tuple[int, int], token: CancellationToken
) -> Array:
    batch_index, run_count = batch
    rows = simulate(create_random_buffer(streams.create_generator(batch_index)), run_count, token.cancel_flag)
    token.raise_if_cancelled()
    return rows


def run_chains(
    model: Model, chain: str, steps: int, samples: int, context: ExecutionContext, start: Array | None = None
) -> Iterator[Array]:
    """Return batches of `samples` 0/1 rows: the states of independent chains `steps` steps after `start`."""
    tables, codes, step_count = _prepare_run(model, chain, steps, start)
    graph, max_degree, neighbors = model.graph, model.graph.degrees.max(initial=0), None
    if chain != "swap" and max_degree <= MAX_BRANCHLESS_DEGREE:
        neighbors = np.full((len(codes), 4 if max_degree <= 4 else 8), len(codes), np.int32)
        neighbors[np.arange(neighbors.shape[1]) < graph.degrees[:, None]] = graph.indices
    job = partial(_simulate_chains, (tables, neighbors, codes, step_count)), context.create_streams("chains")
    return run_batches(job, samples, BATCH_STEP_COUNT // (step_count + len(codes) + 8), "sampling", context)


def _simulate_chains(
    setup: tuple[StepTables, Array | None, Array, int], buffer: RandomBuffer, run_count: int, cancel: Array
) -> Array:
    tables, neighbors, codes, step_count = setup
    if neighbors is None:
        rows = np.tile(codes, (run_count, 1))
        single_site.run_steps(tables, buffer, rows, step_count, cancel)
    else:
        rows = np.tile(np.append(codes == 1, False).view(np.uint8), (run_count, 1))
        single_site.run_branchless_steps(tables, buffer, neighbors, rows, step_count, cancel)
    return (rows[:, : len(codes)] == 1).view(np.uint8)


def trace_chain(
    model: Model, chain: str, steps: int, context: ExecutionContext, start: Array | None = None
) -> Iterator[TraceBlock]:
    """Yield the steps of the chain that `run_chains` would return first, in at least one block."""
    tables, codes, step_count = _prepare_run(model, chain, steps, start)
    buffer = create_random_buffer(context.create_streams("chains").create_generator(0))
    for offset in range(0, max(step_count, 1), TRACE_BLOCK_STEP_COUNT):
        context.check_deadline()
        length, set_size = min(TRACE_BLOCK_STEP_COUNT, step_count - offset), np.count_nonzero(codes == 1)
        vertices, events = np.empty(length, np.int32), np.empty(length, np.int8)
        single_site.trace_steps(tables, buffer, codes, vertices, events)
        sizes = set_size + np.cumsum(events == ADDED) - np.cumsum(events == REMOVED)
        context.report_progress("tracing the chain", offset + length, step_count)
        yield TraceBlock(offset + 1 + np.arange(length), vertices, events, sizes, (codes == 1).view(np.uint8))


def _prepare_run(model: Model, chain: str, steps: int, start: Array | None) -> tuple[StepTables, Array, int]:
    """Return the tables, the vertex codes of `start`, and the step count, which is 0 without vertices."""
    if not 0 <= steps < 2**63:
        raise InputError(f"{format_parameter('steps', steps)} is outside [0, 2**63 - 1]")
    state = np.zeros(model.graph.vertex_count, np.uint8) if start is None else start
    return build_step_tables(model, chain), encode_state(model.graph, state), steps if len(state) else 0
