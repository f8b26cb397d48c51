"""Integer tables that are indexed by the independent subsets of a few variables.

A subset is a bit mask. A table holds either the coefficients of a multilinear polynomial or its values. The
value at S is the sum of the coefficients of the subsets of S: the zeta transform, which the Möbius transform
inverts.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function
from isampler.jit.ops import Array, Integer, load_element, popcount, store_element

MAX_TABLE_BITS = 17  # a table has at most 2^17 entries, so a subset has at most 17 members
LOW_HALF = 0xFFFFFFFF


class SubsetIndex(NamedTuple):
    """The subsets in ascending order, and the pairs of entries that the zeta transform combines.

    Stage t has a pair for each subset of more than t members: that subset, and the one without its member
    number t, counted from the lowest bit.
    """

    masks: Array
    extended_indices: Array  # scratch: each subset's index once the newest variable is added, or 0
    pairs: Array  # of shape (MAX_TABLE_BITS + 1, max entry count + 1): superset's index << 32 | subset's
    pair_counts: Array  # by stage; the second half is scratch


@inline_function
def add_to_element(array: Array, index: int, amount: Integer) -> None:
    store_element(array, index, load_element(array, index) + amount)


@inline_function
def add_variable(subsets: SubsetIndex, entry_count: int, bit: int, neighbor_mask: int, max_count: int) -> int:
    """Add the variable `bit` unless the entry count would exceed `max_count`. Return the entry count."""
    masks, extended_indices, pairs, pair_counts = subsets
    new_count, stride = entry_count, pairs.shape[1]
    for entry in range(entry_count):
        is_independent = load_element(masks, entry) & neighbor_mask == 0
        store_element(masks, new_count, load_element(masks, entry) | 1 << bit)
        store_element(extended_indices, entry, new_count * is_independent)
        new_count += is_independent
    if new_count > max_count:
        return entry_count
    for stage in range(MAX_TABLE_BITS, -1, -1):
        store_element(pair_counts, MAX_TABLE_BITS + 1 + stage, load_element(pair_counts, stage))
    for entry in range(entry_count):
        stage, superset = popcount(load_element(masks, entry)), load_element(extended_indices, entry)
        store_element(pairs, stage * stride + load_element(pair_counts, stage), superset << 32 | entry)
        add_to_element(pair_counts, stage, superset > 0)
    stage = 0
    while load_element(pair_counts, MAX_TABLE_BITS + 1 + stage):
        old_pair_count = load_element(pair_counts, MAX_TABLE_BITS + 1 + stage)
        end = stage * stride + load_element(pair_counts, stage)
        for index in range(stage * stride, stage * stride + old_pair_count):
            pair = load_element(pairs, index)
            superset = load_element(extended_indices, pair >> 32)
            store_element(pairs, end, superset << 32 | load_element(extended_indices, pair & LOW_HALF))
            end += superset > 0
        store_element(pair_counts, stage, end - stage * stride)
        stage += 1
    return new_count


@inline_function
def find_entry(masks: Array, entry_count: int, mask: int) -> int:
    """Return the index of the subset `mask`, by binary search."""
    index = 0
    while entry_count > 1:
        half = entry_count >> 1
        index += half * (load_element(masks, index + half) <= mask)
        entry_count -= half
    return index


@inline_function
def apply_zeta_transform(subsets: SubsetIndex, table: Array, uses_max: bool) -> None:
    """Replace each entry by the sum of its subsets' entries, or by their maximum if `uses_max`."""
    stage, stride = 0, subsets.pairs.shape[1]
    while load_element(subsets.pair_counts, stage):
        start = stage * stride
        for index in range(start + load_element(subsets.pair_counts, stage) - 1, start - 1, -1):
            pair = load_element(subsets.pairs, index)
            superset, subset = load_element(table, pair >> 32), load_element(table, pair & LOW_HALF)
            store_element(table, pair >> 32, max(superset, subset) if uses_max else superset + subset)
        stage += 1


@inline_function
def apply_mobius_transform(subsets: SubsetIndex, table: Array) -> None:
    """Convert values to coefficients."""
    stride = subsets.pairs.shape[1]
    for stage in range(MAX_TABLE_BITS - 1, -1, -1):
        for index in range(stage * stride, stage * stride + load_element(subsets.pair_counts, stage)):
            pair = load_element(subsets.pairs, index)
            add_to_element(table, pair >> 32, -load_element(table, pair & LOW_HALF))
