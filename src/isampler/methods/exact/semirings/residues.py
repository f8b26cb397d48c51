"""Residues modulo primes below 2⁵⁰, stored as floats. They have a fixed width, and may be negative.

An element is a row of lanes, each with its own prime and weights. Eight lanes form one SIMD vector. The
constants are the lanes' primes, followed by their reciprocals.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.modular import multiply_add_modulo
from isampler.jit.ops import load_window, store_window
from isampler.methods.exact.kernels.arithmetic import Row, load_float, store_float
from isampler.methods.exact.kernels.circuit import Triple
from isampler.methods.exact.kernels.tape import TapeJob, Terms, add_terms, evaluate_blocks, get_fixed_width
from isampler.methods.exact.semirings.base import Semiring, Term

VECTOR_LANES = 8


@inline_function
def _add_vector_product(words: Array, target: Row, left: Row, right: Row, moduli: Any) -> None:
    a, b, c = load_window(words, left[0]), load_window(words, right[0]), load_window(words, target[0])
    store_window(words, target[0], multiply_add_modulo(a, b, c, moduli[0], moduli[1]))


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    lane_count = target[1]
    for lane in range(lane_count):
        a, b = load_float(words, left[0] + lane), load_float(words, right[0] + lane)
        c = load_float(words, target[0] + lane)
        prime, inverse = load_float(constants, lane), load_float(constants, lane_count + lane)
        store_float(words, target[0] + lane, multiply_add_modulo(a, b, c, prime, inverse))


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    """The moduli stay in registers. Residues are never differentiated, so the target role is always 0."""
    if widths[0] == VECTOR_LANES:
        moduli: Any = load_window(terms.constants, 0), load_window(terms.constants, VECTOR_LANES)
        forward = Terms(terms.words, moduli, terms.ranks, terms.first, terms.end, 0, terms.starts)
        add_terms(_add_vector_product, forward, (VECTOR_LANES, VECTOR_LANES, VECTOR_LANES))
    else:
        add_terms(add_product, terms, widths)


@kernel
def evaluate_residues(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, get_fixed_width, job)


class Residues(Semiring[list[int]]):
    """Only variable elimination uses it, since branching needs little memory in any semiring."""

    evaluate_tape = staticmethod(evaluate_residues)

    @classmethod
    def from_weights(cls, weights: Array, primes: Array) -> Self:
        """The integer `weights` have a row for each vertex or one for all, and a column for each lane."""
        rows = np.ascontiguousarray(weights % primes, np.float64)
        constants = np.concatenate([primes, 1 / primes])
        return cls(rows.view(np.int64), np.ones(len(primes)).view(np.int64), constants.view(np.int64))

    def sum_terms(self, terms: Sequence[Term]) -> list[int]:
        total = sum(_to_integers(np.stack([row, *map(self.get_weight, v)])).prod(axis=0) for row, v in terms)
        return list(total % _to_integers(self.constants[: self.one.size]))


def _to_integers(rows: Array) -> Array:
    return rows.view(np.float64).astype(np.int64).astype(object)
