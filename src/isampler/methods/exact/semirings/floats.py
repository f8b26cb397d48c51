"""Native float64, which is several times faster than `extended_float` where its range suffices.

No log weight may be below MIN_LOG_WEIGHT, so nothing underflows. An overflow makes the result infinite.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.methods.exact.kernels.arithmetic import Row, load_float, store_float
from isampler.methods.exact.kernels.circuit import Triple
from isampler.methods.exact.kernels.tape import TapeJob, Terms, add_terms, evaluate_blocks, get_fixed_width
from isampler.methods.exact.semirings.base import NO_CONSTANTS, Semiring, Term

MIN_LOG_WEIGHT = -10.0  # an entry is at least the product of the weights in one bag, so at least exp(-620)
MAX_ESTIMATED_BITS = 900  # below this estimate of log2 Z, an overflow is unlikely


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    value = load_float(words, target[0]) + load_float(words, left[0]) * load_float(words, right[0])
    store_float(words, target[0], value)


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    add_terms(add_product, terms, (1, 1, 1))


@kernel
def evaluate_floats(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, get_fixed_width, job)


class Floats(Semiring[float]):
    has_rounding = True
    evaluate_tape = staticmethod(evaluate_floats)

    @classmethod
    def from_log_weights(cls, log_weights: Array) -> Self:
        return cls(np.exp(log_weights).view(np.int64).reshape(-1, 1), np.ones(1).view(np.int64), NO_CONSTANTS)

    def sum_terms(self, terms: Sequence[Term]) -> float:
        factors = ((row, *map(self.get_weight, included)) for row, included in terms)
        values = [math.prod(row.view(np.float64).item() for row in rows) for rows in factors]
        return math.fsum(values) if sum(values) < 2.0**1023 else math.inf
