"""`isampler scan`."""

from collections import Counter
from functools import partial
from typing import Annotated

import isampler
from isampler.cli import options
from isampler.cli.inputs import GraphBatch, describe_graph
from isampler.cli.interrupts import interrupt_handler
from isampler.cli.output import estimates
from isampler.cli.output.text import escape_cell, format_confidence, format_count
from isampler.cli.session import Session
from isampler.errors import Interrupted
from isampler.runtime import number_format
from isampler.runtime.number_format import format_fixed, format_fixed_interval
lazy from isampler import ScanRow
lazy from isampler.cli.plots.confidence_bands import plot_scan

EXACT_DECIMAL_PLACES = 12
LOG_COLUMNS = ("log_estimate", "log_lower", "log_upper")
DENSITY_COLUMNS = ("density", "density_lower", "density_upper")
CSV_COLUMNS = (
    "fugacity",
    "guarantee",
    *LOG_COLUMNS,
    *DENSITY_COLUMNS,
    "compressibility",
    "compressibility_guarantee",
    "vertices",
)
ESTIMATE_FIELDS = ("log_estimate", "density", "compressibility")
ORDER_FIELDS = ("order_parameter", "susceptibility", "binder_cumulant")
SUBLATTICES_HELP = (
    "Add the order parameter, the susceptibility and the Binder cumulant. auto is the graph's unique 2- or "
    "3-coloring, and FILE has lines of a label and its sublattice."
)


@options.define_command()
def scan(
    session: Session,
    graphs: options.GraphPaths = None,
    fugacity: options.Fugacities = "0.1:10:20",
    eps: options.RelativeEps = 0.1,
    density_eps: Annotated[float, options.Option("The density's maximum absolute error.", "EPS")] = 0.001,
    delta: options.Delta = 0.05,
    method: Annotated[str, options.build_method_option(["auto", "exact"])] = "auto",
    sublattices: Annotated[str | None, options.Option(SUBLATTICES_HELP, "auto|FILE")] = None,
) -> None:
    """Tabulate ln Z, the density and the compressibility over a range of fugacities.

    The density is the mean set size divided by n, and the compressibility is its variance divided by n. With
    --sublattices and several graphs, the summary has the fugacity at which their Binder cumulants cross.
    """
    fugacity_count, batch = len(isampler.fugacity_list(fugacity)), GraphBatch(session, graphs)
    keywords = session.get_arguments(
        "fugacity", "eps", "density_eps", "delta", "method", "sublattices", "best_effort"
    )
    session.is_csv, session.csv_columns = (
        not session.is_json,
        _get_csv_columns(session, batch.has_many_graphs),
    )
    series: list[list[ScanRow]] = []
    # Several graphs may run concurrently, so their rows are printed when each graph is complete.
    keywords["on_row"] = None if batch.has_many_graphs else partial(_print_rows, session)

    def report_rows(rows: list[ScanRow], *headings: str) -> None:
        series.append(rows)
        if batch.has_many_graphs:
            _print_rows(session, *rows)
        session.print_summary(*headings, *_summarize_rows(rows, fugacity_count))

    try:
        for graph, rows in batch.iter_results(
            partial(estimates.get_partial_result, isampler.scan, **keywords)
        ):
            report_rows(rows, describe_graph(graph, rows[0].notes))
            _report_missing_rows(session, rows, fugacity_count)
    except KeyboardInterrupt as interrupt:
        if isinstance(interrupt, Interrupted) and interrupt.finished:
            report_rows(list(interrupt.finished))
        _report_series(session, series)
        raise
    _report_series(session, series)


def _get_csv_columns(session: Session, has_many_graphs: bool) -> list[str]:
    order_fields = ORDER_FIELDS if session.arguments["sublattices"] else ()
    columns = [*CSV_COLUMNS, *order_fields, *["name"] * bool(order_fields or has_many_graphs)]
    columns += [f"{field}_stderr" for field in order_fields + ESTIMATE_FIELDS * session.is_best_effort]
    return columns + list(estimates.DIAGNOSTIC_COLUMNS * session.is_best_effort)


def _print_rows(session: Session, *rows: ScanRow) -> None:
    with interrupt_handler.defer():
        for row in rows:
            if session.is_json:
                session.print_json(row)
            else:
                session.print_csv_rows(_format_cells(row))


def _report_missing_rows(session: Session, rows: list[ScanRow], fugacity_count: int) -> None:
    """Set the exit status, unless every row has a guarantee or, with --best-effort, a checked estimate."""
    missing = [row for row in rows if row.reason and row.log_estimate_stderr is None]
    if missing or len(rows) < fugacity_count:
        reasons, hint = (
            "; ".join(row.reason or "" for row in rows),
            "" if session.is_best_effort else estimates.BEST_EFFORT_HINT,
        )
        session.report_unproven(reasons, sum(row.seconds for row in rows), hint)


def _report_series(session: Session, series: list[list[ScanRow]]) -> None:
    """Print the crossing of the Binder cumulants, and plot all graphs."""
    crossing = None
    if session.arguments["sublattices"] and len(series) > 1:
        summary = "the Binder cumulants have no significant crossing in this range of fugacities"
        if crossing := isampler.find_binder_crossing(series):
            value = estimates.format_estimate(crossing.fugacity, crossing.fugacity_stderr)
            summary = (
                f"the Binder cumulants cross at λ = {value} (unproven), at U = {crossing.binder_cumulant:.3f}"
            )
        session.print_summary(summary)
    if session.plot_path and series:
        plot_scan(series, session.plot_path, crossing)


def _summarize_rows(rows: list[ScanRow], fugacity_count: int) -> list[str]:
    first, row_counts = rows[0], Counter(row.guarantee for row in rows)
    has_order = any(row.order_parameter is not None for row in rows)
    guarantees = ", ".join(f"{count} {guarantee}" for guarantee, count in sorted(row_counts.items()))
    seed = "" if row_counts.keys() == {"exact"} and not has_order else f"seed {first.seed}, "
    duration = number_format.format_duration(sum(row.seconds for row in rows))
    lines = [f"{format_count(len(rows), 'row')}: {guarantees} ({seed}{duration})"]
    if row_counts["proven"]:
        claim = f"Z to ±{100 * first.eps:.12g}% and the density to ±{first.density_eps!r}"
        lines.append(f"each proven row, by itself, has {claim} {format_confidence(first.delta)}")
        lines.append("the compressibility in a proven row is only an estimate")
    if has_order and row_counts.keys() != {"unproven"}:
        lines.append("the order parameter in an exact or proven row is an estimate from exact samples")
    if missing_count := fugacity_count - len(rows):
        lines.append(f"{format_count(missing_count, 'fugacity', 'fugacities')} not reached")
    by_reason: dict[str, list[str]] = {}
    for row in rows:
        if row.reason:
            by_reason.setdefault(row.reason, []).append(f"{row.fugacity:g}")
    lines += [f"unproven at λ = {', '.join(values)}: {reason}" for reason, values in by_reason.items()]
    estimated = [row for row in rows if row.density_stderr is not None]
    if estimated:
        stderrs = {
            field: max(getattr(row, f"{field}_stderr") or 0 for row in estimated) for field in ESTIMATE_FIELDS
        }
        errors = ", ".join(f"{field} {stderr:.2g}" for field, stderr in stderrs.items() if stderr) or "0"
        lines.append(f"{format_count(len(estimated), 'row')} estimated, with standard errors up to: {errors}")
    return lines + estimates.summarize_diagnostics(*(row.diagnostics for row in estimated))


def _format_cells(row: ScanRow) -> dict[str, object]:
    cells: dict[str, object] = {"fugacity": repr(row.fugacity).removesuffix(".0"), "guarantee": row.guarantee}
    is_exact, value, error = row.guarantee == "exact", row.compressibility, row.compressibility_error
    for eps, columns in ((row.eps / 10, LOG_COLUMNS), (row.density_eps, DENSITY_COLUMNS)):
        estimate, lower, upper = (getattr(row, column) for column in columns)
        places = EXACT_DECIMAL_PLACES if is_exact else number_format.get_decimal_places(eps)
        text = None if estimate is None else format_fixed(estimate, places)
        text = format_fixed_interval(lower, upper) if is_exact else text
        bounds = format_fixed(lower, places, -1), format_fixed(upper, places, 1)
        cells |= zip(columns, (text, *bounds), strict=True)
    if value is not None and error is not None:
        cells["compressibility"] = format_fixed_interval(max(value - error, 0), value + error)
    for field in ESTIMATE_FIELDS + ORDER_FIELDS:
        if (stderr := getattr(row, f"{field}_stderr")) is not None:
            cells[field], cells[f"{field}_stderr"] = estimates.format_estimate_cells(
                getattr(row, field), stderr
            )
    cells["compressibility_guarantee"] = "unproven" if error is None else "exact"
    cells |= {"vertices": row.vertices, "name": escape_cell(row.name)}
    return cells | estimates.format_diagnostic_cells(row.diagnostics)
