"""Connects public functions, plans and array libraries to the compiled entry."""

import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import CodeType
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.backends.cpu.entry import arguments, cpython
from catenate.backends.cpu.entry.call import DETOURS
from catenate.backends.cpu.entry.library import LIBRARIES
from catenate.backends.cpu.executable import kernel_number, launch_number
from catenate.core import rules
from catenate.core.operands import Operands
from catenate.core.options import ANY_STRATEGY, Strategy
from catenate.core.program import Table
from catenate.core.records import Record, keep_forever
from catenate.core.shortcut import Function, Redirectable
from catenate.core.spec import Spec
from catenate.jit import loader
from catenate.planning.entry_recipes import cached_recipes
from catenate.planning.layout import DTYPE, operand_table

_ENTRIES = {rules.APPEND: "append", rules.REPLAY: "replay", rules.SEQUENCES: "sequences"}
_admitted: set[Adapter] = set()


def admit(adapter: Adapter) -> bool:
    """Let the compiled entry read a library's arrays. True if that is new."""
    if adapter in _admitted:
        return False
    with loader.LOCK:
        library = None if adapter in _admitted else adapter.entry_library()
        if library is not None:
            library.recipes = id(keep_forever(cached_recipes(adapter)))
            LIBRARIES.rows[LIBRARIES.count] = library
            LIBRARIES.count += 1
        _admitted.add(adapter)
    return library is not None


@functools.cache
def _entry(form: int) -> int:
    name = "join" if form < rules.SPLIT else _ENTRIES.get(form, "split")
    return loader.address(getattr(import_module(f"catenate.backends.cpu.entry.{name}"), f"enter_{name}"))


@functools.cache
def _parameters(code: CodeType, is_method: bool) -> tuple[int, list[Any]]:
    """A bit for each slot that may be named, and the slots of the positional parameters."""
    names = code.co_varnames[is_method : code.co_argcount + code.co_kwonlyargcount]
    slots = [arguments.NAMES.index(name) if name in arguments.NAMES else arguments.ARRAYS for name in names]
    return sum(1 << slot for name, slot in zip(names, slots) if name in arguments.NAMES), slots[
        : code.co_argcount - is_method
    ]


def typed_operands(specs: Sequence[Spec]) -> tuple[Table, Operands]:
    """As `operand_table`, with the dtypes, which the caller keeps alive."""
    table, operands = operand_table(specs, max(spec.ndim for spec in specs))
    table[:, DTYPE] = [id(spec.dtype) for spec in specs]
    return table, operands


def attach(
    function: Redirectable,
    fallback: Callable[..., Any],
    form: int,
    presets: Mapping[str, Any] | None = None,
    strategy: Strategy = ANY_STRATEGY,
    expected: Sequence[Spec] = (),
    state: Record | None = None,
) -> bool:
    """Send calls of `function` to the compiled entry, and those that it declines to `fallback`. True if new."""
    if function._entry or not cpython.layouts_match():
        return False
    signature = arguments.Signature(id(fallback), form, kernel=kernel_number(strategy), launch=launch_number(strategy))
    signature.keywords, slots = _parameters(
        getattr(fallback, "__func__", fallback).__code__, inspect.ismethod(fallback)
    )
    signature.positional_count, signature.positional_slots[: len(slots)] = len(slots), slots
    for name, value in (presets or {}).items():
        signature.presets[arguments.NAMES.index(name)] = id(value)
    signature.state = 0 if state is None else ctypes.addressof(state)
    table = None
    if expected:
        table, signature.expected = typed_operands(expected)
    entry = _entry(form)
    with loader.LOCK:
        if not function._entry:
            vars(function)["_pointed_to"] = signature, fallback, presets, expected, table, state
            function._context, function._entry = ctypes.addressof(signature), entry
    return True


def _declined(*arguments: Any) -> None:
    return None


def private_entry(form: int, expected: Sequence[Spec] = (), state: Record | None = None) -> Function:
    """An entry for catenate's own use, which gives None, and does nothing, where it declines."""
    function = Function(_declined)
    attach(function, _declined, form, expected=expected, state=state)
    return function


@functools.cache
def _load_detours(splits: bool) -> None:
    from catenate.backends.cpu.entry import detours

    if splits:
        DETOURS.split = loader.address(detours.detour_split)
    else:
        DETOURS.join = loader.address(detours.detour_join)


def connect(adapter: Adapter, function: Function, form: int) -> bool:
    """Connect a public function and a library to the compiled entry. True if either is new to it.

    Otherwise the entry has declined this call, and from now on it looks for a detour first.
    """
    if admit(adapter) | attach(function, function.__wrapped__, form):
        return True
    if function._entry:
        _load_detours(form >= rules.SPLIT)
    return False


@contextmanager
def entry_off() -> Iterator[None]:
    """Make the compiled entry decline every call, to test the ordinary path."""
    LIBRARIES.off = True
    try:
        yield
    finally:
        LIBRARIES.off = False
