"""Confidence bounds on the acceptance probability μ of a relaxation. docs/guarantees.md has the proof.

A lane runs plain Glauber sweeps on the core, and tests its lifted state L times. Its number of acceptances
has the mean Lμ, but a confidence sequence needs a small range, and a lane could be trapped among accepted
states. The bounding chain shows that it escapes from any state within m tests on average, the *delay*. So a
count that reaches a *cap* c can be replaced by about c + m without lowering the mean.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.jit.backends import SERIAL_BACKEND, allocate_aligned_zeros
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import BoundingChain, ChainSimulation
from isampler.methods.relaxation import cost_functions
from isampler.methods.relaxation.kernels.acceptance import Proposal, Schedule, count_accepted_task
from isampler.methods.relaxation.search import Candidate
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext, RandomStreams
from isampler.stats.confidence_sequences import (
    MAX_BET_FRACTION,
    LowerConfidenceSequence,
    UpperConfidenceSequence,
)

COALESCENCE_DELTA_FRACTION = LOWER_DELTA_FRACTION = 0.05
# The caps relative to m, with their parts of δ. The high one serves chains that really are trapped for long.
CAP_FACTORS, CAP_DELTA_FRACTIONS = (0.2, 4.0), (0.83, 0.07)
BURN_IN_FRACTION = 0.02  # of the tolerance, for the bias from the lanes' initial state
MAX_TEST_LENGTH_FACTOR = 8  # the sweeps after the burn-in, relative to the burn-in
SPARE_TASK_COUNT = 2  # the tasks that are wasted when the bounds close
MAX_COALESCENCE_WORD_COUNT, COALESCENCE_COST_FRACTION = 32, 0.04
MIN_BATCH_SECONDS = 0.02
REPORT_FRACTION = 0.02  # of the tasks, between two computations of the bounds


class CoalescenceBounds(NamedTuple):
    """Upper bounds on the probability q that a block fails to coalesce, and on the delay m."""

    failure_rate: float
    delay: float


@dataclass(frozen=True)
class SamplingPlan:
    """`task_count` tasks of `schedule` are predicted to bring the upper bound within the tolerance."""

    schedule: Schedule
    block_length: int  # in test intervals
    probability: float  # the predicted μ
    tolerance: float
    task_count: float
    task_seconds: float

    @property
    def seconds(self) -> float:
        return self.task_count * self.task_seconds


def choose_cap(
    mean_count: Any, delay: Any, cap_factor: float, test_interval: Any, tolerance: float
) -> tuple[Any, Any, Any, Any]:
    """Return the cap c, the largest mean A that it can bound, an observation's dispersion v, and the bet.

    `mean_count` is the predicted Lμ. The arguments may be arrays.
    """
    run_length = 1 + 2 / test_interval  # of consecutive acceptances
    cap = np.ceil(
        1.3 * mean_count + 6 * np.sqrt(run_length * mean_count) + 3 * run_length + cap_factor * delay
    )
    max_mean = np.minimum(cap, 1 + 8 * cap_factor * mean_count + mean_count)
    dispersion = run_length / (cap + delay + max_mean)
    return cap, max_mean, dispersion, np.minimum(0.8 * tolerance / dispersion, MAX_BET_FRACTION)


def plan_sampling(candidate: Candidate, tolerance: float, delta: float) -> SamplingPlan:
    """Return the cheapest plan whose upper bound is predicted to exceed ln μ by at most `tolerance`."""
    core, probability = candidate.relaxed.core, math.exp(-min(candidate.gap, 40))
    intervals = np.unique(np.geomspace(1, candidate.block_length, 16).astype(int))[:, None]
    block_lengths = -(-candidate.block_length // intervals)
    block_count = math.ceil(
        math.log(BURN_IN_FRACTION * tolerance * probability) / math.log(2 * cost_functions.PILOT_FAILURE_RATE)
    )
    burn_in_lengths = block_count * block_lengths * intervals
    max_length = MAX_TEST_LENGTH_FACTOR * max(block_count * candidate.block_length, 1000)
    test_counts = np.ceil(np.geomspace(1e-3, 1, 40) * max_length / intervals)
    mean_counts, delays = (
        test_counts * probability,
        cost_functions.DELAY_MARGIN * candidate.mean_length / intervals,
    )
    tolerance *= 1 - BURN_IN_FRACTION
    _, _, dispersions, bets = choose_cap(mean_counts, delays, CAP_FACTORS[0], intervals, tolerance)
    # With observations in [0, 1] whose means add up to n, the excess is ln(1/δ)/(bn) + bv/2 + √(v/n).
    slack, log_threshold = tolerance - bets * dispersions / 2, -math.log(CAP_DELTA_FRACTIONS[0] * delta)
    totals = (
        (np.sqrt(dispersions) + np.sqrt(dispersions + 4 * slack * log_threshold / bets)) / (2 * slack)
    ) ** 2
    task_counts = np.ceil(totals * (1 + 2 / intervals) / (dispersions * mean_counts * LANES))
    sweep_counts = burn_in_lengths + test_counts * (intervals + candidate.test_length)
    row, column = best = np.unravel_index(
        np.argmin((task_counts + SPARE_TASK_COUNT) * sweep_counts), task_counts.shape
    )
    return SamplingPlan(
        Schedule(int(burn_in_lengths[row, 0]), int(intervals[row, 0]), int(test_counts[row, column])),
        int(block_lengths[row, 0]),
        probability,
        tolerance,
        task_count=float(task_counts[best]),
        task_seconds=float(sweep_counts[best]) * cost_functions.predict_sweep_seconds(core),
    )


@dataclass(frozen=True, eq=False)
class AcceptanceJob:
    """Returns, for a range of tasks, each lane's number of accepted states."""

    proposal: Proposal
    sweep_order: Array
    schedule: Schedule
    streams: RandomStreams

    def __call__(self, tasks: range, token: CancellationToken) -> Array:
        generators = np.array([self.streams.create_generator(task) for task in tasks])
        states = allocate_aligned_zeros((len(tasks), len(self.proposal.probabilities), 8))
        counts = allocate_aligned_zeros((len(tasks), LANES), np.int64)
        inputs = self.proposal, self.sweep_order, self.schedule
        arguments = *inputs, states, generators, counts, token.cancel_flag
        SERIAL_BACKEND.launch(count_accepted_task, [len(tasks)], arguments, token.cancel_flag)
        token.raise_if_cancelled()
        return counts


def simulate_block(
    chain: BoundingChain, plan: SamplingPlan, streams: RandomStreams, batch: int, token: CancellationToken
) -> Array:
    """Return the number of uncoalesced lanes of one word after each test interval of a block."""
    simulation, generators = (
        ChainSimulation(chain, 1),
        chain.spawn_generators(streams.create_generator(batch), 1),
    )
    counts = np.zeros(plan.block_length, np.int64)
    for index in range(plan.block_length):
        simulation.run_sweeps(plan.schedule.test_interval, token, None if index else generators)
        counts[index] = np.bitwise_count(simulation.get_differences()).sum()
    return counts


def bound_coalescence(
    chain: BoundingChain, plan: SamplingPlan, max_seconds: float, delta: float, context: ExecutionContext
) -> CoalescenceBounds:
    """Return bounds that hold together with probability 1 - `delta`."""
    block_seconds = plan.block_length * plan.schedule.test_interval * chain.sweep_seconds
    word_count = int(np.clip(max_seconds / block_seconds, 1, MAX_COALESCENCE_WORD_COUNT))
    job = partial(simulate_block, chain, plan, context.create_streams("relaxation blocks"))
    counts = np.sum(list(context.map_batches(job, range(word_count), is_picklable=True)), axis=0)
    # Chernoff: a sum of variables in [0, 1] with the mean s is at most s - √(2s ln(1/δ)) with probability δ.
    half_threshold, sums = (math.log(2) - math.log(delta)) / 2, np.array([counts[-1], counts.mean()])
    means = (
        (math.sqrt(half_threshold) + np.sqrt(sums + half_threshold)) ** 2 / (word_count * LANES) * (1 + 1e-9)
    )
    failure_rate, fraction = means.clip(max=1).tolist()
    return CoalescenceBounds(
        failure_rate,
        min(fraction * plan.block_length / max(1 - failure_rate, 1e-300), plan.schedule.test_count),
    )


class AcceptanceSequence:
    """Bounds on μ. They all hold with the probability that `coalescence` leaves of 1 - `delta`."""

    def __init__(self, plan: SamplingPlan, coalescence: CoalescenceBounds, delta: float) -> None:
        burn_in_length, test_interval, self.test_count = plan.schedule
        block_count = burn_in_length // (plan.block_length * test_interval)
        self.bias = coalescence.failure_rate**block_count + 2.0**-900  # the second term covers underflow
        self.upper_sequences = []
        for factor, fraction in zip(CAP_FACTORS, CAP_DELTA_FRACTIONS, strict=True):
            mean_count = self.test_count * plan.probability
            cap, max_mean, _, bet = choose_cap(
                mean_count, coalescence.delay, factor, test_interval, plan.tolerance
            )
            maximum = float(cap + coalescence.delay + max_mean)
            sequence = UpperConfidenceSequence(0.0, fraction * delta, float(bet))
            self.upper_sequences.append((cap, max_mean, maximum, sequence))
        self.lower_sequence, self.means = (
            LowerConfidenceSequence(LOWER_DELTA_FRACTION * delta, 0.5),
            list[float](),
        )

    def add_task(self, counts: Array) -> None:
        """Add the accepted counts of one task's lanes."""
        for cap, _, maximum, sequence in self.upper_sequences:
            with np.errstate(divide="ignore"):
                sequence.add_observations(np.log(np.where(counts < cap, counts / maximum, 1.0)))
        self.means.append(float(counts.mean()) / self.test_count)

    def compute_log_bounds(self) -> tuple[float, float]:
        """Return the bounds on ln μ. The tasks since the last call form one observation of the lower one."""
        mean, self.means, upper = float(np.mean(self.means)), [], 1.0
        self.lower_sequence.add_observations(np.array([math.log(mean) if mean else -math.inf]))
        lower = math.exp(self.lower_sequence.compute_log_lower_bound()) * (1 - 1e-12) - self.bias
        for _, max_mean, maximum, sequence in self.upper_sequences:
            if (
                mean_count := maximum * (math.exp(sequence.log_upper_bound) + self.bias) * (1 + 1e-12)
            ) < max_mean:
                upper = min(upper, mean_count / self.test_count)
        return math.log(lower) if lower > 0 else -math.inf, math.log(upper)


def iter_acceptance_bounds(
    candidate: Candidate,
    plan: SamplingPlan,
    delta: float,
    max_task_count: int,
    max_bytes: int,
    context: ExecutionContext,
) -> Iterator[tuple[float, float, int]]:
    """Yield bounds on ln μ, which all hold with probability 1 - `delta`, and the vertex updates so far."""
    proposal, schedule = candidate.relaxed.proposal, plan.schedule
    expected_count, task_bytes = (
        min(plan.task_count, max_task_count),
        64 * len(proposal.probabilities) + 8 * LANES,
    )
    block_seconds = COALESCENCE_COST_FRACTION * expected_count * plan.task_seconds
    coalescence = bound_coalescence(
        candidate.chain, plan, block_seconds, COALESCENCE_DELTA_FRACTION * delta, context
    )
    sequence = AcceptanceSequence(plan, coalescence, delta)
    max_size = (
        int(min(1.25 * expected_count, cost_functions.MAX_BATCH_TASK_COUNT, max_bytes / (4 * task_bytes))) + 1
    )
    batch_size = math.ceil(min(MIN_BATCH_SECONDS / plan.task_seconds, max_size / (2 * context.worker_count)))
    job = AcceptanceJob(
        proposal, candidate.chain.updates.singles, schedule, context.create_streams("relaxation")
    )
    batches = (
        range(first, min(first + batch_size, max_task_count))
        for first in range(0, max_task_count, batch_size)
    )
    sweep_count = schedule.burn_in_length + schedule.test_count * schedule.test_interval
    numbers, next_report = count(1), 1.0
    with closing(context.map_batches(job, batches, is_picklable=True)) as results:
        for batch in results:
            for counts, task_count in zip(batch, numbers):  # noqa: B905 (`numbers` is infinite)
                sequence.add_task(counts)
                if task_count >= next_report or task_count == max_task_count:
                    next_report = task_count + REPORT_FRACTION * max(expected_count, task_count)
                    context.report_progress(
                        "testing deleted edges", task_count, max(expected_count, task_count)
                    )
                    yield (
                        *sequence.compute_log_bounds(),
                        task_count * sweep_count * LANES * proposal.core_size,
                    )
