"""The machine operations that kernels use in addition to plain Python.

These are declarations, so that a module of kernels loads without Numba; `lowering` generates their code.
"""

from typing import Any

from isampler.arrays import Array as Array

# 512 bits, one for each lane, as eight uint64 elements. It has & | ^ ~, and + << >> on each element.
# Lane 64e + b is bit b of element e. An array of words is a uint64 array whose last axis has length 8.
Word = Any
LANES = 512
Integer = Any  # of any width, signed or unsigned


def load_word(words: Array, row: int) -> Word:
    """Return the word in `row`, counted over all but the last axis."""


def store_word(words: Array, row: int, word: Word) -> None:
    """Write the word that `load_word` reads."""


def prefetch_word(words: Array, row: int) -> None:
    """Start loading the word in `row` into the cache. The row may be out of bounds."""


def load_window(array: Array, index: int) -> Word:
    """Return the 64 bytes that start at the flat `index`."""


def store_window(array: Array, index: int, word: Word) -> None:
    """Write the 64 bytes that `load_window` reads."""


def broadcast_word(element: Integer) -> Word:
    """Return a word of eight equal elements: 0 sets no lane, and -1 sets all."""


def has_any_lane(word: Word) -> Any:
    """Return True if any bit is set."""


def add_to_lanes(counts: Array, word: Word, amount: int) -> None:
    """Add `amount` to each of the 512 integers in `counts` whose lane is set."""


def load_element(array: Array, index: int) -> Any:
    """Return the item at the flat `index`, without the test for a negative index that slows a hot loop."""


def store_element(array: Array, index: int, value: Any) -> None:
    """Write the item that `load_element` reads."""


def is_cancelled(cancel_flag: Array) -> Any:
    """Return True if another thread has set the int64 `cancel_flag[0]`. Each call reads it again."""


def load_atomic(array: Array, index: int) -> Any:
    """Return an int64 item, with acquire ordering."""


def add_atomic(array: Array, index: int, amount: int) -> None:
    """Add to an int64 item, with acquire and release ordering."""


def compare_and_swap(array: Array, index: int, expected: int, value: int) -> Any:
    """Atomically store `value` in an int64 item if it equals `expected`. Return True if it did."""


def popcount(bits: Integer) -> Any:
    """Return the number of set bits among 64, as an int64."""


def count_trailing_zeros(bits: Integer) -> Any:
    """Return the position of the lowest set bit as an int64, or 64 if there is none."""


def count_leading_zeros(bits: Integer) -> Any:
    """Return the number of clear bits above the highest set bit as an int64, or 64 if there is none."""


def multiply_add(a: Integer, b: Integer, c: Integer, d: Integer) -> Any:
    """Return the low and the high uint64 of a * b + c + d, which cannot overflow 128 bits."""


def float_to_bits(value: float) -> Any:
    """Return the bit pattern of a float64, as a uint64."""


def bits_to_float(bits: Integer) -> Any:
    """Return the float64 with this bit pattern."""
