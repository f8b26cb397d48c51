"""The pass: bucket elimination of the vertices 0, 1, 2, ... from a sparse polynomial for the log-weight.

A pending term is stored in the *bucket* of its earliest vertex. The terms of v's bucket sum to x_v P_v, and
A_v is P_v restricted to a few variables, the *scope* of v. The *neighbor indicator* of v is 1 if no later
neighbor of v is occupied, and 0 otherwise. docs/guarantees.md has the proof.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled, load_element, popcount, store_element
from isampler.methods.truncated.kernels.subset_tables import (
    SubsetIndex,
    add_to_element,
    add_variable,
    find_entry,
)
from isampler.methods.truncated.kernels.term_truncation import Truncation, truncate_message

MASK_BIT_COUNT = 62  # shared by the scope and the later neighbors
MAX_BUCKET_NORM = 1 << 59  # the sum of the magnitudes of a bucket's coefficients
OVERFLOW = 1 << 62  # reported as the dropped magnitude of a bucket that exceeds MAX_BUCKET_NORM
NO_VERTEX = 1 << 40  # later than every vertex << 6
MAX_REJECTED_VARIABLE_COUNT = 4  # the scope is complete once this many variables have not fit in the table

# The columns of a pending term. Bit b of its mask stands for `variables[VARIABLE_START + b]`.
MASK, COEFFICIENT, VARIABLE_START, NEXT = range(4)
# The counters: the head of the free list, the number of allocated terms, and three operation counts.
FREE_LIST, ALLOCATED_TERMS, TABLE_ENTRIES, SCANNED_ENTRIES, INSERTED_TERMS, COUNTER_COUNT = range(6)
# The columns of a vertex's record: the constant of K, bounds on the residual, and the stored A's error.
CONSTANT, MIN_RESIDUAL, MAX_RESIDUAL, STORAGE_ERROR = range(4)


class Output(NamedTuple):
    """The graph, and the log-odds that the proposal will use. The starts are indexed by vertex."""

    indptr: Array
    indices: Array
    shift: int  # the coefficients are rounded to multiples of 2^`shift` units, and stored divided by that
    log_weights: Array  # in fixed point
    constants: Array
    variable_starts: Array
    variables: Array
    term_starts: Array
    masks: Array
    coefficients: Array


class Buckets(NamedTuple):
    """A linked list of pending terms for each vertex. Term 0 ends a list."""

    heads: Array
    terms: Array
    counters: Array


class Step(NamedTuple):
    """The limits on the elimination of one vertex, and its scratch arrays."""

    max_entry_count: int
    max_inserted_count: int  # at least `max_entry_count`
    min_influence: int  # a variable with less influence stays out of the scope
    noise_fraction: float  # the minimum threshold, as a fraction of the magnitude outside the scope
    influences: Array  # by vertex: its terms' magnitudes, halved for each other variable; 0 between steps
    bits: Array  # by vertex: 1 + its bit in the masks, or 0
    candidates: Array
    indicator: Array  # rows of a mask, the mask of its neighbors, and its earliest vertex << 6 | bit


@kernel
def eliminate_vertices(
    output: Output,
    buckets: Buckets,
    step: Step,
    subsets: SubsetIndex,
    truncation: Truncation,
    first_vertex: int,
    records: Array,
    cancel_flag: Array,
) -> int:
    """Eliminate one vertex for each record, or until an array is full. Return the number of vertices."""
    variables, values, is_majorizing = output.variables, truncation.values, truncation.is_majorizing
    for index in range(len(records)):
        vertex = first_vertex + index
        start = load_element(output.variable_starts, vertex)
        if is_cancelled(cancel_flag) or not has_capacity(output, buckets, step, vertex):
            return index
        scope_size, entry_count = select_scope(output, buckets, step, subsets, vertex)
        positive_total, negative_total = drain_bucket(
            output, buckets, step.bits, subsets.masks, entry_count, truncation, vertex
        )
        storage_error = store_conditional(output, subsets.masks, entry_count, values, vertex)
        store_element(records, 4 * index + STORAGE_ERROR, storage_error)
        min_threshold = int((positive_total + negative_total) * step.noise_fraction)
        term_count, max_value = truncate_message(subsets, entry_count, truncation, min_threshold)
        max_factor_count = min(len(step.indicator), step.max_inserted_count // term_count)
        bit_count, factor_count, is_complete = expand_indicator(
            output, step, scope_size, max_factor_count, vertex
        )
        for term in range(term_count):
            entry = load_element(truncation.term_entries, term)
            mask, value = load_element(subsets.masks, entry), load_element(values, entry)
            insert_products(variables, start, buckets, step.indicator, factor_count, mask, value)
        min_residual = max_residual = 0
        for entry in range(entry_count):
            residual = load_element(truncation.residuals, entry)
            min_residual, max_residual = min(min_residual, residual), max(max_residual, residual)
        min_residual -= negative_total + positive_total * is_majorizing + (0 if is_complete else max_value)
        store_element(records, 4 * index + CONSTANT, load_element(values, 0))
        store_element(records, 4 * index + MIN_RESIDUAL, min_residual)
        store_element(records, 4 * index + MAX_RESIDUAL, max_residual + positive_total * (1 - is_majorizing))
        for position in range(start, start + bit_count):
            store_element(step.bits, load_element(variables, position), 0)
        store_element(output.variable_starts, vertex + 1, start + bit_count)
        add_to_element(buckets.counters, TABLE_ENTRIES, entry_count)
        add_to_element(buckets.counters, SCANNED_ENTRIES, entry_count * term_count * is_majorizing)
    return len(records)


@inline_function
def has_capacity(output: Output, buckets: Buckets, step: Step, vertex: int) -> bool:
    return (
        load_element(output.variable_starts, vertex) + MASK_BIT_COUNT <= len(output.variables)
        and load_element(output.term_starts, vertex) + step.max_entry_count < len(output.masks)
        and load_element(buckets.counters, ALLOCATED_TERMS) + step.max_inserted_count <= len(buckets.terms)
    )


@inline_function
def store_conditional(output: Output, masks: Array, entry_count: int, values: Array, vertex: int) -> int:
    """Store A for the proposal. Return the total magnitude of its rounding errors."""
    end, error, half = load_element(output.term_starts, vertex), 0, 1 << output.shift >> 1
    store_element(output.constants, vertex, load_element(values, 0))
    for entry in range(1, entry_count):
        value = load_element(values, entry)
        coefficient = value + half >> output.shift
        store_element(output.masks, end, load_element(masks, entry))
        store_element(output.coefficients, end, coefficient)
        end, error = end + (coefficient != 0), error + abs(value - (coefficient << output.shift))
    store_element(output.term_starts, vertex + 1, end)
    return error


@inline_function
def get_neighbor_mask(output: Output, bits: Array, variable: int, vertex: int) -> int:
    """Return the mask of the neighbors of `variable` that have a bit in the step of `vertex`."""
    indptr, indices = output.indptr, output.indices
    mask, arc = 0, load_element(indptr, variable + 1) - 1
    while arc >= load_element(indptr, variable) and load_element(indices, arc) > vertex:
        mask |= 1 << load_element(bits, load_element(indices, arc))
        arc -= 1
    return mask >> 1


@inline_function
def list_candidates(variables: Array, buckets: Buckets, step: Step, vertex: int) -> int:
    """List the bucket's variables in `step.candidates`, compute their influences, and return their count."""
    terms, candidate_count, term = buckets.terms, 0, load_element(buckets.heads, vertex)
    while term:
        mask, start = load_element(terms, 4 * term + MASK), load_element(terms, 4 * term + VARIABLE_START)
        magnitude = abs(load_element(terms, 4 * term + COEFFICIENT))
        influence = (magnitude >> popcount(mask) - 1) + 1 if mask else 0
        while mask:
            variable = load_element(variables, start + count_trailing_zeros(mask))
            previous = load_element(step.influences, variable)
            store_element(step.candidates, candidate_count, variable)
            candidate_count += previous == 0
            store_element(step.influences, variable, min(previous + influence, MAX_BUCKET_NORM))
            mask &= mask - 1
        term = load_element(terms, 4 * term + NEXT)
    return candidate_count


@inline_function
def select_scope(
    output: Output, buckets: Buckets, step: Step, subsets: SubsetIndex, vertex: int
) -> tuple[int, int]:
    """Select the most influential variables whose table fits. Return their count and the entry count."""
    candidates, influences = step.candidates, step.influences
    candidate_count = list_candidates(output.variables, buckets, step, vertex)
    degree = load_element(output.indptr, vertex + 1) - load_element(output.indptr, vertex)
    max_scope_size = MASK_BIT_COUNT - min(degree, MASK_BIT_COUNT // 3)
    for stage in range(len(subsets.pair_counts)):
        store_element(subsets.pair_counts, stage, 0)
    scope_size, entry_count, rejected_count = 0, 1, 0
    start = load_element(output.variable_starts, vertex)
    while candidate_count and scope_size < max_scope_size and rejected_count < MAX_REJECTED_VARIABLE_COUNT:
        best_index = index = max_influence = 0
        while index < candidate_count:
            influence = load_element(influences, load_element(candidates, index))
            best_index = index if influence > max_influence else best_index
            index, max_influence = index + 1, max(max_influence, influence)
        if max_influence < step.min_influence:
            break
        variable, candidate_count = load_element(candidates, best_index), candidate_count - 1
        store_element(candidates, best_index, load_element(candidates, candidate_count))
        neighbor_mask = get_neighbor_mask(output, step.bits, variable, vertex)
        new_count = add_variable(subsets, entry_count, scope_size, neighbor_mask, step.max_entry_count)
        rejected_count += new_count == entry_count
        store_element(influences, variable, 0)
        if new_count > entry_count:
            store_element(output.variables, start + scope_size, variable)
            scope_size, entry_count = scope_size + 1, new_count
            store_element(step.bits, variable, scope_size)
    for index in range(candidate_count):
        store_element(influences, load_element(candidates, index), 0)
    return scope_size, entry_count


@inline_function
def drain_bucket(
    output: Output,
    buckets: Buckets,
    bits: Array,
    masks: Array,
    entry_count: int,
    truncation: Truncation,
    vertex: int,
) -> tuple[int, int]:
    """Sum the bucket into A's coefficients, except for the terms with a variable outside the scope.

    Return the total magnitudes of the positive and of the negative terms among those. A majorizing pass keeps
    the positive ones, without those variables. If the sums could overflow, the second total is OVERFLOW.
    """
    values, terms, term = truncation.values, buckets.terms, load_element(buckets.heads, vertex)
    for entry in range(entry_count):
        store_element(values, entry, 0)
    store_element(values, 0, load_element(output.log_weights, vertex))
    positive_total = negative_total = norm = 0
    while term:
        start = load_element(terms, 4 * term + VARIABLE_START)
        source_mask = load_element(terms, 4 * term + MASK)
        coefficient = load_element(terms, 4 * term + COEFFICIENT)
        mask = 0  # shifted left by one: the lowest bit marks a variable outside the scope
        while source_mask:
            variable = load_element(output.variables, start + count_trailing_zeros(source_mask))
            mask |= 1 << load_element(bits, variable)
            source_mask &= source_mask - 1
        norm += abs(coefficient)
        if norm > MAX_BUCKET_NORM:
            return 0, OVERFLOW
        if mask & 1:
            positive_total += max(coefficient, 0)
            negative_total += max(-coefficient, 0)
            coefficient = max(coefficient, 0) * truncation.is_majorizing
        add_to_element(values, find_entry(masks, entry_count, mask >> 1), coefficient)
        next_term = load_element(terms, 4 * term + NEXT)
        store_element(terms, 4 * term + NEXT, load_element(buckets.counters, FREE_LIST))
        store_element(buckets.counters, FREE_LIST, term)
        term = next_term
    return positive_total, negative_total


@inline_function
def expand_indicator(
    output: Output, step: Step, bit_count: int, max_term_count: int, vertex: int
) -> tuple[int, int, bool]:
    """List the independent subsets of as many later neighbors as fit: the neighbor indicator's terms.

    Return the number of bits in use, the term count, and whether the terms cover all later neighbors.
    """
    indicator, indptr, term_count, is_complete = step.indicator, output.indptr, 1, True
    start = load_element(output.variable_starts, vertex)
    for arc in range(load_element(indptr, vertex), load_element(indptr, vertex + 1)):
        neighbor = load_element(output.indices, arc)
        if neighbor < vertex:
            continue
        if bit_count == MASK_BIT_COUNT or term_count == max_term_count:
            return bit_count, term_count, False
        neighbor_mask, new_count = get_neighbor_mask(output, step.bits, neighbor, vertex), term_count
        for term in range(term_count):
            if load_element(indicator, 3 * term) & neighbor_mask == 0:
                if new_count < max_term_count:
                    row, earliest = 3 * new_count, load_element(indicator, 3 * term + 2)
                    store_element(indicator, row, load_element(indicator, 3 * term) | 1 << bit_count)
                    store_element(indicator, row + 1, load_element(indicator, 3 * term + 1) | neighbor_mask)
                    store_element(indicator, row + 2, min(earliest, neighbor << 6 | bit_count))
                new_count += 1
        if new_count > max_term_count:
            is_complete = False
            continue
        store_element(output.variables, start + bit_count, neighbor)
        bit_count, term_count = bit_count + 1, new_count
        store_element(step.bits, neighbor, bit_count)
    return bit_count, term_count, is_complete


@inline_function
def insert_products(
    variables: Array, start: int, buckets: Buckets, indicator: Array, factor_count: int, mask: int, value: int
) -> None:
    """Multiply the term (`mask`, `value`) by the neighbor indicator, and insert the products in buckets.

    The constant product is omitted, and so are those with two adjacent variables, which are always 0.
    """
    terms, counters, earliest, remaining = buckets.terms, buckets.counters, NO_VERTEX, mask
    while remaining:
        bit = count_trailing_zeros(remaining)
        earliest = min(earliest, load_element(variables, start + bit) << 6 | bit)
        remaining &= remaining - 1
    for factor in range(mask == 0, factor_count if value else 0):
        if load_element(indicator, 3 * factor + 1) & mask:
            continue
        term = load_element(counters, FREE_LIST)
        if term:
            store_element(counters, FREE_LIST, load_element(terms, 4 * term + NEXT))
        else:
            term = load_element(counters, ALLOCATED_TERMS)
            store_element(counters, ALLOCATED_TERMS, term + 1)
        factor_mask = load_element(indicator, 3 * factor)
        target = min(earliest, load_element(indicator, 3 * factor + 2))  # a vertex << 6 | its bit
        store_element(terms, 4 * term + MASK, (mask | factor_mask) ^ 1 << (target & 63))
        store_element(terms, 4 * term + COEFFICIENT, -value if popcount(factor_mask) & 1 else value)
        store_element(terms, 4 * term + VARIABLE_START, start)
        store_element(terms, 4 * term + NEXT, load_element(buckets.heads, target >> 6))
        store_element(buckets.heads, target >> 6, term)
        add_to_element(counters, INSERTED_TERMS, 1)


@kernel
def normalize_masks(vertex_indices: Array, terms: Array, variables: Array, labels: Array) -> None:
    """Renumber the bits, so that two terms of a bucket have equal masks only if their variables are equal.

    The rows are sorted by `vertex_indices`, their buckets. `labels` is zeroed scratch, indexed by vertex.
    """
    bit_count, previous_vertex = 0, -1
    for row in range(len(terms)):
        vertex, source_mask, mask = load_element(vertex_indices, row), load_element(terms, 4 * row + MASK), 0
        bit_count, previous_vertex = bit_count * (vertex == previous_vertex), vertex
        start = load_element(terms, 4 * row + VARIABLE_START)
        while source_mask:
            variable = load_element(variables, start + count_trailing_zeros(source_mask))
            if load_element(labels, variable) >> 6 != vertex + 1:
                store_element(labels, variable, vertex + 1 << 6 | min(bit_count, 63))
                bit_count += 1
            mask |= 1 << (load_element(labels, variable) & 63)
            source_mask &= source_mask - 1
        store_element(terms, 4 * row + MASK, mask if mask >= 0 else -1 - row)  # bit 63 is ambiguous
