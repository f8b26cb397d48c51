import psutil
import pytest

from isampler.errors import InputError
from isampler.runtime import limits

MEBIBYTE = 1 << 20
MEMORY_BYTES = 300 * MEBIBYTE
PERIOD = 100_000

# Each case has the text of /proc/self/cgroup, the mounts as (root, directory, type, options), and the files.
CGROUP_CASES = {
    "version 2, nested": (
        "0::/slurm/job_7/step_0/task_0",
        [("/", "unified", "cgroup2", "rw")],
        {
            "unified/slurm/job_7/step_0/task_0/memory.max": "max",
            "unified/slurm/job_7/memory.max": MEMORY_BYTES,
            "unified/slurm/job_8/memory.max": MEBIBYTE,
            "unified/slurm/job_7/step_0/cpu.max": f"max {PERIOD}",
            "unified/slurm/cpu.max": f"250000 {PERIOD}",
        },
    ),
    "version 2, container": (
        "0::/docker/hidden",
        [("/", "unified", "cgroup2", "rw")],
        {"unified/memory.max": MEMORY_BYTES, "unified/cpu.max": f"300000 {PERIOD}"},
    ),
    "version 1, controllers in another order than the directory": (
        "4:memory:/slurm/job_7/step_0\n3:cpuset:/\n2:cpuacct,cpu:/slurm\n1:name=systemd:/a:b",
        [
            ("/", "memory", "cgroup", "rw,memory"),
            ("/", "cpuset", "cgroup", "rw,cpuset"),
            ("/", "cpu,cpuacct", "cgroup", "rw,cpuacct,cpu"),
        ],
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job_7/memory.limit_in_bytes": MEMORY_BYTES,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": PERIOD,
            "cpu,cpuacct/slurm/cpu.cfs_quota_us": 3 * PERIOD,
            "cpu,cpuacct/slurm/cpu.cfs_period_us": PERIOD,
        },
    ),
    "version 1, child group in a container": (
        "4:memory:/docker/a b/child\n2:cpu:/docker/a b/child",
        [("/docker/a b", "memory", "cgroup", "rw,memory"), ("/docker/a b", "c p u", "cgroup", "rw,cpu")],
        {
            "memory/memory.limit_in_bytes": 2 * MEMORY_BYTES,
            "memory/child/memory.limit_in_bytes": MEMORY_BYTES,
            "c p u/child/cpu.cfs_quota_us": 3 * PERIOD,
            "c p u/child/cpu.cfs_period_us": PERIOD,
        },
    ),
}


@pytest.fixture(autouse=True)
def mock_machine(tmp_path, monkeypatch):
    """Mock a machine with 64 cores, no Slurm job, and `tmp_path` as /proc/self."""
    for name in ("CPUS_ON_NODE", "CPUS_PER_TASK", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)
    monkeypatch.setattr(limits.os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(limits, "PROCESS_DIRECTORY", tmp_path)


def get_uncached_limits():
    return limits.get_memory_limit.__wrapped__(), limits.get_core_count.__wrapped__()


def escape_mount_path(path):
    return str(path).replace("\\", r"\134").replace(" ", r"\040")


@pytest.mark.parametrize(("memberships", "mounts", "files"), CGROUP_CASES.values(), ids=CGROUP_CASES)
def test_cgroups_limit_memory_and_cores(tmp_path, memberships, mounts, files):
    mount_table = ["22 1 8:1 / / rw - ext4 /dev/sda1 rw"] + [
        f"37 36 0:33 {escape_mount_path(root)} {escape_mount_path(tmp_path / directory)} rw shared:9"
        f" - {filesystem} cgroup {options}"
        for root, directory, filesystem, options in mounts
    ]
    for name, text in (files | {"cgroup": memberships, "mountinfo": "\n".join(mount_table)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(f"{text}\n".encode())
    assert get_uncached_limits() == (MEMORY_BYTES, 3)


@pytest.mark.parametrize(("name", "value"), [("MEM_PER_NODE", "300"), ("MEM_PER_CPU", "100")])
def test_slurm_allocation_applies_without_cgroups(monkeypatch, name, value):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    monkeypatch.setenv(f"SLURM_{name}", value)
    assert get_uncached_limits() == (MEMORY_BYTES, 3)


def test_hardware_is_the_default_limit():
    assert get_uncached_limits() == (pytest.approx(psutil.virtual_memory().total, rel=0.1), 64)


def test_size_check_allows_200_bytes_for_each_isolated_vertex(monkeypatch):
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 400_000_000)
    limits.validate_graph_size(2_000_000, 0, "the header")
    with pytest.raises(InputError, match=r"2,000,001 vertices and 0 edges, too many for 0\.4 GB of memory"):
        limits.validate_graph_size(2_000_001, 0, "the header")
