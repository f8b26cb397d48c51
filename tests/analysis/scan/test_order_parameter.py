"""Order parameters and unproven rows. A comparison allows 5 standard errors, with false alarms at 5e-6."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from reference import build_graph, build_model, compute_exact_distribution

import isampler
from isampler.analysis.scan.sublattices import resolve_sublattices

ORDER_FIELDS = ("order_parameter", "susceptibility", "binder_cumulant")


class InapplicableMethod(isampler.Method):
    """Leaves every graph unproven."""

    name, goals = "inapplicable", {}


def compute_order_statistics(distribution, sublattices, vertex_count):
    count, probabilities = len(sublattices), np.array(list(distribution.values()))
    shares = np.array([[len(members & part) / len(part) for part in sublattices] for members in distribution])
    squares = ((count * (shares**2).sum(axis=1) - shares.sum(axis=1) ** 2) / (count - 1)).clip(0)
    first, second, fourth = (probabilities @ squares**power for power in (0.5, 1, 2))
    return first, vertex_count * (second - first**2), 1 - fourth / (3 * second**2)


def assert_within_errors(row, fields, expected_values):
    for field, expected in zip(fields, expected_values, strict=True):
        assert abs(getattr(row, field) - expected) <= 5 * getattr(row, f"{field}_stderr"), field


@pytest.mark.parametrize(("method", "guarantee"), [("auto", "exact"), (InapplicableMethod(), "unproven")])
def test_order_statistics_match_brute_force_under_conditions(method, guarantee):
    network, sublattices = nx.gnp_random_graph(12, 0.25, seed=2), [{0, 1, 2, 3}, {4, 5, 6}, {7, 8, 9, 10}]
    names = {vertex: name for name, part in zip("abc", sublattices, strict=True) for vertex in part}
    options = {"sublattices": names, "include": [1], "method": method, "best_effort": True, "seed": 1}
    for row in isampler.scan(network, [2.5, 0.4], **options):
        distribution = compute_exact_distribution(build_model(network, row.fugacity))
        total = math.fsum(probability for members, probability in distribution.items() if 1 in members)
        distribution = {members: each / total for members, each in distribution.items() if 1 in members}
        assert row.guarantee == guarantee and (row.diagnostics is None) == (guarantee == "exact")
        assert_within_errors(row, ORDER_FIELDS, compute_order_statistics(distribution, sublattices, 12))


@pytest.mark.parametrize("options", [{"include": [0]}, {"weights": {3: 0.2}}])
def test_unproven_rows_match_the_exact_ones(options):
    graph, fugacities = build_graph(nx.grid_2d_graph(6, 6, periodic=True)), [9, 0.3, 2, 9]
    rows = isampler.scan(graph, fugacities, method=InapplicableMethod(), best_effort=True, seed=1, **options)
    for row in rows:
        (exact,), fields = (
            isampler.scan(graph, row.fugacity, **options),
            ("log_estimate", "density", "compressibility"),
        )
        assert row.guarantee == "unproven" and row.diagnostics.converged
        assert row.density_lower <= exact.density <= row.density_upper
        assert_within_errors(row, fields, [getattr(exact, field) for field in fields])
    assert [row.fugacity for row in rows] == fugacities


def test_an_interruption_keeps_the_rows_that_wait_for_their_estimates():
    def interrupt(progress):
        if progress.stage == "estimating":
            raise KeyboardInterrupt

    with pytest.raises(isampler.Interrupted, match=r"^$") as raised:
        isampler.scan(
            nx.cycle_graph(9), [1, 2], method=InapplicableMethod(), best_effort=True, progress=interrupt
        )
    assert [(row.fugacity, row.density) for row in raised.value.finished] == [(1, None), (2, None)]


def test_a_row_keeps_its_density_if_only_ln_z_fails(monkeypatch):
    monkeypatch.setattr("isampler.analysis.scan.estimates.iter_log_partitions", lambda *_: iter([{}]))
    (row,) = isampler.scan(nx.cycle_graph(9), 2, method=InapplicableMethod(), best_effort=True, seed=1)
    assert row.log_estimate is None and "no estimate of ln Z" in row.reason
    assert_within_errors(row, ["density"], [isampler.scan(nx.cycle_graph(9), 2)[0].density])


def test_the_empty_set_has_no_binder_cumulant():
    (row,) = isampler.scan(nx.cycle_graph(4), 0, sublattices="auto")
    assert (row.order_parameter, row.susceptibility, row.binder_cumulant) == (0, 0, None)


@pytest.mark.parametrize(
    ("graph", "count"),
    [(isampler.generate("torus", 4, 6), 2), (isampler.generate("triangular", 6, 6, periodic=True), 3)],
)
def test_auto_finds_the_unique_coloring(graph, count):
    indices, (tails, heads) = resolve_sublattices(graph, "auto"), graph.get_edge_endpoints()
    assert np.bincount(indices).tolist() == [graph.vertex_count // count] * count
    assert (indices[tails] != indices[heads]).all()


@pytest.mark.parametrize(
    "network", [nx.cycle_graph(5), nx.complete_graph(4), nx.empty_graph(3), nx.Graph([(0, 1), (2, 3)])]
)
def test_auto_rejects_a_graph_without_a_unique_coloring(network):
    with pytest.raises(isampler.InputError, match="no unique 2- or 3-coloring"):
        isampler.scan(network, 1, sublattices="auto")


@pytest.mark.parametrize("text", ["0 A\n1 B\n2 A\n", "vertex,sublattice\n0,1\n1,2\n2,1\n"])
def test_sublattices_are_read_from_a_file(text, tmp_path):
    (tmp_path / "sublattices").write_text(text)
    assert resolve_sublattices(build_graph(nx.path_graph(4)), tmp_path / "sublattices").tolist() == [
        0,
        1,
        0,
        -1,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 A\n9 B\n", "line 2: the graph has no vertex"),
        ("0 A\n0 B\n", "line 2: .* already has a sublattice"),
        ("0 A\n1 B\n2\n", "line 3: .* must be a label and a sublattice"),
        ("0 A\n1 A\n", "must name 2 to 64 sublattices, got 1"),
        ("", "must name 2 to 64 sublattices, got 0|empty"),
    ],
)
def test_invalid_sublattice_files_are_rejected(text, cause, tmp_path):
    (tmp_path / "sublattices").write_text(text)
    with pytest.raises(isampler.InputError, match=cause):
        resolve_sublattices(build_graph(nx.path_graph(4)), tmp_path / "sublattices")


def build_scaling_series(fugacities, generator):
    """Return noisy cumulants of three sizes that follow one scaling function, and cross at λ = 3.8."""
    (template,), series = isampler.scan([(0, 1)], 1), []
    for side in (16, 32, 48):
        distances = 2 / 3 / (1 + 11 * np.exp(0.2 * side * np.log(fugacities / 3.8)))
        cumulants = 2 / 3 - distances * generator.normal(1, 0.01, len(fugacities))
        points = zip(fugacities.tolist(), cumulants, 0.01 * distances, strict=True)
        fields = "fugacity", "binder_cumulant", "binder_cumulant_stderr"
        series.append(
            [replace(template, vertices=side**2, **dict(zip(fields, each, strict=True))) for each in points]
        )
    return series


@pytest.mark.parametrize(("low", "high", "point_count"), [(3.5, 4.1, 7), (3, 5, 5), (3.6, 4, 41)])
def test_the_crossing_is_within_twice_its_error(low, high, point_count):
    fugacities, generator = np.geomspace(low, high, point_count), np.random.default_rng(1)
    crossings = [
        isampler.find_binder_crossing(build_scaling_series(fugacities, generator)) for _ in range(50)
    ]
    assert sum(abs(each.fugacity - 3.8) > 2 * each.fugacity_stderr for each in crossings) <= 10
    assert max(each.fugacity_stderr for each in crossings) < 0.04


def test_curves_that_do_not_cross_have_no_crossing():
    series = build_scaling_series(np.linspace(3, 3.7, 6), np.random.default_rng(1))
    assert isampler.find_binder_crossing(series) is isampler.find_binder_crossing(series[:1]) is None
