"""Line plots: mixing curves, edge ratios and the coefficients of independence polynomials."""

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR
from pathlib import Path

from matplotlib.ticker import MaxNLocator

from isampler.cli.output.text import format_bound
from isampler.cli.plots import figure
from isampler.cli.plots.figure import BLUE, GRAY, ORANGE, add_legend, create_axes
lazy from isampler import CountResult, MixingResult, PolynomialResult

MAX_MARKER_COUNT = 60


def plot_mixing(result: MixingResult, path: Path) -> None:
    """Plot the bounds on the mixing time τ(ε), and the curves from which they follow."""
    title = f"{result.chain}: {_format_mixing_time(result)} ({result.guarantee})"
    bounds = [("lower bound on τ", result.lower, ORANGE), ("upper bound on τ", result.upper, BLUE)]
    if result.lower == result.upper:
        bounds = [("mixing time τ", result.upper, BLUE)]
    y_label, coupling_label = "total variation distance", "fraction of uncoalesced runs"
    if result.method != "exact" and result.curve:
        y_label = f"{coupling_label} (blue)\n{y_label} (orange)" if result.lower_curve else coupling_label
    with create_axes(path, result.name, title) as (axes,):
        for curve, color in ((result.curve, BLUE), (result.lower_curve, ORANGE)):
            if curve:
                marker = "." if len(curve.steps) <= MAX_MARKER_COUNT else ""
                axes.plot([*map(float, curve.steps)], curve.values, c=color, marker=marker, label=curve.label)
        axes.axhline(result.eps, color=GRAY, linestyle=":", label=f"ε = {result.eps:g}")
        for label, step_count, color in bounds:
            if step_count is not None and step_count <= figure.MAX_AXIS_VALUE:
                axes.axvline(float(step_count), color=color, linestyle="--", linewidth=1, label=label)
        axes.set(xlabel="steps of the Markov chain", ylabel=y_label, xlim=(0, None), ylim=(0, 1.03))
        add_legend(axes, list(zip(*axes.get_legend_handles_labels(), strict=True)))


def _format_mixing_time(result: MixingResult) -> str:
    tau, lower = f"τ({result.eps:g})", result.lower or 0
    if result.guarantee == "exact":
        return f"{tau} is infinite" if result.upper is None else f"{tau} = {result.upper:,}"
    text = f"{lower:,}" if lower < 10**15 else format_bound(lower, 3, ROUND_FLOOR)
    return f"{tau} ≥ {text}, no upper bound" if result.upper is None else f"{text} ≤ {tau} ≤ {result.upper:,}"


def plot_edge_ratios(result: CountResult, path: Path) -> None:
    """Plot the estimated factor by which each added edge reduces the partition function."""
    ratios = [row.ratio for row in result.ratios]
    with create_axes(path, result.name, f"edge ratios of a count ({result.guarantee})") as (axes,):
        axes.plot(range(1, len(ratios) + 1), ratios, ".", c=BLUE, markersize=6 if len(ratios) < 300 else 2)
        axes.set(xlabel="edge, in order of insertion", ylabel="Z with the edge / Z without it")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_polynomials(results: Sequence[PolynomialResult], path: Path) -> None:
    """Plot the logarithm of each coefficient, since the coefficient itself may overflow a float."""
    name = results[0].name if len(results) == 1 else ""
    with create_axes(path, name, "number of independent sets by size (exact)") as (axes,):
        for result in results:
            logarithms = [math.log10(value) if value else math.nan for value in result.integers]
            label = figure.format_series_name(result.name)
            axes.plot(logarithms, marker="." if len(logarithms) <= MAX_MARKER_COUNT else "", label=label)
        axes.set(xlabel="set size", ylabel="log₁₀ of the number of sets")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        add_legend(axes, [(line, line.get_label()) for line in axes.lines if len(results) > 1])
