"""Solving the subproblems in rounds of rising work limits.

A subproblem that exceeds a limit is retried at the next one, and after the last it is split. So no task runs
long, and the threads stay busy however uneven the subproblems are.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from isampler.errors import TimeLimitError
from isampler.graphs.model import Model
from isampler.methods.base import Coefficients, Solver, Task
from isampler.methods.bounds import Bounds
from isampler.methods.bulk.solvers import PackSolver
from isampler.methods.cliques.accumulators import create_accumulator
from isampler.methods.cliques.subproblems import MAX_TASK_COUNT, DegeneracySplit, Subproblems
from isampler.methods.exact.kernels.branching import UNFINISHED
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

MIN_TASK_WORK = 1 << 17  # for packing. Fewer subproblems are not worth a thread.
PILOT_WORK, MIN_PILOT_COUNT = 1 << 26, 4  # the work limit and the least sample size of one round of the pilot
MAX_SPLIT_BATCH_COUNT = 64  # subproblems that are split at once, which bounds the memory of the queue
CACHE_MEMORY_FRACTION = 1 / 64  # of the memory limit, for each task; independent of the thread count


class CliqueSolver(Solver):
    """Holds the sum over the finished subproblems, and the queue of the others with their round indices."""

    def __init__(self, split: DegeneracySplit, model: Model, task: Task, max_bytes: int) -> None:
        self.split, self.cache_bytes = split, int(max_bytes * CACHE_MEMORY_FRACTION)
        self.accumulator = create_accumulator(model, task, split.degeneracy)
        self.queue: list[tuple[Subproblems, int]] = []
        self.predicted_seconds = self.completed_seconds = 0.0
        self._log_weights, self._is_cut_short = model.log_weights, False

    def run_pilot(self, max_seconds: float, context: ExecutionContext) -> None:
        """Set `predicted_seconds` from the first round and a systematic sample of each later one.

        It stops once the prediction exceeds `max_seconds`. The sample's results are kept.
        """
        problems, round_index, scale = self.split.create_subproblems(), 0, 1.0
        while len(problems) and self.predicted_seconds <= max_seconds:
            if round_index >= len(self.accumulator.work_limits):
                problems = self.split.split_subproblems(problems)
            sample_size = max(PILOT_WORK // self._get_work_limit(round_index), MIN_PILOT_COUNT)
            if round_index and len(problems) > sample_size:
                is_sampled = np.zeros(len(problems), bool)
                is_sampled[((np.arange(sample_size) + 0.5) * len(problems) / sample_size).astype(int)] = True
                self.queue.append((problems[~is_sampled], min(round_index, self._last_round_index)))
                problems, scale = problems[is_sampled], scale * len(problems) / sample_size
            previous_seconds = self.completed_seconds
            problems, round_index = self._run_round(problems, round_index, context), round_index + 1
            self.predicted_seconds += scale * (self.completed_seconds - previous_seconds)
        if len(problems):
            self.queue.append((problems, min(round_index, self._last_round_index + 1)))

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        try:
            self._solve_queue(context)
        except TimeLimitError as error:
            # The finished subproblems are part of Z. Each clique lies in a root and its later neighbors.
            log_factors = np.sort(np.logaddexp(0, self._log_weights))[-self.split.degeneracy - 1 :]
            upper = (math.fsum(log_factors) + math.log1p(len(self._log_weights))) * (1 + 1e-12)
            yield Bounds(None, self.accumulator.get_bounds().lower, upper, reason=str(error))
        else:
            yield self.accumulator.get_bounds()

    def compute_coefficients(self, context: ExecutionContext) -> Coefficients:
        levels = self.compute_weight_levels(context)[::-1]
        return Coefficients(levels[0][0], [count for _, count in levels])

    def compute_weight_levels(self, context: ExecutionContext) -> list[tuple[int, int]]:
        self._solve_queue(context)
        return self.accumulator.get_levels()

    @property
    def is_finished(self) -> bool:
        return not self.queue and not self._is_cut_short

    @property
    def _last_round_index(self) -> int:
        return len(self.accumulator.work_limits) - 1

    def _get_work_limit(self, round_index: int) -> int:
        return self.accumulator.work_limits[min(round_index, self._last_round_index)]

    def _solve_queue(self, context: ExecutionContext) -> None:
        if self._is_cut_short:  # the rest of that round is no longer in the queue
            raise TimeLimitError
        self._is_cut_short = True
        while self.queue:
            round_index = min(index for _, index in self.queue)
            problems = Subproblems.from_parts([part for part, index in self.queue if index == round_index])
            self.queue = [(part, index) for part, index in self.queue if index != round_index]
            if round_index > self._last_round_index:
                if len(problems) > MAX_SPLIT_BATCH_COUNT:
                    self.queue.append((problems[:-MAX_SPLIT_BATCH_COUNT], round_index))
                problems = self.split.split_subproblems(problems[-MAX_SPLIT_BATCH_COUNT:])
            if len(problems := self._run_round(problems, round_index, context)):
                self.queue.append((problems, min(round_index, self._last_round_index) + 1))
        self._is_cut_short = False

    def _run_round(self, problems: Subproblems, round_index: int, context: ExecutionContext) -> Subproblems:
        """Add the values of the problems that finish within the round's work limit, and return the others."""
        context.check_deadline()
        self.accumulator.start_round()
        max_work = self._get_work_limit(round_index) + self.split.max_leaf_work
        if round_index:
            size = max(math.ceil(len(problems) / MAX_TASK_COUNT), 1)
            tasks = [problems[start : start + size] for start in range(0, len(problems), size)]
        else:
            tasks = self.split.partition_subproblems(problems, MIN_TASK_WORK)
        job, unfinished = partial(self._run_task, max_work), []
        is_brief = not round_index and len(tasks) == 1
        results = [job(tasks[0], CancellationToken())] if is_brief else context.map_batches(job, tasks)
        for value, seconds, remaining in results:
            self.accumulator.add_value(value)
            self.completed_seconds += seconds
            unfinished.append(remaining)
            total = self.predicted_seconds if self.predicted_seconds > self.completed_seconds else None
            context.report_progress("counting cliques", self.completed_seconds, total)
        return unfinished[0] if is_brief else Subproblems.from_parts(unfinished)

    def _run_task(
        self, max_work: int, problems: Subproblems, token: CancellationToken
    ) -> tuple[object, float, Subproblems]:
        """Return the sum over the finished problems, the seconds in the cost model, and the others."""
        pack = self.split.build_pack(problems)
        solver = PackSolver(pack, max_work, self.cache_bytes, token, is_summed=True)
        value = self.accumulator.solve_pack(solver)
        remaining = problems[solver.works == UNFINISHED]
        work = int(solver.works.sum()) + max_work * len(remaining) + len(pack.vertex_indices)
        unit_seconds = cost_model.BRANCH_VERTEX_SECONDS + solver.width * cost_model.BRANCH_LIMB_SECONDS
        return value, work * (unit_seconds + solver.word_count * cost_model.BRANCH_WORD_SECONDS), remaining
