"""Fitting by stochastic approximation on persistent Glauber chains, as in adaptive CSMA.

Each step moves ln λ against the estimated error of the marginals, and the iterates of a stage are averaged
(Polyak and Juditsky). This proves nothing, but a step costs a few sweeps, and an exact sample hundreds.
"""

import numpy as np

from isampler.analysis.fit.state import Targets
from isampler.analysis.sampling.packing import count_free_samples
from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.jit.bit_parallel import allocate_zeroed_words, encode_probabilities, run_glauber_sweeps
from isampler.jit.ops import LANES
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

INITIAL_STEP_COUNT, INITIAL_GAIN, SWEEPS_PER_STEP = 64, 0.4, 2
RESIDUAL_EPS_FRACTION = 0.2  # the remainder of ε is reserved for the verification
SAMPLE_COUNT_FACTOR = 600  # the last stage averages this many samples, times variance / ε²
STAGNATION_STEP_COUNT, MAX_STEP_COUNT = 1 << 12, 1 << 20  # in one stage
MAX_MIXING_LOG_FUGACITY = 16.0  # above this, the chains are nearly frozen


class AdaptiveChains:
    """512 chains and their fugacities. Each stage has twice the steps of the last, and a smaller gain.

    `residual` is the maximum distance between the chains' marginals and the targets in the last stage.
    """

    def __init__(self, targets: Targets, fugacities: Array, context: ExecutionContext) -> None:
        self.targets, self.context, self.log_fugacities = targets, context, np.log(fugacities)
        self.words = allocate_zeroed_words(1, len(fugacities))
        self.generator = context.create_streams("fit").create_generator(0)
        self.step_count, self.residual = INITIAL_STEP_COUNT, 1.0

    def adapt_fugacities(self, eps: float, max_seconds: float) -> Array:
        """Return the fugacities after one stage, and any more that `eps` needs within `max_seconds`."""
        deadline = self.context.elapsed_seconds + max_seconds
        while True:
            previous, self.residual = self.residual, self.context.run_job(self._run_stage)
            self.context.report_progress("fitting", detail=f"largest error about {self.residual:.2g}")
            variance = estimate_max_variance(self.targets, self._get_free_probabilities())
            required_steps = max(SAMPLE_COUNT_FACTOR * variance / eps / eps / LANES, INITIAL_STEP_COUNT)
            required_steps *= 1 if self.residual <= RESIDUAL_EPS_FRACTION * eps else 16
            is_stagnant = self.step_count > STAGNATION_STEP_COUNT and self.residual > max(0.8 * previous, eps)
            log_fugacities = self.log_fugacities[self.targets.is_fitted]
            is_frozen = log_fugacities.max(initial=0) > MAX_MIXING_LOG_FUGACITY
            is_complete = self.step_count >= min(required_steps, MAX_STEP_COUNT)
            if is_complete or is_stagnant or is_frozen or self.context.elapsed_seconds > deadline:
                return self.targets.round_fugacities(log_fugacities)

    def draw_schedule(self, slot_count: int, token: CancellationToken) -> Array:
        """Return `slot_count` states of the chains, as a row of bits for each vertex."""
        states = [self._run_sweeps(4 * SWEEPS_PER_STEP, token).copy() for _ in range(slot_count // LANES)]
        return np.concatenate(states, axis=1).view(np.int64)

    def _run_stage(self, token: CancellationToken) -> float:
        """Return the maximum residual, averaged over the last three quarters of the stage."""
        graph, values, is_fitted = self.targets.graph, self.targets.values, self.targets.is_fitted
        scales = is_fitted / np.where(is_fitted, values * (1 - values), 1)
        gain, burn_in = INITIAL_GAIN * (INITIAL_STEP_COUNT / self.step_count) ** 0.5, self.step_count // 4
        log_sums, residual_sums = np.zeros((2, len(values)))
        for step in range(self.step_count):
            self._run_sweeps(SWEEPS_PER_STEP, token)
            marginals = count_free_samples(graph, self.words, LANES) / LANES * self._get_free_probabilities()
            residuals = np.where(is_fitted, values - marginals, 0)
            if step >= burn_in:
                log_sums, residual_sums = log_sums + self.log_fugacities, residual_sums + residuals
            self.log_fugacities += gain * (scales * residuals).clip(-4, 4)
        averaged_count, self.step_count = self.step_count - burn_in, 2 * self.step_count
        self.log_fugacities = np.where(is_fitted, log_sums / averaged_count, self.log_fugacities)
        return float(np.abs(residual_sums).max(initial=0)) / averaged_count

    def _get_free_probabilities(self) -> Array:
        return Model(self.targets.graph, self.log_fugacities).free_probabilities

    def _run_sweeps(self, sweep_count: int, token: CancellationToken) -> Array:
        graph, words = self.targets.graph, self.words[0]
        arrays = graph.indptr, graph.indices, encode_probabilities(self.log_fugacities)
        run_glauber_sweeps(*arrays, words, self.generator, sweep_count, token.cancel_flag)
        token.raise_if_cancelled()
        return words


def estimate_max_variance(targets: Targets, free_probabilities: Array) -> float:
    """Return the maximum variance of one sample's estimate of a marginal, if the targets are nearly met."""
    return float((targets.values * (free_probabilities - targets.values)).max(initial=0))
