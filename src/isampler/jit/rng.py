"""Random bits from SFC64 (Doty-Humphrey), with one stream in each element of a word.

The state is a tuple of four words, so that it stays in registers. A kernel that needs single numbers fills a
buffer with `fill_random_buffer` and reads its uint64 items.
"""

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, Word, broadcast_word, load_word, store_word

RngState = tuple[Word, Word, Word, Word]


@inline_function
def load_state(words: Array, row: int) -> RngState:
    return (
        load_word(words, row),
        load_word(words, row + 1),
        load_word(words, row + 2),
        load_word(words, row + 3),
    )


@inline_function
def store_state(words: Array, row: int, state: RngState) -> None:
    store_word(words, row, state[0])
    store_word(words, row + 1, state[1])
    store_word(words, row + 2, state[2])
    store_word(words, row + 3, state[3])


@inline_function
def rotate_left(word: Word, bit_count: int) -> Word:
    """Rotate each element of `word`."""
    return (word << bit_count) | (word >> 64 - bit_count)


@inline_function
def draw_word(state: RngState) -> tuple[Word, RngState]:
    """Return 512 uniform bits, and the next state."""
    a, b, c, counter = state
    bits = a + b + counter
    return bits, (b ^ (b >> 11), c + (c << 3), rotate_left(c, 24) + bits, counter + broadcast_word(1))


@inline_function
def draw_four_words(state: RngState) -> tuple[RngState, RngState]:
    """Return four random words, which can also seed another generator, and the next state."""
    a, state = draw_word(state)
    b, state = draw_word(state)
    c, state = draw_word(state)
    d, state = draw_word(state)
    return (a, b, c, d), state


@inline_function
def fill_random_buffer(generator: Array, buffer: Array) -> None:
    """Fill a uint64 buffer, whose size is a multiple of 8, and advance the stored generator."""
    state = load_state(generator, 0)
    for row in range(buffer.size // 8):
        bits, state = draw_word(state)
        store_word(buffer, row, bits)
    store_state(generator, 0, state)


@kernel
def seed_generators(generator: Array, generators: Array) -> None:
    """Seed the generators in an array of shape (count, 4, 8) from `generator`, which advances."""
    fill_random_buffer(generator, generators)
