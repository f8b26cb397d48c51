"""The coalescence test within a method's resource limits."""

from isampler.graphs.submodel import Submodel
from isampler.mcmc.bounding import BYTES_PER_VERTEX
from isampler.mcmc.coalescence_test import (
    RETRY_COST_FACTOR,
    SLOW_REASON,
    CoalescenceReport,
    check_coalescence,
)
from isampler.methods.base import NotApplicable, PlanningContext, ResourceLimits
from isampler.runtime.number_format import format_bytes


def check_coalescence_within(
    submodel: Submodel,
    limits: ResourceLimits,
    planning: PlanningContext,
    bytes_per_vertex: int = BYTES_PER_VERTEX,
) -> CoalescenceReport | NotApplicable:
    """Return the report, unless one batch of the method or the pilot itself would exceed `limits`."""
    if (byte_count := bytes_per_vertex * len(submodel)) > limits.max_bytes:
        return NotApplicable(f"a batch of Markov chains needs a `max_memory` of {format_bytes(byte_count)}")
    report = check_coalescence(submodel, planning.get_cache(submodel), planning.context, limits.max_seconds)
    return report or NotApplicable(SLOW_REASON, RETRY_COST_FACTOR * limits.max_seconds)
