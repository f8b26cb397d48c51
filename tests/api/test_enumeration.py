import json
import subprocess
from collections import Counter

import networkx as nx
import pytest
from cli_helpers import KARATE, PROGRAM, run_command
from hypothesis import given
from hypothesis import strategies as st
from reference import build_graph, list_independent_sets, networks

import isampler
from isampler.analysis.enumeration import enumerator
from isampler.graphs.graph import ComplementGraph


def count_sets(graph, **options):
    return sum(map(len, isampler.enumerate_sets(graph, **options).blocks))


def select_size(sets, size):
    size = max(map(len, sets), default=0) if size == "max" else size
    return Counter(members for members in sets if size in (None, len(members)))


@pytest.mark.parametrize("strategy", ["default", "diagram", "bitsets", "cutset"])
@given(first=networks(9), second=networks(4), complement=st.booleans(), data=st.data())
def test_agrees_with_brute_force(strategy, first, second, complement, data):
    network = nx.disjoint_union(first, second)
    conflicts = nx.complement(network) if complement else network
    sets = list_independent_sets(build_graph(conflicts))
    include = set(sorted(data.draw(st.sampled_from(sets)))[: data.draw(st.integers(0, 1))])
    exclude = data.draw(st.sets(st.sampled_from(list(network)), max_size=2)) - include
    allowed = [members for members in sets if include <= members and not exclude & members]
    maximal_sets = [members for members in allowed if nx.is_dominating_set(conflicts, members)]
    options = {"include": include, "exclude": exclude, "complement": complement}
    with pytest.MonkeyPatch.context() as patch:
        if strategy != "default":
            patch.setattr(enumerator, "MAX_BACKTRACKING_VERTEX_COUNT", -1)
        if strategy in ("bitsets", "cutset"):
            patch.setattr(enumerator, "MIN_DENSITY", 0 if strategy == "bitsets" else 2)
            patch.setattr(enumerator, "build_diagram", lambda *_: None)
            patch.setattr(enumerator, "MAX_CUTSET_DEGREE", 1)
        for size in (None, "max", *range(6)):
            for maximal, expected in ((False, allowed), (True, maximal_sets)):
                listed = isampler.enumerate_sets(network, size=size, maximal=maximal, **options)
                assert Counter(listed) == select_size(expected, size)


@pytest.mark.parametrize(
    ("arguments", "options", "expected"),
    [
        (("grid", 6, 6), {}, 5_598_861),  # OEIS A006506
        (("cycle", 50), {"maximal": True}, 1_276_942),  # the Perrin number
        (("queen", 8, 8), {"size": "max"}, 92),
        (("king", 8, 8), {"size": 16}, 281_571),  # OEIS A018807
        (("grid", 6, 6), {"line_graph": True, "size": "max"}, 6728),  # domino tilings
    ],
)
def test_lists_published_numbers_of_sets(arguments, options, expected):
    assert count_sets(isampler.generate(*arguments), **options) == expected


def test_reaches_the_rare_largest_sets_of_large_graphs():
    assert count_sets(nx.grid_2d_graph(8, 200), size="max") == 2
    assert count_sets(nx.grid_2d_graph(8, 200), size=799) > 1600
    tree = nx.random_labeled_tree(3000, seed=1)
    sizes = {len(members) for members in isampler.enumerate_sets(tree, size="max", limit=50)}
    assert sizes == {3000 - len(nx.bipartite.maximum_matching(tree)) // 2}


def test_lists_the_largest_sets_of_a_graph_of_high_treewidth():
    assert count_sets(nx.hypercube_graph(8), size="max") == 2


def test_lists_cliques_without_building_the_complement(monkeypatch):
    network = nx.powerlaw_cluster_graph(300, 5, 0.7, 1)
    monkeypatch.setattr(ComplementGraph.indices, "func", lambda _: pytest.fail("the complement was built"))
    cliques = [frozenset(), *map(frozenset, nx.enumerate_all_cliques(network))]
    for size in (None, 3, "max"):
        assert Counter(isampler.enumerate_sets(network, complement=True, size=size)) == select_size(
            cliques, size
        )
    maximal_cliques = isampler.enumerate_sets(network, complement=True, maximal=True)
    assert Counter(maximal_cliques) == Counter(map(frozenset, nx.find_cliques(network)))


@pytest.mark.parametrize("limit", [0, 1, 64, 1000])
def test_limit_gives_a_prefix_of_the_list(limit):
    network = nx.path_graph(100)
    sets = list(isampler.enumerate_sets(network, limit=2000))
    assert list(isampler.enumerate_sets(network, limit=limit)) == sets[:limit]
    assert len(set(sets)) == 2000


def test_time_limit_stops_the_iteration():
    with pytest.raises(isampler.CutShort, match="time limit"):
        count_sets(nx.path_graph(100), time_limit=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "min"}, "`size`"),
        ({"size": -1}, "`size`"),
        ({"limit": 1.5}, "`limit`"),
        ({"fugacity": 2}, "without"),
    ],
)
def test_rejects_invalid_options_before_the_iteration(options, message):
    with pytest.raises(isampler.InputError, match=message):
        isampler.enumerate_sets([("a", "b")], **options)


def test_command_prints_one_set_on_each_line():
    assert run_command("enumerate --maximal", "a b\nb c\n")[:2] == (0, "a c\nb")
    status, output, errors = run_command(f"enumerate {KARATE} --size max --limit 3 --json")
    assert (status, [len(json.loads(line)["set"]) for line in output.splitlines()]) == (0, [20] * 3)
    assert "3 sets, stopped at --limit" in errors


def test_command_stops_at_a_closed_pipe(tmp_path):
    nx.write_edgelist(nx.path_graph(200), path := tmp_path / "path.edges", data=False)
    with subprocess.Popen([*PROGRAM, "enumerate", path, "-q"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 0
