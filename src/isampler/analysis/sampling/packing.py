"""The layouts of samples: words with a sample in each lane, and packed rows in which bit v is vertex v."""

from typing import NamedTuple

import numpy as np

from isampler.analysis.sampling.kernels import count_free_lanes, transpose_bits
from isampler.arrays import Array
from isampler.graphs.graph import Graph
from isampler.jit.bit_parallel import allocate_zeroed_words
from isampler.jit.ops import LANES


class Embedding(NamedTuple):
    """The indices, among the input graph's vertices, of a model's vertices and of the included ones."""

    vertex_count: int
    vertex_indices: Array
    included_indices: Array

    def embed_samples(self, samples: Array) -> Array:
        """Expand axis 1 of `samples`, which has an unsigned type, to the input graph's vertices."""
        if len(self.vertex_indices) == self.vertex_count:
            return samples
        embedded = np.zeros((len(samples), self.vertex_count, *samples.shape[2:]), samples.dtype)
        embedded[:, self.vertex_indices] = samples
        embedded[:, self.included_indices] = np.iinfo(samples.dtype).max
        return embedded


def count_free_samples(graph: Graph, words: Array, sample_count: int) -> Array:
    """Return, for each vertex, in how many of the first `sample_count` lanes of `words` it is free."""
    bits = np.packbits(np.arange(LANES * len(words)) < sample_count, bitorder="little")
    lane_masks, counts = bits.view(np.uint64).reshape(-1, 8), np.zeros(graph.vertex_count, np.int64)
    count_free_lanes(graph.indptr, graph.indices, words, lane_masks, allocate_zeroed_words(1), counts)
    return counts


def get_column_count(vertex_count: int) -> int:
    """Return the number of uint64 values in a packed row."""
    return -(-vertex_count // 64)


def from_lanes(words: Array) -> Array:
    """Return a packed row for each lane of `words`, whose shape is (word_count, vertex_count, 8)."""
    rows = np.empty((LANES * len(words), get_column_count(words.shape[1])), np.uint64)
    transpose_bits(words, allocate_zeroed_words(64), rows)
    return rows


def from_states(states: Array) -> Array:
    """Return the packed rows of `states`, which has one byte for each vertex."""
    rows = np.zeros((len(states), 8 * get_column_count(states.shape[1])), np.uint8)
    rows[:, : -(-states.shape[1] // 8)] = np.packbits(states, axis=1, bitorder="little")
    return rows.view(np.uint64)


def count_members(rows: Array) -> Array:
    """Return the size of the set in each packed row."""
    return np.bitwise_count(rows).sum(axis=1, dtype=np.int64)
