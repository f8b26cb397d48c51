"""Cooperative cancellation of running batches."""

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

POLL_SECONDS = 0.1

type Job[Item, Value] = Callable[[Item, CancellationToken], Value]

_current_token: ContextVar[CancellationToken | None] = ContextVar("current_token", default=None)


class BatchCancelledError(Exception):
    """Raised inside a batch whose result is no longer needed."""


class CancellationToken:
    """A request to stop. Kernels poll `cancel_flag`; Python calls `raise_if_cancelled` after each kernel."""

    def __init__(self) -> None:
        self.cancel_flag = np.zeros(1, np.int64)
        self.completed_work = 0.0  # batches may add to this, for progress reports only

    def cancel(self) -> None:
        self.cancel_flag[0] = 1

    def raise_if_cancelled(self) -> None:
        if self.cancel_flag[0]:
            raise BatchCancelledError

    def run_job[Item, Value](self, job: Job[Item, Value], item: Item) -> Value:
        """Return `job(item, self)`, during which `raise_if_thread_cancelled` checks this token."""
        with _current_token.set(self):
            return job(item, self)


def raise_if_thread_cancelled() -> None:
    """Raise BatchCancelledError if the current thread runs a batch that has been cancelled."""
    if token := _current_token.get():
        token.raise_if_cancelled()
