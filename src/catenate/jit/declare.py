"""Ways to reach, from compiled functions, what Python cannot say: C functions, LLVM IR and global memory."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import binding

from catenate.core.records import F, Record

R = TypeVar("R", bound=Record)

_calloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(("calloc", ctypes.pythonapi))


def _mark(function: F, **marks: Any) -> F:
    vars(function).update(marks)
    return function


def external(function: F) -> F:
    """Declare the C function of this name. A leading underscore is part of the name."""
    return _mark(function, linkage="external")


def emitted(emit: Callable[..., Any], linkage: str = "inline") -> Callable[[F], F]:
    """Declare a function whose body `emit(code, *arguments)` writes in LLVM IR."""
    return lambda function: _mark(function, linkage=linkage, emit=emit)


def indirect(function: F) -> F:
    """Declare a call through a pointer, which is the first parameter."""
    return emitted(lambda code, pointer, *arguments: code.call_pointer(pointer, arguments))(function)


def address_of(function: Callable[..., Any]) -> int:
    """In compiled code, the address of a compiled function."""
    raise NotImplementedError


def symbol_of(thing: Any) -> str:
    if getattr(thing, "linkage", None) == "external":
        return str(thing.__name__)
    return f"{thing.__module__}.{thing.__qualname__}"


def immortal(kind: type[R]) -> R:
    """A zeroed record that is never freed, because arrays and helper threads outlive modules."""
    address = _calloc(1, ctypes.sizeof(kind) + 64)
    return kind.from_address(address + -address % 64)


def shared(kind: type[R]) -> R:
    """The one instance of `kind`, which compiled code reaches by the name of the global that holds it."""
    instance = immortal(kind)
    binding.add_symbol(symbol_of(kind), ctypes.addressof(instance))
    return instance
