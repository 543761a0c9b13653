"""Connects public functions, plans and array libraries to the compiled entry."""

import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any

import numpy as np

from catenate.adapters.adapter import Adapter
from catenate.backends.cpu.entry import arguments, cpython
from catenate.backends.cpu.entry.join import enter_join
from catenate.backends.cpu.entry.library import LIBRARIES
from catenate.backends.cpu.entry.recipes import Recipe
from catenate.backends.cpu.executable import CpuExecutable, kernel_number, launch_number
from catenate.backends.cpu.kernels.conversions import converters
from catenate.core import rules
from catenate.core.errors import Unserved
from catenate.core.options import ANY_STRATEGY, Options, Pad, Strategy, one_of
from catenate.core.program import Executable, as_moves
from catenate.core.records import Record, keep_forever
from catenate.core.shortcut import Function, Redirectable
from catenate.core.spec import Spec
from catenate.core.transforms import Transforms
from catenate.jit import loader
from catenate.planning import recipe as recipes
from catenate.planning.layout import DTYPE, operand_table

_MOST_RECIPES = 1024
_OPTION_NAMES = arguments.NAMES[arguments.FIRST_OPTION :]

_admitted: set[Adapter] = set()


def _is_safe_key(adapter: Adapter, value: Any) -> bool:
    """Whether every option that equals `value` acts the same, now and later."""
    if isinstance(value, np.dtype):
        return False if value.metadata or value.fields else adapter.is_cacheable(adapter.dtype(value))
    if isinstance(value, np.floating):
        return bool(value != 0)
    immutable = isinstance(value, int | float | str | tuple | type | Pad | Transforms | np.integer | None)
    return immutable or type(value).__name__ == "dtype"


def _recipe(adapter: Adapter, form: int, rank: int, axis: int, whole: Any, dtypes: Any, *values: Any) -> Any:
    given = {name: value for name, value in zip(_OPTION_NAMES, values) if value is not None}
    if not all(_is_safe_key(adapter, value) for value in (whole, *dtypes, *values)):
        raise Unserved("an option cannot be a key")
    request = one_of(given.pop("req", "write"), "req", ("write", "add"))
    options = Options(**given).checked()
    options = options._replace(dtype=None if options.dtype is None else adapter.dtype(options.dtype))
    if options.broadcast and (given["broadcast"] is not True or form == rules.FLAT):
        raise Unserved("only broadcast=True on an axis is compiled")
    record = Recipe()
    if form == rules.SPLIT:
        dtype = whole if options.dtype is None else adapter.promote([whole], options.dtype)
        dtypes = dtypes if options.dtype is None else [dtype]
        for each in dtypes:
            recipes.check_piece_dtype(adapter, whole, each, 0)
        recipe = recipes.split_recipe(adapter, whole, dtypes, request)
    else:
        dtype = recipes.result_dtype(adapter, dtypes, whole, options)
        recipe = recipes.join_recipe(adapter, dtypes, dtype, options)
        record.memory_order = recipes.memory_order(adapter, options, 1 if form == rules.FLAT else rank)
        record.padded = recipes.padded_axes(options.pad, form, rank, axis)
    if options.pad is not None:
        record.pad_at_start, record.multiple_of = options.pad.side == "start", options.pad.multiple_of
    table, fill = converters(recipe.transforms), ctypes.create_string_buffer(recipe.fill)
    record.dtype, record.item = id(dtype), dtype.itemsize
    record.converters, record.fill = ctypes.addressof(table) if recipe.transforms else 0, ctypes.addressof(fill)
    record.transforms = (ctypes.c_int64 * len(recipe.choices))(*recipe.choices)
    return ctypes.addressof(record), record, dtype, table, fill


def admit(adapter: Adapter) -> bool:
    """Let the compiled entry read a library's arrays. True if that is new."""
    if adapter in _admitted:
        return False
    with loader.LOCK:
        library = None if adapter in _admitted else adapter.entry_library()
        if library is not None:
            cached = functools.lru_cache(_MOST_RECIPES, typed=True)(functools.partial(_recipe, adapter))
            library.recipes = id(keep_forever(cached))
            LIBRARIES.rows[LIBRARIES.count] = library
            LIBRARIES.count += 1
        _admitted.add(adapter)
    return library is not None


@functools.cache
def _entry(form: int) -> int:
    if form < rules.SPLIT:
        return loader.address(enter_join)
    from catenate.backends.cpu.entry import append, replay, split

    return loader.address(
        {rules.APPEND: append.enter_append, rules.REPLAY: replay.enter_replay}.get(form, split.enter_split)
    )


@functools.cache
def _parameters(code: CodeType, is_method: bool) -> tuple[int, list[Any]]:
    """A bit for each slot that may be named, and the slots of the positional parameters."""
    names = code.co_varnames[is_method : code.co_argcount + code.co_kwonlyargcount]
    slots = [arguments.NAMES.index(name) if name in arguments.NAMES else arguments.ARRAYS for name in names]
    return sum(1 << slot for name, slot in zip(names, slots) if name in arguments.NAMES), slots[
        : code.co_argcount - is_method
    ]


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
        table, signature.expected = operand_table(expected, max(spec.ndim for spec in expected))
        table[:, DTYPE] = [id(spec.dtype) for spec in expected]
    entry = _entry(form)
    with loader.LOCK:
        if not function._entry:
            vars(function)["_pointed_to"] = signature, fallback, presets, expected, table, state
            function._context, function._entry = ctypes.addressof(signature), entry
    return True


def _declined(arrays: list[Any]) -> None:
    return None


def replay_of(adapter: Adapter, executable: Executable) -> Callable[[list[Any]], Any]:
    """A function that runs a program on a list of its sources, and returns its new last slot.

    It gives None, and does nothing, unless the compiled entry finds the sources to be exactly as the program says.
    """
    from catenate.backends.cpu.entry.replay import Recording

    if not isinstance(executable, CpuExecutable) or executable.strategy != ANY_STRATEGY:
        return _declined
    *sources, result = executable.program.slots
    job = executable.new_job(as_moves(executable.program.moves))
    recording = Recording(
        job.moves, job.size, job.converters, ctypes.addressof(executable.constants), result.as_operand()
    )
    recording.result.dtype = id(result.dtype)
    function = Function(_declined)
    vars(function)["executable"] = executable
    admit(adapter)
    attach(function, _declined, rules.REPLAY, expected=sources, state=recording)
    return function


@contextmanager
def entry_off() -> Iterator[None]:
    """Make the compiled entry decline every call, to test the ordinary path."""
    LIBRARIES.off = True
    try:
        yield
    finally:
        LIBRARIES.off = False
