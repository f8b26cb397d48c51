"""Unproven estimates on the command line."""

import csv
import json

import pytest
from cli_helpers import generate_edge_list, run_command

import isampler
from isampler.analysis.estimation import estimator
from isampler.cli.output.estimates import format_estimate

# The bounding chain stalls on this graph, which the exact method solves.
GRAPH = generate_edge_list("gnp 50 0.25")
OPTIONS = {
    "count": "--method anneal --fugacity 4 --seed 1 --threads 1",
    "marginals": "--method coupling --fugacity 4 --seed 1 --threads 1",
    "sample": "--method coupling --fugacity 4 --seed 1 --threads 1",
}
ESTIMATE_KEYS = {"count": "log_estimate", "marginals": "mean_size"}


def run_unproven(command, options=""):
    return run_command(f"{command} {OPTIONS[command]} {options}", GRAPH)


@pytest.mark.parametrize(("command", "key"), ESTIMATE_KEYS.items())
def test_an_estimate_has_its_standard_error_and_diagnostics(command, key):
    status, output, summary = run_unproven(command, "--best-effort --json")
    fields, exact = json.loads(output), json.loads(run_command(f"{command} --fugacity 4 --json", GRAPH)[1])
    assert (status, fields["guarantee"], exact["guarantee"]) == (0, "unproven", "exact")
    assert abs(fields[key] - exact[key]) <= 5 * fields[f"{key}_stderr"]
    assert fields["diagnostics"]["converged"] and exact["diagnostics"] is exact[f"{key}_stderr"] is None
    assert fields["diagnostics"].keys() >= {"r_hat", "effective_sample_size", "sweeps"}
    assert (
        "diagnostics passed" in summary and format_estimate(fields[key], fields[f"{key}_stderr"]) in summary
    )


@pytest.mark.parametrize(("command", "key"), ESTIMATE_KEYS.items())
def test_without_best_effort_there_is_no_estimate(command, key):
    status, output, summary = run_unproven(command, "--json")
    assert (status, json.loads(output)[key], json.loads(output)["diagnostics"]) == (3, None, None)
    assert "--best-effort" in summary


@pytest.mark.parametrize(
    ("command", "column"), [("count", "log_estimate_stderr"), ("marginals", "marginal_stderr")]
)
def test_new_csv_columns_follow_the_released_ones(command, column):
    header = run_command(f"{command} --csv", GRAPH)[1].splitlines()[0]
    lines = run_unproven(command, "--best-effort --csv")[1].splitlines()
    assert lines[0] == f"{header},{column},converged,r_hat,effective_sample_size,sweeps"
    assert all(float(row[column]) > 0 and row["converged"] == "true" for row in csv.DictReader(lines))


@pytest.mark.parametrize("command", ["count", "marginals", "sample"])
def test_an_estimate_that_fails_its_diagnostics_is_not_printed(command, monkeypatch):
    monkeypatch.setattr(estimator, "MAX_WINDOW_SWEEP_COUNT", 512)
    status, output, summary = run_unproven(command, "--best-effort --fugacity 1e5")
    assert (status, output[:2]) == (3, ">=" if command == "count" else "")
    assert "the diagnostics failed" in summary and "try: --best-effort" not in summary


def test_unproven_samples_carry_their_diagnostics():
    status, output, summary = run_unproven("sample", "--best-effort --json -n 2")
    lines = list(map(json.loads, output.splitlines()))
    assert (status, len(lines), lines[0]["guarantee"]) == (0, 2, "unproven")
    assert lines[1]["diagnostics"]["converged"] and lines[1]["set"] and "diagnostics passed" in summary


def test_a_scan_of_several_graphs_names_them_and_reports_the_crossing(tmp_path):
    paths = [tmp_path / f"torus{side}.edges" for side in (4, 8)]
    for path, side in zip(paths, (4, 8), strict=True):
        path.write_text(generate_edge_list(f"torus {side} {side}"))
    options = f"--sublattices auto --fugacity 1:20:5 --seed 1 --threads 1 --plot {tmp_path / 'scan.svg'}"
    status, output, summary = run_command(f"scan {paths[0]} {paths[1]} {options}")
    rows = list(csv.DictReader(output.splitlines()))
    assert (status, [row["name"] for row in rows]) == (0, [str(path) for path in paths for _ in range(5)])
    assert list(rows[0])[10:15] == [
        "vertices",
        "order_parameter",
        "susceptibility",
        "binder_cumulant",
        "name",
    ]
    assert "the Binder cumulants cross at λ = " in summary and (tmp_path / "scan.svg").stat().st_size


def test_a_proof_that_is_too_slow_leaves_time_for_the_estimate():
    class EndlessMethod(isampler.Method):
        name, goals = "endless", {"count": "exact"}

        def estimate_cost(self, model, task):
            return isampler.Cost(1.0)

        def propose_plans(self, submodel, task, limits, planning):
            remaining_seconds.append(planning.context.remaining_seconds)
            raise isampler.CutShort("the time limit was reached")

    remaining_seconds = []
    result = isampler.count(
        isampler.generate("torus", 6, 6), method=EndlessMethod(), best_effort=True, time_limit=1000, seed=1
    )
    assert remaining_seconds[0] <= 500 and result.diagnostics.converged
