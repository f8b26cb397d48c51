"""Loading a file or a stream: size limits, decompression, decoding and line endings."""

import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import PurePath
from typing import IO, Any
lazy from compression.zstd import ZstdError
lazy from lzma import LZMAError

lazy from charset_normalizer import from_bytes

from isampler.errors import InputError, format_parameter
from isampler.io.options import ReadOptions
from isampler.runtime.cancellation import raise_if_thread_cancelled
from isampler.runtime.limits import get_memory_limit

PathOrStream = str | os.PathLike[str] | IO[Any]

MAX_BYTES = 16 << 30
MAX_COMPRESSION_RATIO = 2_000  # Graph files compress by a factor of 3 to 100.
MIN_DECOMPRESSION_LIMIT_BYTES = 256 << 20
_READ_BYTES = 1 << 24
_LINE_BATCH_BYTES = 1 << 16
_COMPRESSION_MODULES = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSION_MODULES |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NOT_TEXT = (
    "is not text in one of UTF-8, UTF-16 with a byte-order mark and Windows-1252; pass `encoding` for "
    "another encoding, unpack an archive, or save a spreadsheet as 'CSV UTF-8'"
)


class LocatedError(InputError):
    """An error that names its input. For an invalid record, `name` is the name of the record's graph."""

    name: str


@dataclass(frozen=True)
class InputText:
    """The decompressed bytes of an input, and the options to read them with."""

    name: str
    raw: bytes
    options: ReadOptions

    @cached_property
    def data(self) -> bytes:
        """The text in UTF-8, with line feeds as line endings and without byte-order marks."""
        data, encoding = self.raw, self.options.get("encoding")
        if encoding or not data.isascii():
            data = self._decode_text(encoding).encode().replace(b"\xef\xbb\xbf", b"")
        if b"\0" in data:
            raise self.create_error(_NOT_TEXT)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not (data := data.removesuffix(b"\x1a")) or data.isspace():  # 0x1A is the DOS end-of-file marker.
            raise self.create_error("the input is empty")
        return data

    def _decode_text(self, encoding: str | None) -> str:
        try:
            if encoding:
                return self.raw.decode(encoding)
        except (LookupError, ValueError) as error:
            parameter = format_parameter("encoding", encoding)
            raise self.create_error(f"cannot be decoded with {parameter} ({error})") from None
        # An empty chunk disables the statistics: the result is the first encoding that decodes every byte.
        match = from_bytes(self.raw, 1, 0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        # A byte-order mark that later bytes contradict means that two encodings were concatenated.
        has_ascii_tail = self.raw.startswith(b"\xff\xfe") and self.raw.endswith(b"\n")
        if match is None or has_ascii_tail or str(match).startswith(("ï»¿", "ÿþ", "þÿ")):
            raise self.create_error(_NOT_TEXT)
        return str(match)

    @property
    def header(self) -> bool | None:
        return self.options.get("header")

    @property
    def suffix(self) -> str:
        path = PurePath(self.name.lower())
        return PurePath(path.stem).suffix if path.suffix in (".gz", ".bz2", ".xz", ".zst") else path.suffix

    def create_error(self, cause: str, line: int | None = None) -> LocatedError:
        return LocatedError(cause, self.name, line)

    def create_line_error(self, line: int, predicate: str) -> LocatedError:
        """Return an error whose message quotes line `line`, followed by `predicate`."""
        return self.create_error(f"{format_for_message(self.get_line(line).strip())} {predicate}", line)

    def reject_lines(self, lines: Iterable[Any], predicate: str) -> None:
        """Raise the error of `create_line_error` for the first of the line numbers `lines`, if any."""
        for line in lines:
            raise self.create_line_error(int(line), predicate)

    @contextmanager
    def locate_errors(self, line: int | None = None) -> Iterator[None]:
        """Prefix this input's name and `line` to an InputError that has no location."""
        try:
            yield
        except InputError as error:
            raise error if isinstance(error, LocatedError) else self.create_error(str(error), line) from None

    def get_line_number(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1

    def get_offset(self, line: int) -> int:
        stream = io.BytesIO(self.data)
        return sum(len(stream.readline()) for _ in range(line - 1))

    def iter_lines(self, first_line: int = 1) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line from `first_line` on."""
        stream = io.BytesIO(self.data)
        stream.seek(self.get_offset(first_line))
        while batch := stream.readlines(_LINE_BATCH_BYTES):
            raise_if_thread_cancelled()
            yield from enumerate(map(bytes.decode, batch), first_line)
            first_line += len(batch)

    def get_line(self, line: int) -> str:
        return next(self.iter_lines(line), (line, ""))[1]


def format_for_message(value: object) -> str:
    """Return the user's text quoted and truncated, with control characters and backticks escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...").replace("`", r"\x60")


def get_source_name(source: PathOrStream) -> str:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return name if isinstance(name, str) and name != "<stdin>" else "stdin"


def load_input(source: PathOrStream, options: ReadOptions) -> InputText:
    name = get_source_name(source)
    try:
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as stream:
                validate_byte_count(byte_count := os.fstat(stream.fileno()).st_size)
                raw = stream.read() if byte_count else _read_stream(stream)  # The size of a pipe is 0.
        else:
            raw = _read_stream(source)
            options = {**options, "encoding": "utf-8"} if isinstance(source, io.TextIOBase) else options
        return InputText(name, _decompress_bytes(raw), options)
    except (OSError, ValueError) as error:
        raise LocatedError(f"cannot be read: {getattr(error, 'strerror', None) or error}", name) from None


def validate_byte_count(byte_count: int, compressed_bytes: int = MAX_BYTES) -> None:
    """Limit the size of an input that was decompressed from `compressed_bytes` bytes."""
    expansion_limit = max(MIN_DECOMPRESSION_LIMIT_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)
    if byte_count > (max_bytes := min(MAX_BYTES, get_memory_limit() // 4, expansion_limit)):
        raise InputError(f"it holds more than {max_bytes / 1e6:,.0f} MB, the limit for this input")


def _read_stream(stream: IO[Any], compressed_bytes: int = MAX_BYTES) -> bytes:
    buffer = io.BytesIO()
    while block := stream.read(_READ_BYTES):
        raise_if_thread_cancelled()
        buffer.write(block.encode() if isinstance(block, str) else block)
        validate_byte_count(buffer.tell(), compressed_bytes)
    return buffer.getvalue()


def _decompress_bytes(raw: bytes) -> bytes:
    for module in (module for magic, module in _COMPRESSION_MODULES.items() if raw.startswith(magic)):
        try:
            return _read_stream(import_module(f"compression.{module}").open(io.BytesIO(raw)), len(raw))
        except (OSError, EOFError, zlib.error, LZMAError, ZstdError) as error:
            raise InputError(f"the compressed data is corrupt or truncated ({error})") from None
    return raw
