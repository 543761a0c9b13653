"""Fetches from Python all that depends on dtypes and options but not on shapes.

`Library.recipes(form, rank, axis, whole_dtype, piece_dtypes, *options)` is a cached function. It returns a
tuple that starts with the address of a `Recipe` and the checked options, or None where no kernel serves, or raises.
"""

from ctypes import Array, addressof, c_int64
from typing import Annotated

from catenate.backends.cpu.entry.arguments import (
    CLIP,
    FIRST_OPTION,
    REQ,
    SCALES,
    SLOT_COUNT,
    TRANSFORMS,
    is_request,
)
from catenate.backends.cpu.entry.call import UNREAD, UNSERVED, Call, hold_pieces, library_of
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Float,
    Py_DecRef,
    PyList_AsTuple,
    PyLong_AsSsize_t,
    PyLong_FromSsize_t,
    PyObject_Vectorcall,
    PyTuple_New,
    is_negative_zero,
    is_number,
    is_sequence,
    items_of,
    length_of,
    new_reference,
    type_of,
)
from catenate.backends.cpu.entry.numpy_api import NUMPY
from catenate.backends.cpu.entry.numpy_dtypes import has_metadata
from catenate.core.operands import Operands, operand_at
from catenate.core.records import Record, Words, at, compiled, inlined, local, record, unit
from catenate.jit.declare import shared

_FIXED_KEYS = 5
_KEY_COUNT = _FIXED_KEYS + SLOT_COUNT - FIRST_OPTION
_MOST_DTYPES = 16
_RECENT_COUNT = 64
Key = c_int64 * _KEY_COUNT
Dtypes = c_int64 * _MOST_DTYPES


@record
class Recipe(Record):
    dtype: int  # of what is allocated
    item: int
    memory_order: int
    padded: int
    pad_at_start: bool
    multiple_of: int
    fill: int
    converters: int
    transforms: Words  # one per entry of `piece_dtypes`


@record
class Recent(Record):
    recipes: int
    recipe: int
    key: Annotated[Words, _KEY_COUNT]


@record
class RecentRecipes(Record):
    rows: Annotated[Array[Recent], _RECENT_COUNT]


RECENT = shared(RecentRecipes)


@compiled
def _frozen(value: int, array_type: int) -> int:
    """A new reference to a hashable form of an option, or 0 if it would equal an option that acts otherwise."""
    if value == 0:
        return new_reference(BUILTINS.none)
    if value == BUILTINS.none or is_negative_zero(value) or has_metadata(value):
        return 0
    if type_of(value) == NUMPY.array_type or type_of(value) == array_type:
        return 0
    if not is_sequence(value):
        return new_reference(value)
    for index in range(length_of(value)):
        item = items_of(value)[index]
        if is_negative_zero(item) or not (is_number(item) or item == BUILTINS.none or is_request(item)):
            return 0
    return PyList_AsTuple(value) if type_of(value) == BUILTINS.list_type else new_reference(value)


@compiled
def _piece_dtypes(pieces: Operands, one_each: bool) -> int:
    """A tuple of the pieces' dtypes, or 0. Each piece's `transform` becomes its position there."""
    distinct = local(Dtypes)
    count = pieces.count if one_each else 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        position = index if one_each else 0
        while not one_each and position < count and distinct[position] != piece.dtype:
            position += 1
        if position == count:
            if count == _MOST_DTYPES:
                return 0
            distinct[count] = piece.dtype
            count += 1
        piece.transform = position
    dtypes = PyTuple_New(count)
    for position in range(count if dtypes else 0):
        items_of(dtypes)[position] = new_reference(
            operand_at(pieces, position).dtype if one_each else distinct[position]
        )
    return dtypes


@inlined
def _identity(thing: int) -> int:
    """Equal floats are often not one object."""
    return at(Float, thing).bits if type_of(thing) == BUILTINS.float_type else thing


@inlined
def _is_alike(thing: int, other: int) -> bool:
    return thing == other or (type_of(thing) == type_of(other) and _identity(thing) == _identity(other))


@compiled
def _is_same(thing: int, other: int) -> bool:
    """Whether two parts of a key are alike, or are tuples of things that are."""
    if thing == other or type_of(thing) != BUILTINS.tuple_type or type_of(other) != BUILTINS.tuple_type:
        return _is_alike(thing, other)
    same = length_of(thing) == length_of(other)
    for index in range(length_of(thing) if same else 0):
        same &= _is_alike(items_of(thing)[index], items_of(other)[index]) != 0
    return same


@compiled
def _look_up(recipes: int, key: Words) -> int:
    """A call site passes the same objects every time, which is far quicker to see than to hash them."""
    mixed = 0
    for position in range(_KEY_COUNT):
        is_tuple = type_of(key[position]) == BUILTINS.tuple_type and length_of(key[position]) > 0
        word = _identity(items_of(key[position])[0] if is_tuple else key[position])
        mixed = (mixed + word + (word >> 40)) * 0x9E3779B1
    recent = RECENT.rows[mixed >> 32 & _RECENT_COUNT - 1]
    known = recent.recipes == recipes
    for position in range(_KEY_COUNT if known else 0):
        known &= _is_same(key[position], recent.key[position]) != 0
    if known:
        return new_reference(recent.recipe)
    recipe = PyObject_Vectorcall(recipes, addressof(key), _KEY_COUNT, 0)
    if recipe:
        # The caller releases what `key` holds afterwards, so the old row goes there.
        for position in range(_KEY_COUNT):
            key[position], recent.key[position] = recent.key[position], key[position]
        forgotten, recent.recipe, recent.recipes = recent.recipe, new_reference(recipe), recipes
        Py_DecRef(forgotten)
    return recipe


@unit
def fetch_recipe(call: Call, arguments: Words, form: int, whole_dtype: int) -> int:
    """Set the pieces' transforms and the seam's padding. Return the address of the recipe, or 0."""
    pieces = call.pieces
    seam = call.seam
    hold_pieces(call)
    one_each = arguments[TRANSFORMS] != 0
    for slot in range(SCALES, REQ + 1):
        if arguments[slot] and slot != CLIP:
            one_each |= is_sequence(arguments[slot]) != 0
    key = local(Key)
    key[0] = PyLong_FromSsize_t(form)
    key[1] = PyLong_FromSsize_t(operand_at(pieces, 0).rank)
    key[2] = PyLong_FromSsize_t(seam.axis)
    key[3] = _frozen(whole_dtype, 0)
    key[4] = _piece_dtypes(pieces, one_each)
    complete = key[4] != 0
    for position in range(_FIXED_KEYS, _KEY_COUNT):
        key[position] = _frozen(arguments[position - _FIXED_KEYS + FIRST_OPTION], library_of(call).array_type)
        complete &= key[position] != 0
    if complete:
        call.recipe = _look_up(library_of(call).recipes, key)
    for position in range(_KEY_COUNT):
        Py_DecRef(key[position])
    if call.recipe == 0 or call.recipe == BUILTINS.none:
        call.obstacle = UNSERVED if call.recipe else UNREAD
        return 0
    recipe = at(Recipe, PyLong_AsSsize_t(items_of(call.recipe)[0]))
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        piece.transform = recipe.transforms[piece.transform]
    seam.padded = recipe.padded
    seam.pad_at_start = recipe.pad_at_start
    seam.multiple_of = recipe.multiple_of
    seam.fill = recipe.fill
    call.converters = recipe.converters
    return addressof(recipe)
