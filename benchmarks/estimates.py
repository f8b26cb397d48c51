"""Unproven estimates: ordered lattices against theory, the hard-square transition, and dense networks."""

import json
import math
from collections.abc import Callable
from dataclasses import fields

import numpy as np

import isampler
from benchmarks.harness import Settings, print_header, print_row, time_isampler

HARD_SQUARE_CRITICAL_FUGACITY = 3.796255
NETWORKS = ("email-Eu-core.txt", "facebook_combined.txt", "wiki-Vote.txt")
OPTIONS = ("--best-effort", "--seed", 1, "--threads", 2, "--json")
PRODUCT_TERM_COUNT = 200
DERIVATIVE_STEP = 1e-3  # in ln λ


def compute_hexagon_log_partition(fugacity: float) -> float:
    """Return ln Z per site of hard hexagons in the ordered phase, from Baxter's exact solution (1980)."""
    n = np.arange(1, PRODUCT_TERM_COUNT)

    def sum_logs(x: float, modulus: int, *residues: int) -> float:
        return sum(float(np.log1p(-(x ** (modulus * n - residue))).sum()) for residue in residues)

    low, high = 1e-9, 0.8
    for _ in range(100):  # λ = (G/H)⁵/x decreases in x, where G and H are the Rogers-Ramanujan products
        x = (low + high) / 2
        log_g, log_h = -sum_logs(x, 5, 1, 4), -sum_logs(x, 5, 2, 3)
        low, high = (x, high) if 5 * (log_g - log_h) - math.log(x) > math.log(fugacity) else (low, x)
    products = 2 * sum_logs(x, 5, 0) + sum_logs(x, 3, 1, 2) - 2 * sum_logs(x, 3, 0)
    return 3 * log_g - 2 * log_h + products - math.log(x) / 3


def compute_cubic_log_partition(fugacity: float) -> float:
    """Return ln Z per site of the ordered cubic lattice, to second order in the minority sublattice's sites.

    A site blocks 6 neighbors. It shares two of them with each of 12 sites, and one with each of 6.
    """
    vacancy = 1 / (1 + fugacity)
    pairs = 6 * vacancy**10 + 3 * vacancy**11 - 9.5 * vacancy**12
    return (math.log1p(fugacity) + fugacity * vacancy**6 + fugacity**2 * pairs) / 2


def differentiate_twice(log_partition: Callable[[float], float], fugacity: float) -> tuple[float, float]:
    """Return the density and the compressibility, which are derivatives by ln λ."""
    below, center, above = (log_partition(fugacity * math.exp(k * DERIVATIVE_STEP)) for k in (-1, 0, 1))
    return (above - below) / (2 * DERIVATIVE_STEP), (above - 2 * center + below) / DERIVATIVE_STEP**2


def run_ordered_lattices(settings: Settings) -> None:
    """The square lattice's reference is a 12 × 12 torus, whose correlation length is about one site."""
    (square,) = isampler.scan(isampler.generate("torus", 12, 12), 10)
    cases = [
        ("torus 64 64", 10, (square.density, square.compressibility)),
        ("triangular 48 48 --periodic", 20, differentiate_twice(compute_hexagon_log_partition, 20)),
        ("torus 12 12 12", 3, differentiate_twice(compute_cubic_log_partition, 3)),
    ]
    print_header(
        "lattice", "λ", "density", "reference", "compressibility", "reference", "replicas", "seconds"
    )
    for name, fugacity, references in cases:
        run, cells = (
            time_isampler("scan", settings.get_graph_path(name), "--fugacity", fugacity, *OPTIONS),
            [],
        )
        for key, reference in zip(("density", "compressibility"), references, strict=True):
            estimate = run.json[key] and f"{run.json[key]:.6f} ± {run.json[f'{key}_stderr']:.6f}"
            cells += estimate, f"{reference:.6f}"
        print_row(name, fugacity, *cells, run.json["diagnostics"]["replicas"], run)


def run_hard_square_crossing(settings: Settings) -> None:
    paths = [settings.get_graph_path(f"torus {side} {side}") for side in (16, 32, 48)]
    run = time_isampler("scan", *paths, "--sublattices", "auto", "--fugacity", "3.5:4.1:7", *OPTIONS)
    series: dict[str, list[isampler.ScanRow]] = {}
    for values in map(json.loads, run.output.splitlines()):
        scan_row = isampler.ScanRow(**{field.name: values[field.name] for field in fields(isampler.ScanRow)})
        series.setdefault(scan_row.name, []).append(scan_row)
    crossing = isampler.find_binder_crossing(series.values())
    print_header("tori", "crossing", "published", "seconds")
    estimate = crossing and f"{crossing.fugacity:.4f} ± {crossing.fugacity_stderr:.4f}"
    print_row("16, 32, 48", estimate, str(HARD_SQUARE_CRITICAL_FUGACITY), run)


def run_dense_networks(settings: Settings) -> None:
    print_header("network", "command", "converged", "R-hat", "sweeps", "seconds")
    for name in NETWORKS if settings.data_directory else ():
        for command in (["count"], ["marginals"], ["sample", "-n", "1000"]):
            run = time_isampler(*command, settings.get_graph_path(name), *OPTIONS)
            diagnostics = json.loads(run.output.partition("\n")[0]).get("diagnostics") or {}
            figures = (diagnostics.get(key) for key in ("converged", "r_hat", "sweeps"))
            print_row(name, command[0], *figures, run)
