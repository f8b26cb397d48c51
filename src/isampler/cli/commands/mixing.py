"""`isampler mixing`."""

import sys
from bisect import bisect_right
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR
from pathlib import Path
from typing import Annotated

import isampler
from isampler.cli.inputs import get_new_notes, read_single_graph
from isampler.cli.options import Delta, GraphPath, Option, define_command
from isampler.cli.output import text
from isampler.cli.output.files import write_csv_file
from isampler.cli.session import Session
from isampler.errors import InputError, Interrupted
from isampler.option_types import CHAINS
from isampler.runtime.number_format import format_duration
lazy from isampler import Graph, MixingResult
lazy from isampler.cli.plots.curves import plot_mixing

BLOCK_CHARACTERS = " ▁▂▃▄▅▆▇█"  # indexed by height in eighths


@define_command(without=["best_effort", "csv"])
def mixing(
    session: Session,
    graph: GraphPath = "-",
    coupling: Annotated[bool, Option("Bound the mixing time by coupling, on a graph of any size.")] = False,
    exact: Annotated[bool, Option("Analyze the transition matrix of a small graph.")] = False,
    eps: Annotated[float, Option("The total variation distance to stationarity.", "EPS")] = 0.25,
    delta: Delta = 0.05,
    chain: Annotated[str, Option(f"One of {', '.join(CHAINS)}.", "NAME")] = "glauber",
    matrix: Annotated[Path | None, Option("Write the transition matrix as CSV.", "FILE")] = None,
    trace: Annotated[Path | None, Option("Write the steps of two coupled chains as CSV.", "FILE")] = None,
) -> None:
    """Compute the mixing time τ(ε) of a Markov chain on the independent sets, or proven bounds on it."""
    if coupling and (exact or matrix):
        raise InputError("--coupling cannot be combined with --exact or --matrix")
    if trace and not coupling:
        raise InputError("--trace requires --coupling")
    input_graph = read_single_graph(session, graph)
    keywords = session.get_arguments("chain", "eps", "delta") | session.options
    keywords["method"] = "coupling" if coupling else "exact" if exact or matrix else "auto"
    try:
        result = isampler.mixing(input_graph, best_effort=True, **keywords)
    except Interrupted as interrupt:
        _print_result(session, input_graph, interrupt.result)
        raise
    _print_result(session, input_graph, result)
    if result.upper is None:
        session.report_unproven(result.reason, result.seconds)
    if matrix and result.matrix is not None:
        _write_matrix(matrix, result)
    if session.plot_path:
        plot_mixing(result, session.plot_path)
    if trace:
        _write_trace(session, input_graph, result, trace)


def _print_result(session: Session, graph: Graph, result: MixingResult) -> None:
    if result.guarantee == "exact":
        answer = "inf" if result.upper is None else str(result.upper)
    else:
        answer = f">={result.lower or 0}" if result.upper is None else f"{result.lower}..{result.upper}"
    session.print_lines(session.format_json(result) if session.is_json else answer)
    chart = format_chart(result) if sys.stderr.isatty() else []
    session.print_summary(*get_new_notes(graph, result.notes), *_iter_summary_lines(result, answer), *chart)


def _iter_summary_lines(result: MixingResult, answer: str) -> Iterator[str]:
    duration, tau = format_duration(result.seconds), f"τ({result.eps:g})"
    details = f"({result.chain}, method {result.method}, seed {result.seed}, {duration})"
    if result.guarantee == "exact":
        yield f"exact: {tau} = {answer} steps {details}"
    else:
        bounds = f"{result.lower or 0:,} ≤ {tau}" + ("" if result.upper is None else f" ≤ {result.upper:,}")
        yield f"{result.guarantee}: {bounds} steps {text.format_confidence(result.delta)} {details}"
        if result.lower_method:
            yield f"  the lower bound comes from {result.lower_method}"
    if result.reason:
        yield f"  no upper bound: {result.reason}"
    if result.runs_met:
        quantiles = {"first": result.meeting_min, "median": result.meeting_median, "last": result.meeting_max}
        times = ", ".join(f"{name} {steps:,}" for name, steps in quantiles.items() if steps is not None)
        yield f"  {result.runs_met:,} of {result.runs:,} couplings coalesced: {times} steps"
    elif result.runs:
        yield f"  none of the {result.runs:,} couplings coalesced before it was stopped"
    if result.states:
        gap = "too small to resolve" if result.spectral_gap is None else f"{result.spectral_gap:.6g}"
        states = text.format_count(result.states, "state")
        yield f"  {states}, irreducible, period {result.period}, spectral gap {gap}"
    if result.conductance is not None:
        yield f"  conductance {result.conductance:.6g}"
    elif result.conductance_upper is not None:
        lower = text.format_bound(result.conductance_lower or 0, 4, ROUND_FLOOR)
        yield f"  conductance in [{lower}, {text.format_bound(result.conductance_upper, 4, ROUND_CEILING)}]"


def format_chart(result: MixingResult, width: int = 66, height: int = 8) -> list[str]:
    """Return the lines of a bar chart of the result's curve, with a dotted line at ε."""
    curve = result.curve or result.lower_curve
    if curve is None or len(curve.steps) < 2:
        return []
    last_step, eps_row, lines = curve.steps[-1], min(int(result.eps * height), height - 1), []
    indices = (bisect_right(curve.steps, column * (last_step + 1) // width) - 1 for column in range(width))
    values = [curve.values[max(index, 0)] for index in indices]
    for row in reversed(range(height)):
        eighths = (min(max(round(8 * (value * height - row)), 0), 8) for value in values)
        bars = "".join(BLOCK_CHARACTERS[level] if level or row != eps_row else "·" for level in eighths)
        tick = {0: "0", height - 1: "1", eps_row: "ε"}.get(row, "")
        lines.append(f"{tick:>4} │{bars}".rstrip())
    last_tick = f"{last_step:,} steps" if last_step < 10**9 else f"{last_step:.2e} steps"
    return [f"      {curve.label}", *lines, "     └" + "─" * width, f"      0{last_tick:>{width - 1}}"]


def _write_matrix(path: Path, result: MixingResult) -> None:
    """Write a row for each nonzero transition, with the stationary probability of its source state."""
    words, entries = [text.quote_for_shell(str(label)) for label in result.labels], result.matrix.tocoo()
    states = ["{" + " ".join(words[vertex] for vertex in row) + "}" for row in result.sets.tolil().rows]
    transitions = zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True)
    rows = ((states[i], states[j], value, result.stationary[i]) for i, j, value in transitions if value)
    write_csv_file(path, ("from", "to", "probability", "stationary"), rows)


def _write_trace(session: Session, graph: Graph, result: MixingResult, path: Path) -> None:
    """Write a row for each step of two coupled copies, and summarize whether they coalesced."""
    options, step_count, distance = session.options | {"chain": result.chain, "seed": result.seed}, 0, 0

    def iter_rows() -> Iterator[tuple[object, ...]]:
        nonlocal step_count, distance
        for row in isampler.trace_coupling(graph, **options):
            step_count, distance = row.step, row.distance
            yield row.step, text.escape_cell(row.vertex), *row[2:]

    write_csv_file(path, isampler.CoupledStep._fields, iter_rows())
    outcome = (
        f"still differ on {text.format_count(distance, 'vertex', 'vertices')}" if distance else "coalesced"
    )
    session.print_summary(f"  the two traced copies {outcome} after {text.format_count(step_count, 'step')}")
