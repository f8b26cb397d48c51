"""The mixing time τ from the transition matrix, by repeated squaring and then bisection.

The distance from each initial state is nonincreasing, so a state that is within ε is dropped. A comparison
with ε counts only if it holds for the worst rounding error; otherwise the result is an interval.
"""

import math

import numpy as np

from isampler.analysis.mixing.markov import Sparse
from isampler.analysis.mixing.matrix_powers import ROUNDOFF, MatrixPower
from isampler.analysis.mixing.orbits import Orbits
from isampler.analysis.mixing.result import Curve
from isampler.arrays import Array
from isampler.runtime.context import ExecutionContext

MAX_BISECTION_OPERATIONS = 6e11  # multiplications
MAX_CACHE_BYTES = 2.5e9  # for the powers that the bisection reuses
BYTES_PER_ENTRY = 5 * 8  # five dense matrices are in use at once, besides those
CURVE_POINT_COUNT = 100
MAX_CURVE_START_COUNT = 600  # with more orbits, the curve covers those that were farthest at some time


class MixingTimeSearch:
    """Maintains `lower` ≤ τ(`eps`) ≤ `upper`. `log_error` bounds the error in a state's log-weight."""

    def __init__(
        self,
        matrix: Sparse,
        orbits: Orbits,
        log_error: float,
        eps: float,
        max_bytes: int,
        context: ExecutionContext,
    ) -> None:
        order, self.orbits, self.eps, self.context = orbits.order, orbits, eps, context
        self.max_cache_bytes = max(min(MAX_CACHE_BYTES, max_bytes - BYTES_PER_ENTRY * len(order) ** 2), 0)
        self.stationary, self.ratio_error = normalize_logs(orbits.log_weights), 4 * log_error + 8 * ROUNDOFF
        error = 2 * self.ratio_error + ROUNDOFF * (np.diff(matrix.indptr).max() + 16)
        self.step = MatrixPower(1, None, matrix[order][:, order], error)
        self.powers: dict[int, MatrixPower] = {}  # by level, the base-2 logarithm of the exponent
        self.lower, self.upper, self.operation_count = 0, math.inf, 0.0
        self.farthest_starts: set[int] = set()
        self.starts = orbits.offsets[:-1]  # the initial states that may be farther than `eps` in `unmixed`
        self.unmixed = self._build_identity_rows(self.starts)  # at the latest time known to be before τ

    def _build_identity_rows(self, starts: Array) -> MatrixPower:
        return MatrixPower(0, None, (starts[:, None] == np.arange(self.step.row_count)).astype(float), 0.0)

    def find_bounds(self) -> None:
        self._update_bounds(self.unmixed)
        if self.upper == 0:
            return
        levels = range(self._square_until_mixed())
        for level in (*reversed(levels), *levels):  # the second pass covers times that rounding left open
            is_useful = self.unmixed.exponent + (1 << level) < self.upper
            if is_useful and (rows := self._advance_rows(self.unmixed, level)):
                self._update_bounds(rows)

    def _square_until_mixed(self) -> int:
        """Square the matrix until it has mixed or its error is too large, and return the number of levels."""
        power = MatrixPower(1, None, self.step.right.toarray(), self.step.error)
        for level in range(64):
            self.context.report_progress("powers of the matrix", level, detail=f"{power.exponent:,} steps")
            stepwise_cost = power.exponent * self.unmixed.count_operations(self.step)
            if self.unmixed.count_operations(power) < stepwise_cost:
                self.powers[level] = power
            while sum(cached.right.nbytes for cached in self.powers.values()) > self.max_cache_bytes:
                del self.powers[min(self.powers)]
            self._update_bounds(power.select_rows(self.starts))
            if self.upper <= power.exponent or power.error > min(self.eps, 0.25) + 1e-9:
                break
            power = power.compute_square(self.orbits, self.ratio_error, self.context)
            power = power.compress_rank(self.context) if level >= 6 else power
        return level + 1

    def _advance_rows(self, rows: MatrixPower, level: int) -> MatrixPower | None:
        """Return `rows` 2^`level` steps later, or None if that exceeds MAX_BISECTION_OPERATIONS."""
        options = [(self.step, 1 << level), *([(self.powers[level], 1)] if level in self.powers else [])]
        costs = [(rows.count_operations(power) + 1e6) * repeat_count for power, repeat_count in options]
        if self.operation_count + min(costs) > MAX_BISECTION_OPERATIONS:
            return None
        self.operation_count += min(costs)
        power, repeat_count = options[costs.index(min(costs))]
        for _ in range(repeat_count):
            rows = rows.multiply_by(power, self.context)
        return rows

    def _update_bounds(self, rows: MatrixPower) -> None:
        """Tighten the bounds with the `rows` of `starts` at a later time."""
        self.context.check_deadline()
        distances = rows.compute_distances(self.stationary)
        error = rows.error + self.ratio_error + 3 * ROUNDOFF * len(self.stationary) * rows.norm
        self.farthest_starts.update(self.starts[np.argsort(distances)[-4:]].tolist())
        if (max_distance := distances.max() + error) <= self.eps:
            self.upper = min(self.upper, rows.exponent)
        elif max_distance < 0.499:  # d(jt) ≤ (2 d(t))^j reaches an `eps` below the rounding error
            block_count = math.ceil(math.log(self.eps) / math.log(2 * max_distance) + 1e-9)
            self.upper = min(self.upper, rows.exponent * block_count)
        if distances.max() - error > self.eps:
            indices, self.lower = np.flatnonzero(distances + error > self.eps), rows.exponent + 1
            self.unmixed, self.starts = rows.select_rows(indices), self.starts[indices]

    def compute_curve(self, max_steps: float) -> Curve:
        """Return the worst-case distance at evenly spaced times up to `max_steps`."""
        starts, label = self.orbits.offsets[:-1], "worst-case distance"
        if len(starts) > MAX_CURVE_START_COUNT:
            starts = np.array(sorted(self.farthest_starts))
            label += f" over the {len(starts)} slowest initial states"
        rows: MatrixPower | None = self._build_identity_rows(starts)
        max_steps, distances, self.operation_count = max(max_steps, 8), {}, 0.0
        while rows and rows.exponent <= max_steps:
            distances[rows.exponent] = min(float(rows.compute_distances(self.stationary).max()), 1.0)
            rows = self._advance_rows(rows, int(max_steps / CURVE_POINT_COUNT).bit_length())
        return Curve(label, tuple(distances), tuple(distances.values()))


def normalize_logs(log_weights: Array) -> Array:
    """Return the probability distribution that is proportional to exp(`log_weights`)."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
