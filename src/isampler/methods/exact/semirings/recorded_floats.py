"""Extended floats that record their operations, for reverse-mode differentiation of a branching count.

An element is an extended float followed by the start of its record on the tape, which is the semiring's
`constants`. The record of z = t + a * b holds the starts of its operands' records, the fractions t / z and
a * b / z, and its adjoint ∂ ln Z / ∂ ln z. Record 0 belongs to 0 and 1, and record v + 1 to the weight of v,
whose adjoint is the marginal of v. The first word of the tape is its length.
"""

from typing import Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import load_element, store_element
from isampler.methods.exact.kernels.arithmetic import Row, get_power_of_two, load_float, store_float
from isampler.methods.exact.kernels.branching import COMPONENT_WORK, Stack, search_branches
from isampler.methods.exact.semirings.base import NO_CONSTANTS
from isampler.methods.exact.semirings.extended_float import EXPONENT, ExtendedFloats, divide_product
from isampler.methods.exact.semirings.extended_float import add_product as add_extended_product

RECORD, RECORD_SIZE = 2, 5
SUMMAND, FACTORS, SUMMAND_FRACTION, PRODUCT_FRACTION, ADJOINT = range(RECORD_SIZE)
WORDS_PER_WORK = 2 * RECORD_SIZE / (COMPONENT_WORK + 1)  # a component adds at most two records


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, tape: Array) -> None:
    z, a, b, start = target[0], left[0], right[0], load_element(tape, 0)
    old_value, old_exponent = load_float(words, z), load_element(words, z + EXPONENT)
    if old_value == 0 and load_element(words, a + RECORD) == 0:  # 0 + 1 * b
        for word in range(RECORD + 1):
            store_element(words, z + word, load_element(words, b + word))
        return
    add_extended_product(words, target, left, right, tape)
    store_element(tape, start + SUMMAND, load_element(words, z + RECORD))
    factors = load_element(words, a + RECORD) << 32 | load_element(words, b + RECORD)
    store_element(tape, start + FACTORS, factors)
    summand_fraction, product_fraction = 0.0, 1.0
    if old_value:
        scale = get_power_of_two(old_exponent - load_element(words, z + EXPONENT))
        summand_fraction = old_value / load_float(words, z) * scale
        product_fraction = divide_product(words, a, b, z)
    store_float(tape, start + SUMMAND_FRACTION, summand_fraction)
    store_float(tape, start + PRODUCT_FRACTION, product_fraction)
    store_float(tape, start + ADJOINT, 0.0)
    store_element(words, z + RECORD, start)
    store_element(tape, 0, start + RECORD_SIZE)


@inline_function
def _add_adjoint(tape: Array, start: int, value: float) -> None:
    store_float(tape, start + ADJOINT, load_float(tape, start + ADJOINT) + value)


@kernel
def branch_recorded_floats(stack: Stack, max_work: int) -> int:
    return search_branches(add_product, stack, max_work)


@kernel
def propagate_adjoints(tape: Array, first: int, root: int) -> None:
    """Run the backward pass, from the record of Z at `root` down to the first operation's at `first`."""
    _add_adjoint(tape, root, 1.0)
    for start in range(root, first - 1, -RECORD_SIZE):
        adjoint, factors = load_float(tape, start + ADJOINT), load_element(tape, start + FACTORS)
        product_adjoint = adjoint * load_float(tape, start + PRODUCT_FRACTION)
        summand = load_element(tape, start + SUMMAND)
        _add_adjoint(tape, summand, adjoint * load_float(tape, start + SUMMAND_FRACTION))
        _add_adjoint(tape, factors >> 32, product_adjoint)
        _add_adjoint(tape, factors & 0xFFFFFFFF, product_adjoint)


class RecordedFloats(ExtendedFloats):
    """Only branching uses it. Each workspace replaces `constants` by a tape of its own."""

    run_branching = staticmethod(branch_recorded_floats)

    @classmethod
    def from_extended_floats(cls, semiring: ExtendedFloats) -> Self:
        starts = RECORD_SIZE * np.arange(1, len(semiring.weights) + 1)
        return cls(np.column_stack([semiring.weights, starts]), np.append(semiring.one, 0), NO_CONSTANTS)
