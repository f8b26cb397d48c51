"""Forward and backward paths, 512 at a time, and their importance weights W. docs/guarantees.md defines W.

A path occupies each free vertex with some probability s, and is weighted against the reverse path, whose
probability is r. A sweep in which F vertices are free and N end in the set adds

    N (logit r' - logit s) + F ln((1 - r) / (1 - s))

to ln W for a forward path, or to ln(1/W) for a backward path, where r' is the next sweep's r. The end of the
path at which the set is not empty adds the weight of that set.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.jit.backends import SERIAL_BACKEND, Backend, allocate_aligned_zeros
from isampler.jit.bit_parallel import allocate_zeroed_words, encode_probabilities, sum_over_members
from isampler.jit.ops import LANES
from isampler.jit.rng import seed_generators
from isampler.mcmc.bounding import BoundingChain
from isampler.mcmc.clique_cover import CLIQUE_WEIGHT_ERROR
from isampler.methods.ais import kernels
from isampler.methods.ais.schedule import STAGE_COUNT, Schedule
from isampler.methods.ais.vertex_classes import SweepLayout, TiledGraph
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import RandomStreams

MAX_TABLE_SIZE = 1 << 16  # entries, for the sweeps of one launch
MAX_LAUNCH_SWEEP_COUNT = 512


class Batch(NamedTuple):
    number: int
    sweep_count: int
    is_backward: bool = False
    start_sweep_count: int = 0  # of the bounding chain, before a backward path


@dataclass
class PathWeights:
    """A batch's ln W (forward) or ln(1/W) (backward) by lane, with an absolute error of at most `error`."""

    logs: Array = field(default_factory=lambda: np.zeros(LANES))
    error: float = 0.0
    updates: int = 0
    stage_variances: list[float] = field(default_factory=list)  # recorded by a pilot
    free_counts: list[Array] = field(default_factory=list)  # recorded by a pilot, by sweep and class

    def get_observations(self) -> Array:
        """Return the log of each group's mean weight, rounded down. Groups are independent; lanes are not."""
        by_group = self.logs.reshape(8, kernels.GROUP_SIZE, -1)
        return np.logaddexp.reduce(by_group, axis=1).ravel() - math.log(kernels.GROUP_SIZE) - self.error

    def estimate_variance(self) -> float:
        """Return the variance of ln W that log-normal weights with this second moment would have."""
        ratios = np.exp(self.logs - self.logs.max()) if np.isfinite(self.logs.max()) else np.ones(1)
        variance = math.log(np.mean(ratios**2) / np.mean(ratios) ** 2)
        return variance if variance < 2 else max(variance, float(self.logs[np.isfinite(self.logs)].var()))

    def add_member_terms(self, words: Array, amounts: Array) -> None:
        """Add to each lane the `amounts` of its members, summed in fixed point."""
        unit, totals = 2.0 ** (math.frexp(1 + np.abs(amounts).sum())[1] - 61), np.zeros(LANES, np.int64)
        sum_over_members(words, np.rint(amounts / unit).astype(np.int64), totals)
        self.logs += totals * unit
        self.error += (len(amounts) + 2**12) * unit + 2.0**-50 * np.abs(self.logs).max()


@dataclass(frozen=True, eq=False)
class PathSampler:
    """The batch job. `graphs` holds the forward order and, with a `chain`, the backward order."""

    layout: SweepLayout
    graphs: tuple[TiledGraph, ...]
    schedule: Schedule
    streams: RandomStreams
    chain: BoundingChain | None = None
    backend: Backend = SERIAL_BACKEND
    is_pilot: bool = False

    def __call__(self, batch: Batch, token: CancellationToken) -> PathWeights:
        generator, weights = self.streams.create_generator(batch.number), PathWeights()
        tiled, direction = self.graphs[batch.is_backward], -1 if batch.is_backward else 1
        words, end_terms = allocate_zeroed_words(tiled.row_count + 1), np.zeros(tiled.row_count)
        words[-1], end_terms[tiled.rows] = (
            ~np.uint64(0),
            self.compute_end_terms(batch.sweep_count)[::direction],
        )
        if not batch.is_backward:
            weights.add_member_terms(self._run_sweeps(batch, words, generator, weights, token), end_terms)
            return weights
        assert self.chain
        states, is_coalesced = self.chain.run_forward(batch.start_sweep_count, generator, token)
        words[tiled.rows] = states[self.layout.order[::-1]]
        del states
        weights.updates += batch.start_sweep_count * self.chain.updates_per_sweep
        weights.error += CLIQUE_WEIGHT_ERROR * len(tiled.rows)
        weights.add_member_terms(words, -end_terms)
        self._run_sweeps(batch, words, generator, weights, token)
        weights.logs[~is_coalesced] = -np.inf
        return weights

    def compute_end_terms(self, sweep_count: int) -> Array:
        """Return, by position, what a member of the final set adds to ln W: ln λ less the last log odds."""
        last_log_odds = self.schedule.compute_log_odds(sweep_count, sweep_count, sweep_count)[0][0]
        return self.layout.model.log_weights[self.layout.order] - last_log_odds[self.layout.vertex_classes]

    def _run_sweeps(
        self, batch: Batch, words: Array, generator: Array, weights: PathWeights, token: CancellationToken
    ) -> Array:
        """Run the batch's sweeps from `words`, add to `weights`, and return the final words."""
        backend, tiled, sizes = self.backend, self.graphs[batch.is_backward], self.layout.class_sizes
        launch_size = max(1, min(MAX_TABLE_SIZE // len(sizes), MAX_LAUNCH_SWEEP_COUNT))
        launch_size = batch.sweep_count // STAGE_COUNT if self.is_pilot else launch_size
        state, graph = self._create_state(tiled, words, generator, launch_size), tiled.graph
        tile_count = len(state.log_weights)
        phase_sizes = tiled.phase_sizes.tolist()
        for done in range(0, batch.sweep_count, launch_size):
            sweep_count = min(launch_size, batch.sweep_count - done)
            tables, magnitudes = self.compute_tables(batch, done, sweep_count)
            state.log_weights.fill(0)
            arguments = graph, tables, state
            backend.launch(kernels.run_annealing_task, phase_sizes, arguments, token.cancel_flag, sweep_count)
            token.raise_if_cancelled()
            token.completed_work += sweep_count
            increments = state.log_weights.sum(axis=0)
            weights.logs += increments
            # The rounding of the probabilities and the tables, and then of the sums over sweeps and tiles.
            max_sum = ((np.abs(tables.per_member) + np.abs(tables.per_free)) @ sizes).sum()
            weights.error += 2.0**-49 * (magnitudes @ sizes).sum()
            weights.error += 2.0**-52 * (
                (sweep_count + tile_count + 4) * max_sum + np.abs(weights.logs).max()
            )
            if self.is_pilot:
                weights.stage_variances.append(float(increments.var()))
                by_tile = state.free_counts.sum(axis=2)
                weights.free_counts += [np.bincount(tiled.tile_classes, counts) for counts in by_tile]
        weights.updates += LANES * len(tiled.rows) * batch.sweep_count
        return state.words

    def _create_state(
        self, tiled: TiledGraph, words: Array, generator: Array, launch_size: int
    ) -> kernels.AnnealingState:
        block_count, tile_count = len(tiled.graph.block_classes), len(tiled.tile_classes)
        generators = allocate_zeroed_words(block_count, 4)
        seed_generators(generator, generators)
        return kernels.AnnealingState(
            words=words,
            generators=generators,
            tile_planes=allocate_aligned_zeros((tile_count, 2, kernels.TILE_PLANE_COUNT, 8)),
            tile_counts=allocate_aligned_zeros((tile_count, 2, LANES), np.uint16),
            log_weights=allocate_aligned_zeros((tile_count, LANES), np.float64),
            free_counts=allocate_aligned_zeros((launch_size * self.is_pilot, tile_count, 8), np.int64),
        )

    def compute_tables(self, batch: Batch, done: int, count: int) -> tuple[kernels.SweepTables, Array]:
        """Return the tables of the `count` sweeps after the first `done`, and the log odds' magnitudes."""
        total, last = batch.sweep_count, min(done + count + 1, batch.sweep_count)
        if batch.is_backward:
            reverse, simulated = (
                odds[::-1] for odds in self.schedule.compute_log_odds(total, total + 1 - last, total - done)
            )
        else:
            simulated, reverse = self.schedule.compute_log_odds(total, done + 1, last)
        per_member = np.zeros((count, simulated.shape[1]))  # 0 in the last sweep, which has the end terms
        per_member[: len(reverse) - 1] = reverse[1:] - simulated[:-1]
        simulated, reverse = simulated[:count], reverse[:count]
        per_free = np.logaddexp(0, simulated) - np.logaddexp(0, reverse)
        tables = map(np.ascontiguousarray, (encode_probabilities(simulated), per_member, per_free))
        return kernels.SweepTables(*tables), 2 + np.maximum(simulated, reverse).clip(0)
