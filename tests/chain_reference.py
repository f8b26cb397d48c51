"""A dense reference implementation of the four chains, from their definitions."""

import networkx as nx
import numpy as np
from reference import build_model, compute_exact_distribution, list_independent_sets

PAW_WITH_TAIL = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4)])
ASYMMETRIC_MODEL = build_model(PAW_WITH_TAIL, np.array([0.3, 2.0, 1.0, 5.0, 0.7]))


def iter_moves(model, chain, state, vertex):
    """Yield the sets other than `state` that a step at `vertex` can give, with their probabilities."""
    weights = np.exp(model.log_weights)
    weight, occupied_neighbors = weights[vertex], state & set(model.graph.get_neighbors(vertex).tolist())
    add, remove = {
        "glauber": (weight / (1 + weight), 1 / (1 + weight)),
        "swap": (weight / (1 + weight), 1 / (1 + weight)),
        "toggle": (min(1, weight), min(1, 1 / weight)),
        "metropolis": (min(1, weight) / 2, min(1, 1 / weight) / 2),
    }[chain]
    if not occupied_neighbors:
        yield state ^ {vertex}, remove if vertex in state else add
    elif chain == "swap" and len(occupied_neighbors) == 1:
        yield (
            state - occupied_neighbors | {vertex},
            weight / (4 * (1 + max(weight, weights[min(occupied_neighbors)]))),
        )


def build_dense_chain(model, chain):
    """Return the states, the transition matrix and the stationary distribution."""
    states, vertex_count = list_independent_sets(model.graph), model.graph.vertex_count
    state_indices, matrix = {state: i for i, state in enumerate(states)}, np.eye(len(states))
    for state, i in state_indices.items():
        for vertex in range(vertex_count):
            for successor, probability in iter_moves(model, chain, state, vertex):
                matrix[i, state_indices[successor]] += probability / vertex_count
                matrix[i, i] -= probability / vertex_count
    probabilities = compute_exact_distribution(model)
    return states, matrix, np.array([probabilities[state] for state in states])


def compute_max_distance(matrix, stationary, step_count):
    return np.abs(np.linalg.matrix_power(matrix, step_count) - stationary).sum(axis=1).max() / 2


def bounds_contain_mixing_time(result, matrix, stationary, tolerance=1e-11):
    """Return True if the distance exceeds ε just before the lower bound, and not at the upper bound."""
    if result.lower and compute_max_distance(matrix, stationary, result.lower - 1) <= result.eps - tolerance:
        return False
    return (
        result.upper is None
        or compute_max_distance(matrix, stationary, result.upper) <= result.eps + tolerance
    )


def compute_distribution(model, chain, step_count, start=frozenset()):
    states, matrix, _ = build_dense_chain(model, chain)
    row = np.linalg.matrix_power(matrix, step_count)[states.index(start)]
    return {state: p for state, p in zip(states, row, strict=True) if p > 1e-14}


def to_sets(rows):
    return [frozenset(np.flatnonzero(row).tolist()) for row in rows]
