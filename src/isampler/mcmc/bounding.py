"""The bounding chain (Huber), coupling from the past (Propp and Wilson), and the pilot that tests them.

Consider one copy of the Markov chain for each initial state, all reading the same random bits. The bounding
chain tracks the set L of vertices that are in every copy, and the set U of those that may be in one. A vertex
of U - L is *uncoalesced*. Once there is none, the copies have coalesced: the start no longer matters.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.jit.backends import SERIAL_BACKEND, Backend, allocate_aligned_zeros
from isampler.jit.bit_parallel import allocate_zeroed_words
from isampler.jit.ops import LANES
from isampler.jit.rng import seed_generators
from isampler.mcmc.clique_cover import build_sweep
from isampler.mcmc.kernels import bounding_chain as kernels
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken

BYTES_PER_VERTEX = 224  # of one word of chains: the bounds, the result, the generators and the sweep
TASK_BLOCK_COUNT = 16
# A pilot has stalled if doubling its length leaves this fraction of the uncoalesced vertices. Small graphs
# coalesce by a fluctuation and not steadily, so each pilot first runs for a minimum of predicted seconds.
STALLED_FRACTION = 0.9
MIN_SWEEP_COUNT, MAX_SWEEP_COUNT = 64, 1 << 14
MIN_SINGLES_PILOT_SECONDS, MIN_CLIQUES_PILOT_SECONDS = 0.01, 0.1
PILOT_STEP_SECONDS = 0.002  # a longer doubling is split, so that the pilot stops soon after coalescence
# If only a small fraction of the uncoalesced vertices is so in many lanes, cliques are tried there first.
HOTSPOT_LANE_COUNT, MAX_HOTSPOT_FRACTION = LANES // 4, 0.2


@dataclass(frozen=True, eq=False)
class BoundingChain:
    """A sweep with the first block of each of its phases, and the sweeps in which a pilot coalesced."""

    updates: kernels.SweepUpdates
    phase_starts: Array
    sweep_count: int = 0
    backend: Backend = SERIAL_BACKEND

    @property
    def vertex_count(self) -> int:
        return len(self.updates.indptr) - 1

    @property
    def updates_per_sweep(self) -> int:
        """The vertex updates in one sweep, summed over the lanes."""
        return LANES * (len(self.updates.singles) + len(self.updates.members))

    @cached_property
    def sweep_seconds(self) -> float:
        """The predicted time of one sweep on one thread."""
        updates, degrees = self.updates, np.diff(self.updates.indptr)
        arc_count = degrees[updates.singles].sum() + degrees[updates.members].sum()
        biased = cost_model.BIASED_DRAW_SECONDS
        seconds = cost_model.BOUNDING_SWEEP_SECONDS + cost_model.BOUNDING_ARC_SECONDS * arc_count
        seconds += np.where(updates.probabilities == 0.5, cost_model.FAIR_DRAW_SECONDS, biased).sum()
        comparisons = np.where(updates.thresholds << 8, biased, cost_model.SHORT_THRESHOLD_SECONDS).sum()
        return float(seconds + comparisons * updates.max_draw_count)

    def run_forward(
        self, sweep_count: int, generator: Array, token: CancellationToken
    ) -> tuple[Array, Array]:
        """Return the lanes' states after `sweep_count` sweeps, and the mask of the coalesced lanes."""
        simulation = ChainSimulation(self, 1)
        simulation.run_sweeps(max(sweep_count, 1), token, self.spawn_generators(generator, 1))
        is_coalesced = np.unpackbits(simulation.get_differences()[0].view(np.uint8), bitorder="little") == 0
        return simulation.state.bounds[0, 0::2], is_coalesced

    def draw_exact_samples(
        self, generator: Array, word_count: int, token: CancellationToken
    ) -> tuple[Array, int]:
        """Return exact independent samples, of shape (word_count, n, 8), and the vertex updates made.

        Epoch 0 ends at time 0, and each further epoch precedes the last. No lane is ever abandoned.
        """
        samples, pending = allocate_zeroed_words(word_count, self.vertex_count), np.arange(word_count)
        epochs: list[tuple[int, Array]] = []  # the length, and the generators of the pending words
        first_length, word_sweep_count = self.sweep_count + self.sweep_count // 5 + 1, 0
        while len(pending):
            length = (first_length << len(epochs) >> 2) + 1 if epochs else first_length
            epochs.append((length, self.spawn_generators(generator, len(pending))))
            simulation = ChainSimulation(self, len(pending))
            for length, generators in reversed(epochs):
                simulation.run_sweeps(length, token, generators)
                word_sweep_count += length * len(pending)
            samples[pending] = simulation.state.bounds[:, 0::2]
            is_pending = simulation.get_differences().any(axis=1)
            pending, epochs = pending[is_pending], [(length, states[is_pending]) for length, states in epochs]
        return samples, word_sweep_count * self.updates_per_sweep

    def spawn_generators(self, generator: Array, word_count: int) -> Array:
        generators = allocate_zeroed_words(word_count, self.phase_starts[-1], 4)
        seed_generators(generator, generators.reshape(-1, 4, 8))
        return generators


class ChainSimulation:
    """`word_count` words of bounding chains on the chain's back end. They start by enclosing every state."""

    def __init__(self, chain: BoundingChain, word_count: int) -> None:
        self.backend, starts = chain.backend, chain.phase_starts
        phases = [np.arange(first, end, TASK_BLOCK_COUNT) for first, end in pairwise(starts)]
        self.phase_sizes, self.range_count = (
            [word_count * len(phase) for phase in phases],
            sum(map(len, phases)),
        )
        self.inputs = chain.updates, np.concatenate([*phases, starts[-1:]])
        scratch_size = kernels.SCRATCH_ROW_COUNT * (1 + np.diff(chain.updates.clique_starts).max(initial=0))
        shapes = [(2 * chain.vertex_count, 8), (scratch_size, 8), (starts[-1], 4, 8), (self.range_count, 8)]
        self.state = kernels.ChainState(
            *(allocate_aligned_zeros((word_count, *shape)) for shape in shapes),
            allocate_aligned_zeros((word_count, self.range_count), np.int64),
        )  # type: ignore[call-arg]
        reset_size = 64 * TASK_BLOCK_COUNT
        reset_count, no_cancellation = (
            -(-word_count * chain.vertex_count // reset_size),
            np.zeros(1, np.int64),
        )
        self.backend.launch(
            kernels.reset_bounds_task, [reset_count], (self.state.bounds, reset_size), no_cancellation
        )

    def run_sweeps(self, sweep_count: int, token: CancellationToken, generators: Array | None = None) -> None:
        """Advance every word, after replacing the generators' states if `generators` is given."""
        if generators is not None:
            self.state.generators[...] = generators
        sweeps_per_task = sweep_count if self.range_count == 1 else 1
        arguments = (*self.inputs, self.state, sweeps_per_task, token.cancel_flag)
        repeat_count = sweep_count // sweeps_per_task
        self.backend.launch(
            kernels.run_bounding_task, self.phase_sizes, arguments, token.cancel_flag, repeat_count
        )
        token.raise_if_cancelled()

    def run_until_coalescence(self, sweep_count: int, token: CancellationToken) -> int | None:
        """Run `sweep_count` sweeps. Return how many of them all lanes needed to coalesce, or None."""
        self.state.uncoalesced_sweeps.fill(0)
        self.run_sweeps(sweep_count, token)
        last_uncoalesced = int(self.state.uncoalesced_sweeps.max())
        return last_uncoalesced + 1 if last_uncoalesced < sweep_count else None

    def get_differences(self) -> Array:
        """Return, for each word, the lanes that have not coalesced."""
        return np.bitwise_or.reduce(self.state.differences, axis=1)


@dataclass(frozen=True, eq=False)
class PilotResult:
    """The chain that coalesced, or None. `uncoalesced_counts` gives each vertex's uncoalesced lanes."""

    chain: BoundingChain | None
    uncoalesced_counts: Array
    updates: int
    is_over_budget: bool = False


def find_coalescing_chain(
    model: Model,
    generator: Array,
    token: CancellationToken,
    effort: float = 1.0,
    max_seconds: float = math.inf,
    backend: Backend = SERIAL_BACKEND,
) -> PilotResult:
    """Try single-vertex updates, and then clique updates on the vertices that remain uncoalesced.

    Each pilot may take the predicted `max_seconds`. `effort` scales the minimum length of the clique pilots.
    """

    def run_pilot(region: Array | None, min_seconds: float) -> PilotResult:
        chain = BoundingChain(*build_sweep(model, region), backend=backend)
        return _run_pilot(chain, min_seconds, max_seconds, generator, token)

    pilot = run_pilot(None, MIN_SINGLES_PILOT_SECONDS)
    uncoalesced, hotspots = pilot.uncoalesced_counts > 0, pilot.uncoalesced_counts > HOTSPOT_LANE_COUNT
    has_hotspots = 0 < hotspots.sum() < MAX_HOTSPOT_FRACTION * uncoalesced.sum()
    for region in (hotspots, uncoalesced) if has_hotspots else (uncoalesced,):
        if not (pilot.chain or pilot.is_over_budget):
            latest = run_pilot(region, MIN_CLIQUES_PILOT_SECONDS * effort)
            pilot = replace(latest, updates=pilot.updates + latest.updates)
    return pilot


def _run_pilot(
    chain: BoundingChain, min_seconds: float, max_seconds: float, generator: Array, token: CancellationToken
) -> PilotResult:
    simulation, counts = ChainSimulation(chain, 1), np.zeros(chain.vertex_count, np.int16)
    simulation.state.generators[...] = chain.spawn_generators(generator, 1)
    min_sweep_count = max(MIN_SWEEP_COUNT, min_seconds / chain.sweep_seconds)
    sweep_count, previous_total = 0, LANES * chain.vertex_count
    while True:
        doubling = max(sweep_count, MIN_SWEEP_COUNT // 2)
        step_count = 8 if doubling * chain.sweep_seconds > PILOT_STEP_SECONDS else 1
        for _ in range(step_count):
            if needed := simulation.run_until_coalescence(doubling // step_count, token):
                chain = replace(chain, sweep_count=sweep_count + needed)
                return PilotResult(chain, np.zeros_like(counts), chain.sweep_count * chain.updates_per_sweep)
            sweep_count += doubling // step_count
        total = kernels.count_uncoalesced(simulation.state.bounds, counts)
        is_stalled = total > STALLED_FRACTION * previous_total or sweep_count > MAX_SWEEP_COUNT
        if sweep_count >= min_sweep_count and is_stalled:
            return PilotResult(None, counts, sweep_count * chain.updates_per_sweep)
        if sweep_count * chain.sweep_seconds > max(max_seconds, min_seconds):
            return PilotResult(None, counts, sweep_count * chain.updates_per_sweep, is_over_budget=True)
        previous_total = total
