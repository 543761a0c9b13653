"""Turns arguments that the entry cannot read, such as Python lists among arrays, into ones that it can."""

from ctypes import addressof, c_int64

import numpy as np

from catenate.backends.cpu.entry.arguments import ARRAYS, AT, BROADCAST, CLIP, SCALES, SHIFTS, SIZES, SLOT_COUNT
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Py_DecRef,
    PyDict_GetItem,
    PyErr_Occurred,
    PyObject_GetAttr,
    PyObject_Vectorcall,
    PySequence_List,
    is_negative_zero,
    is_number,
    is_sequence,
    items_of,
    length_of,
    type_of,
)
from catenate.core import hooks
from catenate.core.records import Record, Words, compiled, keep_forever, local, record
from catenate.core.rules import FLAT, SPLIT
from catenate.jit.declare import shared

_LISTS_OF_NUMBERS = sum(1 << slot for slot in (SIZES, AT, SCALES, SHIFTS, CLIP))
Pair = c_int64 * 2


@record
class Converters(Record):
    """Dicts from an exact type to the function that converts it."""

    numbers: int
    inputs: int  # the list of them
    input: int
    whole: int
    scalars: int
    ndarray: int  # these are not dicts
    asarray: int
    dtype_name: int


_NUMPY_SCALARS = [np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"] + "?"]
_CONVERTERS = (
    hooks.NUMBERS,
    {np.ndarray: list},
    dict.fromkeys([list, tuple, np.memmap, *_NUMPY_SCALARS], np.asarray),
    {np.memmap: np.asarray},
    hooks.SCALARS,
    *(np.ndarray, np.asarray, "dtype"),
)
CONVERTERS = shared(Converters)
Converters.__init__(CONVERTERS, *map(id, keep_forever(_CONVERTERS)))


@compiled
def call_with(function: int, first: int, second: int) -> int:
    """Call a function, unless it is 0, with one argument or two."""
    values = local(Pair)
    values[0], values[1] = first, second
    return PyObject_Vectorcall(function, addressof(values), 2 if second else 1, 0) if function else 0


@compiled
def _array_beside_numbers(items: int) -> int:
    """One of the arrays in a list of Python numbers and of arrays with one type and dtype, or 0."""
    model = dtype = 0
    for index in range(length_of(items)):
        item = items_of(items)[index]
        if not is_number(item):
            if PyDict_GetItem(CONVERTERS.scalars, type_of(item)) == 0:
                return 0
            own = PyObject_GetAttr(item, CONVERTERS.dtype_name)
            Py_DecRef(own)
            if own == 0 or (model and (type_of(item) != type_of(model) or own != dtype)):
                return 0
            model, dtype = item, own
    return model


@compiled
def _converter_of(item: int, form: int) -> int:
    """Python's numbers count only where NumPy too makes them arrays before it promotes."""
    return CONVERTERS.asarray if is_number(item) and form > FLAT else PyDict_GetItem(CONVERTERS.input, type_of(item))


@compiled
def _convert_inputs(items: int, form: int, broadcasts: bool) -> bool:
    """Change a list of our own in place. False if it needed no change, or holds something of unknown type."""
    model = _array_beside_numbers(items) if broadcasts else 0
    for index in range(0 if model else length_of(items)):
        item = items_of(items)[index]
        if type_of(item) != CONVERTERS.ndarray and _converter_of(item, form) == 0:
            return False
    changed = False
    for index in range(length_of(items)):
        item = items_of(items)[index]
        if model and is_number(item) and not is_negative_zero(item):  # the hook is cached, and takes that for zero
            dtype = PyObject_GetAttr(model, CONVERTERS.dtype_name)
            array = call_with(PyDict_GetItem(CONVERTERS.scalars, type_of(model)), item, dtype)
            Py_DecRef(dtype)
        elif model == 0 and type_of(item) != CONVERTERS.ndarray:
            array = call_with(_converter_of(item, form), item, 0)
        else:
            continue
        if array == 0:
            return False
        items_of(items)[index] = array
        Py_DecRef(item)
        changed = True
    return changed


@compiled
def _respelled_inputs(arrays: int, form: int, broadcasts: bool) -> int:
    was_list = is_sequence(arrays)
    items = (
        PySequence_List(arrays)
        if was_list
        else call_with(PyDict_GetItem(CONVERTERS.inputs, type_of(arrays)), arrays, 0)
    )
    if items and not _convert_inputs(items, form, broadcasts) and was_list:
        Py_DecRef(items)
        return 0
    return items


@compiled
def respell(arguments: Words, form: int, made: Words, is_wanted: bool) -> bool:
    """Whether any argument was replaced. `made` gets a new reference or 0 in each slot."""
    changed = False
    for slot in range(SLOT_COUNT):
        value = arguments[slot]
        made[slot] = 0
        if value == 0 or not is_wanted or PyErr_Occurred():
            continue
        if slot == ARRAYS and form < SPLIT:
            made[slot] = _respelled_inputs(value, form, arguments[BROADCAST] == BUILTINS.true)
        elif slot == ARRAYS or _LISTS_OF_NUMBERS >> slot & 1:
            table = CONVERTERS.whole if slot == ARRAYS else CONVERTERS.numbers
            made[slot] = call_with(PyDict_GetItem(table, type_of(value)), value, 0)
        if made[slot]:
            arguments[slot] = made[slot]
            changed = True
    return changed and PyErr_Occurred() == 0


@compiled
def release(made: Words) -> None:
    for slot in range(SLOT_COUNT):
        if made[slot]:
            Py_DecRef(made[slot])
