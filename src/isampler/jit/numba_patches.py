"""Disabling the parts of Numba that kernels do not need. This modifies Numba in the compiler process only.

Numba optimizes every function three times and generates machine code for it, and repeats that inside each
caller. Here it only emits LLVM code, and `compiler` optimizes each kernel together with its callees.
"""

from typing import Any

from numba.core import codegen, compiler, compiler_machinery, cpu, ir, postproc, typed_passes, untyped_passes
from numba.core.runtime import rtsys

# These passes support closures, `with`, `raise`, array expressions, parallel loops and diagnostics.
_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    typed_passes.NopythonRewrites,
    typed_passes.DumpParforDiagnostics,
)


class SourceLibrary(codegen.JITCodeLibrary):
    """A function's unoptimized LLVM code, as text, and the libraries of the functions that it calls."""

    def __init__(self, *arguments: Any) -> None:
        codegen.CodeLibrary.__init__(self, *arguments)
        self.sources: list[str] = []
        self.callees: dict[SourceLibrary, None] = {}

    def add_ir_module(self, module: Any) -> None:
        self.sources.append(str(module))

    def add_linking_library(self, library: SourceLibrary) -> None:
        self.callees[library] = None

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def get_all_sources(self) -> list[str]:
        """Return the code of this function, and then of all its direct and indirect callees."""
        libraries = [self]
        for library in libraries:
            libraries += [callee for callee in library.callees if callee not in libraries]
        return [source for library in libraries for source in library.sources]


def patch_numba() -> None:
    for owner, name, value in [
        (codegen.JITCPUCodegen, "_library_class", SourceLibrary),
        (codegen.JITCPUCodegen, "set_env", _do_nothing),
        # Kernels count no references, so they need neither Numba's runtime nor a `del` after a last use.
        (rtsys, "initialize", _do_nothing),
        (cpu.CPUContext, "post_lowering", _do_nothing),
        (postproc.PostProcessor, "_insert_var_dels", _do_nothing),
        (ir.Inst, "_rec_list_vars", _list_variables),
        (compiler.DefaultPassBuilder, "define_nopython_pipeline", staticmethod(_create_pipeline)),
    ]:
        getattr(owner, name)  # raises if this version of Numba lacks the attribute
        setattr(owner, name, value)


def _do_nothing(*_: object, **__: object) -> None:
    pass


def _create_pipeline(state: Any, default: Any = compiler.DefaultPassBuilder.define_nopython_pipeline) -> Any:
    manager = compiler_machinery.PassManager("kernel")
    manager.passes += [step for step in default(state).passes if step[0] not in _UNUSED_PASSES]
    manager.finalize()
    return manager


def _list_variables(instruction: Any, values: Any) -> list[Any]:
    """A faster version of the method that Numba calls most often."""
    variables = []
    for value in values.values() if type(values) is dict else values:
        value_type = type(value)
        if value_type is ir.Var:
            variables.append(value)
        elif value_type in (list, tuple, dict):
            variables += _list_variables(instruction, value)
        elif isinstance(value, ir.Inst):
            variables += value.list_vars()
    return variables
