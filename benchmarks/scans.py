"""Scans against published values and against separate counts."""

import json
import math
from fractions import Fraction
from typing import Any

import numpy as np

import isampler
from benchmarks.harness import Measurement, Settings, print_header, print_row, time_isampler

# The limits of Z^(1/n) at fugacity 1: Baxter, "Planar lattice gases with nearest-neighbor exclusion", 1999.
ENTROPY_CONSTANTS = {
    "grid 200 200": 1.5030480824753323,
    "triangular 201 201": 1.3954859724793027,
    "honeycomb 140 140": 1.5464407087875614,
}


def _parse_rows(measurement: Measurement) -> list[Any]:
    return [json.loads(line) for line in measurement.output.splitlines()]


def measure_polynomial_scan(settings: Settings) -> None:
    """The reference is Liu, Gao, Cain, Lukin and Wang's polynomial (arXiv:2205.03718), or else ours."""
    graph, published = settings.get_graph_path("king 20 20"), settings.get_graph_path("king_20.txt")
    is_published = bool(published)
    counts = (
        list(map(int, published.read_text().split())) if is_published else isampler.polynomial(graph).integers
    )
    measurement = time_isampler("scan", graph, "--json")
    errors = [
        np.subtract(
            _compute_moments(counts, Fraction(entry["fugacity"])),
            (entry["density"], entry["compressibility"]),
        )
        for entry in _parse_rows(measurement)
    ]
    print_header("graph", "polynomial", "exact rows", "error in density", "in compressibility", "seconds")
    exact = sum(entry["guarantee"] == "exact" for entry in _parse_rows(measurement))
    print_row(
        "king 20 20",
        "published" if is_published else "ours",
        exact,
        *np.abs(errors).max(axis=0).tolist(),
        measurement,
    )


def _compute_moments(counts: Any, fugacity: Fraction) -> tuple[float, float]:
    total, first, second = (
        sum(count * fugacity**size * size**power for size, count in enumerate(counts)) for power in range(3)
    )
    return float(first / total / 400), float((second / total - (first / total) ** 2) / 400)


def measure_entropy(settings: Settings) -> None:
    print_header("periodic lattice", "guarantee", "ln Z / n from", "to", "published", "density", "seconds")
    for name, constant in ENTROPY_CONSTANTS.items():
        measurement = time_isampler(
            "scan", settings.get_graph_path(f"{name} --periodic"), "--fugacity", 1, "--seed", 1, "--json"
        )
        bounds = (
            f"{measurement.json[end] / measurement.json['vertices']:.7f}"
            for end in ("log_lower", "log_upper")
        )
        print_row(
            name,
            measurement.json["guarantee"],
            *bounds,
            f"{math.log(constant):.7f}",
            f"{measurement.json['density']:.4f}",
            measurement,
        )


def measure_scan_against_counts(settings: Settings) -> None:
    graph, fugacities = settings.get_graph_path("grid 100 100"), "0.1:3:20"
    measurement = time_isampler("scan", graph, "--fugacity", fugacities, "--seed", 1, "--json")
    counts = [
        time_isampler("count", graph, "--fugacity", entry, "--seed", 1)
        for entry in isampler.fugacity_list(fugacities)
    ]
    proven = sum(entry["guarantee"] == "proven" for entry in _parse_rows(measurement))
    widest = max(entry["density_upper"] - entry["density_lower"] for entry in _parse_rows(measurement)) / 2
    print_header("graph", "proven rows", "density to ±", "scan, s", "20 separate counts, s")
    print_row("grid 100 100", proven, widest, measurement, sum(count.seconds for count in counts))
