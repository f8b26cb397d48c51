"""Run the tests with the lowest version that pyproject.toml allows of each direct dependency.

    python scripts/lowest.py [pytest's arguments]

It needs uv, and builds a temporary environment for the Python in .python-version. The
testing tools are the newest compatible versions.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = ("--extra=chem", "--extra=cluster", "--extra=plot")


def run_uv(*arguments: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *arguments], cwd=ROOT, check=True)


def create_environment(directory: Path) -> Path:
    """Create a virtual environment in `directory`, and return the path of its interpreter."""
    constraints = directory / "constraints.txt"
    python = directory / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run_uv("venv", directory / "venv")
    options = (f"--python={python}", "--only-binary=:all:", "--resolution=lowest-direct", *EXTRAS)
    run_uv("pip", "compile", *options, "pyproject.toml", "-o", constraints)
    run_uv("pip", "install", f"--python={python}", "--constraint", constraints, "--editable", ".[dev]")
    subprocess.run(["uv", "pip", "tree", "--depth=1", "--package=isampler", f"--python={python}"], check=True)
    return python


def main() -> int:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        python = create_environment(Path(directory))
        environment = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run([python, "-m", "pytest", *sys.argv[1:]], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
