"""`isampler maximum`."""

import dataclasses
from decimal import Decimal
from functools import partial

import isampler
from isampler.cli.inputs import GraphBatch, describe_graph
from isampler.cli.options import GraphPaths, define_command
from isampler.cli.output.text import escape_cell, quote_for_shell
from isampler.cli.session import Session
from isampler.errors import Interrupted
from isampler.runtime.number_format import format_duration
lazy from isampler import Graph, MaximumResult

CSV_COLUMNS = ("name", "guarantee", "size", "weight", "weight_upper", "set")
WEIGHT_KEYS = ("weight", "weight_upper")


@define_command(without=["fugacity", "best_effort", "plot", "scheduler"])
def maximum(session: Session, graphs: GraphPaths = None) -> None:
    """Find one independent set of maximum size or total weight, and prove that it is optimal.

    If the search is cut short, print the best set found, report an upper bound, and exit with status 3.
    """
    batch, session.csv_columns = GraphBatch(session, graphs), CSV_COLUMNS
    try:
        for graph, result in batch.iter_results(partial(isampler.maximum, best_effort=True)):
            _print_result(session, batch, result, graph if batch.is_whole_file(graph) else None)
    except Interrupted as interrupt:
        _print_result(session, batch, interrupt.result, None)
        if batch.has_many_graphs:  # the rows of the later graphs are missing
            raise


def _print_result(session: Session, batch: GraphBatch, result: MaximumResult, graph: Graph | None) -> None:
    fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    weights = {key: _format_weight(fields.pop(key)) for key in WEIGHT_KEYS}
    labels = list(map(str, result.set))
    if session.is_json:  # the weights are JSON numbers with every digit, which a float could round
        numbers = "".join(f', "{key}": {text}' for key, text in weights.items())
        session.print_lines(session.format_json(fields | {"set": labels}).removesuffix("}") + numbers + "}")
    else:
        line = " ".join(map(quote_for_shell, labels))
        if session.is_csv:
            session.print_csv_rows(
                fields | weights | {"name": escape_cell(result.name), "set": escape_cell(line)}
            )
        else:
            session.print_lines(batch.format_row(line, result.name))
    if graph:
        session.print_summary(describe_graph(graph, result.notes))
    description = f"size {result.size:,}" + f", weight {weights['weight']}" * (result.weight != result.size)
    details = f"({result.method}, seed {result.seed}, {format_duration(result.seconds)})"
    if result.reason:
        prefix = f"{result.name}: " * batch.has_many_graphs
        bound = f"the maximum is at most {weights['weight_upper']}"
        summary = f"{prefix}unproven: {description}; {bound} {details}"
        session.print_summary(summary, f"  reason: {result.reason}")
        session.report_unproven(result.reason, result.seconds)
    elif graph:
        session.print_summary(f"{description}, exact {details}")


def _format_weight(weight: int | Decimal) -> str:
    return f"{Decimal(weight):f}"
