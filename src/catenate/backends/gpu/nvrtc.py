"""Compiles variants for CUDA. This needs no GPU and no driver."""

import functools
from importlib import import_module
from typing import Any

from catenate.backends.gpu import dialects
from catenate.backends.gpu.records import Variant
from catenate.backends.gpu.source import generate
from catenate.core import diskcache

# Exact arithmetic, and no warnings of unused helpers.
_OPTIONS = ("--fmad=false", "--ftz=false", "--prec-div=true", "--diag-suppress=177")
_EXTRA = "CUDA needs NVIDIA's Python bindings and NVRTC: in catenate's folder, pip install '.[cuda]'"


@functools.cache
def bindings(name: str) -> Any:
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise ImportError(_EXTRA) from error


def checked(returned: tuple[Any, ...], action: str) -> Any:
    """The value that a function of the bindings returns after its status, if it has one."""
    status = returned[0]
    if status:
        raise (MemoryError if "OUT_OF_MEMORY" in status.name else RuntimeError)(f"cannot {action}: {status.name}")
    return returned[-1]


@functools.cache
def _version() -> tuple[int, ...]:
    try:
        return tuple(bindings("nvrtc").nvrtcVersion()[1:])
    except RuntimeError as error:
        raise ImportError(_EXTRA) from error


def _fetch(program: Any, what: str) -> bytes:
    nvrtc = bindings("nvrtc")
    content = bytearray(checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program), f"size the {what}"))
    checked(getattr(nvrtc, f"nvrtcGet{what}")(program, content), f"read the {what}")
    return bytes(content)


def compile_source(source: str, architecture: int, output: str = "CUBIN") -> bytes:
    """`architecture` is a compute capability, such as 90. `output` may also be "PTX"."""
    nvrtc = bindings("nvrtc")
    options = [option.encode() for option in (f"--gpu-architecture=sm_{architecture}", *_OPTIONS)]
    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), b"moves.cu", 0, [], []), "start NVRTC")
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = _fetch(program, "ProgramLog").decode().rstrip("\0")
            raise RuntimeError(f"NVRTC cannot compile the kernels for sm_{architecture}: {log}")
        return _fetch(program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def machine_code(variant: Variant, architecture: int, device: str) -> bytes:
    source = generate(variant, dialects.cuda)
    key = f"cuda {_version()} {device} {architecture} {_OPTIONS} {source}"
    if (code := diskcache.read(key)) is None:
        code = compile_source(source, architecture)
        diskcache.write(key, code)
    return code
