"""Start-up, reading, many small graphs, and awkward inputs at two sizes."""

import random
import sys
from pathlib import Path

import networkx as nx
import numpy as np

from benchmarks.harness import ISAMPLER, Settings, print_header, print_row, time_isampler, time_process

KARATE = Path(__file__).parents[1] / "graphs" / "karate.edges"


def measure_startup(settings: Settings) -> None:
    print_header("command", "seconds")
    for name, command in (
        ('python -c "import numba"', (sys.executable, "-c", "import numba")),
        ("isampler --help", (ISAMPLER, "--help")),
        ("isampler count graphs/karate.edges", (ISAMPLER, "count", KARATE)),
    ):
        print_row(f"`{name}`", min(time_process(*command).seconds for _ in range(7)))
    for index, path in enumerate(
        (KARATE, settings.get_graph_path("grid 20 20"), settings.get_graph_path("grid 100 100"))
    ):
        first_run = time_process(
            "env", f"ISAMPLER_CACHE={settings.working_directory / f'cold{index}'}", ISAMPLER, "count", path
        )
        print_row(f"first `count` after installation, {Path(str(path)).name}", first_run)


def measure_reading(settings: Settings) -> None:
    print_header(
        "edges", "labels", "networkx.read_edgelist, s", "isampler.read_graph, s", "ratio", "peak bytes / edge"
    )
    for edge_count, labels, pattern in (
        (10**6, "numbers", "%d"),
        (10**6, "words", "node_%d"),
        (10**7, "numbers", "%d"),
    ):
        path, label_type = (
            settings.working_directory / "random.edges",
            "int" if labels == "numbers" else "str",
        )
        np.savetxt(path, np.random.default_rng(1).integers(edge_count // 10, size=(edge_count, 2)), pattern)
        peer = time_process(
            sys.executable,
            "-c",
            f"import networkx, os; networkx.read_edgelist({str(path)!r}, nodetype={label_type}); os._exit(0)",
        )
        measurement = [
            time_process(sys.executable, "-c", f"import isampler; isampler.read_graph({str(path)!r})")
            for _ in range(2)
        ][1]
        print_row(
            f"{edge_count:,}",
            labels,
            peer,
            measurement,
            f"{peer.seconds / measurement.seconds:.1f}x",
            measurement.megabytes * 2**20 / edge_count,
        )
    points = settings.working_directory / "points.csv"
    np.savetxt(
        points, 1000 * np.random.default_rng(1).random((10**6, 2)), "%.4f", ",", header="x,y", comments=""
    )
    measurement = time_process(
        sys.executable,
        "-c",
        f"import isampler; print(isampler.read_graph({str(points)!r}, radius=1.6).edges)",
    )
    print(f"\nA million points become a graph of {int(measurement.output):,} edges in {measurement} s.")


def measure_molecules(settings: Settings) -> None:
    path, rng = settings.working_directory / "molecules.g6", random.Random(1)
    path.write_bytes(
        b"".join(nx.to_graph6_bytes(_generate_molecule(rng), header=False) for _ in range(10_000))
    )
    peer = settings.time_peer("ganak", path, timeout=1200)
    print_header("10,000 graphs of 10 to 40 vertices", "seconds", "ratio")
    print_row("a loop over pyganak", peer, "")
    for threads in (1, 2):
        measurement = time_isampler("count", path, "--threads", threads)
        if [line.split()[0] for line in measurement.output.splitlines()] != peer.output.split():
            raise SystemExit("the counts differ")
        print_row(f"isampler, --threads {threads}", measurement, f"{peer.seconds / measurement.seconds:.1f}x")


def _generate_molecule(rng: random.Random) -> nx.Graph:
    """A tree of degree at most 4, with up to four rings closed."""
    graph = nx.empty_graph(1)
    for vertex in range(1, rng.randint(10, 40)):
        graph.add_edge(vertex, rng.choice([u for u in graph if graph.degree[u] < 3][-4:]))
    for _ in range(rng.randint(0, 4)):
        graph.add_edge(*rng.sample([u for u in graph if graph.degree[u] < 4], 2))
    return graph


def measure_awkward_inputs(settings: Settings) -> None:
    print_header("command", "input, of size N", "N", "seconds", "MB", "seconds at 10 N", "MB")
    for command, name, size in (
        ("count", "bipartite 1 {}", 100_000),
        ("count", "path {}", 20_000),
        ("count --fugacity 0.5", "path {}", 100_000),
        ("count", "triangles", 10_000),
        ("count", "hubs", 10_000),
        ("count", "complete {}", 300),
        ("count --fugacity 1e200", "grid 10 {}", 100),
        ("count --fugacity 1e-6", "grid 100 {}", 100),
        ("count --eps 0.001", "grid 30 {}", 5),
        ("polynomial", "cycle {}", 300),
        ("sample -n 1e6", "grid 10 {}", 10),
        ("sample -n 1000", "triangles", 10_000),
        ("sample -n 1000", "hubs", 10_000),
        ("sample --steps 1e8", "grid 100 {}", 100),
        ("marginals", "hubs", 10_000),
        ("marginals", "path {}", 100_000),
        ("mixing", "cycle {}", 1000),
        ("info", "grid 100 {}", 1000),
    ):
        measurements = [
            time_isampler(*command.split(), _get_input_path(settings, name, n), keep_output=False)
            for n in (size, 10 * size)
        ]
        cells = (
            (
                f"{measurement}, exit {measurement.status}" if measurement.status else measurement,
                measurement.megabytes,
            )
            for measurement in measurements
        )
        print_row(f"`{command}`", name.format("N"), f"{size:,}", *(cell for pair in cells for cell in pair))


def _get_input_path(settings: Settings, name: str, size: int) -> Path | None:
    if "{}" in name:
        return settings.get_graph_path(name.format(size))
    triangles = ((3 * i + a, 3 * i + b) for i in range(size) for a, b in ((0, 1), (1, 2), (0, 2)))
    path = settings.working_directory / f"{name}{size}.edges"
    graph = nx.barabasi_albert_graph(size, 2, seed=1) if name == "hubs" else nx.Graph(triangles)
    nx.write_edgelist(graph, path, data=False)
    return path
