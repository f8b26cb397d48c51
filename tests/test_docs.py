"""The examples in the manual, run as written."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```console" in page.read_text("utf-8")
]


@pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_print_what_the_page_shows(page, tmp_path):
    shutil.copytree(ROOT / "graphs", tmp_path / "graphs")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    session = "".join(re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.S))
    for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.M):
        process = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert process.returncode == (3 if expected.startswith((">=", "inf")) else 0), process.stderr
        assert doctest.OutputChecker().check_output(expected, process.stdout, doctest.ELLIPSIS), (
            command,
            process.stdout,
        )


@pytest.mark.parametrize("page", ["python.md", "architecture.md"])
def test_python_examples(page):
    failed, attempted = doctest.testfile(str(ROOT / "docs" / page), module_relative=False, encoding="utf-8")
    assert attempted
    assert not failed
