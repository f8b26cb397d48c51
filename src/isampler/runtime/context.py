"""The execution context: random streams, workers, the deadline and progress reports.

A batch's random stream depends only on the seed and the batch's index, and results are consumed in index
order, so neither the number of workers nor their speed can change a result.
"""

import copy
import math
import os
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.errors import TimeLimitError
from isampler.jit.backends import Backend
from isampler.jit.client import get_seconds_excluding_compilation
from isampler.runtime.cancellation import POLL_SECONDS, CancellationToken, Job
from isampler.runtime.limits import get_core_count
from isampler.runtime.validation import is_real_number, reject_parameter, validate_integer
lazy from isampler.runtime.dask_executor import to_dask_executor
lazy from isampler.runtime.remote import RemoteJob

MAX_THREADS = 4096
PENDING_BATCHES_PER_WORKER = 2


@dataclass(frozen=True)
class Progress:
    """A progress report, as passed to the `progress` callback.

    Attributes
    ----------
    stage : str
        The name of the current stage.
    done : float
        The completed work, in the stage's own unit.
    total : float or None
        The stage's total work, or None if it is unknown.
    detail : str
        Text to show beside the stage, such as the current bounds.

    Examples
    --------
    >>> isampler.ExecutionContext(progress=print).report_progress("sampling", 3, 10)
    Progress(stage='sampling', done=3, total=10, detail='')
    """

    stage: str
    done: float = 0
    total: float | None = None
    detail: str = ""


ProgressCallback = Callable[[Progress], None]
type WaitCallback = Callable[[CancellationToken], None]


@dataclass(frozen=True)
class RandomStreams:
    """A family of independent random streams, one for each batch index."""

    seed: int
    key: tuple[int, ...]

    def get_seed_words(self, batch_index: int, word_count: int) -> Array:
        """Return `word_count` uint64 words that seed a kernel's generator."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=(*self.key, batch_index))
        return sequence.generate_state(word_count, np.uint64)

    def create_generator(self, batch_index: int) -> Array:
        """Return the initial state of the 512-lane generator."""
        return self.get_seed_words(batch_index, 32).reshape(4, 8)


class ExecutionContext:
    """The seed, workers, deadline and progress callback of one computation, as a method receives them.

    Parameters
    ----------
    seed : int, optional
        A non-negative integer. By default it is drawn from the operating system.
    threads : int, optional
        The number of batches that run at once. By default, all available cores or workers are used.
    time_limit : float, optional
        Wall-clock seconds from `started`, excluding the time spent compiling kernels.
    progress : callable, optional
        Receives each `Progress`, on the calling thread.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the picklable batches.
    started : float, optional
        The `time.monotonic()` at which the time limit starts. By default, now.

    Raises
    ------
    InputError
        If a parameter has the wrong type or is out of range.

    Examples
    --------
    >>> context = isampler.ExecutionContext(seed=1, threads=2)
    >>> list(context.map_batches(lambda item, token: item**2, range(4)))
    [0, 1, 4, 9]
    """

    def __init__(
        self,
        seed: int | None = None,
        threads: int | None = None,
        time_limit: float | None = None,
        progress: ProgressCallback | None = None,
        executor: Executor | None = None,
        started: float | None = None,
    ) -> None:
        if time_limit is not None and not (is_real_number(time_limit) and time_limit > 0):
            reject_parameter("time_limit", "a positive number of seconds", time_limit)
        if progress is not None and not callable(progress):
            reject_parameter("progress", "callable", progress)
        if executor is not None and not hasattr(executor, "submit"):
            reject_parameter("executor", "a concurrent.futures executor or a Dask client", executor)
        seed = int.from_bytes(os.urandom(8)) >> 11 if seed is None else seed  # 53 bits are exact in JSON
        self.seed = validate_integer("seed", seed, 0, math.inf)
        self._thread_limit = 0 if threads is None else validate_integer("threads", threads, 1, MAX_THREADS)
        self.thread_count = self._thread_limit or get_core_count()
        self.time_limit, self.started = time_limit or math.inf, started or time.monotonic()
        self._dask = to_dask_executor(executor) if executor and "distributed" in sys.modules else None
        self.executor = self._dask or executor
        self.backend = Backend(self.thread_count)
        self.detail = ""  # the default for progress reports
        self._progress, self._timeout_seconds, self._family_count = progress, math.inf, 0
        self._remote_jobs: dict[Any, RemoteJob] = {}

    def copy_with_reset_streams(self, progress: ProgressCallback | None = None) -> ExecutionContext:
        """Return a context with the same seed, clock and workers, whose streams restart from the first."""
        other = copy.copy(self)
        other._family_count, other._remote_jobs, other._timeout_seconds, other.detail = 0, {}, math.inf, ""
        other._progress = progress or self._progress
        return other

    @property
    def worker_count(self) -> int:
        """The number of picklable batches that can run at once. For other batches it is `thread_count`."""
        remote_count = self._dask.thread_count if self._dask else getattr(self.executor, "_max_workers", 0)
        return self._thread_limit or min(remote_count, MAX_THREADS) or self.thread_count

    @property
    def elapsed_seconds(self) -> float:
        return get_seconds_excluding_compilation(self.started)

    @property
    def remaining_seconds(self) -> float:
        """The seconds until the time limit or the timeout, and infinity if there is neither."""
        return min(self.time_limit, self._timeout_seconds) - self.elapsed_seconds

    def set_timeout(self, seconds: float) -> None:
        """Set a deadline `seconds` from now. Unlike `time_limit`, it does not affect planning."""
        self._timeout_seconds = self.elapsed_seconds + seconds

    def restart_clock(self) -> None:
        self.started = time.monotonic()

    def check_deadline(self) -> None:
        if self.remaining_seconds <= 0:
            raise TimeLimitError

    def report_progress(
        self, stage: str, done: float = 0, total: float | None = None, detail: str = ""
    ) -> None:
        if self._progress:
            self._progress(Progress(stage, done, total, detail or self.detail))

    def create_streams(self, purpose: str) -> RandomStreams:
        """Return streams independent of all earlier ones, so that no estimate reuses a pilot's draws."""
        self._family_count += 1
        return RandomStreams(self.seed, (zlib.crc32(purpose.encode()), self._family_count))

    def map_batches[Item, Value](
        self,
        job: Job[Item, Value],
        items: Iterable[Item],
        *,
        is_picklable: bool = False,
        on_wait: WaitCallback | None = None,
        max_concurrency: int | None = None,
    ) -> Generator[Value]:
        """Yield `job(item, token)` for each item, in order, while later batches run concurrently.

        With `is_picklable`, the job must share no memory with the caller, and runs on the executor if there
        is one. `on_wait` is called every POLL_SECONDS while a result is awaited. The deadline, an exception
        and closing the generator all cancel the pending batches, including those on the executor.
        `max_concurrency` replaces the number of batches that run at once in this process.
        """
        token, items = CancellationToken(), iter(items)
        if is_picklable and self.executor:
            if job not in self._remote_jobs:
                self._remote_jobs[job] = RemoteJob(self.executor, job)
            job = partial(self._remote_jobs[job].run, lambda: self.remaining_seconds)
        dask = self._dask if is_picklable else None
        pool_size = (
            self.worker_count if is_picklable and self.executor else max_concurrency or self.thread_count
        )
        # Dask's workers can join at any time. The pool starts threads only on demand.
        pool = ThreadPoolExecutor(PENDING_BATCHES_PER_WORKER * MAX_THREADS if dask else pool_size)
        pending: deque[Future[Value]] = deque()
        try:
            while True:
                max_pending = PENDING_BATCHES_PER_WORKER * (self.worker_count if dask else pool_size)
                for item in islice(items, max(max_pending - len(pending), 0)):
                    pending.append(pool.submit(token.run_job, job, item))
                if not pending:
                    return
                while not self._poll_batch(pending[0], is_picklable):
                    if on_wait:
                        on_wait(token)
                yield pending.popleft().result()
        finally:
            token.cancel()
            pool.shutdown(wait=False, cancel_futures=True)

    def run_job[Value](
        self, job: Callable[[CancellationToken], Value], on_wait: WaitCallback | None = None
    ) -> Value:
        """Run `job` on a worker thread, so that the calling thread can handle Ctrl-C and the deadline."""
        (value,) = self.map_batches(lambda _, token: job(token), [None], on_wait=on_wait)
        return value

    def _poll_batch(self, future: Future[Any], is_picklable: bool) -> bool:
        """Check the cluster and the deadline, then return whether `future` is done within POLL_SECONDS."""
        if is_picklable and self._dask:
            self._dask.check_health()
            if self._dask.no_workers_since and self.remaining_seconds <= 0:
                raise TimeLimitError("the time limit was reached while the Dask cluster had no workers")
        self.check_deadline()
        return future.done() or bool(wait([future], min(POLL_SECONDS, max(self.remaining_seconds, 0))).done)
