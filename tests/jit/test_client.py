"""The compiler processes, each time with an empty cache."""

import os
import subprocess
import sys

import pytest

from isampler.jit import cache, target

PRELUDE = """
import os, sys, threading, time, numpy as np
from isampler import ExecutionContext
from isampler.jit import client, target
from isampler.jit.bit_parallel import sum_over_members
def call_kernel(dtype=np.int64):
    totals = np.zeros(512, dtype)
    sum_over_members(np.full((1, 8), 5, np.uint64), np.full(1, 7), totals)
    return totals[:4].tolist()
"""
EXPECTED = "[7, 0, 7, 0]"


def run_program(cache_directory, program, **variables):
    environment = os.environ | {"ISAMPLER_CACHE": str(cache_directory), **variables}
    command = [sys.executable, "-c", PRELUDE + program]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    return (process.stdout or process.stderr).strip()


def test_compilation_ignores_user_settings_and_does_not_count_against_the_time_limit(tmp_path):
    program = """
target.get_host_target()
context = ExecutionContext(time_limit=1000)
output = context.run_job(lambda _: call_kernel())
print(output, context.elapsed_seconds < (time.monotonic() - context.started) / 2)
"""
    output = run_program(tmp_path, program, NUMBA_DISABLE_JIT="1", PYTHON_LAZY_IMPORTS="all")
    assert output == f"{EXPECTED} True"
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_child_forked_during_compilation_can_compile(tmp_path):
    program = """
threading.Thread(target=call_kernel).start()
while not client._pool.processes:
    time.sleep(0.001)
if os.fork() == 0:
    print(call_kernel(np.int32), flush=True)
    os._exit(0)
os.wait()
print(call_kernel())
"""
    assert run_program(tmp_path, program).splitlines() == [EXPECTED, EXPECTED]


def test_terminated_compiler_is_replaced(tmp_path):
    program = "call_kernel(); client._pool.processes.pop().kill(); print(call_kernel(np.int32))"
    assert run_program(tmp_path, program) == EXPECTED


def test_frozen_application_is_not_restarted_as_a_compiler(tmp_path):
    assert "is not a Python interpreter" in run_program(tmp_path, "sys.frozen = True; call_kernel()")
    # An application that embeds Python runs its own code again, in the compiler's environment.
    assert "is not a Python interpreter" in run_program(tmp_path, "call_kernel()", ISAMPLER_COMPILER="8")


def test_denied_executable_memory_raises_compile_error(monkeypatch):
    def deny_execution():
        raise OSError("cannot allocate executable memory")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", deny_execution)
    with pytest.raises(target.CompileError, match="denies the executable memory"):
        target.load_object_code(b"")


def test_unknown_calling_convention_raises_compile_error(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'isampler.jit.server' in sys.orig_argv:\n"
        "    from numba.core.datamodel.models import ArrayModel as Model\n"
        "    original = Model.__init__\n"
        "    def reverse_fields(self, *arguments):\n"
        "        original(self, *arguments)\n"
        "        self._fields, self._members = self._fields[::-1], self._members[::-1]\n"
        "        self._models = self._models[::-1]\n"
        "    Model.__init__ = reverse_fields\n"
    )
    message = run_program(tmp_path, f"sys.path.insert(0, {str(tmp_path)!r}); call_kernel()")
    assert "CompileError: cannot compile sum_over_members: Numba" in message and "passes arguments" in message


def test_cache_path_depends_on_the_target_and_the_numba_version(monkeypatch):
    request = cache.CompileRequest("isampler.jit.bit_parallel", "sum_over_members", (), "kernel")
    paths = {cache.get_cache_path(request)}
    for field in target.Target._fields:
        other = target.get_host_target()._replace(**{field: "other"})
        monkeypatch.setattr(cache, "get_host_target", lambda other=other: other)
        paths.add(cache.get_cache_path(request))
    assert cache._hash_numba_version()
    monkeypatch.setattr(cache, "_hash_numba_version", lambda: b"other")
    assert len(paths | {cache.get_cache_path(request)}) == 5


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="there is one compiler process for each core")
def test_first_count_compiles_concurrently_and_gives_the_result_of_a_later_one(tmp_path):
    program = """
import isampler
results = [isampler.count(isampler.generate("regular", 1200, 3, seed=1), seed=1, threads=2) for _ in range(2)]
print(len(client._pool.processes) > 1, results[0].log_lower == results[1].log_lower)
"""
    assert run_program(tmp_path, program) == "True True"
