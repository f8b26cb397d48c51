"""`isampler marginals`."""

from typing import Annotated

import isampler
from isampler.cli import options
from isampler.cli.inputs import get_new_notes, read_single_graph
from isampler.cli.output import estimates
from isampler.cli.output.text import escape_cell, format_confidence
from isampler.cli.session import Session
from isampler.runtime import number_format
lazy from isampler.cli.plots.graph_drawing import plot_marginals

EXACT_DECIMAL_PLACES = 9
SIZE_HELP = "Among the sets of size K, or among the maximum independent sets."
CSV_COLUMNS = ("label", "marginal", "lower", "upper", "guarantee")


@options.define_command()
def marginals(
    session: Session,
    graph: options.GraphPath = "-",
    eps: options.AbsoluteEps = 0.01,
    delta: options.Delta = 0.05,
    method: options.SampleMethod = "auto",
    size: Annotated[str | None, options.Option(SIZE_HELP, "K|max")] = None,
    intervals: Annotated[bool, options.Option("Add each vertex's lower and upper bound.")] = False,
) -> None:
    """Compute each vertex's occupation probability: the throughput of a link in a CSMA network."""
    input_graph = read_single_graph(session, graph, is_drawn=True)
    keywords = session.get_arguments("eps", "delta", "method", "best_effort") | session.options
    keywords["size"] = size if size is None or size == "max" else options.parse_count(size)
    result = estimates.get_partial_result(isampler.marginals, input_graph, **keywords)
    if session.is_json:
        session.print_json(result)
    elif result.mean_size is not None:
        _print_marginals(session, result, intervals or session.is_csv)
    session.print_summary(*get_new_notes(input_graph, result.notes), *_summarize_result(result))
    if result.mean_size is None or (result.reason and not session.is_best_effort):
        hint = "" if session.is_best_effort or size else estimates.BEST_EFFORT_HINT
        session.report_unproven(result.reason, result.seconds, hint)
    elif session.plot_path:
        plot_marginals(result, session.plot_path)


def _print_marginals(session: Session, result: isampler.MarginalsResult, has_bounds: bool) -> None:
    is_exact, stderrs, rows = result.guarantee == "exact", result.marginals_stderr or {}, []
    places = EXACT_DECIMAL_PLACES if is_exact else number_format.get_decimal_places(result.eps)
    diagnostic_cells = estimates.format_diagnostic_cells(result.diagnostics).values()
    for label, (lower, upper) in result.intervals.items():
        row = [escape_cell(label), f"{result.marginals[label]:.{places}f}"]
        if is_exact and f"{lower:.{places}f}" != f"{upper:.{places}f}":
            row[1] = number_format.format_fixed_interval(lower, upper)
        if has_bounds:
            row += number_format.format_fixed(lower, places, -1), number_format.format_fixed(upper, places, 1)
        row.append(result.guarantee)
        if session.is_best_effort and session.is_csv:
            stderr = stderrs.get(label)
            row += (
                "" if stderr is None else number_format.format_fixed(stderr, places + 1, 1),
                *diagnostic_cells,
            )
        rows.append(row)
    columns = CSV_COLUMNS + ("marginal_stderr", *estimates.DIAGNOSTIC_COLUMNS) * session.is_best_effort
    session.print_table(columns, rows, 4 if has_bounds else 2)


def _summarize_result(result: isampler.MarginalsResult) -> list[str]:
    details, (lower, upper) = f"({result.samples:,} samples, seed {result.seed})", result.mean_size_interval
    claim = {
        "exact": "exact",
        "proven": f"proven to ±{result.eps!r} {format_confidence(result.delta)} {details}",
        "unproven": f"unproven (seed {result.seed}): {result.reason}",
    }[result.guarantee]
    interval = f"in [{number_format.format_fixed(lower, 1, -1)}, {number_format.format_fixed(upper, 1, 1)}]"
    size = interval if result.mean_size is None else f"{result.mean_size:.6g}"
    lines = estimates.summarize_diagnostics(result.diagnostics)
    if result.marginals_stderr and result.mean_size_stderr is not None:
        size = estimates.format_estimate(result.mean_size, result.mean_size_stderr)
        max_stderr = max(stderr or 0 for stderr in result.marginals_stderr.values())
        lines.insert(0, f"  the largest standard error of a marginal is {max_stderr:.2g}")
    return [f"{claim}; mean set size {size}; {number_format.format_duration(result.seconds)}", *lines]
