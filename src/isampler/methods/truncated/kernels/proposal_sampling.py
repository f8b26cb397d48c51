"""Sampling the proposal q in 512 lanes, and copying the lanes that rejection sampling accepts.

The proposal visits the vertices from last to first, and occupies an unblocked vertex v with log-odds A_v.
"""

from typing import NamedTuple

import numpy as np

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import (
    LANES,
    Array,
    Word,
    add_to_lanes,
    bits_to_float,
    broadcast_word,
    count_trailing_zeros,
    float_to_bits,
    has_any_lane,
    is_cancelled,
    load_element,
    load_word,
    store_element,
    store_word,
)
from isampler.jit.rng import draw_word, load_state
from isampler.methods.truncated.kernels.subset_tables import add_to_element
from isampler.methods.truncated.kernels.term_truncation import FRACTION_BITS

ONE_BITS, MANTISSA_MASK, SIGN_BIT = 1023 << 52, (1 << 52) - 1, -(1 << 63)
# Adding this float rounds a number to an integer, which is then the low bits of the sum.
ROUNDING_BIAS, ROUNDING_BIAS_BITS = 1.5 * 2.0**52, 1075 << 52 | 1 << 51
LN2 = 0.6931471805599453
MAX_LOG_ODDS = 40 << FRACTION_BITS  # e^-40 < 2^-52, the least probability that is simulated
UNBLOCKED, OCCUPIED = range(2)  # the rows of `LaneState.words`


class Conditionals(NamedTuple):
    """The log-odds A_v of consecutive vertices, in fixed point. Row i is vertex `first_vertex` + i."""

    first_vertex: int
    shift: int  # `coefficients` are in units of 2^`shift` times those of `constants`
    constants: Array
    variable_starts: Array
    variables: Array  # bit b of a mask of row i stands for first_vertex + variables[variable_starts[i] + b]
    term_starts: Array
    masks: Array
    coefficients: Array


class LaneState(NamedTuple):
    """For each lane, the partial product q = `mantissas` * 2^`exponents` and the partial sum ln w."""

    mantissas: Array
    exponents: Array
    log_weights: Array
    log_odds: Array  # scratch: the sum of the active terms, as int32 or int64
    thresholds: Array  # scratch
    exponent_offsets: Array  # scratch
    random_bits: Array  # scratch
    words: Array  # scratch: two words


@inline_function
def compute_thresholds(lanes: LaneState, constant: int, shift: int) -> None:
    """Set each threshold to 1 + the probability of the rarer outcome, which is a positive multiple of 2^-52.

    Its sign is negative if that outcome is 0. One loop would be bound by the latency of its long chain of
    operations, so it is split into short ones.
    """
    values, offsets = lanes.thresholds, lanes.exponent_offsets
    for lane in range(LANES):
        log_odds = constant + (load_element(lanes.log_odds, lane) << shift)
        biased = bits_to_float(ROUNDING_BIAS_BITS + min(abs(log_odds), MAX_LOG_ODDS))
        store_element(values, lane, (biased - ROUNDING_BIAS) * 2.0**-FRACTION_BITS)
        store_element(offsets, lane, -log_odds & SIGN_BIT)
        store_element(lanes.log_odds, lane, 0)
    for lane in range(LANES):
        magnitude = load_element(values, lane)
        exponent = magnitude * (1 / LN2) + ROUNDING_BIAS
        store_element(values, lane, (exponent - ROUNDING_BIAS) * LN2 - magnitude)
        add_to_element(offsets, lane, np.int64(float_to_bits(exponent)) << 52)
    for lane in range(LANES):
        remainder = load_element(values, lane)
        square = remainder * remainder
        high_terms = (1 / 24 + remainder * (1 / 120)) + square * (1 / 720 + remainder * (1 / 5040))
        power = (1 + remainder) + square * ((1 / 2 + remainder * (1 / 6)) + square * high_terms)
        store_element(values, lane, power)
    for lane in range(LANES):
        offset = load_element(offsets, lane)
        odds = bits_to_float(np.int64(float_to_bits(load_element(values, lane))) - (offset & ~SIGN_BIT))
        threshold = odds / (1 + odds) + (1 + 2.0**-52)
        store_element(values, lane, bits_to_float(np.int64(float_to_bits(threshold)) | offset & SIGN_BIT))


@inline_function
def update_lanes(lanes: LaneState, element: int, log_weight: float, is_drawing: int) -> None:
    """Draw or read one vertex's state in 64 lanes, and multiply q by the probability that is simulated."""
    unblocked = np.int64(load_element(lanes.words, 8 * UNBLOCKED + element))
    given, occupied = np.int64(load_element(lanes.words, 8 * OCCUPIED + element)), np.int64(0)
    for bit in range(64):
        lane = 64 * element + bit
        signed_threshold = load_element(lanes.thresholds, lane)
        threshold, is_likely = abs(signed_threshold), signed_threshold < 0
        uniform = bits_to_float(np.int64(load_element(lanes.random_bits, lane)) & MANTISSA_MASK | ONE_BITS)
        drawn = (uniform < threshold) ^ is_likely
        is_unblocked = unblocked >> bit & 1 != 0
        is_occupied = is_unblocked & (drawn if is_drawing else given >> bit & 1 != 0)
        probability = threshold - 1 if is_occupied ^ is_likely else 2 - threshold
        mantissa, total = load_element(lanes.mantissas, lane), load_element(lanes.log_weights, lane)
        store_element(lanes.mantissas, lane, mantissa * (probability if is_unblocked else 1.0))
        store_element(lanes.log_weights, lane, total + (log_weight if is_occupied else 0.0))
        occupied |= np.int64(is_occupied) << bit
    store_element(lanes.words, 8 * OCCUPIED + element, occupied)


@inline_function
def sum_terms(
    conditionals: Conditionals, row: int, states: Array, step: int, unblocked: Word, log_odds: Array
) -> None:
    """Add the terms of `row` to `log_odds`, in the `unblocked` lanes where their variables are occupied."""
    first_vertex, _, _, variable_starts, variables, term_starts, masks, coefficients = conditionals
    start = load_element(variable_starts, row)
    for term in range(load_element(term_starts, row), load_element(term_starts, row + 1)):
        active, mask = unblocked, np.int64(load_element(masks, term))
        while mask:
            offset = load_element(variables, start + count_trailing_zeros(mask))
            active &= load_word(states, step * (first_vertex + offset))
            mask &= mask - 1
        if has_any_lane(active):
            add_to_lanes(log_odds, active, load_element(coefficients, term))


@kernel
def visit_vertices(
    conditionals: Conditionals,
    indptr: Array,
    indices: Array,
    log_weights: Array,
    states: Array,
    step: int,
    lanes: LaneState,
    generator: Array,
    is_drawing: int,
    cancel_flag: Array,
) -> None:
    """Visit the vertices of `conditionals`, last first. Row `step` * v of `states` is vertex v."""
    rng_state = load_state(generator, 0)
    for index in range(len(conditionals.constants) - 1, -1, -1):
        vertex, unblocked = conditionals.first_vertex + index, broadcast_word(-1)
        for arc in range(load_element(indptr, vertex), load_element(indptr, vertex + 1)):
            if load_element(indices, arc) > vertex:
                unblocked &= ~load_word(states, step * load_element(indices, arc))
        sum_terms(conditionals, index, states, step, unblocked, lanes.log_odds)
        store_word(lanes.words, UNBLOCKED, unblocked)
        store_word(lanes.words, OCCUPIED, load_word(states, step * vertex))
        for row in range(LANES // 8 * is_drawing):
            bits, rng_state = draw_word(rng_state)
            store_word(lanes.random_bits, row, bits)
        compute_thresholds(lanes, load_element(conditionals.constants, index), conditionals.shift)
        for element in range(8):
            update_lanes(lanes, element, load_element(log_weights, vertex), is_drawing)
        if is_drawing:
            store_word(states, step * vertex, load_word(lanes.words, OCCUPIED))
        if index % 16 == 0:  # a product of 16 probabilities of at least 2^-52 cannot underflow
            for lane in range(LANES):
                pattern = np.int64(float_to_bits(load_element(lanes.mantissas, lane)))
                add_to_element(lanes.exponents, lane, (pattern >> 52) - 1023)
                store_element(lanes.mantissas, lane, bits_to_float(pattern & MANTISSA_MASK | ONE_BITS))
            if is_cancelled(cancel_flag):
                break


@kernel
def append_lanes(states: Array, lane_indices: Array, order: Array, samples: Array, sample_count: int) -> None:
    """Append lanes of `states` to the first `sample_count` lanes of `samples`; row i is vertex `order[i]`."""
    copied_count = 0
    while copied_count < len(lane_indices):  # as many as fit in one 64-bit element of `samples`
        target = sample_count + copied_count
        bit_count = min(len(lane_indices) - copied_count, 64 - target % 64)
        offset = 8 * len(order) * (target // LANES) + target // 64 % 8
        for row in range(len(order)):
            bits = np.int64(0)
            for bit in range(bit_count):
                lane = load_element(lane_indices, copied_count + bit)
                bits |= (np.int64(load_element(states, 8 * row + (lane >> 6))) >> (lane & 63) & 1) << bit
            element = offset + 8 * load_element(order, row)
            store_element(samples, element, np.int64(load_element(samples, element)) | bits << target % 64)
        copied_count += bit_count
