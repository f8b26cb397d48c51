"""The search for the relaxation with the cheapest proof. It affects the cost only, never a guarantee."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import BoundingChain, ChainSimulation
from isampler.mcmc.clique_cover import build_sweep
from isampler.methods.relaxation import cost_functions
from isampler.methods.relaxation.kernels import moves as kernels
from isampler.methods.relaxation.relaxed_model import RelaxedModel, build_relaxed_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

LOG_WEIGHT_RANGE = (-60.0, 20.0)  # keeps the messages finite
FIRST_SWEEP_COUNT, MARGINAL_SWEEP_COUNT, BOUNDING_SWEEP_COUNT = 30, 4, 12  # of belief propagation
# A round raises the gap by the largest of a constant, a fraction of the gap, and a fraction of the vertices
# that are predicted to stay uncoalesced.
MIN_STEP, STEP_FRACTION_OF_GAP, STEP_FRACTION_OF_UNCOALESCED = 0.15, 0.04, 0.001
TYPICAL_ROUND_COUNT, MAX_ROUND_COUNT = 25, 400  # the steps grow if the budget leaves fewer than the first
CLIQUE_PRICE_FACTOR = 0.6  # a clique is chosen at this fraction of the last move's ratio of benefit to cost
MIN_PRICE = 0.2  # a round that exhausts its moves ends on a ratio near 0
# From this gap on, while the budget leaves this many rounds, smaller steps are worth their time.
FINE_STEP_GAP, FINE_ROUND_COUNT, FINE_STEP_FACTOR = 6.0, 120, 0.5
PLANNED_BUDGET_FRACTION = 0.85  # the rest is for the last rounds
MAX_COST_INCREASE = 1.5  # relative to the best candidate, at which the search ends
MIN_PILOT_SWEEP_COUNT, MAX_PILOT_SWEEP_COUNT = 16, 4096
STALLED_FRACTION = 0.97  # of the uncoalesced vertices, if it remains after a pilot's length doubles


@dataclass(frozen=True, eq=False)
class Candidate:
    """A relaxation on which most lanes of `chain` coalesce in `block_length` sweeps. `gap` is estimated."""

    relaxed: RelaxedModel
    chain: BoundingChain
    block_length: int
    mean_length: float  # of the sweeps until a lane coalesces
    gap: float

    @property
    def test_length(self) -> float:
        """The predicted time of lifting and testing a state, in sweeps."""
        proposal = self.relaxed.proposal
        seconds = cost_functions.predict_test_seconds(
            len(proposal.probabilities) - proposal.core_size, len(proposal.deleted_indices)
        )
        return 0.5 + seconds / cost_functions.predict_sweep_seconds(self.relaxed.core)

    @property
    def log_seconds(self) -> float:
        """The logarithm of the predicted time of a typical proof."""
        log_sweep_count = np.logaddexp(
            self.gap
            + math.log(
                cost_functions.PROOF_LENGTH_FACTOR * (self.mean_length + 10 * self.test_length) / LANES
            ),
            math.log(cost_functions.PROOF_BLOCK_COUNT * self.block_length),
        )
        return float(log_sweep_count) + math.log(cost_functions.predict_sweep_seconds(self.relaxed.core))


class RelaxationSearch:
    """A resumable greedy search. `best` is the cheapest candidate so far, and `gap` the current one."""

    def __init__(self, model: Model, context: ExecutionContext) -> None:
        # In order of degree, a hub's likeliest blockers come first, and loop lengths are predictable.
        self.vertex_indices = np.argsort(model.graph.degrees, kind="stable")
        model = model.induced_model(self.vertex_indices)
        graph, vertex_count, arc_count = model.graph, model.graph.vertex_count, len(model.graph.indices)
        self.model, self.streams = model, context.create_streams("relaxation search")
        self.state = kernels.SearchState(
            graph.indptr,
            graph.indices,
            reverse_arcs=np.argsort(graph.indices, kind="stable"),
            is_core_arc=np.ones(arc_count, np.int8),
            is_clique_arc=np.zeros(arc_count, np.int8),
            ranks=np.full(vertex_count, kernels.CORE_RANK),
            weights=np.empty(vertex_count),
            messages=np.ones((kernels.ROW_COUNT, arc_count)),
            odds=np.zeros((kernels.ROW_COUNT, vertex_count)),
        )
        self.moves = kernels.Moves(
            is_elimination=np.zeros(vertex_count, np.int8),
            benefits=np.zeros(vertex_count),
            costs=np.zeros(vertex_count),
            is_selected=np.zeros(arc_count, np.int8),
            arcs=np.zeros((3, kernels.CANDIDATE_COUNT + 1), np.int64),
            scores=np.zeros(kernels.CANDIDATE_COUNT + 1),
        )
        self.best: Candidate | None = None
        self.round_count, self.is_finished = 0, False
        self.gap = self.price = self.predicted_seconds = self.original_log_count = 0.0

    def run_rounds(self, max_gap: float, max_seconds: float, context: ExecutionContext) -> Candidate | None:
        """Continue until the gap exceeds `max_gap` or the whole search `max_seconds`, and return `best`."""
        while not self.is_finished and self.gap <= max_gap and self.predicted_seconds < max_seconds:
            context.report_progress("relaxing edges", self.round_count, detail=f"gap {self.gap:.1f}")
            context.run_job(partial(self._run_round, max_seconds))
        return self.best

    def discard_best(self) -> None:
        """Forget `best`, so that `run_rounds` finds a relaxation with a larger gap."""
        self.best, self.is_finished = None, self.round_count >= MAX_ROUND_COUNT

    def _run_round(self, max_seconds: float, token: CancellationToken) -> None:
        state, order = self.state, np.argsort(self.state.ranks, kind="stable")
        eliminated, core = np.split(order, [np.count_nonzero(state.ranks < kernels.CORE_RANK)])
        log_weights = self.model.log_weights.copy()
        kernels.eliminate_vertices(state.indptr, state.indices, state.is_clique_arc, eliminated, log_weights)
        state.weights[:] = np.exp(log_weights.clip(*LOG_WEIGHT_RANGE))
        sweep_count = MARGINAL_SWEEP_COUNT if self.round_count else FIRST_SWEEP_COUNT
        kernels.propagate_messages(state, core, sweep_count, BOUNDING_SWEEP_COUNT)
        log_count = kernels.compute_bethe_log_count(state)
        if not self.round_count:
            self.original_log_count = log_count
        self.gap, self.round_count = max(log_count - self.original_log_count, 0.0), self.round_count + 1
        self.predicted_seconds += cost_functions.predict_round_seconds(self.model)
        relaxed = build_relaxed_model(self.model, eliminated, state.is_core_arc, state.is_clique_arc)
        self._evaluate_relaxation(relaxed, max_seconds, token)
        lower, upper = 1 / (1 + state.odds[kernels.LOWER :, core])
        step = max(
            MIN_STEP, STEP_FRACTION_OF_GAP * self.gap, STEP_FRACTION_OF_UNCOALESCED * (lower - upper).sum()
        )
        round_seconds, remaining_seconds = (
            self.predicted_seconds / self.round_count,
            PLANNED_BUDGET_FRACTION * max_seconds - self.predicted_seconds,
        )
        is_fine = self.gap > FINE_STEP_GAP and FINE_ROUND_COUNT * round_seconds < remaining_seconds
        min_factor = FINE_STEP_FACTOR if is_fine else 1
        step *= max(TYPICAL_ROUND_COUNT * round_seconds / max(remaining_seconds, round_seconds), min_factor)
        if not self._apply_moves(core, float(step)) or self.round_count >= MAX_ROUND_COUNT:
            self.is_finished, self.round_count = True, MAX_ROUND_COUNT

    def _apply_moves(self, core: Array, step: float) -> bool:
        """Apply the moves with the best ratios of benefit to cost. Return False if there is none."""
        state, moves, vertex_count = self.state, self.moves, self.model.graph.vertex_count
        kernels.score_moves(state, moves, core, CLIQUE_PRICE_FACTOR * self.price)
        vertices = core[moves.benefits[core] > 0]
        order = np.argsort(-moves.benefits[vertices] / moves.costs[vertices], kind="stable")
        if not len(vertices := vertices[order[: len(core) - 1]]):  # the core never becomes empty
            return False
        first_rank = self.round_count * vertex_count
        last_vertex = kernels.apply_moves(state, moves, vertices, np.zeros(vertex_count), first_rank, step)
        ratio = float(moves.benefits[last_vertex] / moves.costs[last_vertex])
        self.price = max(min(ratio, 2 * self.price or math.inf), MIN_PRICE)
        return True

    def _evaluate_relaxation(
        self, relaxed: RelaxedModel, max_seconds: float, token: CancellationToken
    ) -> None:
        """Run a pilot of the bounding chain, update `best`, and decide whether the search is finished."""
        chain = BoundingChain(*build_sweep(relaxed.core))
        max_sweep_count = min(
            max(max_seconds / 10 / chain.sweep_seconds, 4 * MIN_PILOT_SWEEP_COUNT), MAX_PILOT_SWEEP_COUNT
        )
        generator = self.streams.create_generator(self.round_count)
        sweep_count, mean_length = measure_block_length(chain, max_sweep_count, generator, token)
        self.predicted_seconds += sweep_count * chain.sweep_seconds
        if not mean_length:
            return
        chain = replace(chain, sweep_count=math.ceil(cost_functions.ALL_LANES_LENGTH_FACTOR * sweep_count))
        relaxed = replace(relaxed, vertex_indices=self.vertex_indices[relaxed.vertex_indices])
        candidate = Candidate(relaxed, chain, sweep_count, mean_length, self.gap)
        if not self.best or candidate.log_seconds < self.best.log_seconds:
            self.best = candidate
        is_past_optimum = candidate.log_seconds > self.best.log_seconds + math.log(MAX_COST_INCREASE)
        self.is_finished = is_past_optimum or self.best.log_seconds < math.log(self.predicted_seconds / 4)


def measure_block_length(
    chain: BoundingChain, max_sweep_count: float, generator: Array, token: CancellationToken
) -> tuple[int, float | None]:
    """Run `chain` until all but PILOT_FAILURE_RATE of its lanes coalesce, or it stalls.

    Return the number of sweeps, and the mean for a lane if they coalesced.
    """
    simulation, generators = ChainSimulation(chain, 1), chain.spawn_generators(generator, 1)
    sweep_count, next_check, previous_total = 0, MIN_PILOT_SWEEP_COUNT, math.inf
    mean_length, fraction = 0.0, 1.0
    while sweep_count < max_sweep_count:
        step_count = 2 + sweep_count // 12
        simulation.run_sweeps(step_count, token, None if sweep_count else generators)
        sweep_count += step_count
        mean_length += step_count * fraction
        fraction = float(np.bitwise_count(simulation.get_differences()).sum()) / LANES
        if fraction <= cost_functions.PILOT_FAILURE_RATE:
            return sweep_count, mean_length
        if sweep_count >= next_check:
            bounds = simulation.state.bounds[0]
            total = np.bitwise_count(bounds[0::2] ^ bounds[1::2]).sum()
            # At its current rate, the pilot would need more than twice `max_sweep_count`.
            min_decay = cost_functions.PILOT_FAILURE_RATE ** (sweep_count / (4 * max_sweep_count))
            if total > min(STALLED_FRACTION, min_decay) * previous_total:
                break
            next_check, previous_total = 2 * sweep_count, total
    return sweep_count, None
