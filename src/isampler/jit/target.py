"""The host processor, and loading object code into this process."""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

lazy import llvmlite.binding as llvm

from isampler.errors import IsamplerError

EntryPoint = Callable[[bytes, object], int]  # takes the argument frame and a result pointer; returns a status

ENTRY_POINT_NAME = "isampler_entry"
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_void_p)
_engines: list[object] = []  # machine code lives as long as its execution engine
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):  # a child that was forked inside LLVM would deadlock on LLVM's lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class CompileError(IsamplerError):
    """A kernel could not be compiled or loaded."""


class Target(NamedTuple):
    """A code generation target. `triple` names the architecture and the operating system."""

    triple: str
    processor: str
    features: str


@cache
def get_host_target() -> Target:
    """Return this machine, or the processor that Numba's environment variables name."""
    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        name = os.environ.get("NUMBA_CPU_NAME")
        features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
        features = os.environ.get("NUMBA_CPU_FEATURES", features)
        return Target(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features)


def create_target_machine() -> Any:
    """Return LLVM's code generator for the host."""
    triple, processor, features = get_host_target()
    architecture = llvm.Target.from_triple(triple)
    return architecture.create_target_machine(processor, features, opt=3, codemodel="jitdefault", jit=True)


def load_object_code(code: bytes) -> EntryPoint:
    with _lock:
        try:
            llvm.check_jit_execution()
        except OSError as error:
            raise CompileError(
                f"this system denies the executable memory that kernels need: {error}"
            ) from None
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return _PROTOTYPE(engine.get_function_address(ENTRY_POINT_NAME))
