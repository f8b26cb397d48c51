"""A submodel in elimination order, with the results of its pilots."""

import math
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import PlanningContext
from isampler.methods.truncated import pilot_runs
from isampler.methods.truncated.elimination import Strip
from isampler.methods.truncated.ordering import FrontSorter, split_into_strips
from isampler.methods.truncated.pilot_runs import CostFunction, LevelChoice, PilotRunner
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import FIRST_PILOT_VERTEX_SECONDS, TRUNCATED_STARTUP_SECONDS

MIN_PATCH_VERTEX_COUNT, PATCH_FRACTION = 1500, 1 / 400  # of each of the pilots' two breadth-first balls
MAX_SERIAL_VERTEX_COUNT = 50_000
MAX_SMALL_VERTEX_COUNT = 100_000  # beyond it, the proposal is compressed and the chain runs in this order
MAX_CONFIRMATION_SECONDS = 0.5  # a costlier pilot batch is skipped if the full pass agrees with the patches
MAX_VARIANCE_PER_VERTEX = 3e-4  # of ln W at the coarsest level


class OrderedModel:
    """Vertex i of `model` is vertex `order[i]` of the input. `full_runner` runs passes on all of it.

    `patch_runner` runs the pilots: on patches of a large graph, and otherwise it is `full_runner`.
    """

    def __init__(
        self, model: Model, max_bytes: int, graph_cache: dict[Any, Any], sorter: FrontSorter
    ) -> None:
        vertex_count = model.graph.vertex_count
        front: tuple[Array, Graph, Array] = graph_cache.get("order") or sorter.compute_order(model.graph)
        self.order, graph, self.component_starts = front
        self.model, strips = Model(graph, model.log_weights[self.order]), [Strip()]
        if vertex_count > MAX_SERIAL_VERTEX_COUNT:
            strips = split_into_strips(graph)
        else:  # a list of fugacities needs the same order for each
            graph_cache["order"] = front
        self.is_large = is_large = vertex_count > MAX_SMALL_VERTEX_COUNT
        self.full_runner = self.patch_runner = PilotRunner(self.model, 1.0, max_bytes, strips, is_large)
        if vertex_count > 4 * MIN_PATCH_VERTEX_COUNT:
            size = max(MIN_PATCH_VERTEX_COUNT, int(PATCH_FRACTION * vertex_count))
            roots = (vertex_count * fifths // 5 + np.arange(size) for fifths in (1, 3))
            indices = np.union1d(*(breadth_first_search(graph, each)[0][:size] for each in roots))
            patches, scale = self.model.induced_model(indices), vertex_count / len(indices)
            self.patch_runner = PilotRunner(patches, scale, max_bytes, [Strip()], is_large)

    @classmethod
    def from_submodel(cls, submodel: Submodel, max_bytes: int, planning: PlanningContext) -> OrderedModel:
        """Return a cached instance if there is one, since the planner may ask again after a refusal."""
        model, context, cache = submodel.model, planning.context, planning.get_cache(submodel.parent_model)
        key = max_bytes, b"" if model is submodel.parent_model else submodel.vertex_indices.tobytes()
        if key not in cache:
            context.report_progress("ordering")
            arguments = model, max_bytes, planning.get_cache(model.graph)
            cache[key] = context.run_job(
                lambda token: cls(*arguments, FrontSorter(context.thread_count, token))
            )
        return cache[key]

    @property
    def is_connected(self) -> bool:
        return len(self.component_starts) == 1

    @property
    def exceeds_memory_limit(self) -> bool:
        return self.patch_runner.exceeds_memory_limit or self.full_runner.exceeds_memory_limit

    def has_high_variance(self, context: ExecutionContext) -> bool:
        """Return True if the coarsest pilot is inaccurate or slow, as on three-dimensional grids."""
        vertex_count = len(self.order)
        max_seconds = FIRST_PILOT_VERTEX_SECONDS * vertex_count + TRUNCATED_STARTUP_SECONDS
        pilot = self.patch_runner.run_pilot(pilot_runs.LOW_VARIANCE_LEVELS[0], context, max_seconds)
        return not pilot or pilot.variance > 1 + MAX_VARIANCE_PER_VERTEX * vertex_count

    def select_level(
        self, costs: CostFunction, max_seconds: float, budget_seconds: float, context: ExecutionContext
    ) -> LevelChoice:
        """Return the cheapest level of either kind that the pilots find within `budget_seconds`."""
        best = LevelChoice()
        for levels in pilot_runs.MAJORIZING_LEVELS, pilot_runs.LOW_VARIANCE_LEVELS:
            best = self.patch_runner.search_levels(levels, costs, best, max_seconds, budget_seconds, context)
        return best

    def confirm_level(
        self, choice: LevelChoice, costs: CostFunction, max_seconds: float, context: ExecutionContext
    ) -> LevelChoice:
        """Run the chosen level on the full graph, and finer levels if the patches were too optimistic."""
        assert choice.pilot
        if self.full_runner is self.patch_runner:
            return choice
        levels = pilot_runs.get_levels_from(choice.pilot.level)
        limit = pilot_runs.MAX_OVERRUN_FACTOR * choice.pilot.pass_seconds
        if (
            choice.pilot.batch_seconds > MAX_CONFIRMATION_SECONDS
            and levels[0] not in self.full_runner.results
        ):
            self.full_runner.adopt_pilot(choice.pilot, context, max(limit, max_seconds))
        if not self.full_runner.run_pilot(levels[0], context, max(limit, max_seconds)):
            return LevelChoice()
        return self.full_runner.search_levels(levels, costs, LevelChoice(), max_seconds, math.inf, context)
