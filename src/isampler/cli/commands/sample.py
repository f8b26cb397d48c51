"""`isampler sample`."""

import shlex
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import isampler
from isampler.cli.inputs import get_new_notes, read_single_graph
from isampler.cli.options import GraphPath, Option, SampleMethod, define_command, parse_count
from isampler.cli.output.estimates import summarize_diagnostics
from isampler.cli.output.files import write_csv_file
from isampler.cli.output.text import escape_cell, format_count
from isampler.cli.session import Session
from isampler.errors import CutShort, InputError, UnprovenError
from isampler.option_types import CHAINS
from isampler.runtime.number_format import format_duration
lazy from isampler.cli.plots.graph_drawing import plot_sample

ChainOption = partial(Option, panel="Simulating a Markov chain")
EPS_HELP = "Run enough steps to be provably within this total variation distance of stationarity."


@define_command(without=["csv"])
def sample(
    session: Session,
    graph: GraphPath = "-",
    samples: Annotated[int, Option("The number of samples.", "N", parse_count)] = 1,
    size: Annotated[str | None, Option("Only sets of size K, or maximum independent sets.", "K|max")] = None,
    method: SampleMethod = "auto",
    steps: Annotated[int | None, ChainOption("The steps per sample.", "N", parse_count)] = None,
    eps: Annotated[float | None, ChainOption(EPS_HELP, "EPS")] = None,
    chain: Annotated[str | None, ChainOption(f"{', '.join(CHAINS)}; glauber by default.", "NAME")] = None,
    start: Annotated[str | None, ChainOption("The initial state, as sample prints a set.", "SET")] = None,
    trace: Annotated[Path | None, ChainOption("Write the steps of one chain as CSV.", "FILE")] = None,
) -> None:
    """Sample independent sets, one per line. By default the samples are exact and independent."""
    if trace and (samples != 1 or (steps is None and eps is None)):
        raise InputError("--trace requires --steps or --eps, and --samples 1")
    keywords = session.get_arguments("method", "steps", "eps", "chain", "best_effort")
    keywords |= {
        "size": size if size is None or size == "max" else parse_count(size),
        "start": _parse_set(start),
    }
    input_graph, start_time = read_single_graph(session, graph, is_drawn=True), time.monotonic()
    try:
        sampler = isampler.Sampler(input_graph, **keywords, **session.options)
    except CutShort:
        raise
    except UnprovenError as error:
        hint = (
            "" if size is not None or session.is_best_effort else "--best-effort for samples with diagnostics"
        )
        return session.report_error(error, "--steps N instead of --eps, without a guarantee" if eps else hint)
    writer, plot_path = _create_writer(session, sampler), session.plot_path
    for block in _write_trace(trace, sampler) if trace else sampler.blocks(samples):
        for lines in writer.lines(block):
            session.write(lines)
        if plot_path:
            plot_sample(block, plot_path)
            plot_path = None
    details = (
        "" if sampler.steps is None else f" after {format_count(sampler.steps, f'{sampler.chain} step')}"
    )
    claim = f"within total variation distance {eps!r} of the stationary distribution" if eps else "exact"
    claim = f"unproven: {sampler.reason}" if sampler.reason else claim
    summary = f"{format_count(samples, 'sample')}{details}, {claim}"
    summary += f" (seed {sampler.seed}, {format_duration(time.monotonic() - start_time)})"
    session.print_summary(
        *get_new_notes(input_graph, sampler.notes), summary, *summarize_diagnostics(sampler.diagnostics)
    )


def _create_writer(session: Session, sampler: isampler.Sampler) -> isampler.SampleWriter:
    diagnostics = {"diagnostics": sampler.diagnostics} if sampler.diagnostics else {}
    fields = {"notes": sampler.notes, "guarantee": sampler.guarantee, **diagnostics}
    return session.create_set_writer(sampler.graph, fields)


def _parse_set(text: str | None) -> list[str] | None:
    try:
        return None if text is None else shlex.split(text)
    except ValueError as error:
        raise InputError(f"--start must be shell-quoted labels, got {text!r}: {error}") from None


def _write_trace(path: Path, sampler: isampler.Sampler) -> list[isampler.Samples]:
    """Write the steps of one chain to `path`, and return a list with its final state."""
    final_state: list[isampler.Samples] = []

    def iter_rows() -> Iterator[tuple[object, ...]]:
        for steps, state in sampler.follow():
            final_state[:] = [state]
            yield from ((step, escape_cell(vertex), event, size) for step, vertex, event, size in steps)

    write_csv_file(path, ("step", "vertex", "event", "size"), iter_rows())
    return final_state
