"""One seeded run of each kind. Each returns True for a miss, or None if the result claimed nothing."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import stats

import isampler
from calibration.cases import Case, generate_case

SAMPLE_COUNT = 20_000
MIN_EXPECTED_COUNT = 20  # in a cell of the chi-squared test


def call_on_case(function: Callable[..., Any], case: Case, seed: int, **options: Any) -> Any:
    """Return the function's result, or the partial result of an unproven run."""
    try:
        return function(case.network, weights=case.weights, seed=seed, threads=1, **options)
    except isampler.UnprovenError as error:
        return error.result


def run_count_trial(
    seed: int,
    delta: float,
    size_range: tuple[int, int],
    eps: float,
    bounds_only: bool = False,
    **options: Any,
) -> bool | None:
    """A miss is a printed number that is off by more than `eps`, or an interval without the exact value."""
    case = generate_case(seed, size_range)
    result, expected = (
        call_on_case(isampler.count, case, seed, eps=eps, delta=delta, **options),
        case.compute_log_count(),
    )
    if not result.log_lower - 1e-12 <= expected <= result.log_upper + 1e-12:
        return True
    if bounds_only:
        return False
    return (
        None if result.count is None else abs(math.expm1(float(Decimal(result.count).ln()) - expected)) > eps
    )


def run_marginals_trial(seed: int, delta: float, eps: float) -> bool | None:
    """A miss is any vertex that is off by more than `eps`, or whose interval lacks the exact value."""
    case = generate_case(seed, (10, 30))
    result = call_on_case(isampler.marginals, case, seed, eps=eps, delta=delta, method="coupling")
    if result.guarantee != "proven":
        return None
    expected = {vertex: case.compute_marginal(vertex) for vertex in case.network}
    is_inside = all(lower <= expected[vertex] <= upper for vertex, (lower, upper) in result.intervals.items())
    return not is_inside or any(
        abs(result.marginals[vertex] - value) > eps for vertex, value in expected.items()
    )


def run_sample_trial(seed: int, delta: float, size: int | None = None, method: Any = "auto") -> bool | None:
    """A miss is a chi-squared test, at level `delta`, that rejects the exact distribution."""
    case = generate_case(seed, (8, 13))
    distribution = {
        mask: p for mask, p in case.compute_distribution().items() if size in (None, mask.bit_count())
    }
    if len(distribution) < 2:
        return None
    if (
        samples := call_on_case(isampler.sample, case, seed, samples=SAMPLE_COUNT, size=size, method=method)
    ) is None:
        return None
    masks = sorted(distribution, key=distribution.__getitem__)
    observed = np.bincount(samples.array @ (1 << np.array(samples.labels)), minlength=case.full_mask + 1)[
        masks
    ]
    expected = np.array([distribution[mask] for mask in masks]) * SAMPLE_COUNT / sum(distribution.values())
    if observed.sum() < SAMPLE_COUNT:
        return True
    pooled_count = max(
        expected.searchsorted(MIN_EXPECTED_COUNT), expected.cumsum().searchsorted(MIN_EXPECTED_COUNT) + 1
    )
    cells = [0, *range(pooled_count, len(masks))]
    return len(cells) > 1 and bool(
        stats.chisquare(np.add.reduceat(observed, cells), np.add.reduceat(expected, cells)).pvalue < delta
    )


def run_mixing_trial(seed: int, delta: float) -> bool | None:
    """A miss is an interval from coupling that lacks the mixing time of the transition matrix."""
    case, chain = generate_case(seed, (6, 8)), ("glauber", "metropolis", "swap")[seed % 3]
    expected = call_on_case(isampler.mixing, case, seed, method="exact", chain=chain)
    result = call_on_case(isampler.mixing, case, seed, method="coupling", chain=chain, delta=delta)
    if result.upper is None or expected.upper is None or expected.lower is None:
        return None
    return result.upper < expected.lower or (result.lower or 0) > expected.upper
