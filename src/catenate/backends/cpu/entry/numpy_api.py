"""All that the compiled entry assumes of NumPy 2: its array and dtype structs, and slots of its C API."""

import ctypes
from ctypes import c_int64
from typing import Annotated

import numpy as np

from catenate.backends.cpu.entry import cpython
from catenate.backends.cpu.entry.cpython import (
    Object,
)
from catenate.core.records import (
    Bytes,
    Int8,
    Int32,
    Record,
    Words,
    at,
    python_api,
    record,
    words_at,
)
from catenate.jit.declare import indirect, shared

C_CONTIGUOUS, WRITEABLE, WARN_ON_WRITE = 0x1, 0x400, -(1 << 31)
HOLDS_REFERENCES, ALIGNED_STRUCT = 0x1, 0x80
FIRST_FLEXIBLE, VOID, HALF, FIRST_NEW_STYLE = 17, 20, 23, 2056
SWAPPED = ord(np.dtype("i2").newbyteorder().byteorder)
_API_SLOTS = {
    "new_from_descr": 94,
    "equivalent_types": 182,
    "set_base": 282,
    "set_handler": 304,
    "get_handler": 305,
}
_DEFAULT_HANDLER_SLOT = 306


@record
class Array(Record):
    head: Object
    data: int
    rank: Int32
    shape: Words
    strides: Words
    base: int
    dtype: int
    flags: Int32


@record
class Dtype(Record):
    head: Object
    scalar_type: int
    kind: Int8
    character: Int8
    byte_order: Int8
    unused: Int8
    number: Int32
    flags: int
    item: int
    alignment: int
    metadata: int
    reserved: Annotated[Words, 3]
    subarray: int  # the address of a dtype and a shape; these three are only in NumPy's own dtypes
    fields: int
    names: int


@record
class Handler(Record):
    """NEP 49's `PyDataMem_Handler`."""

    name: Annotated[Bytes, 127]
    version: Int8
    context: int
    malloc: int
    calloc: int
    realloc: int
    free: int


@record
class NumPy(Record):
    array_type: int
    dtype_metaclass: int
    new_from_descr: int
    equivalent_types: int
    set_base: int
    set_handler: int
    get_handler: int
    default_handler: int
    pool_handler: int
    handler: Handler


NUMPY = shared(NumPy)


@indirect
def new_from_descr(
    function: int,
    kind: int,
    dtype: int,
    rank: Int32,
    shape: Words,
    strides: int,
    data: int,
    flags: Int32,
    base: int,
) -> int: ...
@indirect
def equivalent_types(function: int, dtype: int, other: int) -> Int8: ...
@indirect
def set_base(function: int, array: int, base: int) -> Int32: ...
@indirect
def set_handler(function: int, handler: int) -> int: ...
@indirect
def get_handler(function: int) -> int: ...


def _layouts_match() -> bool:
    if not np.__version__.startswith("2.") or np.ndarray.__basicsize__ < ctypes.sizeof(Array):
        return False
    sample = np.empty((3, 5), np.dtype("i2", metadata={"a": 1}).newbyteorder()).T
    array, dtype = at(Array, id(sample)), at(Dtype, id(sample.dtype))
    rows = np.dtype([("a", "i2", (3,))], align=True)
    struct, member = at(Dtype, id(rows)), at(Dtype, id(rows["a"]))
    return (
        (struct.names, struct.subarray, struct.flags & ALIGNED_STRUCT) == (id(rows.names), 0, ALIGNED_STRUCT)
        and (member.names, member.alignment) == (0, 2)
        and (array.data, array.rank, array.dtype, array.flags)
        == (sample.ctypes.data, 2, id(sample.dtype), sample.flags.num)
        and (tuple(array.shape[:2]), tuple(array.strides[:2])) == (sample.shape, sample.strides)
        and (dtype.number, dtype.item, dtype.byte_order) == (sample.dtype.num, 2, SWAPPED)
        and dtype.metadata != 0
        and at(Dtype, id(np.dtype(object))).flags & HOLDS_REFERENCES != 0
    )


def load_api() -> bool:
    """Fill `NUMPY`. False if this NumPy is not laid out as expected."""
    if not (cpython.layouts_match() and _layouts_match()):
        return False
    open_capsule = python_api("PyCapsule_GetPointer", c_int64, ctypes.py_object, ctypes.c_char_p)
    api = words_at(open_capsule(np._core._multiarray_umath._ARRAY_API, None))  # type: ignore[attr-defined]
    for name, slot in _API_SLOTS.items():
        setattr(NUMPY, name, api[slot])
    NUMPY.array_type, NUMPY.dtype_metaclass = id(np.ndarray), id(type(np.dtype))
    NUMPY.default_handler = words_at(api[_DEFAULT_HANDLER_SLOT])[0]
    return True
