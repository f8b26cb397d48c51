"""Dask, on real clusters that these tests start on the loopback interface."""

import contextlib
import json
import logging
import socket
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
from runtime_helpers import CANCELLATION_CAUSES, assert_running_batch_is_cancelled
from typer.testing import CliRunner

import isampler
from isampler.cli.main import build_app
from isampler.runtime import dask_executor

distributed = pytest.importorskip("distributed")

# Runs a scheduler or, given the scheduler's address, a worker. The statement `setup` runs first.
NODE_SCRIPT = """
import asyncio, sys
{setup}
from distributed import Scheduler, Worker
async def main():
    options = dict(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0")
    node = await (Worker(sys.argv[1], nthreads=1, **options) if sys.argv[1:] else Scheduler(**options))
    print(node.address, flush=True)
    await node.finished()
asyncio.run(main())
"""
HIDE_ISAMPLER = "sys.modules['isampler'] = None"
EXPOSE_TEST_HELPERS = f"sys.path.append({str(Path(__file__).parents[1])!r})"
GRID, GRID_LOG_COUNT = nx.grid_2d_graph(10, 10), 42.1545
MANY_BATCH_OPTIONS = {"eps": 0.002, "seed": 2, "method": "anneal", "best_effort": True}


@contextlib.contextmanager
def start_node(*scheduler_address, setup=""):
    command = [sys.executable, "-c", NODE_SCRIPT.format(setup=setup), *scheduler_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            process.address = process.stdout.readline().strip()
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address():
    """Yield the address of a scheduler, which does not need isampler."""
    with start_node(setup=HIDE_ISAMPLER) as scheduler:
        yield scheduler.address


def create_kill_callback(process):
    """Return a progress callback that kills `process` once a batch has completed."""
    return lambda progress: progress.stage == "annealing" and progress.done and process.kill()


def run_command(command):
    return CliRunner().invoke(
        build_app(), command, CliRunner().invoke(build_app(), "generate grid 5 6").stdout
    )


def assert_cut_short(result, cause):
    assert result.guarantee == "unproven" and cause in result.reason
    assert result.log_lower < GRID_LOG_COUNT < result.log_upper


def test_cluster_output_equals_local_output(address):
    with start_node(address):
        for command in ("count --method anneal", "count --method edges", "sample --steps 99 -n 9"):
            local = run_command(f"{command} --seed 1")
            remote = run_command(f"{command} --seed 1 --scheduler {address}")
            assert (remote.exit_code, remote.stdout) == (0, local.stdout)


def test_running_batch_is_cancelled(address, tmp_path):
    with start_node(address, setup=EXPOSE_TEST_HELPERS), isampler.connect(address) as executor:
        for cause in CANCELLATION_CAUSES:
            (tmp_path / cause).mkdir()
            assert_running_batch_is_cancelled(executor, cause, tmp_path / cause)


def test_batches_are_retried_until_the_last_worker_dies(address, monkeypatch):
    with start_node(address) as first, start_node(address) as second, distributed.Client(address) as client:
        remote = isampler.count(
            GRID, executor=client, progress=create_kill_callback(first), **MANY_BATCH_OPTIONS
        )
        local = isampler.count(GRID, **MANY_BATCH_OPTIONS)
        assert first.wait(30) and remote.guarantee == "proven"
        assert (remote.count, remote.log_lower, remote.log_upper) == (
            local.count,
            local.log_lower,
            local.log_upper,
        )
        monkeypatch.setattr(dask_executor, "WORKER_RESTART_TIMEOUT_SECONDS", 0.5)
        options = MANY_BATCH_OPTIONS | {
            "executor": client.get_executor(),
            "progress": create_kill_callback(second),
        }
        assert_cut_short(isampler.count(GRID, **options), "has no workers")


def test_lost_scheduler_returns_the_current_bounds(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    with (
        start_node() as scheduler,
        start_node(scheduler.address),
        isampler.connect(scheduler.address) as executor,
    ):
        options = MANY_BATCH_OPTIONS | {"executor": executor, "progress": create_kill_callback(scheduler)}
        assert_cut_short(isampler.count(GRID, **options), "connection to the Dask scheduler was lost")
    assert not caplog.records


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        (HIDE_ISAMPLER, "cannot import isampler"),
        ("import isampler; isampler.__version__ = '9'", "isampler 9"),
    ],
)
def test_worker_needs_the_same_version(address, setup, cause):
    with start_node(address, setup=setup):
        result = run_command(f"count --method anneal --json --scheduler {address}")
    output = json.loads(result.stdout)
    assert (result.exit_code, output["guarantee"]) == (3, "unproven") and cause in output["reason"]


def test_time_limit_ends_the_wait_for_workers(address):
    assert run_command(f"count --scheduler {address}").stdout == "454385\n"  # a small exact count is local
    with isampler.connect(address) as executor:
        result = isampler.count(GRID, executor=executor, time_limit=2, **MANY_BATCH_OPTIONS)
    assert_cut_short(result, "had no workers")


def test_unreachable_scheduler_is_an_input_error(monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # bound by this test, and not listening
        result = run_command(f"count --scheduler tcp://127.0.0.1:{reserved_socket.getsockname()[1]}")
    assert result.exit_code == 2
    assert "cannot reach a Dask scheduler" in result.stderr
