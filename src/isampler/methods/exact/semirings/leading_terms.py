"""Polynomials truncated to their degree and their K leading coefficients, an extended tropical semiring.

An element is the degree, followed by one integer whose K digits are the coefficients, highest degree first
(Kronecker substitution). A product modulo the row's size multiplies the polynomials. The digits of the final
result are correct if its coefficients fit them, even if intermediate digits overflowed.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import load_element, multiply_add, store_element
from isampler.methods.base import Coefficients
from isampler.methods.exact.kernels.arithmetic import Row, add_limb_product
from isampler.methods.exact.kernels.branching import Stack, search_branches
from isampler.methods.exact.kernels.circuit import Triple
from isampler.methods.exact.kernels.tape import TapeJob, Terms, add_terms, evaluate_blocks, get_fixed_width
from isampler.methods.exact.semirings.base import Semiring, Term, split_digits, to_integer

DEGREE, DIGITS = range(2)
Uint128 = tuple[int, int]  # the low limb and the high limb


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    """Of the target and the product, the one of lower degree is shifted by the difference in digits."""
    start, length = target[0] + DIGITS, target[1] - DIGITS
    degree = load_element(words, left[0] + DEGREE) + load_element(words, right[0] + DEGREE)
    shift = (degree - load_element(words, target[0] + DEGREE)) * load_element(constants, 0)
    if shift > 0:
        store_element(words, target[0] + DEGREE, degree)
        for i in range(length - 1, -1, -1):
            store_element(words, start + i, load_element(words, start + i - shift) if i >= shift else 0)
    offset = max(-shift, 0)
    if offset < length:
        factors = (left[0] + DIGITS, length), (right[0] + DIGITS, length)
        add_limb_product(words, (start + offset, length - offset), factors[0], factors[1])


@inline_function
def _multiply_add(a: Uint128, b: Uint128, c: Uint128) -> Uint128:
    low, carry = multiply_add(a[0], b[0], c[0], 0)
    return np.int64(low), np.int64(carry) + a[0] * b[1] + a[1] * b[0] + c[1]  # type: ignore[return-value]


@inline_function
def _load_digit(words: Array, row: Row, level: int, limb_count: int) -> Uint128:
    index = row[0] + DIGITS + level * limb_count
    return load_element(words, index), load_element(words, index + 1) if limb_count > 1 else 0


@inline_function
def _mask_digit(digit: Uint128, keep: bool) -> Uint128:
    return digit[0] & -int(keep), digit[1] & -int(keep)


@inline_function
def _add_two_level_product(words: Array, target: Row, left: Row, right: Row, limb_count: int) -> None:
    """Specialize `add_product` to two digits, with masks instead of its unpredictable branches."""
    degree = load_element(words, left[0] + DEGREE) + load_element(words, right[0] + DEGREE)
    old_degree = load_element(words, target[0] + DEGREE)
    shift, c = degree - old_degree, _load_digit(words, target, 0, limb_count)
    a, a1 = _load_digit(words, left, 0, limb_count), _load_digit(words, left, 1, limb_count)
    b, b1 = _load_digit(words, right, 0, limb_count), _load_digit(words, right, 1, limb_count)
    c1 = _mask_digit(_load_digit(words, target, 1, limb_count), shift <= 0)
    c_shifted = _mask_digit(c, shift == 1)
    first = _multiply_add(_mask_digit(a, shift >= 0), b, _mask_digit(c, shift <= 0))
    second = _multiply_add(_mask_digit(a1, shift >= 0), b, (c1[0] | c_shifted[0], c1[1] | c_shifted[1]))
    b_aligned, b_shifted = _mask_digit(b1, shift >= 0), _mask_digit(b, shift == -1)
    second = _multiply_add(a, (b_aligned[0] | b_shifted[0], b_aligned[1] | b_shifted[1]), second)
    store_element(words, target[0] + DEGREE, max(degree, old_degree))
    for limb in range(limb_count):
        store_element(words, target[0] + DIGITS + limb, first[limb])
        store_element(words, target[0] + DIGITS + limb_count + limb, second[limb])


@inline_function
def _add_product_64(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    _add_two_level_product(words, target, left, right, 1)


@inline_function
def _add_product_128(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    _add_two_level_product(words, target, left, right, 2)


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    """The most frequent cases, two levels of 64 or 128 bits, have specialized loops."""
    if widths[0] == 3 and terms.constants[0] == 1:
        add_terms(_add_product_64, terms, (3, 3, 3))
    elif widths[0] == 5 and terms.constants[0] == 2:
        add_terms(_add_product_128, terms, (5, 5, 5))
    else:
        add_terms(add_product, terms, widths)


@kernel
def evaluate_leading_terms(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, get_fixed_width, job)


@kernel
def branch_leading_terms(stack: Stack, max_work: int) -> int:
    return search_branches(add_product, stack, max_work)


class LeadingTerms(Semiring[Coefficients]):
    """Every vertex has the weight x. The only constant is the limb count of a digit."""

    evaluate_tape, run_branching = staticmethod(evaluate_leading_terms), staticmethod(branch_leading_terms)

    @classmethod
    def from_level_count(cls, level_count: int, bits: int) -> Self:
        """Return the semiring for `level_count` leading coefficients, all of which are below 2 ** `bits`."""
        limb_count = -(-bits // 64)
        one, weight = np.zeros((2, DIGITS + level_count * limb_count), np.int64)
        one[DIGITS] = weight[DIGITS] = weight[DEGREE] = 1
        return cls(weight.reshape(1, -1), one, np.array([limb_count]))

    def sum_terms(self, terms: Sequence[Term]) -> Coefficients:
        limb_count, length = int(self.constants[0]), self.one.size - DIGITS
        elements = [(int(row[DEGREE]) + len(included), to_integer(row[DIGITS:])) for row, included in terms]
        max_degree = max(degree for degree, _ in elements)
        packed = sum(digits << 64 * limb_count * (max_degree - degree) for degree, digits in elements)
        counts = split_digits(packed % (1 << 64 * length), 8 * limb_count)
        return Coefficients(max_degree + 1 - len(counts), counts[::-1])
