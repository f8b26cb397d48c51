"""The trace of two copies of a chain under the coupling that bounds its mixing time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from isampler.analysis.mixing.kernels.coalescence import trace_coupled_steps
from isampler.analysis.mixing.lower_bounds import find_distant_starts
from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.mcmc.kernels.single_site import ADDED, REMOVED
from isampler.mcmc.simulation import TRACE_BLOCK_STEP_COUNT, create_random_buffer
from isampler.mcmc.transition_rules import build_step_tables, encode_state
from isampler.runtime.context import ExecutionContext


class CoupledTraceBlock(NamedTuple):
    """Consecutive steps. `events` and `sizes` have a column for each copy; the first starts empty."""

    steps: Array  # numbered from 1
    vertices: Array
    events: Array  # indices into simulation.EVENTS
    sizes: Array  # after the step
    distances: Array  # the Hamming distance after the step


def trace_coupled_chains(
    model: Model,
    chain: str,
    context: ExecutionContext,
    max_steps: int,
    until_coalescence: bool = True,
) -> Iterator[CoupledTraceBlock]:
    """Yield at most `max_steps` steps of copies from the empty set and from `find_distant_starts(graph)[0]`.

    Both read the same vertex and uniform integer at each step, as the copies in the bounding chain do. With
    `until_coalescence`, the trace ends at the first distance of 0. A graph without vertices has no steps.
    """
    tables, start = build_step_tables(model, chain), find_distant_starts(model.graph)[0]
    codes = np.stack([encode_state(model.graph, state) for state in (np.zeros_like(start), start)])
    buffer = create_random_buffer(context.create_streams("coupled trace").create_generator(0))
    for offset in range(0, max_steps if len(start) else 0, TRACE_BLOCK_STEP_COUNT):
        context.check_deadline()
        states, rows = codes & 1, np.empty((min(TRACE_BLOCK_STEP_COUNT, max_steps - offset), 4), np.int64)
        trace_coupled_steps(tables, buffer, codes, rows)
        events, distances = rows[:, 1:3], np.count_nonzero(states[0] != states[1]) + np.cumsum(rows[:, 3])
        sizes = states.sum(axis=1) + np.cumsum(events == ADDED, 0) - np.cumsum(events == REMOVED, 0)
        is_last = until_coalescence and distances[-1] == 0
        end = int(distances.argmin()) + 1 if is_last else len(rows)
        context.report_progress("tracing the coupling", offset + end)
        columns = (column[:end] for column in (rows[:, 0], events, sizes, distances))
        yield CoupledTraceBlock(offset + 1 + np.arange(end), *columns)
        if is_last:
            return
