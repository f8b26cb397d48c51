"""Positive floats with an extended range: a float64 mantissa in [1, 2), and a 64-bit binary exponent.

Samples and marginals are computed in this semiring. docs/guarantees.md derives its error bound.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import load_element, store_element
from isampler.methods.exact.kernels.ancestral_sampling import SampleBuffer, descend_branches, descend_circuit
from isampler.methods.exact.kernels.arithmetic import (
    NEGLIGIBLE_BITS,
    Row,
    get_exponent,
    get_power_of_two,
    load_float,
    store_float,
)
from isampler.methods.exact.kernels.branching import Stack, search_branches
from isampler.methods.exact.kernels.circuit import Circuit, Diagram, Triple
from isampler.methods.exact.kernels.tape import (
    Arena,
    TapeJob,
    Terms,
    add_terms,
    evaluate_blocks,
    get_fixed_width,
)
from isampler.methods.exact.semirings.base import NO_CONSTANTS, Semiring, Term

WIDTH = 2
MANTISSA, EXPONENT = range(WIDTH)
UNIT_ROUNDOFF = 2.0**-53
LN2 = math.log(2)


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    """Both factors are positive. The product and the sum each round once."""
    value, old_value = load_float(words, left[0]) * load_float(words, right[0]), load_float(words, target[0])
    exponent = load_element(words, left[0] + EXPONENT) + load_element(words, right[0] + EXPONENT)
    old_exponent = load_element(words, target[0] + EXPONENT) if load_element(words, target[0]) else exponent
    maximum = max(exponent, old_exponent)
    value = value * get_power_of_two(exponent - maximum) + old_value * get_power_of_two(
        old_exponent - maximum
    )
    store_float(words, target[0], value * get_power_of_two(-get_exponent(value)))
    store_element(words, target[0] + EXPONENT, maximum + get_exponent(value))


@inline_function
def divide_product(words: Array, left: int, right: int, total: int) -> float:
    value = load_float(words, left) * load_float(words, right) / load_float(words, total)
    exponent = load_element(words, left + EXPONENT) + load_element(words, right + EXPONENT)
    return value * get_power_of_two(exponent - load_element(words, total + EXPONENT))


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    add_terms(add_product, terms, (WIDTH, WIDTH, WIDTH))


@kernel
def evaluate_extended_floats(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, get_fixed_width, job)


@kernel
def branch_extended_floats(stack: Stack, max_work: int) -> int:
    return search_branches(add_product, stack, max_work)


@kernel
def sample_from_tables(
    circuit: Circuit, arena: Arena, diagram: Diagram, buffer: SampleBuffer, cancel_flag: Array
) -> None:
    descend_circuit(divide_product, circuit, arena, diagram, buffer, cancel_flag)


@kernel
def sample_by_branching(stack: Stack, scratch: int, groups: Array, buffer: SampleBuffer) -> None:
    descend_branches(add_product, divide_product, stack, scratch, groups, buffer)


class ExtendedFloat(NamedTuple):
    """The number mantissa * 2 ** exponent."""

    mantissa: float
    exponent: int

    @classmethod
    def from_row(cls, row: Array) -> Self:
        return cls(float(row.view(np.float64)[MANTISSA]), int(row[EXPONENT]))

    @classmethod
    def from_term(cls, semiring: Semiring[object], term: Term) -> Self:
        """Return the value of `term`, in a semiring whose rows start with an extended float."""
        mantissa, exponent = cls.from_row(term.row)
        for weight in map(cls.from_row, map(semiring.get_weight, term.included)):
            mantissa, carry = math.frexp(mantissa * weight.mantissa)
            exponent += weight.exponent + carry
        return cls(mantissa, exponent)

    @classmethod
    def from_sum(cls, values: Sequence[Self]) -> Self:
        scale = cls(1.0, max(value.exponent for value in values))
        return cls(math.fsum(value.divide_by(scale) for value in values), scale.exponent)

    @property
    def log(self) -> float:
        return math.log(self.mantissa) + self.exponent * LN2

    def divide_by(self, total: Self) -> float:
        """Return the ratio to `total`, which must not be much smaller; exactly 0 if it is negligible."""
        exponent = self.exponent - total.exponent
        return math.ldexp(self.mantissa / total.mantissa, exponent) if exponent > -NEGLIGIBLE_BITS else 0.0


class ExtendedFloats(Semiring[ExtendedFloat]):
    has_rounding = True
    evaluate_tape = staticmethod(evaluate_extended_floats)
    run_branching = staticmethod(branch_extended_floats)

    @classmethod
    def from_log_weights(cls, log_weights: Array, shift: Array | int = 0) -> Self:
        """Return the semiring for these weights, each multiplied exactly by 2 ** `shift`."""
        return cls(to_extended_rows(log_weights, shift), to_extended_rows(np.zeros(1), 0)[0], NO_CONSTANTS)

    def sum_terms(self, terms: Sequence[Term]) -> ExtendedFloat:
        return ExtendedFloat.from_sum([ExtendedFloat.from_term(self, term) for term in terms])


def to_extended_rows(log_weights: Array, shift: Array | int) -> Array:
    exponents = np.floor(log_weights / LN2)
    fractions, carries = np.frexp(np.exp(log_weights - exponents * LN2))
    rows = np.empty((len(log_weights), 2), np.int64)
    rows[:, MANTISSA] = (2 * fractions).view(np.int64)
    rows[:, EXPONENT] = exponents.astype(np.int64) + carries - 1 + shift
    return rows


def from_float_rows(rows: Array) -> Array:
    """Convert rows of one positive native float exactly."""
    fractions, exponents = np.frexp(rows.view(np.float64))
    return np.concatenate([(2 * fractions).view(np.int64), exponents - 1], axis=-1)


def compute_probabilities(left: Array, right: Array, total: ExtendedFloat) -> Array:
    """Return left * right / total for each pair of rows, clipped to 1."""
    a, b = (rows.view(np.float64)[..., MANTISSA] for rows in (left, right))
    exponents = (left[..., EXPONENT] + right[..., EXPONENT] - total.exponent).clip(-2000, 64)
    return np.minimum(np.ldexp(a * b / total.mantissa, exponents.astype(np.int32)), 1.0)


def bound_log_error(log_weights: Array, rounding_count: float, log_count: float) -> float:
    """Return a bound on the error of ln Z, if no term of Z is rounded more than `rounding_count` times."""
    input_error = 8 * (np.abs(log_weights).sum() + len(log_weights))
    return float(1.01 * UNIT_ROUNDOFF * (rounding_count + input_error + 8 * (abs(log_count) + 1)))
