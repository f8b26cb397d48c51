"""Bounding ln Z: the deterministic bounds of a pass, and then confidence sequences on importance weights.

The proposal and the bets are fixed before the first batch, and each bound uses δ/2 once. docs/guarantees.md
has the proof.
"""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import BoundingChain
from isampler.mcmc.clique_cover import CLIQUE_WEIGHT_ERROR
from isampler.methods.bounds import Bounds, compute_trivial_bounds
from isampler.methods.truncated.cost_functions import CountCostModel, SamplingPlan
from isampler.methods.truncated.pilot_runs import PilotResult, PilotRunner
from isampler.methods.truncated.proposal import BATCH_BYTES_PER_VERTEX, Proposal
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.stats.confidence_sequences import TwoSidedConfidenceSequence

MAX_BATCH_FACTOR = 16  # the count gives up at this multiple of the predicted batch count
BOUND_UPDATES_PER_ROUND = 12
MAX_ESTIMATE_EXCESS = 0.7  # a log-mean weight that exceeds the lower bound by more is not reported
MAX_CONCURRENT_BYTES = 1 << 30  # beyond it, batches whose strips can occupy the threads run one at a time
CHEAP_BATCH_SECONDS = 0.5
MAX_SAMPLING_SECONDS = 1e7
HIGH_VARIANCE_REASON = "the importance weights of truncated elimination have too high a variance"
SMALL_EPS_REASON = "`eps` is too small for a proof by truncated elimination"
MEMORY_REASON = "the tables of truncated elimination exceed `max_memory`"


@dataclass(frozen=True, eq=False)
class BoundingChainSampler:
    """Runs `chain` on `model` for `sweep_count` sweeps. Vertex `order[i]` is the proposal's vertex i."""

    model: Model
    chain: BoundingChain
    order: Array | slice
    sweep_count: int

    @property
    def batch_seconds(self) -> float:
        return self.sweep_count * self.chain.sweep_seconds

    def extend_sweeps(self, eps: float) -> BoundingChainSampler:
        """Add sweeps, so that the fraction of uncoalesced lanes is small compared with `eps`."""
        factor = 1.05 + 0.13 * math.log(max(0.1 / eps, 1))
        return replace(self, sweep_count=math.ceil(self.sweep_count * factor))

    def draw_log_reciprocals(
        self, proposal: Proposal, generator: Array, token: CancellationToken, thread_count: int
    ) -> Array:
        """Return ln(1/W) for each lane, rounded down. An uncoalesced lane has 1/W = 0."""
        states, has_coalesced = self.chain.run_forward(self.sweep_count, generator, token)
        log_weights = proposal.compute_log_weights(states[self.order], token, thread_count)
        error = proposal.rounding_error + CLIQUE_WEIGHT_ERROR * proposal.vertex_count
        return np.where(has_coalesced, -log_weights - error, -np.inf)


class BoundRefiner:
    """Tightens `bounds` toward the width of `cost_model`, with the passes of `runner`."""

    def __init__(
        self, runner: PilotRunner, bounds: Bounds, cost_model: CountCostModel, context: ExecutionContext
    ) -> None:
        self.runner, self.bounds, self.cost_model, self.context = runner, bounds, cost_model, context
        self.batch_count, self.has_uncoalesced_lanes = 0, False  # the latter in the latest round

    @property
    def has_converged(self) -> bool:
        return self.bounds.width <= self.cost_model.width

    def run_pass(self, pilot: PilotResult, max_seconds: float = math.inf) -> Proposal | None:
        """Return the proposal at the level of `pilot`, after intersecting `bounds` with its bounds."""
        if proposal := self.runner.get_proposal(pilot.level, self.context, max_seconds):
            self.bounds &= Bounds(None, proposal.lower, proposal.upper)
        return proposal

    def iter_proven_bounds(
        self, pilot: PilotResult, sampler: BoundingChainSampler | None
    ) -> Iterator[Bounds]:
        """Yield bounds until they converge or the batch limit is reached. `pilot` is for the full graph."""
        if not (proposal := self.run_pass(pilot)):
            yield replace(self.bounds & compute_trivial_bounds(self.runner.model), reason=MEMORY_REASON)
            return
        if pilot.level not in self.runner.adopted_levels:  # the pilot's mean is then an estimate
            self.bounds &= Bounds(proposal.log_weight_bound - pilot.gap, -math.inf, math.inf)
        yield self.bounds
        plan = self.cost_model.plan_sampling(pilot)
        sampler = sampler if plan.strategy == "reciprocal" else None
        sequence = self._create_sequence(plan, None if sampler else proposal.log_weight_bound)
        batch_count, is_feasible = plan.batch_count, plan.predicted_seconds <= MAX_SAMPLING_SECONDS
        max_batch_count = MAX_BATCH_FACTOR * (plan.batch_count + 4) if is_feasible else 0
        while not self.has_converged and self.batch_count < max_batch_count:
            yield from self._run_round(proposal, sequence, sampler, batch_count)
            batch_count = 1 + self.batch_count // 3
            if sampler and self.has_uncoalesced_lanes:
                sampler = replace(sampler, sweep_count=sampler.sweep_count + 1 + sampler.sweep_count // 8)
            elif sequence.estimate_difference > 3 * self.cost_model.width:
                break
        reason = HIGH_VARIANCE_REASON if is_feasible else SMALL_EPS_REASON
        yield self.bounds if self.has_converged else replace(self.bounds, reason=reason)

    def iter_lower_bounds(
        self, proposal: Proposal, pilot: PilotResult, max_seconds: float
    ) -> Iterator[Bounds]:
        """Draw from `proposal` for at most the predicted `max_seconds`, to tighten the lower bound."""
        plan = self.cost_model.plan_sampling(pilot._replace(width=math.inf, gap=math.inf))
        batch_count = min(2 * plan.batch_count, math.ceil(max_seconds / pilot.batch_seconds))
        sequence = self._create_sequence(plan, proposal.log_weight_bound)
        return self._run_round(proposal, sequence, None, batch_count)

    def _create_sequence(self, plan: SamplingPlan, log_maximum: float | None) -> TwoSidedConfidenceSequence:
        delta = self.cost_model.delta
        return TwoSidedConfidenceSequence(delta, plan.bet, plan.group_size, log_maximum, plan.upper_bet)

    def _run_round(
        self,
        proposal: Proposal,
        sequence: TwoSidedConfidenceSequence,
        sampler: BoundingChainSampler | None,
        batch_count: int,
    ) -> Iterator[Bounds]:
        update_count, self.has_uncoalesced_lanes = self.bounds.updates, False
        with closing(self._iter_batches(proposal, sampler, batch_count)) as batches:
            for index, (log_weights, log_reciprocals) in enumerate(batches, 1):
                sequence.add_observations(log_weights, proposal.rounding_error, log_reciprocals)
                self.has_uncoalesced_lanes |= log_reciprocals is not None and -math.inf in log_reciprocals
                self.batch_count += 1
                update_count += LANES * proposal.vertex_count * (2 + sampler.sweep_count if sampler else 1)
                if index < batch_count and index % (1 + batch_count // BOUND_UPDATES_PER_ROUND):
                    continue
                log_mean, (lower, upper) = sequence.lower.get_log_mean(), sequence.compute_log_bounds()
                self.bounds = self.bounds.intersect_interval(log_mean, lower, upper, update_count)
                if not self.has_converged and not 0 <= log_mean - self.bounds.lower <= MAX_ESTIMATE_EXCESS:
                    self.bounds = replace(self.bounds, estimate=None)
                yield self.bounds
                # While batches are cheap, continue until the mean itself is a valid estimate.
                radius = max(self.bounds.upper - log_mean, log_mean - self.bounds.lower)
                is_centered = 2 * radius <= self.cost_model.width
                if self.has_converged and (is_centered or proposal.batch_seconds > CHEAP_BATCH_SECONDS):
                    return

    def _iter_batches(
        self, proposal: Proposal, sampler: BoundingChainSampler | None, batch_count: int
    ) -> Generator[tuple[Array, Array | None]]:
        """Yield each batch's ln W, and ln(1/W) of its exact samples, from new random streams."""
        context, jobs_per_batch = self.context, 2 if sampler else 1
        streams, completed_count = context.create_streams("truncated"), 0
        batch_bytes = proposal.vertex_count * BATCH_BYTES_PER_VERTEX
        max_bytes = self.runner.max_bytes - proposal.byte_count + batch_bytes
        max_bytes = min(max_bytes, MAX_CONCURRENT_BYTES) if len(proposal.strips) > 1 else max_bytes
        job_count = max(min(max_bytes // batch_bytes, context.thread_count, jobs_per_batch * batch_count), 1)
        thread_count = context.thread_count // job_count

        def run_job(index: int, token: CancellationToken) -> Array:
            generator = streams.create_generator(index)
            if sampler and index % 2:
                return sampler.draw_log_reciprocals(proposal, generator, token, thread_count)
            return proposal.draw_batch(generator, token, thread_count)[1]

        def report_progress(token: CancellationToken) -> None:
            partial_count = min(token.completed_work / proposal.vertex_count / jobs_per_batch, batch_count)
            context.report_progress("weighing", max(completed_count, partial_count), batch_count)

        job_indices = range(jobs_per_batch * batch_count)
        results = context.map_batches(
            run_job, job_indices, on_wait=report_progress, max_concurrency=job_count
        )
        with closing(results):
            for log_weights in results:
                yield log_weights, next(results) if sampler else None
                completed_count += 1
                context.report_progress("weighing", completed_count, batch_count)
