"""The second-order expectation semiring: Z with its first two derivatives in ln λ.

An element is an extended float for the total weight Σ w of some sets, followed by two floats that share its
exponent: Σ w N and Σ w N², where N is the size of a set. Nothing is subtracted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import load_element, store_element
from isampler.methods.exact.kernels.arithmetic import (
    Row,
    get_exponent,
    get_power_of_two,
    load_float,
    store_float,
)
from isampler.methods.exact.kernels.branching import Stack, search_branches
from isampler.methods.exact.kernels.circuit import Triple
from isampler.methods.exact.kernels.tape import TapeJob, Terms, add_terms, evaluate_blocks, get_fixed_width
from isampler.methods.exact.semirings.base import NO_CONSTANTS, Semiring, Term
from isampler.methods.exact.semirings.extended_float import ExtendedFloat, to_extended_rows

WIDTH = 4
MASS, EXPONENT, FIRST, SECOND = range(WIDTH)


@inline_function
def _load_sums(words: Array, row: int) -> tuple[float, float, float]:
    return load_float(words, row + MASS), load_float(words, row + FIRST), load_float(words, row + SECOND)


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    """The product rounds each of its terms at most three times, and the sum rounds once more."""
    (a, a1, a2), (b, b1, b2) = _load_sums(words, left[0]), _load_sums(words, right[0])
    c, c1, c2 = _load_sums(words, target[0])
    exponent = load_element(words, left[0] + EXPONENT) + load_element(words, right[0] + EXPONENT)
    old_exponent = load_element(words, target[0] + EXPONENT) if load_element(words, target[0]) else exponent
    max_exponent = max(exponent, old_exponent)
    new, old = get_power_of_two(exponent - max_exponent), get_power_of_two(old_exponent - max_exponent)
    mass = a * b * new + c * old
    scale = get_power_of_two(-get_exponent(mass))
    store_float(words, target[0] + MASS, mass * scale)
    store_float(words, target[0] + FIRST, ((a1 * b + a * b1) * new + c1 * old) * scale)
    store_float(words, target[0] + SECOND, ((a2 * b + a * b2 + 2 * a1 * b1) * new + c2 * old) * scale)
    store_element(words, target[0] + EXPONENT, max_exponent + get_exponent(mass))


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    add_terms(add_product, terms, (WIDTH, WIDTH, WIDTH))


@kernel
def evaluate_moments(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, get_fixed_width, job)


@kernel
def branch_moments(stack: Stack, max_work: int) -> int:
    return search_branches(add_product, stack, max_work)


class RawMoments(NamedTuple):
    partition_function: ExtendedFloat
    mean: float
    mean_square: float


class SizeMoments(Semiring[RawMoments]):
    has_rounding = True
    evaluate_tape, run_branching = staticmethod(evaluate_moments), staticmethod(branch_moments)

    @classmethod
    def from_log_weights(cls, log_weights: Array) -> Self:
        rows = to_extended_rows(log_weights, 0)[:, [MASS, EXPONENT, MASS, MASS]]
        return cls(np.ascontiguousarray(rows), np.array([1.0, 0, 0, 0]).view(np.int64), NO_CONSTANTS)

    def sum_terms(self, terms: Sequence[Term]) -> RawMoments:
        values = [ExtendedFloat.from_term(self, term) for term in terms]
        total, means, squares = ExtendedFloat.from_sum(values), [], []
        for value, (row, included) in zip(values, terms, strict=True):
            sums, probability, offset = row.view(np.float64), value.divide_by(total), len(included)
            mean, square = sums[FIRST] / sums[MASS], sums[SECOND] / sums[MASS]
            means.append(probability * (mean + offset))
            squares.append(probability * (square + 2 * offset * mean + offset**2))
        return RawMoments(total, math.fsum(means), math.fsum(squares))
