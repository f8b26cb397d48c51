"""Allocating the memory for a pack's problems, and running the kernels on them."""

from collections.abc import Callable
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.methods.bulk.kernels import counting, enumeration
from isampler.methods.bulk.kernels.pack import GraphPack, bound_problems
from isampler.methods.exact.kernels.branching import DECISION, MAX_MATRIX_VERTICES, UNFINISHED, Layout, Stack
from isampler.methods.exact.semirings.base import Semiring
from isampler.methods.exact.semirings.extended_float import ExtendedFloats
from isampler.methods.exact.semirings.integers import Integers
from isampler.methods.exact.semirings.leading_terms import LeadingTerms
from isampler.runtime.cancellation import CancellationToken

WORK_PER_BUCKET = 256  # the cache is cleared for each graph, so its size follows the work limit
MAX_CACHE_BYTES = 1 << 26
MATRIX_BUCKET_COUNT = 1 << 10
NO_WEIGHTS: Array = np.empty(0, np.int64)
COUNTING_KERNELS: dict[type, Callable[[counting.CountingJob], None]] = {
    Integers: counting.count_in_integers,
    ExtendedFloats: counting.count_in_extended_floats,
    LeadingTerms: counting.count_in_leading_terms,
}


class PackSolver:
    """Solves the problems of `pack` on one thread, and gives up on each after `max_work`.

    Each method returns a row for each problem or, if `is_summed`, one row for their sum. It skips the
    problems that an earlier call has finished, and sets `works` to the work of those that it finishes.
    """

    def __init__(
        self,
        pack: GraphPack,
        max_work: int,
        max_bytes: int,
        token: CancellationToken,
        is_summed: bool = False,
    ) -> None:
        self.pack, self.max_work, self.max_bytes, self.token = pack, max_work, max_bytes, token
        self.works = np.full(len(pack.spans), UNFINISHED)
        self.row_count, self.word_count = 1 if is_summed else len(self.works), len(pack.bitset_shape)
        self.max_vertex_count = int((pack.spans[:, 1] - pack.spans[:, 0]).max(initial=0))
        self.max_bit_count = min(self.max_vertex_count, 64 * self.word_count)
        self.width = 0  # the words of a semiring element in the last call, on which the time depends

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Upper bounds on the size of a set, and on the bit length of the number of sets in one row."""
        bounds = np.zeros(2)
        words, members = np.empty((2, 64 * self.word_count), np.int64)
        bound_problems(self.pack, words, members, bounds)
        return int(bounds[0]), int(bounds[1] + 1e-6) + 1 + (len(self.works) - self.row_count).bit_length()

    def count_weighted_sets(self, semiring: Integers) -> Array:
        """Return the limbs of Z."""
        return self.evaluate_semiring(semiring, self._get_limb_count(int(semiring.constants[0])))

    def count_sets_by_size(self, level_count: int | None = None) -> tuple[LeadingTerms, Array]:
        """Return the semiring of the `level_count` leading coefficients, by default all, and its elements."""
        max_size, bit_count = self.bounds
        semiring = LeadingTerms.from_level_count(min(level_count or max_size + 1, max_size + 1), bit_count)
        return semiring, self.evaluate_semiring(semiring, semiring.one.size)

    def evaluate_semiring(self, semiring: Semiring[Any], width: int) -> Array:
        """Return Z as elements of `width` words, to which the semiring's rows are padded with zeros."""
        size, word_count, weights, self.width = self.max_bit_count, self.word_count, semiring.weights, width
        is_uniform, bucket_size = len(weights) == 1 and not semiring.has_rounding, 2 * (word_count + width)
        max_bucket_count = 1 << (min(self.max_bytes, MAX_CACHE_BYTES) // (16 * bucket_size)).bit_length()
        bucket_count = min(1 << (self.max_work // (2 * WORK_PER_BUCKET)).bit_length(), max_bucket_count)
        matrix_bucket_count = min(MATRIX_BUCKET_COUNT, max_bucket_count) if is_uniform else 0
        lengths = [size * word_count, width, max(size, 1) * width]
        lengths += word_count + width, MAX_MATRIX_VERTICES + 1
        lengths += (size + 2) * (3 * word_count + 2 * width), self.row_count * width
        lengths += matrix_bucket_count * bucket_size, bucket_count * bucket_size
        one, first_weight, scratch, members, frames, results, matrix_cache, cache, end = accumulate(lengths)
        rules = self.pack.bitset_shape, width, is_uniform, False, size, size
        regions = one, first_weight, width * (len(weights) > 1), scratch, members, frames
        layout = Layout(*rules, *regions, matrix_cache, matrix_bucket_count - 1, cache, bucket_count - 1)
        words = np.zeros(end, np.int64)
        words[one : one + semiring.one.size] = semiring.one
        words[first_weight : first_weight + weights.shape[1]] = weights[0]
        stack = Stack(words, layout, np.empty(size + 1, DECISION), semiring.constants, self.token.cancel_flag)
        stride = width * (self.row_count > 1)
        job = counting.CountingJob(self.pack, stack, weights, results, stride, self.works, self.max_work)
        COUNTING_KERNELS[type(semiring)](job)
        self.token.raise_if_cancelled()
        return words[results:matrix_cache].reshape(-1, width).copy()

    def count_maximal_sets(self) -> Array:
        """Return the number of maximal sets of each size."""
        enumeration.count_maximal_sets(job := self.create_enumeration_job(self.max_bit_count + 1))
        self.token.raise_if_cancelled()
        return job.results

    def weigh_maximal_sets(self, weights: Array, weight_bit_count: int) -> Array:
        """Return the limbs of the sum of the maximal sets' weights."""
        job = self.create_enumeration_job(self._get_limb_count(weight_bit_count))._replace(weights=weights)
        enumeration.weigh_maximal_sets(job)
        self.token.raise_if_cancelled()
        return job.results

    def count_heavy_sets(self, weights: Array, level_count: int, known_totals: list[int]) -> dict[int, int]:
        """Return the counts of the largest total weights, over all problems. `known_totals` are descending.

        The `level_count` largest totals include those, which the caller knows to occur.
        """
        job = self.create_enumeration_job(0)._replace(weights=weights)
        totals, counts, pending_counts = np.zeros((3, level_count), np.int64)
        totals[: len(known_totals)], totals[len(known_totals) :] = known_totals, -1
        buffers = np.empty_like(job.starts), np.empty_like(job.vertices)
        enumeration.count_heavy_sets(job, enumeration.LevelTable(totals, counts, pending_counts, *buffers))
        self.token.raise_if_cancelled()
        return dict(zip(totals[totals >= 0].tolist(), counts.tolist(), strict=False))

    def create_enumeration_job(self, width: int) -> enumeration.EnumerationJob:
        level_count = self.max_bit_count + 3
        words = np.empty(level_count * 3 * self.word_count, np.int64)
        vertices = np.empty(level_count * (self.max_vertex_count + 1), np.int64)  # few pages are touched
        starts, ends = np.empty((2, level_count), np.int64)
        row, results = np.zeros(3 * width, np.int64), np.zeros((self.row_count, width), np.int64)
        arrays = words, vertices, starts, ends, NO_WEIGHTS, row, results, self.works
        return enumeration.EnumerationJob(self.pack, *arrays, self.max_work, self.token.cancel_flag)

    def _get_limb_count(self, weight_bit_count: int) -> int:
        max_size, bit_count = self.bounds
        return (bit_count + (max_size * weight_bit_count if weight_bit_count > 1 else 0) + 63) // 64
