"""Compiling a kernel to self-contained object code. Only the compiler process imports this module."""

import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from isampler.jit import lowering  # noqa: F401 (registers the operations)
from isampler.jit.cache import Mode, Signature
from isampler.jit.dispatcher import inline_functions
from isampler.jit.numba_patches import patch_numba
from isampler.jit.ops import Array, add_atomic, compare_and_swap, is_cancelled, load_atomic
from isampler.jit.target import ENTRY_POINT_NAME, create_target_machine

# Without Numba's runtime there is no allocation and no reference counting to link against.
NUMBA_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
MAX_SPIN_COUNT = 200_000  # about 0.1 ms
_NUMBA_SYMBOL_PREFIXES = ("numba_", "numba.dynamic", ".numba.unresolved", "NRT_", "Py", "_Py", "_ZN")

patch_numba()
# LLVM then inlines every callee after simplifying it, which it does not do for a forced inlining.
llvm.set_option("isampler", "-inline-threshold=1000000")


def compile_function(function: Callable[..., Any], signature: Signature, mode: Mode) -> bytes:
    """Return an object file."""
    machine = create_target_machine()
    module, name = _translate_function(
        _create_task_loop(function) if mode == "tasks" else function, signature
    )
    parameter_types = _get_parameter_types(signature)
    actual_types = [str(element) for element in module.get_function(name).global_value_type.elements]
    if actual_types != ["i32", "ptr", "ptr", *parameter_types]:  # the status, the result and the exception
        raise TypeError("it passes arguments in a way that isampler does not know")
    entry = llvm.parse_assembly(_write_entry_point(name, parameter_types))
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(entry)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in (ENTRY_POINT_NAME, name):
            value.linkage = "internal"  # so that it is dropped after inlining
    module.verify()
    _optimize_module(module, machine)
    for value in (*module.functions, *module.global_variables):
        is_external = value.is_declaration or value.name.startswith("numba.dynamic")
        if is_external and value.name.startswith(_NUMBA_SYMBOL_PREFIXES):
            raise TypeError(f"the kernel needs {value.name}, which a process without Numba lacks")
    return bytes(machine.emit_object(module))


def _create_task_loop(function: Callable[..., None]) -> Callable[..., int]:
    """Return the loop with which each thread claims tasks in order. See `backends.Backend`."""
    inline_functions.append(function)

    def run_tasks(counters: Array, phase_starts: Array, end: int, cancel_flag: Array, arguments: Any) -> int:
        """Return 1 when no task is left to claim, or 0 after a long wait for another thread's task."""
        claimed, finished, spin_count = 0, len(counters) - 1, 0
        while spin_count < MAX_SPIN_COUNT:
            task = load_atomic(counters, claimed)
            if task >= end or is_cancelled(cancel_flag):
                return 1
            index = task % len(phase_starts)
            while load_atomic(counters, finished) < task - index + phase_starts[index]:
                spin_count += 1
                if spin_count >= MAX_SPIN_COUNT:
                    return 0
            if compare_and_swap(counters, claimed, task, task + 1):
                function(task, *arguments)
                add_atomic(counters, finished, 1)
                spin_count = 0
        return 0

    return run_tasks


def _translate_function(function: Callable[..., Any], signature: Signature) -> tuple[Any, str]:
    """Return Numba's unoptimized LLVM module, and the kernel's name in it."""
    while inline_functions:
        register_jitable(**NUMBA_OPTIONS)(inline_functions.pop())
    argument_types = tuple(map(_to_numba_type, signature))
    return_type = {None: types.void, int: types.int64, float: types.float64}[
        function.__annotations__["return"]
    ]
    compiled = numba.njit(return_type(*argument_types), **NUMBA_OPTIONS)(function).overloads[argument_types]
    sources, name = compiled.library.get_all_sources(), compiled.fndesc.mangled_name
    # A spilled word that straddles two cache lines can halve a loop's speed.
    sources[0] = re.sub(rf'(?m)^define .*@"?{re.escape(name)}"?\(.*\)', r"\g<0> alignstack(64)", sources[0])
    module, *callees = map(llvm.parse_assembly, sources)
    for callee in callees:
        module.link_in(callee)
    return module, name


def _optimize_module(module: Any, machine: Any) -> None:
    """Optimize each function, and then the module. Without the first round, tests stay inside hot loops."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    for function in module.functions:
        if not function.is_declaration:
            builder = llvm.create_pass_builder(machine, tuning)
            builder.getFunctionPassManager().run(function, builder)
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)


def _to_numba_type(argument_type: tuple[Any, ...]) -> Any:
    python_type, *details = argument_type
    if python_type is np.ndarray:
        return types.Array(numba.from_dtype(details[0]), details[1], "C")
    if issubclass(python_type, tuple):
        return types.BaseTuple.from_types([_to_numba_type(member) for member in details], python_type)
    return types.float64 if python_type is float else types.int64


def _get_parameter_types(signature: Signature) -> list[str]:
    """Return the LLVM type of each 8-byte slot of the argument frame."""
    parameter_types = []
    for python_type, *details in signature:
        if python_type is np.ndarray:  # two owners, the size, the item size, the data, the shape, the strides
            parameter_types += ["ptr", "ptr", "i64", "i64", "ptr", *["i64"] * 2 * details[1]]
        elif issubclass(python_type, tuple):
            parameter_types += _get_parameter_types(tuple(details))
        else:
            parameter_types.append("double" if python_type is float else "i64")
    return parameter_types


def _write_entry_point(name: str, parameter_types: list[str]) -> str:
    """Return LLVM code that loads each parameter from the frame and calls the kernel."""
    loads = "\n".join(
        f"%at{i} = getelementptr i64, ptr %frame, i64 {i}\n%value{i} = load {llvm_type}, ptr %at{i}, align 1"
        for i, llvm_type in enumerate(parameter_types)
    )
    values = "".join(f", {llvm_type} %value{i}" for i, llvm_type in enumerate(parameter_types))
    return f"""
        declare i32 @"{name}"({", ".join(["ptr", "ptr", *parameter_types])})
        define i32 @{ENTRY_POINT_NAME}(ptr %frame, ptr %result) {{
            %exception = alloca ptr
            {loads}
            %status = call i32 @"{name}"(ptr %result, ptr %exception{values}) noinline
            ret i32 %status
        }}"""
