"""The time averages of one replica over one window of sweeps, and their diagnostics."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.jit.ops import LANES
from isampler.mcmc.replica_exchange import to_cluster_means
from isampler.stats import diagnostics
from isampler.stats.diagnostics import MAX_R_HAT, Estimate, compute_jackknife

# The rows of the moments. The size is measured from a constant offset, which avoids cancellation.
SIZE, SIZE_SQUARED, ORDER, ORDER_SQUARED, ORDER_FOURTH, MOMENT_COUNT = range(6)
VERTEX_CHUNK_SIZE = 4096
MAX_BURN_IN_R_HAT = 1.12  # half of such a window has at least 9 autocorrelation times


class Sublattices(NamedTuple):
    """The sublattices of the order parameter. A model's vertex in none has the index `len(sizes)`."""

    indices: Array  # by vertex of the model
    sizes: Array  # in the input graph
    included_counts: Array  # the vertices of each that are in every set, and so not in the model


class OrderEstimates(NamedTuple):
    """E|m|, Var |m| and the Binder cumulant 1 - E m⁴/(3 (E m²)²), which is NaN if m is always 0."""

    order_parameter: Estimate
    variance: Estimate
    binder_cumulant: Estimate


class Check(NamedTuple):
    """The worst values among the statistics of a window. `failure` is empty if all diagnostics pass.

    `is_burned_in` is the weaker condition, with MAX_BURN_IN_R_HAT, under which the next window may be used.
    """

    r_hat: float
    z_score: float
    effective_sample_size: float
    failure: str
    is_burned_in: bool


@dataclass(frozen=True, eq=False)
class Averages:
    """Time averages over `sweep_count` sweeps, by cluster of lanes.

    `moments` has MOMENT_COUNT rows, and `free_fractions` has a row for each vertex or none.
    """

    moments: Array
    free_fractions: Array
    size_offset: float
    sweep_count: int
    measurement_count: int

    def __add__(self, other: Averages) -> Averages:
        """Pool two windows with the same `size_offset`, weighted by their sweeps."""
        sweep_count = self.sweep_count + other.sweep_count
        weight = other.sweep_count / sweep_count
        return Averages(
            self.moments + weight * (other.moments - self.moments),
            self.free_fractions + weight * (other.free_fractions - self.free_fractions),
            self.size_offset,
            sweep_count,
            self.measurement_count + other.measurement_count,
        )

    def estimate_mean_size(self) -> Estimate:
        return compute_jackknife(lambda size: size + self.size_offset, self.moments[SIZE])

    def estimate_size_variance(self) -> Estimate:
        return compute_jackknife(_compute_variance, *self.moments[[SIZE, SIZE_SQUARED]])

    def estimate_order(self) -> OrderEstimates:
        order, squared, fourth = self.moments[[ORDER, ORDER_SQUARED, ORDER_FOURTH]]
        with np.errstate(divide="ignore", invalid="ignore"):
            binder = compute_jackknife(lambda second, fourth: 1 - fourth / (3 * second**2), squared, fourth)
        variance = compute_jackknife(_compute_variance, order, squared)
        return OrderEstimates(compute_jackknife(np.asarray, order), variance, binder)


def _compute_variance(mean: Array, mean_square: Array) -> Array:
    return np.maximum(mean_square - mean**2, 0)


def sum_moments(class_counts: Array, size_offset: float, sublattices: Sublattices | None) -> Array:
    """Return the sums by moment and lane, from counts by measurement, class and lane."""
    sums, sizes = np.zeros((MOMENT_COUNT, LANES)), class_counts.sum(axis=1) - size_offset
    sums[SIZE], sums[SIZE_SQUARED] = sizes.sum(axis=0), np.square(sizes).sum(axis=0)
    if sublattices:
        count = len(sublattices.sizes)
        shares = (class_counts[:, :count] + sublattices.included_counts[:, None]) / sublattices.sizes[:, None]
        squares = shares.var(axis=1) * (count**2 / (count - 1))
        sums[ORDER:] = [values.sum(axis=0) for values in (np.sqrt(squares), squares, np.square(squares))]
    return sums


def check_moments(halves: Array, half_draw_count: int, has_order: bool) -> list[tuple[str, Array]]:
    """Return each statistic's name, with its R-hat, z-score and effective sample size.

    `halves` has the means by half of the window, moment and lane.
    """
    rows = []
    for name, first, second in [("size", SIZE, SIZE_SQUARED), ("order parameter", ORDER, ORDER_SQUARED)]:
        means, squares = halves[:, first], halves[:, second]
        deviations = squares - 2 * means.mean() * means + means.mean() ** 2
        variance = deviations.mean()
        if variance <= diagnostics.RELATIVE_ROUNDING * squares.mean():  # the statistic is constant
            rows.append((f"the {name}", np.array([1.0, 0.0, 2 * half_draw_count * LANES])))
            continue
        earlier, later = to_cluster_means(np.stack((means, deviations), axis=1))
        group_z_score = diagnostics.compute_group_z_scores(earlier + later).max()
        z_score = max(group_z_score, diagnostics.compute_drift_z_scores(earlier, later).max())
        r_hat = diagnostics.compute_r_hat(means.var(), variance, half_draw_count)
        squared_error = float(diagnostics.compute_stderr((earlier[0] + later[0]) / 2)) ** 2
        sample_size = variance / max(squared_error, variance / (2 * half_draw_count * LANES))
        rows.append((f"the {name}", np.array([r_hat, z_score, sample_size])))
    return rows[: 1 + has_order]


def check_vertices(
    free_counts: Array, draw_count: int, probabilities: Array, tolerance: float
) -> tuple[Array, tuple[str, Array]]:
    """Return the free fractions by vertex and cluster, and the worst diagnostics of any vertex's marginal.

    `tolerance` is added to each variance, so that a state too rare to move a marginal by it cannot fail.
    """
    chunks, mean_squares = [], []
    for start in range(0, len(free_counts), VERTEX_CHUNK_SIZE):
        fractions = free_counts[start : start + VERTEX_CHUNK_SIZE] / draw_count
        chunks.append(to_cluster_means(fractions))
        mean_squares.append(np.einsum("ij,ij->i", fractions, fractions) / LANES)
    clusters = np.concatenate(chunks)
    means, scales = clusters.mean(axis=1), probabilities**2
    between, variances = scales * (np.concatenate(mean_squares) - means**2), scales * means * (1 - means)
    r_hat = diagnostics.compute_r_hat(between, variances + tolerance, draw_count).max()
    correlation = ((scales * diagnostics.compute_stderr(clusters) ** 2) / (variances + tolerance)).max()
    sample_size = 1 / max(correlation, 1 / (draw_count * LANES))
    z_score = diagnostics.compute_group_z_scores(clusters).max()
    return clusters, ("a vertex's marginal", np.array([r_hat, z_score, sample_size]))


def combine_checks(rows: list[tuple[str, Array]], statistic_count: int, unit_count: int) -> Check:
    names, (r_hats, z_scores, sample_sizes) = (
        [name for name, _ in rows],
        np.transpose([row for _, row in rows]),
    )
    r_hat, z_score, failure = float(r_hats.max()), float(z_scores.max()), ""
    if has_bias := z_score > diagnostics.get_max_z_score(statistic_count, unit_count):
        distance = f"by {z_score:.1f} standard errors" if z_score < 1000 else "completely"
        failure = f"the start groups or the halves of the run differ {distance} on {names[z_scores.argmax()]}"
    elif r_hat > MAX_R_HAT:
        failure = f"R-hat is {r_hat:.3f} for {names[r_hats.argmax()]}, above {MAX_R_HAT}"
    return Check(
        r_hat,
        z_score,
        float(math.floor(sample_sizes.min())),
        failure,
        not has_bias and r_hat <= MAX_BURN_IN_R_HAT,
    )
