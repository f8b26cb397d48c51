"""General finite Markov chains: the Metropolis construction and the total variation distance."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import networkx as nx
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from isampler.arrays import Array
from isampler.errors import InputError

Sparse = Any  # a SciPy CSR array, which has no type annotations
Distribution = ArrayLike | Mapping[Any, float]  # a number for each outcome, by index or by key


def total_variation(first: Distribution, second: Distribution) -> float:
    """Return the total variation distance between two probability distributions.

    Parameters
    ----------
    first, second : array_like or mapping
        Two sequences of equal length, or two mappings from outcomes. A missing outcome has probability 0.

    Returns
    -------
    float
        Half the L1 distance, in [0, 1].

    Raises
    ------
    InputError
        If the lengths differ, a probability is negative, or a sum differs from 1 by 1e-6 or more.

    Examples
    --------
    >>> isampler.total_variation([0.5, 0.5], [1, 0])
    0.5
    >>> isampler.total_variation({"a": 0.75, "b": 0.25}, {"b": 0.5, "c": 0.5})
    0.75
    """
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        outcomes = list({**first, **second})
        first, second = ([mapping.get(outcome, 0) for outcome in outcomes] for mapping in (first, second))
    first, second = _to_vector(first, "first"), _to_vector(second, "second")
    if len(first) != len(second):
        raise InputError(f"`first` has {len(first)} outcomes, but `second` has {len(second)}")
    for name, values in (("first", first), ("second", second)):
        if (values < 0).any() or abs(values.sum() - 1) >= 1e-6:
            raise InputError(f"`{name}` must be nonnegative with the sum 1, got the sum {values.sum():g}")
    return float(compute_distances(first, second))


def compute_distances(distributions: Array, target: Array) -> Array:
    """Return the total variation distance of each row of `distributions` from `target`."""
    return np.abs(distributions - target).sum(axis=-1) / 2


def metropolis(state_graph: Any, target: Distribution) -> Sparse:
    """Return the transition matrix of the lazy Metropolis chain with the stationary distribution `target`.

    The chain moves from x to each neighbor y with probability min(1, target[y] / target[x]) / (2Δ), where Δ
    is the maximum degree.

    Parameters
    ----------
    state_graph : networkx.Graph or array_like
        A connected graph on the states, or its adjacency matrix. Directions and self-loops are ignored.
    target : array_like or mapping
        A positive weight for each state, in node order or by node. It need not be normalized.

    Returns
    -------
    scipy.sparse.csr_array
        The transition matrix, with rows and columns in node order.

    Raises
    ------
    InputError
        If `state_graph` is empty or disconnected, or `target` lacks a positive weight for some state.

    Examples
    --------
    >>> isampler.metropolis([[0, 1, 0], [1, 0, 1], [0, 1, 0]], [1, 2, 1]).toarray()[1].tolist()
    [0.125, 0.75, 0.125]
    """
    adjacency, states = _to_adjacency(state_graph)
    if isinstance(target, Mapping):
        target = [target.get(state, 0) for state in states]
    weights = _to_vector(target, "target")
    if len(weights) != len(states) or not (weights > 0).all():
        raise InputError(f"`target` must have a positive weight for each of the {len(states)} states")
    if (component_count := connected_components(adjacency, return_labels=False)) != 1:
        raise InputError(f"`state_graph` must be connected, got {component_count} components")
    return apply_metropolis_filter(adjacency / (2 * max(adjacency.sum(axis=1).max(), 1)), np.log(weights))


def apply_metropolis_filter(proposal: Sparse, log_target: Array) -> Sparse:
    """Accept each move of the symmetric CSR `proposal` with probability min(1, target[y] / target[x])."""
    moves = proposal.copy()
    log_ratios = log_target[moves.indices] - np.repeat(log_target, np.diff(moves.indptr))
    moves.data *= np.exp(np.minimum(log_ratios, 0))
    return (moves + sparse.diags_array(np.maximum(1 - moves.sum(axis=1), 0))).tocsr()


def _to_adjacency(state_graph: Any) -> tuple[Sparse, list[Hashable]]:
    """Return the symmetric 0/1 adjacency matrix without self-loops, and the states in its row order."""
    states = None
    if hasattr(state_graph, "nodes"):
        states = list(state_graph)
        state_graph = nx.to_scipy_sparse_array(state_graph, weight=None) if states else []
    try:
        is_arc = sparse.csr_array(state_graph) != 0
        upper = sparse.triu(is_arc + is_arc.T, 1).astype(np.float64)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError("`state_graph` must be a nonempty NetworkX graph or square matrix") from error
    return sparse.csr_array(upper + upper.T), states or list(range(upper.shape[0]))


def _to_vector(values: Distribution, name: str) -> Array:
    try:
        vector = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be a sequence of numbers: {error}") from error
    if vector.ndim != 1 or not np.isfinite(vector).all():
        raise InputError(f"`{name}` must be a one-dimensional sequence of finite numbers")
    return vector
