"""Interning the fields of a large text."""

from isampler.arrays import Array
from isampler.jit.dispatcher import kernel
from isampler.jit.ops import load_element, store_element

_NEWLINE = 10
_FNV_PRIME = 0x100000001B3
_MIX_MULTIPLIER = 0x2545F4914F6CDD1D
_OFFSET_BITS = 35


@kernel
def intern_fields(
    text: Array, ends: Array, lengths: Array, slots: Array, pool: Array, pool_size: Array, codes: Array
) -> None:
    """Set `codes[i]` to the index in `pool` of the field of `lengths[i]` bytes that ends at `text[ends[i]]`.

    `pool` holds each distinct field once, followed by a line feed. `pool_size` counts its fields and bytes.
    `slots` is an open-addressing hash table that is never full and whose length is a power of two. A slot is
    0, or holds a field's index plus one in its high bits and the field's offset in `pool` in its low bits.
    """
    mask = len(slots) - 1
    for field in range(len(ends)):
        length = lengths[field]
        start, digest = ends[field] - length, 1
        for index in range(length):
            digest = (digest ^ load_element(text, start + index)) * _FNV_PRIME
        slot = ((digest ^ (digest >> 29)) * _MIX_MULTIPLIER >> 30) & mask
        while load_element(slots, slot):
            offset, index = load_element(slots, slot) & ((1 << _OFFSET_BITS) - 1), 0
            while index < length and load_element(pool, offset + index) == load_element(text, start + index):
                index += 1
            if index == length and load_element(pool, offset + index) == _NEWLINE:
                break
            slot = (slot + 1) & mask
        if not load_element(slots, slot):
            for index in range(length):
                store_element(pool, pool_size[1] + index, load_element(text, start + index))
            pool[pool_size[1] + length] = _NEWLINE
            pool_size[0] += 1
            slots[slot] = pool_size[0] << _OFFSET_BITS | pool_size[1]
            pool_size[1] += length + 1
        codes[field] = (load_element(slots, slot) >> _OFFSET_BITS) - 1
