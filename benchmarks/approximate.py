"""Proven counts: edge ratios against ApproxMC, annealing's work, and the default method on many graphs."""

import statistics

import isampler
from benchmarks.harness import Settings, print_header, print_row, time_isampler

REAL_GRAPHS = (
    "power.graph road-minnesota.mtx cora.cites ca-GrQc.txt hep-th.graph PGPgiantcompo.graph 4elt.graph "
    "as-caida20071105.txt p2p-Gnutella31.txt wing.graph vc-exact_001.gr DSJC125.1.col facebook_combined.txt "
    "email-Eu-core.txt le450_5a.col celegansneural.gml vc-exact_031.gr"
)


def measure_edge_ratios(settings: Settings) -> None:
    print_header("graph", "ApproxMC, s", "edge ratios, s", "ratio", "auto, s")
    for name in ("regular 50 5", "regular 60 5", "regular 70 3", "grid 10 10", "hypercube 6"):
        path = settings.get_graph_path(name)
        peer, edges = (
            settings.time_peer("approxmc", path, 0.1, 0.05),
            time_isampler("count", path, "--method", "edges", "--threads", 1),
        )
        print_row(
            name,
            peer,
            edges,
            f"{peer.seconds / edges.seconds:.0f}x",
            time_isampler("count", path, "--threads", 1),
        )


def measure_annealing(settings: Settings) -> None:
    print_header("grid", "ε", "runs", "mean updates / n²", "maximum", "mean seconds in Python")
    for side, eps, run_count in ((100, 0.1, 40), (100, 0.05, 20), (100, 0.025, 8), (200, 0.1, 8)):
        graph = isampler.read_graph(settings.get_graph_path(f"grid {side} {side}"))
        results = [isampler.count(graph, eps=eps, method="anneal", seed=seed) for seed in range(run_count)]
        updates = [result.updates / side**4 for result in results]
        seconds = statistics.mean(result.seconds for result in results)
        print_row(f"{side}×{side}", eps, run_count, statistics.mean(updates), max(updates), seconds)


def measure_reach(settings: Settings) -> None:
    print_header(
        "graph", "vertices", "guarantee", "method", "ln Z", "count, s", "baseline, s", "one exact sample, s"
    )
    generated = (
        "triangular 50 50",
        "grid 50 50 --line-graph",
        "grid 20 20 20",
        "regular 10000 5",
        "king 50 50",
    )
    for name in (*REAL_GRAPHS.split(), *generated):
        family, _, flag = name.partition(" --")
        if path := settings.get_graph_path(family):
            arguments = (path, "--seed", 1, *([f"--{flag}"] if flag else []))
            count, sample = time_isampler("count", *arguments, "--json"), time_isampler("sample", *arguments)
            result = count.json
            sampled = f"refused in {sample}" if sample.status else sample
            print_row(
                name,
                f"{result['vertices']:,}",
                result["guarantee"],
                result["method"],
                f"{result['log_lower']:.2f} to {result['log_upper']:.2f}",
                count,
                settings.time_baseline("count", *arguments, "--json"),
                sampled,
            )
