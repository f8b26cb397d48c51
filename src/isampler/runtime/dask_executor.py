"""An executor for Dask clusters, which detects lost workers and schedulers and cancels running batches."""

import asyncio
import logging
import math
import pickle
import time
import warnings
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

lazy from distributed.comm import CommClosedError

import isampler
from isampler.errors import InputError
from isampler.runtime.remote import MAX_CACHED_JOBS, BatchRequest, BatchResponse, ExecutorFailedError

LOST_SCHEDULER_MESSAGE = "the connection to the Dask scheduler was lost"
CONNECT_TIMEOUT_SECONDS = 5.0
FIRST_WORKER_TIMEOUT_SECONDS = 30.0  # for a cluster that is still starting
WORKER_RESTART_TIMEOUT_SECONDS = 8.0  # for a replacement after the last worker has died
SCHEDULER_TIMEOUT_SECONDS = 60.0  # for a scheduler that is connected but does not respond
WORKER_QUERY_INTERVAL_SECONDS = 0.25
MAX_WORKER_QUERY_AGE_SECONDS = 2.0  # an older query is repeated before it can end a computation


class DaskExecutor(Executor):
    """Runs `remote.run_batch`, and nothing else, through a Dask client or one of its executors.

    Each job is stored with the scheduler, so it is sent once even if workers restart. All waiting happens on
    the client's event loop, where a lost connection cannot block a caller.
    """

    def __init__(self, source: Any) -> None:
        self._client = source if hasattr(source, "get_executor") else source._client
        self._submit_options = getattr(source, "_kwargs", {}) | {"pure": False}
        self._payload_futures: dict[str, object] = {}  # by job hash
        self._worker_query: Future[None] | None = None
        self._query_time, self._worker_timeout_seconds = -math.inf, FIRST_WORKER_TIMEOUT_SECONDS
        self.thread_count = 0  # of all workers, at the last query
        self.no_workers_since: float | None = None

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        self._require_scheduler()
        return self._schedule_coroutine(self._run_batch(*arguments))

    def check_health(self) -> None:
        """Raise ExecutorFailedError if the scheduler or all workers are lost. This never blocks."""
        self._require_scheduler()
        query_age = time.monotonic() - self._query_time
        outage_seconds = self._query_time - (self.no_workers_since or math.inf)
        if self._worker_query and not self._worker_query.done():
            if query_age > SCHEDULER_TIMEOUT_SECONDS:
                raise ExecutorFailedError(f"the Dask scheduler has not responded for {query_age:.0f} s")
        elif query_age < MAX_WORKER_QUERY_AGE_SECONDS and outage_seconds > self._worker_timeout_seconds:
            raise ExecutorFailedError("the Dask cluster has no workers")
        elif query_age > WORKER_QUERY_INTERVAL_SECONDS:
            self._query_time = time.monotonic()
            self._worker_query = self._schedule_coroutine(self._query_workers())

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise ExecutorFailedError(LOST_SCHEDULER_MESSAGE)

    def _schedule_coroutine(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    async def _query_workers(self) -> None:
        self.thread_count = sum((await self._client.nthreads()).values())
        if self.thread_count:
            self.no_workers_since, self._worker_timeout_seconds = None, WORKER_RESTART_TIMEOUT_SECONDS
        elif not getattr(self._client.cluster, "_adaptive", None):  # which starts workers on demand
            self.no_workers_since = self.no_workers_since or time.monotonic()

    async def _run_batch(self, request: BatchRequest, payload: bytes | None) -> BatchResponse:
        try:
            stored_payload = payload and self._store_payload(request.job_hash, payload)
            arguments = (isampler.__version__, pickle.dumps(request), stored_payload)
            task = self._client.submit(_create_worker_function(), *arguments, **self._submit_options)
            try:
                response = await task
            finally:  # if this coroutine was cancelled, the scheduler now cancels the task on its worker
                task.release()
        except Exception as error:
            self._require_scheduler()
            if isinstance(error, CommClosedError):  # the client has not yet changed its status
                raise ExecutorFailedError(LOST_SCHEDULER_MESSAGE) from error
            cause = str(error) or type(error).__name__
            raise ExecutorFailedError(f"the Dask cluster failed: {cause}") from error
        if isinstance(response, str):
            raise ExecutorFailedError(response)
        return pickle.loads(response)

    def _store_payload(self, job_hash: str, payload: bytes) -> object:
        if job_hash not in self._payload_futures:
            self._payload_futures = dict(list(self._payload_futures.items())[1 - MAX_CACHED_JOBS :])
            self._payload_futures[job_hash] = self._client.submit(bytes, payload, **self._submit_options)
        return self._payload_futures[job_hash]


def to_dask_executor(executor: object) -> DaskExecutor | None:
    """Wrap a Dask client or one of its executors. Return None for an executor that is not Dask's."""
    from distributed import Client, cfexecutor

    if isinstance(executor, Client | cfexecutor.ClientExecutor):
        return DaskExecutor(executor)
    return executor if isinstance(executor, DaskExecutor) else None


def _create_worker_function() -> Callable[..., bytes | str]:
    """Return the task. It is nested, so it is pickled by value and can report that isampler is missing."""

    def run_isampler_batch(version: str, request: bytes, payload: bytes | None) -> bytes | str:
        from distributed import get_worker

        try:
            import isampler

            if isampler.__version__ != version:
                return f"a Dask worker has isampler {isampler.__version__}, but the client has {version}"
            from isampler.runtime.remote import run_batch
        except ImportError as error:
            return f"a Dask worker cannot import isampler ({error}); install it on every worker"
        # Dask never interrupts a running task, but marks it when its client releases it or disconnects.
        worker = get_worker()
        task = worker.state.tasks[worker.get_current_task()]
        return pickle.dumps(run_batch(pickle.loads(request), payload, lambda: task.state == "cancelled"))

    return run_isampler_batch


@contextmanager
def connect(address: str, time_limit: float | None = None) -> Iterator[Executor]:
    """Connect to a Dask scheduler, as a context manager.

    While it is open, Dask's client does not log the failures that isampler reports in its results.

    Parameters
    ----------
    address : str
        The scheduler's address, as ``"tcp://HOST:PORT"``. Every worker needs the same version of isampler.
    time_limit : float, optional
        Shortens the connection timeout from 5 s to this many seconds, but not below 1 s.

    Returns
    -------
    context manager of concurrent.futures.Executor
        The value for the `executor` parameter of `count`, `sample` and the other functions.

    Raises
    ------
    InputError
        If Dask is not installed, or the scheduler is unreachable.

    Examples
    --------
    >>> from distributed import LocalCluster
    >>> options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    >>> with LocalCluster(n_workers=1, processes=False, **options) as cluster:
    ...     with isampler.connect(cluster.scheduler_address) as executor:
    ...         isampler.count(isampler.generate("cycle", 5), executor=executor).count
    '11'
    """
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: install isampler with its 'cluster' extra") from None
    with warnings.catch_warnings(), ExitStack() as cleanup:
        warnings.filterwarnings("ignore", module="distributed")
        for logger in (logging.getLogger(f"distributed.{name}") for name in ("client", "batched", "core")):
            logger.addFilter(reject_record := lambda _: False)
            cleanup.callback(logger.removeFilter, reject_record)
        try:
            timeout_seconds = min(CONNECT_TIMEOUT_SECONDS, max(time_limit or math.inf, 1))
            client = Client(address, timeout=timeout_seconds, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            yield DaskExecutor(client)
        finally:
            with suppress(OSError):  # the scheduler may be lost
                client.close(timeout=0.5)
