"""Drawings of a graph whose vertices are colored by a sample, their marginals or their fugacities."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm

from isampler.arrays import Array
from isampler.cli.plots import figure
from isampler.cli.plots.figure import GRAY, MAX_AXIS_VALUE, ORANGE
from isampler.errors import InputError
lazy from isampler import FitResult, Graph, MarginalsResult, Samples
lazy from isampler.cli.plots.layout import compute_layout

MAX_VERTEX_COUNT, MAX_EDGE_COUNT = 100_000, 500_000
MAX_LABEL_COUNT = 64
MAX_VECTOR_ELEMENT_COUNT = 20_000  # more vertices and edges are rasterized, to keep SVG and PDF files small
MAX_PATH_EDGE_COUNT = 2000  # the renderer limits the size of one path


def check_drawable(graph: Graph) -> None:
    """Raise `InputError` if `graph` is too large to draw."""
    if graph.vertex_count > MAX_VERTEX_COUNT or graph.edges > MAX_EDGE_COUNT:
        limits = f"{MAX_VERTEX_COUNT:,} vertices and {MAX_EDGE_COUNT:,} edges"
        raise InputError(f"--plot draws at most {limits}, got {graph.vertex_count:,} and {graph.edges:,}")


def plot_sample(samples: Samples, path: Path) -> None:
    """Draw the first of `samples`."""
    graph, values = samples.graph, samples.array[0].astype(float)
    title = f"sample ({samples.guarantee}): {values.sum():,.0f} orange vertices of {graph.vertex_count:,}"
    title += f"\ndiagnostics passed, R-hat {samples.diagnostics.r_hat:.3f}" if samples.diagnostics else ""
    _draw_graph(path, graph, title, values, cmap=ListedColormap(["#cfd3d9", ORANGE]), vmin=0, vmax=1)


def plot_marginals(result: MarginalsResult, path: Path) -> None:
    values = np.array([value or 0.0 for value in result.marginals.values()])
    title = f"marginals ({result.guarantee}); mean set size {values.sum():,.2f}"
    if result.marginals_stderr and result.diagnostics:
        max_stderr = max(stderr or 0 for stderr in result.marginals_stderr.values())
        title += (
            f"\nstandard errors ≤ {max_stderr:.2g}; diagnostics passed, R-hat {result.diagnostics.r_hat:.3f}"
        )
    label, max_value = "occupation probability", values.max(initial=0) or 1
    _draw_graph(path, result.graph, title, values, label, cmap="viridis", vmin=0, vmax=max_value)


def plot_fit(result: FitResult, path: Path) -> None:
    """Draw the fugacities on a logarithmic color scale. Zero, which has no logarithm, is gray."""
    values = np.array(list(result.fugacities.values()), float)
    clipped = np.where(values > 0, values.clip(1 / MAX_AXIS_VALUE, MAX_AXIS_VALUE), 0)
    positive = clipped[values > 0] if values.any() else np.ones(1)
    claim = "" if result.reason else f": every marginal is within {result.eps:g} of its target"
    label = "fugacity λ (access rate)" + ("" if values.all() else "; gray is 0")
    label += "" if (clipped == values).all() else ", clipped to the scale"
    colormap = colormaps["plasma"].with_extremes(bad=GRAY)
    norm = LogNorm(positive.min() / 1.1, positive.max() * 1.1)
    title = f"fugacities ({result.guarantee}){claim}"
    _draw_graph(path, result.graph, title, clipped, label, cmap=colormap, norm=norm)


def _draw_graph(path: Path, graph: Graph, title: str, values: Array, label: str = "", **colors: Any) -> None:
    """Draw the edges, then the vertices in increasing order of `values`, and a color bar with `label`."""
    with figure.create_axes(path, graph.name, title, (8.0, _get_height_inches(graph))) as (axes,):
        positions, extent = _position_vertices(axes, graph)
        diameter = np.clip(300 / max(extent, math.sqrt(graph.vertex_count + 1)), 1, 16)
        is_raster = graph.edges + graph.vertex_count > MAX_VECTOR_ELEMENT_COUNT
        _draw_edges(axes, graph, positions, linewidth=diameter / 16, rasterized=is_raster)
        if graph.vertex_count <= MAX_LABEL_COUNT:
            style = {"xytext": (0.45 * diameter,) * 2, "textcoords": "offset points", **figure.LITERAL_TEXT}
            for vertex, point in zip(graph.get_labels(), positions, strict=True):
                axes.annotate(figure.shorten_label(vertex, 16), (point.real, point.imag), fontsize=7, **style)
        order = np.argsort(values, kind="stable")
        x, y = positions.real[order], positions.imag[order]
        markers = axes.scatter(x, y, diameter**2, values[order], linewidths=0, rasterized=is_raster, **colors)
        if label:
            color_bar = axes.figure.colorbar(markers, shrink=0.7, label=label)
            if isinstance(markers.norm, LogNorm):
                figure.set_decimal_log_ticks(color_bar.ax.yaxis)


def _get_height_inches(graph: Graph) -> float:
    """Return the height of the figure, which is lower for points in a wide strip."""
    if graph.positions is None or not graph.vertex_count:
        return 7.5
    width, height = [*np.ptp(graph.positions, axis=0).tolist(), 0][:2]
    return min(max(1.2 + 6.3 * height / width, 4.0), 7.5) if width else 7.5


def _position_vertices(axes: Any, graph: Graph) -> tuple[Array, float]:
    """Return complex positions and their extent in vertices. Only input coordinates get axes."""
    axes.set_aspect("equal", "datalim")
    if graph.positions is not None:
        dimension = graph.positions.shape[1]
        axes.set(xlabel="x, projected along z" if dimension > 2 else "x", ylabel="y")
        return graph.positions[:, :2] @ np.array([1, 1j])[:dimension], 1.5 * math.sqrt(graph.vertex_count + 1)
    axes.set_axis_off()
    positions = compute_layout(graph)
    return positions, max(np.ptp(np.append(positions.real, 0)), np.ptp(np.append(positions.imag, 0)), 1)


def _draw_edges(axes: Any, graph: Graph, positions: Array, **style: Any) -> None:
    tails, heads = graph.get_edge_endpoints()
    path = np.column_stack((positions[tails], positions[heads], np.full(len(tails), complex(np.nan, np.nan))))
    for chunk in np.array_split(path, len(path) // MAX_PATH_EDGE_COUNT + 1):
        axes.plot(chunk.real.ravel(), chunk.imag.ravel(), color="#b4b9c1", zorder=1, **style)
