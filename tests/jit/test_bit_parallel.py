import numpy as np
import pytest
from reference import FALSE_ALARM_RATE
from scipy import stats

from isampler.analysis.sampling import packing
from isampler.jit.bit_parallel import (
    allocate_zeroed_words,
    encode_probabilities,
    run_glauber_sweeps,
    sum_over_members,
)
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext


def draw_lanes(log_odds, generator):
    """Return the state after one sweep of a graph without edges."""
    words, indptr = allocate_zeroed_words(len(log_odds)), np.zeros(len(log_odds) + 1, np.int64)
    run_glauber_sweeps(
        indptr,
        np.empty(0, np.int32),
        encode_probabilities(log_odds),
        words,
        generator,
        1,
        CancellationToken().cancel_flag,
    )
    return words


def test_fair_draws_equal_numpy_sfc64():
    generator, reference, expected = (
        ExecutionContext(1).create_streams("test").create_generator(0),
        np.random.SFC64(),
        [],
    )
    for state in generator.T:
        reference.state = reference.state | {"state": {"state": state.copy()}}
        expected.append(reference.random_raw(5))
    assert np.array_equal(draw_lanes(np.zeros(5), generator).T, expected)


@pytest.mark.parametrize("probability", [1e-4, 0.1, 1 / 3, 0.75, 0.999])
def test_draws_have_the_encoded_probability(probability):
    words = draw_lanes(
        np.full(8000, np.log(probability / (1 - probability))),
        ExecutionContext(2).create_streams("test").create_generator(0),
    )
    success_count, total = int(np.bitwise_count(words).sum()), 64 * words.size
    assert stats.binomtest(success_count, total, probability).pvalue > FALSE_ALARM_RATE
    assert (
        stats.binomtest(success_count, total, probability - 0.005 * probability**0.5).pvalue
        < FALSE_ALARM_RATE
    )


def test_extreme_odds_give_deterministic_draws():
    words = draw_lanes(
        np.array([-np.inf, -5000, 5000]), ExecutionContext(3).create_streams("test").create_generator(0)
    )
    assert np.bitwise_count(words).sum(axis=1).tolist() == [0, 0, 512]


@pytest.mark.parametrize("vertex_count", [1, 63, 64, 130])
def test_lane_operations_match_unpacked_bits(vertex_count):
    words = np.random.default_rng(4).integers(2**64, size=(2, vertex_count, 8), dtype=np.uint64)
    bits = np.unpackbits(words.view(np.uint8), axis=2, bitorder="little").transpose(0, 2, 1)
    assert (packing.from_lanes(words) == packing.from_states(bits.reshape(-1, vertex_count))).all()
    amounts, totals = np.arange(vertex_count) - 7, np.zeros(512, np.int64)
    sum_over_members(words[0], amounts, totals)
    assert (totals == bits[0] @ amounts).all()
