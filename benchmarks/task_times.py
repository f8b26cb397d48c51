"""Runs one command on one thread, and predicts its speed-up on more cores from the recorded task times.

    python -m benchmarks.task_times CORES ARGUMENTS...

It prints the processor seconds and the speed-up to standard error. The prediction schedules batches and
strips greedily, and the tasks of each launch phase by phase. It ignores memory bandwidth.
"""

import heapq
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from isampler.cli.main import build_app
from isampler.jit.backends import Backend
from isampler.methods.truncated import elimination, ordering, proposal
from isampler.runtime.context import ExecutionContext

core_count, arguments = int(sys.argv[1]), sys.argv[2:]
original_launch, original_map_batches = Backend.launch, ExecutionContext.map_batches
original_draw_batch = proposal.Proposal.draw_batch
saved_seconds: list[float] = []
current_thread = threading.local()


def compute_saved_seconds(durations: list[float]) -> float:
    finish_times = [0.0] * core_count
    for seconds in durations:
        heapq.heapreplace(finish_times, finish_times[0] + seconds)
    return sum(finish_times) - max(finish_times)


def record_saving(seconds: float) -> None:
    saved_seconds.append(seconds)
    current_thread.saved = getattr(current_thread, "saved", 0.0) + seconds


def record_launch(backend: Backend, kernel: Any, phase_sizes: list[int], *rest: Any, **options: Any) -> None:
    start = time.thread_time()
    original_launch(backend, kernel, phase_sizes, *rest, **options)
    fraction = sum(-(-size // core_count) for size in phase_sizes) / max(sum(phase_sizes), 1)
    record_saving((time.thread_time() - start) * (1 - fraction))


def record_batches(context: ExecutionContext, job: Any, items: Any, **options: Any) -> Iterator[Any]:
    durations: list[float] = []

    def run_batch(item: Any, token: Any) -> Any:
        start, current_thread.saved = time.thread_time(), 0.0
        result = job(item, token)
        if current_thread.saved < 0.01 * (
            seconds := time.thread_time() - start
        ):  # else it uses the cores itself
            durations.append(seconds)
        return result

    try:
        yield from original_map_batches(context, run_batch, items, **options)
    finally:
        saved_seconds.append(compute_saved_seconds(durations))


def record_tasks(function: Any, items: Any, _: int) -> list[Any]:
    results, durations = [], []
    for item in items:
        start = time.thread_time()
        results.append(function(item))
        durations.append(time.thread_time() - start)
    record_saving(compute_saved_seconds(durations))
    return results


def draw_in_strips(self: proposal.Proposal, generator: Any, token: Any, _: int = 1) -> Any:
    return original_draw_batch(self, generator, token, core_count)


Backend.launch, ExecutionContext.map_batches = record_launch, record_batches
proposal.Proposal.draw_batch = draw_in_strips
proposal.map_tasks = elimination.map_tasks = ordering.map_tasks = record_tasks
with suppress(SystemExit):
    build_app(arguments[:1])([*arguments, "--threads", "1", "--quiet"])
total = time.process_time()
print(f"{total:.2f} {total / (total - sum(saved_seconds)):.1f}", file=sys.stderr)
