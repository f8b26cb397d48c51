import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from reference import build_asymmetric_model, build_model, compute_set_weights, models

from isampler.analysis import size_marginals
from isampler.analysis.size_marginals import compute_size_marginals
from isampler.errors import InputError
from isampler.methods.registry import METHODS
from isampler.planner.selection import Planner
from isampler.runtime.context import ExecutionContext


def compute_marginals(model, size, eps=0.02, delta=1e-6, threads=1):
    return compute_size_marginals(
        model, size, eps, delta, Planner(METHODS, 2**30), ExecutionContext(1, threads)
    )


def compute_expected_marginals(model):
    """Return an array with a row for each size and a column for each vertex."""
    set_weights = compute_set_weights(model)
    sums = np.zeros((max(map(len, set_weights)) + 1, model.graph.vertex_count + 1))
    for members, weight in set_weights.items():
        sums[len(members), [*members, -1]] += weight
    return sums[:, :-1] / sums[:, -1:]


def bounds_contain(estimates, expected):
    return ((estimates.lower <= expected + 1e-14) & (expected - 1e-14 <= estimates.upper)).all()


@given(models(11))
def test_exact_marginals_agree_with_brute_force_at_every_size(model):
    rows = compute_expected_marginals(model)
    for size, expected in [*enumerate(rows), ("max", rows[-1])]:
        estimates = compute_marginals(model, size)
        assert (estimates.sample_count, estimates.reason) == (0, "")
        assert bounds_contain(estimates, expected)
        assert (estimates.upper - estimates.lower).max() < 1e-8
    with pytest.raises(InputError, match="no independent set has the requested `size`"):
        compute_marginals(model, len(rows))


def test_exact_marginals_of_a_long_path_match_the_closed_form_on_any_thread_count():
    model = build_model(nx.path_graph(900), 1e-200)
    first, second = (compute_marginals(model, 400, threads=threads) for threads in (1, 3))
    assert np.array_equal(first.values, second.values)
    assert first.sample_count == 0
    assert first.lower[0] <= math.comb(500, 399) / math.comb(501, 400) <= first.upper[0]
    assert first.values.sum() == pytest.approx(400)


@pytest.mark.parametrize("size", [2, "max"])
def test_sampled_marginals_contain_the_true_values(size, monkeypatch):
    """The false-alarm rate is 1e-6. The marginals of another size are the negative control."""
    monkeypatch.setattr(size_marginals, "MAX_EXACT_ERROR", -1)
    model = build_asymmetric_model()
    rows, estimates = compute_expected_marginals(model), compute_marginals(model, size)
    assert estimates.sample_count and not estimates.reason
    assert bounds_contain(estimates, rows[-1 if size == "max" else size])
    assert not bounds_contain(estimates, rows[1])
    assert np.maximum(estimates.upper - estimates.values, estimates.values - estimates.lower).max() <= 0.02


def test_size_that_is_rare_at_every_fugacity_is_unproven():
    weights = np.array([1e40, 1, 1, 1, 1, 1, 1])
    estimates = compute_marginals(build_model(nx.star_graph(6), weights), 3)
    assert "too rare" in estimates.reason
    assert bounds_contain(estimates, np.array([0, *[0.5] * 6]))
