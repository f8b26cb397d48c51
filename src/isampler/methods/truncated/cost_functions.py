"""The predicted time of each strategy after the pass, as a function of a pilot's result."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.methods.truncated.pilot_runs import PilotResult
from isampler.methods.truncated.proposal import bound_log_weight_error
from isampler.runtime import cost_model
from isampler.stats.confidence_sequences import MAX_BET_FRACTION, predict_lower_gap, predict_upper_gap

BATCH_COUNTS = sorted({round(1.1**exponent) for exponent in range(220)})
MAX_LOG_WEIGHT_VARIANCE = 3.0  # above this, a pilot cannot estimate the tail of W
MIN_OBSERVATION_FACTOR = 50  # the lower bound keeps at least this multiple of ln(2/δ)/width observations
TARGET_WIDTH_FRACTION = 0.9


class SamplingPlan(NamedTuple):
    """The source of the upper bound, and the batch count and bets that are predicted to reach the width."""

    strategy: Literal["deterministic", "reciprocal", "bounded", "none"]
    predicted_seconds: float
    batch_count: int = 4
    bet: float = 0.1
    upper_bet: float = 0.5  # for "bounded"
    group_size: int = 1  # the lanes whose mean weight is one observation for the lower bound


@dataclass(frozen=True)
class CountCostModel:
    """The cost of bounds on ln Z at most `width` apart, if a batch of exact samples takes `chain_seconds`.

    `rounding_error` is the distance by which the corrections for rounding move a confidence bound.
    """

    width: float
    delta: float
    rounding_error: float
    chain_seconds: float

    @classmethod
    def from_model(cls, model: Model, eps: float, delta: float, chain_seconds: float) -> CountCostModel:
        return cls(2 * math.atanh(eps), delta, 3 * bound_log_weight_error(model.log_weights), chain_seconds)

    def __call__(self, pilot: PilotResult) -> float:
        return self.plan_sampling(pilot).predicted_seconds

    def plan_sampling(self, pilot: PilotResult) -> SamplingPlan:
        """Return the cheapest strategy's plan."""
        if pilot.width <= self.width:
            return SamplingPlan("deterministic", 0.0)
        variance, draw_counts = (
            math.expm1(min(1.2 * pilot.variance, 100)),
            LANES * np.array(BATCH_COUNTS, float),
        )
        max_gap = (TARGET_WIDTH_FRACTION * self.width - 2 * self.rounding_error) / 2
        bets, lower_gaps = predict_lower_gap(draw_counts, np.array(variance), self.delta / 2)
        upper_bets, upper_gaps = predict_upper_gap(draw_counts, bets, variance, pilot.gap, self.delta / 2)
        plans = [SamplingPlan("none", math.inf)]
        for index in np.flatnonzero((lower_gaps <= max_gap) & (pilot.variance < MAX_LOG_WEIGHT_VARIANCE))[:1]:
            seconds = BATCH_COUNTS[index] * (2 * pilot.batch_seconds + self.chain_seconds)
            plans.append(SamplingPlan("reciprocal", seconds, BATCH_COUNTS[index], bets[index]))
        for index in np.flatnonzero(np.maximum(lower_gaps, np.minimum(upper_gaps, pilot.gap)) <= max_gap)[:1]:
            # A large gap needs far more draws than the lower bound does, so that bound uses means of groups.
            surplus = draw_counts[index] * self.width / (MIN_OBSERVATION_FACTOR * math.log(2 / self.delta))
            batch_count, group_size = BATCH_COUNTS[index], 1 << int(math.log2(min(max(surplus, 1), LANES)))
            bet, seconds = min(bets[index] * group_size, MAX_BET_FRACTION), batch_count * pilot.batch_seconds
            plans.append(SamplingPlan("bounded", seconds, batch_count, bet, upper_bets[index], group_size))
        return min(plans, key=lambda plan: plan.predicted_seconds)


def predict_rejection_time(sample_count: int, vertex_count: int, pilot: PilotResult) -> float:
    """Return the time of `sample_count` samples, which take at least one batch of draws."""
    return max(sample_count * predict_sample_time(vertex_count, pilot), pilot.batch_seconds)


def predict_sample_time(vertex_count: int, pilot: PilotResult) -> float:
    """Return the time of the e^gap draws of one accepted sample, and of copying it."""
    draw_seconds = math.exp(min(pilot.gap, 100)) * pilot.batch_seconds / LANES
    return draw_seconds + cost_model.ACCEPTED_SAMPLE_VERTEX_SECONDS * vertex_count


def compute_gap_penalty(pilot: PilotResult) -> float:
    """Return the seconds that are charged for the gap where no proof is feasible."""
    return cost_model.GAP_REDUCTION_SECONDS * math.log1p(pilot.gap)
