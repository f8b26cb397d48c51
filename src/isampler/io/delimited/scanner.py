"""Vectorized tokenization of large texts, one block at a time: as integers, or as interned strings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.runtime.cancellation import raise_if_thread_cancelled
lazy from isampler.io.delimited.kernels import intern_fields

MISSING = -1  # the value of a field that is absent or, for integers, is not 1 to 16 digits
MIN_KERNEL_BYTES = 1 << 19  # Below this size, loading the kernel costs more than it saves.
_BLOCK_BYTES = 1 << 17  # A block's temporary arrays fit in the processor's cache.
_PADDING_BYTES = 16  # Each block is prefixed, so that two 8-byte words end at every field.
_MAX_FIELD_COUNT = 1 << 28  # the range of the field index in a slot of the hash table
_NEWLINE = ord("\n")
_LOW_BITS = 0x0101010101010101
_SUFFIX_MASKS = np.array([2**64 - 2 ** (64 - 8 * byte_count) for byte_count in range(9)], np.uint64)


@dataclass(frozen=True)
class IntegerRows:
    """Row i is on line `lines[i]`, and holds the next `widths[i]` entries of `values`."""

    values: Array
    widths: Array
    lines: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.widths, dtype=np.int64) - self.widths

    @cached_property
    def uniform_width(self) -> int:
        """The width of every row, or 0 if the widths differ."""
        return int(self.widths[0]) if len(self.widths) and self.widths.min() == self.widths.max() else 0

    def get_column(self, index: int) -> Array:
        if index < self.uniform_width:
            return self.values[index :: self.uniform_width]
        is_present = self.widths > index
        column = np.full(len(self.widths), MISSING, self.values.dtype)
        column[is_present] = self.values[self.starts[is_present] + index]
        return column


class CodedColumns(NamedTuple):
    """Selected columns of a table. Row i is on line `lines[i]` and has `widths[i]` cells.

    `codes[k][i]` is MISSING, or an index into `texts`, or the integer label itself if `texts` is None.
    """

    codes: list[Array]
    widths: Array
    lines: Array
    texts: list[str] | None = None

    @property
    def is_complete(self) -> Array:
        return (self.codes[0] != MISSING) & (self.codes[1] != MISSING)

    def get_text(self, code: int) -> str:
        return "" if code == MISSING else str(code) if self.texts is None else self.texts[code]

    def get_used_texts(self) -> list[str]:
        is_used = np.zeros(len(texts := self.texts or []) + 1, bool)  # The last entry absorbs MISSING.
        for column in self.codes if texts else ():
            is_used[column] = True
        return texts if is_used[:-1].all() else list(compress(texts, is_used))

    def select_rows(self, rows: slice | Array) -> CodedColumns:
        codes = [column[rows] for column in self.codes]
        return CodedColumns(codes, self.widths[rows], self.lines[rows], self.texts)

    def match_text(self, text: str) -> Array:
        """Return, for each column and row, whether the cell equals `text`."""
        if self.texts is None:
            code = int(text) if text.isdecimal() and len(text) < 17 and text == str(int(text)) else -2
        else:
            code = self.texts.index(text) if text in self.texts else -2
        return np.array([column == code for column in self.codes])


def scan_integers(
    data: bytes,
    offset: int,
    first_line: int,
    delimiter: str | None = None,
    comment_markers: bytes = b"#%",
    *,
    keep_blank_lines: bool = False,
    allow_leading_zeros: bool = True,
) -> IntegerRows:
    """Parse the rows of `data` from `offset` on, where line `first_line` starts."""
    parts: list[tuple[Array, ...]] = [(np.empty(0, np.int32),) * 3]
    for block in _iter_blocks(data, offset):
        ends, lengths, widths = _split_block(block, delimiter)
        first_bytes = block.take(ends - lengths)
        values = _parse_integers(block, ends, lengths)
        if not allow_leading_zeros:
            values[(first_bytes == ord("0")) & (lengths > 1)] = MISSING
        is_kept = np.ones(len(widths), bool) if keep_blank_lines else widths > 0
        if len(values) and values.min() == MISSING:
            is_marker = np.isin(first_bytes, list(comment_markers))
            is_kept &= ~(is_marker.take(np.cumsum(widths) - widths, mode="clip") & (widths > 0))
            values = values[np.repeat(is_kept, widths)]
        lines = np.flatnonzero(is_kept) + first_line
        parts.append(tuple(map(_downcast_integers, (values, widths[is_kept], lines))))
        first_line += len(widths)
    return IntegerRows(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def scan_strings(
    data: bytes, offset: int, first_line: int, delimiter: str | None, columns: list[int]
) -> CodedColumns | None:
    """Intern the raw fields of `columns`, including their quotes and padding. An absent field is "".

    Return None if the text is too small or too large for the kernel, or a quoted field spans lines.
    """
    if len(data) < MIN_KERNEL_BYTES:
        return None
    if (max_field_count := (data.count(b"\n", offset) + 1) * len(columns)) >= _MAX_FIELD_COUNT:
        return None
    slots = np.zeros(1 << (max_field_count + max_field_count // 8).bit_length(), np.int64)
    pool, pool_size, parts = np.empty(len(data) + 2, np.uint8), np.zeros(2, np.int64), []
    for block in _iter_blocks(data, offset):
        is_quoted = np.logical_xor.accumulate(block == ord('"')) if ord('"') in block else None
        if is_quoted is not None and is_quoted[block == _NEWLINE].any():
            return None
        ends, lengths, widths = _split_block(block, delimiter, is_quoted)
        rows = np.flatnonzero(widths)
        starts = (np.cumsum(widths) - widths)[rows]
        first_bytes = block[ends[starts] - lengths[starts]]
        is_data = (first_bytes != ord("#")) & (first_bytes != ord("%"))
        rows, starts = rows[is_data], starts[is_data]
        is_absent = widths[rows, None] <= columns
        fields = np.where(is_absent, 0, starts[:, None] + columns).ravel()
        codes, lengths = np.empty(len(fields), np.int32), np.where(is_absent.ravel(), 0, lengths[fields])
        intern_fields(block, ends[fields], lengths, slots, pool, pool_size, codes)
        parts.append((codes, widths[rows].astype(np.int32), (rows + first_line).astype(np.int32)))
        first_line += len(widths)
    codes, widths, lines = map(np.concatenate, zip(*parts, strict=True))
    texts = pool[: pool_size[1]].tobytes().decode().split("\n")[:-1]
    return CodedColumns(list(codes.reshape(-1, len(columns)).T), widths, lines, texts)


def _downcast_integers(values: Array) -> Array:
    return values.astype(np.int32) if values.max(initial=0) < 2**31 else values


def _iter_blocks(data: bytes, start: int) -> Iterator[Array]:
    while start < len(data):
        raise_if_thread_cancelled()
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        parts = b"0" * _PADDING_BYTES, memoryview(data)[start:end], b"\n" * (data[end - 1] != _NEWLINE)
        yield np.frombuffer(b"".join(parts), np.uint8)
        start = end


def _split_block(block: Array, delimiter: str | None, is_quoted: Array | None = None) -> tuple[Array, ...]:
    """Return the end offset and the length of each field, and the number of fields on each line."""
    is_break = (block == _NEWLINE) | (block == ord(delimiter)) if delimiter else block <= ord(" ")
    ends = np.flatnonzero(is_break if is_quoted is None else is_break & ~is_quoted)
    lengths = ends - 1
    lengths[0] -= _PADDING_BYTES - 1
    lengths[1:] -= ends[:-1]
    is_line_end = block.take(ends) == _NEWLINE
    cumulative_widths = np.flatnonzero(is_line_end) + 1
    if not lengths.all():
        is_kept = (lengths > 0) | ~is_line_end if delimiter else lengths > 0
        ends, lengths = ends[is_kept], lengths[is_kept]
        cumulative_widths = np.cumsum(is_kept)[cumulative_widths - 1]
    return ends, lengths, np.diff(cumulative_widths, prepend=0)


def _parse_integers(block: Array, ends: Array, lengths: Array) -> Array:
    words = np.ndarray(len(block) - 7, "<u8", block.data, strides=(1,))
    values, is_invalid = _parse_eight_digits(words[ends - 8], lengths)
    if lengths.max(initial=0) > 8:
        high_values, is_high_invalid = _parse_eight_digits(words[ends - 16], lengths - 8)
        values += high_values * 10**8
        is_invalid |= is_high_invalid | (lengths > 16)
    values[is_invalid | (lengths == 0)] = MISSING
    return values


def _parse_eight_digits(words: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the number in the last `lengths` bytes of each word, and whether any of those is not a digit."""
    words ^= ord("0") * _LOW_BITS
    words &= _SUFFIX_MASKS.take(lengths, mode="clip")
    is_invalid = ((words + 0x76 * _LOW_BITS) | words) & 0x80 * _LOW_BITS != 0  # Some byte exceeds 9.
    for bit_count, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        words *= (10 ** (bit_count // 8) << bit_count) + 1  # Combines each pair of adjacent digit groups.
        words >>= bit_count
        words &= mask
    return words.view(np.int64), is_invalid
