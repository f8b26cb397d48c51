"""Plots of quantities against the fugacity, with confidence bands for bounds and error bars for estimates."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from isampler.arrays import Array
from isampler.cli.output.estimates import format_estimate
from isampler.cli.output.text import format_confidence
from isampler.cli.plots import figure
from isampler.cli.plots.figure import BLUE, GRAY, MAX_AXIS_VALUE, create_axes
lazy from isampler import BinderCrossing, CountResult, ScanRow

type Transform = Callable[[Array], Array]
type Rows = Sequence[CountResult | ScanRow]
BOUND_FIELDS = {"log_estimate": ("log_lower", "log_upper"), "density": ("density_lower", "density_upper")}
SCAN_LABELS = {
    "log_estimate": "ln Z",
    "density": "density\n(mean size / n)",
    "compressibility": "compressibility\n(variance of the size / n)",
}
ORDER_LABELS = {
    "order_parameter": "order parameter E|m|",
    "susceptibility": "susceptibility n Var |m|",
    "binder_cumulant": "Binder cumulant",
}
ERROR_BAR_STDERR_COUNT = 2
BAND_STYLE: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}
ESTIMATE_STYLE: dict[str, Any] = {
    "marker": "o",
    "markersize": 4,
    "markerfacecolor": "white",
    "linestyle": "",
    "linewidth": 1,
}
MISSING_STYLE: dict[str, Any] = {"marker": "x", "color": "#c0262d", "linestyle": "", "zorder": 3}


def plot_partition_functions(series: Sequence[Sequence[CountResult]], path: Path) -> None:
    """Plot ln Z against the fugacity. `series` has the results of each graph."""
    all_rows, name = [row for rows in series for row in rows], series[0][0].name if len(series) == 1 else ""
    with create_axes(path, name, f"log partition function ({_format_guarantees(all_rows)})") as (axes,):
        entries = _draw_panel(axes, _set_fugacity_axis(axes, all_rows), series, "log_estimate")
        axes.set(ylabel="ln Z")
        _add_band_legend(axes, all_rows, entries)


def plot_scan(
    series: Sequence[Sequence[ScanRow]], path: Path, crossing: BinderCrossing | None = None
) -> None:
    """Plot a panel for each quantity against the fugacity. `series` has the rows of each graph."""
    rows, first = [row for rows in series for row in rows], series[0][0]
    labels = SCAN_LABELS | (ORDER_LABELS if any(row.order_parameter is not None for row in rows) else {})
    graphs = f"n = {first.vertices:,} vertices" if len(series) == 1 else f"{len(series)} graphs"
    title, column_count = f"hard-core model on {graphs} ({_format_guarantees(rows)})", len(labels) // 3
    name, size = first.name if len(series) == 1 else "", (3.5 + 4 * column_count, 8.0)
    with create_axes(path, name, title, size, 3, column_count) as panels:
        for axes in panels[2::3]:
            to_x = _set_fugacity_axis(axes, rows)
        for axes, (field, label) in zip(panels, labels.items(), strict=True):
            entries = _draw_panel(axes, to_x, series, field)
            axes.set(ylabel=label)
        if crossing:
            _draw_crossing(panels[-1], to_x, crossing)
        _add_band_legend(panels[-1], rows, entries)


def _format_guarantees(rows: Rows) -> str:
    return " or ".join(sorted({row.guarantee for row in rows}))


def _set_fugacity_axis(axes: Any, rows: Rows) -> Transform:
    """Set the scale and the label of the x axis, and return the map from fugacities to x values."""
    fugacities = np.array([row.fugacity for row in rows], float)
    if any(not 1 / MAX_AXIS_VALUE < value < MAX_AXIS_VALUE for value in fugacities if value):
        axes.set(xlabel=f"log₁₀({'λ' if fugacities.all() else '1 + λ'}) of the fugacity λ")
        return np.log10 if fugacities.all() else lambda values: np.log1p(values) / np.log(10)
    axes.set(xlabel="fugacity λ", xscale="log" if fugacities.max() > 10 * fugacities.min() > 0 else "linear")
    return np.asarray


def _draw_panel(axes: Any, to_x: Transform, series: Sequence[Rows], field: str) -> list[tuple[Any, str]]:
    """Draw `field` for each graph, and return the legend entries that tell several graphs apart."""
    lines = [_draw_curve(axes, to_x, rows, field, BLUE if len(series) == 1 else None) for rows in series]
    names = [figure.format_series_name(rows[0].name) for rows in series if len(series) > 1]
    return list(zip(lines, names, strict=False))


def _draw_curve(axes: Any, to_x: Transform, rows: Rows, field: str, color: str | None) -> Any:
    """Draw the values with their error bars or, where they have none, their bounds. Return the line."""
    rows, fields = (
        sorted(rows, key=lambda row: row.fugacity),
        (field, f"{field}_stderr", *BOUND_FIELDS.get(field, ("", ""))),
    )
    table = np.array([[getattr(row, name, None) for name in ("fugacity", *fields)] for row in rows], float)
    x, (values, stderrs, lower, upper) = to_x(table[:, 0]), np.where(np.isfinite(table), table, np.nan).T[1:]
    is_estimate = ~np.isnan(stderrs)
    (line,) = axes.plot(x, np.where(is_estimate, np.nan, values), marker=".", color=color)
    # The bounds of an unproven row are usually so wide that they would hide the error bars.
    lower, upper, color = (
        np.where(is_estimate, np.nan, lower),
        np.where(is_estimate, np.nan, upper),
        line.get_color(),
    )
    axes.fill_between(x, lower, upper, color=color, **BAND_STYLE)
    axes.vlines(x, lower, upper, color=color, alpha=0.4, linewidth=1)
    axes.plot(x[np.isnan(values)], lower[np.isnan(values)], **MISSING_STYLE)
    if is_estimate.any():
        axes.plot(x, values, color=color, linestyle="--", linewidth=1, zorder=1)
        errors = ERROR_BAR_STDERR_COUNT * stderrs
        axes.errorbar(
            x, np.where(is_estimate, values, np.nan), errors, color=color, capsize=2, **ESTIMATE_STYLE
        )
    return line


def _draw_crossing(axes: Any, to_x: Transform, crossing: BinderCrossing) -> None:
    fugacity, stderr = crossing.fugacity, crossing.fugacity_stderr
    offsets = ERROR_BAR_STDERR_COUNT * stderr / fugacity * np.array([-1, 0, 1])
    lower, center, upper = to_x(fugacity * np.exp(offsets))
    axes.axvspan(lower, upper, color=GRAY, **BAND_STYLE)
    line = axes.axvline(center, color=GRAY, linewidth=1)
    figure.add_legend(axes, [(line, f"crossing at λ = {format_estimate(fugacity, stderr)} (unproven)")])


def _add_band_legend(axes: Any, rows: Rows, series_entries: list[tuple[Any, str]]) -> None:
    """Add the legend, and the fugacity ticks to the last panel `axes`, whose limits are now final."""
    entries, color = list[tuple[Any, str]](), GRAY if series_entries else BLUE
    if axes.get_xscale() == "log":
        figure.set_decimal_log_ticks(axes.xaxis)
    if any(row.guarantee != "exact" and row.log_estimate_stderr is None for row in rows):
        label = f"bounds, each {format_confidence(rows[0].delta)} (may be thinner than the line)"
        entries.append((Patch(color=color, **BAND_STYLE), label))
    if any(
        getattr(row, f"{field}_stderr", None) is not None
        for row in rows
        for field in SCAN_LABELS | ORDER_LABELS
    ):
        r_hats = [row.diagnostics.r_hat or 1 for row in rows if row.diagnostics and row.diagnostics.converged]
        label = f"unproven estimate ± {ERROR_BAR_STDERR_COUNT} standard errors"
        label += f"\n(diagnostics passed, R-hat ≤ {max(r_hats):.3f})" if r_hats else ""
        entries.append((Line2D([], [], color=color, **ESTIMATE_STYLE), label))
    if any(row.log_estimate is None for row in rows):
        entries.append((Line2D([], [], **MISSING_STYLE), "unproven, with no estimate: the lower bound"))
    if len(axes.figure.axes) == 1:
        return figure.add_legend(axes, entries + series_entries)
    column_count = len(axes.figure.axes) // 3  # a panel is too low to hold the legend
    figure.add_legend(axes.figure, entries + series_entries, loc="outside lower center", ncols=column_count)
