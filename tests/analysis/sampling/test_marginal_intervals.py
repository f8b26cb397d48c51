"""The intervals of sampled marginals."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy.stats import beta, binom, norm

import isampler
from isampler.analysis.sampling.marginals import bound_binomial_probabilities, compute_z_score
from isampler.errors import TimeLimitError


@pytest.mark.parametrize("sample_count", [1, 2, 3, 17, 512, 10**4, 10**12])
@pytest.mark.parametrize("tail", [0.4, 0.025, 1e-7, 1e-30])
def test_bounds_lie_between_clopper_pearson_and_pinsker(sample_count, tail):
    counts = np.unique(np.r_[0:20, np.linspace(0, sample_count, 200)].astype(np.int64).clip(0, sample_count))
    counts = np.r_[counts, sample_count - counts]
    frequencies, lower, upper = bound_binomial_probabilities(
        counts, sample_count, compute_z_score(1, 2 * tail)
    )
    assert (binom.sf(counts - 1, sample_count, lower)[lower > 0] <= tail).all()
    assert (binom.cdf(counts, sample_count, upper)[upper < 1 - 1e-9] <= tail).all()
    radius = 1 / sample_count + 1.0001 * norm.isf(tail) / (2 * math.sqrt(sample_count))
    assert ((lower >= 0) & (lower <= frequencies) & (frequencies <= upper) & (upper <= 1)).all()
    assert np.maximum(upper - frequencies, frequencies - lower).max() <= radius


def test_bounds_are_nearly_clopper_pearson():
    counts = np.array([0, 65, 5000])
    upper = bound_binomial_probabilities(counts, 10**4, norm.isf(1e-5))[2]
    assert upper == pytest.approx(beta.isf(1e-5, counts + 1, 10**4 - counts), abs=1.5e-4)


def test_rare_vertex_has_a_narrow_interval():
    result = isampler.marginals(nx.star_graph(7), method="coupling", seed=1, threads=1)
    (lower, upper), leaf_interval = result.intervals[0], result.intervals[1]
    assert lower <= 1 / 129 <= upper < lower + 0.004
    assert leaf_interval[0] <= 64 / 129 <= leaf_interval[1]


def test_small_variances_need_fewer_samples():
    result = isampler.marginals(nx.complete_graph(100), eps=0.0005, method="coupling", seed=1, threads=1)
    assert result.guarantee == "proven"
    assert result.samples < math.log(2 * 100 / 0.05) / 2 * (0.5 / 0.0005) ** 2 / 5  # Hoeffding's count / 5
    for label, (lower, upper) in result.intervals.items():
        assert lower <= 1 / 101 <= upper
        assert max(upper - result.marginals[label], result.marginals[label] - lower) <= 0.0005


@pytest.mark.parametrize("batch_count", [1, 3])
def test_cut_run_has_valid_intervals(batch_count):
    """The false-alarm rate is at most `delta`."""

    def cut_run(progress):
        if progress.stage == "sampling" and progress.done == batch_count:
            raise TimeLimitError

    options = {"eps": 1e-5, "delta": 1e-6, "method": "coupling", "seed": 1, "threads": 1}
    result = isampler.marginals(nx.cycle_graph(5), progress=cut_run, best_effort=True, **options)
    assert result.guarantee == "unproven"
    assert all(0.2 < lower <= 3 / 11 <= upper < 0.35 for lower, upper in result.intervals.values())
