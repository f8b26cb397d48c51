"""The commands, as a user runs them."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time

import networkx as nx
import pytest
from cli_helpers import KARATE, PROGRAM, ROOT, generate_edge_list, run_command

import isampler
from isampler import __version__

SAMPLE_JSON = f'{{"schema": 1, "version": "{__version__}", "notes": [], "guarantee": "exact", '


def test_example_graphs_match_their_readme():
    rows = re.findall(
        r"^\| `(.+?)` \| (\d+) \| (\d+) \| (\d+) \|", (ROOT / "graphs" / "README.md").read_text("utf-8"), re.M
    )
    assert len(rows) >= 12
    for name, vertex_count, edge_count, count in rows:
        fields = json.loads(run_command(f"count {ROOT / 'graphs' / name} --json")[1])
        assert (fields["vertices"], fields["edges"], fields["count"]) == (
            int(vertex_count),
            int(edge_count),
            count,
        )


@pytest.mark.parametrize(
    ("arguments", "text", "expected"),
    [
        ("count", "C#,F#\nF#,Go\n", "5"),
        ("count -", "1 2\n2 3\n", "5"),
        ("count", "p edge 4 1\ne 1 2\n", "12"),
        ("count --fugacity 0.5,1,2", "1 2\n", "2.0000000000000\t0.5\n3\t1\n5\t2"),
        ("count --include 1 --include 2", "1 2\n", "0"),
        ("count --log", "1 2\n", "1.098612288668"),
        ("polynomial", "1 2\n2 3\n", "1 3 1"),
        ("marginals --no-header", "[bold] b\n", "[bold]\t0.333333333\nb\t0.333333333"),
        ("sample --include [bold] --include 'x y'", '[bold],b\nb,"x y"\n', "'[bold]' 'x y'"),
        (
            "sample --size 1 --json --no-header --exclude b",
            'é"\x1b b\n',
            SAMPLE_JSON + '"set": ["\\u00e9\\"\\u001b"]}',
        ),
        ("sample --no-header --include 'a\x1b[2J'", "a\x1b[2J b\n", "$'a\\x1b[2J'"),
        ("mixing --exact --chain toggle", "p edge 2 0\n", "inf"),
    ],
)
def test_small_graph_gives_expected_output(arguments, text, expected):
    assert re.sub(r"(?<=2\.0{10})0*", "000", run_command(arguments, text)[1]) == expected


def test_json_has_the_documented_keys():
    keys = {
        "count": "guarantee count log_estimate log_lower log_upper eps delta method "
        "seed name vertices edges seconds updates",
        "sample": "set",
        "mixing --exact": "guarantee chain lower upper eps seed states spectral_gap irreducible aperiodic",
        "marginals": "guarantee marginals intervals",
        "polynomial": "coefficients",
        "info": "vertices edges isolated loops components max_degree method",
    }
    for command, expected in keys.items():
        fields = json.loads(run_command(f"{command} --json", "1 2\n2 3\n")[1])
        assert fields["schema"] == 1
        assert set(expected.split()) <= set(fields)


def test_unproven_count_prints_a_bound_unless_best_effort():
    cube = generate_edge_list("hypercube 9")
    status, output, summary = run_command("count --method anneal --eps 0.5 --seed 1", cube)
    assert (status, output[:2]) == (3, ">=")
    assert "unproven, with no estimate" in summary and "--best-effort" in summary
    status, estimate, _ = run_command("count --method anneal --eps 0.5 --seed 1 --best-effort", cube)
    assert status == 0
    assert float(output[2:]) < float(estimate)


def test_batch_keeps_its_order_and_continues_after_errors(tmp_path):
    batch_path = tmp_path / "many.g6"
    records = [nx.to_graph6_bytes(nx.path_graph(size), header=False) for size in (*range(1, 70), 120, 3)]
    batch_path.write_bytes(b"".join(records[:2]) + b"D?\n" + b"".join(records[2:]))
    status, output, messages = run_command(f"count {batch_path} {tmp_path / 'missing'} {KARATE}")
    counts = [1, 2]
    while len(counts) <= 120:
        counts.append(counts[-1] + counts[-2])
    expected = [2, 3, "error", *counts[3:70], counts[120], 5, "error", 13393054]
    assert [line.split("\t")[0] for line in output.splitlines()] == list(map(str, expected))
    assert (status, messages.count("error")) == (2, 2)
    assert run_command(f"sample {batch_path}")[0] == 2


@pytest.mark.parametrize(
    "arguments",
    [
        *("count missing.edges", "count --eps 1", "count --delta 0", "count --fugacity -1"),
        *("count --fugacity x", "count --trace t.csv", "count --weights missing", "count --max-memory lots"),
        *("sample --steps 1.5", "sample --chain swap", "sample --include 1 --include 2"),
        *("mixing --coupling --chain toggle", "marginals --plot x.gif", "generate lattice 3"),
    ],
)
def test_bad_usage_exits_2_with_a_message(arguments):
    status, output, message = run_command(arguments, "1 2\n")
    assert (status, output) == (2, "")
    assert "error" in message.lower()


def test_trace_and_matrix_files_have_expected_rows(tmp_path):
    def read_table(arguments, text="=a b\nb c\n"):
        status, output, _ = run_command(f"{arguments} {tmp_path / 'table.csv'} --seed 1", text)
        assert status == 0
        return output, list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))

    _, ratios = read_table("count --method edges --eps 0.01 --trace")
    assert [row["u"] for row in ratios] == ["'=a", "b"]
    assert [float(row["ratio"]) for row in ratios] == pytest.approx([3 / 4, 5 / 6], abs=0.01)
    state, steps = read_table("sample --steps 50 --trace")
    assert (len(steps), int(steps[-1]["size"])) == (50, len(state.split()))
    assert state == run_command("sample --steps 50 --seed 1", "=a b\nb c\n")[1]
    _, transitions = read_table("mixing --matrix")
    assert {
        row["to"]: float(row["probability"]) for row in transitions if row["from"] == "{b}"
    } == pytest.approx({"{}": 1 / 6, "{b}": 5 / 6})


def test_help_and_cached_count_do_not_import_numba():
    for arguments in (["--help"], ["count", KARATE]):
        command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
        _, process = (subprocess.run(command, capture_output=True, encoding="utf-8") for _ in range(2))
        assert process.returncode == 0 and "numba" not in process.stderr


def test_closed_pipe_exits_0_without_a_message():
    command = [*PROGRAM, "sample", KARATE, "-n", "1e9", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().endswith(b"\n")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_is_utf8_under_a_windows_code_page():
    process = subprocess.run(
        [*PROGRAM, "count", "--help"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (process.returncode, "ε" in process.stdout.decode()) == (0, True)


def test_interrupt_during_import_prints_no_traceback():
    program = """
import sys
from isampler.__main__ import main
class InterruptingFinder:
    def find_spec(*arguments): raise KeyboardInterrupt
sys.meta_path.insert(0, InterruptingFinder())
main()
"""
    process = subprocess.run([sys.executable, "-c", program, "count", KARATE], capture_output=True)
    assert (process.returncode, process.stderr) == (130, b"")


def test_terminal_as_standard_input_exits_2():
    controller, terminal = pytest.importorskip("pty", exc_type=ImportError).openpty()
    process = subprocess.run([*PROGRAM, "count"], stdin=terminal, capture_output=True, text=True)
    os.close(controller), os.close(terminal)
    assert process.returncode == 2
    assert "terminal" in process.stderr


@pytest.mark.parametrize("text", ["", "p edge 1000000000000 1\ne 1 2\n", "p edge 5 4\ne 1 2\ne 2 3\n"])
def test_malformed_file_exits_2_under_a_memory_limit(text):
    resource = pytest.importorskip("resource")
    limit_memory = lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))  # noqa: E731
    process = subprocess.run(
        [*PROGRAM, "count"], input=text, capture_output=True, text=True, preexec_fn=limit_memory
    )
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)


@pytest.mark.skipif(os.name != "posix", reason="it sends a POSIX signal")
def test_sigint_prints_the_bounds(tmp_path):
    """The cubic grid, whose ln Z is about 2950.85, would take hours at this `eps`."""
    (tmp_path / "grid").write_text(generate_edge_list("grid 20 20 20"))
    command = [*PROGRAM, "count", KARATE, tmp_path / "grid", "--eps", "0.0001", "--log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while "exact" not in process.stderr.readline():
            assert process.poll() is None
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        try:
            last_line = process.communicate(timeout=60)[0].splitlines()[-1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert 0 < float(last_line.split()[0].removeprefix(">=")) < 2951


@pytest.mark.parametrize(
    ("option", "keyword", "expected"),
    [
        ("--encoding cp1252", "encoding", "cp1252"),
        ("--comments keep", "comments", "keep"),
        ("--labels casefold", "labels", "casefold"),
        ("--weight-attribute rate", "weight_attribute", "rate"),
        ("--box 3,4", "box", "3,4"),
        (f"--fugacity {2**53 + 1}", "fugacity", 2**53 + 1),
    ],
)
def test_options_are_passed_to_the_library_unchanged(option, keyword, expected, monkeypatch):
    def record_keywords(graph, **keywords):
        calls.append(keywords)
        raise isampler.InputError("recorded")

    calls, graph = [], isampler.read_graph([(1, 2)])
    monkeypatch.setattr(isampler, "read_graph", lambda _, **keywords: calls.append(keywords) or graph)
    monkeypatch.setattr(isampler, "marginals", record_keywords)
    assert run_command(f"marginals {option}", "1 2\n")[0] == 2
    read_keywords, marginals_keywords = calls
    assert (marginals_keywords if keyword == "fugacity" else read_keywords)[keyword] == expected
