"""`mixing` and `trace_coupling`, and their command."""

import csv
import json
import tracemalloc

import networkx as nx
import pytest
from cli_helpers import generate_edge_list, run_command

import isampler

PATH_EDGES = "a b\nb c\nc d\n"


@pytest.mark.parametrize(
    ("options", "vertex_count"), [({"exclude": [0]}, 3), ({"include": [0]}, 2), ({"weights": {0: 0}}, 3)]
)
def test_fixed_vertices_produce_note(options, vertex_count):
    result = isampler.mixing(nx.path_graph(4), **options)
    expected = isampler.mixing(nx.path_graph(vertex_count))
    assert (result.upper, result.chain_vertices, result.vertices) == (expected.upper, vertex_count, 4)
    assert f"selects from {vertex_count} of the 4 vertices" in result.notes[-1] and not expected.notes


def test_command_prints_the_note_on_fixed_vertices():
    _, output, summary = run_command("mixing --exclude a --json", PATH_EDGES)
    assert json.loads(output)["notes"][-1] in summary


def test_timed_out_runs_have_no_coalescence_time(monkeypatch):
    monkeypatch.setattr("isampler.analysis.mixing.coupling.TIMEOUT_OPERATIONS", 1)
    summary = run_command("mixing --coupling --seed 1", generate_edge_list("bipartite 30 30"))[2]
    assert "none of the 3" in summary and "never" not in summary


@pytest.mark.parametrize("method", ["exact", "coupling"])
@pytest.mark.parametrize(("eps", "delta"), [(1e-100, 0.05), (0.25, 1e-100), (1 - 1e-16, 0.99)])
def test_extreme_tolerances_give_valid_bounds(method, eps, delta, monkeypatch):
    monkeypatch.setattr("isampler.analysis.mixing.coupling.MAX_RUN_COUNT", 3000)
    # The distance of two isolated vertices is 2^-t / 2 for t ≥ 1.
    result = isampler.mixing(nx.empty_graph(2), method=method, eps=eps, delta=delta, seed=1)
    assert 0.5 ** (result.upper + 1) <= eps and (not result.lower or 0.5**result.lower >= eps)


@pytest.mark.parametrize("max_bytes", [1_000_000, 16_000_000])
def test_memory_limit_is_respected(max_bytes, monkeypatch):
    monkeypatch.setattr("isampler.analysis.mixing.lower_bounds.MAX_PAIR_COUNT", 0)
    cycle = nx.cycle_graph(13)
    mixing_time = isampler.mixing(cycle, method="exact").upper
    isampler.mixing(cycle, method="coupling")
    tracemalloc.start()
    result = isampler.mixing(cycle, method="exact", max_memory=max_bytes, seed=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < max_bytes and result.lower <= mixing_time <= result.upper
    assert result.guarantee == ("exact" if max_bytes > 1e7 else "proven")
    with pytest.raises(isampler.InputError, match="memory limit"):
        isampler.mixing(cycle, method="exact", max_memory=100_000)


@pytest.mark.parametrize("name", ["eps", "delta"])
def test_subnormal_tolerance_raises_input_error(name):
    with pytest.raises(isampler.InputError, match=f"`{name}` must be at least"):
        isampler.mixing(nx.path_graph(2), **{name: 5e-324})


@pytest.mark.parametrize("chain", ["glauber", "metropolis", "swap"])
def test_trace_uses_labels_and_counts_included_vertices(chain):
    network = nx.path_graph("abcdefg")
    steps = list(isampler.trace_coupling(network, chain=chain, include=["a"], exclude=["g"], seed=1))
    assert [row.step for row in steps] == list(range(1, len(steps) + 1))
    assert {row.vertex for row in steps} <= set("cdef")
    assert steps[0].first_size == 1 + (steps[0].first_event == "added")
    assert [row.distance == 0 for row in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[-1].first_size == steps[-1].second_size


def test_trace_ends_at_max_steps():
    *_, last = isampler.trace_coupling(nx.complete_bipartite_graph(30, 30), max_steps=5, seed=1)
    assert last.step == 5 and last.distance >= 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chain": "toggle"}, "never coalesce"),
        ({"chain": "gibbs"}, "`chain`"),
        ({"max_steps": 0}, "`max_steps`"),
    ],
)
def test_invalid_trace_parameter_raises_before_iteration(options, message):
    with pytest.raises(isampler.InputError, match=message):
        isampler.trace_coupling(nx.path_graph(3), **options)


def test_command_writes_the_trace_of_its_seed(tmp_path):
    path, edges = tmp_path / "coupled.csv", [("=a", "b"), ("b", "c")]
    status, output, summary = run_command(f"mixing --coupling --json --trace {path}", "=a b\nb c\n")
    steps = list(isampler.trace_coupling(edges, seed=json.loads(output)["seed"]))
    header, *rows = csv.reader(path.read_text().splitlines())
    assert (status, tuple(header)) == (0, isampler.CoupledStep._fields)
    assert rows == [[str(cell).replace("=", "'=") for cell in row] for row in steps]
    assert f"copies coalesced after {len(steps):,} step" in summary
    assert run_command(f"mixing --trace {path}", PATH_EDGES)[:2] == (2, "")
