"""Unproven samples, from chains whose diagnostics have passed."""

import math
from dataclasses import dataclass

from isampler.analysis.estimation.estimator import Estimator, summarize_target
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.model import Model
from isampler.graphs.reductions import reduce_model
from isampler.jit.backends import SERIAL_BACKEND
from isampler.jit.bit_parallel import allocate_zeroed_words
from isampler.jit.ops import LANES
from isampler.mcmc.replica_exchange import SWEEPS_PER_ROUND, Replicas, SweepModel
from isampler.methods.base import SampleGenerator, get_word_count
from isampler.planner.execution import ReductionSampler
from isampler.results import Diagnostics
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

VERTEX_TOLERANCE = 0.01
SPACING_FACTOR = 4  # a sample follows the converged state by this many times the sweeps per effective sample


@dataclass(frozen=True, eq=False)
class ChainSampler:
    """Each word of samples continues the converged `words` by `round_count` rounds, with its own draws."""

    model: SweepModel
    tilts: Array
    words: Array
    round_count: int
    is_picklable = True

    @property
    def seconds_per_sample(self) -> float:
        return self.model.predict_seconds(len(self.tilts), SWEEPS_PER_ROUND * self.round_count) / LANES

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        samples = allocate_zeroed_words(get_word_count(sample_count), self.model.vertex_count)
        for words in samples:
            replicas = Replicas(self.model, self.words, generator, SERIAL_BACKEND)
            replicas.run_exchange_rounds(self.tilts, 1, self.round_count, token, share_count=1)
            words[self.model.order] = replicas.get_words()[-1]
        return samples


def create_checked_sampler(
    model: Model, max_bytes: int, context: ExecutionContext
) -> tuple[SampleGenerator, Diagnostics]:
    """Return a sampler and its diagnostics, or raise UnprovenError, with them as its result, if they fail."""
    estimator, stop_reason = None, ""
    try:
        reduction = context.run_job(lambda _: reduce_model(model))
        is_reduced = reduction.reduced_model.graph.vertex_count > 0
        chain_model = reduction.reduced_model if is_reduced else model
        estimator = Estimator(chain_model, [0.0], max_bytes, context, vertex_tolerance=VERTEX_TOLERANCE)
        estimator.run_until_converged()
    except UnprovenError as error:
        stop_reason = str(error)
    diagnostics, failure = summarize_target(estimator, 0, stop_reason)
    if failure:
        raise UnprovenError(failure, diagnostics)
    assert estimator and diagnostics.effective_sample_size
    sweep_count = SPACING_FACTOR * LANES * estimator.window_sweep_count / diagnostics.effective_sample_size
    words, round_count = estimator.replicas.get_words(), math.ceil(sweep_count / SWEEPS_PER_ROUND)
    sampler = ChainSampler(estimator.model, estimator.tilts, words, round_count)
    return ReductionSampler(reduction, sampler) if is_reduced else sampler, diagnostics
