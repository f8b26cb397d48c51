import numpy as np
import pytest

from isampler.stats import diagnostics


def test_z_scores_have_their_false_alarm_rate_and_detect_a_shifted_group(monkeypatch):
    monkeypatch.setattr(diagnostics, "FALSE_ALARM_PROBABILITY", 0.05)
    earlier, later = np.random.default_rng(1).normal(size=(2, 20_000, 64))
    limit = diagnostics.get_max_z_score(1, 64)
    z_scores = diagnostics.compute_group_z_scores(later), diagnostics.compute_drift_z_scores(earlier, later)
    assert np.mean(np.maximum(*z_scores) > limit) == pytest.approx(0.048, abs=0.008)  # 5 standard errors
    later[:, 16:32] += 2.5
    assert (diagnostics.compute_group_z_scores(later) > limit).all()
    assert (diagnostics.compute_drift_z_scores(earlier, earlier + 0.1 + later / 100) > limit).all()


def test_constant_chains_pass_only_if_they_agree():
    assert diagnostics.compute_group_z_scores(np.full(64, 0.1)) == 0
    assert diagnostics.compute_group_z_scores(np.repeat([0.1, 0.1, 0.1, 0.2], 16)) > 1e6
    assert diagnostics.compute_r_hat(np.array([0.0, 0.25]), np.array([0.0, 0.25]), 32).tolist() == [1, np.inf]


@pytest.mark.parametrize(("offset_scale", "expected"), [(0, 1), (1, 2**0.5)])
def test_r_hat_compares_the_total_variance_with_that_within_chains(offset_scale, expected):
    generator = np.random.default_rng(1)
    draws = generator.normal(size=(20_000, 8)) + offset_scale * generator.normal(size=(20_000, 1))
    r_hat = diagnostics.compute_r_hat(draws.mean(axis=1).var(), draws.var(), 8)
    assert r_hat == pytest.approx(expected, abs=0.02)


def test_the_jackknife_of_a_mean_is_its_standard_error():
    means = np.random.default_rng(1).normal(size=64)
    expected = 3 * means.mean(), 3 * means.std(ddof=1) / 8
    assert diagnostics.compute_jackknife(lambda mean: 3 * mean, means) == pytest.approx(expected)


def test_the_acceptance_ratio_recovers_a_gaussian_ratio():
    forward, backward = np.random.default_rng(1).normal(-2, 2, (2, 100_000))
    value, accepted_forward, accepted_backward = diagnostics.solve_acceptance_ratio(forward + 7, backward - 7)
    assert value == pytest.approx(7, abs=0.03)  # 6 standard errors
    assert accepted_forward.mean() == pytest.approx(accepted_backward.mean())
