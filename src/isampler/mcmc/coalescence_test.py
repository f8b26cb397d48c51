"""Pilot runs that find the components on which the bounding chain coalesces."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from isampler.arrays import Array
from isampler.graphs.submodel import Submodel
from isampler.mcmc.bounding import BoundingChain, find_coalescing_chain
from isampler.runtime.context import ExecutionContext

STALLED_REASON = "the bounding chain does not coalesce, so samples may omit states of high probability"
SLOW_REASON = "the bounding chain coalesces slowly"
RETRY_COST_FACTOR = 4  # a pilot that exceeds its budget is predicted to need this multiple of it
CACHE_KEY = "coalescence"


@dataclass(frozen=True, eq=False)
class CoalescenceReport:
    """`chain` runs on `coalescing.model`, and is None if that is empty. `updates` counts the pilots' work."""

    chain: BoundingChain | None
    coalescing: Submodel
    stalled: Submodel
    updates: int


def check_coalescence(
    submodel: Submodel, cache: dict[Any, Any], context: ExecutionContext, max_seconds: float = math.inf
) -> CoalescenceReport | None:
    """Return the report, or None if a pilot needs more than the predicted `max_seconds`.

    `cache` is the planning context's cache for `submodel`, through which the methods share one pilot.
    """
    if CACHE_KEY not in cache:
        if not (outcome := _run_pilots(Submodel.from_model(submodel.model), context, max_seconds)):
            return None
        cache[CACHE_KEY] = outcome
    chain, vertex_indices, updates = cache[CACHE_KEY]
    coalescing = submodel.select_vertices(vertex_indices)
    return CoalescenceReport(chain, coalescing, submodel.remove_submodels([coalescing]), updates)


def is_known_to_stall(cache: dict[Any, Any]) -> bool:
    """Return True if `cache` records that the chain coalesces on no component of its submodel."""
    return CACHE_KEY in cache and cache[CACHE_KEY][0] is None


def _run_pilots(
    submodel: Submodel, context: ExecutionContext, max_seconds: float
) -> tuple[BoundingChain | None, Array, int] | None:
    """Remove the components with uncoalesced vertices until a new pilot coalesces on all the others."""
    chain, updates = None, 0
    while len(submodel) and not chain:
        context.report_progress("coupling")
        generator = context.create_streams("pilot").create_generator(0)
        options: dict[str, Any] = {"max_seconds": max_seconds, "backend": context.backend}
        pilot = context.run_job(partial(find_coalescing_chain, submodel.model, generator, **options))
        if pilot.is_over_budget:
            return None
        chain, updates = pilot.chain, updates + pilot.updates
        if not chain:
            submodel = submodel.remove_submodels([submodel.select_components(pilot.uncoalesced_counts > 0)])
    return chain, submodel.vertex_indices, updates
