"""Compiled code on disk, under a file name that changes with everything that the code depends on."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

lazy import llvmlite

from isampler import __version__
from isampler.jit.target import get_host_target

Signature = tuple[Any, ...]  # the types of a call's arguments
Mode = Literal["kernel", "tasks"]  # a plain kernel, or the loop over a task kernel's tasks

_IMPORT = re.compile(rb"\n\s*from (isampler[\w.]*\.(?:jit|kernels|semirings)\b[\w.]*) import (\([^)]*|.*)")
_HOST_ONLY_MODULES = {f"isampler.jit.{name}" for name in ("backends", "cache", "dispatcher", "target")}
_SOURCE_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_DIGEST_SIZE = 32


class CompileRequest(NamedTuple):
    module: str
    name: str
    signature: Signature
    mode: Mode


def get_cache_path(request: CompileRequest) -> Path:
    versions = __version__, llvmlite.__version__, _hash_numba_version()
    settings = versions, get_host_target(), os.environ.get("NUMBA_BOUNDSCHECK"), request
    key = hashlib.sha256(_hash_sources(request.module) + repr(settings).encode()).hexdigest()[:24]
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache_directory = os.environ.get("ISAMPLER_CACHE") or os.path.join(cache_home, "isampler")
    return Path(os.path.abspath(cache_directory), f"{request.module}.{request.name}.{key}")


def read_code(path: Path) -> bytes | None:
    """Return the stored code, or None if it is missing or fails its checksum."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST_SIZE:]).digest() == content[:_DIGEST_SIZE]:
            return content[_DIGEST_SIZE:]
    return None


def write_code(path: Path, code: bytes) -> None:
    with suppress(OSError):  # without a writable cache, each process compiles for itself
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)


@cache
def _hash_numba_version() -> bytes:
    """Hash Numba's version file, since importing Numba or reading its metadata would slow every start."""
    spec = find_spec("numba")
    with suppress(OSError):
        if spec and spec.origin:
            return hashlib.sha256(Path(spec.origin).with_name("_version.py").read_bytes()).digest()
    return b""


@cache
def _hash_sources(module: str) -> bytes:
    """Hash the compiler, `module`, and every module of kernels that either imports."""
    digests: dict[str, bytes] = {}
    pending = [module, "isampler.jit.compiler"]
    while pending:
        name = pending.pop()
        if name not in digests and name not in _HOST_ONLY_MODULES:
            digests[name], imports = _scan_module(name)
            pending += imports
    return hashlib.sha256(b"".join(digests.values())).digest()


@cache
def _scan_module(module: str) -> tuple[bytes, list[str]]:
    """Return the digest and the imports of `module`. Both are empty for a name that is not a module."""
    stem = os.path.join(_SOURCE_ROOT, *module.split("."))
    try:
        with open(os.path.join(stem, "__init__.py") if os.path.isdir(stem) else f"{stem}.py", "rb") as file:
            source = file.read()
    except FileNotFoundError, NotADirectoryError:
        return b"", []
    imports = []
    for origin, members in _IMPORT.findall(source):
        imports.append(origin.decode())
        if os.path.isdir(os.path.join(_SOURCE_ROOT, *imports[-1].split("."))):  # `from package import module`
            imports += [(origin + b"." + member).decode() for member in re.findall(rb"\w+", members)]
    return hashlib.sha256(source).digest(), imports
