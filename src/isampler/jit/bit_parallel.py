"""Bit-parallel simulation: 512 chains run together, one in each lane of a word."""

import numpy as np

from isampler.jit.backends import allocate_aligned_zeros
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import (
    Array,
    Word,
    add_to_lanes,
    broadcast_word,
    count_trailing_zeros,
    float_to_bits,
    has_any_lane,
    is_cancelled,
    load_element,
    load_word,
    store_word,
)
from isampler.jit.rng import RngState, draw_word, load_state, store_state

UNTESTED_DIGIT_COUNT = 9  # fewer digits seldom decide all 512 lanes, so testing for that would cost more


def allocate_zeroed_words(*shape: int) -> Array:
    """Return zeroed words that start on a cache line, so that no load straddles two."""
    return allocate_aligned_zeros((*shape, 8))


def encode_probabilities(log_odds: Array) -> Array:
    """Return the probability of the less likely outcome of each Bernoulli draw, negated if that outcome is 0.

    The encoded odds have a relative error of at most 2⁻⁵¹ while |`log_odds`| ≤ 708. Beyond that, the
    probability is off by less than 2⁻¹⁰²¹.
    """
    with np.errstate(over="ignore"):
        smaller = 1 / (1 + np.exp(np.abs(log_odds)))
    return np.where(log_odds > 0, -smaller, smaller)


@inline_function
def add_bits(a: Word, b: Word, c: Word) -> tuple[Word, Word]:
    """A full adder in each lane: return the sum and the carry."""
    parity = a ^ b
    return parity ^ c, (a & b) | (parity & c)


@inline_function
def sample_bernoulli_lanes(encoded_probability: float, state: RngState) -> tuple[Word, RngState]:
    """Return 512 independent Bernoulli draws of exactly the encoded probability, and the next state.

    A lane takes binary digit j of the probability if its first random 1 is its j-th bit, which has
    probability 2^-j.
    """
    pattern = np.int64(float_to_bits(encoded_probability))
    exponent = int(pattern >> 52 & 0x7FF)
    digits = pattern & (1 << 52) - 1 | (exponent > 0) << 52
    position, last_position = (
        1074 - max(exponent, 1),
        count_trailing_zeros(digits),
    )  # of the digits
    undecided, outcomes = broadcast_word(-1), broadcast_word(pattern >> 63)
    first_test = position - UNTESTED_DIGIT_COUNT
    while True:
        bits, state = draw_word(state)
        bits &= undecided
        outcomes ^= bits & broadcast_word(-(digits >> min(position, 63) & 1))
        undecided ^= bits
        if position == last_position or (position <= first_test and not has_any_lane(undecided)):
            return outcomes, state
        position -= 1


@inline_function
def get_blocked_lanes(indptr: Array, indices: Array, words: Array, vertex: int) -> Word:
    """Return the lanes in which a neighbor of `vertex` is in the set."""
    lanes, arc, last = broadcast_word(0), load_element(indptr, vertex), load_element(indptr, vertex + 1) - 1
    while arc <= last:  # four at a time, repeating the last, since a branch costs more than a load
        for offset in range(4):
            lanes |= load_word(words, load_element(indices, min(arc + offset, last)))
        arc += 4
    return lanes


@kernel
def run_glauber_sweeps(
    indptr: Array,
    indices: Array,
    probabilities: Array,
    words: Array,
    generator: Array,
    sweep_count: int,
    cancel_flag: Array,
) -> None:
    """Advance 512 independent chains by systematic sweeps of Glauber updates."""
    state = load_state(generator, 0)
    for _ in range(sweep_count):
        for vertex in range(len(probabilities)):
            proposal, state = sample_bernoulli_lanes(load_element(probabilities, vertex), state)
            store_word(words, vertex, proposal & ~get_blocked_lanes(indptr, indices, words, vertex))
        if is_cancelled(cancel_flag):
            break
    store_state(generator, 0, state)


@kernel
def sum_over_members(words: Array, amounts: Array, totals: Array) -> None:
    """Add to each lane's total the amounts of the vertices in its set."""
    for vertex in range(len(amounts)):
        if amounts[vertex]:
            add_to_lanes(totals, load_word(words, vertex), amounts[vertex])
