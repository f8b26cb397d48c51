"""Ancestral sampling: each vertex is decided with its probability conditional on the earlier decisions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isampler.jit.dispatcher import inline_function
from isampler.jit.ops import Array, is_cancelled, load_element
from isampler.jit.rng import fill_random_buffer
from isampler.methods.exact.kernels.arithmetic import copy_words
from isampler.methods.exact.kernels.branching import (
    Stack,
    count_members,
    extract_component,
    get_frame,
    remove_pivot,
    search_branches,
)
from isampler.methods.exact.kernels.circuit import (
    UNLIMITED,
    Circuit,
    Diagram,
    Triple,
    advance_state,
    build_diagram,
    get_record,
    get_top_bit,
)
from isampler.methods.exact.kernels.join_tree import create_record_dtype
from isampler.methods.exact.kernels.tape import AddProduct, Arena, get_row

# divide(words, left, right, total) is left * right / total, for the elements that start at these indices.
Divide = Callable[[Array, int, int, int], float]

LANE_GROUP = create_record_dtype("start end")  # a range of `SampleBuffer.lanes` with equal decisions so far


class SampleBuffer(NamedTuple):
    """The samples in `lanes` are being drawn. The engine's vertex v is their vertex `vertex_indices[v]`."""

    words: Array
    lanes: Array
    vertex_indices: Array
    generator: Array
    random_words: Array


@inline_function
def _draw_uniform(buffer: SampleBuffer, draw_index: int) -> float:
    """Return a uniform multiple of 2⁻⁵³ in [0, 1). `draw_index` counts the calls from 0."""
    index = draw_index & (buffer.random_words.size - 1)
    if index == 0:
        fill_random_buffer(buffer.generator, buffer.random_words)
    return float(np.int64(load_element(buffer.random_words, index)) & ((1 << 53) - 1)) * 2.0**-53


@inline_function
def _is_occupied(buffer: SampleBuffer, lane: int, vertex: int) -> int:
    row = (lane >> 9) * buffer.words.shape[1] + load_element(buffer.vertex_indices, vertex)
    word = np.int64(load_element(buffer.words, row * 8 + (lane >> 6 & 7)))
    return word >> (lane & 63) & 1  # type: ignore[return-value]


@inline_function
def _occupy_vertex(buffer: SampleBuffer, lane: int, vertex: int) -> None:
    buffer.words[lane >> 9, buffer.vertex_indices[vertex], lane >> 6 & 7] |= np.uint64(1 << (lane & 63))


@inline_function
def _unrank_term(nodes: Array, state: Triple, ranks: Triple, index: int) -> tuple[int, Triple]:
    """Return the mask of the included positions and the ranks of term number `index` under `state`."""
    mask = 0
    while index:
        node = get_record(nodes, state[0])
        include = int(index >= node.term_offset)
        index, mask = index - include * node.term_offset, mask | include << get_top_bit(node.mask)
        state, ranks = advance_state(nodes, state, ranks, include)
    return mask, ranks


@inline_function
def descend_circuit(
    divide: Divide, circuit: Circuit, arena: Arena, diagram: Diagram, buffer: SampleBuffer, cancel_flag: Array
) -> None:
    """Visit the joins from the root. Each one's scope is decided, and it draws one term of that entry."""
    draw_index, nodes = 0, diagram.nodes
    for index in range(len(circuit.joins) - 1, -1, -1):
        join = circuit.joins[index]
        if join.summed_count == 0:
            continue
        roots = build_diagram(circuit, index, diagram)[1]
        for lane in buffer.lanes:
            if is_cancelled(cancel_flag):
                return
            state, ranks = roots, (0, 0, 0)
            while get_record(nodes, state[0]).mask >> join.summed_count:
                position = get_top_bit(get_record(nodes, state[0]).mask)
                vertex = load_element(circuit.bags, join.bag_start + position)
                state, ranks = advance_state(nodes, state, ranks, _is_occupied(buffer, lane, vertex))
            uniform, draw_index, selected_mask = _draw_uniform(buffer, draw_index), draw_index + 1, 0
            for term_index in range(get_record(nodes, state[0]).term_count):
                mask, (result, left, right) = _unrank_term(nodes, state, ranks, term_index)
                factors = get_row(arena, join.left, left)[0], get_row(arena, join.right, right)[0]
                probability = divide(arena.words, factors[0], factors[1], get_row(arena, index, result)[0])
                uniform, selected_mask = uniform - probability, mask if probability > 0 else selected_mask
                if uniform < 0:
                    break
            for position in range(join.summed_count):
                if selected_mask >> position & 1:
                    _occupy_vertex(buffer, lane, circuit.bags[join.bag_start + position])


@inline_function
def _compute_marginal(add_product: AddProduct, divide: Divide, stack: Stack, start: int, pivot: int) -> float:
    """Return the marginal of `pivot` in the component whose bitset is at `start`, or -1 if cancelled."""
    words, layout, width = stack.words, stack.layout, stack.layout.width
    frame, total = get_frame(layout, 0), start + len(layout.bitset_shape)
    weight = layout.weights + pivot * layout.weight_stride
    for include in range(2):
        remove_pivot(words, frame.remaining, start, pivot, include, layout)
        if search_branches(add_product, stack, UNLIMITED) < 0:
            return -1.0
        if not include:
            copy_words(words, total, frame.product, width)
    add_product(words, (total, width), (frame.product, width), (weight, width), stack.constants)
    return divide(words, weight, frame.product, total)


@inline_function
def descend_branches(
    add_product: AddProduct, divide: Divide, stack: Stack, scratch: int, groups: Array, buffer: SampleBuffer
) -> None:
    """Split the lanes at each pivot. `scratch` holds a set, an element, and each group's undecided set."""
    words, layout, lanes = stack.words, stack.layout, buffer.lanes
    word_count, draw_index, depth = len(layout.bitset_shape), 0, 0
    groups[0].start, groups[0].end = 0, lanes.size
    while depth >= 0:
        group, undecided = groups[depth], scratch + layout.width + (depth + 1) * word_count
        if group.start == group.end or count_members(words, undecided, layout) == 0:
            depth -= 1
            continue
        copy_words(words, undecided + word_count, undecided, word_count)
        _, pivot = extract_component(words, undecided + word_count, scratch, layout)
        probability, middle = _compute_marginal(add_product, divide, stack, scratch, pivot), group.start
        if probability < 0:
            return
        for index in range(group.start, group.end):
            if _draw_uniform(buffer, draw_index) < probability:
                _occupy_vertex(buffer, lanes[index], pivot)
                lanes[index], lanes[middle] = lanes[middle], lanes[index]
                middle += 1
            draw_index += 1
        remove_pivot(words, undecided + word_count, undecided, pivot, 1, layout)
        remove_pivot(words, undecided, undecided, pivot, 0, layout)
        depth += 1
        groups[depth].start, groups[depth].end, group.start = group.start, middle, middle
