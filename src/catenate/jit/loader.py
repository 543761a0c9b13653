"""Loads units of machine code, from the disk cache where possible. Loaded code is never freed."""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from catenate.core import diskcache
from catenate.core.records import F, keep_forever, python_api
from catenate.jit.code import c_signature, is_integer
from catenate.jit.declare import symbol_of
from catenate.jit.target import target, target_machine

_FOLDERS_WITH_COMPILED_CODE = ("core", "jit", "backends/cpu")

_addresses: dict[str, int] = {}
LOCK = threading.RLock()
# A child must not inherit a compilation that another thread has half done.
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


@cache
def fingerprint() -> str:
    """Everything that the machine code depends on."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for folder in _FOLDERS_WITH_COMPILED_CODE:
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    triple, cpu, features = target()
    return repr((digest.hexdigest(), sys.version_info[:2], llvmlite.__version__, triple, cpu, sorted(features)))


@cache
def _engine() -> binding.ExecutionEngine:
    return keep_forever(binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine()))


def _build(function: Callable[..., Any]) -> bytes:
    """A line that names the units that must be loaded first, then the object file."""
    from catenate.jit import linker

    module, units = linker.link(function)
    return " ".join(map(symbol_of, units)).encode() + b"\n" + bytes(target_machine().emit_object(module))


def address(function: Callable[..., Any]) -> int:
    """Where the machine code of a unit starts."""
    symbol = symbol_of(function)
    with LOCK:
        if symbol not in _addresses:
            key = f"{symbol} {fingerprint()}"
            stored = diskcache.read(key)
            if stored is None:
                stored = _build(function)
                diskcache.write(key, stored)
            needs, _, machine_code = stored.partition(b"\n")
            for need in needs.decode().split():
                module, _, name = need.rpartition(".")
                address(getattr(import_module(module), name))
            _engine().add_object_file(binding.ObjectFileRef.from_data(machine_code))
            _engine().finalize_object()
            _addresses[symbol] = _engine().get_function_address(symbol)
        return _addresses[symbol]


@cache
def _callable(function: Callable[..., Any], holds_gil: bool) -> Any:
    result, parameters = c_signature(function)
    passed = [
        kind if is_integer(kind) or not issubclass(kind, ctypes.Structure) else ctypes.POINTER(kind)
        for kind in parameters
    ]
    return (ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE)(result, *passed)(address(function))


def native(function: F, holds_gil: bool = True) -> F:
    """The machine code of a unit, as a Python callable."""
    return _callable(function, holds_gil)  # type: ignore[no-any-return]


def take_reference(pointer: int) -> Any:
    """The object that machine code returned a new reference to."""
    thing = ctypes.cast(pointer, ctypes.py_object).value
    python_api("Py_DecRef", None, ctypes.c_void_p)(pointer)
    return thing
