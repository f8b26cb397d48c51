import json
from decimal import Decimal
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from cli_helpers import KARATE, generate_edge_list, run_command
from hypothesis import given
from hypothesis import strategies as st
from reference import build_graph, list_independent_sets, networks

import isampler
from isampler.analysis import maximum as search
from isampler.errors import TimeLimitError
from isampler.graphs.graph import ComplementGraph
from isampler.methods.maximum.branch_and_bound import BranchAndBoundMethod

HARD_GRAPH, HARD_GRAPH_SIZE = nx.kneser_graph(11, 5), 210  # by Erdős, Ko and Rado


@given(networks(8), networks(8), st.booleans(), st.data())
def test_agrees_with_brute_force(first, second, complement, data):
    network = nx.disjoint_union(first, second)
    values = data.draw(st.sampled_from([[1], [0, 1], [0, 2, 3, 7], [0, 0.1, 0.2, 0.3], [10**15, 10**15 + 1]]))
    weights = {vertex: data.draw(st.sampled_from(values)) for vertex in network}
    sets = list_independent_sets(build_graph(nx.complement(network) if complement else network))
    include = set(sorted(data.draw(st.sampled_from(sets)))[:1])
    exclude = data.draw(st.sets(st.sampled_from(list(network)), max_size=2)) - include
    totals = {s: sum(Decimal(str(weights[v])) for v in s) for s in sets if include <= s and not exclude & s}
    result = isampler.maximum(
        network, weights=weights, include=include, exclude=exclude, complement=complement
    )
    assert result.guarantee == "exact"
    assert result.weight == result.weight_upper == totals[frozenset(result.set)] == max(totals.values())
    assert result.size == len(result.set)


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (nx.Graph(), 0),
        (nx.dodecahedral_graph(), 8),
        (nx.hoffman_singleton_graph(), 15),
        (nx.kneser_graph(9, 3), 28),  # Erdős, Ko and Rado
        (nx.disjoint_union_all([nx.petersen_graph()] * 40), 160),
        (nx.grid_2d_graph(7, 41, periodic=True), 123),
    ],
)
def test_finds_published_independence_numbers(network, expected):
    assert isampler.maximum(network, seed=1, threads=1).size == expected


@given(networks(12), st.integers(0, 100))
def test_adds_weights_with_every_digit_of_a_float_exactly(network, seed):
    weights = (np.random.default_rng(seed).random(len(network)) ** 5).tolist()
    sets = list_independent_sets(build_graph(network))
    result = isampler.maximum(network, weights=weights, best_effort=True)
    totals = {members: sum(Fraction(repr(weights[vertex])) for vertex in members) for members in sets}
    assert totals[frozenset(result.set)] == result.weight <= max(totals.values()) <= result.weight_upper
    assert result.guarantee == "exact" or min(weights) < 1e-17


def test_tie_within_the_rounding_error_is_unproven():
    result = isampler.maximum(nx.path_graph(4), weights=[1 / 3, 1 / 3, 1e-30, 1e15], best_effort=True)
    assert result.weight < result.weight_upper
    assert "round `weights`" in result.reason


def test_long_weights_reach_the_floating_point_methods_by_rounding(monkeypatch):
    network, weights = nx.random_regular_graph(5, 70, 1), 1 + np.random.default_rng(1).random(70) / 9
    expected = isampler.maximum(network, weights=weights)
    monkeypatch.setattr(
        BranchAndBoundMethod, "propose_plans", lambda *_: [isampler.NotApplicable("disabled")]
    )
    result = isampler.maximum(network, weights=weights)
    assert (result.set, result.guarantee, result.method) == (expected.set, "exact", "local search+exact")


def test_finds_a_maximum_weight_matching():
    network = nx.random_regular_graph(3, 40, 2)
    weights = {(u, v): (7 * u + 3 * v) % 10 + 1 for u, v in network.edges}
    nx.set_edge_attributes(network, weights, "weight")
    expected = sum(network.edges[edge]["weight"] for edge in nx.max_weight_matching(network))
    result = isampler.maximum(network, line_graph=True, weights=weights)
    assert result.weight == expected
    assert nx.is_matching(network, set(result.set))


@pytest.mark.parametrize("max_weight", [1, 50])
def test_finds_a_maximum_clique_without_building_the_complement(max_weight, monkeypatch):
    network = nx.powerlaw_cluster_graph(600, 9, 0.7, 1)
    nx.set_node_attributes(network, {vertex: vertex * 37 % max_weight + 1 for vertex in network}, "weight")
    monkeypatch.setattr(ComplementGraph.indices, "func", lambda _: pytest.fail("the complement was built"))
    result = isampler.maximum(network, complement=True, weights="weight")
    assert result.weight == nx.max_weight_clique(network)[1]
    assert nx.density(network.subgraph(result.set)) == 1


@pytest.mark.parametrize("stage", ["reducing", "bounding", "local search"])
@pytest.mark.parametrize("error", [TimeLimitError, KeyboardInterrupt])
def test_result_that_is_cut_short_has_a_set_and_a_valid_bound(stage, error):
    def raise_at_stage(progress):
        if progress.stage == stage:
            raise error

    with pytest.raises((isampler.CutShort, isampler.Interrupted), match=r"time limit|^$") as raised:
        isampler.maximum(HARD_GRAPH, progress=raise_at_stage, time_limit=60, max_memory=10**7, seed=1)
    result = raised.value.result
    assert (result.guarantee, bool(result.reason)) == ("unproven", True)
    assert not HARD_GRAPH.subgraph(result.set).edges
    assert HARD_GRAPH_SIZE / 2 < result.size <= HARD_GRAPH_SIZE < result.weight_upper


def test_seed_fixes_the_set_on_any_number_of_threads():
    network = nx.random_regular_graph(5, 110, 1)
    assert len({isampler.maximum(network, seed=5, threads=threads).set for threads in (1, 3)}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fugacity": 2}, "`fugacity` must be 1"),
        ({"weights": [2.0**53, 1]}, "`weights` must be below"),
        ({"include": ["a"], "exclude": ["a"]}, "'a'"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(isampler.InputError, match=message):
        isampler.maximum([("a", "b")], **options)


def test_command_prints_a_set_as_text_json_and_csv(tmp_path):
    (path := tmp_path / "weights.txt").write_text("a 0.1\nb 0.25\nc 0.2\n")
    assert run_command("maximum", "a b\nb c\n")[:2] == (0, "a c")
    fields = json.loads(run_command(f"maximum --json --weights {path}", "a b\nb c\n")[1], parse_float=str)
    expected = {"guarantee": "exact", "set": ["a", "c"], "size": 2, "weight": "0.3", "weight_upper": "0.3"}
    assert expected.items() <= fields.items()
    header, *rows = run_command(f"maximum --csv {KARATE} {KARATE}")[1].splitlines()
    assert header == "name,guarantee,size,weight,weight_upper,set"
    assert [row.split(",")[1:5] for row in rows] == [["exact", "20", "20", "20"]] * 2


def test_command_reads_weights_from_the_graph_file():
    text = "p edge 3 2\nn 1 2\nn 2 5\nn 3 2\ne 1 2\ne 2 3\n"
    assert run_command("maximum --weight-attribute weight", text)[:2] == (0, "2")


@pytest.mark.parametrize("error", [TimeLimitError, KeyboardInterrupt])
def test_command_that_is_cut_short_prints_its_best_set_and_exits_3(error, monkeypatch):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(search.MaximumSearch, "_solve_group", raise_error)
    status, output, errors = run_command("maximum --json", generate_edge_list("regular 200 5"))
    fields = json.loads(output)
    assert (status, fields["guarantee"]) == (3, "unproven")
    assert len(fields["set"]) == fields["weight"] < fields["weight_upper"] <= 100
    assert "the maximum is at most" in errors
