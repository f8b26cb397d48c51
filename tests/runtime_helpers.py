"""A job that runs until it is cancelled, and the ways to cancel it. Workers import this module."""

import time
from contextlib import closing

import pytest

from isampler.errors import TimeLimitError
from isampler.runtime.context import ExecutionContext

TIMEOUT_SECONDS = 60  # reached only by a failing test
CANCELLATION_CAUSES = ["deadline", "interrupt", "close"]


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, f"the condition was still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.01)


def compute_square(value, _):
    return value**2


def run_until_cancelled(directory, token):
    """Record the start and the cancellation as files in `directory`."""
    (directory / "started").touch()
    wait_until(lambda: token.cancel_flag[0])
    (directory / "cancelled").touch()


def run_test_batch(item, token):
    directory, is_blocking = item
    return run_until_cancelled(directory, token) if is_blocking else (directory / "completed").touch()


def assert_running_batch_is_cancelled(executor, cause, directory):
    """End a computation by `cause` while a batch runs. Assert that it stops and that the next job runs."""
    context, has_started = ExecutionContext(threads=2, executor=executor), (directory / "started").exists

    def iter_items():
        yield directory, False
        wait_until((directory / "completed").exists)  # so that a blocking batch cannot overtake the first
        yield from [(directory, True)] * 3

    def on_wait(_):
        if has_started() and cause == "interrupt":
            raise KeyboardInterrupt("Ctrl-C")
        if has_started() and cause == "deadline":
            context.set_timeout(0)

    job = run_test_batch
    with closing(context.map_batches(job, iter_items(), is_picklable=True, on_wait=on_wait)) as results:
        if cause == "close":
            next(results)
            wait_until(has_started)
        else:
            with pytest.raises((KeyboardInterrupt, TimeLimitError), match=r"Ctrl-C|time limit"):
                list(results)
    wait_until((directory / "cancelled").exists)
    next_context = ExecutionContext(threads=1, time_limit=TIMEOUT_SECONDS / 2, executor=executor)
    assert list(next_context.map_batches(compute_square, range(3), is_picklable=True)) == [0, 1, 4]
