"""Imports point one way, and the command line uses nothing that a Python user cannot."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import isampler

PACKAGE = Path(isampler.__file__).parent
LAYERS = [  # each may import only from those after it
    *("__main__", "cli", "api", "analysis", "planner", "methods", "mcmc", "stats", "io", "results"),
    *("graphs", "runtime", "jit", "errors", "option_types", "arrays"),
]
# Besides the public names, the command line needs the choices for --help and the formatting of numbers.
CLI_ALLOWED_MODULES = {
    *("errors", "option_types", "arrays", "io.registry", "graphs.generators", "runtime.number_format"),
}


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {get_module_name(path): path for path in PACKAGE.rglob("*.py")}


def iter_imports(module):
    """Yield every module that it imports, including inside functions."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in MODULES else node.module for member in members)


IMPORTS = {module: set(iter_imports(module)) for module in MODULES if module != "isampler"}
INTERNAL_IMPORTS = {
    module.removeprefix("isampler."): {name.removeprefix("isampler.") for name in names if name in IMPORTS}
    for module, names in IMPORTS.items()
}


def get_layer_index(module):
    return LAYERS.index(module.split(".")[0])


def test_imports_point_down_the_layers():
    assert not [
        (module, name)
        for module, names in INTERNAL_IMPORTS.items()
        for name in names
        if get_layer_index(name) < get_layer_index(module)
    ]


def test_imports_have_no_cycle():
    assert len(list(TopologicalSorter(INTERNAL_IMPORTS).static_order())) == len(INTERNAL_IMPORTS)


def test_the_command_line_calls_the_public_api_alone():
    used = {name for module, names in INTERNAL_IMPORTS.items() if module.startswith("cli") for name in names}
    assert {name for name in used if not name.startswith("cli")} <= CLI_ALLOWED_MODULES


def test_numba_is_imported_in_one_package():
    users = {module for module, names in IMPORTS.items() if any(name.startswith("numba") for name in names)}
    assert users and all(module.startswith("isampler.jit.") for module in users)


def test_every_public_name_loads():
    assert all(getattr(isampler, name) is not None for name in isampler.__all__)


def test_a_type_checker_catches_typos(tmp_path):
    lines = [
        "import isampler",
        "estimate: float | None = isampler.count([(1, 2)], method='anneal', fugacity=2).log_estimate",
        "isampler.cuont([(1, 2)])",
        "isampler.count([(1, 2)], method='aneal')",
        "isampler.count([(1, 2)], fugasity=2)",
        "isampler.count([(1, 2)]).log_estimat",
        "isampler.sample([(1, 2)], chain='glaber')",
        "isampler.mixing([(1, 2)]).uper",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    root = PACKAGE.parents[1]  # its settings and its cache
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"],
        capture_output=True,
        text=True,
        cwd=root if (root / "pyproject.toml").exists() else tmp_path,
    )
    flagged = {
        line.split("user.py:")[1].split(":")[0] for line in process.stdout.splitlines() if ": error" in line
    }
    assert flagged == {"3", "4", "5", "6", "7", "8"}, process.stdout
