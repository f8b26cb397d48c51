"""The spectral gap and the conductance of a reversible chain."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import cholesky, eigh
lazy from scipy.linalg.blas import dtrsv
lazy from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from isampler.analysis.mixing.markov import Sparse
from isampler.analysis.mixing.state_space import invert_permutation
from isampler.arrays import Array
from isampler.runtime.context import ExecutionContext

MAX_DIRECT_STATE_COUNT = 1000  # up to this, LAPACK is faster than Lanczos iteration
DENSE_RESTART_COUNT, SPARSE_RESTART_COUNT = 25, 200  # of Lanczos iteration, with and without a dense fallback
DIAGONAL_SHIFT = 1e-13  # keeps the deflated Laplacian positive definite
MAX_CONDUCTANCE_STATE_COUNT = 20
MAX_RELATIVE_RESIDUAL = 1e-3  # a gap is reported only if an eigenvalue is within this relative distance


def compute_gap(
    matrix: Sparse, stationary: Array, is_dense: bool, context: ExecutionContext
) -> tuple[float | None, Array]:
    """Return the spectral gap, or None if it is unresolved, and its eigenvector of the symmetrized matrix.

    `is_dense` is True if a dense matrix fits in memory.
    """
    moves = matrix - sparse.diags_array(matrix.diagonal())
    roots, null = moves.sqrt(), np.sqrt(stationary)  # `null` spans the Laplacian's null space
    laplacian = sparse.csr_array(sparse.diags_array(moves.sum(axis=1)) - roots.multiply(roots.T))
    for vector in _iter_eigenvectors(laplacian, null, is_dense, context):
        vector -= null * (null @ vector)
        vector /= np.linalg.norm(vector)
        image = laplacian @ vector
        gap = float(vector @ image)
        residual = float(np.linalg.norm(image - gap * vector)) + 1e-16 * laplacian.diagonal().max()
        if residual <= 1e-5 * gap:
            break
    return gap if residual <= MAX_RELATIVE_RESIDUAL * gap else None, vector


def _iter_eigenvectors(
    laplacian: Sparse, null: Array, is_dense: bool, context: ExecutionContext
) -> Iterator[Array]:
    """Yield at least one approximation to the gap's eigenvector, in order of increasing accuracy and cost."""

    def run_lanczos(apply_operator: Callable[[Array], Array]) -> Iterator[Array]:
        """Yield the top eigenvector of a symmetric operator, at a loose and then a tight tolerance."""

        def apply_with_deadline(values: Array) -> Array:
            context.check_deadline()
            return apply_operator(values)

        operator = LinearOperator(laplacian.shape, apply_with_deadline, dtype=np.float64)
        vector = initial_vector
        try:
            for tolerance in (1e-9, 0.0):
                vector = eigsh(operator, 1, which="LA", v0=vector, tol=tolerance, maxiter=restarts)[1][:, 0]
                yield vector
        except ArpackError:
            yield vector

    if len(null) <= (MAX_DIRECT_STATE_COUNT if is_dense else 2):
        yield eigh(_deflate_laplacian(laplacian, null), subset_by_index=(0, 0), overwrite_a=True)[1][:, 0]
        return
    initial_vector = np.random.default_rng(0).standard_normal(len(null))
    restarts = DENSE_RESTART_COUNT if is_dense else SPARSE_RESTART_COUNT
    # The symmetrized transition matrix plus 2I, with its top eigenvalue moved below all others.
    yield from run_lanczos(lambda x: 3 * x - laplacian @ x - 2.5 * null * (null @ x))
    if is_dense:  # a slow chain's smallest eigenvalues are clustered, but their inverses are well separated
        deflated = _deflate_laplacian(laplacian, null)
        deflated[np.diag_indices(len(null))] += DIAGONAL_SHIFT
        with suppress(np.linalg.LinAlgError):
            factor = context.run_job(lambda _: cholesky(deflated.T, overwrite_a=True, check_finite=False))
            yield from run_lanczos(lambda x: dtrsv(factor, dtrsv(factor, x, trans=1)))


def _deflate_laplacian(laplacian: Sparse, null: Array) -> Array:
    """Return the dense Laplacian, with its eigenvalue 0 moved above all others."""
    deflated, entries = np.outer(2.5 * null, null), laplacian.tocoo()
    deflated[entries.row, entries.col] += entries.data
    return deflated


def compute_conductance(matrix: Sparse, log_weights: Array) -> float:
    """Return the minimum over all cuts of the ergodic flow divided by the smaller side's probability.

    The sums are in the log domain, since a state whose probability underflows can still be the bottleneck.
    """
    with np.errstate(divide="ignore"):
        log_flows = log_weights[:, None] + np.log(matrix.toarray())
    log_flows = np.maximum(log_flows, log_flows.T)  # equal, unless one direction's probability underflows
    log_cuts = np.full(1, -np.inf)
    for state in range(len(log_weights)):  # bit i of a cut's index is set if state i is inside
        to_inside = _sum_subsets(log_flows[state, :state])
        log_cuts = np.logaddexp(np.tile(log_cuts, 2), np.concatenate((to_inside, to_inside[::-1])))
    log_masses = _sum_subsets(log_weights)[1:-1]
    return float(np.exp((log_cuts[1:-1] - np.minimum(log_masses, log_masses[::-1])).min()))


def _sum_subsets(log_values: Array) -> Array:
    """Return the log-sum of each subset of `log_values`, indexed by bit mask."""
    sums = np.full(1, -np.inf)
    for value in log_values:
        sums = np.concatenate((sums, np.logaddexp(sums, value)))
    return sums


def bound_conductance(matrix: Sparse, stationary: Array, eigenvector: Array) -> float:
    """Return an upper bound on the conductance: that of the best sweep cut along `eigenvector`."""
    size, tiny = len(stationary), np.finfo(np.float64).tiny
    order = np.argsort(eigenvector / np.sqrt(stationary + tiny))
    ranks = invert_permutation(order).astype(np.int32)
    sources, targets = np.repeat(ranks, np.diff(matrix.indptr)), ranks[matrix.indices]
    is_forward, masses = sources < targets, stationary[order]
    sources, targets = sources[is_forward], targets[is_forward]
    flows = masses[sources] * matrix.data[is_forward]
    cuts = np.cumsum(np.bincount(sources, flows, size) - np.bincount(targets, flows, size))[:-1]
    min_masses = np.minimum(np.cumsum(masses)[:-1], np.cumsum(masses[::-1])[-2::-1]) + tiny
    best = np.argmin((np.abs(cuts) + 1e-16) / min_masses)  # cumulative sums cancel, so this cut is recomputed
    return min(float((flows[(sources <= best) & (targets > best)].sum() + tiny) / min_masses[best]), 1.0)
