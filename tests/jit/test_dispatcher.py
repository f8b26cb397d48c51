import os
import subprocess
import sys

import numpy as np
import pytest

from isampler.jit.bit_parallel import sum_over_members

PROGRAM = """
import sys, isampler, numpy as np
from isampler.jit.bit_parallel import sum_over_members
compiled, totals = [], np.zeros(512, np.int64)
isampler.compile_listeners.append(lambda: compiled.append(1))
sum_over_members(np.full((1, 8), 2, np.uint64), np.ones(1, np.int64), totals)
print(totals[:3], bool(compiled))
assert "numba" not in sys.modules
"""
COMPILED, LOADED = "[0 1 0] True", "[0 1 0] False"


def run_program(cache_directory, program=PROGRAM, **variables):
    environment = os.environ | {"ISAMPLER_CACHE": str(cache_directory), **variables}
    process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    return (process.stdout + process.stderr).strip()


def test_second_run_compiles_only_if_the_cache_is_corrupt(tmp_path):
    assert [run_program(tmp_path), run_program(tmp_path)] == [COMPILED, LOADED]
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert [run_program(tmp_path), run_program(tmp_path)] == [COMPILED, LOADED]


def test_kernels_run_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert run_program(tmp_path / "file" / "cache") == COMPILED


def test_bounds_are_checked_on_request(tmp_path):
    assert "IndexError" in run_program(tmp_path, PROGRAM.replace("ones(1", "ones(2"), NUMBA_BOUNDSCHECK="1")


def test_strided_array_is_rejected():
    with pytest.raises(TypeError, match="contiguous"):
        sum_over_members(*[np.zeros(8, np.int64)[::2]] * 3)


def test_generic_processor_gives_the_same_results(tmp_path):
    program = """
import hashlib, isampler, networkx as nx
grid, triangles = nx.grid_2d_graph(12, 12), nx.line_graph(nx.grid_2d_graph(12, 12))
print(isampler.count(grid, method="anneal", fugacity=0.7, seed=1).log_lower, isampler.count(grid).count)
print(hashlib.sha256(isampler.sample(triangles, fugacity=1.1, samples=600, seed=1).packed).hexdigest())
"""
    native = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert run_program(tmp_path, program, NUMBA_CPU_NAME="generic") == native.stdout.strip()
