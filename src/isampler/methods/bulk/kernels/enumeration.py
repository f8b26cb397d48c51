"""Searches that visit sets one by one: the maximal independent sets, and those of the largest weights.

Each level of a search has three bitsets among the words, and a segment of one stack of vertices. The unit of
work is a visit to one vertex.
"""

from collections.abc import Callable
from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled, load_element, store_element
from isampler.methods.bulk.kernels.pack import (
    GraphPack,
    count_bits,
    count_neighbors,
    extract_clique,
    find_first_vertex,
    load_bitset,
    remove_neighbors,
    select_neighbors,
    toggle_vertex,
)
from isampler.methods.exact.kernels.arithmetic import add_multiple, clear_words, copy_words
from isampler.methods.exact.kernels.branching import UNFINISHED

NODE_WORK = 6  # the overhead of one node of the search tree
VERTEX_BITS = 32  # a vertex, with a sort key in the bits above it, is one int64
VERTEX_MASK = (1 << VERTEX_BITS) - 1


class EnumerationJob(NamedTuple):
    """A problem's result accumulates in `row`. If it finishes, `row` is added to its row of `results`."""

    pack: GraphPack
    words: Array
    vertices: Array
    starts: Array  # of each level's segment of `vertices`
    ends: Array
    weights: Array
    row: Array
    results: Array  # one row for each problem, or one for all
    works: Array  # for each problem, its work. Only those marked UNFINISHED are attempted.
    max_work: int
    cancel_flag: Array


type Visitor = Callable[[EnumerationJob, int, int], int]  # takes the first row and a set; returns its work


@inline_function
def _expand_node(job: EnumerationJob, first_row: int, level: int) -> tuple[bool, int]:
    """Choose the branches of a Bron–Kerbosch node. Return whether its set is maximal, and the work.

    The level's bitsets are its candidates, its set and its branches. Its segment lists the excluded vertices
    that could still be added to the set. Isolated candidates are in every maximal set, and join it at once.
    """
    pack, words, word_count = job.pack, job.words, len(job.pack.bitset_shape)
    candidates = 3 * word_count * level
    chosen, branches, pivot = candidates + word_count, candidates + 2 * word_count, 1 << 62
    first, last = load_element(job.starts, level - 1), load_element(job.ends, level - 1)
    work = NODE_WORK + count_bits(pack, words, candidates) + last - first
    for word in range(word_count):
        bits, isolated = load_element(words, candidates + word), 0
        while bits:
            vertex = word << 6 | count_trailing_zeros(bits)
            degree = count_neighbors(pack, first_row + vertex, words, candidates)
            isolated |= bits & -bits if degree == 1 else 0
            pivot = min(pivot, 1 << 62 if degree == 1 else degree << VERTEX_BITS | vertex)
            bits &= bits - 1
        store_element(words, candidates + word, load_element(words, candidates + word) ^ isolated)
        store_element(words, chosen + word, load_element(words, chosen + word) | isolated)
    size, end = count_bits(pack, words, candidates), last
    for index in range(first, last):
        vertex = load_element(job.vertices, index)
        is_free = count_neighbors(pack, first_row + vertex, words, chosen) == 0
        degree = count_neighbors(pack, first_row + vertex, words, candidates)
        pivot = min(pivot, degree << VERTEX_BITS | vertex if is_free else 1 << 62)
        store_element(job.vertices, end, vertex)
        end += is_free & (degree < size)  # any branch dominates a vertex that is adjacent to all candidates
    store_element(job.starts, level, last)
    store_element(job.ends, level, end)
    select_neighbors(pack, first_row + (pivot & VERTEX_MASK), words, branches, candidates)
    return pivot == 1 << 62, work


@inline_function
def _search_maximal_sets(visit_set: Visitor, job: EnumerationJob, index: int) -> int:
    """Pass each maximal set of a problem to `visit_set`. Return the work, or UNFINISHED."""
    pack, words, word_count = job.pack, job.words, len(job.pack.bitset_shape)
    first_row, frame_size, level, work = pack.spans[index, 0], 3 * word_count, 1, 0
    load_bitset(pack, pack.candidates, index, words, frame_size)
    load_bitset(pack, pack.included, index, words, frame_size + word_count)
    job.starts[0] = job.ends[0] = 0
    for vertex in range(pack.spans[index, 1] - first_row):
        if vertex >> 6 >= word_count or not pack.candidates[index, vertex >> 6] >> (vertex & 63) & 1:
            job.vertices[job.ends[0]] = vertex
            job.ends[0] += 1
    while True:
        is_maximal, node_work = _expand_node(job, first_row, level)
        work += node_work + (visit_set(job, first_row, level * frame_size + word_count) if is_maximal else 0)
        if work > job.max_work or is_cancelled(job.cancel_flag):
            return UNFINISHED
        while count_bits(pack, words, level * frame_size + 2 * word_count) == 0:
            level -= 1
            if level == 0:
                return work
        frame, child, end = level * frame_size, (level + 1) * frame_size, load_element(job.ends, level)
        vertex = find_first_vertex(pack, words, frame + 2 * word_count)
        remove_neighbors(pack, first_row + vertex, words, child, frame)
        copy_words(words, child + word_count, frame + word_count, word_count)
        for start in (frame, frame + 2 * word_count, child + word_count):
            toggle_vertex(words, start, vertex)
        store_element(job.vertices, end, vertex)  # the child drops it, since it is in N[vertex]
        store_element(job.ends, level, end + 1)
        level += 1


@inline_function
def _get_weight(job: EnumerationJob, row: int) -> int:
    return load_element(job.weights, load_element(job.pack.vertex_indices, row))


@inline_function
def _add_size(job: EnumerationJob, first_row: int, members: int) -> int:
    size = count_bits(job.pack, job.words, members)
    store_element(job.row, size, load_element(job.row, size) + 1)
    return 0


@inline_function
def _add_weight(job: EnumerationJob, first_row: int, members: int) -> int:
    """`row` holds three integers: the sum of the sets' weights, and two buffers for a product."""
    width = job.results.shape[1]
    product, previous = width, 2 * width
    clear_words(job.row, product, width)
    job.row[product] = 1
    for word in range(len(job.pack.bitset_shape)):
        bits = load_element(job.words, members + word)
        while bits:
            weight = _get_weight(job, first_row + (word << 6 | count_trailing_zeros(bits)))
            product, previous, bits = previous, product, bits & (bits - 1)
            clear_words(job.row, product, width)
            add_multiple(job.row, (product, width), (previous, width), weight)
    add_multiple(job.row, (0, width), (product, width), 1)
    return count_bits(job.pack, job.words, members) * width


@inline_function
def _append_set(job: EnumerationJob, first_row: int, members: int) -> int:
    """Append the set's vertex indices and -1 to `row`, whose first item is the index of its last."""
    end = previous_end = job.row[0]
    for word in range(len(job.pack.bitset_shape)):
        bits = load_element(job.words, members + word)
        while bits:
            end += 1
            job.row[end] = job.pack.vertex_indices[first_row + (word << 6 | count_trailing_zeros(bits))]
            bits &= bits - 1
    job.row[0], job.row[end + 1] = end + 1, -1
    return end + 1 - previous_end


@inline_function
def _commit_row(job: EnumerationJob, index: int) -> None:
    """Add `row` to the problem's result if it has finished, and clear it. A count by size has no carries."""
    width, target = job.results.shape[1], min(index, len(job.results) - 1)
    if job.works[index] != UNFINISHED:
        for limb in range(width):
            job.row[width + limb] = job.results[target, limb]
        add_multiple(job.row, (width, width), (0, width), 1)
        for limb in range(width):
            job.results[target, limb] = job.row[width + limb]
    clear_words(job.row, 0, width)


@inline_function
def _sum_maximal_sets(visit_set: Visitor, job: EnumerationJob) -> None:
    for index in range(len(job.works)):
        if job.works[index] == UNFINISHED:
            job.works[index] = _search_maximal_sets(visit_set, job, index)
            _commit_row(job, index)


@kernel
def count_maximal_sets(job: EnumerationJob) -> None:
    """Item k of a result is the number of maximal sets of size k."""
    _sum_maximal_sets(_add_size, job)


@kernel
def weigh_maximal_sets(job: EnumerationJob) -> None:
    """A result is the limbs of the sum, over the maximal sets, of the product of their `weights`."""
    _sum_maximal_sets(_add_weight, job)


@kernel
def list_maximal_sets(job: EnumerationJob, first_index: int) -> int:
    """Append the sets of the problems from `first_index` on while `row` has room. Return the next index."""
    index, max_length = first_index, job.max_work + 64 * len(job.pack.bitset_shape) + 2
    while index < len(job.works) and job.row[0] + max_length < len(job.row):
        end = job.row[0]
        job.works[index] = _search_maximal_sets(_append_set, job, index)
        job.row[0] = end if job.works[index] == UNFINISHED else job.row[0]
        index += 1
    return index


class LevelTable(NamedTuple):
    """The largest total weights of the sets seen so far, descending and padded with -1, and their counts."""

    totals: Array
    counts: Array  # of the finished problems
    pending_counts: Array  # of the current problem
    path_totals: Array  # for each level of the search, the weight of its set
    bounds: Array  # for each item of `vertices`, an upper bound on the weight of a set in its branch


@inline_function
def _record_total(table: LevelTable, total: int) -> None:
    """Count a set whose `total` is at least the last of the table."""
    index = 0
    while table.totals[index] > total:
        index += 1
    if table.totals[index] < total:
        for target in range(len(table.totals) - 1, index, -1):
            table.totals[target], table.counts[target] = table.totals[target - 1], table.counts[target - 1]
            table.pending_counts[target] = table.pending_counts[target - 1]
        table.totals[index], table.counts[index], table.pending_counts[index] = total, 0, 0
    table.pending_counts[index] += 1


@inline_function
def _push_branches(job: EnumerationJob, table: LevelTable, first_row: int, level: int) -> int:
    """Partition the candidates into cliques, and list those that can reach the table. Return the work.

    A vertex's branch has only the vertices before it, and a set has at most one vertex of each clique.
    """
    pack, word_count, bound = job.pack, len(job.pack.bitset_shape), table.path_totals[level]
    candidates = 3 * word_count * level
    copy_words(job.words, candidates + word_count, candidates, word_count)
    job.starts[level] = end = job.ends[level - 1]
    while count_bits(pack, job.words, candidates + word_count):
        stop = extract_clique(pack, first_row, job.words, candidates + word_count, job.vertices, end)
        max_weight = 0
        for index in range(end, stop):
            max_weight = max(max_weight, _get_weight(job, first_row + load_element(job.vertices, index)))
            store_element(table.bounds, index, bound + max_weight)
        bound += max_weight
        end = stop if bound >= table.totals[-1] else end
    job.ends[level] = end
    return NODE_WORK + 2 * count_bits(pack, job.words, candidates)


@kernel
def count_heavy_sets(job: EnumerationJob, table: LevelTable) -> None:
    """Count the sets of the largest total `weights` by branch and bound."""
    pack, words, frame_size = job.pack, job.words, 3 * len(job.pack.bitset_shape)
    for index in range(len(job.works)):
        first_row, level, work = pack.spans[index, 0], 1, 0
        job.ends[0] = table.path_totals[1] = 0
        load_bitset(pack, pack.included, index, words, 0)
        while count_bits(pack, words, 0):
            vertex = find_first_vertex(pack, words, 0)
            table.path_totals[1] += _get_weight(job, first_row + vertex)
            toggle_vertex(words, 0, vertex)
        load_bitset(pack, pack.candidates, index, words, frame_size)
        while level and work <= job.max_work and not is_cancelled(job.cancel_flag):
            if table.path_totals[level] >= table.totals[-1]:
                _record_total(table, table.path_totals[level])
            work += _push_branches(job, table, first_row, level)
            while level and (
                job.ends[level] == job.starts[level] or table.bounds[job.ends[level] - 1] < table.totals[-1]
            ):
                level -= 1
            if level:
                job.ends[level] -= 1
                vertex, frame = job.vertices[job.ends[level]], level * frame_size
                remove_neighbors(pack, first_row + vertex, words, frame + frame_size, frame)
                toggle_vertex(words, frame, vertex)
                table.path_totals[level + 1] = table.path_totals[level] + _get_weight(job, first_row + vertex)
                level += 1
        job.works[index] = UNFINISHED if level else work
        for rank in range(len(table.totals)):
            table.counts[rank] += 0 if level else table.pending_counts[rank]
            table.pending_counts[rank] = 0
