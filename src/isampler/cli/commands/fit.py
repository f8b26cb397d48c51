"""`isampler fit`."""

from decimal import ROUND_CEILING
from pathlib import Path
from typing import Annotated
lazy from fractions import Fraction

import isampler
from isampler.cli import options
from isampler.cli.inputs import get_new_notes, read_single_graph
from isampler.cli.output.messages import has_timed_out
from isampler.cli.output.text import escape_cell, format_bound, format_confidence
from isampler.cli.session import Session
from isampler.errors import InputError, UnprovenError
from isampler.runtime import number_format
lazy from isampler.cli.plots.graph_drawing import plot_fit

TARGET_HELP = "The marginal of every vertex, such as 0.1 or 1/8, or a file of labels and their marginals."
MAX_DECIMAL_PLACES = 9  # of a marginal, whose rounding error the result does not state


@options.define_command(without=["include"])
def fit(
    session: Session,
    graph: options.GraphPath = "-",
    *,
    target: Annotated[str, options.Option(TARGET_HELP, "NUMBER|FILE")],
    eps: options.AbsoluteEps = 0.001,
    delta: options.Delta = 0.05,
    method: options.SampleMethod = "auto",
) -> None:
    """Fit the fugacities that give each vertex a target marginal: the access rates of a CSMA network.

    The output is a file for --weights. A vertex without a target keeps its --weights or --fugacity.
    """
    targets, input_graph = _parse_target(target), read_single_graph(session, graph, is_drawn=True)
    keywords = session.get_arguments("eps", "delta", "method", "best_effort") | session.options
    try:
        result = isampler.fit(input_graph, targets, **keywords)
    except UnprovenError as error:
        if (result := error.result) is None:
            raise
    is_accurate = result.reachable and result.largest_error <= eps
    is_withheld = bool(result.reason) and not (session.is_best_effort and is_accurate)
    if session.is_json:
        session.print_json(result)
    elif not is_withheld:
        _print_fugacities(session, result)
    session.print_summary(*get_new_notes(input_graph, result.notes), *_summarize_result(result))
    if is_withheld:
        session.report_unproven(result.reason, result.seconds, _get_hint(session, result))
    elif session.plot_path:
        plot_fit(result, session.plot_path)


def _get_hint(session: Session, result: isampler.FitResult) -> str:
    if result.reachable and None not in result.marginals.values():
        return "a larger --eps"
    if has_timed_out(session.arguments, result.reason or "", result.seconds):
        return ""
    can_estimate = result.reachable and not session.is_best_effort
    return "--best-effort for a fit that is checked but unproven" if can_estimate else "a lower --target"


def _parse_target(text: str) -> float | Path:
    """Parse a number or a path. A file whose name is a number can be written ./NAME."""
    try:
        return float(Fraction(text)) if "/" in text else float(text)
    except ValueError, ArithmeticError:
        if not Path(text).exists():
            raise InputError(f"--target must be a number or an existing file, got {text!r}") from None
        return Path(text)


def _print_fugacities(session: Session, result: isampler.FitResult) -> None:
    decimal_places, rows = min(number_format.get_decimal_places(result.eps), MAX_DECIMAL_PLACES), []
    for label, fugacity in result.fugacities.items():
        marginal = None if (value := result.marginals[label]) is None else f"{value:.{decimal_places}f}"
        rows.append((escape_cell(label), repr(fugacity).removesuffix(".0"), marginal, result.guarantee))
    session.print_table(("label", "fugacity", "marginal", "guarantee"), rows, 2)


def _summarize_result(result: isampler.FitResult) -> list[str]:
    error, confidence = format_bound(result.largest_error, 3, ROUND_CEILING), format_confidence(result.delta)
    claim, details = f"every marginal is within {error} of its target", f"(seed {result.seed})"
    if result.marginals_stderr:
        claim = f"the largest error is estimated at {error}, including two standard errors"
    elif result.samples:
        claim, details = f"{claim} {confidence}", f"({result.samples:,} samples, seed {result.seed})"
    elif None in result.marginals.values():
        claim = f"the marginals were not computed, so the largest error is only known to be at most {error}"
    duration = number_format.format_duration(result.seconds)
    if not result.reason:
        return [f"{result.guarantee}: {claim}{f' {details}' if result.samples else ''}; {duration}"]
    return [f"unproven {details}: {result.reason}; {duration}", f"  {claim}"]
