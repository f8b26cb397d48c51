"""Formatting samples as text, as fast as they are drawn."""

from collections.abc import Iterable, Iterator

import numpy as np

from isampler.analysis.sampling.kernels import WINDOW_BYTES, StringTable, format_rows
from isampler.errors import InputError
from isampler.results import Samples

BUFFER_BYTES = 1 << 21


class SampleWriter:
    """A formatter that writes each sample as a list of its vertices.

    Parameters
    ----------
    words : iterable of str
        The text of each vertex, in the order of `Samples.labels`.
    separator : str
        The text between two vertices.
    opening, closing : str
        The text before and after each sample.

    Examples
    --------
    >>> samples = isampler.sample([("a", "b"), ("b", "c")], size="max")
    >>> writer = isampler.SampleWriter(samples.labels, ", ", "[", "]")
    >>> [bytes(chunk) for chunk in writer.lines(samples)]
    [b'[a, c]']
    """

    def __init__(
        self, words: Iterable[str], separator: str = " ", opening: str = "", closing: str = "\n"
    ) -> None:
        strings = [word + separator for word in words] + [opening, closing]
        encoded = [string.encode(errors="surrogateescape") for string in strings]
        offsets = np.append(0, np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded))))
        self._strings = StringTable(np.frombuffer(b"".join(encoded) + bytes(WINDOW_BYTES), np.uint8), offsets)
        self._word_count, self._separator_length = len(strings) - 2, len(separator.encode())
        self._rows_per_chunk = max(1, BUFFER_BYTES // (int(offsets[-1]) + 1))
        self._buffer = np.empty(self._rows_per_chunk * offsets[-1] + WINDOW_BYTES, np.uint8)

    def lines(self, samples: Samples) -> Iterator[memoryview]:
        """Yield the text of `samples` in chunks of UTF-8. Each chunk is overwritten by the next."""
        if (vertex_count := samples.graph.vertex_count) != self._word_count:
            raise InputError(
                f"`words` must have {vertex_count} items, one per vertex, got {self._word_count}"
            )
        for start in range(0, len(samples), self._rows_per_chunk):
            rows = samples.packed[start : start + self._rows_per_chunk]
            yield self._buffer.data[: format_rows(rows, self._strings, self._separator_length, self._buffer)]
