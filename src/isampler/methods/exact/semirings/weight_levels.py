"""The K largest total weights with their counts: the K leading terms of a sparse polynomial Σ x ** weight.

An element is K levels in descending order. A level is a key, which is its integer weight plus 1 or 0 if it is
empty, followed by its count: one float, or limbs that wrap around. Only the keys are compared.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from isampler.arrays import Array
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import load_element, store_element
from isampler.methods.exact.kernels.arithmetic import Row, add_limb_product, load_float, store_float
from isampler.methods.exact.kernels.branching import Stack, search_branches
from isampler.methods.exact.kernels.circuit import Triple
from isampler.methods.exact.kernels.tape import TapeJob, Terms, add_terms, evaluate_blocks, get_fixed_width
from isampler.methods.exact.semirings.base import Semiring, Term, to_integer

OVERFLOWED_COUNT = 1 << 1024  # stands for an infinite float

type Levels = list[tuple[int, int]]  # total weights in descending order, each with its number of sets


@inline_function
def add_product(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    """Merge `right`, shifted by each level of `left` in turn, into the target."""
    limb_count, end = load_element(constants, 0), target[0] + target[1]
    stride = 1 + max(limb_count, 1)
    for a in range(left[0], left[0] + target[1], stride):
        level = target[0]
        for b in range(right[0], right[0] + target[1], stride):
            key = _add_keys(load_element(words, a), load_element(words, b))
            while key and level < end and load_element(words, level) > key:
                level += stride
            if key == 0 or level == end:
                if b == right[0]:
                    return  # the later levels of `left` give smaller keys
                break
            if load_element(words, level) < key:
                for index in range(end - 1 if load_element(words, level) else level, level + stride - 1, -1):
                    store_element(words, index, load_element(words, index - stride))
                for word in range(stride):
                    store_element(words, level + word, 0 if word else key)
            if limb_count:
                add_limb_product(words, (level + 1, limb_count), (a + 1, limb_count), (b + 1, limb_count))
            else:
                product = load_float(words, a + 1) * load_float(words, b + 1)
                store_float(words, level + 1, load_float(words, level + 1) + product)


@inline_function
def _add_keys(first: int, second: int) -> int:
    return (first + second - 1) * (min(first, second) > 0)


@inline_function
def _load_level(words: Array, start: int) -> tuple[int, float]:
    return load_element(words, start), load_float(words, start + 1)


@inline_function
def _multiply_levels(words: Array, left: int, right: int) -> tuple[int, float]:
    (a, a_count), (b, b_count) = _load_level(words, left), _load_level(words, right)
    return _add_keys(a, b), a_count * b_count


@inline_function
def _get_count(level: tuple[int, float], key: int) -> float:
    return level[1] if level[0] == key else 0.0


@inline_function
def _add_first_level(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    """Specialize `add_product` to one level of floats, with selections instead of unpredictable branches."""
    old, new = _load_level(words, target[0]), _multiply_levels(words, left[0], right[0])
    key = max(old[0], new[0])
    store_element(words, target[0], key)
    store_float(words, target[0] + 1, _get_count(old, key) + _get_count(new, key))


@inline_function
def _add_two_levels(words: Array, target: Row, left: Row, right: Row, constants: Array) -> None:
    """Do the same for two levels. The count of an empty level is arbitrary."""
    old, new = _load_level(words, target[0]), _multiply_levels(words, left[0], right[0])
    a, b = _multiply_levels(words, left[0] + 2, right[0]), _multiply_levels(words, left[0], right[0] + 2)
    c = _load_level(words, target[0] + 2)
    key = max(max(a[0], b[0]), max(c[0], min(old[0], new[0]) * (old[0] != new[0])))
    count = _get_count(a, key) + _get_count(b, key) + (_get_count(old, key) + _get_count(new, key))
    _add_first_level(words, target, left, right, constants)
    store_element(words, target[0] + 2, key)
    store_float(words, target[0] + 3, count + _get_count(c, key))


@inline_function
def _add_block(terms: Terms, widths: Triple) -> None:
    if widths[0] == 2 and terms.constants[0] == 0:
        add_terms(_add_first_level, terms, (2, 2, 2))
    elif widths[0] == 4 and terms.constants[0] == 0:
        add_terms(_add_two_levels, terms, (4, 4, 4))
    else:
        add_terms(add_product, terms, widths)


@kernel
def evaluate_weight_levels(job: TapeJob) -> int:
    return evaluate_blocks(_add_block, get_fixed_width, job)


@kernel
def branch_weight_levels(stack: Stack, max_work: int) -> int:
    return search_branches(add_product, stack, max_work)


class WeightLevels(Semiring[Levels]):
    """The constants are the limbs of a count, or 0 for a float, and the number of levels."""

    evaluate_tape, run_branching = staticmethod(evaluate_weight_levels), staticmethod(branch_weight_levels)

    @classmethod
    def from_weights(cls, weights: Array, level_count: int, limb_count: int = 0) -> Self:
        """Return the semiring for nonnegative integer `weights`, whose sum is below 2 ** 62."""
        one = np.zeros(level_count * (1 + max(limb_count, 1)), np.int64)
        one[:2] = 1, 1 if limb_count else np.float64(1).view(np.int64)
        rows = np.column_stack([weights + 1, np.full(len(weights), one[1])])
        return cls(rows, one, np.array([limb_count, level_count]))

    def sum_terms(self, terms: Sequence[Term]) -> Levels:
        levels = []
        for row, included in terms:
            offset = sum(int(self.get_weight(vertex)[0]) - 1 for vertex in included)
            nonempty = (level for level in row.reshape(self.constants[1], -1) if level[0])
            levels += [(offset + int(level[0]) - 1, self._to_count(level[1:])) for level in nonempty]
        return merge_levels(levels, self.constants[1])

    def _to_count(self, words: Array) -> int:
        if self.constants[0]:
            return to_integer(words)
        return int(min(words.view(np.float64).item(), OVERFLOWED_COUNT))


def merge_levels(levels: Iterable[tuple[int, int]], level_count: int) -> Levels:
    """Return the `level_count` largest weights among `levels`, each with the sum of its counts."""
    counts = Counter[int]()
    for weight, count in levels:
        counts[weight] += count
    return sorted(counts.items(), reverse=True)[:level_count]
