"""Cliques of sparse graphs beside igraph, and collections of small graphs."""

import random
import statistics
from functools import partial

import networkx as nx
import numpy as np
lazy import igraph

import isampler
from benchmarks.harness import Settings, print_header, print_row, time_isampler
from benchmarks.kernels import measure_best_seconds

SPARSE_GRAPHS = (
    *("dolphins.gml", "football.gml", "jazz.net", "celegansneural.gml", "cora.cites", "power.graph"),
    *("email-Eu-core.txt", "ca-GrQc.txt", "hep-th.graph", "PGPgiantcompo.graph", "as-caida20071105.txt"),
    *("p2p-Gnutella31.txt", "4elt.graph", "wing.graph", "le450_5a.col", "brock200_2.clq", "Yeast.txt"),
    *("node2vec_PPI.edgelist", "out.dblp-cite", "wap05a.col", "wiki-Vote.txt", "wing_nodal.graph"),
)
CLIQUE_RICH_GRAPHS = ("school1.col", "facebook_combined.txt")  # igraph's list would not fit in memory
COLLECTION_GRAPH_COUNT = 100_000


def find_graph_files(settings: Settings, names: tuple[str, ...]) -> list[str]:
    return [str(path) for name in names if (path := settings.get_graph_path(name))]


def compare_maximal_cliques(settings: Settings) -> None:
    print_header("graph", "maximal cliques", "igraph, s", "isampler, s", "ratio")
    ratios = []
    for path in find_graph_files(settings, SPARSE_GRAPHS):
        graph = isampler.read_graph(path)
        peer_graph = igraph.Graph(graph.vertex_count, np.column_stack(graph.get_edge_endpoints()).tolist())
        count_cliques = partial(isampler.count, graph, complement=True, maximal=True)
        clique_count = count_cliques().integer
        assert clique_count == len(peer_graph.maximal_cliques())
        peer_seconds, seconds = (
            measure_best_seconds(peer_graph.maximal_cliques),
            measure_best_seconds(count_cliques),
        )
        ratios.append(peer_seconds / seconds)
        print_row(path.rpartition("/")[2], f"{clique_count:,}", peer_seconds, seconds, f"{ratios[-1]:.1f}x")
    if ratios:
        print_row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x")


def time_clique_commands(settings: Settings) -> None:
    commands = ("count", "polynomial", "largest", "count --maximal")
    print_header("graph", *(f"`{command}`, s" for command in commands), "peak MB")
    for path in find_graph_files(settings, SPARSE_GRAPHS[-6:] + CLIQUE_RICH_GRAPHS):
        outcomes = [time_isampler(*command.split(), "--complement", path) for command in commands]
        print_row(path.rpartition("/")[2], *outcomes, max(outcome.megabytes for outcome in outcomes))


def time_collections(settings: Settings) -> None:
    generator, path = random.Random(1), settings.working_directory / "collection.g6"
    with path.open("wb") as file:
        for _ in range(COLLECTION_GRAPH_COUNT):
            network = nx.gnp_random_graph(generator.randint(12, 20), generator.uniform(0.1, 0.5), generator)
            file.write(nx.to_graph6_bytes(network, header=False))
    print_header(f"{COLLECTION_GRAPH_COUNT:,} graphs of 12 to 20 vertices", "seconds", "µs for each graph")
    for command in ("count", "polynomial", "largest"):
        for options in ("", "--time-limit 10", "--json", "--csv"):
            seconds = time_isampler(command, *options.split(), path, keep_output=False).seconds
            print_row(f"`{command} {options}`", seconds, 1e6 * seconds / COLLECTION_GRAPH_COUNT)
