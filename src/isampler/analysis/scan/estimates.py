"""The values of a scan that have standard errors: unproven rows, and the order parameter of any row."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isampler.analysis.estimation.budget import join_reasons, limit_time
from isampler.analysis.estimation.estimator import Estimator, Target
from isampler.analysis.estimation.log_partition import check_log_count, iter_log_partitions
from isampler.analysis.estimation.windows import Averages, Sublattices, sum_moments
from isampler.analysis.sampling.batches import SamplerFactory
from isampler.analysis.scan.result import ScanRow
from isampler.arrays import Array
from isampler.errors import TimeLimitError, UnprovenError
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.mcmc.replica_exchange import to_cluster_means
from isampler.methods.bounds import Bounds
from isampler.planner.selection import Planner
from isampler.runtime.context import ExecutionContext
from isampler.stats.diagnostics import Estimate

STDERRS_PER_DENSITY_EPS = 4
VARIANCE_RELATIVE_STDERR = 0.01
BINDER_RELATIVE_STDERR = 0.01  # of the distance from the ordered limit 2/3
MIN_BINDER_STDERR, MIN_VARIANCE_STDERR = 2e-4, 1e-3
CONVERGENCE_TIME_FRACTION = 0.85
MAX_EXACT_ORDER_SECONDS = 1.5  # predicted, for averaging the chains that start from one row's exact samples


class System(NamedTuple):
    """The `model` at `fugacity`, whose vertices are `vertex_indices` of the input graph."""

    model: Model
    fugacity: float
    vertex_indices: Array
    included_indices: Array
    included_log_weight: float
    sublattice_indices: Array | None  # by vertex of the input graph; -1 for none

    def build_sublattices(self) -> Sublattices | None:
        if (indices := self.sublattice_indices) is None:
            return None
        count = int(indices.max()) + 1
        indices = np.where(indices < 0, count, indices)
        sizes, included_counts = (
            np.bincount(each, minlength=count)[:count] for each in (indices, indices[self.included_indices])
        )
        return Sublattices(indices[self.vertex_indices], sizes, included_counts)


def add_order_from_exact_samples(
    row: ScanRow, system: System, planner: Planner, context: ExecutionContext
) -> ScanRow:
    """Add the order parameter, averaged over chains that start from exact samples and so are stationary."""
    model, sublattices = system.model, system.build_sublattices()
    assert sublattices
    if not model.graph.vertex_count:
        moments = to_cluster_means(sum_moments(np.zeros((1, len(sublattices.sizes), LANES)), 0, sublattices))
        return replace(row, **_get_order_fields(Averages(moments, moments[:0], 0, 1, 1), row.vertices))
    estimator = None
    try:
        sampler = SamplerFactory(planner, False, context).create_sampler(model).sampler
        generator = context.create_streams("order parameter").create_generator(0)
        words = context.run_job(partial(sampler.draw_samples, generator, LANES))
        estimator = Estimator(model, [0.0], planner.max_bytes, context, sublattices, exact_words=words)
        estimator.run_until_converged()
        estimator.run_until_precise(_is_order_precise, MAX_EXACT_ORDER_SECONDS)
    except UnprovenError as error:
        if not (estimator and estimator.targets[0].averages):
            return replace(
                row, guarantee="unproven", reason=f"no exact samples for the order parameter: {error}"
            )
    averages = estimator.targets[0].averages
    assert averages
    if row.compressibility_error is None:  # the chains are more precise than the samples behind the density
        row = replace(
            row, **_to_fields("compressibility", averages.estimate_size_variance(), 1 / row.vertices)
        )
    return replace(row, **_get_order_fields(averages, row.vertices))


def iter_estimated_rows(
    rows: list[ScanRow], system: System, max_bytes: int, context: ExecutionContext
) -> Iterator[list[ScanRow]]:
    """Yield `rows` with their estimates, first to the precision of ln Z and then to that of the others.

    Either their fugacities all equal that of `system`, or each is that of every vertex.
    """
    row_tilts = [math.log(row.fugacity) - math.log(system.fugacity) if row.fugacity else 0.0 for row in rows]
    tilts, target_indices = np.unique(row_tilts, return_inverse=True)
    estimator, log_counts, stop_reason = None, dict[Target, Estimate](), ""
    sublattices, start_seconds = system.build_sublattices(), context.elapsed_seconds

    def is_precise(averages: Averages) -> bool:
        variance, max_stderr = (
            averages.estimate_size_variance(),
            rows[0].density_eps / STDERRS_PER_DENSITY_EPS,
        )
        return (
            averages.estimate_mean_size().stderr <= max_stderr * rows[0].vertices
            and variance.stderr <= max(VARIANCE_RELATIVE_STDERR * variance.value, MIN_VARIANCE_STDERR)
            and (not sublattices or _is_order_precise(averages))
        )

    def update_row(row: ScanRow, tilt: float, index: int) -> ScanRow:
        log_factor = system.included_log_weight + len(system.included_indices) * tilt
        checked = check_log_count(estimator, index, log_counts, stop_reason)
        checked = checked.restrict_to_bounds(log_factor, Bounds(None, row.log_lower, row.log_upper))
        fields: dict[str, Any] = {
            "reason": join_reasons(row.reason, checked.failure),
            "diagnostics": checked.diagnostics,
        }
        fields["seconds"] = row.seconds + (context.elapsed_seconds - start_seconds) / len(rows)
        if estimator and checked.diagnostics.converged and (averages := estimator.targets[index].averages):
            (size, stderr), scale = averages.estimate_mean_size(), 1 / row.vertices
            density = min(
                max((size + len(system.included_indices)) * scale, row.density_lower), row.density_upper
            )
            fields |= _to_fields("log_estimate", checked.estimate) if checked.estimate else {}
            fields["compressibility_error"] = None
            fields |= _to_fields("density", Estimate(density, stderr * scale))
            fields |= _to_fields("compressibility", averages.estimate_size_variance(), scale)
            fields |= _get_order_fields(averages, row.vertices) if sublattices else {}
        return replace(row, **fields)

    try:
        estimator = Estimator(system.model, tilts.tolist(), max_bytes, context, sublattices)
        try:
            with limit_time(context, CONVERGENCE_TIME_FRACTION):
                estimator.run_until_converged()
        except TimeLimitError as error:  # the rows that have converged still need ln Z
            stop_reason = str(error)
        for log_counts in iter_log_partitions(estimator, rows[0].eps / 2):  # noqa: B007 (`update_row` reads it)
            pass
        yield list(map(update_row, rows, row_tilts, target_indices, strict=True))
        estimator.run_until_precise(is_precise)
    except UnprovenError as error:
        stop_reason = str(error)
    yield list(map(update_row, rows, row_tilts, target_indices, strict=True))


def _is_order_precise(averages: Averages) -> bool:
    binder = averages.estimate_order().binder_cumulant
    return not binder.stderr > max(BINDER_RELATIVE_STDERR * (2 / 3 - binder.value), MIN_BINDER_STDERR)


def _get_order_fields(averages: Averages, vertex_count: int) -> dict[str, Any]:
    order, variance, binder = averages.estimate_order()
    fields = _to_fields("order_parameter", order) | _to_fields("susceptibility", variance, vertex_count)
    return fields | (_to_fields("binder_cumulant", binder) if math.isfinite(binder.stderr) else {})


def _to_fields(name: str, estimate: Estimate, scale: float = 1.0) -> dict[str, Any]:
    return {name: estimate.value * scale, f"{name}_stderr": estimate.stderr * scale}
