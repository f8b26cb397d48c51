"""Proofs that targets are infeasible.

A certificate is an inequality w·x ≤ M with positive integer coefficients, which every independent set x
satisfies. The empty set has a positive probability, so the marginals at any fugacities satisfy it strictly,
and targets p with w·p ≥ M are infeasible.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
lazy import networkx as nx
lazy from scipy.optimize import linprog

from isampler.analysis.fit.state import Targets
from isampler.arrays import Array
from isampler.graphs.components import group_by_component, label_components
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.runtime.context import ExecutionContext

EQUALITY_RATIO = 1 - 2.0**-48  # targets that reach M except for rounding, as 3 × 1/3 does, count as equal
MAX_CLIQUE_SEARCH_STEPS = 300_000
MAX_INEQUALITY_COUNT, MAX_INEQUALITY_EDGE_COUNT = 40, 2000
INVERSE_TEMPERATURE = 50.0  # β: with set weights e^(β w·x), the maximizers of w·x dominate Z
MAX_REGION_COUNT, REGION_SIZES, MAX_REGION_SET_COUNT = 40, (36, 24, 16), 10_000
MAX_COEFFICIENT = 64


@dataclass(eq=False)
class InfeasibleTargetsError(Exception):
    """The certificate: w is `coefficients` on `vertex_indices`, M is `max_sum`, and w·p is `target_sum`."""

    vertex_indices: Array
    coefficients: Array
    max_sum: int
    target_sum: float


def check_clique_constraints(targets: Targets, context: ExecutionContext) -> None:
    """Raise InfeasibleTargetsError if branch and bound finds a clique whose targets sum to 1 or more."""
    graph, values, loads = targets.graph, targets.values.tolist(), targets.sum_neighborhoods(targets.values)
    roots = np.flatnonzero(targets.is_fitted & (loads >= EQUALITY_RATIO))
    best_clique, best_sum = list[int](), EQUALITY_RATIO
    stack = [(list[int](), 0.0, roots[np.argsort(loads[roots], kind="stable")].tolist())]
    unsearched = set(stack[0][2])
    for _ in range(MAX_CLIQUE_SEARCH_STEPS):
        if not stack:
            break
        context.check_deadline()
        clique, total, candidates = stack[-1]
        if not candidates or (clique and total + sum(values[other] for other in candidates) <= best_sum):
            stack.pop()
            continue
        vertex = candidates.pop()
        if not clique:
            unsearched.remove(vertex)
        common = (set(candidates) if clique else unsearched).intersection(
            graph.get_neighbors(vertex).tolist()
        )
        stack.append(([*clique, vertex], total + values[vertex], sorted(common, key=values.__getitem__)))
        if stack[-1][1] > best_sum:
            best_clique, best_sum = stack[-1][:2]
    if best_clique:
        raise InfeasibleTargetsError(np.sort(best_clique), np.ones(len(best_clique), np.int64), 1, best_sum)


def check_local_constraints(targets: Targets, ratios: Array, context: ExecutionContext) -> None:
    """Raise InfeasibleTargetsError if a small region around a vertex with `ratios` ≤ 1 is infeasible.

    The coefficients are a rounded solution of the linear program that is dual to fractional coloring. M is
    then computed in integers from all maximal independent sets, so the solver's accuracy does not matter.
    """
    for region in islice(_iter_regions(targets.graph, ratios), MAX_REGION_COUNT):
        context.check_deadline()
        context.report_progress("checking feasibility")
        indices, members = _list_maximal_sets(targets.graph, region)
        values = targets.values[indices]
        solution = linprog(-values, members, np.ones(len(members)))
        for scale in range(1, MAX_COEFFICIENT + 1) if solution.success and solution.fun < 1e-6 - 1 else ():
            coefficients = np.rint(scale * solution.x.clip(0) / solution.x.max()).astype(np.int64)
            max_sum, target_sum = int((members @ coefficients).max()), math.fsum(coefficients * values)
            if target_sum >= EQUALITY_RATIO * max_sum:
                support = np.flatnonzero(coefficients)
                raise InfeasibleTargetsError(indices[support], coefficients[support], max_sum, target_sum)


def _iter_regions(graph: Graph, ratios: Array) -> Iterator[list[int]]:
    """Yield connected regions, each grown from a vertex in no earlier one by the neighbor of least ratio."""
    visited = set[int]()
    for root in np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios <= 1)].tolist():
        region, frontier = list[int](), {root} - visited
        while frontier and len(region) < REGION_SIZES[0]:
            region.append(min(frontier, key=lambda vertex: (ratios[vertex], vertex)))
            frontier = frontier.union(graph.get_neighbors(region[-1]).tolist()).difference(region)
        if region:
            visited.update(region)
            yield region


def _list_maximal_sets(graph: Graph, region: list[int]) -> tuple[Array, Array]:
    """Return the vertices of a prefix of `region`, and an indicator row for each of its maximal sets."""
    for size in REGION_SIZES:  # 16 vertices have at most 324 maximal independent sets
        indices = np.sort(region[:size])
        complement = nx.complement(graph.induced_subgraph(indices).to_networkx())
        sets = list(islice(nx.find_cliques(complement), MAX_REGION_SET_COUNT))
        if len(sets) < MAX_REGION_SET_COUNT:
            break
    return indices, np.array([[index in members for index in indices.tolist()] for members in sets], np.int64)


def check_divergent_fugacities(
    targets: Targets, fugacities: Array, bound_log_count: Callable[[Model], float]
) -> None:
    """Raise InfeasibleTargetsError if the direction in which ln λ diverges gives a certificate.

    `bound_log_count` returns a deterministic upper bound on ln Z.
    """
    for indices, coefficients in islice(_propose_inequalities(targets, fugacities), MAX_INEQUALITY_COUNT):
        graph = targets.graph.induced_subgraph(indices)
        if graph.edges > MAX_INEQUALITY_EDGE_COUNT:
            continue
        bound = bound_log_count(Model(graph, INVERSE_TEMPERATURE * coefficients)) / INVERSE_TEMPERATURE
        target_sum = math.fsum(coefficients * targets.values[indices])
        if math.isfinite(bound) and target_sum >= EQUALITY_RATIO * (max_sum := math.floor(bound + 1e-6)):
            raise InfeasibleTargetsError(indices, coefficients, max_sum, target_sum)


def _propose_inequalities(targets: Targets, fugacities: Array) -> Iterator[tuple[Array, Array]]:
    """Yield connected supports with coefficients: level sets of ln λ, then ever finer roundings of it."""
    log_fugacities = np.where(targets.is_fitted, np.log(fugacities).clip(0), 0)
    if not log_fugacities.any():
        return
    direction, seen = log_fugacities / log_fugacities.max(), set()
    level_sets = [direction >= threshold for threshold in (0.9, 0.75, 0.6, 0.45, 0.3, 0.15)]
    for rounded in (*level_sets, *(np.rint(direction * scale) for scale in (2, 3, 4, 5, 6, 8, 12))):
        support = np.flatnonzero(rounded)
        labels = label_components(targets.graph.induced_subgraph(support))
        components = [support[group] for group in group_by_component(labels, np.arange(len(support)))]
        for indices in sorted(components, key=lambda indices: -direction[indices].max())[:3]:
            coefficients = rounded[indices].astype(np.int64)
            coefficients //= np.gcd.reduce(coefficients)
            if len(indices) > 2 and (key := (indices.tobytes(), coefficients.tobytes())) not in seen:
                seen.add(key)
                yield indices, coefficients
