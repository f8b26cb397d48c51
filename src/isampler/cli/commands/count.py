"""`isampler count`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import isampler
from isampler.cli import UNPROVEN_STATUS, options
from isampler.cli.inputs import GraphBatch, describe_graph
from isampler.cli.interrupts import interrupt_handler
from isampler.cli.options import OUTPUT, Option, define_command, parse_count
from isampler.cli.output import estimates
from isampler.cli.output.files import write_csv_file
from isampler.cli.output.messages import format_hints
from isampler.cli.output.text import escape_cell, format_confidence
from isampler.cli.session import Session
from isampler.errors import InputError, Interrupted
from isampler.option_types import BOUNDS, COUNT_METHODS
from isampler.runtime import number_format
lazy from isampler import CountResult, EdgeRatio, Graph
lazy from isampler.cli.plots.confidence_bands import plot_partition_functions
lazy from isampler.cli.plots.curves import plot_edge_ratios

CSV_COLUMNS = ("name", "guarantee", "count", "log_estimate", "log_lower", "log_upper", "fugacity")
ESTIMATE_COLUMNS = ("log_estimate_stderr", *estimates.DIAGNOSTIC_COLUMNS)
MODEL_OPTIONS = ("weights", "weight_attribute", "include", "exclude", "line_graph", "complement", "maximal")
EDGE_KEYWORDS = ("bound", "steps", "samples", "chain")
MAX_BOUND_DIGIT_COUNT = 15
EdgeOption = partial(Option, panel="Edge ratios (--method edges)")


@define_command()
def count(
    session: Session,
    graphs: options.GraphPaths = None,
    eps: options.RelativeEps = 0.1,
    delta: options.Delta = 0.05,
    method: Annotated[str, options.build_method_option(COUNT_METHODS)] = "auto",
    fugacity: options.Fugacities = "1",
    maximal: options.Maximal = False,
    indices: Annotated[bool, Option("Print Merrifield–Simmons and Hosoya indices.", panel=OUTPUT)] = False,
    log: Annotated[bool, Option("Print the natural logarithm.", panel=OUTPUT)] = False,
    bound: Annotated[str | None, EdgeOption("The bound that sets the sample size.", "|".join(BOUNDS))] = None,
    dry_run: Annotated[bool, EdgeOption("Only print the sample size of each bound.")] = False,
    steps: Annotated[int | None, EdgeOption("Unproven: steps per sample.", "N", parse_count)] = None,
    samples: Annotated[int | None, EdgeOption("Unproven: samples per edge.", "N", parse_count)] = None,
    chain: Annotated[str | None, EdgeOption("The Markov chain for --steps.", "NAME")] = None,
    trace: Annotated[Path | None, EdgeOption("Write the edge ratios as CSV.", "FILE")] = None,
) -> None:
    """Count the independent sets, or compute the partition function Z, exactly or to within ε.

    The count is the Merrifield–Simmons index, and with --line-graph the Hosoya index.
    """
    fugacities, batch = isampler.fugacity_list(fugacity), GraphBatch(session, graphs)
    _check_combination(session, batch.has_many_graphs, len(fugacities) > 1)
    if indices:
        return _print_topological_indices(session, batch)
    if dry_run:
        return _print_sample_sizes(session, batch, eps=eps, delta=delta, fugacity=fugacities[0])
    keywords = session.get_arguments("eps", "delta", "method", "maximal", "best_effort", *EDGE_KEYWORDS)
    keywords |= {"fugacities": fugacity, "log": log and not session.is_json}
    report, series = CountReport(session, batch, len(fugacities) > 1), []
    try:
        for graph, results in batch.iter_results(
            partial(estimates.get_partial_result, isampler.count_at, **keywords)
        ):
            report.print_results(results, graph)
            if trace:
                _write_trace(trace, results[0])
            if session.plot_path:
                series.append(results)
    except Interrupted as interrupt:
        report.print_results(list(filter(None, [*interrupt.finished, interrupt.result])), None)
        if trace and interrupt.result:
            _write_trace(trace, interrupt.result)
        raise
    if session.plot_path and series and len(fugacities) > 1:
        plot_partition_functions(series, session.plot_path)
    elif session.plot_path and series:
        plot_edge_ratios(series[0][0], session.plot_path)


def _check_combination(session: Session, has_many_graphs: bool, has_many_fugacities: bool) -> None:
    arguments = session.arguments
    has_edge_ratios = arguments["method"] == "edges" and not has_many_graphs and not has_many_fugacities
    if (arguments["trace"] or arguments["dry_run"]) and not has_edge_ratios:
        raise InputError("--trace and --dry-run require --method edges, one graph and one fugacity")
    if session.plot_path and not has_many_fugacities and not has_edge_ratios:
        raise InputError("--plot requires several fugacities, or --method edges and one graph")
    is_modified = any(arguments[name] for name in (*MODEL_OPTIONS, "log")) or arguments["fugacity"] != "1"
    if arguments["indices"] and (is_modified or arguments["method"] not in ("auto", "exact")):
        raise InputError("--indices counts each graph exactly, without weights, conditions or transforms")


class CountReport:
    """Prints the results of each graph, one per fugacity, and their summary."""

    def __init__(self, session: Session, batch: GraphBatch, has_many_fugacities: bool) -> None:
        self._session, self._batch, self._has_many_fugacities = session, batch, has_many_fugacities
        self._is_log = session.arguments["log"]
        session.csv_columns = (*CSV_COLUMNS, "vertices", "edges", *ESTIMATE_COLUMNS * session.is_best_effort)

    def print_results(self, results: list[CountResult], graph: Graph | None) -> None:
        """Print the rows and the summary. `graph` is None after an interrupt, which gets no hints."""
        with interrupt_handler.defer():
            for result in results:
                self._print_result(result)
        unproven = [result for result in results if result.reason]
        if graph and not unproven and not self._batch.is_whole_file(graph):
            return
        session, lines = self._session, [describe_graph(graph, results[0].notes)] if graph else []
        lines += [line for result in results for line in self._summarize_result(result)]
        if sum(result.guarantee != "exact" for result in results) > 1:
            lines.append("each probability holds for its own row, not for all rows simultaneously")
        if graph and unproven:
            elapsed_seconds = sum(result.seconds for result in results)
            hint = self._get_best_effort_hint(unproven[-1])
            lines += format_hints(session.arguments, unproven[-1].reason or "", elapsed_seconds, hint)
        session.print_summary(*lines)

    def _get_best_effort_hint(self, result: CountResult) -> str:
        session = self._session
        if session.is_best_effort or session.arguments["maximal"]:
            return ""
        if result.log_estimate is not None:
            return "" if session.is_json or session.is_csv else "--best-effort to print the estimate"
        return estimates.BEST_EFFORT_HINT

    def _print_result(self, result: CountResult) -> None:
        session = self._session
        is_withheld = bool(result.reason) and (not session.is_best_effort or result.log_estimate is None)
        if session.is_json:
            session.print_json(result)
        elif session.is_csv:
            row = {column: getattr(result, column, None) for column in session.csv_columns}
            row = {column: value for column, value in row.items() if value not in (math.inf, -math.inf)}
            row |= estimates.format_diagnostic_cells(result.diagnostics)
            count = None if self._is_log and result.integer is None else result.count
            session.print_csv_rows(row | {"name": escape_cell(result.name), "count": count})
        else:
            text = self._batch.format_row(_format_answer(result, self._is_log, is_withheld), result.name)
            session.print_lines(f"{text}\t{result.fugacity:.15g}" if self._has_many_fugacities else text)
        if is_withheld:
            session.exit_status = session.exit_status or UNPROVEN_STATUS

    def _summarize_result(self, result: CountResult) -> list[str]:
        prefix = f"λ = {result.fugacity:g}: " if self._has_many_fugacities else ""
        duration = number_format.format_duration(result.seconds)
        if result.guarantee == "exact":
            return [f"{prefix}exact, in {duration}"]
        digit_count = min(number_format.get_decimal_places(result.eps), MAX_BOUND_DIGIT_COUNT) + 1
        lower = number_format.format_exp(result.log_lower, digit_count, -1)
        upper = number_format.format_exp(result.log_upper, digit_count, 1)
        interval = f"{lower} ≤ Z ≤ {upper} {format_confidence(result.delta)}"
        details = f"(method {result.method}, seed {result.seed}, {duration})"
        if not result.reason:
            return [f"{prefix}proven to ±{100 * result.eps:.12g}%: {interval} {details}"]
        claim = "unproven, with no estimate"
        if result.log_estimate is not None:
            claim = f"unproven estimate: {number_format.format_exp(result.log_estimate, digit_count)}"
        if (stderr := result.log_estimate_stderr) is not None:
            claim += f", ln Z = {estimates.format_estimate(result.log_estimate, stderr)} (standard error)"
        lines = [f"{prefix}{claim} {details}", *estimates.summarize_diagnostics(result.diagnostics)]
        return [*lines, f"  bounds: {interval}", f"  reason: {result.reason}"]


def _format_answer(result: CountResult, is_log: bool, is_withheld: bool) -> str:
    """Return Z or ln Z. If the estimate `is_withheld`, return >= and the lower bound."""
    format_value = number_format.format_fixed if is_log else number_format.format_exp
    digit_count = number_format.get_decimal_places(result.eps)
    if is_withheld or result.log_estimate is None:
        return ">=" + format_value(result.log_lower, min(digit_count, MAX_BOUND_DIGIT_COUNT), -1)
    if is_log and result.guarantee == "exact" and result.integer != 0:
        return number_format.format_fixed_interval(result.log_lower, result.log_upper)
    return result.count if result.count and not is_log else format_value(result.log_estimate, digit_count + 1)


def _write_trace(path: Path, result: CountResult) -> None:
    rows = (row._replace(u=escape_cell(row.u), v=escape_cell(row.v)) for row in result.ratios)
    write_csv_file(path, EdgeRatio._fields, rows)


def _print_sample_sizes(session: Session, batch: GraphBatch, **keywords: Any) -> None:
    session.csv_columns = ("bound", "samples", "repeats", "total")
    for graph, requirements in batch.iter_results(partial(isampler.samples_needed, **keywords)):
        session.print_summary(describe_graph(graph), "bound, exact samples per edge, repeats, total samples:")
        for requirement in requirements:
            row = {column: getattr(requirement, column) for column in session.csv_columns}
            if session.is_json:
                session.print_json({**row, "notes": graph.notes})
            elif session.is_csv:
                session.print_csv_rows(row)
            else:
                session.print_lines("\t".join(map(str, row.values())))


def _print_topological_indices(session: Session, batch: GraphBatch) -> None:
    def count_sets_and_matchings(
        graph: Graph, line_graph: bool = False, **keywords: Any
    ) -> list[CountResult]:
        return [isampler.count(graph, method="exact", line_graph=flag, **keywords) for flag in (False, True)]

    session.is_csv = not session.is_json
    session.csv_columns = ("name", "merrifield_simmons", "hosoya", "guarantee")
    for graph, (sets, matchings) in batch.iter_results(count_sets_and_matchings):
        row = {"merrifield_simmons": sets.count, "hosoya": matchings.count, "guarantee": "exact"}
        if session.is_json:
            session.print_json({"name": graph.name, **row, "notes": sets.notes})
        else:
            session.print_csv_rows({"name": escape_cell(graph.name), **row})
