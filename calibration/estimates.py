"""The coverage of unproven estimates on graphs with exact answers: `python -m calibration.estimates`.

A trial returns whether the interval of two standard errors misses the exact value, or None if there is no
such interval. A negative control may fail its diagnostics, so only a wrong estimate counts against it.
"""

import math
import random
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy import stats

import isampler
from calibration.cases import generate_case

MISS_PROBABILITY = 0.05  # of two standard errors, each estimated with 63 degrees of freedom
FALSE_ALARM_PROBABILITY = 1e-4
ROUNDING_TOLERANCE = 1e-6


class InapplicableMethod(isampler.Method):
    """Leaves every graph unproven, so that `best_effort` runs the estimator."""

    name, goals = "inapplicable", {}


OPTIONS: Any = {"method": InapplicableMethod(), "best_effort": True, "threads": 1}


def is_miss(estimate: float | None, stderr: float | None, expected: float) -> bool | None:
    if estimate is None or stderr is None:  # the diagnostics failed, or deterministic bounds gave a proof
        return None
    return abs(estimate - expected) > 2 * stderr + ROUNDING_TOLERANCE


def check_count(seed: int) -> bool | None:
    case = generate_case(seed, (12, 44))
    result = isampler.count(case.network, weights=case.weights, seed=seed, **OPTIONS)
    return is_miss(result.log_estimate, result.log_estimate_stderr, case.compute_log_count())


def check_marginal(seed: int) -> bool | None:
    case = generate_case(seed, (12, 44))
    vertex = random.Random(seed).randrange(len(case.network))
    result = isampler.marginals(case.network, weights=case.weights, seed=seed, **OPTIONS)
    return is_miss(
        result.marginals[vertex], (result.marginals_stderr or {}).get(vertex), case.compute_marginal(vertex)
    )


@cache
def get_lattice(name: str) -> isampler.Graph:
    family, *sizes = name.split()
    return isampler.generate(family, *map(int, sizes), periodic=family != "torus")


@cache
def scan_exactly(name: str, fugacity: float) -> isampler.ScanRow:
    return isampler.scan(get_lattice(name), fugacity, method="exact")[0]


def check_scan(seed: int, name: str, fugacity: float, field: str) -> bool | None:
    (row,) = isampler.scan(get_lattice(name), fugacity, seed=seed, **OPTIONS)
    return is_miss(
        getattr(row, field), getattr(row, f"{field}_stderr"), getattr(scan_exactly(name, fugacity), field)
    )


def check_symmetric_marginal(seed: int, name: str, fugacity: float) -> bool | None:
    """On a vertex-transitive graph, every marginal is the density, even in an ordered phase."""
    result = isampler.marginals(get_lattice(name), fugacity=fugacity, eps=0.05, seed=seed, **OPTIONS)
    label, stderrs = next(iter(result.marginals)), result.marginals_stderr or {}
    return is_miss(result.marginals[label], stderrs.get(label), scan_exactly(name, fugacity).density or 0)


def check_unequal_sides(seed: int) -> bool | None:
    """K(50, 50) with the weights 1 and 1.05: a vertex of the lighter side."""
    weights = np.repeat([1, 1.05], 50)
    result = isampler.marginals(nx.complete_bipartite_graph(50, 50), weights=weights, seed=seed, **OPTIONS)
    expected = 2**49 / (2**50 + 2.05**50 - 1)
    return is_miss(result.marginals[0], (result.marginals_stderr or {}).get(0), expected)


def check_planted_set(seed: int) -> bool | None:
    """A set of 30 vertices, planted in G(150, 1/2), has nearly all of Z."""
    network = nx.gnp_random_graph(150, 0.5, seed)
    network.remove_edges_from(nx.complete_graph(30).edges)
    expected = isampler.count(network, method="exact", threads=1).log_estimate or 0
    result = isampler.count(network, seed=seed, **OPTIONS)
    return is_miss(result.log_estimate, result.log_estimate_stderr, expected)


def check_short_run(seed: int) -> bool | None:
    """A vertex of the 64 × 64 torus at fugacity 10 has the marginal 0.4533, which one second cannot reach."""
    result = isampler.marginals(get_lattice("torus 64 64"), fugacity=10, time_limit=1, seed=seed, **OPTIONS)
    label, stderrs = next(iter(result.marginals)), result.marginals_stderr or {}
    return is_miss(result.marginals[label], stderrs.get(label), 0.4533)


class EstimateRow(NamedTuple):
    name: str
    run_count: int
    trial: Callable[[int], bool | None]
    is_negative_control: bool = False


ROWS = [
    EstimateRow("ln Z", 400, check_count),
    EstimateRow("a vertex's marginal", 400, check_marginal),
    *(
        EstimateRow(
            f"{field} of {name}, λ = {fugacity}",
            200,
            partial(check_scan, name=name, fugacity=fugacity, field=field),
        )
        for name, fugacity in (("torus 10 10", 10), ("triangular 9 9", 20), ("torus 4 4 4", 2))
        for field in ("log_estimate", "density", "compressibility")
    ),
    EstimateRow(
        "a marginal of torus 8 8, λ = 30",
        100,
        partial(check_symmetric_marginal, name="torus 8 8", fugacity=30),
    ),
    EstimateRow("control: K(50, 50) with unequal weights", 20, check_unequal_sides, True),
    EstimateRow("control: a planted heavy set", 20, check_planted_set, True),
    EstimateRow("control: torus 64 64, λ = 10, in 1 s", 10, check_short_run, True),
]


def main(run_fraction: float = 1.0) -> int:
    """Print a table. Return 1 if a row misses too often or, unless it is a control, converges too seldom."""
    print("| estimates of | runs | estimated | within 2 standard errors | verdict |\n|" + " --- |" * 5)
    failure_count = 0
    with ProcessPoolExecutor() as pool:
        for index, row in enumerate(ROWS):
            seeds = range(100_000 * index, 100_000 * index + math.ceil(run_fraction * row.run_count))
            outcomes = [outcome for outcome in pool.map(row.trial, seeds) if outcome is not None]
            is_covered = (
                stats.binom.sf(sum(outcomes) - 1, len(outcomes), MISS_PROBABILITY) >= FALSE_ALARM_PROBABILITY
            )
            is_valid = is_covered and (row.is_negative_control or len(outcomes) >= 0.85 * len(seeds))
            failure_count += not is_valid
            cells = (
                row.name,
                len(seeds),
                len(outcomes),
                outcomes.count(False),
                "holds" if is_valid else "FAILS",
            )
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
