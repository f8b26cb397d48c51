"""Edge relaxation with deletions forced, since small graphs would not need any, and faults to inject."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from isampler import CandidatePlan, Cost, Method, Model, PlanningContext, ResourceLimits, Submodel, Task
from isampler.methods.ais.method import AnnealingSolver
from isampler.methods.relaxation import search
from isampler.methods.relaxation.acceptance import AcceptanceSequence
from isampler.methods.relaxation.relaxed_model import RelaxedModel
from isampler.methods.relaxation.solver import RelaxationSolver

MIN_GAPS, MAX_ROUND_COUNT = (0.5, 1.5, 3.0), 60


class ForcedRelaxationMethod(Method):
    """Relaxes up to a gap that the seed selects. Only the relaxation can give an upper bound."""

    name = "forced relaxation"
    goals = {"log count": "proven", "samples": "exact"}
    uses_reductions = True

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        return Cost(1.0)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan]:
        context, candidate = planning.context, None
        relaxation_search = search.RelaxationSearch(submodel.model, context)
        for _ in range(MAX_ROUND_COUNT):
            candidate = relaxation_search.run_rounds(math.inf, 10.0, context) or candidate
            if not candidate or candidate.gap >= MIN_GAPS[context.seed % len(MIN_GAPS)]:
                break
            relaxation_search.discard_best()
        if not candidate:
            return
        model_plan, core_plan = (
            CandidatePlan(
                "anneal",
                Submodel.from_model(model),
                "proven",
                Cost(0.01),
                AnnealingSolver(model, chain, limits.max_bytes),
            )
            for model, chain in ((submodel.model, None), (candidate.relaxed.core, candidate.chain))
        )
        solver = RelaxationSolver(candidate, model_plan, core_plan, limits.max_bytes).measure_gap(context)
        yield CandidatePlan(self.name, submodel, self.goals[task.goal], Cost(1.0), solver)


def inject_lost_acceptances() -> AbstractContextManager[Any]:
    """Drop the counts of every fourth lane, so that the upper bound is too low."""
    add_task = AcceptanceSequence.add_task
    return mock.patch.object(
        AcceptanceSequence,
        "add_task",
        lambda self, counts: add_task(self, counts * (np.arange(len(counts)) % 4 > 0)),
    )


def inject_wrong_lifting() -> AbstractContextManager[Any]:
    """Propose every eliminated vertex with the probability 0.3, whatever its weight."""
    build_relaxed_model = search.build_relaxed_model

    def build_biased_model(*arguments: Any) -> RelaxedModel:
        relaxed = build_relaxed_model(*arguments)
        probabilities = relaxed.proposal.probabilities.copy()
        probabilities[relaxed.proposal.core_size :] = 0.3
        return replace(relaxed, proposal=relaxed.proposal._replace(probabilities=probabilities))

    return mock.patch.object(search, "build_relaxed_model", build_biased_model)
