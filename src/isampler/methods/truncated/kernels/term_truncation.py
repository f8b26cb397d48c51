"""Approximating one vertex's message g(A) = ln(1 + e^A) by a sparse polynomial K.

Logarithms are fixed-point integers, in units of 2^-FRACTION_BITS. Any K is valid, because the residual g - K
is then computed exactly. So the proof depends only on `compute_softplus` and on the subtraction of K.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function
from isampler.jit.ops import Array, load_element, popcount, store_element
from isampler.methods.truncated.kernels.subset_tables import (
    MAX_TABLE_BITS,
    SubsetIndex,
    add_to_element,
    apply_mobius_transform,
    apply_zeta_transform,
)

FRACTION_BITS = 35
MAX_TERM_COUNT, MAX_COEFFICIENT = 1 << 13, 1 << 48  # for K, so that its values are at most 2^61
BLOCK_ENTRY_COUNT = 32  # entries that are scanned or skipped together
INTERVAL_BITS, INTERVAL_COUNT = 7, 27 << 7  # ln(1 + e^-a) is a cubic on each 128th of [0, 27), and 0 beyond


class Truncation(NamedTuple):
    """The rule that selects K, and scratch arrays with one element for each table entry."""

    softplus_table: Array  # for each interval, four Taylor coefficients about its midpoint
    thresholds: Array  # by degree: a coefficient whose magnitude is at most this is dropped
    is_majorizing: int  # whether K must be at least g everywhere
    values: Array  # A, and then the coefficients of K
    residuals: Array
    term_entries: Array  # the entries at which K has a term
    scratch: Array
    next_entries: Array  # linked lists of entries; 0 ends a list


@inline_function
def compute_softplus(softplus_table: Array, value: int) -> int:
    """Return ln(1 + e^`value`), to within one unit."""
    shift = FRACTION_BITS - INTERVAL_BITS
    row = 4 * min(abs(value) >> shift, INTERVAL_COUNT)
    offset = float((abs(value) & (1 << shift) - 1) - (1 << shift - 1))
    total = load_element(softplus_table, row + 2) + offset * load_element(softplus_table, row + 3)
    total = load_element(softplus_table, row + 1) + offset * total
    return max(value, 0) + int(load_element(softplus_table, row) + offset * total + 0.5)


@inline_function
def truncate_message(
    subsets: SubsetIndex, entry_count: int, truncation: Truncation, min_threshold: int
) -> tuple[int, int]:
    """Compute K and the residuals from A's coefficients. Return K's term count and the maximum of g."""
    values, max_value, term_count = truncation.values, 0, 0
    apply_zeta_transform(subsets, values, False)
    for entry in range(entry_count):
        value = compute_softplus(truncation.softplus_table, load_element(values, entry))
        store_element(values, entry, value)
        store_element(truncation.residuals, entry, value)
        max_value = max(max_value, value)
    apply_mobius_transform(subsets, values)
    for entry in range(entry_count):
        store_element(truncation.term_entries, term_count, entry)
        threshold = load_element(truncation.thresholds, popcount(load_element(subsets.masks, entry)))
        term_count += (entry == 0) | (abs(load_element(values, entry)) > max(min_threshold, threshold))
    term_count = min(term_count, MAX_TERM_COUNT)
    if truncation.is_majorizing:
        fit_majorant(subsets, entry_count, truncation, term_count)
    else:
        keep_coefficients(subsets, entry_count, truncation, term_count)
    return term_count, max_value


@inline_function
def keep_coefficients(
    subsets: SubsetIndex, entry_count: int, truncation: Truncation, term_count: int
) -> None:
    """Give K's terms the coefficients that they have in g, which keeps the variance of ln W low."""
    approximation = truncation.scratch
    for entry in range(entry_count):
        store_element(approximation, entry, 0)
    for term in range(term_count):
        entry = load_element(truncation.term_entries, term)
        coefficient = min(max(load_element(truncation.values, entry), -MAX_COEFFICIENT), MAX_COEFFICIENT)
        store_element(truncation.values, entry, coefficient)
        store_element(approximation, entry, coefficient)
    apply_zeta_transform(subsets, approximation, False)
    for entry in range(entry_count):
        add_to_element(truncation.residuals, entry, -load_element(approximation, entry))


@inline_function
def fit_majorant(subsets: SubsetIndex, entry_count: int, truncation: Truncation, term_count: int) -> None:
    """Give each term of K, in order of degree, the least coefficient that still permits K ≥ g.

    Each entry is assigned to the last term that is active at it. A term of high degree is rarely active, so
    raising its coefficient adds less to the mean of K than raising the constant does.
    """
    masks, last_terms, next_entries = subsets.masks, truncation.scratch, truncation.next_entries
    for entry in range(entry_count):
        store_element(last_terms, entry, 0)
        store_element(next_entries, entry, 0)
    max_degree = 0
    for term in range(term_count):
        entry = load_element(truncation.term_entries, term)
        max_degree = max(max_degree, popcount(load_element(masks, entry)))
        store_element(last_terms, entry, popcount(load_element(masks, entry)) << MAX_TABLE_BITS | entry)
    apply_zeta_transform(subsets, last_terms, True)
    for entry in range(entry_count):
        head = load_element(last_terms, entry) & (1 << MAX_TABLE_BITS) - 1
        if head != entry:
            store_element(next_entries, entry, load_element(next_entries, head))
            store_element(next_entries, head, entry)
    for block in range((entry_count + BLOCK_ENTRY_COUNT - 1) // BLOCK_ENTRY_COUNT):
        union = 0
        for entry in range(block * BLOCK_ENTRY_COUNT, min((block + 1) * BLOCK_ENTRY_COUNT, entry_count)):
            union |= load_element(masks, entry)
        store_element(truncation.scratch, block, union)
    for degree in range(max_degree + 1):
        for term in range(term_count):
            entry = load_element(truncation.term_entries, term)
            if popcount(load_element(masks, entry)) == degree:
                subtract_term(masks, entry_count, truncation, entry)


@inline_function
def subtract_term(masks: Array, entry_count: int, truncation: Truncation, term_entry: int) -> None:
    """Set a term's coefficient to the largest residual of its entries, and subtract it from the residuals.

    `truncation.scratch` holds the union of the masks of each block.
    """
    residuals, next_entries = truncation.residuals, truncation.next_entries
    coefficient, entry = load_element(residuals, term_entry), load_element(next_entries, term_entry)
    while entry:
        coefficient = max(coefficient, load_element(residuals, entry))
        entry = load_element(next_entries, entry)
    coefficient = min(max(coefficient, -MAX_COEFFICIENT), MAX_COEFFICIENT)
    store_element(truncation.values, term_entry, coefficient)
    mask, block_count = load_element(masks, term_entry), (entry_count - 1) // BLOCK_ENTRY_COUNT + 1
    for block in range(term_entry // BLOCK_ENTRY_COUNT, block_count):
        if load_element(truncation.scratch, block) & mask == mask:
            start = block * BLOCK_ENTRY_COUNT
            for entry in range(start, start + BLOCK_ENTRY_COUNT):  # the arrays are padded to whole blocks
                is_active = load_element(masks, entry) & mask == mask
                add_to_element(residuals, entry, -coefficient if is_active else 0)
