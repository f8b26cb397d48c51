"""Predicting the work of branching: by Knuth's tree size estimator, or by extrapolation.

Extrapolation serves branching in a static order, one clique after another, which suits the line graphs of
dense graphs. Decisions that remove the same later vertices leave the same subproblem, which is cached.
"""

import math
import random
from itertools import accumulate

import numpy as np

from isampler.arrays import Array
from isampler.methods.base import ResourceLimits
from isampler.methods.exact.branching import BranchingEngine, get_trial_bucket_count
from isampler.methods.exact.branching_workspace import BitGraph
from isampler.methods.exact.query import Query
from isampler.runtime.cancellation import CancellationToken

WORK_GROWTH_FACTOR = 1.13  # the typical factor for each vertex; it affects only the estimator's variance
MIN_MEAN_CLIQUE_SIZE = 4  # for a trial of clique branching
PILOT_FRACTION, MAX_PILOT_SECONDS = 0.1, 0.1
EXTRAPOLATION_ERROR_FACTOR = 4  # a trial may exceed its predicted work by this factor


def estimate_work(engine: BranchingEngine, count: int, seconds: float, token: CancellationToken) -> float:
    """Return the mean of Knuth's estimator over `count` random paths down the branching tree.

    The sets of a path are counted from the leaf up while its time lasts, so the estimate includes the cache.
    """
    max_work, total = engine.to_work(seconds / count), 0.0
    workspace, rng = engine.create_workspace(), random.Random(count)
    for path in (_sample_path(engine, rng) for _ in range(count)):
        spent_work, log_scale = 0, path[-1][1]
        for members, log_importance in reversed(path):
            row, work = workspace.count_subset(members, token, max_work - spent_work)
            if row is None:
                break
            spent_work, log_scale = spent_work + work, log_importance
        total += (spent_work or max_work) * math.exp(min(log_scale, 600))
    return total / count


def _sample_path(engine: BranchingEngine, rng: random.Random) -> list[tuple[int, float]]:
    """Return the bitsets from the root down, each with the logarithm of its inverse probability."""
    graph, members, log_importance = engine.query.graph, engine.graph.all_vertices, 0.0
    degrees, path = graph.degrees, [(members, 0.0)]
    while (choice := _select_pivot(engine.graph, degrees, members)) is not None:
        pivot, probability = choice
        is_included, neighbors = rng.random() < probability, graph.get_neighbors(pivot)
        log_importance -= math.log(probability if is_included else 1 - probability)
        removed = [pivot, *neighbors[degrees[neighbors] >= 0].tolist()] if is_included else [pivot]
        degrees -= np.bincount(np.concatenate([*map(graph.get_neighbors, removed)]), minlength=len(degrees))
        degrees[removed] = -1
        members &= ~(1 << pivot | (engine.graph.neighbors[pivot] if is_included else 0))
        path.append((members, log_importance))
    return path


def _select_pivot(graph: BitGraph, degrees: Array, members: int) -> tuple[int, float] | None:
    """Return the pivot of the kernel and the probability of including it, or None at a leaf."""
    if len(guards := np.flatnonzero(degrees[graph.first_guard :] >= 0) + graph.first_guard):
        guard = guards[degrees[guards].argmin()]
        pivot = (graph.neighbors[guard] & members).bit_length() - 1
        return (pivot, 1 / degrees[guard]) if pivot >= 0 else None
    pivot = int(degrees.argmax())
    probability = max(1 / (1 + WORK_GROWTH_FACTOR ** min(degrees[pivot], 99)), 2 / (members.bit_count() + 2))
    return (pivot, probability) if degrees[pivot] > 0 else None


def try_clique_branching(
    query: Query, graph: BitGraph, limits: ResourceLimits, token: CancellationToken
) -> BranchingEngine | None:
    """Return an engine whose first count has finished within `limits`, or None."""
    cliques, pilot_seconds = graph.cliques[::-1], min(PILOT_FRACTION * limits.max_seconds, MAX_PILOT_SECONDS)
    if MIN_MEAN_CLIQUE_SIZE * len(cliques) > graph.vertex_count:
        return None
    graph = BitGraph(query.graph, query.first_guard, np.concatenate(cliques))
    engine = BranchingEngine(query, graph, get_trial_bucket_count(pilot_seconds, graph, limits.max_bytes))
    predicted_work = _extrapolate_work(engine, cliques, engine.to_work(pilot_seconds), token)
    if (predicted_seconds := predicted_work * engine.predict_work_seconds()) > limits.max_seconds:
        return None
    engine.set_predictions(EXTRAPOLATION_ERROR_FACTOR * predicted_work, limits.max_bytes)
    max_seconds = min(EXTRAPOLATION_ERROR_FACTOR * predicted_seconds + pilot_seconds, limits.max_seconds)
    if (work := engine.try_count(max_seconds, token)) is None:
        return None
    engine.set_predictions(work, limits.max_bytes)
    return engine


def _extrapolate_work(
    engine: BranchingEngine, cliques: list[list[int]], max_work: int, token: CancellationToken
) -> float:
    """Count ever longer prefixes of `cliques` within `max_work`, and extrapolate the work geometrically."""
    workspace, totals = engine.create_workspace(), [1, 1, 1]
    for index, end in enumerate(accumulate(map(len, cliques))):
        row, work = workspace.count_subset((1 << end) - 1, token, max_work - totals[-1])
        if row is None:
            return max_work * math.exp(min(math.log(max_work / totals[-3]) / 3 * (len(cliques) - index), 600))
        totals.append(totals[-1] + work)
    return totals[-1]
