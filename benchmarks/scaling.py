"""Large sparse graphs: against another version, and on one, two and many cores."""

import subprocess
import sys

from benchmarks.harness import Settings, print_header, print_row, time_isampler

PREDICTED_CORE_COUNT = 16
JOBS = (
    ("count", "regular 200000 5"),
    ("count --fugacity 0.8", "torus 60 60 60"),
    ("count", "grid 1000 1000"),
    ("marginals --method exact", "DSJC125.1.col"),
)


def measure_scaling(settings: Settings) -> None:
    print_header(
        "command", "graph", "baseline, s", "two threads, s", "MB", "one thread, s", "16 cores, computed"
    )
    for command, name in JOBS:
        if path := settings.get_graph_path(name):
            arguments = [*command.split(), str(path), "--seed", "1"]
            baseline = settings.time_baseline(*arguments, "--threads", 2)
            measurement = time_isampler(*arguments, "--threads", 2)
            recorder = [sys.executable, "-m", "benchmarks.task_times", str(PREDICTED_CORE_COUNT), *arguments]
            seconds, speedup = subprocess.run(
                recorder, capture_output=True, text=True, check=True
            ).stderr.split()
            print_row(
                f"`{command}`", name, baseline, measurement, measurement.megabytes, seconds, f"{speedup}x"
            )
