"""Reading a command's graph, or its batch of graphs."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO

import isampler
from isampler.cli.options import READING, SHARED_OPTIONS, TRANSFORMS
from isampler.cli.output.text import escape_cell, format_count
from isampler.cli.session import Session
from isampler.errors import InputError, IsamplerError, UnprovenError
lazy from isampler import Graph, Outcome, ResultBlock
lazy from isampler.cli.output.blocks import print_block
lazy from isampler.cli.plots.graph_drawing import check_drawable


def read_single_graph(session: Session, path: str, is_drawn: bool = False) -> Graph:
    """Start the clock of the time limit, and read the graph. If it `is_drawn` by --plot, check its size."""
    session.options["started"] = time.monotonic()
    options = session.get_arguments(*SHARED_OPTIONS[READING], "time_limit")
    graph = isampler.read_graph(_get_source(path), **options)
    session.graph_name = graph.name
    session.print_summary(describe_graph(graph))
    if is_drawn and session.plot_path:
        check_drawable(isampler.read_graph(graph, **session.get_arguments(*SHARED_OPTIONS[TRANSFORMS])))
    return graph


def describe_graph(graph: Graph, notes: Sequence[str] = ()) -> str:
    size = f"{format_count(graph.vertex_count, 'vertex', 'vertices')}, {format_count(graph.edges, 'edge')}"
    description = f"{graph.name}: {size}, {(graph.degrees == 0).sum():,} isolated"
    return "; ".join([description, *(notes or graph.notes)])


def get_new_notes(graph: Graph, notes: Sequence[str]) -> list[str]:
    """Return the `notes` of a result that `read_single_graph` has not printed."""
    return [note for note in notes if note not in graph.notes]


class GraphBatch:
    """The graphs in `paths`, in order. If it `has_many_graphs`, each row of results includes a name."""

    def __init__(self, session: Session, paths: list[str] | None) -> None:
        self._session, self._paths = session, paths or ["-"]
        self._collection = isampler.Collection(map(_get_source, self._paths), **session.options)
        self.has_many_graphs = self._collection.many

    def iter_results[Result](self, function: Callable[..., Result]) -> Iterator[tuple[Graph, Result]]:
        """Yield each graph with `function(graph, **options)`. A failure gets a message and a row instead.

        The rows of small graphs that were solved in bulk are printed here, unless a plot needs their results.
        """
        outcomes: Iterator[Outcome[Result] | ResultBlock] = self._collection.apply(function)
        if not self._session.plot_path:
            outcomes = self._collection.iter_blocks(function, _unwrap_function(function))
        for outcome in outcomes:
            if isinstance(outcome, ResultBlock):
                print_block(self._session, outcome)
                continue
            self._session.graph_name = outcome.name
            if isinstance(outcome.result, IsamplerError):
                self._report_failure(outcome.name, outcome.result)
            elif outcome.graph:
                yield outcome.graph, outcome.result

    def format_row(self, text: str, name: str) -> str:
        return f"{text}\t{escape_cell(name)}" if self.has_many_graphs else text

    def is_whole_file(self, graph: Graph) -> bool:
        """Return False for one of several graphs in a file, which gets no summary."""
        return not self.has_many_graphs or graph.name in self._paths

    def _report_failure(self, name: str, error: IsamplerError) -> None:
        if not self.has_many_graphs:
            raise error
        session, status = self._session, "unproven" if isinstance(error, UnprovenError) else "error"
        if session.is_json:
            session.print_json({"name": name, status: str(error)})
        elif session.is_csv:
            session.print_csv_rows({"name": escape_cell(name), "guarantee": status})
        else:
            session.print_lines(self.format_row(status, name))
        session.report_error(error, prefix="" if name in str(error) else f"{name}: ")


def _unwrap_function(function: Callable[..., object]) -> Callable[..., object]:
    """Remove the error handler from `partial(handler, inner_function, **keywords)`."""
    if isinstance(function, partial) and function.args:
        return partial(function.args[0], *function.args[1:], **function.keywords)
    return function


def _get_source(path: str) -> str | IO[bytes]:
    if path != "-":
        return path
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("GRAPH is missing and standard input is a terminal; pass a file or a pipe")
    return sys.stdin.buffer
