"""Requesting code from the compiler processes, and recording the time spent waiting for it.

A separate process isolates the compiler from forks and from the user's Numba settings, and it stores its
current kernel even if the client exits. Threads that need different kernels get a process each.
"""

import math
import os
import pickle
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy from subprocess import DEVNULL, PIPE, Popen

from isampler.jit import cache
from isampler.jit.cache import CompileRequest
from isampler.jit.target import CompileError

MAX_PROCESS_COUNT = 4  # each holds about 200 MB
COMPILER_VARIABLE = "ISAMPLER_COMPILER"  # set in a compiler process
_INHERITED_NUMBA_SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")  # in the cache key


class _CompilerPool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.slots = threading.Semaphore(min(os.process_cpu_count() or 1, MAX_PROCESS_COUNT))
        self.path_locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        self.processes: set[Popen[bytes]] = set()
        self.idle_processes: list[Popen[bytes]] = []
        self.waiter_count = 0
        self.wait_intervals: list[tuple[float, float]] = []  # disjoint; an open one ends at infinity

    def request_code(self, request: CompileRequest, path: Path) -> bytes | str:
        """Return the code, or an error message."""
        message = pickle.dumps((request, path))
        while True:
            with self.lock:
                is_reused = bool(idle := self.idle_processes)
                process = idle.pop() if is_reused else _start_process()
                self.processes.add(process)
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                reply = self._exchange_messages(process, message)
                idle.append(process)
                return reply
            if not is_reused:  # a reused process may only have reached its idle timeout
                return "the compiler process could not start or was killed, perhaps for lack of memory"

    def _exchange_messages(self, process: Popen[bytes], message: bytes) -> bytes | str:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(len(message).to_bytes(8) + message)
            with open(process.stdout.fileno(), "rb", closefd=False) as replies:
                return pickle.load(replies)
        except BaseException:
            self.disconnect_process(process)  # after Ctrl-C, a late reply would answer the next request
            raise

    def disconnect_process(self, process: Popen[bytes]) -> None:
        """Close the pipes. The process finishes its current kernel and exits."""
        assert process.stdin and process.stdout
        self.processes.discard(process)
        process.stdin.close()
        process.stdout.close()
        process.returncode = process.poll() or 0  # suppresses the warning that nobody waited for it

    def add_waiters(self, count: int) -> None:
        with self.lock:
            if not self.waiter_count:
                self.wait_intervals.append((time.monotonic(), math.inf))
            self.waiter_count += count
            if not self.waiter_count:
                self.wait_intervals[-1] = self.wait_intervals[-1][0], time.monotonic()


_pool = _CompilerPool()


def compile_kernel(request: CompileRequest, path: Path) -> bytes:
    """Compile the kernel, store its code at `path`, and return the code."""
    if getattr(sys, "frozen", False) or COMPILER_VARIABLE in os.environ:
        raise CompileError(
            f"cannot compile {request.name}, because {sys.executable} is not a Python interpreter; "
            "run the same job once with the isampler command to fill the kernel cache"
        )
    pool = _pool
    pool.add_waiters(1)
    try:
        with pool.path_locks[path], pool.slots:
            reply = cache.read_code(path) or pool.request_code(request, path)
    except OSError as error:
        reply = f"the compiler process could not start: {error}"
    finally:
        pool.add_waiters(-1)
    if isinstance(reply, str):
        raise CompileError(f"cannot compile {request.name}: {reply}")
    return reply


def get_seconds_excluding_compilation(since: float) -> float:
    """Return the seconds since this `time.monotonic()`, less those in which a thread waited for a kernel."""
    now, intervals = time.monotonic(), _pool.wait_intervals
    return (
        now
        - since
        - sum(max(min(end, now) - max(start, since), 0) for start, end in intervals if end > since)
    )


def _start_process() -> Popen[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NUMBA_", "PYTHON_LAZY_IMPORTS")) or name in _INHERITED_NUMBA_SETTINGS
    }
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    environment |= {"NUMBA_DISABLE_JIT": "0", "OPENBLAS_NUM_THREADS": "1", COMPILER_VARIABLE: "1"}
    command = [sys.executable, "-P", "-m", "isampler.jit.server"]
    pipes: dict[str, Any] = {"bufsize": 0, "stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
    # The user's working directory may hold a Numba configuration, or be about to be removed.
    return Popen(command, cwd=os.path.dirname(__file__), env=environment, start_new_session=True, **pipes)


def _reset_after_fork() -> None:
    """The child must not use its parent's compilers, and lacks the threads that may hold the locks."""
    global _pool
    parent_pool, _pool, now = _pool, _CompilerPool(), time.monotonic()
    _pool.wait_intervals = [(start, min(end, now)) for start, end in parent_pool.wait_intervals]
    for process in list(parent_pool.processes):
        parent_pool.disconnect_process(process)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
