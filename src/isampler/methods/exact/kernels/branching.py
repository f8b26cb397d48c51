"""Branching with component caching, as in DPLL model counters: Z(C) = Z(C - v) + λ Z(C - N[v]).

Here v is the pivot of the component C, and N[v] is its closed neighborhood. Vertex sets are bitsets. Sets and
semiring elements all lie in one array of words, and are passed as the indices where they start.

A bucket of the cache has two entries, each a full key and a value: the first keeps the largest component
that was stored, and the second the latest.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled, load_element, popcount, store_element
from isampler.methods.exact.kernels.arithmetic import clear_words, copy_words
from isampler.methods.exact.kernels.circuit import get_record, get_top_bit
from isampler.methods.exact.kernels.join_tree import HASH_MULTIPLIER, create_record_dtype
from isampler.methods.exact.kernels.tape import AddProduct

MAX_MATRIX_VERTICES = 10  # the adjacency matrix of such a component, with its size, fits one word
COMPONENT_WORK = 24  # the overhead of one component. The unit of work is a visit to one vertex.
UNFINISHED = -1

DECISION = create_record_dtype("pivot is_included bucket")


class Layout(NamedTuple):
    """The branching rules, and the start of each region of the words. The adjacency rows start at 0."""

    bitset_shape: tuple[int, ...]  # one item for each word of a bitset, which makes that count a constant
    width: int  # the words of a semiring element
    is_uniform: int  # whether components with equal adjacency matrices have equal values
    has_static_order: int  # whether the pivot is the last vertex, rather than one of maximum degree
    vertex_count: int
    first_guard: int  # see `query`; `vertex_count` if there is no guard
    one: int
    weights: int
    weight_stride: int
    scratch: int  # a set and an element
    members: int  # the first vertices of the last component that was extracted
    frames: int
    matrix_cache: int
    matrix_cache_mask: int
    cache: int
    cache_mask: int


class Stack(NamedTuple):
    """The memory of one search. Each level has a DECISION, and a `Frame` among the words."""

    words: Array
    layout: Layout
    decisions: Array
    constants: Array
    cancel_flag: Array


class Frame(NamedTuple):
    """The starts of one level's three sets and two elements."""

    remaining: int  # the vertices that are not counted yet
    component: int  # the component that is being counted
    key: int  # its cache key
    product: int  # of the finished components
    total: int  # the sum of the component's finished branches


@inline_function
def get_frame(layout: Layout, level: int) -> Frame:
    size = len(layout.bitset_shape)
    start = layout.frames + level * (3 * size + 2 * layout.width)
    return Frame(start, start + size, start + 2 * size, start + 3 * size, start + 3 * size + layout.width)


@kernel
def load_adjacency(indptr: Array, indices: Array, bit_indices: Array, words: Array, word_count: int) -> None:
    """Write each vertex's neighbors as a bitset, in which vertex v has the index `bit_indices[v]`."""
    for vertex in range(indptr.size - 1):
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            head = load_element(bit_indices, load_element(indices, arc))
            word = bit_indices[vertex] * word_count + (head >> 6)
            store_element(words, word, load_element(words, word) | 1 << (head & 63))


@inline_function
def count_members(words: Array, start: int, layout: Layout) -> int:
    size = 0
    for word in range(len(layout.bitset_shape)):
        size += popcount(load_element(words, start + word))
    return size


@inline_function
def remove_pivot(words: Array, target: int, source: int, pivot: int, include: int, layout: Layout) -> None:
    """Set `target` to `source` without `pivot`, and without its neighbors if `include` is 1."""
    word_count, pivot_word = len(layout.bitset_shape), target + (pivot >> 6)
    for word in range(word_count):
        removed = load_element(words, pivot * word_count + word) & -include
        store_element(words, target + word, load_element(words, source + word) & ~removed)
    store_element(words, pivot_word, load_element(words, pivot_word) & ~(1 << (pivot & 63)))


@inline_function
def _find_last_common(words: Array, first: int, second: int, layout: Layout) -> int:
    """Return the last vertex in the intersection of two sets, or -1."""
    last = -1
    for word in range(len(layout.bitset_shape)):
        common = load_element(words, first + word) & load_element(words, second + word)
        last = (word << 6) + get_top_bit(common) if common else last
    return last


@inline_function
def _visit_vertex(words: Array, vertex: int, remaining: int, component: int, layout: Layout) -> int:
    """Move the neighbors of `vertex` from `remaining` to the frontier. Return its degree in `component`."""
    degree, frontier = 0, layout.scratch
    for word in range(len(layout.bitset_shape)):
        neighbors = load_element(words, vertex * len(layout.bitset_shape) + word)
        degree += popcount(neighbors & load_element(words, component + word))
        discovered = neighbors & load_element(words, remaining + word)
        store_element(words, frontier + word, load_element(words, frontier + word) | discovered)
        store_element(words, remaining + word, load_element(words, remaining + word) & ~neighbors)
    return degree


@inline_function
def extract_component(words: Array, remaining: int, component: int, layout: Layout) -> tuple[int, int]:
    """Move one component of the nonempty set `remaining` to `component`. Return the visit count and a pivot.

    If there are guards, the pivot is adjacent to one of minimum degree, which leaves the fewest branches.
    """
    word_count, frontier, is_static = len(layout.bitset_shape), layout.scratch, layout.has_static_order
    visit_count, best, word = 0, 0, 0
    for index in range(word_count):
        store_element(words, component + index, load_element(words, remaining + index))
        store_element(words, frontier + index, 0)
    while load_element(words, remaining + word) == 0:
        word += 1
    bits = load_element(words, remaining + word) & -load_element(words, remaining + word)
    store_element(words, remaining + word, load_element(words, remaining + word) ^ bits)
    while bits and not (
        is_static and visit_count > MAX_MATRIX_VERTICES and count_members(words, remaining, layout) == 0
    ):
        store_element(words, frontier + word, 0)
        while bits:
            vertex, bits = word << 6 | count_trailing_zeros(bits), bits & (bits - 1)
            degree = _visit_vertex(words, vertex, remaining, component, layout)
            store_element(words, layout.members + min(visit_count, MAX_MATRIX_VERTICES), vertex)
            score = 0xFFFF - degree if vertex >= layout.first_guard else degree
            visit_count, best = visit_count + 1, max(best, score << 16 | vertex)
        for index in range(word_count):
            if load_element(words, frontier + index):
                word, bits = index, load_element(words, frontier + index)
    for index in range(word_count):
        reached = load_element(words, component + index) ^ load_element(words, remaining + index)
        store_element(words, component + index, reached)
    pivot = best & 0xFFFF
    if is_static or pivot >= layout.first_guard:
        pivot = _find_last_common(words, component if is_static else pivot * word_count, component, layout)
    return visit_count, pivot


@inline_function
def _has_isolated_guard(words: Array, members: int, layout: Layout) -> bool:
    """Return True if the set has a guard but none of its neighbors, so that no branch gives a maximal set."""
    word_count = len(layout.bitset_shape)
    for word in range(layout.first_guard >> 6, word_count):
        guards = load_element(words, members + word) & -1 << max(layout.first_guard - (word << 6), 0)
        while guards:
            guard = word << 6 | count_trailing_zeros(guards)
            if _find_last_common(words, guard * word_count, members, layout) < 0:
                return True
            guards &= guards - 1
    return False


@inline_function
def _encode_matrix(words: Array, size: int, layout: Layout) -> int:
    """Return a 1 bit followed by the adjacency matrix of the last component that was extracted."""
    code = 1
    for i in range(1, size):
        row = load_element(words, layout.members + i) * len(layout.bitset_shape)
        for j in range(i):
            vertex = load_element(words, layout.members + j)
            code = code << 1 | load_element(words, row + (vertex >> 6)) >> (vertex & 63) & 1
    return code


@inline_function
def _find_bucket(words: Array, component: int, key: int, size: int, layout: Layout) -> int:
    """Write the key of `component`, and return the start of its bucket."""
    word_count, digest = len(layout.bitset_shape), 0
    uses_matrix = layout.is_uniform and size <= MAX_MATRIX_VERTICES
    for word in range(word_count):
        store_element(words, key + word, 0 if uses_matrix else load_element(words, component + word))
    if uses_matrix:
        store_element(words, key, _encode_matrix(words, size, layout))
    for word in range(word_count):
        digest = (digest ^ load_element(words, key + word)) * HASH_MULTIPLIER
        digest ^= digest >> 32 & 0xFFFFFFFF
    start = layout.matrix_cache if uses_matrix else layout.cache
    mask = layout.matrix_cache_mask if uses_matrix else layout.cache_mask
    return start + (digest * HASH_MULTIPLIER >> 32 & mask) * 2 * (word_count + layout.width)


@inline_function
def _find_value(words: Array, bucket: int, key: int, layout: Layout) -> int:
    """Return the start of the cached value of `key`, or -1."""
    word_count = len(layout.bitset_shape)
    for entry in (bucket, bucket + word_count + layout.width):
        difference = 0
        for word in range(word_count):
            difference |= load_element(words, entry + word) ^ load_element(words, key + word)
        if difference == 0:
            return entry + word_count
    return -1


@inline_function
def _store_value(words: Array, entry: int, key: int, value: int, layout: Layout) -> None:
    word_count = len(layout.bitset_shape)
    if count_members(words, key, layout) < count_members(words, entry, layout):
        entry += word_count + layout.width
    copy_words(words, entry, key, word_count)
    copy_words(words, entry + word_count, value, layout.width)


@inline_function
def _initialize_frame(words: Array, frame: Frame, layout: Layout) -> None:
    """Set the product to 1, or finish the frame with the product 0 if it has an isolated guard."""
    copy_words(words, frame.product, layout.one, layout.width)
    if layout.first_guard < layout.vertex_count and _has_isolated_guard(words, frame.remaining, layout):
        clear_words(words, frame.remaining, len(layout.bitset_shape))
        clear_words(words, frame.product, layout.width)


@inline_function
def search_branches(add_product: AddProduct, stack: Stack, max_work: int) -> int:
    """Set the first frame's product to Z of its `remaining` set. Return the work, or UNFINISHED."""
    words, layout, level, work = stack.words, stack.layout, 0, 0
    width, scratch = layout.width, layout.scratch + len(layout.bitset_shape)
    _initialize_frame(words, get_frame(layout, 0), layout)
    while True:
        has_component = count_members(words, get_frame(layout, level).remaining, layout) > 0
        if not has_component:
            if level == 0:
                return work
            level -= 1
        frame, child = get_frame(layout, level), get_frame(layout, level + 1)
        decision, value = get_record(stack.decisions, level), frame.total
        if has_component:
            size, decision.pivot = extract_component(words, frame.remaining, frame.component, layout)
            work += size + COMPONENT_WORK
            if work > max_work or is_cancelled(stack.cancel_flag):
                return UNFINISHED
            bucket = _find_bucket(words, frame.component, frame.key, size, layout)
            decision.is_included, decision.bucket = 0, bucket
            value = _find_value(words, decision.bucket, frame.key, layout)
        elif decision.is_included == 0:
            copy_words(words, frame.total, child.product, width)
            decision.is_included, value = 1, -1
        else:
            weight = layout.weights + decision.pivot * layout.weight_stride
            add_product(words, (frame.total, width), (child.product, width), (weight, width), stack.constants)
            _store_value(words, decision.bucket, frame.key, frame.total, layout)
        if value < 0:
            level += 1
            remove_pivot(
                words, child.remaining, frame.component, decision.pivot, decision.is_included, layout
            )
            _initialize_frame(words, child, layout)
        else:
            clear_words(words, scratch, width)
            add_product(words, (scratch, width), (frame.product, width), (value, width), stack.constants)
            copy_words(words, frame.product, scratch, width)
