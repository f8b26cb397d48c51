import csv
import json
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cli_helpers import generate_edge_list, run_command
from hypothesis import given, settings
from reference import (
    build_asymmetric_model,
    build_graph,
    build_model,
    compute_exact_distribution,
    compute_log_count,
    models,
)

import isampler
from isampler.analysis.scan.control_variates import COEFFICIENTS, build_score
from isampler.analysis.scan.mean_size_bounds import iter_sampled_bounds
from isampler.errors import Interrupted, UnprovenError
from isampler.jit.bit_parallel import allocate_zeroed_words
from isampler.methods.base import Task
from isampler.methods.cftp import CftpMethod, CftpSampler
from isampler.planner.selection import Planner
from isampler.runtime.context import ExecutionContext

SAMPLED = {"method": "coupling", "threads": 1}


def build_scores(model):
    return [build_score(model, coefficient) for coefficient in COEFFICIENTS]


def compute_moments(probabilities):
    mean = math.fsum(probability * len(members) for members, probability in probabilities.items())
    return mean, math.fsum(
        probability * (len(members) - mean) ** 2 for members, probability in probabilities.items()
    )


@settings(max_examples=25)
@given(models(8))
def test_exact_rows_with_weights_match_brute_force(model):
    size, weights = model.graph.vertex_count, np.exp(model.log_weights)
    own = dict(list(enumerate(weights.tolist()))[1::2])
    for row in isampler.scan(model.graph, [0.3, 0, 1, 40], weights=own):
        weights[::2] = row.fugacity
        with np.errstate(divide="ignore"):
            expected = isampler.Model.from_weights(model.graph, weights)
        mean, variance = compute_moments(compute_exact_distribution(expected))
        assert row.guarantee == "exact"
        assert row.density_lower - 1e-15 <= mean / size <= row.density_upper + 1e-15
        actual = row.log_estimate, row.density, row.compressibility
        assert actual == pytest.approx((compute_log_count(expected), mean / size, variance / size), abs=1e-10)


def test_conditions_count_included_vertices_and_divide_by_all():
    (row,) = isampler.scan(nx.path_graph(5), 3, include=[0], exclude=[4])  # 0, and one of 2 and 3 or neither
    actual = row.log_estimate, row.density, row.compressibility
    assert actual == pytest.approx((math.log(21), (1 + 6 / 7) / 5, 6 / 49 / 5))


@settings(max_examples=40)
@given(models(9))
def test_every_score_is_within_its_range_and_has_the_mean_size(model):
    probabilities = compute_exact_distribution(model)
    bits = np.zeros((model.graph.vertex_count, 512), bool)
    for lane, members in enumerate(probabilities):
        bits[list(members), lane] = True
    words = allocate_zeroed_words(1, model.graph.vertex_count)
    words[0] = np.packbits(bits, axis=1, bitorder="little").view(np.uint64)
    for score in build_scores(model):
        sizes, scored = score.evaluate_samples(words)[:, : len(probabilities)]
        assert sizes.tolist() == list(map(len, probabilities))
        assert score.lower <= scored.min() and scored.max() <= score.upper
        assert abs(scored @ list(probabilities.values()) - compute_moments(probabilities)[0]) <= score.bias


def test_a_control_variate_halves_the_range_on_the_square_lattice():
    scores = build_scores(build_model(nx.grid_2d_graph(10, 10, periodic=True)))
    assert scores[0].upper == pytest.approx(50)
    assert min(score.upper - score.lower for score in scores) < 25


def count_misses(model, mean, trials=40):
    task, miss_count = Task("moments", delta=0.1), 0
    for seed in range(trials):
        context = ExecutionContext(seed, 1)
        *_, size = iter_sampled_bounds(
            Planner([CftpMethod()], 1 << 30).make_plan(model, task, context), 0.04, context
        )
        assert size.upper - size.lower <= 0.08
        miss_count += not size.lower <= mean <= size.upper
    return miss_count


def test_sampled_bounds_miss_no_more_often_than_delta(monkeypatch):
    model, draw = build_asymmetric_model(), CftpSampler.draw_samples
    mean = compute_moments(compute_exact_distribution(model))[0]
    assert count_misses(model, mean) <= 16  # right bounds fail this with a probability below 1e-6

    def draw_biased_samples(*arguments):
        words = draw(*arguments)
        words[:, 2] = 0
        return words

    monkeypatch.setattr(CftpSampler, "draw_samples", draw_biased_samples)
    assert count_misses(model, mean, 20) > 16


def test_proven_rows_contain_the_exact_ones_and_ignore_the_threads():
    graph = build_graph(nx.disjoint_union(nx.grid_2d_graph(7, 9), nx.star_graph(5)))
    options = {"include": [0], "weights": {20: 4.0}, "seed": 3, "delta": 1e-6, "density_eps": 0.004}
    rows = isampler.scan(graph, "0.2:2:3", **options, **SAMPLED)
    for row, expected in zip(rows, isampler.scan(graph, "0.2:2:3", **options), strict=True):
        assert (row.guarantee, expected.guarantee, row.compressibility_error) == ("proven", "exact", None)
        assert row.log_lower <= expected.log_estimate <= row.log_upper
        assert (
            row.density - 0.004
            <= row.density_lower
            <= expected.density
            <= row.density_upper
            <= row.density + 0.004
        )
        assert row.compressibility == pytest.approx(
            expected.compressibility, abs=5 * row.compressibility_stderr
        )
    again = isampler.scan(graph, "0.2:2:3", **options, method="coupling", threads=3)
    assert [row.density for row in again] == [row.density for row in rows]


def test_one_unproven_fugacity_does_not_affect_the_others():
    network = nx.gnp_random_graph(40, 0.3, seed=1)
    with pytest.raises(UnprovenError, match="does not coalesce") as error:
        isampler.scan(network, [0.01, 5, 0.02], seed=1, **SAMPLED)
    assert [row.guarantee for row in error.value.result] == ["proven", "unproven", "proven"]
    row, (expected,) = error.value.result[1], isampler.scan(network, 5)
    assert row.density_lower <= expected.density <= row.density_upper
    assert row.density is row.log_estimate is row.compressibility is None


def test_rows_are_streamed_and_survive_ctrl_c():
    received = []

    def receive_row(row):
        received.append(row)
        if len(received) == 2:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted, match=r"^$") as stop:
        isampler.scan(nx.path_graph(3), fugacity="1,2,3", on_row=receive_row)
    assert stop.value.finished == received
    assert pd.DataFrame(received)["density"].tolist() == pytest.approx([5 / 15, 14 / 33])


def test_a_time_limit_keeps_the_finished_rows():
    grid = generate_edge_list("grid 60 60")
    status, output, errors = run_command(
        "scan --fugacity 0,1,2 --density-eps 1e-5 --time-limit 1 --threads 1", grid
    )
    rows = list(csv.DictReader(output.splitlines()))
    assert (status, [row["guarantee"] for row in rows]) == (3, ["exact", "unproven"])
    assert float(rows[1]["density_lower"]) < 0.229 and 0.228 < float(rows[1]["density_upper"]) <= 1
    assert "1 fugacity not reached" in errors and "a longer --time-limit" in errors


def test_the_table_and_the_json():
    status, output, _ = run_command("scan --fugacity 1", "a b\nb c\n")
    (row,) = csv.DictReader(output.splitlines())
    assert (status, row["guarantee"], row["compressibility_guarantee"]) == (0, "exact", "exact")
    assert float(row["density_lower"]) < 1 / 3 < float(row["density_upper"])
    assert float(row["compressibility"]) == pytest.approx(0.4 / 3, abs=1e-9)
    fields = json.loads(run_command("scan --fugacity 1 --json", "a b\nb c\n")[1])
    assert fields.keys() >= row.keys() - {"compressibility_guarantee"} | {"version", "notes"}


def test_degenerate_and_invalid_inputs():
    (row,) = isampler.scan(nx.empty_graph(0), 1)
    assert (row.guarantee, row.log_estimate, row.density) == ("exact", 0, 0)
    assert "changes nothing" in isampler.scan([(1, 2)], 1, weights={1: 2, 2: 3})[0].notes[-1]
    assert (
        run_command("scan --density-eps 0", "a b\n")[0]
        == run_command("scan --include a --include b", "a b\n")[0]
        == 2
    )
