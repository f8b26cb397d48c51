"""The predicted costs and the time budgets of edge relaxation, in seconds on one thread."""

import math

import numpy as np

from isampler.graphs.model import Model
from isampler.runtime import cost_model

MAX_BATCH_TASK_COUNT = 1 << 14
SEARCH_VERTEX_BYTES, SEARCH_ARC_BYTES = 1200, 100

# Budgets.
MAX_SEARCH_SECONDS, MIN_ROUND_COUNT = 5.5, 14  # a graph on which fewer rounds fit is not searched
UNPROVEN_SAMPLING_SECONDS = 8.0  # for lowering the upper bound where no proof is feasible
TIME_LIMIT_SEARCH_FRACTION, TIME_LIMIT_SAMPLING_FRACTION = 0.2, 0.5  # replace those two under a time limit
TIME_LIMIT_PROOF_FACTOR = 8  # a proof is attempted if that many threads could finish it within a time limit
MAX_PROOF_GAP = 25.0  # no budget reaches further
MAX_SAMPLE_SECONDS = 2.5  # for one exact sample
SUBTASK_SECONDS = 5.0  # for a subtask's pilots, or for its exact solution

# A typical proof.
PILOT_FAILURE_RATE = 0.02  # the fraction of lanes that have not coalesced after a block
ALL_LANES_LENGTH_FACTOR = 1.5  # the sweeps for all 512 lanes to coalesce, relative to a block
DELAY_MARGIN = 1.15  # the upper bound on the mean coalescence time, relative to the mean
PROOF_LENGTH_FACTOR = 45  # a proof's sweeps in all lanes, relative to exp(gap) mean coalescence times
PROOF_BLOCK_COUNT = 15  # the blocks for the pilots, the burn-in and the count of the core


def predict_round_seconds(model: Model) -> float:
    """Return the time of one round of the search, excluding its pilot."""
    graph = model.graph
    return (
        cost_model.RELAXATION_ROUND_SECONDS
        + cost_model.RELAXATION_ROUND_VERTEX_SECONDS * graph.vertex_count
        + cost_model.RELAXATION_ROUND_ARC_SECONDS * len(graph.indices)
    )


def predict_sweep_seconds(model: Model) -> float:
    """Return the time of one Glauber sweep of 512 lanes."""
    draws = np.where(model.log_weights == 0, cost_model.FAIR_DRAW_SECONDS, cost_model.BIASED_DRAW_SECONDS)
    return (
        cost_model.BOUNDING_SWEEP_SECONDS
        + float(draws.sum())
        + cost_model.GLAUBER_ARC_SECONDS * len(model.graph.indices)
    )


def predict_test_seconds(eliminated_count: int, deleted_edge_count: int) -> float:
    """Return the time of lifting and testing 512 lanes."""
    return (
        cost_model.BIASED_DRAW_SECONDS * eliminated_count
        + cost_model.GLAUBER_ARC_SECONDS * deleted_edge_count
    )


def check_search_limits(model: Model, max_seconds: float, max_bytes: int) -> str:
    """Return why the search cannot run within the limits, or an empty string."""
    if (
        SEARCH_VERTEX_BYTES * model.graph.vertex_count + SEARCH_ARC_BYTES * len(model.graph.indices)
        > max_bytes
    ):
        return "edge relaxation needs more than `max_memory`"
    if MIN_ROUND_COUNT * predict_round_seconds(model) > max_seconds:
        return "the graph is too large for edge relaxation without a longer `time_limit`"
    return ""


def get_search_budget(time_limit: float) -> float:
    return MAX_SEARCH_SECONDS if math.isinf(time_limit) else TIME_LIMIT_SEARCH_FRACTION * time_limit


def get_sampling_budget(time_limit: float) -> float:
    return UNPROVEN_SAMPLING_SECONDS if math.isinf(time_limit) else TIME_LIMIT_SAMPLING_FRACTION * time_limit
