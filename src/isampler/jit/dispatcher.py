"""Declaring kernels and calling them.

Importing Numba and loading its own cache takes longer than most counts. So Numba compiles each kernel once,
on first use and in a separate process, and isampler loads the stored machine code.

A kernel is a plain function under `@kernel`, and the functions that it calls are under `@inline_function`.
It takes C-contiguous arrays, ints, floats and (named) tuples of them, and returns None, an int or a float.
It runs without the GIL. With NUMBA_BOUNDSCHECK=1, an index out of bounds raises IndexError.

The compiler finds a kernel by its `__module__` and `__name__`, so importing that module must declare it.
"""

import ctypes
import struct
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from isampler.jit import cache, client, target
from isampler.jit.cache import CompileRequest, Mode, Signature

_INTEGER_TYPE = (int,)

inline_functions: list[Callable[..., Any]] = []
kernels: dict[tuple[str, str], Callable[..., Any]] = {}
compile_listeners: list[Callable[[], None]] = []


# The loop with which a thread claims and runs the tasks of a launch. See `task_kernel`.
TaskKernel = Callable[..., int]


def inline_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`."""
    inline_functions.append(function)
    return function


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Run `function` as machine code, compiled for each signature that it is called with."""
    return cast(Function, _create_dispatcher(function, "kernel", function.__annotations__["return"]))


def task_kernel(function: Callable[..., None]) -> TaskKernel:
    """Declare `function(task, *arguments)` for `Backend.launch`."""
    return _create_dispatcher(function, "tasks", int)


def _create_dispatcher(function: Callable[..., Any], mode: Mode, return_type: object) -> Callable[..., Any]:
    kernels[function.__module__, function.__name__] = function
    entry_points: dict[Signature, target.EntryPoint] = {}
    result_type = ctypes.c_double if return_type is float else ctypes.c_int64

    @wraps(function)
    def dispatch(*arguments: Any) -> Any:
        frame: list[int] = []
        signature = _flatten_arguments(arguments, frame)
        if signature not in entry_points:
            entry_points[signature] = target.load_object_code(_get_code(function, signature, mode))
        result = result_type()
        if entry_points[signature](struct.pack(f"{len(frame)}q", *frame), ctypes.byref(result)) > 0:
            raise IndexError(f"index out of bounds in {function.__name__}")
        return None if return_type is None else result.value

    return dispatch


def _flatten_arguments(values: tuple[Any, ...], frame: list[int]) -> Signature:
    """Append `values` to `frame` in Numba's calling convention, and return their types."""
    types: list[Any] = []
    for value in values:
        if type(value) is int:  # the most common type
            frame.append(value)
            types.append(_INTEGER_TYPE)
        elif isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("a kernel takes C-contiguous arrays only")
            frame += (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
            types.append((np.ndarray, value.dtype, value.ndim))
        elif isinstance(value, tuple):
            types.append((type(value), *_flatten_arguments(value, frame)))
        elif isinstance(value, float):
            frame += struct.unpack("q", struct.pack("d", value))
            types.append((float,))
        else:
            frame.append(int(value))
            types.append(_INTEGER_TYPE)
    return tuple(types)


def _get_code(function: Callable[..., Any], signature: Signature, mode: Mode) -> bytes:
    """Return the object code of a kernel from the cache, compiling it first if it is missing."""
    request = CompileRequest(function.__module__, function.__name__, signature, mode)
    path = cache.get_cache_path(request)
    if (code := cache.read_code(path)) is not None:
        return code
    for listener in compile_listeners:
        listener()
    return client.compile_kernel(request, path)
