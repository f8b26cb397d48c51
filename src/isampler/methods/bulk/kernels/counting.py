"""The partition function of each problem of a pack, by branching with component caching."""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, count_trailing_zeros, is_cancelled, load_element, store_element
from isampler.methods.bulk.kernels.pack import GraphPack, load_bitset
from isampler.methods.exact.kernels.arithmetic import clear_words, copy_words
from isampler.methods.exact.kernels.branching import UNFINISHED, Stack, get_frame, search_branches
from isampler.methods.exact.kernels.tape import AddProduct
from isampler.methods.exact.semirings.extended_float import add_product as add_extended_float_product
from isampler.methods.exact.semirings.integers import add_product as add_integer_product
from isampler.methods.exact.semirings.leading_terms import add_product as add_leading_terms_product


class CountingJob(NamedTuple):
    """Problem i adds its value to the element at `results` + i * `result_stride` of the stack's words."""

    pack: GraphPack
    stack: Stack
    weights: Array  # the semiring's rows
    results: int
    result_stride: int
    works: Array  # for each problem, its work. Only those marked UNFINISHED are attempted.
    max_work: int


@inline_function
def _load_graph(job: CountingJob, start: int, end: int) -> None:
    """Copy the rows and their weights to the stack."""
    pack, words, layout = job.pack, job.stack.words, job.stack.layout
    word_count = len(layout.bitset_shape)
    for index in range((end - start) * word_count):
        store_element(words, index, load_element(pack.rows, start * word_count + index))
    for vertex in range(end - start if layout.weight_stride else 0):
        for limb in range(job.weights.shape[1]):
            weight = job.weights[pack.vertex_indices[start + vertex], limb]
            store_element(words, layout.weights + vertex * layout.weight_stride + limb, weight)


@inline_function
def _clear_cache(stack: Stack) -> None:
    """Erase the keys that are vertex sets. Those that are adjacency matrices hold for every graph."""
    layout, word_count = stack.layout, len(stack.layout.bitset_shape)
    for entry in range(2 * (layout.cache_mask + 1)):
        clear_words(stack.words, layout.cache + entry * (word_count + layout.width), word_count)


@inline_function
def _add_result(add_product: AddProduct, job: CountingJob, index: int) -> None:
    """Add the first frame's product, times the weights of the included vertices, to the problem's result."""
    words, layout, constants = job.stack.words, job.stack.layout, job.stack.constants
    frame, width = get_frame(layout, 0), layout.width
    for word in range(len(layout.bitset_shape)):
        bits = job.pack.included[index, word]
        while bits:
            weight = layout.weights + (word << 6 | count_trailing_zeros(bits)) * layout.weight_stride
            clear_words(words, frame.total, width)
            add_product(words, (frame.total, width), (frame.product, width), (weight, width), constants)
            copy_words(words, frame.product, frame.total, width)
            bits &= bits - 1
    result = job.results + index * job.result_stride
    add_product(words, (result, width), (frame.product, width), (layout.one, width), constants)


@inline_function
def count_problems(add_product: AddProduct, job: CountingJob) -> None:
    pack, stack, loaded_span = job.pack, job.stack, (0, 0)
    for index in range(len(job.works)):
        if job.works[index] != UNFINISHED or is_cancelled(stack.cancel_flag):
            continue
        span = pack.spans[index, 0], pack.spans[index, 1]
        if span != loaded_span:
            if loaded_span != (0, 0):  # a new stack is all zeros, and its pages need not be touched
                _clear_cache(stack)
            _load_graph(job, span[0], span[1])
            loaded_span = span
        load_bitset(pack, pack.candidates, index, stack.words, get_frame(stack.layout, 0).remaining)
        job.works[index] = search_branches(add_product, stack, job.max_work)
        if job.works[index] != UNFINISHED:
            _add_result(add_product, job, index)


@kernel
def count_in_integers(job: CountingJob) -> None:
    count_problems(add_integer_product, job)


@kernel
def count_in_extended_floats(job: CountingJob) -> None:
    count_problems(add_extended_float_product, job)


@kernel
def count_in_leading_terms(job: CountingJob) -> None:
    count_problems(add_leading_terms_product, job)
