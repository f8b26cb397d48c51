"""`isampler.Collection`: one function applied to many graphs, where a failure affects only its own graph."""

import io
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched, chain, groupby, islice
from typing import Any, NamedTuple, Unpack, cast

from isampler.api.blocks import BulkQuery, ResultBlock
from isampler.api.options import Options, read_with_timeout
from isampler.api.problem import GraphSource, select_read_options
from isampler.api.signatures import expand_options
from isampler.errors import IsamplerError
from isampler.graphs.graph import Graph
from isampler.io import read_graphs
from isampler.io.input_text import get_source_name
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.limits import get_memory_limit

MAX_BULK_VERTEX_COUNT = 64
BULK_COSTS = [2 ** (count / 6) + 4 for count in range(MAX_BULK_VERTEX_COUNT + 1)]  # relative, by vertex count
BULK_TASK_COST = 20_000
MAX_SERIAL_VERTEX_COUNT = 40  # such a graph's time is spent in Python, where threads contend for the GIL
MAX_CHUNKED_VERTEX_COUNT, CHUNK_GRAPH_COUNT = 100, 32  # such graphs run on one thread each, in chunks
READ_AHEAD_SECONDS = 0.02  # the reader's thread, which a time limit needs, is started once in this time


@dataclass(frozen=True)
class Outcome[Value]:
    """The result of `Collection.apply` for one graph.

    Parameters
    ----------
    name : str
        The graph's name.
    graph : Graph or None
        None if it could not be read.
    result : object
        The result, or the error.

    Examples
    --------
    >>> isampler.Outcome("missing", None, isampler.InputError("not found")).name
    'missing'
    """

    name: str
    graph: Graph | None
    result: Value | IsamplerError


class _Record(NamedTuple):
    name: str
    graph: Any  # a Graph, or the reader's error
    read_seconds: float
    is_small: bool  # one of several graphs of its file, and small enough for the kernels


@expand_options(Options)
class Collection:
    """The graphs of several inputs, read on demand.

    Parameters
    ----------
    sources : iterable
        Paths or binary streams.

    Attributes
    ----------
    many : bool
        False if there is exactly one graph.

    Examples
    --------
    >>> import io
    >>> collection = isampler.Collection([io.BytesIO(b"1 2")])
    >>> [outcome.result.integer for outcome in collection.apply(isampler.count)]
    [3]
    """

    def __init__(self, sources: Iterable[GraphSource], **options: Unpack[Options]) -> None:
        self._options = options
        for key, value in options.items():  # every graph must get the same labels and weights
            if isinstance(value, Iterator) and not hasattr(value, "read"):
                options[key] = list(value)  # type: ignore[literal-required]
        if (weights := options.get("weights")) is not None:
            options["weights"] = read_with_timeout(partial(_buffer_stream, weights), self._start_clock())
        self._readers = list(map(self._iter_records, sources))
        first_records = list(islice(self._readers[0], 2)) if len(self._readers) == 1 else []
        self.many = len(first_records) != 1
        if first_records:
            self._readers = [chain(first_records, self._readers[0])]

    def apply[Value](self, function: Callable[..., Value]) -> Iterator[Outcome[Value]]:
        """Yield the outcome of `function(graph, **options)` for each graph, in order.

        The time limit applies to each graph separately. If `function` is `count`, `count_at`,
        `polynomial` or `largest`, or a `functools.partial` of one, small graphs are solved in bulk.
        """
        get_query = cache(partial(BulkQuery.from_function, function, self._options))
        for item in self._iter_items(function, get_query):
            if isinstance(item, Outcome):
                yield item
                continue
            returns_list = cast(BulkQuery, get_query()).returns_list
            for graph, results in zip(item.graphs, item.iter_results(), strict=True):
                yield Outcome(graph.name, graph, cast(Value, list(results) if returns_list else results[0]))

    def iter_blocks[Value](
        self, function: Callable[..., Value], bulk_function: Callable[..., Any] | None = None
    ) -> Iterator[Outcome[Value] | ResultBlock]:
        """Like `apply`, but yield one `ResultBlock` for consecutive graphs that were solved in bulk.

        If `function` wraps one that can run in bulk and keeps its exact results, pass `bulk_function`.
        """
        get_query = cache(partial(BulkQuery.from_function, bulk_function or function, self._options))
        return self._iter_items(function, get_query)

    def _iter_items[Value](
        self, function: Callable[..., Value], get_query: Callable[[], BulkQuery | None]
    ) -> Iterator[Outcome[Value] | ResultBlock]:
        context = ExecutionContext(self._options.get("seed"), self._options.get("threads"))
        for is_bulk, group in groupby(self._iter_all_records(), lambda record: record and record.is_small):
            if is_bulk is None:
                continue
            records = cast(Iterator[_Record], group)
            if not is_bulk or not (query := get_query()):
                yield from self._apply_separately(function, records, context)
                continue
            chunk_items = context.map_batches(partial(_solve_chunk, query), _iter_chunks(records))
            for item_type, run in groupby(chain.from_iterable(chunk_items), type):
                if item_type is _Record:
                    yield from self._apply_separately(function, run, context)
                else:
                    yield from run

    def _iter_all_records(self) -> Iterator[_Record | None]:
        """None follows a file's small graphs, so that their results do not wait for the next input."""
        for reader in self._readers:
            record = None
            for record in reader:
                yield record
            if record and record.is_small:
                yield None

    def _apply_separately[Value](
        self, function: Callable[..., Value], records: Iterable[_Record], context: ExecutionContext
    ) -> Iterator[Outcome[Value]]:
        apply_serially = partial(_apply_function, function, self._options | Options(threads=1, progress=None))
        for size_class, group in groupby(records, self._get_size_class):
            if size_class == "chunked":
                chunks = batched(group, CHUNK_GRAPH_COUNT, strict=False)
                chunk_outcomes = context.map_batches(lambda chunk, _: [*map(apply_serially, chunk)], chunks)
                yield from chain.from_iterable(chunk_outcomes)
            elif size_class == "serial":
                yield from map(apply_serially, group)
            else:
                yield from map(partial(_apply_function, function, self._options), group)

    def _get_size_class(self, record: _Record) -> str:
        vertex_count = len(record.graph.labels) if isinstance(record.graph, Graph) else 0
        if not self.many or vertex_count > MAX_CHUNKED_VERTEX_COUNT:
            return "parallel"
        return "serial" if vertex_count <= MAX_SERIAL_VERTEX_COUNT else "chunked"

    def _start_clock(self) -> ExecutionContext:
        return ExecutionContext(0, 1, self._options.get("time_limit"))

    def _iter_records(self, source: GraphSource) -> Iterator[_Record]:
        name = "stdin" if hasattr(source, "read") else str(source)
        graphs = read_graphs(source, **select_read_options(self._options))
        clock = self._start_clock()
        read_records = partial(_read_records, graphs, name, get_source_name(source), clock)
        try:
            while records := read_with_timeout(read_records, clock):
                yield from records
                clock.restart_clock()
        except IsamplerError as error:
            yield _Record(name, error, 0.0, False)


def _read_records(graphs: Iterator[Any], name: str, file_name: str, clock: ExecutionContext) -> list[_Record]:
    """Read graphs for READ_AHEAD_SECONDS, up to the first that is not small."""
    records, deadline = list[_Record](), time.monotonic() + READ_AHEAD_SECONDS
    try:
        for graph in graphs:
            is_small = isinstance(graph, Graph) and len(graph.labels) <= MAX_BULK_VERTEX_COUNT
            if not is_small or graph.name == file_name:
                return [*records, _Record(getattr(graph, "name", name), graph, clock.elapsed_seconds, False)]
            records.append(_Record(graph.name, graph, 0.0, True))
            if time.monotonic() > deadline:
                break
    except IsamplerError as error:
        records.append(_Record(name, error, 0.0, False))
    return records


def _iter_chunks(records: Iterable[_Record]) -> Iterator[list[_Record]]:
    chunk, cost = [], 0.0
    for record in records:
        chunk.append(record)
        if (cost := cost + BULK_COSTS[len(record.graph.labels)]) >= BULK_TASK_COST:
            yield chunk
            chunk, cost = [], 0.0
    if chunk:
        yield chunk


def _solve_chunk(query: BulkQuery, records: list[_Record], token: CancellationToken) -> list[Any]:
    """Return blocks, with the records that the kernels did not solve between them."""
    block, unsolved_indices = query.solve_graphs([record.graph for record in records], token)
    items, start = list[ResultBlock | _Record](), 0
    for end in (*unsolved_indices, len(records)):
        items += [block[start:end]] if start < end else []
        items += records[end : end + 1]
        start = end + 1
    return items


class _BufferedStream(bytes):
    """The contents of a stream or a pipe, from which each graph gets a stream of its own."""


def _buffer_stream(source: Any) -> Any:
    """Read `source` if it can be read only once. The reader reports errors, and oversized input."""
    is_stream = hasattr(source, "read")
    if is_stream or (isinstance(source, str | os.PathLike) and not os.path.isfile(source)):
        with suppress(OSError, ValueError), nullcontext(source) if is_stream else open(source, "rb") as file:
            buffer = io.BytesIO()
            while buffer.tell() <= get_memory_limit() // 4 and (block := file.read(1 << 20)):
                buffer.write(block.encode() if isinstance(block, str) else block)
            return _BufferedStream(buffer.getvalue())
    return source


def _apply_function[Value](
    function: Callable[..., Value], options: Options, record: _Record
) -> Outcome[Value]:
    name, graph, read_seconds, _ = record
    if not isinstance(graph, Graph):
        return Outcome(name, None, graph)
    options = options | Options(started=time.monotonic() - read_seconds)
    if isinstance(weights := options.get("weights"), _BufferedStream):
        options["weights"] = cast(Any, io.BytesIO(weights))
    try:
        return Outcome(name, graph, function(graph, **options))
    except IsamplerError as error:
        return Outcome(name, graph, error)
