"""Transposing, formatting and counting samples."""

from typing import NamedTuple

import numpy as np

from isampler.jit.bit_parallel import get_blocked_lanes
from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import (
    Array,
    broadcast_word,
    count_trailing_zeros,
    load_element,
    load_window,
    load_word,
    popcount,
    store_element,
    store_window,
    store_word,
)

WINDOW_BYTES = 64  # the width of one vector load or store


class StringTable(NamedTuple):
    """String i is `data[offsets[i]:offsets[i + 1]]`. WINDOW_BYTES of padding follow the last."""

    data: Array
    offsets: Array


@kernel
def transpose_bits(samples: Array, scratch: Array, rows: Array) -> None:
    """Transpose words of shape (word_count, vertex_count, 8) to packed `rows`, using 64 `scratch` words."""
    vertex_count, column_count = samples.shape[1], rows.shape[1]
    for batch in range(len(samples)):
        for column in range(column_count):
            for i in range(64):
                index, is_vertex = batch * vertex_count + 64 * column + i, 64 * column + i < vertex_count
                store_word(scratch, i, load_word(samples, index) if is_vertex else broadcast_word(0))
            half, mask = 32, (1 << 32) - 1
            while half:
                for pair in range(32):
                    low = pair + (pair & -half)
                    first, second = load_word(scratch, low), load_word(scratch, low + half)
                    swapped = ((first >> half) ^ second) & broadcast_word(mask)
                    store_word(scratch, low, first ^ (swapped << half))
                    store_word(scratch, low + half, second ^ swapped)
                half >>= 1
                mask ^= mask << half
            for lane in range(512):
                bits = load_element(scratch, 8 * (lane & 63) + (lane >> 6))
                store_element(rows, (512 * batch + lane) * column_count + column, bits)


@inline_function
def append_string(strings: StringTable, index: int, output: Array, length: int) -> int:
    """Copy string `index` to `output[length:]` in full windows, and return the new length."""
    start = load_element(strings.offsets, index)
    size = load_element(strings.offsets, index + 1) - start
    store_window(output, length, load_window(strings.data, start))
    if size > WINDOW_BYTES:
        for offset in range(WINDOW_BYTES, size, WINDOW_BYTES):
            store_window(output, length + offset, load_window(strings.data, start + offset))
    return int(length + size)


@kernel
def format_rows(rows: Array, strings: StringTable, separator_length: int, output: Array) -> int:
    """Write each row's vertices between the prefix and the suffix, the last two `strings`. Return the length.

    Each vertex's string ends in a separator, which is removed after the last vertex of a row.
    """
    length, prefix_index = 0, len(strings.offsets) - 3
    for row in range(len(rows)):
        start = length = append_string(strings, prefix_index, output, length)
        for column in range(rows.shape[1]):
            bits = np.int64(load_element(rows, row * rows.shape[1] + column))
            while bits:
                length = append_string(strings, 64 * column + count_trailing_zeros(bits), output, length)
                bits &= bits - 1
        length = append_string(strings, prefix_index + 1, output, max(start, length - separator_length))
    return length


@kernel
def count_free_lanes(
    indptr: Array, indices: Array, samples: Array, lane_masks: Array, scratch: Array, counts: Array
) -> None:
    """Add to each vertex's count the lanes of `lane_masks` in which none of its neighbors is occupied."""
    for row in range(len(samples)):
        for vertex in range(len(counts)):
            blocked = get_blocked_lanes(indptr, indices, samples[row], vertex)
            store_word(scratch, 0, load_word(lane_masks, row) & ~blocked)
            for element in range(8):
                counts[vertex] += popcount(load_element(scratch, element))
