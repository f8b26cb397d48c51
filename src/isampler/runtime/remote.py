"""Running batches on any `concurrent.futures` executor, with job caching and cancellation.

A batch is first submitted with only the hash of its job. A worker that has not cached the job says so, and
the batch is resubmitted with the pickled job. That also covers workers that join late or restart.

An executor cannot cancel a running task, so the client creates a marker file in the temporary directory, for
which the worker polls. A worker on a host that does not share that directory stops at the time limit only.
"""

import hashlib
import os
import pickle
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from isampler.errors import CutShort, TimeLimitError
from isampler.runtime.cancellation import POLL_SECONDS, BatchCancelledError, CancellationToken, Job

MAX_CACHED_JOBS = 4
_cached_jobs: dict[str, Job[Any, Any]] = {}  # by hash, in a worker process

type BatchResponse = tuple[Literal["completed", "job_missing", "cancelled"], Any]


class ExecutorFailedError(CutShort):
    """The executor, or its cluster, can run no more batches."""


class BatchRequest(NamedTuple):
    """One batch. It is cancelled after `timeout_seconds` on the worker, or once `marker_path` exists."""

    job_hash: str
    item: Any
    timeout_seconds: float
    marker_path: str


class RemoteJob:
    """A pickled job that runs on `executor`."""

    def __init__(self, executor: Executor, job: Job[Any, Any]) -> None:
        self._executor, self._payload = executor, pickle.dumps(job, pickle.HIGHEST_PROTOCOL)
        self._hash = hashlib.sha256(self._payload).hexdigest()

    def run(self, get_remaining_seconds: Callable[[], float], item: Any, token: CancellationToken) -> Any:
        """Return the job's result for `item`. Cancelling `token` stops the batch on its worker."""
        payload = None
        # A worker's timeout can expire first, since the client's clock pauses while it compiles a kernel.
        while (timeout_seconds := get_remaining_seconds()) > 0:
            token.raise_if_cancelled()
            request = BatchRequest(self._hash, item, timeout_seconds, _generate_marker_path())
            status, result = self._submit_and_wait(request, payload, token)
            if status == "completed":
                return result
            payload = self._payload
        raise TimeLimitError

    def _submit_and_wait(self, request: BatchRequest, payload: bytes | None, token: CancellationToken) -> Any:
        try:
            future = self._executor.submit(run_batch, request, payload)
        except RuntimeError as error:  # it is broken, or has been shut down
            raise ExecutorFailedError(f"the executor accepts no more tasks: {error}") from error
        try:
            while not future.done():  # `wait` alone misses a future that a shutdown has cancelled
                token.raise_if_cancelled()
                wait([future], POLL_SECONDS)
            return future.result()
        except (BrokenExecutor, CancelledError) as error:
            raise ExecutorFailedError(f"the executor failed: {str(error) or 'it was shut down'}") from error
        finally:
            if not future.done() and not future.cancel():
                with suppress(OSError):
                    (marker := Path(request.marker_path)).touch(exist_ok=False)
                    future.add_done_callback(lambda _: marker.unlink(missing_ok=True))


def _generate_marker_path() -> str:
    """Return an unpredictable path that does not exist yet, or "" if no temporary directory is writable."""
    with suppress(OSError):
        return os.path.join(tempfile.gettempdir(), f"isampler-cancel-{os.urandom(16).hex()}")
    return ""


def run_batch(
    request: BatchRequest, payload: bytes | None, is_task_cancelled: Callable[[], bool] = lambda: False
) -> BatchResponse:
    """Run a batch on a worker. `payload` is the pickled job, or None if the worker may have cached it."""
    if os.path.exists(request.marker_path):  # it was cancelled in the executor's queue
        return "cancelled", None
    if (job := _cached_jobs.get(request.job_hash)) is None:
        if payload is None:
            return "job_missing", None
        job = _cached_jobs[request.job_hash] = pickle.loads(payload)
        for evicted_hash in list(_cached_jobs)[:-MAX_CACHED_JOBS]:
            _cached_jobs.pop(evicted_hash, None)
    token, finished = CancellationToken(), threading.Event()
    deadline = time.monotonic() + request.timeout_seconds

    def poll_for_cancellation() -> None:
        while not finished.wait(POLL_SECONDS):
            if time.monotonic() > deadline or os.path.exists(request.marker_path) or is_task_cancelled():
                token.cancel()

    threading.Thread(target=poll_for_cancellation, daemon=True).start()
    try:
        result = token.run_job(job, request.item)
        token.raise_if_cancelled()  # a job that stopped early may have returned a partial result
        return "completed", result
    except BatchCancelledError:
        return "cancelled", None
    finally:
        finished.set()
