"""Arithmetic on rows of 64-bit words: multiple-precision integers, floats, and polynomials modulo a prime.

An integer is a row of limbs, least significant first, and overflow wraps around. A residue is a float64.
"""

import numpy as np

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.modular import multiply_add_modulo
from isampler.jit.ops import (
    Array,
    bits_to_float,
    count_leading_zeros,
    float_to_bits,
    load_element,
    multiply_add,
    store_element,
)

MAX_UNTRIMMED_LIMBS = 8  # in a longer factor, skipping the leading zeros saves time
EXPONENT_BIAS = 1023  # of a float64
NEGLIGIBLE_BITS = 500  # a summand that is this many bits smaller than another is dropped

Row = tuple[int, int]  # its start among the words, and its width


@inline_function
def clear_words(words: Array, start: int, length: int) -> None:
    for index in range(start, start + length):
        store_element(words, index, 0)


@inline_function
def copy_words(words: Array, target: int, source: int, length: int) -> None:
    for offset in range(length):
        store_element(words, target + offset, load_element(words, source + offset))


@inline_function
def load_float(words: Array, index: int) -> float:
    return bits_to_float(load_element(words, index))


@inline_function
def store_float(words: Array, index: int, value: float) -> None:
    store_element(words, index, float_to_bits(value))


@inline_function
def get_power_of_two(exponent: int) -> float:
    """Return 2 ** `exponent`, or exactly 0 if that is negligible."""
    return bits_to_float((EXPONENT_BIAS + exponent) << 52 if exponent > -NEGLIGIBLE_BITS else 0)


@inline_function
def get_exponent(value: float) -> int:
    """Return ⌊log2 `value`⌋ for a positive float."""
    return (np.int64(float_to_bits(value)) >> 52) - EXPONENT_BIAS  # type: ignore[return-value]


@inline_function
def add_limb_product(words: Array, target: Row, left: Row, right: Row) -> None:
    """Add left * right to `target`. It is fastest if `right` is the shorter or sparser factor."""
    if target[1] == 1:
        product = load_element(words, left[0]) * load_element(words, right[0])
        store_element(words, target[0], load_element(words, target[0]) + product)
    elif target[1] == 2:
        _add_two_limb_product(words, target[0], left, right)
    else:
        _add_long_product(words, target, left, right)


@inline_function
def _add_two_limb_product(words: Array, target: int, left: Row, right: Row) -> None:
    a, b = load_element(words, left[0]), load_element(words, right[0])
    low, carry = multiply_add(a, b, load_element(words, target), 0)
    high = np.int64(carry) + load_element(words, target + 1)
    if left[1] > 1:
        high += load_element(words, left[0] + 1) * b
    if right[1] > 1:
        high += load_element(words, right[0] + 1) * a
    store_element(words, target, low)
    store_element(words, target + 1, high)


@inline_function
def add_multiple(words: Array, target: Row, left: Row, factor: int) -> None:
    """Add `left` times the one-limb `factor` to `target`, which is at least as long as `left`."""
    index, carry = target[0], np.uint64(0)
    for limb in range(left[0], left[0] + left[1]):
        low, carry = multiply_add(load_element(words, limb), factor, load_element(words, index), carry)
        store_element(words, index, low)
        index += 1
    while index < target[0] + target[1] and carry:
        low, carry = multiply_add(0, 0, load_element(words, index), carry)
        store_element(words, index, low)
        index += 1


@inline_function
def _add_long_product(words: Array, target: Row, left: Row, right: Row) -> None:
    length = _count_significant_limbs(words, left) if left[1] > MAX_UNTRIMMED_LIMBS else left[1]
    for shift in range(min(right[1], target[1])):
        factor, width = load_element(words, right[0] + shift), target[1] - shift
        if factor:
            add_multiple(words, (target[0] + shift, width), (left[0], min(length, width)), factor)


@inline_function
def _count_significant_limbs(words: Array, row: Row) -> int:
    length = row[1]
    while length > 1 and load_element(words, row[0] + length - 1) == 0:
        length -= 1
    return length


@inline_function
def get_bit_length(words: Array, row: Row) -> int:
    length = _count_significant_limbs(words, row)
    return 64 * length - count_leading_zeros(load_element(words, row[0] + length - 1))


@kernel
def subtract_polynomial(values: Array, coefficients: Array, scales: Array, prime: float) -> None:
    """Set `values[i]` to (values[i] - p(i + 1)) * scales[i], for the polynomial p with `coefficients`."""
    inverse = 1 / prime
    for index in range(values.size):
        value = 0.0
        for power in range(coefficients.size - 1, -1, -1):
            value = multiply_add_modulo(value, index + 1.0, load_element(coefficients, power), prime, inverse)
        difference = multiply_add_modulo(value, -1.0, values[index], prime, inverse)
        values[index] = multiply_add_modulo(difference, scales[index], 0.0, prime, inverse)


@kernel
def interpolate_polynomial(values: Array, inverse_factorials: Array, prime: float) -> None:
    """Replace a polynomial's values at 1, 2, ... by its coefficients, with Newton's divided differences."""
    degree, inverse = values.size - 1, 1 / prime
    for order in range(degree):
        for index in range(degree, order, -1):
            previous, current = load_element(values, index - 1), load_element(values, index)
            store_element(values, index, multiply_add_modulo(previous, -1.0, current, prime, inverse))
    for order in range(degree + 1):
        values[order] = multiply_add_modulo(values[order], inverse_factorials[order], 0.0, prime, inverse)
    for point in range(degree, 0, -1):
        for power in range(point - 1, degree):
            higher, current = load_element(values, power + 1), load_element(values, power)
            store_element(values, power, multiply_add_modulo(higher, float(-point), current, prime, inverse))
