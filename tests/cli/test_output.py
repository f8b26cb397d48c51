"""The commands' output: results are complete, estimates are supported, and labels are escaped."""

import io
import json
import os
import subprocess

import networkx as nx
import pandas as pd
import pytest
from cli_helpers import KARATE, PROGRAM, generate_edge_list, run_command

import isampler

PATH_EDGES = "1 2\n2 3\n"


@pytest.mark.parametrize(
    "command",
    ["count", "sample", "mixing", "marginals", "polynomial", "info", "count --method edges --dry-run"],
)
def test_every_json_object_has_the_version_and_the_notes(command):
    for line in run_command(f"{command} --json", "1 2\n2 3\n3 3\n")[1].splitlines():
        fields = json.loads(line)
        assert fields["version"] == isampler.__version__
        assert any("loop" in note for note in fields["notes"])


@pytest.mark.parametrize("function", ["count", "sample", "mixing", "marginals", "polynomial", "info"])
def test_every_result_has_the_notes(function):
    notes = getattr(isampler, function)([(1, 2), (2, 2), (2, 3), (4, 5)], largest_component=True).notes
    assert "loop" in " ".join(notes) and "3 of 5 vertices" in " ".join(notes)


@pytest.mark.parametrize("command", ["count", "sample", "marginals", "mixing", "polynomial"])
def test_result_is_printed_when_standard_error_is_closed(command):
    arguments = [*PROGRAM, command, KARATE, *(["--seed", "1"] if command != "polynomial" else [])]
    expected = subprocess.run(arguments, capture_output=True).stdout
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    stream_options = [{"stderr": write_descriptor}]
    if os.name == "posix":
        stream_options.append({"preexec_fn": lambda: os.close(2)})
    for options in stream_options:
        process = subprocess.run(arguments, stdout=subprocess.PIPE, **options)
        assert expected and (process.returncode, process.stdout) == (0, expected)
    os.close(write_descriptor)


@pytest.mark.skipif(os.name != "posix", reason="only POSIX starts a process with a closed stream")
def test_closed_standard_output_exits_2():
    process = subprocess.run(
        [*PROGRAM, "count", KARATE], stderr=subprocess.PIPE, text=True, preexec_fn=lambda: os.close(1)
    )
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    "command",
    [
        "count --method edges --trace",
        "sample --steps 5 --trace",
        "mixing --matrix",
        "mixing --coupling --trace",
        "marginals --plot",
    ],
)
def test_output_file_cannot_overwrite_an_input(command, tmp_path):
    graph, link = tmp_path / "graph.svg", tmp_path / "link.svg"
    graph.write_text(PATH_EDGES)
    os.link(graph, link)
    for arguments in (f"{graph} {graph}", f"{link} {graph}", f"{link} {KARATE} --weights {graph}"):
        status, _, message = run_command(f"{command} {arguments}")
        assert (status, "overwrite" in message) == (2, True)
    with graph.open() as redirected:
        process = subprocess.run([*PROGRAM, *command.split(), link], stdin=redirected, capture_output=True)
    assert process.returncode == 2
    assert graph.read_text() == PATH_EDGES


def test_immediate_timeout_gives_bounds_and_no_estimate():
    grid = generate_edge_list("grid 60 60")
    status, output, _ = run_command("count --time-limit 1e-6 --json", grid)
    fields = json.loads(output)
    assert (status, fields["log_estimate"]) == (3, None)
    assert fields["log_lower"] < 1475 < fields["log_upper"]
    status, output, summary = run_command("count --time-limit 1e-6 --best-effort", grid)
    assert (status, output[:2]) == (3, ">=")
    assert "--time-limit" in summary and "--best-effort" not in summary
    fields = json.loads(run_command("marginals --time-limit 1e-6 --json", grid)[1])
    assert fields["mean_size"] is None and set(fields["marginals"].values()) == {None}
    assert fields["mean_size_interval"][0] < 820 < fields["mean_size_interval"][1]
    assert run_command("marginals --time-limit 1e-6 --best-effort", grid)[:2] == (3, "")


def test_inapplicable_method_gives_no_estimate_and_a_valid_hint():
    regular_graph = generate_edge_list("regular 600 3")
    status, output, summary = run_command("count --method exact --json", regular_graph)
    assert (status, json.loads(output)["log_estimate"]) == (3, None)
    assert "--method auto" in summary
    assert run_command("count --method auto", regular_graph)[0] == 0


def test_interruption_keeps_the_finished_rows():
    def raise_interrupt(progress):
        stages.append(progress.stage)
        if stages.count("reducing") == 2:
            raise KeyboardInterrupt

    stages = []
    with pytest.raises(isampler.Interrupted, match=r"^$") as raised:
        isampler.count_at(nx.cycle_graph(9), [1, 2, 3], method="anneal", progress=raise_interrupt)
    results = (*raised.value.finished, raised.value.result)
    assert [result.guarantee for result in results] == ["proven", "unproven"]


def test_spreadsheet_formulas_are_escaped():
    output = run_command("marginals --format edgelist --no-header", "=1+1 -2\n")[1]
    assert output == "'=1+1\t0.333333333\n-2\t0.333333333"


@pytest.mark.parametrize("command", ["count", "marginals"])
@pytest.mark.parametrize("fugacity", ["1e-320", "1e-400"])
def test_subnormal_fugacity_exits_2(command, fugacity):
    assert run_command(f"{command} --include 1 --fugacity {fugacity}", PATH_EDGES)[:2] == (2, "")


@pytest.mark.parametrize("command", ["count", "count --method anneal", "marginals --method coupling"])
@pytest.mark.parametrize("option", ["--eps 1e-100", "--delta 1e-100 --eps 0.3"])
def test_extreme_tolerances_exit_0_or_3(command, option):
    assert run_command(f"{command} {option} --seed 1", generate_edge_list("cycle 7"))[0] in (0, 3)


def read_table(arguments, text=None):
    return pd.read_csv(io.StringIO(run_command(arguments, text)[1]))


def test_csv_output_is_readable_by_pandas(tmp_path):
    count_table = read_table(f"count {KARATE} {tmp_path / 'missing'} --fugacity 1,2 --csv")
    assert count_table["guarantee"].tolist() == ["exact", "exact", "error"]
    assert count_table["count"].tolist()[:2] == [13393054, 61277320185]
    marginals = read_table("marginals --csv", 'source,target\n"a,b",=c\n=c,"d""e"\n')
    assert marginals["label"].tolist() == ["a,b", "'=c", 'd"e']
    assert marginals["marginal"].tolist() == [0.4, 0.2, 0.4]
    assert read_table("polynomial --csv", PATH_EDGES)[["size", "count"]].values.tolist() == [
        [0, 1],
        [1, 3],
        [2, 1],
    ]
    assert read_table("info --csv", PATH_EDGES).loc[0, "edges"] == 2


def test_indices_prints_merrifield_simmons_and_hosoya():
    indices = read_table("count --indices --format smiles", "CCCC butane\nc1ccccc1 benzene\n")
    assert indices.values.tolist() == [["butane", 8, 5, "exact"], ["benzene", 18, 18, "exact"]]


def test_oversized_plot_exits_2_before_computing(tmp_path):
    status, output, message = run_command(
        f"marginals --line-graph --plot {tmp_path / 'a.png'}", generate_edge_list("grid 240 240")
    )
    assert (status, output, "100,000" in message) == (2, "", True)
