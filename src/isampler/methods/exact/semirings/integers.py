"""Nonnegative multiple-precision integers. Each table gets as many limbs as its largest entry can need."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import load_element
from isampler.methods.exact.kernels.arithmetic import Row, add_limb_product, add_multiple, get_bit_length
from isampler.methods.exact.kernels.branching import Stack, search_branches
from isampler.methods.exact.kernels.circuit import Triple
from isampler.methods.exact.kernels.tape import Arena, TapeJob, Terms, add_terms, evaluate_blocks, get_row
from isampler.methods.exact.semirings.base import Semiring, Term, to_integer, to_row


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    add_limb_product(words, target, left, right)


@inline_function
def _add_multiple(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    add_multiple(words, target, left, load_element(words, right[0]))


@inline_function
def _get_width(joins: Array, arena: Arena, index: int) -> int:
    """Return a sufficient limb count. Apart from pending weights, an operand's first entry is its largest."""
    join, weight_bits = joins[index], arena.constants[0]
    if join.left < 0:
        return arena.one.size if join.bag_size else 1
    bits = join.summed_count
    for operand in (join.left, join.right):
        bits += get_bit_length(arena.words, get_row(arena, operand, 0))
        bits += joins[operand].pending_count * weight_bits
    return (bits + 63) >> 6


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    """The most frequent widths have specialized loops."""
    if widths == (1, 1, 1):
        add_terms(add_product, terms, (1, 1, 1))
    elif widths == (2, 1, 1):
        add_terms(add_product, terms, (2, 1, 1))
    elif widths == (2, 2, 1):
        add_terms(add_product, terms, (2, 2, 1))
    elif widths[2] == 1 and widths[1] <= widths[0]:
        add_terms(_add_multiple, terms, (widths[0], widths[1], 1))
    else:
        add_terms(add_product, terms, widths)


@kernel
def evaluate_integers(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, _get_width, job)


@kernel
def branch_integers(stack: Stack, max_work: int) -> int:
    return search_branches(add_product, stack, max_work)


class Integers(Semiring[int]):
    """The only constant is the bit length of the largest weight."""

    evaluate_tape, run_branching = staticmethod(evaluate_integers), staticmethod(branch_integers)

    @classmethod
    def from_uniform_weight(cls, weight: int) -> Self:
        width = (weight.bit_length() + 63) // 64
        return cls(to_row(weight, width).reshape(1, -1), to_row(1, width), np.array([weight.bit_length()]))

    @classmethod
    def from_weights(cls, weights: Array) -> Integers:
        """Return the semiring for positive int64 `weights`."""
        max_weight = int(weights.max(initial=1))
        if weights.min(initial=max_weight) == max_weight:
            return UNIT_INTEGERS if max_weight == 1 else cls.from_uniform_weight(max_weight)
        rows = np.ascontiguousarray(weights).reshape(-1, 1)
        return cls(rows, to_row(1, 1), np.array([max_weight.bit_length()]))

    def sum_terms(self, terms: Sequence[Term]) -> int:
        return sum(to_integer(row) * math.prod(map(self._get_integer, included)) for row, included in terms)

    def widen_rows(self, vertex_count: int, get_cliques: Callable[[], list[list[int]]]) -> Self:
        """Z is at most the product of 1 + Σλ over the cliques of any partition, such as single vertices."""
        bits = vertex_count * int(self.constants[0])
        if bits >= 128 and (vertex_count > 32 or self.one.size > 1):
            factors = (1 + sum(map(self._get_integer, clique)) for clique in get_cliques())
            bits = int(sum(map(math.log2, factors)) + 1)
        width = max(bits // 64 + 1, self.one.size)
        if width == self.one.size:
            return self
        weights = np.zeros((len(self.weights), width), np.int64)
        weights[:, : self.one.size] = self.weights
        return type(self)(weights, to_row(1, width), self.constants)

    def _get_integer(self, vertex: int) -> int:
        return to_integer(self.get_weight(vertex))


UNIT_INTEGERS = Integers.from_uniform_weight(1)
