"""Many small graphs as bitsets, and the set operations on them."""

import math
from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, load_element, popcount, store_element
from isampler.methods.exact.kernels.arithmetic import copy_words


class GraphPack(NamedTuple):
    """Problem i asks for the independent sets that consist of `included[i]` and a subset of `candidates[i]`.

    Its graph has the rows `spans[i, 0]` to `spans[i, 1]` of `rows`, and consecutive problems may share it.
    Row v is the closed neighborhood N[v] as a bitset, in which the bits of absent vertices are arbitrary. No
    candidate is adjacent to an included vertex. Only the candidates and the included vertices need a bit: the
    other vertices matter only to maximality.
    """

    bitset_shape: tuple[int, ...]  # one item for each word of a bitset, which makes that count a constant
    rows: Array
    vertex_indices: Array  # for each row, the index of its weight
    spans: Array
    candidates: Array
    included: Array


@inline_function
def count_bits(pack: GraphPack, words: Array, start: int) -> int:
    size = 0
    for word in range(len(pack.bitset_shape)):
        size += popcount(load_element(words, start + word))
    return size


@inline_function
def count_neighbors(pack: GraphPack, row: int, words: Array, start: int) -> int:
    """Return the size of the intersection of a row with the set at `start`."""
    word_count, size = len(pack.bitset_shape), 0
    for word in range(word_count):
        size += popcount(load_element(pack.rows, row * word_count + word) & load_element(words, start + word))
    return size


@inline_function
def remove_neighbors(pack: GraphPack, row: int, words: Array, target: int, source: int) -> None:
    """Set `target` to the set `source` without the vertices of a row."""
    word_count = len(pack.bitset_shape)
    for word in range(word_count):
        neighbors = load_element(pack.rows, row * word_count + word)
        store_element(words, target + word, load_element(words, source + word) & ~neighbors)


@inline_function
def select_neighbors(pack: GraphPack, row: int, words: Array, target: int, source: int) -> None:
    """Set `target` to the intersection of the set `source` with a row."""
    word_count = len(pack.bitset_shape)
    for word in range(word_count):
        neighbors = load_element(pack.rows, row * word_count + word)
        store_element(words, target + word, load_element(words, source + word) & neighbors)


@inline_function
def find_first_vertex(pack: GraphPack, words: Array, start: int) -> int:
    """Return the smallest vertex of the set at `start`, or -1."""
    vertex = -1
    for word in range(len(pack.bitset_shape) - 1, -1, -1):
        bits = load_element(words, start + word)
        vertex = word << 6 | count_trailing_zeros(bits) if bits else vertex
    return vertex


@inline_function
def toggle_vertex(words: Array, start: int, vertex: int) -> None:
    index = start + (vertex >> 6)
    store_element(words, index, load_element(words, index) ^ 1 << (vertex & 63))


@inline_function
def load_bitset(pack: GraphPack, bitsets: Array, index: int, words: Array, target: int) -> None:
    word_count = len(pack.bitset_shape)
    for word in range(word_count):
        store_element(words, target + word, load_element(bitsets, index * word_count + word))


@inline_function
def extract_clique(
    pack: GraphPack, first_row: int, words: Array, start: int, members: Array, end: int
) -> int:
    """Move a greedy clique from the set at `start` to `members[end:]`, and return the new end.

    The set that follows it in `words` is overwritten.
    """
    common = start + len(pack.bitset_shape)
    copy_words(words, common, start, len(pack.bitset_shape))
    vertex = find_first_vertex(pack, words, common)
    while vertex >= 0:
        store_element(members, end, vertex)
        toggle_vertex(words, start, vertex)
        toggle_vertex(words, common, vertex)
        select_neighbors(pack, first_row + vertex, words, common, common)
        vertex, end = find_first_vertex(pack, words, common), end + 1
    return end


@kernel
def bound_problems(pack: GraphPack, words: Array, members: Array, bounds: Array) -> None:
    """Raise `bounds` to the size of any set, and to log2 of the number of sets, of any problem.

    A set has at most one vertex of each clique of a partition. `words` and `members` are buffers.
    """
    for index in range(len(pack.spans)):
        size, log_count = count_bits(pack, pack.included, index * len(pack.bitset_shape)), 0.0
        load_bitset(pack, pack.candidates, index, words, 0)
        while count_bits(pack, words, 0):
            clique_size = extract_clique(pack, pack.spans[index, 0], words, 0, members, 0)
            size, log_count = size + 1, log_count + math.log2(1.0 + clique_size)
        bounds[0], bounds[1] = max(bounds[0], size), max(bounds[1], log_count)
