"""Truncated elimination: large lattices, graphs on which the bounding chain stalls, and its limits."""

from pathlib import Path

import numpy as np

import isampler
from benchmarks.harness import Measurement, Settings, print_header, print_row, time_isampler

STALLED_CHAIN_CASES = (
    ("king 50 50", 1),
    ("king 50 50", 2),
    ("king 100 100", 1),
    ("king 70 70 --fill 0.8", 2),
    ("triangular 50 50", 2),
    ("triangular 50 50", 3),
    ("triangular 50 50", 4),
    ("geometric 3000 0.0357", 1),
    ("geometric 10000 0.0178", 1),
)
HARD_CASES = (
    ("king 40 40 --periodic", 1),
    ("king 40 40 --periodic", 2),
    ("triangular 48 48 --periodic", 4),
    ("geometric 3000 0.046", 1),
    ("geometric 3000 0.0357", 5),
    ("triangular 50 50", 6),
    ("king 50 50", 4),
    ("king 300 300", 1),
)
PERIODIC_LATTICES = (
    "grid 1000 1000 --periodic",
    "triangular 500 500 --periodic",
    "honeycomb 700 700 --periodic",
)
NONPLANAR_GRAPHS = ("email-Eu-core.txt", "facebook_combined.txt", "le450_5a.col", "vc-exact_031.gr")
COLUMNS = ("graph", "options", "guarantee", "method", "ln Z from", "to", "seconds, two threads", "MB")


def measure_million_vertices(settings: Settings) -> None:
    print_header(*COLUMNS)
    _measure_count("grid 1000 1000", settings.get_graph_path("grid 1000 1000"))
    for name in ("grid 1000 1000", *PERIODIC_LATTICES):
        _measure_count(f"{name}, shuffled", _write_shuffled_graph(settings, name))


def measure_ten_million_vertices(settings: Settings) -> None:
    print_header(*COLUMNS)
    _measure_count("grid 3162 3162", settings.get_graph_path("grid 3162 3162"))


def compare_with_annealing(settings: Settings) -> None:
    """Annealing takes many minutes on each."""
    print_header(*COLUMNS)
    for name, eps in ("grid 100 100", 0.001), ("grid 1000 1000", 0.1):
        for method in "auto", "anneal":
            _measure_count(name, settings.get_graph_path(name), "--eps", eps, "--method", method)


def measure_small_eps(settings: Settings) -> None:
    print_header(*COLUMNS)
    for eps in 0.1, 0.01, 0.001, 0.0001:
        _measure_count("grid 100 100", settings.get_graph_path("grid 100 100"), "--eps", eps)


def measure_stalled_chains(settings: Settings) -> None:
    _measure_count_and_samples(settings, STALLED_CHAIN_CASES)


def measure_hard_cases(settings: Settings) -> None:
    _measure_count_and_samples(settings, HARD_CASES)


def measure_nonplanar_graphs(settings: Settings) -> None:
    print_header(*COLUMNS)
    for name in NONPLANAR_GRAPHS if settings.data_directory else ():
        for method in "anneal", "auto":
            _measure_count(name, settings.get_graph_path(name), "--method", method)


def _measure_count_and_samples(settings: Settings, cases: tuple[tuple[str, float], ...]) -> None:
    print_header(*COLUMNS, "100 exact samples, seconds")
    for name, fugacity in cases:
        path, options = _write_shuffled_graph(settings, name), ("--fugacity", fugacity)
        sampling = time_isampler(
            "sample", path, *options, "-n", 100, "--threads", 2, "--seed", 1, keep_output=False
        )
        _measure_count(
            f"{name}, shuffled", path, *options, extra_cells=("none" if sampling.status else sampling,)
        )


def _measure_count(
    name: str, path: Path | None, *options: object, extra_cells: tuple[Measurement | str, ...] = ()
) -> None:
    outcome = time_isampler("count", path, *options, "--threads", 2, "--seed", 1, "--json")
    result = outcome.json
    bounds = (f"{result[key]:.4f}" for key in ("log_lower", "log_upper"))
    print_row(
        name,
        " ".join(map(str, options)),
        result["guarantee"],
        result["method"],
        *bounds,
        outcome,
        outcome.megabytes,
        *extra_cells,
    )


def _write_shuffled_graph(settings: Settings, name: str) -> Path:
    """Write the generated graph with its labels and rows in random order, and return the path."""
    graph, rng = isampler.read_graph(settings.get_graph_path(name)), np.random.default_rng(1)
    labels, path = rng.permutation(graph.vertex_count), settings.working_directory / "shuffled.edges"
    np.savetxt(path, rng.permutation(labels[np.column_stack(graph.get_edge_endpoints())]), "%d")
    return path
