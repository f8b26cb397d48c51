"""Recording the terms of a circuit on a tape, and evaluating a tape in any semiring.

A *term* is result[o] += left[a] * right[b], where o, a and b are the ranks of one independent subset of a
bag. A *block* is the terms under one state of the diagram. States recur, so blocks share their lists of
relative ranks, the *patterns*.

A semiring passes in inline functions, so each semiring compiles to its own loop. An element is a row of
64-bit words, and a row of zeros is 0. Reverse-mode differentiation evaluates the same tape backward.
"""

from collections.abc import Callable
from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, is_cancelled, load_element, store_element
from isampler.methods.exact.kernels.arithmetic import Row, clear_words
from isampler.methods.exact.kernels.circuit import (
    Circuit,
    Diagram,
    Triple,
    build_diagram,
    get_record,
    load_triple,
    peek_state,
    push_children,
    push_state,
)
from isampler.methods.exact.kernels.join_tree import HASH_MULTIPLIER, create_record_dtype

MAX_BLOCK_TERMS = 1024
MIN_CACHED_TERMS = 3  # a shorter pattern is faster to enumerate than to look up

# `pattern` is the start of the block's ranks, which are relative to the entries `result`, `left` and `right`.
# The block is the first to write `new_entry_count` entries of the result. A leaf is a block without terms.
BLOCK = create_record_dtype("join pattern term_count result left right new_entry_count")
# The start of a state's pattern. The entry is valid while `epoch` equals the cursor's.
CACHED_PATTERN = create_record_dtype("epoch bag left right pattern")
# The recorder is at `join`, with a stack of `depth` states, and moves by `step` (1 or -1) up to `end`. It
# keeps the blocks whose first result is in [low, high). The results below `next_entry` have had a block.
CURSOR = create_record_dtype("join end step low high depth next_entry epoch")
TABLE = create_record_dtype("start width")

Roles = tuple[int, int]  # a range of targets: 0 is the result, and 1 and 2 are the operands' derivatives
FORWARD: Roles = (0, 1)
BACKWARD: Roles = (1, 3)
BACKWARD_TASKS: list[Roles] = [(1, 2), (2, 3)]  # they write to different tables


class Tape(NamedTuple):
    blocks: Array  # of BLOCK
    ranks: Array  # int32, three for each term
    pattern_cache: Array  # of CACHED_PATTERN: a direct-mapped cache whose size is a power of two, zeroed


class Arena(NamedTuple):
    """The memory and the inputs of one pass over a circuit."""

    words: Array
    tables: Array  # a TABLE for each join
    keeps_tables: int  # whether no table is freed; their derivatives may then fill the upper half of `words`
    weights: Array  # a row for each vertex, or one row for all; trailing zero words may be omitted
    one: Array
    constants: Array


class TapeJob(NamedTuple):
    """The first `block_count` blocks of a tape, to be evaluated for each target role in `roles`."""

    tape: Tape
    block_count: int
    roles: Roles
    joins: Array
    bags: Array
    arena: Arena
    cancel_flag: Array


class Terms(NamedTuple):
    """One block: `ranks[first:end]`, relative to the `starts` of the target and of the two factors."""

    words: Array
    constants: Array
    ranks: Array
    first: int
    end: int
    target_role: int  # which of a term's three ranks is the target's
    starts: Triple


AddProduct = Callable[[Array, Row, Row, Row, Array], None]  # (words, target, left, right, constants)
AddBlock = Callable[[Terms, Triple], None]  # receives the three row widths, and calls `add_terms`
GetWidth = Callable[[Array, Arena, int], int]  # from (joins, arena, index) to the words of each entry


@inline_function
def _find_pattern(tape: Tape, epoch: int, state: Triple, end: int) -> int:
    """Return the start of the pattern of `state`. On a cache miss, register and return `end`."""
    digest = ((state[0] * HASH_MULTIPLIER + state[1]) * HASH_MULTIPLIER + state[2]) * HASH_MULTIPLIER
    cached = get_record(tape.pattern_cache, digest >> 40 & len(tape.pattern_cache) - 1)
    if cached.epoch != epoch or cached.bag != state[0] or cached.left != state[1] or cached.right != state[2]:
        cached.epoch, cached.pattern = epoch, end
        cached.bag, cached.left, cached.right = state
    return cached.pattern


@inline_function
def _get_rank_offsets(tape: Tape, pattern: int, ranks: Triple) -> Triple:
    """Return the offsets that give the first term of `pattern` these `ranks`."""
    first = load_triple(tape.ranks, pattern)
    return ranks[0] - first[0], ranks[1] - first[1], ranks[2] - first[2]


@inline_function
def _append_pattern(diagram: Diagram, base_depth: int, tape: Tape, epoch: int, root: Triple, end: int) -> int:
    """Write the pattern of the state `root` at `end`, copying cached subpatterns. Return the new end."""
    depth = push_state(diagram.stack, base_depth, root, (0, 0, 0))
    while depth > base_depth:
        state, ranks = peek_state(diagram.stack, depth)
        depth, term_count = depth - 1, get_record(diagram.nodes, state[0]).term_count
        source = _find_pattern(tape, epoch, state, end) if term_count >= MIN_CACHED_TERMS else end
        if source < end:
            offsets = _get_rank_offsets(tape, source, ranks)
            for term in range(0, 3 * term_count, 3):
                for role in range(3):
                    rank = load_element(tape.ranks, source + term + role) + offsets[role]
                    store_element(tape.ranks, end + term + role, rank)
            end += 3 * term_count
        elif term_count > 1:
            depth = push_children(diagram, depth, state, ranks)
        else:
            for role in range(3):
                store_element(tape.ranks, end + role, ranks[role])
            end += 3
    return end


@kernel
def record_tape(circuit: Circuit, diagram: Diagram, tape: Tape, cursors: Array) -> int:
    """Fill `tape` from the position of `cursors[0]`, and return the block count."""
    cursor, block_count, end, max_end = cursors[0], 0, 0, tape.ranks.size - 3 * MAX_BLOCK_TERMS
    cursor.epoch += 1
    while cursor.join != cursor.end and block_count < len(tape.blocks) and end <= max_end:
        block = get_record(tape.blocks, block_count)
        block.join, block.term_count = cursor.join, 0
        if circuit.joins[cursor.join].left < 0:
            block_count, cursor.join = block_count + 1, cursor.join + cursor.step
            continue
        if cursor.depth == 0:
            roots = build_diagram(circuit, cursor.join, diagram)[1]
            cursor.depth = push_state(diagram.stack, 0, roots, (0, 0, 0))
            cursor.epoch, cursor.next_entry = cursor.epoch + 1, 0
        state, ranks = peek_state(diagram.stack, cursor.depth)
        node, cursor.depth = get_record(diagram.nodes, state[0]), cursor.depth - 1
        if node.term_count > MAX_BLOCK_TERMS:
            if ranks[0] < cursor.high and ranks[0] + node.entry_count > cursor.low:
                cursor.depth = push_children(diagram, cursor.depth, state, ranks)
        elif cursor.low <= ranks[0] < cursor.high:
            block.pattern = _find_pattern(tape, cursor.epoch, state, end)
            if block.pattern == end:
                end = _append_pattern(diagram, cursor.depth, tape, cursor.epoch, state, end)
            block.result, block.left, block.right = _get_rank_offsets(tape, block.pattern, ranks)
            block.term_count = node.term_count
            block.new_entry_count = node.entry_count * (ranks[0] >= cursor.next_entry)
            block_count, cursor.next_entry = block_count + 1, ranks[0] + 1
        if cursor.depth == 0:
            cursor.join += cursor.step
    return block_count


@inline_function
def get_fixed_width(joins: Array, arena: Arena, index: int) -> int:
    return arena.one.size


@inline_function
def get_row(arena: Arena, table_index: int, entry: int) -> Row:
    table = get_record(arena.tables, table_index)
    return table.start + entry * table.width, table.width


@inline_function
def _get_stack_pointer(joins: Array, arena: Arena, top_table: int, grows_up: int) -> int:
    """Return the boundary between the free words and the stack with this `top_table` (-1 if it is empty)."""
    if top_table < 0:
        return 0 if grows_up else arena.words.size
    return get_row(arena, top_table, grows_up * joins[top_table].entry_count)[0]


@inline_function
def _allocate_table(joins: Array, arena: Arena, index: int, width: int) -> bool:
    """Return True if the table fits. Threads that share a join all write the same values here."""
    join, table = joins[index], arena.tables[index]
    grows_up = arena.keeps_tables | join.side
    pointer = _get_stack_pointer(joins, arena, index - 1 if arena.keeps_tables else join.below, grows_up)
    limit = _get_stack_pointer(joins, arena, -1 if arena.keeps_tables else join.opposite, 1 - grows_up)
    table.start, table.width = pointer if grows_up else pointer - width * join.entry_count, width
    return width * join.entry_count <= abs(limit - pointer)


@inline_function
def _write_leaf(job: TapeJob, index: int) -> None:
    arena, join = job.arena, job.joins[index]
    (start, width), stride = get_row(arena, index, 0), arena.weights.shape[1]
    for word in range(width):
        store_element(arena.words, start + word, load_element(arena.one, word))
        if join.bag_size:
            weight_start = min(job.bags[join.bag_start], len(arena.weights) - 1) * stride
            value = load_element(arena.weights, weight_start + word) if word < stride else 0
            store_element(arena.words, start + width + word, value)


@inline_function
def _prepare_rows(job: TapeJob, block_index: int, target_role: int) -> tuple[Row, Row, Row]:
    """Return a block's target and factors. Role 0 clears new entries; 1 and 2 are the two derivatives."""
    arena, block = job.arena, get_record(job.tape.blocks, block_index)
    join, half = get_record(job.joins, block.join), arena.words.size // 2
    result = get_row(arena, block.join, block.result)
    left, right = get_row(arena, join.left, block.left), get_row(arena, join.right, block.right)
    if target_role == 0:
        start = result[0] + load_element(job.tape.ranks, block.pattern) * result[1]
        clear_words(arena.words, start, block.new_entry_count * result[1])
        return result, left, right
    if target_role == 1:
        return (left[0] + half, left[1]), right, (result[0] + half, result[1])
    return (right[0] + half, right[1]), (result[0] + half, result[1]), left


@inline_function
def add_terms(add_product: AddProduct, terms: Terms, widths: Triple) -> None:
    """Accumulate a block. This innermost loop is much faster if `widths` is a compile-time constant."""
    ranks, starts, target_role = terms.ranks, terms.starts, terms.target_role
    left_role, right_role = (target_role + 1) % 3, (target_role + 2) % 3
    for term in range(terms.first, terms.end, 3):
        target = starts[0] + load_element(ranks, term + target_role) * widths[0], widths[0]
        left = starts[1] + load_element(ranks, term + left_role) * widths[1], widths[1]
        right = starts[2] + load_element(ranks, term + right_role) * widths[2], widths[2]
        add_product(terms.words, target, left, right, terms.constants)


@inline_function
def evaluate_blocks(add_block: AddBlock, get_width: GetWidth, job: TapeJob) -> int:
    """Return 1, or 0 if the job is cancelled or the arena is too small."""
    arena, ranks, is_backward, join_index = job.arena, job.tape.ranks, job.roles[0] > 0, -1
    for block_index in range(job.block_count):
        block = get_record(job.tape.blocks, block_index)
        if is_cancelled(job.cancel_flag):
            return 0
        if block.join != join_index and not is_backward:
            join_index = block.join
            if not _allocate_table(job.joins, arena, join_index, get_width(job.joins, arena, join_index)):
                return 0
        if block.term_count == 0:
            if not is_backward:
                _write_leaf(job, join_index)
            continue
        for role in range(job.roles[0], job.roles[1]):
            rows, end = _prepare_rows(job, block_index, role), block.pattern + 3 * block.term_count
            starts, widths = (rows[0][0], rows[1][0], rows[2][0]), (rows[0][1], rows[1][1], rows[2][1])
            add_block(Terms(arena.words, arena.constants, ranks, block.pattern, end, role, starts), widths)
    return 1
