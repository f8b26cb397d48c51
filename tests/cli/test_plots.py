import csv
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import networkx as nx
import numpy as np
import pytest
from chain_reference import ASYMMETRIC_MODEL
from cli_helpers import run_command
from hypothesis import given
from matplotlib.figure import Figure
from reference import build_graph, networks

import isampler
from isampler.analysis.mixing.analysis import analyze_mixing
from isampler.analysis.mixing.result import Curve
from isampler.cli.commands.mixing import format_chart
from isampler.cli.plots import confidence_bands, curves, figure, graph_drawing
from isampler.cli.plots.layout import compute_layout
from isampler.errors import InputError
from isampler.runtime.context import ExecutionContext

NAME = "_$\\frac{x$\x1b中"


@pytest.fixture(scope="module")
def result():
    return analyze_mixing(ASYMMETRIC_MODEL, ExecutionContext(1))


def get_svg_texts(draw, directory):
    """The pieces of text in the plot, which must be well-formed SVG."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw(directory / "plot.svg")
    return {
        "".join(node.itertext()) for node in ElementTree.parse(directory / "plot.svg").iterfind(".//{*}text")
    }


def test_the_chart_draws_the_curve(result):
    chart = format_chart(replace(result, eps=0.5, curve=Curve("falling", (0, 5, 19), (1, 0.25, 0))), 20, 4)
    assert chart == [
        "      falling",
        "   1 │█████",
        "   ε │█████···············",
        "     │█████",
        "   0 │███████████████████",
        "     └────────────────────",
        "      0           19 steps",
    ]
    assert format_chart(replace(result, curve=None, lower_curve=None)) == []


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")])
def test_each_format(result, tmp_path, suffix, magic):
    curves.plot_mixing(result, tmp_path / f"curve.{suffix}")
    assert (tmp_path / f"curve.{suffix}").read_bytes().startswith(magic)


def test_a_huge_lower_bound_is_rounded_down(result, tmp_path):
    slow = replace(result, guarantee="unproven", lower=10**40 - 1, upper=None)
    assert "glauber: τ(0.25) ≥ 9.99e+39, no upper bound (unproven)" in get_svg_texts(
        lambda path: curves.plot_mixing(slow, path), tmp_path
    )


def test_names_and_labels_stay_text(result, tmp_path):
    labeled = replace(ASYMMETRIC_MODEL.graph, labels=[NAME, *"abcd"])
    named = replace(ASYMMETRIC_MODEL.graph, name=NAME)
    polynomial = replace(isampler.polynomial(named), integers=(0, 1, 10**5000))
    counts = isampler.count_at(named, [9, 0.1])
    for draw in (
        lambda path: curves.plot_mixing(replace(result, name=NAME), path),
        lambda path: graph_drawing.plot_sample(isampler.sample(labeled), path),
        lambda path: graph_drawing.plot_marginals(isampler.marginals(labeled), path),
        lambda path: curves.plot_polynomials([polynomial, polynomial], path),
        lambda path: confidence_bands.plot_partition_functions([counts, counts], path),
        lambda path: confidence_bands.plot_scan([isampler.scan(named, [1, 2])], path),
        lambda path: graph_drawing.plot_fit(isampler.fit(labeled, 0.1), path),
    ):
        assert NAME.replace("\x1b", "?") in get_svg_texts(draw, tmp_path)


def test_empty_results_are_plotted(tmp_path):
    empty = build_graph(nx.empty_graph(0))
    count, marginals = isampler.count(empty), isampler.marginals(empty)
    assert "edge, in order of insertion" in get_svg_texts(
        lambda path: curves.plot_edge_ratios(count, path), tmp_path
    )
    title = "marginals (exact); mean set size 0.00"
    assert title in get_svg_texts(lambda path: graph_drawing.plot_marginals(marginals, path), tmp_path)


@pytest.mark.parametrize("arguments", ["count --fugacity 0,1.7e308", "scan --fugacity 1e-300,1.7e308"])
def test_extreme_fugacities_are_plotted(arguments, tmp_path):
    assert run_command(f"{arguments} --plot {tmp_path / 'a.svg'}", "1 2\n")[0] == 0
    assert (tmp_path / "a.svg").stat().st_size


def test_invalid_paths_and_large_graphs_are_rejected(tmp_path, monkeypatch):
    (tmp_path / "dir.png").mkdir()
    for name, cause in [("a.txt", "must end"), ("no/a.png", "does not exist"), ("dir.png", "not a writable")]:
        assert cause in run_command(f"marginals --plot {tmp_path / name}", "a b\n")[2]
    with pytest.raises(InputError, match="at most"):
        graph_drawing.check_drawable(build_graph(nx.empty_graph(graph_drawing.MAX_VERTEX_COUNT + 1)))
    monkeypatch.setattr(figure, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="requires Matplotlib"):
        figure.check_plot_path(tmp_path / "a.png")


@pytest.mark.parametrize("periodic", [False, True, (True, False)])
def test_a_shuffled_lattice_is_drawn_as_one(periodic):
    lattice, shuffled = nx.grid_2d_graph(7, 11, periodic), nx.Graph()
    shuffled.add_nodes_from(map(tuple, np.random.default_rng(1).permutation(list(lattice)).tolist()))
    shuffled.add_edges_from(lattice.edges)
    graph = build_graph(shuffled)
    positions, (tails, heads) = compute_layout(graph), graph.get_edge_endpoints()
    assert set(positions) == {complex(x, -y) for x in range(11) for y in range(7)}
    assert np.count_nonzero(np.abs(positions[tails] - positions[heads]) == 1) == 7 * 10 + 6 * 11


@given(networks(14))
def test_vertices_never_coincide(network):
    positions = compute_layout(build_graph(network))
    assert (np.abs(positions[:, None] - positions) + np.eye(len(positions)) > 0.01).all()


PATH = "a b\nb c\n"
POINTS = "name,x,y\na,10,5\nb,11,5\nc,12,5.5\nd,30,-2\n"


@pytest.fixture
def run_plot(monkeypatch, tmp_path):
    """Runs a command with --plot, and returns its output and the axes of the plot that it saved."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def draw(arguments, text=PATH, status=0):
        code, output, errors = run_command(f"{arguments} --plot {tmp_path / 'plot.png'}", text)
        assert code == status, errors
        return output, figures.pop().axes

    return draw


def get_vertex_colors(axes):
    """The value that each dot is colored by, by the label that is written beside it."""
    (dots,) = axes.collections
    values = dict(zip(map(tuple, dots.get_offsets().tolist()), dots.get_array().data.tolist(), strict=True))
    return {text.get_text(): values[text.xy] for text in axes.texts}


def get_legend_labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()] if axes.get_legend() else []


def test_a_sample_is_drawn_as_it_was_printed(run_plot):
    output, (axes,) = run_plot("sample --size 2")
    assert (output, get_vertex_colors(axes)) == ("a c", {"a": 1, "b": 0, "c": 1})
    assert np.isfinite(axes.lines[0].get_xdata()).sum() == 4  # the endpoints of two edges


def test_marginals_are_drawn(run_plot):
    _, (axes, bar) = run_plot("marginals")
    assert get_vertex_colors(axes) == pytest.approx({"a": 0.4, "b": 0.2, "c": 0.4})
    assert "probability" in bar.get_ylabel()


def test_fitted_fugacities_are_drawn_at_the_real_positions(run_plot):
    _, (axes, bar) = run_plot("fit --radius 1.5 --target 0.25", POINTS)
    assert get_vertex_colors(axes) == pytest.approx({"a": 0.5, "b": 0.75, "c": 0.5, "d": 1 / 3})
    assert [text.xy for text in axes.texts] == [(10, 5), (11, 5), (12, 5.5), (30, -2)]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y") and "fugacity" in bar.get_ylabel()


def test_a_polynomial_is_drawn_without_the_name_stdin(run_plot):
    _, (axes,) = run_plot("polynomial")
    assert axes.lines[0].get_ydata() == pytest.approx(np.log10([1, 3, 1]))
    assert "stdin" not in axes.get_title() and not get_legend_labels(axes)
    assert get_legend_labels(run_plot("polynomial --format graph6", "A_\nBw\n")[1][0]) == [
        "graph 1",
        "graph 2",
    ]


def test_counts_are_drawn_in_order_of_fugacity(run_plot):
    _, (axes,) = run_plot("count --fugacity 2,1")
    assert axes.lines[0].get_xydata() == pytest.approx(np.array([[1, np.log(5)], [2, np.log(11)]]))
    assert not get_legend_labels(axes)


def test_a_count_without_an_estimate_is_a_cross_at_its_lower_bound(tmp_path, run_plot, monkeypatch):
    first, second = isampler.count_at([(1, 2)], [1, 2])
    cut = replace(second, guarantee="unproven", log_estimate=None, log_lower=0.5, log_upper=np.inf)
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    confidence_bands.plot_partition_functions([[first, cut]], tmp_path / "plot.png")
    assert figures[0].axes[0].lines[1].get_xydata().tolist() == [[2, 0.5]]


def test_ratios_are_drawn(run_plot):
    _, (axes,) = run_plot("count --method edges --eps 0.02 --seed 1")
    assert axes.lines[0].get_xydata() == pytest.approx(np.array([[1, 3 / 4], [2, 5 / 6]]), abs=0.03)


def test_mixing_draws_a_curve_that_crosses_eps_at_tau(run_plot):
    output, (axes,) = run_plot("mixing --exact --eps 0.01")
    steps, distances = axes.lines[0].get_data()
    assert min(steps[np.array(distances) <= 0.01]) == int(output) == 30
    assert axes.get_ylabel() == "total variation distance"


def test_a_scan_draws_its_three_columns(run_plot):
    output, panels = run_plot("scan --fugacity 0.5,1,4")
    rows = list(csv.DictReader(output.splitlines()))
    for axes, column in zip(panels, ("log_estimate", "density", "compressibility"), strict=True):
        points = [[float(row["fugacity"]), float(row[column])] for row in rows]
        assert axes.lines[0].get_xydata() == pytest.approx(np.array(points))
        assert not len(axes.lines[1].get_xydata())


def test_a_scan_draws_bands_error_bars_and_missing_estimates(tmp_path, monkeypatch):
    network, figures = nx.gnp_random_graph(40, 0.3, seed=1), []
    proven, estimated = isampler.scan(network, [0.01, 5], method="coupling", best_effort=True, seed=1)
    assert (proven.guarantee, estimated.guarantee) == ("proven", "unproven")
    missing = replace(estimated, fugacity=6, log_estimate=None, density=None, density_stderr=None)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    confidence_bands.plot_scan([[proven, estimated, missing]], tmp_path / "plot.png")
    middle, (legend,) = figures[0].axes[1], figures[0].legends
    assert middle.lines[1].get_xydata().tolist() == [[6, missing.density_lower]]
    corners = middle.collections[0].get_paths()[0].vertices.tolist()
    assert [0.01, proven.density_lower] in corners and [0.01, proven.density_upper] in corners
    bar = middle.containers[0].lines[2][0].get_segments()[1][:, 1]
    assert bar == pytest.approx(estimated.density + 2 * estimated.density_stderr * np.array([-1, 1]))
    assert [text.get_text().split()[0] for text in legend.get_texts()] == ["bounds,", "unproven", "unproven,"]
