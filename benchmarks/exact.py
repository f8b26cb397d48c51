"""Exact counts against Ganak and tididi-cnf, as whole processes, and the other exact goals."""

import json
import random
import statistics
from itertools import product
from pathlib import Path

from benchmarks.harness import Settings, print_header, print_row, time_isampler
from benchmarks.kernels import predict_scalar_seconds

# Chosen before any tuning.
TUNING_GRAPHS = (
    *("grid 18 18", "grid 20 20", "grid 22 22", "king 18 18", "torus 12 12", "triangular 20 20"),
    *("queen 10 10", "knight 9 9"),
    *("regular 150 3", "regular 180 3", "regular 100 4", "regular 80 5"),
    *("gnp 250 0.012", "gnp 120 0.04", "gnp 80 0.15", "gnp 100 0.3", "gnp 200 0.5"),
    *("geometric 300 0.11", "geometric 600 0.07"),
    *("football.gml", "jazz.net", "1dc.128.txt", "power.graph", "brock200_2.clq", "DSJC125.1.col"),
)
# Never used in tuning.
HELD_OUT_GRAPHS = (
    *("grid 19 26", "grid 5 5 5", "torus 10 16", "regular 164 3", "regular 70 7"),
    *("gnp 160 0.025", "gnp 130 0.35", "geometric 400 0.09"),
)
LATTICES = tuple(f"{family} {side} {side}" for family in ("grid", "king") for side in (16, 18, 20, 22, 24))
HARD_CASES = (
    *product(("celegansneural.gml", "DSJC125.1.col"), ("count", "sample", "marginals")),
    ("complete 20", "count --line-graph"),
    ("complete 3000", "count"),
    ("grid 14 14", "count --maximal"),
    ("email-Eu-core.txt", "count --maximal --complement"),
)
MIN_PEER_SECONDS = 2.0  # a graph that the faster peer solves sooner is left out of the mean


def compare_tuning_graphs(settings: Settings) -> None:
    _compare_with_peers(settings, TUNING_GRAPHS, seed=1)


def compare_held_out_graphs(settings: Settings) -> None:
    _compare_with_peers(settings, HELD_OUT_GRAPHS, seed=2)


def measure_largest(settings: Settings) -> None:
    scalar_seconds = predict_scalar_seconds(100, 3.5e9)
    print(f"\nThe scalar chain needs {scalar_seconds:.1f} s for 3.5e9 steps on the 100×100 grid.")
    print_header("side", "largest size", "sets of that size", "one smaller", "seconds", "MB")
    for side in (30, 35, 40):
        run = time_isampler(
            "largest", _write_diluted_king_graph(settings, side), "--levels", 2, "--json", "--threads", 2
        )
        print_row(side, run.json["sizes"][0], *run.json["counts"], run, run.megabytes)


def compare_weighted_largest(settings: Settings) -> None:
    """Two levels with weights from 1 to 10, against two levels by size."""
    print_header("side", "largest weight", "sets of that weight", "weighted, s", "unweighted, s", "ratio")
    for side in (30, 35):
        path, rng = _write_diluted_king_graph(settings, side), random.Random(side)
        labels, weights_path = sorted(set(path.read_text().split())), path.with_suffix(".weights")
        weights_path.write_text("".join(f"{label} {rng.randint(1, 10)}\n" for label in labels))
        arguments = "largest", path, "--levels", 2, "--json", "--threads", 2
        weighted, unweighted = time_isampler(*arguments, "--weights", weights_path), time_isampler(*arguments)
        level = weighted.json["weights"][0], weighted.json["counts"][0]
        print_row(side, *level, weighted, unweighted, f"{weighted.seconds / unweighted.seconds:.2f}x")


def compare_marginals_with_count(settings: Settings) -> None:
    print_header("graph", "count, s", "marginals, s", "ratio", "marginals, MB")
    for name in ("DSJC125.1.col", "gnp 110 0.2", "gnp 300 0.4", "regular 180 3", "grid 22 22"):
        if path := settings.get_graph_path(name):
            arguments = path, "--method", "exact", "--threads", 2
            count, marginals = time_isampler("count", *arguments), time_isampler("marginals", *arguments)
            print_row(
                name, count, marginals, f"{marginals.seconds / count.seconds:.1f}x", marginals.megabytes
            )


def measure_polynomials(settings: Settings) -> None:
    paths = {name: settings.get_graph_path(name) for name in LATTICES} | {
        "king 30 30, 80% filled": _write_diluted_king_graph(settings, 30)
    }
    print_header("graph", "coefficients", "seconds", "MB")
    for name, path in paths.items():
        run = time_isampler("polynomial", path, "--threads", 2)
        print_row(name, len(run.output.split()), run, run.megabytes)


def measure_memory(settings: Settings) -> None:
    """The same integer with and without a limit on the memory, and its logarithm alone."""
    path, counts = settings.get_graph_path("regular 200 3"), set()
    print_header("options", "seconds", "MB")
    for options in ("", "--max-memory 200M", "--max-memory 50M", "--log"):
        run = time_isampler("count", path, "--method", "exact", "--threads", 2, *options.split())
        counts |= set() if options == "--log" else {run.output}
        print_row(options or "none", run, run.megabytes)
    if len(counts) != 1 or "" in counts:
        raise SystemExit("the counts differ")


def measure_hard_cases(settings: Settings) -> None:
    print_header("graph", "command", "guarantee", "seconds", "MB")
    for name, command in HARD_CASES:
        if path := settings.get_graph_path(name):
            run = time_isampler(*command.split(), path, "--json", "--threads", 2)
            guarantee = json.loads(run.output.splitlines()[0])["guarantee"] if run.output else "refused"
            print_row(name, command, guarantee, run, run.megabytes)


def _write_diluted_king_graph(settings: Settings, side: int) -> Path:
    """Write an 80%-filled king's graph with shuffled labels and lines, and return its path."""
    rng, path = random.Random(side), settings.working_directory / f"diluted_{side}.edges"
    cells = rng.sample(list(product(range(side), repeat=2)), round(0.8 * side**2))
    labels = {cell: label for label, cell in enumerate(cells)}
    lines = [
        f"{label} {labels[x + dx, y + dy]}\n"
        for (x, y), label in labels.items()
        for dx, dy in ((0, 1), (1, -1), (1, 0), (1, 1))
        if (x + dx, y + dy) in labels
    ]
    path.write_text("".join(rng.sample(lines, len(lines))))
    return path


def _compare_with_peers(settings: Settings, names: tuple[str, ...], seed: int) -> None:
    """Ganak runs second, and only for as long as it could still be the faster peer."""
    print_header("graph", "tididi-cnf, s", "Ganak, s", "isampler, s", "ratio")
    ratios = []
    for name in names:
        if path := settings.get_graph_path(name, seed):
            tididi = settings.time_peer("tididi", path)
            ganak = settings.time_peer("ganak", path, timeout=max(tididi.seconds, 1))
            run = time_isampler("count", path, "--method", "exact", "--threads", 1)
            peer_seconds = min(tididi.seconds, ganak.seconds)
            if run.status or {tididi.output, ganak.output} - {"", run.output}:
                raise SystemExit(f"the counts of {name} differ")
            ratios += [peer_seconds / run.seconds] if peer_seconds >= MIN_PEER_SECONDS else []
            print_row(name, tididi, ganak, run, f"{peer_seconds / run.seconds:.1f}x")
    mean, minimum = statistics.geometric_mean(ratios), min(ratios)
    print(f"\nOn the {len(ratios)} that take peers 2 s: geometric mean {mean:.1f}x, minimum {minimum:.1f}x.")
