"""Translates one marked function to LLVM IR with Numba. Imported only when the disk cache misses.

Each function is translated alone and calls the others by name. Numba would otherwise optimise a callee again
inside every caller, and leave references to its runtime in code that must load without it.
"""

import ctypes
from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, compiler_lock, registry

from catenate.core.records import Record
from catenate.jit.code import Code, c_signature
from catenate.jit.declare import symbol_of
from catenate.jit.numba_records import OPERATIONS, Pointer, SharedRecord, numba_type


class _Collector(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Keeps the IR that Numba produces, in place of optimising it."""

    def __init__(self) -> None:
        super().__init__(registry.cpu_target.target_context.codegen(), "catenate")
        self.texts: list[str] = []

    def add_ir_module(self, module: ir.Module) -> None:
        self.texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        if library.name != "nrt":  # Numba's runtime, which nothing here calls
            self.texts.append(library.get_llvm_str())


def _signature(function: Callable[..., Any]) -> Any:
    result, parameters = c_signature(function)
    return numba_type(result)(*map(numba_type, parameters))


def _stand_in(value: Any) -> Any:
    """What Numba should see in place of a global."""
    if hasattr(value, "linkage"):
        return types.ExternalFunction(symbol_of(value), _signature(value))
    if isinstance(value, Record):
        return SharedRecord(type(value))
    if isinstance(value, type) and issubclass(value, Record | ctypes.Array):
        return Pointer(value)  # type: ignore[no-untyped-call]
    return OPERATIONS.get(value, value) if callable(value) else value


def _flags() -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt = flags.debuginfo = flags.boundscheck = False
    flags.error_model = "numpy"
    return flags


def translate(function: Callable[..., Any], code: Code) -> list[str]:
    """Return the IR of `function`, and make `code` the C function that calls it."""
    scope: dict[str, Any] = {"min": min, "max": max, "int": int} | function.__globals__
    used = {name: scope[name] for name in function.__code__.co_names if name in scope}
    code.callees += [value for value in used.values() if hasattr(value, "linkage")]
    stand_ins = {name: _stand_in(value) for name, value in used.items()}
    variant = FunctionType(function.__code__, stand_ins | {"__name__": function.__module__})

    signature, context = _signature(function), registry.cpu_target.target_context
    with compiler_lock.global_compiler_lock:
        library = _Collector()
        result = compiler.compile_extra(
            context.typing_context,
            context,
            variant,
            signature.args,
            signature.return_type,
            _flags(),
            {},
            library,
        )
    body_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    body = ir.Function(code.module, body_type, result.fndesc.llvm_func_name)
    _, value = context.call_conv.call_function(
        code, body, signature.return_type, signature.args, code.function.args, attrs=("alwaysinline",)
    )
    if signature.return_type == types.void:
        code.ret_void()
    else:
        code.ret(value)
    return library.texts
