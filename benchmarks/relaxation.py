"""Edge relaxation: proofs and exact samples where the bounding chain stalls, and bounds beyond its reach."""

from benchmarks.harness import Settings, print_header, print_row, time_isampler

PROVEN_GRAPHS = (
    *("regular 300 6", "regular 600 6", "regular 180 8", "gnp 400 0.0175", "gnp 250 0.032"),
    *("vc-exact_031.gr", "wap05a.col", "wiki-Vote.txt", "email-Eu-core.txt", "node2vec_PPI.edgelist"),
)
UNPROVEN_GRAPHS = ("school1.col", "le450_5a.col", "facebook_combined.txt", "wing_nodal.graph")
FRONTIER_SIZES = {6: (800, 1000), 7: (400, 480), 8: (280, 340), 10: (180, 220), 12: (140, 170)}
COLUMNS = ("graph", "options", "guarantee", "method", "ln Z from", "to", "seconds, two threads", "MB")
OPTIONS = ("--threads", 2, "--seed", 1)


def measure_proofs(settings: Settings) -> None:
    print_header(*COLUMNS, "10 exact samples, seconds")
    for name in filter(settings.get_graph_path, PROVEN_GRAPHS):
        outcome = time_isampler(
            "sample", settings.get_graph_path(name), "-n", 10, *OPTIONS, keep_output=False
        )
        print_row(*_measure_count(settings, name), "none" if outcome.status else outcome)


def measure_frontier(settings: Settings) -> None:
    print_header(*COLUMNS)
    for degree, sizes in FRONTIER_SIZES.items():
        for vertex_count in sizes:
            print_row(*_measure_count(settings, f"regular {vertex_count} {degree}"))


def measure_unproven_bounds(settings: Settings) -> None:
    print_header(*COLUMNS)
    for name in filter(settings.get_graph_path, UNPROVEN_GRAPHS):
        for options in (), ("--time-limit", 120):
            print_row(*_measure_count(settings, name, *options))


def _measure_count(settings: Settings, name: str, *options: object) -> tuple[object, ...]:
    outcome = time_isampler("count", settings.get_graph_path(name), *options, *OPTIONS, "--json")
    result = outcome.json
    bounds = (f"{result[key]:.2f}" for key in ("log_lower", "log_upper"))
    return (
        name,
        " ".join(map(str, options)),
        result["guarantee"],
        result["method"],
        *bounds,
        outcome,
        outcome.megabytes,
    )
