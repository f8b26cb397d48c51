"""The limits on a graph's size, and the memory and cores that are available to this process.

Containers and Slurm jobs are limited through Linux control groups (cgroups, version 1 or 2). A limit may be
set on the process's own group or on any ancestor.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from isampler.errors import InputError

MAX_VERTICES = 200_000_000
MAX_EDGES = 1_000_000_000
BYTES_PER_VERTEX = 200  # the peak memory of reading and counting, for each isolated vertex
BYTES_PER_EDGE = 50
PROCESS_DIRECTORY = Path("/proc/self")


def validate_graph_size(
    vertex_count: int, edge_count: int, description: str, source: str | None = None, line: int | None = None
) -> None:
    """Raise InputError if a graph exceeds the size limits or the memory. Call it before allocating."""
    size = f"{description} has {vertex_count:,} vertices and {edge_count:,} edges"
    if vertex_count > MAX_VERTICES or edge_count > MAX_EDGES:
        raise InputError(f"{size}; the limits are {MAX_VERTICES:,} and {MAX_EDGES:,}", source, line)
    if BYTES_PER_VERTEX * vertex_count + BYTES_PER_EDGE * edge_count > get_memory_limit():
        raise InputError(f"{size}, too many for {get_memory_limit() / 1e9:.1f} GB of memory", source, line)


@cache
def get_memory_limit() -> int:
    """Return the minimum of the physical memory and the process's, cgroup's and Slurm's limits, in bytes."""
    limits = [_get_slurm_limit("MEM_PER_NODE") << 20]
    limits.append(_get_slurm_limit("CPUS_ON_NODE") * _get_slurm_limit("MEM_PER_CPU") << 20)
    for directory in _iter_cgroup_directories("memory"):
        limits += _read_integers(directory, "memory.max", "memory.high", "memory.limit_in_bytes")
    if sys.platform == "win32":
        import psutil

        limits.append(psutil.virtual_memory().total)
    else:
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


@cache
def get_core_count() -> int:
    """Return the minimum of the CPU affinity, the cgroup's quota (rounded up) and Slurm's allocation."""
    slurm_limit = _get_slurm_limit("CPUS_PER_TASK") or _get_slurm_limit("CPUS_ON_NODE")
    limits = [os.process_cpu_count() or 1, slurm_limit]
    for directory in _iter_cgroup_directories("cpu"):
        match _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if period:
                limits.append(-(-quota // period))
    return min(limit for limit in limits if limit > 0)


def _get_slurm_limit(name: str) -> int:
    """Return SLURM_`name`, or 0. Some sites enforce it by killing the job, not through a cgroup."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of the process's cgroup and its visible ancestors, in each relevant hierarchy.

    The mount table gives a hierarchy's directory, whose name need not list the controllers in the kernel's
    order, and the group at its root, which in a container is the container's group.
    """
    memberships = re.findall(r"(?m)^\d+:([^:\n]*):(.*)$", _read_text(PROCESS_DIRECTORY / "cgroup"))
    groups = {name: PurePosixPath(group) for names, group in memberships for name in names.split(",")}
    mount_pattern = r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for *paths, filesystem, options in re.findall(mount_pattern, _read_text(PROCESS_DIRECTORY / "mountinfo")):
        group = groups.get("" if filesystem == "cgroup2" else controller)  # version 2 names no controller
        if group and (filesystem == "cgroup2" or controller in options.split(",")):
            root, mount_point = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), p) for p in paths)
            relative = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, ancestor) for ancestor in (relative, *relative.parents))


def _read_integers(directory: Path, *file_names: str) -> list[int]:
    """Return the integers in those files that exist, without the "max" or -1 that means unlimited."""
    return [
        int(word) for name in file_names for word in _read_text(directory / name).split() if word.isdigit()
    ]


def _read_text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
