"""Timing whole processes under limits, and printing Markdown tables."""

import json
import os
import platform
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import isampler
from isampler.jit.target import get_host_target

ISAMPLER = str(Path(sys.executable).with_name("isampler"))
MAX_PEER_BYTES = 12 << 30
MAX_REPEATED_SECONDS = 15


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float
    status: int
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    def __str__(self) -> str:
        return f"{self.seconds:.2f}" if self.status >= 0 else f"none in {self.seconds:.1f}"


def time_process(
    *command: object, timeout: float = 7200, keep_output: bool = True, limit_memory: bool = False
) -> Measurement:
    def set_memory_limit() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MAX_PEER_BYTES, MAX_PEER_BYTES))

    start, stdout = time.perf_counter(), subprocess.PIPE if keep_output else subprocess.DEVNULL
    preexec = set_memory_limit if limit_memory else None
    process = subprocess.Popen(
        list(map(str, command)), stdout=stdout, stderr=subprocess.DEVNULL, preexec_fn=preexec
    )
    timer, peak_megabytes = threading.Timer(timeout, process.kill), [0.0]
    timer.start()
    threading.Thread(target=_poll_peak_memory, args=(process.pid, peak_megabytes), daemon=True).start()
    output = (process.communicate()[0] or b"").decode()
    timer.cancel()
    return Measurement(time.perf_counter() - start, peak_megabytes[0], process.returncode, output.strip())


def _poll_peak_memory(pid: int, peak_megabytes: list[float]) -> None:
    """Read Linux's high-water mark. The one in `rusage` includes this process's, from before `exec`."""
    with suppress(OSError, IndexError):
        while True:
            time.sleep(0.02)
            peak_megabytes[0] = (
                int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
            )


def time_isampler(*arguments: object, keep_output: bool = True, source: Path | None = None) -> Measurement:
    """Time a command with a warm kernel cache, by repeating a short run. `source` replaces src/."""
    command = (*(("env", f"PYTHONPATH={source}") if source else ()), ISAMPLER, *arguments)
    first = time_process(*command, keep_output=keep_output)
    return time_process(*command, keep_output=keep_output) if first.seconds < MAX_REPEATED_SECONDS else first


@dataclass(frozen=True)
class Settings:
    working_directory: Path
    data_directory: Path | None
    peer_timeout: float
    peer_python: str
    baseline: Path | None  # the src/ of the version to compare with

    def get_graph_path(self, name: str, seed: int = 1) -> Path | None:
        """Return the file for these arguments of `isampler generate`, or the public file with this name."""
        if " " not in name:
            return self.data_directory and next(self.data_directory.rglob(name), None)
        path = self.working_directory / f"{name} {seed}.edges".replace(" ", "_")
        if not path.exists():
            with path.open("wb") as file:
                subprocess.run(
                    [ISAMPLER, "generate", *name.split(), "--seed", str(seed), "-q"], stdout=file, check=True
                )
        return path

    def time_baseline(self, *arguments: object, keep_output: bool = True) -> Measurement | str:
        return (
            time_isampler(*arguments, keep_output=keep_output, source=self.baseline) if self.baseline else ""
        )

    def time_peer(
        self, name: str, path: Path | None, *arguments: object, timeout: float | None = None
    ) -> Measurement:
        """Time a peer on prepared clauses. A failure counts as the timeout."""
        clause_path, timeout = self.working_directory / "clauses.json", timeout or self.peer_timeout
        graphs = [
            (graph.vertex_count, [(-1 - endpoints).tolist() for endpoints in graph.get_edge_endpoints()])
            for graph in isampler.read_graphs(path)
        ]
        clause_path.write_text(json.dumps(graphs))
        command = self.peer_python, Path(__file__).with_name("peers.py"), name, clause_path, *arguments
        measurement = time_process(*command, timeout=timeout, limit_memory=True)
        if measurement.status and measurement.seconds < 0.3:
            raise SystemExit(f"{name} does not run; give --peers a Python that has the `peers` group")
        return Measurement(timeout, measurement.megabytes, -1, "") if measurement.status else measurement


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(_format_cell, cells)) + " |", flush=True)


def _format_cell(cell: object) -> str:
    return (f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}") if isinstance(cell, float) else str(cell)


def describe_hardware() -> str:
    _, name, features = get_host_target()
    vectors = "AVX-512" if "+avx512f" in features else "AVX2" if "+avx2" in features else platform.machine()
    return f"{os.cpu_count()} cores ({name}, {vectors}), Python {platform.python_version()}"
