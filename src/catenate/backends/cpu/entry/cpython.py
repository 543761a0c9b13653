"""All that the compiled entry assumes of CPython: struct layouts, and functions of the C API.

Objects are plain addresses here. `layouts_match` checks the layouts against live objects.
"""

import sys
import sysconfig
from ctypes import addressof, c_double, sizeof
from functools import cache
from typing import Annotated

import numpy as np

from catenate.core.records import Int32, Record, Words, at, compiled, inlined, record, words_at
from catenate.core.shortcut import Function
from catenate.jit.declare import external, shared

ARGUMENT_COUNT_MASK = (1 << 63) - 1
_NEGATIVE_ZERO_BITS = -(1 << 63)
NOT_AN_INDEX = -(1 << 63)


@record
class Object(Record):
    references: int
    type: int


@record
class Type(Record):
    head: Annotated[Words, 7]
    vectorcall_offset: int


@record
class Float(Record):
    head: Object
    bits: int


@record
class Sequence(Record):
    """A list or a tuple. Bytes have their size in the same place."""

    head: Object
    size: int
    list_items: int


@record
class Redirection(Record):
    entry: int
    context: int


_TUPLE_ITEMS = tuple.__basicsize__


@record
class Builtins(Record):
    none: int
    true: int
    false: int
    list_type: int
    tuple_type: int
    int_type: int
    float_type: int
    exception_type: int
    zero: int
    int64_type: int  # NumPy's
    int32_type: int


BUILTINS = shared(Builtins)
Builtins.__init__(BUILTINS, *map(id, (None, True, False, list, tuple, int, float, Exception, 0, np.int64, np.int32)))


@external
def Py_IncRef(thing: int) -> None: ...
@external
def Py_DecRef(thing: int) -> None: ...
@external
def PyObject_Vectorcall(function: int, arguments: int, count: int, names: int) -> int: ...
@external
def PyDict_GetItem(mapping: int, key: int) -> int: ...
@external
def PyErr_Occurred() -> int: ...
@external
def PyErr_ExceptionMatches(kind: int) -> Int32: ...
@external
def PyErr_Clear() -> None: ...
@external
def PyErr_SetNone(kind: int) -> None: ...
@external
def PyLong_AsSsize_t(number: int) -> int: ...
@external
def PyNumber_AsSsize_t(number: int, error_type: int) -> int: ...
@external
def PyObject_GetAttr(thing: int, name: int) -> int: ...
@external
def PyBytes_AsString(thing: int) -> int: ...
@external
def PyLong_FromSsize_t(value: int) -> int: ...
@external
def PyList_New(size: int) -> int: ...
@external
def PyList_AsTuple(items: int) -> int: ...
@external
def PySequence_List(items: int) -> int: ...
@external
def PyGC_Disable() -> Int32: ...
@external
def PyGC_Enable() -> Int32: ...
@external
def PyTuple_New(size: int) -> int: ...
@external
def PyEval_SaveThread() -> int: ...
@external
def PyEval_RestoreThread(state: int) -> None: ...


@inlined
def type_of(thing: int) -> int:
    return at(Object, thing).type


@inlined
def is_sequence(thing: int) -> bool:
    return type_of(thing) == BUILTINS.list_type or type_of(thing) == BUILTINS.tuple_type


@inlined
def length_of(sequence: int) -> int:
    return at(Sequence, sequence).size


@inlined
def items_of(sequence: int) -> Words:
    """Valid until Python code next runs."""
    is_list = type_of(sequence) == BUILTINS.list_type
    return words_at(at(Sequence, sequence).list_items if is_list else sequence + _TUPLE_ITEMS)


@compiled
def all_of_type(sequence: int, kind: int) -> bool:
    for index in range(length_of(sequence)):  # noqa: SIM110 - generators do not compile
        if type_of(items_of(sequence)[index]) != kind:
            return False
    return True


@inlined
def is_number(thing: int) -> bool:
    return type_of(thing) == BUILTINS.int_type or type_of(thing) == BUILTINS.float_type


@inlined
def is_negative_zero(thing: int) -> bool:
    return type_of(thing) == BUILTINS.float_type and at(Float, thing).bits == _NEGATIVE_ZERO_BITS


@inlined
def new_reference(thing: int) -> int:
    Py_IncRef(thing)
    return thing


@inlined
def context_of(function: int) -> int:
    return at(Redirection, function + at(Type, type_of(function)).vectorcall_offset).context


@compiled
def as_index(thing: int) -> int:
    """The value of an exact `int` or a usual NumPy integer that fits a word, or NOT_AN_INDEX."""
    if type_of(thing) == BUILTINS.int_type:
        value = PyLong_AsSsize_t(thing)
    elif type_of(thing) == BUILTINS.int64_type or type_of(thing) == BUILTINS.int32_type:
        value = PyNumber_AsSsize_t(thing, 0)
    else:
        return NOT_AN_INDEX
    if value == -1 and PyErr_Occurred():
        PyErr_Clear()
        return NOT_AN_INDEX
    return value


@compiled
def tuple_of(numbers: Words, count: int) -> int:
    result = PyTuple_New(count)
    for index in range(count if result else 0):
        items_of(result)[index] = PyLong_FromSsize_t(numbers[index])
        if items_of(result)[index] == 0:
            Py_DecRef(result)
            return 0
    return result


@cache
def layouts_match() -> bool:
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return False
    number, function = 1.5, Function(len)
    function._context = 7
    if type_of(id(number)) != id(float) or float.__basicsize__ != sizeof(Float):
        return False
    samples = [number, None], (number, None)
    return (
        c_double.from_address(addressof(at(Float, id(number))) + sizeof(Object)).value == number
        and all(length_of(id(each)) == 2 and items_of(id(each))[:2] == [id(number), id(None)] for each in samples)
        and at(Type, id(Function)).vectorcall_offset == Function.__basicsize__ - sizeof(Redirection)
        and context_of(id(function)) == 7
    )
