"""Selecting a truncation level: run pilots at finer levels while that is predicted to save time."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.methods.truncated.elimination import EliminationPass, MemoryLimitError, Strip
from isampler.methods.truncated.proposal import Proposal
from isampler.methods.truncated.workspace import TruncationLevel
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.stats.confidence_sequences import compute_log_mean

THRESHOLD_RATIO = 2.5  # of consecutive levels; at best the gap falls by the same factor
TABLE_SIZES = [1 << bits for bits in (8, 10, 12, 13, 14, 15, 16, *[17] * 10)]
LOW_VARIANCE_LEVELS = [TruncationLevel(1e-2 / THRESHOLD_RATIO**i, TABLE_SIZES[i], False) for i in range(17)]
MAJORIZING_LEVELS = [TruncationLevel(2e-2 / THRESHOLD_RATIO**i, TABLE_SIZES[i], True) for i in range(10)]
# Far from planarity, complete neighbor indicators amplify the errors. Short ones still give an upper bound.
SHORT_INDICATOR_LEVELS = [TruncationLevel(5e-3, 1 << 12, True, term_count) for term_count in (5, 8, 16, 32)]
LARGE_GAP, MIN_IMPROVEMENT_FACTOR = 10, 1.3  # the search stops if two levels improve a large gap by less
MAX_OVERRUN_FACTOR = 4  # a pass is aborted at this multiple of its predicted time
MAX_WIDTH_RATIO = 1.25  # of the full graph's bounds to their forecast, if the patches are representative
MAX_COST_RATIO = 0.75  # the forecast is optimistic: try the next level only if forecast / best cost is lower


class PilotResult(NamedTuple):
    """The predicted cost and the measured accuracy of one truncation level."""

    level: TruncationLevel
    pass_seconds: float
    batch_seconds: float
    byte_count: float
    width: float  # of the deterministic bounds on ln Z
    gap: float  # an estimate of ln(U/Z)
    variance: float  # of ln W
    upper: float  # the deterministic upper bound on ln Z

    @classmethod
    def from_log_weights(cls, level: TruncationLevel, proposal: Proposal, log_weights: Array) -> PilotResult:
        log_mean = compute_log_mean(log_weights)
        variance = compute_log_mean(2 * (log_weights - log_mean))  # exact if W is log-normal
        variance = max(variance, float(log_weights.var()) if variance > 2 else 1e-18)  # if W is heavy-tailed
        costs = proposal.pass_seconds, proposal.batch_seconds, proposal.byte_count
        gap = max(proposal.log_weight_bound - log_mean, 0.0)
        return cls(level, *costs, proposal.upper - proposal.lower, gap, variance, proposal.upper)

    def scale_size(self, factor: float) -> PilotResult:
        """Extrapolate to a graph with `factor` times the vertices."""
        return PilotResult(self.level, *(factor * value for value in self[1:]))

    def forecast_next_level(self, factor: float) -> PilotResult:
        """Return an optimistic forecast for the next level, if that divides the gap by `factor`."""
        costs = self.pass_seconds * THRESHOLD_RATIO**0.7, self.batch_seconds * 1.2, self.byte_count * 1.2
        errors = self.width / factor, self.gap / factor, self.variance / factor**2
        return PilotResult(self.level, *costs, *errors, self.upper)


CostFunction = Callable[[PilotResult], float]  # the predicted seconds of a task after the pass


class LevelChoice(NamedTuple):
    """The cheapest level's pilot and total time, and an optimistic forecast for the untried levels."""

    pilot: PilotResult | None = None
    predicted_seconds: float = math.inf
    untried_seconds: float = math.inf

    @property
    def min_seconds(self) -> float:
        return min(self.predicted_seconds, self.untried_seconds)


def get_levels_from(level: TruncationLevel) -> list[TruncationLevel]:
    """Return `level` and the finer levels of its kind."""
    levels = MAJORIZING_LEVELS if level.is_majorizing else LOW_VARIANCE_LEVELS
    return levels[levels.index(level) :]


class PilotRunner:
    """Runs passes on `model`, and reports them for a graph of `scale` times its size.

    The pilots' draws affect choices and estimates, never a bound.
    """

    def __init__(
        self, model: Model, scale: float, max_bytes: int, strips: Sequence[Strip], is_compressed: bool
    ) -> None:
        self.model, self.scale, self.max_bytes = model, scale, max_bytes
        self.strips, self.is_compressed = strips, is_compressed  # as in `EliminationPass`
        self.spent_seconds, self.exceeds_memory_limit = 0.0, False
        self.results: dict[TruncationLevel, PilotResult] = {}
        self.adopted_levels: set[TruncationLevel] = set()  # those whose gap and variance are extrapolated
        self._level: TruncationLevel | None = None  # of the latest pass
        self._proposal: Proposal | None = None

    def get_proposal(
        self, level: TruncationLevel, context: ExecutionContext, max_seconds: float = math.inf
    ) -> Proposal | None:
        """Return the result of the pass at `level`, or None if it exceeds `max_seconds` or `max_bytes`."""

        def run_job(token: CancellationToken) -> Proposal | None:
            limits = max_seconds, self.max_bytes
            elimination = EliminationPass(self.model, level, token, *limits, self.is_compressed)
            return elimination.run(self.strips, context.thread_count)

        def report_progress(token: CancellationToken) -> None:
            vertex_count = self.model.graph.vertex_count  # the strips' overlap adds to the work
            context.report_progress("eliminating", min(token.completed_work, vertex_count), vertex_count)

        if level != self._level or not self._proposal:
            self._level, self._proposal = level, None  # so that two are never in memory
            try:
                self._proposal = context.run_job(run_job, report_progress)
            except MemoryLimitError:
                self.exceeds_memory_limit = True
        return self._proposal if self._proposal and self._proposal.pass_seconds <= max_seconds else None

    def release_proposal(self) -> None:
        self._level = self._proposal = None

    def run_pilot(
        self, level: TruncationLevel, context: ExecutionContext, max_seconds: float = math.inf
    ) -> PilotResult | None:
        """Return the result of a pass and one batch of draws, or None if they exceed a limit."""
        if level not in self.results:
            if not (proposal := self.get_proposal(level, context, max_seconds / self.scale)):
                return None
            generator = context.create_streams("truncated pilot").create_generator(0)
            log_weights = context.run_job(
                lambda token: proposal.draw_batch(generator, token, context.thread_count)[1]
            )
            self.spent_seconds += proposal.pass_seconds + proposal.batch_seconds
            result = PilotResult.from_log_weights(level, proposal, log_weights)
            self.results[level] = result.scale_size(self.scale)
        if self.results[level].byte_count > self.max_bytes:
            self.exceeds_memory_limit = True
            return None
        return self.results[level]

    def adopt_pilot(self, forecast: PilotResult, context: ExecutionContext, max_seconds: float) -> None:
        """Run the pass. If its bounds are as close as `forecast` says, assume that the variance is too."""
        proposal = self.get_proposal(forecast.level, context, max_seconds)
        if proposal and 0 < (width := proposal.upper - proposal.lower) <= MAX_WIDTH_RATIO * forecast.width:
            costs = proposal.pass_seconds, proposal.batch_seconds, proposal.byte_count
            errors = width, forecast.gap * width / forecast.width, forecast.variance * width / forecast.width
            self.results[forecast.level] = PilotResult(forecast.level, *costs, *errors, proposal.upper)
            self.adopted_levels.add(forecast.level)
            self.spent_seconds += proposal.pass_seconds

    def search_levels(
        self,
        levels: Sequence[TruncationLevel],
        costs: CostFunction,
        best: LevelChoice,
        max_seconds: float,
        pilot_budget_seconds: float,
        context: ExecutionContext,
    ) -> LevelChoice:
        """Run a pilot at each level in turn, and return the choice with the lowest predicted time.

        Stop when no finer level is predicted to cost less than `best` and `max_seconds`, or when
        `spent_seconds` would exceed `pilot_budget_seconds`.
        """
        min_budget = cost_model.FIRST_PILOT_VERTEX_SECONDS * self.model.graph.vertex_count
        first_limit = self.scale * max(pilot_budget_seconds, min_budget + 2 * cost_model.PASS_CALL_SECONDS)
        previous: list[PilotResult] = []
        for index, level in enumerate(levels, 1):
            limit = MAX_OVERRUN_FACTOR * min(max_seconds, best.predicted_seconds)
            if not (pilot := self.run_pilot(level, context, limit if best.pilot else first_limit)):
                break
            is_in_memory = self.scale == 1 and self._level == level  # the pass is then a sunk cost
            seconds = pilot.pass_seconds + costs(pilot)
            is_cheaper = not best.pilot or (is_in_memory and costs(pilot) < costs(best.pilot))
            if is_cheaper or seconds < best.predicted_seconds:
                best = LevelChoice(pilot, seconds, best.untried_seconds)
            sunk_seconds = pilot.pass_seconds if is_in_memory and best.pilot is pilot else 0.0
            forecast = _estimate_minimum_cost(pilot, previous, len(levels) - index, costs)
            if not forecast < MAX_COST_RATIO * (best.predicted_seconds - sunk_seconds):
                break
            next_pilot_seconds = THRESHOLD_RATIO * (pilot.pass_seconds + pilot.batch_seconds) / self.scale
            if forecast > max_seconds or self.spent_seconds + next_pilot_seconds > pilot_budget_seconds:
                return best._replace(untried_seconds=min(forecast, best.untried_seconds))
            previous.append(pilot)
        return best


def _estimate_minimum_cost(
    pilot: PilotResult, previous: list[PilotResult], level_count: int, costs: CostFunction
) -> float:
    """Return the least total time that the next `level_count` levels might need, by extrapolation."""
    if pilot.gap > LARGE_GAP and _compute_improvement(pilot, previous[:-1]) < MIN_IMPROVEMENT_FACTOR:
        return math.inf
    factor, min_seconds = 1.2 * min(THRESHOLD_RATIO, _compute_improvement(pilot, previous)), math.inf
    for _ in range(level_count):
        pilot = pilot.forecast_next_level(factor)
        if pilot.pass_seconds >= min_seconds:
            break
        min_seconds = min(min_seconds, pilot.pass_seconds + costs(pilot))
    return min_seconds


def _compute_improvement(pilot: PilotResult, previous: list[PilotResult]) -> float:
    """Return the factor by which `pilot` improves on `previous`, in the gap or the standard deviation."""
    gap = min((other.gap for other in previous), default=math.inf)
    variance = min((other.variance for other in previous), default=math.inf)
    return max(gap / (pilot.gap + 1e-12), math.sqrt(variance / pilot.variance), 1.0)
