"""Declined joins that have a quick way out, where a detour through Python would cost more than the join."""

import logging
from ctypes import addressof, c_int64

import numpy as np

from catenate.backends.cpu.entry.arguments import ARRAYS, AXIS, OUT, SLOT_COUNT, Arguments, Signature, has_options
from catenate.backends.cpu.entry.call import Call, library_of
from catenate.backends.cpu.entry.cpython import (
    ARGUMENT_COUNT_MASK,
    BUILTINS,
    Py_DecRef,
    PyErr_Occurred,
    PyObject_Vectorcall,
    PySequence_List,
    is_sequence,
    items_of,
    length_of,
    type_of,
)
from catenate.backends.cpu.entry.library import LIBRARIES
from catenate.core.records import WORD, Record, Words, inlined, keep_forever, local, record, unit
from catenate.core.rules import CONCAT, FLAT, STACK
from catenate.jit.declare import shared

Pair = c_int64 * 2


@record
class Helpers(Record):
    ndarray: int
    asarray: int
    is_enabled_for: int
    debug_level: int


HELPERS = shared(Helpers)
HELPERS.ndarray, HELPERS.asarray = id(np.ndarray), id(keep_forever(np.asarray))
HELPERS.is_enabled_for = id(keep_forever(logging.getLogger("catenate").isEnabledFor))
HELPERS.debug_level = id(logging.DEBUG)


@unit
def hand_over(call: Call, signature: Signature, arguments: Words) -> int:
    """The library's result, or 0 to go on in Python, which words errors and log lines."""
    if call.library == 0 or call.needs_python or signature.expected.count or PyErr_Occurred():
        return 0
    library = library_of(call)
    function = library.concat if call.seam.form == CONCAT else library.stack if call.seam.form == STACK else 0
    if function == 0 or arguments[OUT] or has_options(arguments):
        return 0
    values = local(Pair)
    values[0] = HELPERS.debug_level
    is_logged = PyObject_Vectorcall(HELPERS.is_enabled_for, addressof(values), 1, 0)
    Py_DecRef(is_logged)
    if is_logged != BUILTINS.false:
        return 0
    values[0] = arguments[ARRAYS]
    values[1] = arguments[AXIS]
    return PyObject_Vectorcall(function, addressof(values), 2 if arguments[AXIS] else 1, 0)


@inlined
def _needs_converting(thing: int, form: int) -> bool:
    """Scalars count only where NumPy too makes them arrays before it promotes."""
    is_number = type_of(thing) == BUILTINS.int_type or type_of(thing) == BUILTINS.float_type
    return is_sequence(thing) or (is_number and form > FLAT)


@unit
def join_as_arrays(function: int, signature: Signature, values: Words, count: int, names: int) -> int:
    """Where Python lists stand among NumPy arrays, convert them and make the call again. Otherwise 0."""
    given = (count & ARGUMENT_COUNT_MASK) + (length_of(names) if names else 0)
    if count & ARGUMENT_COUNT_MASK == 0 or given > SLOT_COUNT or PyErr_Occurred() or not is_sequence(values[0]):
        return 0
    converts = False
    for index in range(length_of(values[0])):
        item = items_of(values[0])[index]
        if _needs_converting(item, signature.form):
            converts = True
        elif type_of(item) != HELPERS.ndarray:
            return 0
    arrays = PySequence_List(values[0]) if converts and not LIBRARIES.off else 0
    for index in range(length_of(arrays) if arrays else 0):
        item = items_of(arrays)[index]
        if type_of(item) != HELPERS.ndarray:
            array = PyObject_Vectorcall(HELPERS.asarray, addressof(items_of(arrays)) + WORD * index, 1, 0)
            if array == 0:
                Py_DecRef(arrays)
                return 0
            items_of(arrays)[index] = array
            Py_DecRef(item)
    if arrays == 0:
        return 0
    again = local(Arguments)
    for index in range(given):
        again[index] = values[index] if index else arrays
    result = PyObject_Vectorcall(function, addressof(again), count & ARGUMENT_COUNT_MASK, names)
    Py_DecRef(arrays)
    return result
