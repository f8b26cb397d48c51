import itertools
import math
import threading
import time

import pytest
from runtime_helpers import TIMEOUT_SECONDS, wait_until

from isampler.errors import InputError, TimeLimitError
from isampler.runtime.cancellation import BatchCancelledError, raise_if_thread_cancelled
from isampler.runtime.context import ExecutionContext


def test_results_are_yielded_in_index_order():
    def return_index(index, _):
        time.sleep(0.02 * (index % 3 == 0))
        return index

    assert list(ExecutionContext(threads=4).map_batches(return_index, range(12))) == list(range(12))


def test_streams_are_distinct_and_reproducible():
    context = ExecutionContext(7)
    families = [context.create_streams(purpose) for purpose in ("a", "a", "b")]
    words = [streams.get_seed_words(batch_index, 1)[0] for streams in families for batch_index in (0, 1)]
    assert len(set(words)) == 6
    assert ExecutionContext(7).create_streams("a").get_seed_words(0, 1)[0] == words[0]


def test_copy_resets_streams_and_keeps_the_clock():
    context = ExecutionContext(7, time_limit=100, started=time.monotonic() - 99)
    first_streams = context.create_streams("a")
    assert (
        context.copy_with_reset_streams().create_streams("a") == first_streams != context.create_streams("a")
    )
    assert context.copy_with_reset_streams().remaining_seconds < 60


def test_deadline_cancels_running_batches():
    cancelled = threading.Event()

    def wait_for_cancellation(_, token):
        wait_until(lambda: token.cancel_flag[0])
        cancelled.set()

    context = ExecutionContext()
    with pytest.raises(TimeLimitError, match="the time limit was reached"):
        list(
            context.map_batches(
                wait_for_cancellation, itertools.count(), on_wait=lambda _: context.set_timeout(0)
            )
        )
    assert cancelled.wait(TIMEOUT_SECONDS)


def test_thread_cancellation_applies_only_inside_the_cancelled_batch():
    checkpoints = []

    def cancel_own_token(token):
        raise_if_thread_cancelled()
        checkpoints.append("before")
        token.cancel()
        raise_if_thread_cancelled()
        checkpoints.append("after")

    with pytest.raises(BatchCancelledError, match=r"^$"):
        ExecutionContext().run_job(cancel_own_token)
    raise_if_thread_cancelled()
    assert checkpoints == ["before"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("seed", value) for value in (-1, 0.5, "1", math.nan, math.inf)),
        *(("threads", value) for value in (0, 1.5, 4097, "2")),
        *(("time_limit", value) for value in (0, -1, math.nan, "1")),
        ("progress", True),
        ("executor", "cluster"),
    ],
)
def test_invalid_parameter_is_named_with_its_value(name, value):
    with pytest.raises(InputError, match=f"^`{name}` must be .*, got {value!r}$"):
        ExecutionContext(**{name: value})


def test_seed_may_have_any_size():
    assert ExecutionContext(2**200).seed == 2**200
