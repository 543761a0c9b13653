"""Builds the recipes that the compiled entry asks for."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from catenate.adapters.adapter import Adapter
from catenate.backends.cpu.entry import arguments
from catenate.backends.cpu.entry.recipes import Recipe
from catenate.backends.cpu.kernels.conversions import converters
from catenate.core import rules
from catenate.core.errors import Unserved
from catenate.core.options import Options, Pad
from catenate.core.transforms import Transforms
from catenate.planning import recipe as recipes

_MOST_RECIPES = 1024
_OPTION_NAMES = arguments.NAMES[arguments.FIRST_OPTION :]


def _is_safe_key(adapter: Adapter, value: Any) -> bool:
    """Whether every option that equals `value` acts the same, now and later."""
    if isinstance(value, np.dtype):
        return False if value.metadata or value.fields else adapter.is_cacheable(adapter.dtype(value))
    if isinstance(value, np.floating):
        return bool(value != 0)
    immutable = isinstance(value, int | float | str | tuple | type | Pad | Transforms | np.integer | None)
    return immutable or type(value).__name__ == "dtype"


def _of_split(
    adapter: Adapter, form: int, whole: Any, dtypes: Any, request: str, options: Options
) -> tuple[Any, recipes.Recipe]:
    dtype = whole if options.dtype is None else adapter.promote([whole], options.dtype)
    dtypes = dtypes if options.dtype is None else [dtype]
    for each in dtypes:
        recipes.check_piece_dtype(adapter, whole, each, 0)
        if form == rules.GRADIENT and recipes.gradient_dtype(adapter, whole, each) != each:
            raise Unserved("a new gradient has another dtype than its input")
    return dtype, recipes.split_recipe(adapter, whole, dtypes, request, options.scales)


def _build(adapter: Adapter, form: int, rank: int, axis: int, whole: Any, dtypes: Any, *values: Any) -> Any:
    given = {name: value for name, value in zip(_OPTION_NAMES, values) if value is not None}
    if not all(_is_safe_key(adapter, value) for value in (whole, *dtypes, *values)):
        raise TypeError("an option cannot be a key")
    request = given.pop("req", "write")
    options = Options(**given).checked()
    options = options._replace(dtype=None if options.dtype is None else adapter.dtype(options.dtype))
    if options.broadcast and (given["broadcast"] is not True or form == rules.FLAT):
        raise TypeError("only broadcast=True on an axis is compiled")
    record = Recipe(padded=recipes.padded_axes(options.pad, form, rank, axis))
    try:
        if form >= rules.SPLIT:
            dtype, recipe = _of_split(adapter, form, whole, dtypes, request, options)
        else:
            dtype = recipes.result_dtype(adapter, dtypes, whole, options)
            recipe = recipes.join_recipe(adapter, dtypes, dtype, options)
            record.memory_order = recipes.memory_order(adapter, options, 1 if form == rules.FLAT else rank)
    except Unserved:
        return None
    if options.pad is not None:
        record.pad_at_start, record.multiple_of = options.pad.side == "start", options.pad.multiple_of
    table, fill = converters(recipe.transforms), ctypes.create_string_buffer(recipe.fill)
    record.dtype, record.item = id(dtype), dtype.itemsize
    record.converters, record.fill = ctypes.addressof(table) if recipe.transforms else 0, ctypes.addressof(fill)
    record.transforms = (ctypes.c_int64 * len(recipe.choices))(*recipe.choices)
    return ctypes.addressof(record), options, record, dtype, table, fill


def cached_recipes(adapter: Adapter) -> Callable[..., Any]:
    """What `Library.recipes` points to."""
    return functools.lru_cache(_MOST_RECIPES, typed=True)(functools.partial(_build, adapter))
