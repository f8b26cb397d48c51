"""Planning a sampler, and drawing its samples in numbered batches of packed rows.

Multiplying every fugacity by one factor leaves the distribution among the sets of one size unchanged. So
samples of a fixed size are exact samples at a factor that makes the size likely, filtered by rejection. The
logarithm of the factor is the *tilt*.
"""

import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from isampler.analysis.estimation.budget import join_reasons, limit_planner, limit_time
from isampler.analysis.sampling import packing
from isampler.arrays import Array
from isampler.errors import InputError, UnprovenError
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.methods.base import Goal, SampleGenerator, Task
from isampler.planner.execution import choose_batch_size
from isampler.planner.selection import Planner
from isampler.results import Diagnostics
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext, RandomStreams
from isampler.runtime.validation import reject_parameter, validate_integer
lazy from isampler.analysis.estimation.samples import create_checked_sampler

PLANNED_SAMPLE_COUNT = 512  # fixed, so that a seed gives the same samples however many are drawn
MAX_TILT_STEP_COUNT = 60
MAX_LOG_WEIGHT = 709.79  # just above ln of the largest float64, which bounds the weights of any input


class PlannedSampler(NamedTuple):
    """A sampler. If its samples are not exact, `reason` says why, and it has passed `diagnostics`."""

    sampler: SampleGenerator
    reason: str = ""
    diagnostics: Diagnostics | None = None


def validate_size(size: int | str | None) -> int | None:
    """Return an integer `size`, or None for "max" and None. Raise InputError for any other value."""
    if isinstance(size, str) and size != "max":
        reject_parameter("size", "an integer or 'max'", size)
    return None if size is None or size == "max" else validate_integer("size", size)


@dataclass(frozen=True, eq=False)
class SamplerFactory:
    """Plans samplers. No sample is abandoned after planning, since that would bias the others."""

    planner: Planner
    best_effort: bool
    context: ExecutionContext

    def create_sampler(self, model: Model, goal: Goal = "samples") -> PlannedSampler:
        if not self.best_effort or goal != "samples":
            return self._create_exact_sampler(self.planner, model, goal)
        try:
            with limit_time(self.context):
                planner = limit_planner(self.planner, model, self.context)
                return self._create_exact_sampler(planner, model, goal)
        except UnprovenError as error:
            reason = str(error)
        try:
            sampler, diagnostics = create_checked_sampler(model, self.planner.max_bytes, self.context)
        except UnprovenError as error:
            raise UnprovenError(join_reasons(reason, str(error)), error.result) from None
        return PlannedSampler(sampler, reason, diagnostics)

    def _create_exact_sampler(self, planner: Planner, model: Model, goal: Goal) -> PlannedSampler:
        plan = planner.make_plan(model, Task(goal, sample_count=PLANNED_SAMPLE_COUNT), self.context)
        if plan.reason:
            raise UnprovenError(f"exact sampling is intractable: {plan.reason}")
        return PlannedSampler(plan.create_sampler(self.context))

    def create_tilted_sampler(self, model: Model, size: int) -> PlannedSampler:
        """Find a tilt at which `size` is likely, by Newton's method on pilots, safeguarded by bisection."""
        vertex_count = model.graph.vertex_count
        no_set_error = InputError("no independent set has the requested `size`", model.graph.name)
        if not 0 <= size <= vertex_count:
            raise no_set_error
        # From this tilt on, the maximum independent sets outweigh all others together by e^40.
        max_tilt = vertex_count * math.log(2) + float(np.abs(model.log_weights).sum()) + 40
        low, tilt, high = -math.inf, -float(np.median(model.log_weights)) if vertex_count else 0.0, math.inf
        for _ in range(MAX_TILT_STEP_COUNT):
            planned = self._create_sampler_at_tilt(model, tilt)
            sizes = self._draw_pilot_sizes(planned.sampler, vertex_count)
            deficit, acceptance = size - sizes.mean(), np.mean(sizes == size)
            if acceptance >= 0.2 or (acceptance and (abs(deficit) <= sizes.std() or high - low < 0.1)):
                return planned
            if tilt >= max_tilt and sizes.max() < size and not planned.reason:
                raise no_set_error
            if tilt >= max_tilt and deficit > 0:
                break
            low, high = (tilt, high) if deficit > 0 else (low, tilt)
            tilt += float(np.clip(deficit / (sizes.var() + 1e-9), -1 - abs(tilt), 1 + abs(tilt)))
            tilt = min(tilt if low < tilt < high else (low + high) / 2, max_tilt)
        raise UnprovenError("sets of the requested `size` are too rare at every fugacity to be sampled")

    def _create_sampler_at_tilt(self, model: Model, tilt: float) -> PlannedSampler:
        """Beyond the range of float64, use only the methods that support the limit of an infinite tilt."""
        model, methods = Model(model.graph, model.log_weights + tilt), self.planner.methods
        if np.abs(model.log_weights).max(initial=0) > MAX_LOG_WEIGHT:
            methods = [method for method in methods if "largest samples" in method.goals]
            if not methods:
                raise UnprovenError("the requested `size` needs fugacities beyond the range of `method`")
        self.planner.caches.clear()  # the pilots at other tilts would only hold memory
        return replace(self, planner=replace(self.planner, methods=methods)).create_sampler(model)

    def _draw_pilot_sizes(self, sampler: SampleGenerator, vertex_count: int) -> Array:
        sample_count = max(choose_batch_size(sampler, vertex_count), LANES)
        generator = self.context.create_streams("size pilot").create_generator(0)
        words = self.context.run_job(partial(sampler.draw_samples, generator, sample_count))
        return packing.count_members(packing.from_lanes(words))


@dataclass(frozen=True, eq=False)
class SampleJob:
    """Returns one batch as packed rows. If `size` is given, samples of other sizes are rejected."""

    sampler: SampleGenerator
    batch_size: int
    streams: RandomStreams
    embedding: packing.Embedding
    size: int | None

    def __call__(self, batch_index: int, token: CancellationToken) -> Array:
        words = self.sampler.draw_samples(self.streams.create_generator(batch_index), self.batch_size, token)
        rows = packing.from_lanes(self.embedding.embed_samples(words))[: self.batch_size]
        return rows if self.size is None else rows[packing.count_members(rows) == self.size]


def iter_packed_batches(
    sampler: SampleGenerator,
    embedding: packing.Embedding,
    sample_count: int,
    size: int | None,
    context: ExecutionContext,
) -> Generator[Array]:
    """Return batches of packed rows with at least `sample_count` samples in total, of `size` if given."""
    batch_size = choose_batch_size(sampler, len(embedding.vertex_indices))
    if size is None:
        batch_size = min(batch_size, max(sample_count, 1))
    batch_indices = range(-(-sample_count // batch_size)) if size is None else itertools.count()
    job = SampleJob(sampler, batch_size, context.create_streams("samples"), embedding, size)
    return context.map_batches(job, batch_indices, is_picklable=sampler.is_picklable)
