"""The rows of the calibration: a trial for each, and the fault that a negative control injects."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from calibration import bugs, trials
from calibration.relaxation import ForcedRelaxationMethod, inject_lost_acceptances, inject_wrong_lifting
from calibration.truncated import FixedStrategyMethod


class Row(NamedTuple):
    name: str
    run_count: int
    delta: float
    trial: Callable[[int, float], bool | None]
    bug: Callable[[], Any] = nullcontext


def build_count_trial(method: Any, eps: float, size_range: tuple[int, int] = (12, 44), **options: Any) -> Any:
    return partial(trials.run_count_trial, size_range=size_range, eps=eps, method=method, **options)


ANNEALING, RECIPROCAL = (
    build_count_trial("anneal", 0.1),
    build_count_trial(FixedStrategyMethod("reciprocal"), 0.05),
)
COUPLING = partial(trials.run_sample_trial, method="coupling")
REJECTION = partial(trials.run_sample_trial, method=FixedStrategyMethod("bounded"))
RELAXED_COUNT = build_count_trial(ForcedRelaxationMethod(), 0.1, (12, 30))
RELAXED_SAMPLES = partial(trials.run_sample_trial, method=ForcedRelaxationMethod())
ROWS = [
    Row("anneal, ε = 0.3", 2000, 0.5, build_count_trial("anneal", 0.3)),
    Row("anneal, ε = 0.1", 2000, 0.2, ANNEALING),
    Row("anneal, ε = 0.1", 1500, 0.05, ANNEALING),
    Row("anneal, ε = 0.02", 500, 0.2, build_count_trial("anneal", 0.02)),
    Row("edges, tight, ε = 0.2", 800, 0.3, build_count_trial("edges", 0.2, (8, 14))),
    Row("edges, tight, ε = 0.1", 400, 0.05, build_count_trial("edges", 0.1, (8, 14))),
    Row("edges, median, ε = 0.3", 200, 0.2, build_count_trial("edges", 0.3, (8, 14), bound="median")),
    Row("edges, chernoff, ε = 0.5", 100, 0.2, build_count_trial("edges", 0.5, (6, 9), bound="chernoff")),
    Row(
        "truncated, deterministic, ε = 0.1",
        1000,
        1e-9,
        build_count_trial(FixedStrategyMethod("deterministic"), 0.1),
    ),
    Row("truncated, reciprocal weights, ε = 0.05", 1000, 0.2, RECIPROCAL),
    Row(
        "truncated, bounded weights, ε = 0.05",
        1000,
        0.2,
        build_count_trial(FixedStrategyMethod("bounded"), 0.05),
    ),
    Row(
        "truncated, unproven bounds",
        1000,
        0.2,
        build_count_trial(FixedStrategyMethod("unproven"), 0.02, bounds_only=True),
    ),
    Row("truncated, its own choice, ε = 0.01", 500, 0.05, build_count_trial("truncated", 0.01)),
    Row("relaxed, ε = 0.1", 600, 0.2, RELAXED_COUNT),
    Row("exact, ε = 1e-9", 1000, 1e-9, build_count_trial("exact", 1e-9)),
    Row("marginals, ε = 0.02", 600, 0.3, partial(trials.run_marginals_trial, eps=0.02)),
    Row("exact samples", 500, 0.05, trials.run_sample_trial),
    Row("samples by coupling", 1000, 0.05, COUPLING),
    Row("samples by rejection", 500, 0.05, REJECTION),
    Row("samples by relaxation", 500, 0.05, RELAXED_SAMPLES),
    Row("samples of one size", 300, 0.05, partial(trials.run_sample_trial, size=2)),
    Row("mixing time", 200, 0.2, trials.run_mixing_trial),
    Row(
        "injected: annealing odds × 2",
        200,
        0.05,
        ANNEALING,
        partial(bugs.bias_bernoulli_draws, "methods.ais.trajectories", 2),
    ),
    Row(
        "injected: sampling odds × 1.05",
        200,
        0.05,
        COUPLING,
        partial(bugs.bias_bernoulli_draws, "mcmc.clique_cover", 1.05),
    ),
    Row("injected: slow lanes discarded", 200, 0.05, COUPLING, bugs.discard_slow_lanes),
    Row("injected: b₁ > 0", 200, 0.05, ANNEALING, bugs.leave_backward_paths_nonempty),
    Row("injected: weights 10% too high", 200, 0.05, RECIPROCAL, bugs.inflate_importance_weights),
    Row("injected: weight bound too low", 200, 0.05, REJECTION, bugs.lower_weight_bound),
    Row("injected: acceptances lost", 100, 0.05, RELAXED_COUNT, inject_lost_acceptances),
    Row("injected: wrong lifting", 100, 0.05, RELAXED_SAMPLES, inject_wrong_lifting),
]


def run_trial(row_index: int, run_index: int) -> bool | None:
    row = ROWS[row_index]
    with row.bug():
        return row.trial(100_000 * row_index + run_index, row.delta)
