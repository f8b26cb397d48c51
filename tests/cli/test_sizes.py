"""The commands that count sets by size."""

import json

import pytest
from cli_helpers import run_command

PATH_EDGES = "a b\nb c\nc d\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("largest", "2\t3"),
        ("largest --levels 9", "2\t3\n1\t4\n0\t1"),
        ("largest --levels 9 --include b", "2\t1\n1\t1"),
        ("largest --csv", "name,size,count,guarantee\nstdin,2,3,exact"),
        ("polynomial --maximal", "0 0 3"),
        ("polynomial --maximal --line-graph", "0 1 1"),
        ("polynomial --maximal --exclude a --exclude b", "0"),
        ("count --maximal --exclude a --exclude b", "0"),
    ],
)
def test_command_prints_expected_counts(command, expected):
    assert run_command(command, PATH_EDGES)[:2] == (0, expected)


def test_batch_has_a_json_object_for_each_graph():
    output = run_command("largest --levels 2 --json --format graph6", "Bw\nB?\n")[1]
    rows = [json.loads(line) for line in output.splitlines()]
    assert [(row["sizes"], row["counts"]) for row in rows] == [([1, 0], ["3", "1"]), ([3, 2], ["1", "3"])]


def test_zero_levels_exits_2():
    status, _, message = run_command("largest --levels 0", PATH_EDGES)
    assert status == 2 and "levels" in message
