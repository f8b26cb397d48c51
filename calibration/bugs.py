"""Faults to inject, as negative controls. Each function returns a context manager."""

from typing import Any
from unittest import mock

import numpy as np

from isampler.jit.bit_parallel import encode_probabilities
from isampler.mcmc.bounding import BoundingChain
from isampler.methods.ais.schedule import Schedule
from isampler.methods.truncated.proposal import Batch, Proposal


def bias_bernoulli_draws(module: str, factor: float) -> Any:
    """Multiply the odds of the module's draws by `factor`."""
    return mock.patch(
        f"isampler.{module}.encode_probabilities", lambda odds: encode_probabilities(odds + np.log(factor))
    )


def leave_backward_paths_nonempty() -> Any:
    """Make b₁ positive."""
    original = Schedule.compute_log_odds

    def compute_log_odds(*arguments: Any) -> Any:
        forward, backward = original(*arguments)
        return forward, np.where(np.isinf(backward), forward, backward)

    return mock.patch.object(Schedule, "compute_log_odds", compute_log_odds)


def discard_slow_lanes() -> Any:
    """Restart a lane that has not coalesced in time, instead of extending its past."""

    def draw_samples(chain: BoundingChain, generator: Any, word_count: int, token: Any) -> Any:
        samples = np.zeros((word_count, chain.vertex_count, 8), np.uint64)
        for words in samples:
            is_pending = np.ones(512, bool)
            while is_pending.any():
                states, is_coalesced = chain.run_forward(2 + chain.sweep_count // 6, generator, token)
                words |= states & np.packbits(is_coalesced & is_pending, bitorder="little").view(np.uint64)
                is_pending &= ~is_coalesced
        return samples, 0

    return mock.patch.object(BoundingChain, "draw_exact_samples", draw_samples)


def inflate_importance_weights() -> Any:
    original = Batch.sum_log_weights
    return mock.patch.object(Batch, "sum_log_weights", lambda batch: original(batch) + np.log(1.1))


def lower_weight_bound() -> Any:
    """Use an upper bound that many importance weights exceed."""
    return mock.patch.object(
        Proposal, "log_weight_bound", property(lambda self: (self.lower + self.upper) / 2)
    )
