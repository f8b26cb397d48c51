"""`isampler polynomial` and `isampler largest`, which count independent sets by size."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import isampler
from isampler.cli.inputs import GraphBatch, describe_graph
from isampler.cli.options import MODEL, GraphPaths, Maximal, Option, define_command
from isampler.cli.output.text import escape_cell
from isampler.cli.session import Session
from isampler.runtime.number_format import format_duration
lazy from isampler.cli.plots.curves import plot_polynomials

CSV_COLUMNS = ("name", "size", "count", "guarantee")
WEIGHT_CSV_COLUMNS = ("name", "weight", "count", "guarantee")
UNUSED_OPTIONS = ("fugacity", "weights", "seed", "best_effort")
Levels = Annotated[int, Option("The number of sizes or total weights to count, largest first.", "K")]
WEIGHTS_HELP = "Lines of a label and its weight. Other vertices weigh 1."
Weights = Annotated[Path | None, Option(WEIGHTS_HELP, "FILE", panel=MODEL)]


@define_command(without=UNUSED_OPTIONS)
def polynomial(session: Session, graphs: GraphPaths = None, maximal: Maximal = False) -> None:
    """Compute the independence polynomial: the exact number of independent sets of each size, from 0 up."""
    batch, results, session.csv_columns = GraphBatch(session, graphs), [], CSV_COLUMNS
    for graph, result in batch.iter_results(partial(isampler.polynomial, maximal=maximal)):
        line = batch.format_row(" ".join(result.coefficients), result.name)
        _print_result(session, result, enumerate(result.coefficients), [line])
        if batch.is_whole_file(graph):
            remark = f"the maximum size is {len(result.coefficients) - 1}"
            remark = remark if any(result.integers) else "no maximal set satisfies the conditions"
            summary = f"exact, in {format_duration(result.seconds)}; {remark}"
            session.print_summary(describe_graph(graph, result.notes), summary)
        if session.plot_path:
            results.append(result)
    if session.plot_path and results:
        plot_polynomials(results, session.plot_path)


@define_command(without=[*UNUSED_OPTIONS, "plot"])
def largest(session: Session, graphs: GraphPaths = None, levels: Levels = 1, weights: Weights = None) -> None:
    """Compute the largest size or total weight of an independent set, and the exact number of such sets."""
    session.options["weights"], is_weighted = weights, weights or session.options["weight_attribute"]
    batch = GraphBatch(session, graphs)
    session.csv_columns = WEIGHT_CSV_COLUMNS if is_weighted else CSV_COLUMNS
    for graph, result in batch.iter_results(partial(isampler.largest, levels=levels)):
        totals = result.sizes if isinstance(result, isampler.LargestResult) else result.weights
        counts = list(zip(totals, result.counts, strict=True))
        lines = [batch.format_row(f"{total}\t{count}", result.name) for total, count in counts]
        _print_result(session, result, counts, lines)
        if batch.is_whole_file(graph):
            summary = f"exact, in {format_duration(result.seconds)}"
            session.print_summary(describe_graph(graph, result.notes), summary)


def _print_result(session: Session, result: Any, counts: Iterable[tuple[Any, str]], lines: list[str]) -> None:
    """Print `result` as JSON, its (size or weight, count) pairs as CSV, or its text `lines`."""
    if session.is_json:
        session.print_json(result)
    elif session.is_csv:
        rows = [(escape_cell(result.name), *pair, "exact") for pair in counts]
        session.print_table(session.csv_columns, rows)
    else:
        session.print_lines(*lines)
