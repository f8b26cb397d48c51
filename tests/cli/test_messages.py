"""Messages name options instead of Python parameters, and hints are true."""

import json
import re

import pytest
from cli_helpers import KARATE, generate_edge_list, run_command

from isampler.cli.main import COMMANDS
from isampler.cli.output.messages import rewrite_parameters
from isampler.errors import format_parameter

ARGUMENT_NAMES = [
    "max_memory",
    "header",
    "best_effort",
    "columns",
    "method",
    "samples",
    "scheduler",
    "include",
    "radius",
    "eps",
    "graphs",
    "fugacity",
]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("raise `max_memory`", "raise --max-memory"),
        ("pass `header=True` or `header=False`", "pass --header or --no-header"),
        ("`best_effort=True`, `best_effort=False`", "--best-effort, no --best-effort"),
        ("`columns='a,b'` or `columns=(1, 3)`", "--columns a,b or --columns 1,3"),
        (format_parameter("columns", "it's,`b` c"), "--columns 'it'\"'\"'s,`b` c'"),
        ("`method='edges'` and `method=\"auto\"`", "--method edges and --method auto"),
        ("`samples`, `executor`, `fugacities`, `graphs`", "--samples, --scheduler, --fugacity, GRAPH"),
        ("`include=['a', 'b c']`", "--include a --include 'b c'"),
        ("`radius=R` or `radius=1.5`", "--radius R or --radius 1.5"),
        ("the graph's `eps`'s rows' `header=True`", "the graph's --eps's rows' --header"),
        ("`unknown=1` and `isampler.count`", "`unknown=1` and `isampler.count`"),
        (
            "no vertex '`eps`' or \"it's `eps`\" in `include`",
            "no vertex '`eps`' or \"it's `eps`\" in --include",
        ),
        ("`eps`.csv, line 1: pass `header=True`", "`eps`.csv, line 1: pass --header"),
    ],
)
def test_parameters_are_rewritten_as_options(message, expected):
    assert rewrite_parameters(message, ARGUMENT_NAMES, ["`eps`.csv"]) == expected


def test_mixing_has_a_flag_for_each_method():
    assert rewrite_parameters("pass `method='coupling'`", ["coupling", "exact"]) == "pass --coupling"


def test_errors_name_options_on_standard_error_and_in_json():
    status, output, errors = run_command(f"count {KARATE} {KARATE} --eps 2 --json")
    assert status == 2 and "--eps" in errors and "`" not in errors + output
    assert "--eps" in json.loads(output.splitlines()[0])["error"]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_python_type(command):
    status, output, _ = run_command(f"{command} --help")
    assert status == 0 and not re.search(r"<[a-z]", output)


@pytest.mark.parametrize("options", ["--maximal --method exact", "--maximal --time-limit 1000"])
def test_a_refusal_gets_no_hint_that_cannot_help(options):
    status, _, errors = run_command(f"count {options} --seed 1", generate_edge_list("regular 300 6"))
    assert status == 3 and "try:" not in errors


def test_verbose_logs_the_planner_and_restores_the_logger():
    assert "isampler.planner: " in run_command("count --verbose -q", "1 2\n")[2]
    assert "isampler.planner" not in run_command("count", "1 2\n")[2]
