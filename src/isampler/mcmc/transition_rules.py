"""The transition rules of the four chains, shared by the simulations and the exact analysis.

A step selects a vertex v uniformly. If v is occupied, it is removed with probability `remove[v]`. If it is
unoccupied and free, it is added with probability `add[v]`. If exactly one neighbor u is occupied, v replaces
u with the probability in `swap` for the arc from v to u.
"""

from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.mcmc.kernels.single_site import LOW_BIT_COUNT, UNIFORM_RANGE, StepTables
from isampler.option_types import CHAINS
from isampler.runtime.validation import validate_choice


class TransitionRule(NamedTuple):
    add: Array
    remove: Array
    swap: Array  # parallel to the graph's `indices`; empty for a chain without swaps


def build_transition_rule(model: Model, chain: str, fugacities: Array | None = None) -> TransitionRule:
    """Return the rule in floats, or in the arithmetic of `fugacities`, which may be Fractions."""
    validate_choice("chain", chain, CHAINS)
    graph, (values, unit) = model.graph, (model.log_weights, 0.0) if fugacities is None else (fugacities, 1)

    def cap_ratio(a: Array | float, b: Array | float) -> Array:
        """Return min(1, a / b) for two fugacities. Floats are logarithms, so that nothing overflows."""
        return np.exp(np.minimum(a - b, 0)) if fugacities is None else np.minimum(a / b, values[:1] ** 0)

    add, remove, swap = cap_ratio(values, unit), cap_ratio(unit, values), values[:0]
    scale = {"toggle": 1, "metropolis": 2}.get(chain, add + remove)
    add, remove = add / scale, remove / scale
    if chain == "swap":  # λ_v / (1 + max(λ_u, λ_v)) = min(1, λ_v / λ_u) max(p_u, p_v)
        tails, heads = graph.tails, graph.indices
        swap = cap_ratio(values[tails], values[heads]) * np.maximum(add[tails], add[heads]) / 4
    return TransitionRule(add, remove, swap)


def build_step_tables(model: Model, chain: str) -> StepTables:
    """Return the rule as thresholds for one uniform integer: low values add or swap, and high ones remove."""
    graph, rule = model.graph, build_transition_rule(model, chain)
    add, remove, swap = (np.rint(table * UNIFORM_RANGE).astype(np.int64) for table in rule)
    keep = UNIFORM_RANGE - remove
    if chain in ("glauber", "swap"):  # one threshold, from the smaller and thus more precise probability
        add = keep = np.where(add < remove, add, keep)
    swap = np.minimum(swap, add[graph.tails] >> 2) if len(swap) else swap  # the invariant of StepTables.swap
    uses_low_bits = any((table % (1 << LOW_BIT_COUNT)).any() for table in (add, keep, swap))
    return StepTables(graph.indptr, graph.indices, np.stack((add, keep), axis=1), swap, int(uses_low_bits))


def encode_state(graph: Graph, state: Array) -> Array:
    """Return the kernels' vertex codes for the 0/1 array `state`."""
    blocked_indices = graph.indices[np.repeat(state != 0, graph.degrees)]
    return (2 * np.bincount(blocked_indices, minlength=graph.vertex_count) + state).astype(np.int32)
