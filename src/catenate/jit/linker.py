"""Gathers a unit and everything it calls into one optimised object file."""

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from typing import Any

from llvmlite import binding, ir

from catenate.jit.code import Code
from catenate.jit.declare import symbol_of
from catenate.jit.target import target, target_machine

Function = Callable[..., Any]

# Without "no-builtins" LLVM turns loops over a few words into calls of memcpy.
_ATTRIBUTES = ("nounwind", '"no-builtins"', '"prefer-vector-width"="512"', '"min-legal-vector-width"="512"')


@cache
def _frontend() -> Any:
    """An interrupted import would leave Numba broken for good, so Ctrl-C waits until it is over."""
    with ExitStack() as afterwards:
        if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(signal.SIGINT)):
            interrupts = afterwards.enter_context(ExitStack())
            usual = signal.signal(signal.SIGINT, lambda number, _: interrupts.callback(signal.raise_signal, number))
            afterwards.callback(signal.signal, signal.SIGINT, usual)
        return import_module("catenate.jit.frontend")


@cache
def _translate(function: Any) -> tuple[list[str], list[Function]]:
    """The IR of one function, and the functions that it calls."""
    code = Code(ir.Module(), function)
    set.update(code.function.attributes, _ATTRIBUTES)  # llvmlite's own `add` knows no string attributes
    if function.linkage == "inline":
        code.function.attributes.add("alwaysinline")
    if hasattr(function, "emit"):
        texts = []
        result = function.emit(code, *code.function.args)
        if isinstance(code.function.ftype.return_type, ir.VoidType):
            code.ret_void()
        else:
            code.ret(result)
    else:
        texts = _frontend().translate(function, code)
    return [str(code.module), *texts], code.callees


def link(root: Function) -> tuple[binding.ModuleRef, list[Function]]:
    """The optimised module of `root`, and the other units that it calls."""
    machine = target_machine()
    members, texts = [root], []
    units: list[Function] = []
    for function in members:
        own_texts, callees = _translate(function)
        texts += own_texts
        for callee in callees:
            group = {"external": [], "unit": units}.get(callee.linkage, members)  # type: ignore[attr-defined]
            if callee not in group:
                group.append(callee)

    context = binding.create_context()
    module = binding.parse_assembly("", context)
    for text in dict.fromkeys(texts):
        part = binding.parse_assembly(text, context)
        part.triple, part.data_layout = target().triple, str(machine.target_data)
        module.link_in(part)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol_of(root):
            value.linkage = "internal"
    module.verify()

    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.slp_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module, units


def assembly(root: Function) -> str:
    """What `root` compiles to, for reading hot loops."""
    return str(target_machine().emit_assembly(link(root)[0]))
