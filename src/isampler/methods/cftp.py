"""Exact samples by coupling from the past, as a method."""

from collections.abc import Iterator
from dataclasses import dataclass

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.methods.base import (
    CandidatePlan,
    Method,
    NotApplicable,
    PlanningContext,
    ResourceLimits,
    Solver,
    Task,
    get_word_count,
)
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import GLAUBER_EDGE_SECONDS, GLAUBER_VERTEX_SECONDS, Cost
lazy from isampler.mcmc.bounding import BoundingChain
lazy from isampler.mcmc.coalescence_test import SLOW_REASON, STALLED_REASON
lazy from isampler.methods.coalescence import check_coalescence_within

TYPICAL_SWEEP_COUNT = 40
MAX_EDGES_PER_VERTEX = 20  # in the cost estimate; reductions and clique updates shrink denser graphs


class CftpMethod(Method):
    """Coupling from the past, on the components where the bounding chain coalesces."""

    name = "coupling"
    goals = {"samples": "exact"}
    uses_reductions = True

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        word_count, vertex_count = get_word_count(task.sample_count), model.graph.vertex_count
        edge_count = min(model.graph.edges, MAX_EDGES_PER_VERTEX * vertex_count)
        sweep_seconds = GLAUBER_VERTEX_SECONDS * vertex_count + GLAUBER_EDGE_SECONDS * edge_count
        return Cost(TYPICAL_SWEEP_COUNT * sweep_seconds * word_count, 1.0, word_count)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        report = check_coalescence_within(submodel, limits, planning)
        if isinstance(report, NotApplicable):
            yield report
            return
        if report.chain:
            sampler = CftpSampler(report.chain)
            if (seconds := sampler.seconds_per_sample * max(task.sample_count, LANES)) > limits.max_seconds:
                yield NotApplicable(SLOW_REASON, seconds)
                return
            cost = Cost(seconds, 1.0, get_word_count(task.sample_count))
            yield CandidatePlan(self.name, report.coalescing, "exact", cost, sampler)
        if len(report.stalled):
            yield NotApplicable(STALLED_REASON)


@dataclass(frozen=True, eq=False)
class CftpSampler(Solver):
    chain: "BoundingChain"  # noqa: UP037 (the dataclass would load its module)
    is_picklable = True

    @property
    def seconds_per_sample(self) -> float:
        return self.chain.sweep_count * self.chain.sweep_seconds / LANES

    def create_sampler(self, context: ExecutionContext) -> CftpSampler:
        return self

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        return self.chain.draw_exact_samples(generator, get_word_count(sample_count), token)[0]
