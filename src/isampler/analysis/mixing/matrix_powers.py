"""Rows of the powers of a transition matrix, each with a bound on its rounding error.

The norm is the maximum absolute row sum, so every exact power has norm 1. A high power has low numerical
rank, since only the slow eigenvectors remain, and is then stored as two low-rank factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from isampler.analysis.mixing.markov import Sparse, compute_distances
from isampler.analysis.mixing.orbits import Orbits
from isampler.arrays import Array
from isampler.runtime.context import ExecutionContext

ROUNDOFF = 1.01 * 2.0**-53  # bounds the relative error that each term adds to a sum
MIN_ENTRY = 1e-150  # smaller entries are flushed to 0, since subnormal products are very slow
BLOCK_ROW_COUNT = 384  # between checks of the deadline and of interrupts
SKETCH_RANK = 320  # low-rank factors have a lower rank than this
MAX_SPARSE_DENSITY = 0.05  # up to this fraction of nonzeros in a row, a sparse product is faster


@dataclass(frozen=True)
class MatrixPower:
    """`left @ right`, or `right` alone, is within `error` of some rows of P^`exponent`."""

    exponent: int
    left: Array | None
    right: Sparse  # dense, except for P itself
    error: float

    @property
    def row_count(self) -> int:
        return (self.right if self.left is None else self.left).shape[0]

    @cached_property
    def norm(self) -> float:
        """The norm of the product of the factors' absolute values, which scales the rounding errors."""
        if self.left is None:
            return 1 + self.error
        return float((np.abs(self.left) @ np.abs(self.right).sum(axis=1)).max())

    def select_rows(self, indices: Array) -> MatrixPower:
        if len(indices) == self.row_count:
            return self
        if self.left is None or len(indices) > len(self.right):
            factor = "right" if self.left is None else "left"
            return replace(self, **{factor: getattr(self, factor)[indices]})
        error = self.error + ROUNDOFF * len(self.right) * self.norm
        return MatrixPower(self.exponent, None, np.maximum(self.left[indices] @ self.right, 0), error)

    def compute_distances(self, stationary: Array) -> Array:
        """Return each row's total variation distance from `stationary`."""
        return np.concatenate([compute_distances(block, stationary) for block in self._iter_blocks()])

    def _iter_blocks(self) -> Iterator[Array]:
        for start in range(0, self.row_count, BLOCK_ROW_COUNT):
            rows = slice(start, start + BLOCK_ROW_COUNT)
            yield self.right[rows] if self.left is None else self.left[rows] @ self.right

    def count_operations(self, other: MatrixPower) -> float:
        """Return the cost of `multiply_by` in dense multiplications. A sparse one counts as 30."""
        entry_cost = other.right.size * (1 if isinstance(other.right, np.ndarray) else 30)
        return len(self.right) * entry_cost * (1 if other.left is None else 2)

    def multiply_by(self, other: MatrixPower, context: ExecutionContext) -> MatrixPower:
        """Return these rows `other.exponent` steps later. `other` must have all its rows."""
        right = np.empty_like(self.right)
        for start in range(0, len(right), BLOCK_ROW_COUNT):
            context.check_deadline()
            block = self.right[rows := slice(start, start + BLOCK_ROW_COUNT)]
            right[rows] = (block if other.left is None else block @ other.left) @ other.right
        is_dense, rank = isinstance(other.right, np.ndarray), 0 if other.left is None else len(other.right)
        term_count = right.shape[1] if is_dense else int(np.bincount(other.right.indices).max())
        return self._build_product(other, _flush_to_zero(right), term_count + rank)

    def compute_square(self, orbits: Orbits, ratio_error: float, context: ExecutionContext) -> MatrixPower:
        """Return the square. `ratio_error` bounds the relative error of a ratio of two states' weights.

        Only the representatives' rows are computed, in the columns of states of at least their weight.
        Automorphisms give the other rows, and reversibility gives the other columns.
        """
        if self.left is not None:
            return self.multiply_by(self, context)
        power, square, log_weights = self.right, np.empty_like(self.right), orbits.log_weights
        term_count = np.count_nonzero(power[orbits.offsets[:-1]], axis=1).max()
        for first_orbit in range(0, len(orbits.offsets) - 1, BLOCK_ROW_COUNT):
            context.check_deadline()
            offsets = orbits.offsets[first_orbit : first_orbit + BLOCK_ROW_COUNT + 1]
            representatives, start, end = offsets[:-1], offsets[0], offsets[-1]
            if term_count > MAX_SPARSE_DENSITY * len(power):
                product = power[representatives] @ power[:, start:]
            else:
                product = (sparse.csr_array(power[representatives]) @ power)[:, start:]
            square[representatives, start:] = _flush_to_zero(product)
            del product  # to limit the peak memory
            orbits.copy_rows(square, start, end)
            for row in range(start, end if end < len(power) else start, BLOCK_ROW_COUNT):
                rows = slice(row, min(row + BLOCK_ROW_COUNT, end))
                ratios = np.exp(log_weights[rows, None] - log_weights[end:])
                square[end:, rows] = _flush_to_zero(square[rows, end:] * ratios).T
        return self._build_product(self, square, term_count + ratio_error / ROUNDOFF)

    def _build_product(self, other: MatrixPower, right: Array, term_count: float) -> MatrixPower:
        """Return the product with `other`, whose factor `right` consists of sums of `term_count` terms."""
        error = self.error + other.error + self.error * other.error
        error += ROUNDOFF * (term_count + 1) * self.norm * other.norm
        return MatrixPower(self.exponent + other.exponent, self.left, right, error)

    def compress_rank(self, context: ExecutionContext) -> MatrixPower:
        """Return low-rank factors if they less than double the error, and otherwise `self`."""
        if self.left is not None or self.row_count < 3 * SKETCH_RANK:
            return self
        # A cheap test first: the rank of a submatrix is at most that of the matrix.
        rows = np.linspace(0, self.row_count - 1, 2 * SKETCH_RANK).astype(int)
        values = np.linalg.svd(self.right[rows][:, -2 * SKETCH_RANK :], compute_uv=False)
        if values[SKETCH_RANK - 10] > 1e-14 * values[0]:
            return self
        sketch = np.random.default_rng(0).standard_normal((SKETCH_RANK, self.row_count)) @ self.right
        context.check_deadline()
        basis, values, _ = np.linalg.svd(sketch.T, full_matrices=False)  # faster for a tall matrix
        if (rank := np.count_nonzero(values > 1e-14 * values[0])) > SKETCH_RANK - 10:
            return self
        context.check_deadline()
        factored = MatrixPower(self.exponent, self.right @ basis[:, :rank], basis[:, :rank].T.copy(), 0)
        pairs = zip(factored._iter_blocks(), self._iter_blocks(), strict=True)
        residual = 2.02 * max(compute_distances(*pair).max() for pair in pairs)
        residual += ROUNDOFF * rank * factored.norm
        return replace(factored, error=self.error + residual) if residual < self.error else self


def _flush_to_zero(entries: Array) -> Array:
    entries[np.abs(entries) < MIN_ENTRY] = 0
    return entries
