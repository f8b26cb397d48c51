"""Marginals conditional on the set's size: exact where that is tractable, and otherwise from exact samples.

Multiplying every fugacity by exp(t) does not change the distribution among the sets of one size. At a large
tilt t, the marginals are those of the maximum sets. For another size K, t makes K the mean size, and a
Fourier transform of characteristic functions selects the sets of that size.
"""

import cmath
import math
import threading
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from isampler.analysis.sampling import packing
from isampler.analysis.sampling.batches import (
    PLANNED_SAMPLE_COUNT,
    PlannedSampler,
    SamplerFactory,
    iter_packed_batches,
)
from isampler.analysis.sampling.marginals import (
    MarginalEstimates,
    bound_binomial_probabilities,
    compute_z_score,
)
from isampler.arrays import Array
from isampler.errors import InputError, UnprovenError
from isampler.graphs.components import label_components
from isampler.graphs.model import Model
from isampler.methods.base import Goal, SampleGenerator, Task
from isampler.planner.selection import Planner
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import FOURIER_LINK_SECONDS, MAX_EXACT_SECONDS
lazy from isampler.analysis.diagram.construction import DecisionDiagram, build_diagram
lazy from isampler.analysis.diagram.kernels import evaluation as kernels

UNIT_ROUNDOFF = 2.0**-53
NEGLIGIBLE_LOG_PROBABILITY = 40
MAX_EXACT_ERROR = 1e-6  # a result with a larger rounding error is not called exact
MAX_TILT_STEP_COUNT, MEAN_SIZE_TOLERANCE = 80, 0.25
TILT_PASS_COUNT = 24  # the typical cost of finding the tilt, in frequencies
CHERNOFF_TILTS, MIN_CHERNOFF_PERIOD = (0.15, 0.5, 1.5), 64
FOURIER_BYTES_PER_LINK, TASK_COUNT = 48, 32
PILOT_SAMPLE_COUNT = 1 << 14  # for a lower bound on the acceptance probability
# The fractions of δ for that bound, for the complete run, and for all points at which the run can be cut.
PILOT_DELTA_FRACTION, COMPLETE_DELTA_FRACTION, CUT_DELTA_FRACTION = 0.05, 0.9, 0.05


def compute_size_marginals(
    model: Model,
    size: int | Literal["max"],
    eps: float,
    delta: float,
    planner: Planner,
    context: ExecutionContext,
) -> MarginalEstimates:
    """Return bounds on the marginals at `size`, which hold together with probability 1 - `delta`.

    Raise InputError if no set has that size. Any other failure leaves valid bounds and a `reason`.
    """
    zeros = np.zeros(vertex_count := model.graph.vertex_count)
    estimates = MarginalEstimates(zeros + np.nan, zeros.copy(), zeros + 1)
    if size != "max" and not 0 <= size <= vertex_count:
        raise _create_size_error(model)
    exact_methods = [
        method for method in planner.methods if {"largest samples", "marginals"} <= method.goals.keys()
    ]
    try:
        if size == 0 or not vertex_count:
            result: tuple[Array, float] | None = zeros, 0.0
        elif size == "max":
            result = _compute_at_maximum_size(model, replace(planner, methods=exact_methods), context)
        else:
            result = _compute_at_size(model, size, planner.max_bytes, context) if exact_methods else None
        if result and result[1] <= min(eps, MAX_EXACT_ERROR):
            values, error = result
            estimates.record_marginals(np.arange(vertex_count), values, values - error, values + error)
        else:
            factory, task = ErrorTrackingFactory(planner, False, context), Task("marginals", eps, delta)
            _sample_marginals(model, None if size == "max" else size, task, factory, estimates)
    except UnprovenError as error:
        estimates.reason = str(error)
    return estimates


def _create_size_error(model: Model) -> InputError:
    return InputError("no independent set has the requested `size`", model.graph.name)


def _compute_dominating_tilts(model: Model) -> Array:
    """Return for each vertex a tilt at which its component's smaller sets have a probability below e^-40."""
    component_indices = label_components(model.graph)
    tilts = np.bincount(component_indices, math.log(2) + np.abs(model.log_weights))
    return tilts[component_indices] + NEGLIGIBLE_LOG_PROBABILITY


def _compute_at_maximum_size(
    model: Model, planner: Planner, context: ExecutionContext
) -> tuple[Array, float] | None:
    tilted = Model(model.graph, model.log_weights + _compute_dominating_tilts(model))
    plan = planner.make_plan(tilted, Task("marginals"), context)
    if plan.reason or plan.reduced:
        return None
    values, max_error = np.empty(model.graph.vertex_count), 0.0
    for candidate in plan.candidates:
        values[candidate.submodel.vertex_indices], error = candidate.solver.compute_marginals(context)
        max_error = max(max_error, error)
    tilt_error = math.expm1(min(2 * UNIT_ROUNDOFF * tilted.log_weights.sum(), 1))
    return values, max_error + tilt_error + math.exp(-NEGLIGIBLE_LOG_PROBABILITY)


def _compute_at_size(
    model: Model, size: int, max_bytes: int, context: ExecutionContext
) -> tuple[Array, float] | None:
    """Return the marginals and a bound on their error, which docs/guarantees.md derives."""
    context.report_progress("planning")
    diagram = context.run_job(partial(build_diagram, model.graph, max_bytes // 8))
    if not diagram:
        return None
    if size > diagram.independence_number:
        raise _create_size_error(model)
    link_count, vertex_count = len(diagram.arrays.links), model.graph.vertex_count
    max_pass_count = min(MAX_EXACT_SECONDS, context.time_limit) / (FOURIER_LINK_SECONDS * (link_count + 1))
    if max_pass_count < TILT_PASS_COUNT:
        return None
    probabilities, magnitude, period = context.run_job(partial(_tilt_to_mean_size, model, diagram, size))
    if max_pass_count < period // 2:
        return None
    semaphore = threading.Semaphore(max(max_bytes // 2 // (FOURIER_BYTES_PER_LINK * (link_count + 1)), 1))

    def sum_frequencies(frequencies: range, token: CancellationToken) -> Array:
        sums = np.zeros(vertex_count + 1)
        with semaphore:
            for frequency in frequencies:
                results = _evaluate_angle(diagram, probabilities, math.tau * frequency / period, token)
                phase = cmath.rect(2 if frequency else 1, -math.tau * (frequency * size % period) / period)
                sums += (phase * results).real  # the frequency -f gives the conjugate
        return sums

    tasks = [range(first, period // 2 + 1, TASK_COUNT) for first in range(min(TASK_COUNT, period // 2 + 1))]
    sums = np.zeros(vertex_count + 1)
    for index, task_sums in enumerate(context.map_batches(sum_frequencies, tasks), 1):
        sums += task_sums / period
        context.report_progress("counting exactly", index, len(tasks))
    sum_error = 1.01 * UNIT_ROUNDOFF * (32 * (vertex_count + 2) + 2 * link_count + period)
    if sums[0] <= 2 * sum_error:
        return None
    values = np.empty(vertex_count)
    values[diagram.vertex_indices] = (sums[1:] / sums[0]).clip(0, 1)
    weight_error = math.expm1(min(32 * UNIT_ROUNDOFF * vertex_count * (magnitude + 1), 1))
    return values, 2 * sum_error / (sums[0] - sum_error) + weight_error


def _tilt_to_mean_size(
    model: Model, diagram: DecisionDiagram, size: int, token: CancellationToken
) -> tuple[Array, float, int]:
    """Find a tilt with a mean near `size`. Return its branch probabilities, magnitude and Fourier period.

    By Chernoff's bound, the sizes that are at least the period away from `size` are negligible.
    """
    log_weights = np.append(0, model.log_weights[diagram.vertex_indices] - np.median(model.log_weights))

    def evaluate_tilt(tilt: float) -> tuple[Array, float, float]:
        token.raise_if_cancelled()
        values = np.zeros(len(diagram.arrays.max_sizes))
        magnitude = kernels.compute_probabilities(diagram.arrays, log_weights + tilt, values) + abs(tilt)
        log_partition, values[0] = values[0], 1
        return values, magnitude, log_partition

    low, tilt, high = -math.inf, 0.0, math.inf
    for step_index in range(1, MAX_TILT_STEP_COUNT + 1):
        probabilities, magnitude, log_partition = evaluate_tilt(tilt)
        deficit = size - _evaluate_angle(diagram, probabilities, 0.0, token)[1:].real.sum()
        if abs(deficit) <= MEAN_SIZE_TOLERANCE or step_index == MAX_TILT_STEP_COUNT:
            break
        low, high = (tilt, high) if deficit > 0 else (low, tilt)
        tilt = (low + high) / 2 if math.isfinite(high - low) else tilt + math.copysign(1 + abs(tilt), deficit)
    period = max(size, diagram.independence_number - size) + 1
    for step in CHERNOFF_TILTS if period > MIN_CHERNOFF_PERIOD else ():
        log_moments = (evaluate_tilt(tilt + each)[2] - log_partition - each * size for each in (-step, step))
        period = min(period, math.ceil((max(log_moments) + NEGLIGIBLE_LOG_PROBABILITY) / step))
    return probabilities, magnitude, period | 1


def _evaluate_angle(
    diagram: DecisionDiagram, probabilities: Array, angle: float, token: CancellationToken
) -> Array:
    token.raise_if_cancelled()
    shapes = (2, len(probabilities)), len(diagram.arrays.links), len(diagram.arrays.parents)
    buffers, products, results = (np.empty(shape, np.complex128) for shape in shapes)
    kernels.compute_characteristic_functions(diagram.arrays, probabilities, angle, buffers, products, results)
    return results


@dataclass(frozen=True, eq=False)
class ErrorTrackingFactory(SamplerFactory):
    """Appends the rounding error of each sampler, in total variation, to `rounding_errors`."""

    rounding_errors: list[float] = field(default_factory=list)

    def create_sampler(self, model: Model, goal: Goal = "samples") -> PlannedSampler:
        plan = self.planner.make_plan(model, Task(goal, sample_count=PLANNED_SAMPLE_COUNT), self.context)
        if plan.reason:
            raise UnprovenError(f"exact sampling is intractable: {plan.reason}")
        self.rounding_errors.append(plan.bound_rounding_error(model))
        return PlannedSampler(plan.create_sampler(self.context), "")


def _create_sampler(
    model: Model, size: int | None, delta: float, factory: ErrorTrackingFactory, embedding: packing.Embedding
) -> tuple[SampleGenerator, float]:
    """Return a sampler and a bound on its bias. Rejection divides that by the acceptance probability."""
    if size is None:
        return factory.create_sampler(model, "largest samples").sampler, factory.rounding_errors[-1]
    sampler = factory.create_tilted_sampler(model, size).sampler
    batches = iter_packed_batches(sampler, embedding, PILOT_SAMPLE_COUNT, None, factory.context)
    is_accepted = np.concatenate([packing.count_members(rows) == size for rows in batches])
    counts, z_score = is_accepted.sum(keepdims=True), compute_z_score(1, delta)
    min_acceptance = bound_binomial_probabilities(counts, len(is_accepted), z_score)[1, 0]
    return sampler, 2 * factory.rounding_errors[-1] / max(min_acceptance, 1e-300)


def _sample_marginals(
    model: Model, size: int | None, task: Task, factory: ErrorTrackingFactory, estimates: MarginalEstimates
) -> None:
    """Each sample count has a fixed part of δ, so the bounds are valid wherever the run stops."""
    vertex_count, indices = model.graph.vertex_count, np.arange(model.graph.vertex_count)
    embedding, counts = packing.Embedding(vertex_count, indices, indices[:0]), np.zeros(vertex_count + 1, int)
    sampler, bias = _create_sampler(model, size, PILOT_DELTA_FRACTION * task.delta, factory, embedding)
    if (eps := task.eps - bias) <= bias:
        raise UnprovenError("`eps` is below the rounding error of sampling at this `size`")
    z_score = compute_z_score(vertex_count, COMPLETE_DELTA_FRACTION * task.delta)
    required_count = math.ceil((z_score / (2 * eps)) ** 2 + 2 / eps)  # so that 1/N + z/(2√N) ≤ `eps`
    try:
        with closing(
            iter_packed_batches(sampler, embedding, required_count, size, factory.context)
        ) as batches:
            while counts[-1] < required_count:
                rows = next(batches)[: required_count - counts[-1]]
                members = np.unpackbits(rows.view(np.uint8), axis=1, count=vertex_count, bitorder="little")
                counts += np.append(members.sum(axis=0, dtype=np.int32), len(rows))
                factory.context.report_progress("sampling", counts[-1], required_count)
    finally:
        if sample_count := int(counts[-1]):
            if sample_count < required_count:
                z_score = compute_z_score(vertex_count, CUT_DELTA_FRACTION * task.delta / required_count)
            values, lower, upper = bound_binomial_probabilities(counts[:-1], sample_count, z_score)
            estimates.record_marginals(indices, values, lower - bias, upper + bias)
            estimates.sample_count = sample_count
