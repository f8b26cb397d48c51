"""Short writes and signals lose no result, and exact digits are correct."""

import os
import signal
import subprocess

import pytest
from cli_helpers import KARATE, PROGRAM, run_command

resource = pytest.importorskip("resource")
UNBUFFERED = os.environ | {"PYTHONUNBUFFERED": "1"}


@pytest.mark.parametrize(
    "arguments",
    ["count", "sample -n 9", "marginals --csv", "sample --steps 9 --trace t", "mixing --matrix m"],
)
def test_a_short_write_is_an_error(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "p edge 3 1\ne 1 2\n"
    assert run_command(arguments, graph)[0] == 0  # compiles the kernels without the limit
    with open("output", "wb") as output:
        process = subprocess.run(
            [*PROGRAM, *arguments.split()],
            input=graph.encode(),
            stdout=subprocess.PIPE if "--trace" in arguments or "--matrix" in arguments else output,
            stderr=subprocess.PIPE,
            env=UNBUFFERED | {"PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1)),
        )
    assert process.returncode == 2 and b"write failed" in process.stderr


def test_a_short_write_to_a_nonblocking_pipe_is_completed():
    arguments = ["sample", KARATE, "-n", "20000", "--seed", "1", "-q"]
    process = subprocess.run(
        [*PROGRAM, *arguments],
        capture_output=True,
        env=UNBUFFERED,
        preexec_fn=lambda: os.set_blocking(1, False),
    )
    assert (process.returncode, process.stdout.count(b"\n")) == (0, 20000)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_keeps_the_finished_rows(name, tmp_path):
    os.mkfifo(blocked := tmp_path / "blocked")
    (tmp_path / "a").write_text("p edge 200 0\n")
    command = [*PROGRAM, "count", tmp_path / "a", KARATE, blocked, "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, blocked.open("w"):
        process.send_signal(getattr(signal, name))
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert [line.split()[0] for line in output.splitlines()] == [str(2**200), "13393054"]


def test_an_exact_logarithm_near_zero_has_no_wrong_digit():
    output = run_command(f"count {KARATE} --fugacity 1e-100 --log")[1]
    assert set(output) == {"0", "."}


def test_weights_from_a_pipe_apply_to_every_graph(tmp_path):
    (graph := tmp_path / "graph").write_text("a b\nb c\n")
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "w") as pipe:
        pipe.write("a 2\n")
    with open(read_descriptor):
        output = run_command(f"count {graph} {graph} --weights /dev/fd/{read_descriptor}")[1]
    assert [line.split()[0] for line in output.splitlines()] == ["7", "7"]
