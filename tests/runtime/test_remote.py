import os
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
from runtime_helpers import (
    CANCELLATION_CAUSES,
    assert_running_batch_is_cancelled,
    compute_square,
    run_until_cancelled,
    wait_until,
)

from isampler.errors import CutShort
from isampler.runtime import remote
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext


@pytest.fixture(scope="module", params=["threads", "processes"])
def executor(request):
    is_threaded = request.param == "threads"
    with ThreadPoolExecutor(1) if is_threaded else ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("cause", CANCELLATION_CAUSES)
def test_running_batch_is_cancelled_and_its_marker_removed(executor, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert_running_batch_is_cancelled(executor, cause, tmp_path)
    wait_until(lambda: not list(tmp_path.glob("isampler-cancel-*")))


def test_worker_without_the_marker_stops_at_its_timeout_and_discards_the_result(tmp_path):
    request = remote.BatchRequest("timeout test", tmp_path, timeout_seconds=0.01, marker_path="")
    assert remote.run_batch(request, pickle.dumps(run_until_cancelled)) == ("cancelled", None)
    assert (tmp_path / "cancelled").exists()


def test_batch_is_resubmitted_if_the_worker_times_out_before_the_client(monkeypatch):
    responses = iter([("job_missing", None), ("cancelled", None), ("completed", 9)])
    monkeypatch.setattr(remote, "run_batch", lambda *_: next(responses))
    with ThreadPoolExecutor(1) as pool:
        assert remote.RemoteJob(pool, compute_square).run(lambda: 1.0, 3, CancellationToken()) == 9


def test_job_is_sent_once(monkeypatch):
    monkeypatch.setattr(remote, "_cached_jobs", {})
    payloads = []

    class RecordingExecutor(ThreadPoolExecutor):
        def submit(self, function, request, payload):
            payloads.append(payload)
            return super().submit(function, request, payload)

    with RecordingExecutor(1) as pool:
        results = ExecutionContext(executor=pool).map_batches(compute_square, range(9), is_picklable=True)
        assert list(results) == [value**2 for value in range(9)]
    assert sum(payload is not None for payload in payloads) == 1


def test_broken_pool_raises_cut_short():
    with ProcessPoolExecutor(1, get_context("spawn"), os._exit, [1]) as pool:
        for cause in ("executor failed", "accepts no more tasks"):
            with pytest.raises(CutShort, match=f"{cause}.*terminated abruptly"):
                list(ExecutionContext(executor=pool).map_batches(compute_square, [1], is_picklable=True))
