"""The back end that runs task kernels on CPU threads.

A launch consists of phases. The tasks of one phase are independent, and a phase starts when the previous one
has finished. A task's result depends only on its index and the arrays, and never on the thread count.
"""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import TaskKernel

CACHE_LINE_BYTES = 64
HUGE_PAGE_BYTES = 2 << 20
BLOCKED_SLEEP_SECONDS = 5e-5  # yields the core to the thread whose task the others wait for


def allocate_aligned_zeros(shape: Sequence[int], dtype: Any = np.uint64) -> Array:
    """Return zeros that start on a cache line or, if NumPy requests huge pages for them, on a huge page."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    alignment = HUGE_PAGE_BYTES if byte_count >= 2 * HUGE_PAGE_BYTES else CACHE_LINE_BYTES
    buffer = np.zeros(byte_count + alignment, np.uint8)
    return buffer[-buffer.ctypes.data % alignment :][:byte_count].view(dtype).reshape(shape)


class Backend:
    """Runs tasks on up to `thread_count` threads, which concurrent launches share.

    The threads claim tasks in order from an atomic counter, and spin until the previous phase has finished.
    """

    def __init__(self, thread_count: int = 1) -> None:
        self.thread_count, self._free_threads = thread_count, threading.Semaphore(thread_count)

    def __reduce__(self) -> tuple[Any, ...]:
        return Backend, ()  # a remote worker's own threads already run other batches

    def limit_threads(self, thread_count: int) -> Backend:
        """Return a back end that shares this one's threads, and gives each launch at most `thread_count`."""
        limited = Backend(min(thread_count, self.thread_count))
        limited._free_threads = self._free_threads
        return limited

    def launch(
        self,
        kernel: TaskKernel,
        phase_sizes: Sequence[int],
        arguments: tuple[Any, ...],
        cancel_flag: Array,
        repeat_count: int = 1,
    ) -> None:
        """Call `kernel(task, *arguments)` for each task below `repeat_count * sum(phase_sizes)`.

        It returns when they have finished, or early once `cancel_flag` is set.
        """
        sizes = np.asarray(phase_sizes, np.int64)
        phase_starts = np.repeat(np.cumsum(sizes) - sizes, sizes)  # by task
        counters = np.zeros(CACHE_LINE_BYTES // 4, np.int64)  # claimed and finished tasks, two lines apart
        task_count = len(phase_starts) * repeat_count

        def run_tasks() -> None:
            try:
                while not kernel(counters, phase_starts, task_count, cancel_flag, arguments):
                    time.sleep(BLOCKED_SLEEP_SECONDS)
            except BaseException:
                counters[0] = task_count  # the other threads would wait for this one's task forever
                raise

        if (useful_count := min(self.thread_count, len(phase_starts) // max(len(sizes), 1))) <= 1:
            return run_tasks()
        acquired_count = int(self._free_threads.acquire())
        try:
            while acquired_count < useful_count and self._free_threads.acquire(blocking=False):
                acquired_count += 1
            with ThreadPoolExecutor(acquired_count) as pool:
                futures = [pool.submit(run_tasks) for _ in range(acquired_count - 1)]
                run_tasks()
                for future in futures:
                    future.result()
        finally:
            self._free_threads.release(acquired_count)


SERIAL_BACKEND: Backend = Backend()
