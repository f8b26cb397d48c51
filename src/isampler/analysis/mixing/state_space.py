"""The state space of a small model, and each chain's transition matrix on it."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse

from isampler.analysis.mixing.kernels.enumeration import enumerate_sets
from isampler.analysis.mixing.markov import Sparse, apply_metropolis_filter
from isampler.arrays import Array
from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.mcmc.transition_rules import TransitionRule
from isampler.runtime.context import ExecutionContext

MAX_VERTEX_COUNT, MAX_STATE_COUNT, MAX_SWAP_PAIR_COUNT = 6000, 2_500_000, 200_000_000
MAX_DENSE_STATE_COUNT = 6000  # for the mixing time itself, which needs dense matrices
BYTES_PER_STATE, BYTES_PER_MEMBER, BYTES_PER_SWAP = 450, 125, 60  # at the peak of an analysis


@dataclass(frozen=True)
class StateSpace:
    """The independent sets, indexed by size and then in lexicographic order.

    There is an entry i for each member of each set: set `supersets[i]` is `subsets[i]` plus `members[i]`.
    """

    state_count: int
    supersets: Array
    subsets: Array
    members: Array

    def build_matrix(self, values: Array, columns: Array, width: int) -> Sparse:
        """Return the CSR array with `values[i]` at (`supersets[i]`, `columns[i]`)."""
        return sparse.csr_array((values, (self.supersets, columns)), shape=(self.state_count, width))

    def compute_log_weights(self, model: Model) -> Array:
        return np.bincount(self.supersets, model.log_weights[self.members], self.state_count).astype(float)


def list_states(graph: Graph, max_count: int, context: ExecutionContext) -> Array | None:
    """Return the `tree` of `enumerate_sets`, with a row for each state, or None above `max_count` states."""
    size = graph.vertex_count
    if size > MAX_VERTEX_COUNT or 1 + size + size * (size - 1) // 2 - graph.edges > max_count:
        return None
    adjacency, max_depth = np.zeros((size, size), np.uint8), max_count.bit_length() + 1
    adjacency[graph.tails, graph.indices] = 1
    workspace = np.empty((max_depth, size), np.int32), np.zeros((max_depth, 3), np.int64)
    tree = np.zeros((max_count, 3), np.int32)
    count = context.run_job(lambda token: enumerate_sets(adjacency, *workspace, tree, token.cancel_flag))
    return tree[:count].copy() if count > 0 else None


def require_states(graph: Graph, max_bytes: int, context: ExecutionContext) -> Array:
    """Return the tree of `list_states`, or raise InputError if its analysis would exceed a limit."""
    max_count = min(MAX_STATE_COUNT, max_bytes // BYTES_PER_STATE + 1)
    tree = list_states(graph, max_count, context)
    if tree is None and max_count == MAX_STATE_COUNT:
        raise InputError(
            f"exact analysis supports at most {MAX_STATE_COUNT:,} independent sets on {MAX_VERTEX_COUNT:,} "
            f"vertices ({MAX_DENSE_STATE_COUNT:,} sets for the exact mixing time); use `method='coupling'`"
        )
    if tree is None or BYTES_PER_STATE * len(tree) + BYTES_PER_MEMBER * int(tree[:, 0].sum()) > max_bytes:
        limit = f"the memory limit of {max_bytes / 1e6:,g} MB"
        raise InputError(f"exact analysis exceeds {limit}; increase `max_memory` or use `method='coupling'`")
    return tree


def build_state_space(tree: Array, vertex_count: int, context: ExecutionContext) -> StateSpace:
    """Index the sets of `tree`, and link each to its subsets with one member fewer."""
    order = np.argsort(tree[:, 0], kind="stable")
    sizes, last, parent = tree[order, 0], tree[order, 1], invert_permutation(order)[tree[order, 2]]
    keys = np.append(-1, (parent * vertex_count + last)[1:])  # ascending, for binary search
    members = subsets = np.empty((1, 0), np.int64)  # a row for each set of the current size
    entries, level_start = [(members.ravel(),) * 3], 0
    for size in range(1, sizes[-1] + 1):
        context.check_deadline()
        level = np.arange(*sizes.searchsorted([size, size + 1]))
        parent_rows = parent[level] - level_start
        subsets_with_last = keys.searchsorted(subsets[parent_rows] * vertex_count + last[level, None])
        subsets, level_start = np.column_stack((subsets_with_last, parent[level])), level[0]
        members = np.column_stack((members[parent_rows], last[level]))
        entries.append((np.repeat(level, size), subsets.ravel(), members.ravel()))
    return StateSpace(len(order), *(np.concatenate(x).astype(np.int32) for x in zip(*entries, strict=True)))


def invert_permutation(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


def build_transition_matrix(model: Model, rule: TransitionRule, space: StateSpace, max_bytes: int) -> Sparse:
    """Build the chain as the Metropolis chain that proposes each move at the larger of its two rates."""
    flip_rates = np.maximum(rule.add, rule.remove)[space.members]
    flips = space.build_matrix(flip_rates, space.subsets, space.state_count)
    proposal = flips + flips.T
    if len(rule.swap):
        swaps = _build_swaps(model.graph, rule, space, min(MAX_SWAP_PAIR_COUNT, max_bytes // BYTES_PER_SWAP))
        proposal = proposal + swaps.maximum(swaps.T)
    proposal = proposal.tocsr() / max(model.graph.vertex_count, 1)
    return apply_metropolis_filter(proposal, space.compute_log_weights(model))


def _build_swaps(graph: Graph, rule: TransitionRule, space: StateSpace, max_count: int) -> Sparse:
    """Return the swap probability between each two sets that extend the same subset."""
    if (pair_count := (np.bincount(space.subsets) ** 2).sum()) > max_count:
        limit = f"the limit of {max_count:,}; use `method='coupling'`"
        raise InputError(f"exact analysis of `chain='swap'` has {pair_count:,} pairs of sets, above {limit}")
    labeled = space.build_matrix(space.members + 1, space.subsets, space.state_count)
    leaving = sparse.csr_array(labeled @ labeled.sign().T)  # at (x, y): 1 + the member of x that y lacks
    leaving.data[leaving.indices == np.repeat(np.arange(space.state_count), np.diff(leaving.indptr))] = 0
    leaving.eliminate_zeros()
    entering = leaving.T.tocsr()
    leaving = entering.T.tocsr()  # transposing sorts the column indices, which aligns the two arrays
    rates = sparse.csr_array((rule.swap, graph.indices, graph.indptr), shape=(graph.vertex_count,) * 2)
    values = rates[entering.data - 1, leaving.data - 1]
    return sparse.csr_array((values, leaving.indices, leaving.indptr), shape=leaving.shape)
