"""Truncated elimination with a fixed strategy, and a coarse pass in strips that drops many terms."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.mcmc.coalescence_test import check_coalescence
from isampler.methods.base import CandidatePlan, Method, PlanningContext, ResourceLimits, Task
from isampler.methods.bounds import Bounds
from isampler.methods.truncated.cost_functions import CountCostModel
from isampler.methods.truncated.counting import BoundingChainSampler, BoundRefiner
from isampler.methods.truncated.elimination import Strip
from isampler.methods.truncated.ordered_model import OrderedModel
from isampler.methods.truncated.pilot_runs import PilotResult, PilotRunner
from isampler.methods.truncated.solvers import RejectionSolver
from isampler.methods.truncated.workspace import TruncationLevel
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost

Strategy = Literal["deterministic", "reciprocal", "bounded", "unproven"]
MAX_GAP = 5
LEVEL_COUNT, STRIPED_LEVEL_COUNT = 30, 6  # the mismatch between strips does not shrink with the threshold


@dataclass(frozen=True)
class FixedStrategyMethod(Method):
    """`TruncatedMethod` itself would eliminate such small graphs almost exactly, in one strip."""

    strategy: Strategy
    name = "truncated"
    goals = {"log count": "proven", "samples": "exact"}
    uses_reductions = True

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        return Cost(1.0)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan]:
        ordered, sampler = OrderedModel.from_submodel(submodel, limits.max_bytes, planning), None
        if self.strategy == "reciprocal":
            report = check_coalescence(submodel, planning.get_cache(submodel), planning.context)
            if not report or not report.chain or len(report.stalled):
                return
            sweep_count = report.chain.sweep_count * 3 // 4 + 1  # too few, so that some lanes do not coalesce
            sampler = BoundingChainSampler(submodel.model, report.chain, ordered.order, sweep_count)
        pilot = self._find_coarsest_level(ordered, 2 * math.atanh(task.eps), planning.context)
        solver = FixedStrategySolver(ordered, pilot, self.strategy, sampler)
        yield CandidatePlan(self.name, submodel, self.goals[task.goal], Cost(1.0), solver)

    def _find_coarsest_level(
        self, ordered: OrderedModel, width: float, context: ExecutionContext
    ) -> PilotResult:
        """Return the first pilot that permits the strategy. The seed selects the variant of the pass."""
        rng, vertex_count = random.Random(context.seed), len(ordered.order)
        is_majorizing, is_compressed = rng.random() < 0.5, rng.random() < 0.5
        starts = sorted(rng.sample(range(1, vertex_count), min(rng.randrange(3), vertex_count - 1)))
        strips = [
            Strip(start, [(start + end) // 2], math.inf) for start, end in pairwise([*starts, vertex_count])
        ]
        max_bytes, term_count = ordered.full_runner.max_bytes, 3 if self.strategy == "unproven" else 1024
        for index in range(LEVEL_COUNT):
            all_strips = [Strip(), *strips * (index < STRIPED_LEVEL_COUNT)]
            ordered.full_runner = PilotRunner(ordered.model, 1.0, max_bytes, all_strips, is_compressed)
            level = TruncationLevel(0.3 / 2**index, 8 << min(index, 12), is_majorizing, term_count)
            pilot = ordered.full_runner.run_pilot(level, context)
            assert pilot
            is_feasible = {
                "deterministic": pilot.width <= width,
                "reciprocal": pilot.variance < 1,
                "bounded": pilot.gap < MAX_GAP,
            }
            if is_feasible.get(self.strategy, True):
                break
        return pilot


@dataclass(frozen=True, eq=False)
class FixedStrategySolver(RejectionSolver):
    strategy: Strategy
    sampler: BoundingChainSampler | None

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        chain_seconds = 0.0 if self.strategy in ("reciprocal", "unproven") else math.inf
        costs = CountCostModel.from_model(self.ordered.model, eps, delta, chain_seconds)
        refiner = BoundRefiner(self.ordered.full_runner, Bounds(None, 0.0, math.inf), costs, context)
        if self.strategy != "unproven":  # a huge gap rules out the bounded weights
            yield from refiner.iter_proven_bounds(
                self.pilot._replace(gap=50) if self.sampler else self.pilot, self.sampler
            )
        elif proposal := refiner.run_pass(self.pilot):
            yield from refiner.iter_lower_bounds(proposal, self.pilot, 0.002)
