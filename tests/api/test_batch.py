"""Collections of small graphs: the bulk kernels against brute force, and against the general path."""

import io
import math
import pickle
import random
import re
from collections import Counter
from dataclasses import replace
from functools import partial

import networkx as nx
import pytest
from cli_helpers import run_command
from reference import build_graph, list_independent_sets

import isampler
from isampler.api import batch
from isampler.api.blocks import BulkQuery
from isampler.methods.bulk import small_graphs


def encode_networks(networks, encoders=(nx.to_graph6_bytes, nx.to_sparse6_bytes)):
    return b"".join(encoders[i % len(encoders)](network, header=False) for i, network in enumerate(networks))


def generate_networks(graph_count, max_vertex_count):
    generator = random.Random(1)
    sizes = [1, 2, 4, 8, *(generator.randint(1, max_vertex_count) for _ in range(graph_count - 4))]
    return [nx.gnp_random_graph(size, generator.random(), seed=generator) for size in sizes]


def apply_in_bulk(data, function, **options):
    """Return the results, all of which must come from blocks."""
    create_collection = partial(isampler.Collection, format="graph6", **options)
    blocks = create_collection([io.BytesIO(data)]).iter_blocks(function)
    assert {type(block) for block in blocks} == {isampler.ResultBlock}
    return [outcome.result for outcome in create_collection([io.BytesIO(data)]).apply(function)]


def count_by_size(network, maximal):
    sets = list_independent_sets(build_graph(network))
    if maximal:
        network = nx.convert_node_labels_to_integers(network)
        sets = [members for members in sets if nx.is_dominating_set(network, members)]
    sizes = Counter(map(len, sets))
    return tuple(sizes[size] for size in range(max(sizes) + 1))


@pytest.mark.parametrize("maximal", [False, True])
@pytest.mark.parametrize("transform", ["", "complement", "line_graph", "complement line_graph"])
def test_results_match_brute_force(monkeypatch, transform, maximal):
    monkeypatch.setattr(batch, "BULK_TASK_COST", 200)
    monkeypatch.setattr(small_graphs, "WORK_LIMITS", (64, 512, 1 << 20))
    networks = generate_networks(80, 7 if "line_graph" in transform else 12)
    solve = partial(apply_in_bulk, encode_networks(networks), **dict.fromkeys(transform.split(), True))
    for name in transform.split():
        networks = list(map(getattr(nx, name), networks))
    expected = [count_by_size(network, maximal) for network in networks]
    results = solve(partial(isampler.polynomial, maximal=maximal))
    assert [result.integers for result in results] == expected
    assert [(each.vertices, each.edges) for each in results] == [
        (len(each), each.size()) for each in networks
    ]
    for fugacities in ([1], [3], [2**53 - 1], [1, 2**40]):
        results = solve(partial(isampler.count_at, fugacities=fugacities, maximal=maximal))
        assert [[row.integer for row in rows] for rows in results] == [
            [sum(count * fugacity**size for size, count in enumerate(counts)) for fugacity in fugacities]
            for counts in expected
        ]
    for levels in () if maximal else (1, 3, 100):
        results = solve(partial(isampler.largest, levels=levels))
        assert [list(zip(each.sizes, each.integers, strict=True)) for each in results] == [
            list(enumerate(counts))[::-1][:levels] for counts in expected
        ]


def test_counts_of_up_to_64_vertices_do_not_overflow():
    sizes = [0, 62, 63, 64]
    data = encode_networks(map(nx.empty_graph, sizes), [nx.to_graph6_bytes])
    assert [result.integer for result in apply_in_bulk(data, isampler.count)] == [2**size for size in sizes]
    assert [result.integers for result in apply_in_bulk(data, isampler.polynomial)] == [
        tuple(math.comb(size, index) for index in range(size + 1)) for size in sizes
    ]
    assert [result.integer for result in apply_in_bulk(data, isampler.count, complement=True)] == [
        1,
        63,
        64,
        65,
    ]


def test_results_equal_those_of_separate_calls():
    data = encode_networks([nx.cycle_graph(5), nx.path_graph(63), nx.petersen_graph()])
    graphs = list(isampler.read_graphs(io.BytesIO(data), format="graph6"))
    for function in (isampler.count, isampler.polynomial, isampler.largest):
        for graph, result in zip(graphs, apply_in_bulk(data, function, seed=1), strict=True):
            assert vars(replace(result, seconds=0)) == vars(replace(function(graph, seed=1), seconds=0))


def test_encoded_graph_can_be_copied():
    graph, _ = isampler.read_graphs(io.BytesIO(b"Bw\nA_\n"), format="graph6")
    for copy in (pickle.loads(pickle.dumps(graph)), replace(graph, name="copy")):
        assert (copy.vertex_count, copy.edges, copy.notes, len(copy.loops)) == (3, 3, (), 0)


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"{command} {output}" for command in ("count", "polynomial") for output in ("", "--json", "--csv")),
        *(f"largest --levels 2 {output}" for output in ("", "--json", "--csv")),
        *(f"count --fugacity 2,1 {output}" for output in ("", "--json", "--csv --best-effort")),
        "count --log --json --time-limit 60 --loops forbid --method exact",
        "count --maximal --complement --json",
        "polynomial --line-graph --maximal",
    ],
)
def test_command_output_equals_that_of_the_general_path(monkeypatch, tmp_path, arguments):
    """The file has an invalid record, loops, repeated edges, a large graph and one over the work limit."""
    multigraph = nx.MultiGraph([(0, 1), (0, 1), (1, 1), (1, 2)])
    data = encode_networks(generate_networks(6, 8)) + b"Bww\n" + nx.to_sparse6_bytes(multigraph)
    data += encode_networks([nx.star_graph(70), nx.petersen_graph(), nx.star_graph(62), nx.path_graph(3)])
    (path := tmp_path / 'é %s,"{}".g6').write_bytes(data)
    arguments += f" '{path}' missing.g6 '{path}' --quiet" + " --seed 1" * arguments.startswith("count")
    monkeypatch.setattr(small_graphs, "WORK_LIMITS", (64, 150))
    solve_graphs, block_sizes = BulkQuery.solve_graphs, []

    def record_block_size(query, graphs, token):
        block_sizes.append(len(graphs))
        return solve_graphs(query, graphs, token)

    monkeypatch.setattr(BulkQuery, "solve_graphs", record_block_size)
    actual = run_command(arguments)
    monkeypatch.setattr(BulkQuery, "from_function", lambda *_: None)
    assert sum(block_sizes) == 20 and actual[0] == 2
    remove_seconds = partial(re.sub, r'"seconds": [-+.e\d]+', "")
    assert [remove_seconds(str(part)) for part in actual] == [
        remove_seconds(str(part)) for part in run_command(arguments)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"fugacity": 0.5},
        {"exclude": [0]},
        {"largest_component": True},
        {"weights": {0: 3}},
        {"max_memory": 1 << 23},
    ],
)
def test_other_options_take_the_general_path(options):
    collection = isampler.Collection([io.BytesIO(b"B_\nBw\n")], format="graph6", **options)
    for outcome in collection.iter_blocks(isampler.count):
        assert outcome.result.count == isampler.count(outcome.graph, **options).count


def test_results_of_one_input_do_not_wait_for_the_next():
    first, second = io.BytesIO(b"A_\nBw\n"), io.BytesIO(b"A_\n")
    outcomes = isampler.Collection([first, second], format="graph6").apply(isampler.count)
    assert [next(outcomes).result.integer for _ in range(2)] == [3, 4] and second.tell() == 0
