import math
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from multiprocessing import get_context

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import build_graph, compute_log_count, list_independent_sets, models, networks

import isampler

STRICT = {"delta": 1e-6, "seed": 1}  # so each check of an estimate has a false-alarm rate of 1e-6
GRID_10, GRID_16 = 2030049051145980050, 18396766424410124752958806046933947217821482942  # OEIS A006506
LOG_GRID_30, LOG_GRID_100 = 370.8328959, 4088.426
CUBE_6 = 19768832143  # OEIS A027624


def assert_within(result, expected_log, eps=0.1):
    assert result.guarantee != "unproven"
    assert result.log_lower - 1e-9 <= expected_log <= result.log_upper + 1e-9
    assert abs(math.expm1(float(Decimal(result.count).ln()) - expected_log)) <= eps


@pytest.mark.parametrize("method", ["auto", "exact", "anneal", "edges"])
@settings(max_examples=25)
@given(models(max_vertices=9))
def test_every_method_agrees_with_brute_force(method, model):
    weights = [math.exp(log) for log in model.log_weights]
    assert_within(
        isampler.count(model.graph, weights=weights, method=method, **STRICT), compute_log_count(model)
    )


@pytest.mark.parametrize(
    ("network", "method", "expected_log"),
    [
        (nx.grid_2d_graph(10, 10), "edges", math.log(GRID_10)),
        (nx.grid_2d_graph(16, 16), "anneal", math.log(GRID_16)),
        (nx.grid_2d_graph(30, 30), "auto", LOG_GRID_30),
        (nx.grid_2d_graph(100, 100), "auto", LOG_GRID_100),
        (nx.hypercube_graph(6), "anneal", math.log(CUBE_6)),
    ],
)
def test_published_counts(network, method, expected_log):
    result = isampler.count(network, method=method, **STRICT)
    assert result.guarantee == "proven"
    assert_within(result, expected_log)


@pytest.mark.parametrize("bound", ["median", "chernoff"])
def test_the_textbook_bounds(bound):
    assert_within(
        isampler.count(nx.cycle_graph(7), method="edges", bound=bound, eps=0.3, **STRICT), math.log(29), 0.3
    )


def test_a_run_of_fixed_length_is_never_proven():
    with pytest.raises(isampler.UnprovenError, match="steps") as raised:
        isampler.count(nx.path_graph(3), method="edges", steps=200, samples=20_000, seed=1)
    assert raised.value.result.count is None
    assert raised.value.result.log_estimate == pytest.approx(math.log(5), abs=0.03)


def build_planted_graph():
    network = nx.gnp_random_graph(400, 0.5, seed=1)
    network.remove_edges_from(nx.complete_graph(40).edges)
    return network


@pytest.mark.parametrize("method", ["anneal", "edges"])
@pytest.mark.parametrize(
    ("network", "min_log2", "max_log2"),
    [
        (build_planted_graph(), 40, 40.01),
        (nx.bipartite.random_graph(90, 40, 0.6, seed=1), 90, 90.01),
        (nx.hypercube_graph(10), 513, 514),
        (nx.complete_bipartite_graph(50, 50), 50.9999, 51),
    ],
)
def test_a_hidden_count_is_right_or_unproven(network, min_log2, max_log2, method):
    result = isampler.count(network, method=method, eps=0.3, best_effort=True, time_limit=2, **STRICT)
    assert result.log_lower <= max_log2 * math.log(2)
    assert result.log_upper >= min_log2 * math.log(2)
    if result.log_estimate is not None:
        tolerance = max(0.4, 5 * (result.log_estimate_stderr or 0))
        assert min_log2 * math.log(2) - tolerance <= result.log_estimate <= max_log2 * math.log(2) + tolerance


def test_components_mix_methods():
    dense = nx.gnp_random_graph(70, 0.5, seed=1)
    result = isampler.count(
        nx.disjoint_union_all([nx.grid_2d_graph(30, 30), dense, nx.path_graph(3)]), **STRICT
    )
    assert result.method == "exact+anneal"
    assert_within(result, LOG_GRID_30 + math.log(5 * len(list_independent_sets(build_graph(dense)))))


@given(networks(min_vertices=3), st.sampled_from([1, 3, 0.5]))
def test_conditions(network, fugacity):
    sets = [
        members
        for members in list_independent_sets(build_graph(network))
        if {0, 1} <= members and 2 not in members
    ]
    result = isampler.count(network, include=[0, 1], exclude=[2], fugacity=fugacity)
    assert result.guarantee == "exact"
    assert float(result.count) == pytest.approx(sum(fugacity ** len(members) for members in sets), rel=1e-10)


def test_transformations():
    assert isampler.count(nx.complete_graph(5), line_graph=True).integer == 26
    assert isampler.count(nx.complete_graph(5), complement=True).integer == 32
    assert isampler.count([(1, 2), (2, 3), (4, 5)], largest_component=True).integer == 5
    assert [isampler.count([(1, 1), (1, 2)], loops=loops).integer for loops in ("drop", "forbid")] == [3, 2]
    assert isampler.count([(1, 2)], fugacity=0).integer == isampler.count(nx.Graph()).integer == 1


def test_weights_from_a_node_attribute():
    network = nx.path_graph("abc")
    nx.set_node_attributes(network, {"a": 2, "b": 10}, "rate")
    assert isampler.count(network, weights="rate").integer == 3 * 2 + 10
    with pytest.raises(isampler.InputError, match="attribute"):
        isampler.count(network, weights="speed")


def test_several_fugacities_agree_with_the_polynomial():
    network, fugacities = nx.grid_2d_graph(9, 9), [0.5, 1, 0, 3, 2.5]
    coefficients = isampler.polynomial(network).integers
    for fugacity, result in zip(fugacities, isampler.count_at(network, fugacities), strict=True):
        assert float(result.count) == pytest.approx(
            sum(c * fugacity**k for k, c in enumerate(coefficients)), rel=1e-9
        )


def test_a_seed_fixes_the_result_on_any_workers():
    network = nx.random_regular_graph(4, 600, seed=1)
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        workers = [{"threads": 1}, {"threads": 5}, {"executor": executor}]
        results = [isampler.count(network, eps=0.03, seed=3, **options) for options in workers]
    assert (
        len({(result.count, result.log_lower, result.log_upper, result.updates) for result in results}) == 1
    )


def test_a_time_limit_leaves_valid_bounds():
    with pytest.raises(isampler.UnprovenError, match="time limit") as raised:
        isampler.count(nx.grid_2d_graph(100, 100), eps=0.001, time_limit=0.5, **STRICT)
    assert raised.value.result.log_lower <= LOG_GRID_100 <= raised.value.result.log_upper


def test_an_interruption_leaves_valid_bounds():
    def interrupt(progress):
        if progress.stage == "annealing" and progress.done >= progress.total:
            raise KeyboardInterrupt

    with pytest.raises(isampler.Interrupted, match=r"^$") as raised:
        isampler.count(nx.grid_2d_graph(100, 100), eps=0.01, method="anneal", progress=interrupt, **STRICT)
    result = raised.value.result
    assert LOG_GRID_100 - 10 < result.log_lower <= LOG_GRID_100 <= result.log_upper < LOG_GRID_100 + 10


def test_exact_refuses_with_its_cost():
    with pytest.raises(isampler.UnprovenError, match=r"would take more than .* in 1 MB"):
        isampler.count(nx.grid_2d_graph(26, 26), method="exact", max_memory=10**6, time_limit=20)


@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0},
        {"eps": math.nan},
        {"delta": 1},
        {"fugacity": -1},
        {"method": "guess"},
        {"seed": -1},
        {"include": [9]},
        {"steps": 5},
    ],
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(isampler.InputError, match=f"`{next(iter(options))}`|has no vertex"):
        isampler.count([(1, 2)], **options)
