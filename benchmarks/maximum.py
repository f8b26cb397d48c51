"""`maximum` against SciPy's `milp` on the edge formulation, and the throughput of `enumerate`."""

import statistics
import sys

import numpy as np

import isampler
from benchmarks.harness import ISAMPLER, Settings, print_header, print_row, time_isampler, time_process

MAX_SECONDS = 60
MILP_SCRIPT = """
import sys
import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array
endpoints, n = np.load(sys.argv[1]), int(sys.argv[2])
starts = np.arange(0, endpoints.size + 1, 2)
matrix = csr_array((np.ones(endpoints.size), endpoints.ravel(), starts), (len(endpoints), n))
program = {"integrality": np.ones(n), "bounds": Bounds(0, 1), "constraints": LinearConstraint(matrix, ub=1)}
result = milp(-np.ones(n), **program, options={"mip_rel_gap": 0})
print(round(-result.fun))
"""
ENUMERATIONS = {
    "grid 5 10": ("--limit 2e7", "--size 20", "--maximal"),
    "cycle 50": ("--limit 2e7", "--size 20", "--maximal"),
    "gnp 50 0.1": ("--limit 2e7", "--size 15 --limit 2e7", "--maximal"),
    "wiki-Vote.txt": ("--complement --maximal", "--complement --size max"),
}


def compare_with_milp(settings: Settings) -> None:
    """The peer gets its edges as a ready-made array. The mean covers the graphs that it solves."""
    paths = sorted(settings.data_directory.rglob("*.*")) if settings.data_directory else []
    endpoints_path, speedups = settings.working_directory / "endpoints.npy", []
    print_header("graph", "size", "upper bound", "method", "seconds", "milp's size", "milp's seconds")
    for path in (path for path in paths if path.suffix not in (".tsv", ".g6", ".md")):
        graph = isampler.read_graph(path)
        np.save(endpoints_path, np.column_stack(graph.get_edge_endpoints()))
        peer = time_process(
            sys.executable, "-c", MILP_SCRIPT, endpoints_path, graph.vertex_count, timeout=MAX_SECONDS
        )
        run = time_isampler("maximum", path, "--json", "--seed", 1, "--time-limit", MAX_SECONDS)
        if not peer.status:
            speedups.append(peer.seconds / run.seconds)
        print_row(
            path.name, *(run.json[key] for key in ("size", "weight_upper", "method")), run, peer.output, peer
        )
    if speedups:
        print(f"\nThe geometric mean of the speedup is {statistics.geometric_mean(speedups):.2f}.")


def measure_enumeration(settings: Settings) -> None:
    print_header("graph", "options", "sets", "seconds", "sets per second", "MB")
    for name, option_lists in ENUMERATIONS.items():
        for options in option_lists if (path := settings.get_graph_path(name)) else ():
            counter = f'"$0" enumerate "$1" {options} | wc -l'
            set_count = int(time_process("sh", "-c", counter, ISAMPLER, path).output)
            run = time_isampler("enumerate", path, *options.split(), keep_output=False)
            print_row(name, options, set_count, run, set_count / run.seconds, run.megabytes)
