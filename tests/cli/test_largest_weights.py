"""`isampler largest` with weights."""

import json

import pytest
from cli_helpers import run_command


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "path.edges").write_text("a b\nb c\nc a2\na2 b\n")
    (tmp_path / "weights.txt").write_text("a 0.1\nb 0.3\nc 0.2\na2 0\n")


def test_text_json_and_csv_have_exact_decimals():
    command = "largest path.edges --weights weights.txt --levels 3"
    assert run_command(command)[:2] == (0, "0.3\t2\n0.2\t1\n0.1\t2")
    record = json.loads(run_command(f"{command} --json")[1])
    assert (record["weights"], record["counts"]) == (["0.3", "0.2", "0.1"], ["2", "1", "2"])
    header, row, *_ = run_command(f"{command} --csv")[1].splitlines()
    assert (header, row.split(",")[1:]) == ("name,weight,count,guarantee", ["0.3", "2", "exact"])


def test_every_graph_of_a_batch_gets_the_weights():
    status, output, _ = run_command("largest path.edges path.edges --weights weights.txt --json")
    assert (status, [json.loads(line)["weights"] for line in output.splitlines()]) == (0, [["0.3"]] * 2)


def test_weight_attribute_reads_the_weights_of_the_graph_file():
    text = "p edge 3 2\nn 1 2\nn 2 5\nn 3 3\ne 1 2\ne 2 3\n"
    assert run_command("largest - --format dimacs --weight-attribute weight", text)[:2] == (0, "5\t2")
