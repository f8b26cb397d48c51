"""The contract of a commutative semiring, whose elements are rows of 64-bit words. A row of zeros is 0.

A semiring's module has an inline function `add_product(words, target, left, right, constants)`, which adds
left * right to the target; two small kernels that pass it to `evaluate_blocks` and `search_branches`; and a
subclass of `Semiring` that names those kernels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from isampler.arrays import Array
from isampler.methods.exact.kernels.branching import Stack
from isampler.methods.exact.kernels.tape import TapeJob

NO_CONSTANTS: Array = np.zeros(1, np.int64)


class Term(NamedTuple):
    """The element `row` times the weights of the vertices `included`. Z is a sum of such terms."""

    row: Array
    included: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Semiring[Value](ABC):
    """The vertex weights and the identity as int64 rows, and the constants that `add_product` needs."""

    weights: Array  # a row for each vertex, or one row for all; trailing zero words may be omitted
    one: Array
    constants: Array

    has_rounding: ClassVar[bool] = False  # whether the order of the operations can change a result

    @staticmethod
    @abstractmethod
    def evaluate_tape(job: TapeJob) -> int:
        """Run the kernel of variable elimination."""

    @staticmethod
    def run_branching(stack: Stack, max_work: int) -> int:
        """Run the kernel of branching."""
        raise NotImplementedError

    @abstractmethod
    def sum_terms(self, terms: Sequence[Term]) -> Value:
        """Return the sum of `terms` as a Python value."""

    def get_weight(self, vertex: int) -> Array:
        return self.weights[vertex % len(self.weights)]

    def select_vertices(self, vertex_indices: Array) -> Self:
        """Return the semiring for the subgraph whose vertex i is `vertex_indices[i]`."""
        return self if len(self.weights) == 1 else replace(self, weights=self.weights[vertex_indices])

    def widen_rows(self, vertex_count: int, get_cliques: Callable[[], list[list[int]]]) -> Self:
        """Return the semiring with rows that can hold Z. `get_cliques` returns a partition into cliques."""
        return self


def to_integer(row: Array) -> int:
    return int.from_bytes(row.tobytes(), "little")


def to_row(integer: int, width: int) -> Array:
    return np.frombuffer(integer.to_bytes(8 * width, "little"), np.int64)


def split_digits(integer: int, digit_bytes: int) -> list[int]:
    """Return the digits in base 256 ** `digit_bytes`, least significant first. 0 has no digits."""
    data = integer.to_bytes((integer.bit_length() + 7) // 8, "little")
    return [int.from_bytes(data[i : i + digit_bytes], "little") for i in range(0, len(data), digit_bytes)]
