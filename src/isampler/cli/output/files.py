"""Writing to standard output and to files. Every write is complete or raises an error."""

import csv
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path
from typing import Any
lazy import select

from isampler.errors import InputError

OUTPUT_ARGUMENTS, INPUT_ARGUMENTS = (
    ("plot", "trace", "matrix"),
    ("graph", "graphs", "weights", "target", "sublattices"),
)


def check_output_paths(arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` if an output path is not writable or would overwrite an input. No file is opened."""
    outputs: dict[str, Path] = {name: arguments[name] for name in OUTPUT_ARGUMENTS if arguments.get(name)}
    for name, path in outputs.items():
        if not os.path.isdir(path.parent):
            raise InputError(f"the directory of --{name} does not exist", str(path))
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"--{name} is not a writable file", str(path))
        if path.is_file() and any(os.path.samestat(path.stat(), stat) for stat in _stat_inputs(arguments)):
            raise InputError(f"--{name} would overwrite an input file", str(path))
    for first, second in combinations(outputs, 2):
        if outputs[first].resolve() == outputs[second].resolve():
            raise InputError(f"--{first} and --{second} name the same file", str(outputs[first]))


def _stat_inputs(arguments: Mapping[str, Any]) -> Iterator[os.stat_result]:
    """Yield the status of each input file, which identifies it across links and redirections."""
    for paths in (arguments[name] or "-" for name in INPUT_ARGUMENTS if name in arguments):
        for path in paths if isinstance(paths, list) else [paths]:
            with suppress(OSError, ValueError, AttributeError):
                yield os.stat(sys.stdin.fileno() if path == "-" else path)


@contextmanager
def convert_write_errors(path: Path | None) -> Iterator[None]:
    """Convert `OSError` to `InputError`, except for a closed pipe on standard output (`path=None`)."""
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) and (not path or os.path.samestat(path.stat(), os.fstat(1))):
            raise
        raise InputError(f"write failed: {error.strerror or error}", str(path or "standard output")) from None


def write_standard_output(data: bytes | memoryview) -> None:
    """Write all of `data` without buffering, so that no later signal or failed flush can lose it."""
    stream, remaining = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), memoryview(data)
    with convert_write_errors(None):
        while remaining:
            if (byte_count := stream.write(remaining)) is None:  # a non-blocking pipe is full
                select.select([], [stream], [])
            remaining = remaining[byte_count:]


def write_csv_file(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with convert_write_errors(path), path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
