"""Running the commands as a user does."""

import shlex
import sys
from pathlib import Path

from typer.testing import CliRunner

from isampler.cli.main import build_app

ROOT = Path(__file__).parents[1]
KARATE = (ROOT / "graphs" / "karate.edges").as_posix()
PROGRAM = [sys.executable, "-m", "isampler"]


def run_command(arguments, text=None):
    """Return the exit status, standard output and standard error. Backslashes are kept, for Windows paths."""
    words = shlex.split(arguments.replace("\\", "\\\\"))
    result = CliRunner().invoke(build_app(words[:1]), words, input=text, catch_exceptions=False)
    return result.exit_code, result.stdout.rstrip("\n"), result.stderr


def generate_edge_list(arguments):
    return run_command(f"generate {arguments} --seed 1")[1]
