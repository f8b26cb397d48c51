"""Runs isampler beside its peers and prints Markdown tables."""

import argparse
import compileall
import sys
import tempfile
from pathlib import Path

import isampler
from benchmarks import (
    approximate,
    cliques,
    estimates,
    exact,
    fit,
    kernels,
    maximum,
    pipelines,
    relaxation,
    sampling,
    scaling,
    scans,
    truncated,
)
from benchmarks.harness import Settings, describe_hardware

SECTIONS = {
    "kernels": kernels.measure_kernels,
    "scaling": scaling.measure_scaling,
    "edges": approximate.measure_edge_ratios,
    "anneal": approximate.measure_annealing,
    "reach": approximate.measure_reach,
    "lattices": truncated.measure_million_vertices,
    "small-eps": truncated.measure_small_eps,
    "stalled-chains": truncated.measure_stalled_chains,
    "hard-lattices": truncated.measure_hard_cases,
    "nonplanar": truncated.measure_nonplanar_graphs,
    "relaxation": relaxation.measure_proofs,
    "unproven-bounds": relaxation.measure_unproven_bounds,
    "ordered-lattices": estimates.run_ordered_lattices,
    "crossing": estimates.run_hard_square_crossing,
    "dense-networks": estimates.run_dense_networks,
    "exact": exact.compare_tuning_graphs,
    "held-out": exact.compare_held_out_graphs,
    "largest": exact.measure_largest,
    "weighted-largest": exact.compare_weighted_largest,
    "exact-marginals": exact.compare_marginals_with_count,
    "polynomial": exact.measure_polynomials,
    "memory": exact.measure_memory,
    "hard-exact": exact.measure_hard_cases,
    "maximum": maximum.compare_with_milp,
    "enumerate": maximum.measure_enumeration,
    "maximal-cliques": cliques.compare_maximal_cliques,
    "clique-commands": cliques.time_clique_commands,
    "collections": cliques.time_collections,
    "scan-polynomial": scans.measure_polynomial_scan,
    "scan-entropy": scans.measure_entropy,
    "scan-counts": scans.measure_scan_against_counts,
    "fits": fit.run_capacity_fits,
    "sampled-marginals": fit.run_sampled_marginals,
    "sampling": sampling.measure_sampling,
    "analysis": sampling.measure_analysis,
    "startup": pipelines.measure_startup,
    "reading": pipelines.measure_reading,
    "molecules": pipelines.measure_molecules,
    "awkward-inputs": pipelines.measure_awkward_inputs,
}
LONG_SECTIONS = {
    "against-annealing": truncated.compare_with_annealing,
    "ten-million": truncated.measure_ten_million_vertices,
    "relaxation-frontier": relaxation.measure_frontier,
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections", nargs="*", help=f"of {', '.join(SECTIONS)}; or, on request only, {', '.join(LONG_SECTIONS)}"
)
parser.add_argument("--data", type=Path, help="a directory of the public graph files, which are optional")
parser.add_argument("--timeout", type=float, default=60, help="seconds for each run of a peer")
parser.add_argument("--peers", default=sys.executable, metavar="PYTHON", help="the Python that has the peers")
parser.add_argument("--baseline", type=Path, metavar="SRC", help="the src/ of a version to compare with")
arguments = parser.parse_args()
if unknown_names := set(arguments.sections) - {*SECTIONS, *LONG_SECTIONS}:
    parser.error(f"unknown section {min(unknown_names)!r}")
compileall.compile_dir(Path(isampler.__file__).parent, quiet=1)  # as an installer does
print(describe_hardware())
with tempfile.TemporaryDirectory() as directory:
    settings = Settings(
        Path(directory), arguments.data, arguments.timeout, arguments.peers, arguments.baseline
    )
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}")
        (SECTIONS | LONG_SECTIONS)[name](settings)
