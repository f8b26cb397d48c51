"""A sliced count on a real Dask cluster, which this test starts on the loopback interface."""

import networkx as nx
import psutil
import pytest

import isampler

distributed = pytest.importorskip("distributed")


def test_sliced_count_survives_a_killed_worker():
    network, kill_reports = nx.random_regular_graph(3, 160, seed=1), []
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)

        def kill_worker(progress):
            if "batches" in progress.detail and progress.done and not kill_reports:
                kill_reports.append(progress)
                worker.kill()

        with distributed.Client(cluster) as client:
            result = isampler.count(
                network, method="exact", max_memory=2 * 10**7, executor=client, progress=kill_worker
            )
    assert kill_reports and kill_reports[0].done < kill_reports[0].total
    assert result.integer == isampler.count(network, method="exact").integer
