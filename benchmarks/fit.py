"""Fits of random disk graphs of mean degree 8 near their capacity, and the sample counts of marginals."""

import math
from pathlib import Path

import networkx as nx
import numpy as np

import isampler
from benchmarks.harness import Settings, print_header, print_row, time_isampler

POINT_COUNT, MEAN_DEGREE, LOAD, EPS = 3000, 8, 0.99, 0.005
GRAPH_NAME = f"geometric {POINT_COUNT} {math.sqrt(MEAN_DEGREE / math.pi / POINT_COUNT)}"


def run_capacity_fits(settings: Settings) -> None:
    """A target is LOAD over the largest clique size: in the graph (uniform) or at its vertex (local)."""
    print_header("seed", "largest clique", "target", "result", "largest error", "samples", "seconds")
    for seed in range(1, 11):
        path, targets_path = (
            settings.get_graph_path(GRAPH_NAME, seed),
            settings.working_directory / "targets.csv",
        )
        sizes = find_clique_sizes(path)
        targets_path.write_text("name,value\n" + "".join(f"{v},{LOAD / size}\n" for v, size in sizes.items()))
        max_size = max(sizes.values())
        for name, target in (("uniform", LOAD / max_size), ("local", targets_path)):
            run = time_isampler(
                "fit", path, "--target", target, "--eps", EPS, "--seed", 1, "--threads", 2, "--json"
            )
            keys = ("guarantee", "largest_error", "samples")
            cells = ("infeasible", "", "") if run.status == 2 else (run.json[key] for key in keys)
            print_row(seed, max_size, name, *cells, run)


def find_clique_sizes(path: Path | None) -> dict[str, int]:
    """Return the size of the largest clique at each vertex."""
    return nx.node_clique_number(isampler.read_graph(path).to_networkx())


def run_sampled_marginals(settings: Settings) -> None:
    print_header("graph", "samples", "by Hoeffding's inequality", "narrowest interval", "widest", "seconds")
    for name in ("grid 100 100", GRAPH_NAME, "barabasi-albert 3000 3"):
        run = time_isampler("marginals", settings.get_graph_path(name), "--seed", 1, "--threads", 2, "--json")
        widths = np.ptp(list(run.json["intervals"].values()), axis=1)
        hoeffding_count = math.ceil(math.log(4 * len(widths) / 0.05) / 2 * (0.5 / 0.0099) ** 2)
        print_row(name, run.json["samples"], hoeffding_count, float(widths.min()), float(widths.max()), run)
