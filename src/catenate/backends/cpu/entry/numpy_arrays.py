"""All that the compiled entry assumes of NumPy 2: its array and dtype structs, and slots of its C API."""

import ctypes
from ctypes import addressof, c_int64
from functools import cache
from typing import Annotated

import numpy as np

from catenate.backends.cpu.entry import cpython
from catenate.backends.cpu.entry.cpython import (
    Object,
    Py_DecRef,
    PyDict_GetItem,
    PyErr_Clear,
    PyGC_Disable,
    PyGC_Enable,
    all_of_type,
    as_index,
    items_of,
    length_of,
    new_reference,
    type_of,
)
from catenate.backends.cpu.entry.library import DECLINED, ONE, SEVERAL, UNSURE, Library
from catenate.backends.cpu.pool import capacity, give_back, take
from catenate.backends.cpu.system import LINE, memcpy, memset, prefetch
from catenate.core.operands import (
    Extents,
    Operand,
    Operands,
    element_count,
    get_axes,
    is_dense,
    operand_at,
    operand_bytes,
    set_axes,
)
from catenate.core.records import (
    Bytes,
    Int8,
    Int32,
    Record,
    Words,
    at,
    compiled,
    inlined,
    keep_forever,
    local,
    python_api,
    record,
    unit,
    words_at,
)
from catenate.core.rules import LIKE_NUMPY
from catenate.core.settings import SMALLEST_POOLED
from catenate.jit import loader
from catenate.jit.declare import address_of, indirect, shared

_C_CONTIGUOUS, _WRITEABLE, _WARN_ON_WRITE = 0x1, 0x400, -(1 << 31)
_HOLDS_REFERENCES, _ALIGNED_STRUCT = 0x1, 0x80
_FIRST_FLEXIBLE, _VOID, _HALF, _FIRST_NEW_STYLE = 17, 20, 23, 2056
_SWAPPED = ord(np.dtype("i2").newbyteorder().byteorder)
_API_SLOTS = {
    "new_from_descr": 94,
    "equivalent_types": 182,
    "set_base": 282,
    "set_handler": 304,
    "get_handler": 305,
}
_DEFAULT_HANDLER_SLOT = 306
_FETCH_AHEAD = 16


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
def _new_from_descr(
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
def _equivalent_types(function: int, dtype: int, other: int) -> Int8: ...
@indirect
def _set_base(function: int, array: int, base: int) -> Int32: ...
@indirect
def _set_handler(function: int, handler: int) -> int: ...
@indirect
def _get_handler(function: int) -> int: ...


@inlined
def has_metadata(thing: int) -> bool:
    """Whether any object is a dtype that has metadata, which equality overlooks."""
    return type_of(type_of(thing)) == NUMPY.dtype_metaclass and at(Dtype, thing).metadata != 0


@compiled
def _is_servable(address: int, is_nested: bool) -> bool:
    """Whether elements are just bytes, and the dtype is one that a join would keep apart from its byte order.

    NumPy's own test of that runs Python code, which could drop the inputs.
    """
    dtype = at(Dtype, address)
    if dtype.flags & _HOLDS_REFERENCES or dtype.metadata or dtype.item == 0:
        return False
    if dtype.number != _VOID:
        return 0 <= dtype.number < _FIRST_NEW_STYLE and not (is_nested and dtype.byte_order == _SWAPPED)
    if dtype.subarray:
        return _is_servable(words_at(dtype.subarray)[0], True)
    end = 0 if dtype.names else dtype.item
    for index in range(length_of(dtype.names) if dtype.names else 0):
        field = PyDict_GetItem(dtype.fields, items_of(dtype.names)[index])  # a dtype, an offset and perhaps a title
        if field == 0 or length_of(field) != 2 or not _is_servable(items_of(field)[0], True):
            return False
        member = at(Dtype, items_of(field)[0])
        end += -end % member.alignment if dtype.flags & _ALIGNED_STRUCT else 0
        if as_index(items_of(field)[1]) != end:
            return False
        end += member.item
    return end + -end % dtype.alignment == dtype.item


@compiled
def hold_references(arrays: int) -> bool:
    """Whether a list has only plain NumPy arrays, and some hold objects or strings of any length."""
    flags = 0
    for index in range(length_of(arrays) if all_of_type(arrays, NUMPY.array_type) else 0):
        flags |= at(Dtype, at(Array, items_of(arrays)[index]).dtype).flags
    return flags & _HOLDS_REFERENCES != 0


@compiled
def _is_same(address: int, other_address: int) -> bool:
    dtype = at(Dtype, address)
    other = at(Dtype, other_address)
    if dtype.number != other.number or dtype.byte_order != other.byte_order:
        return False
    if dtype.number < _FIRST_FLEXIBLE or dtype.number == _HALF:
        return True
    return _equivalent_types(NUMPY.equivalent_types, address, other_address) != 0


@compiled
def _strides_descend(operand: Operand) -> bool:
    """NumPy flags every empty array as contiguous, yet lets its strides sway the order of a join."""
    for k in range(1, operand.rank):  # noqa: SIM110 - generators do not compile
        if abs(operand.axes[k].stride) > abs(operand.axes[k - 1].stride):
            return False
    return True


@compiled
def _describe(arrays: Words, table: Operands, writable: bool) -> int:
    flags = -1
    largest = 0
    seen = 0
    dtype = 0
    item = 0
    table.uniform = True
    table.tracked = False
    array_type, room, row = NUMPY.array_type, table.capacity, table.address
    for index in range(table.count):
        array = at(Array, arrays[index])
        if array.head.type != array_type or (writable and array.flags & _WARN_ON_WRITE):
            return DECLINED
        if array.dtype != seen:
            seen = array.dtype
            if not _is_servable(seen, False):
                return DECLINED
            if table.dtype == 0:
                table.dtype = seen
            dtype = table.dtype if seen == table.dtype or _is_same(seen, table.dtype) else seen
            table.uniform &= dtype == table.dtype and at(Dtype, seen).byte_order != _SWAPPED
            item = at(Dtype, seen).item
        if index + _FETCH_AHEAD < table.count:
            prefetch(arrays[index + _FETCH_AHEAD] + 32)
        else:  # the data of a short list can arrive while the result is allocated
            prefetch(array.data)
            prefetch(array.data + LINE)
        flags &= array.flags
        largest = max(largest, array.rank)
        operand = at(Operand, row + index * operand_bytes(room))
        operand.data = array.data
        operand.owner = arrays[index]
        operand.dtype = dtype
        operand.item = item
        operand.transform = 0
        if array.rank <= room:
            set_axes(operand, array.rank, array.shape, array.strides, 1)
            if array.rank > 1 and element_count(operand) == 0 and not _strides_descend(operand):
                flags &= ~_C_CONTIGUOUS
    table.dense = flags & _C_CONTIGUOUS != 0
    return DECLINED if writable and not flags & _WRITEABLE else largest


@compiled
def _use_pool() -> bool:
    """Make the pool NumPy's allocator, unless the user has set one."""
    current = _get_handler(NUMPY.get_handler)
    Py_DecRef(current)
    if current != NUMPY.default_handler:
        return False
    previous = _set_handler(NUMPY.set_handler, NUMPY.pool_handler)
    Py_DecRef(previous)
    return previous != 0


@compiled
def _allocate(operand: Operand) -> int:
    shape = local(Extents)
    strides = local(Extents)
    get_axes(operand, shape, strides, 1)
    large = element_count(operand) * operand.item >= SMALLEST_POOLED
    # Setting the handler could start a collection, whose finalisers could drop the borrowed inputs.
    collects = large and PyGC_Disable() != 0
    pooled = large and _use_pool()
    steps = 0 if is_dense(operand) else addressof(strides)
    dtype = new_reference(operand.dtype)
    array = _new_from_descr(NUMPY.new_from_descr, NUMPY.array_type, dtype, operand.rank, shape, steps, 0, 0, 0)
    if pooled:
        if array == 0:
            PyErr_Clear()  # the handler cannot be set with an exception pending
        Py_DecRef(_set_handler(NUMPY.set_handler, NUMPY.default_handler))
    if collects:
        PyGC_Enable()
    if array:
        operand.data = at(Array, array).data
    return array


@compiled
def _count_owners(pieces: Operands) -> int:
    first = 0
    for index in range(pieces.count):
        owner = operand_at(pieces, index).owner
        while type_of(owner) == NUMPY.array_type and at(Array, owner).base:
            owner = at(Array, owner).base
        if first and owner != first:
            are_arrays = type_of(owner) == type_of(first) == NUMPY.array_type
            return (
                SEVERAL
                if are_arrays and element_count(operand_at(pieces, index)) and element_count(operand_at(pieces, 0))
                else UNSURE
            )
        first = owner
    return ONE


@compiled
def _view(pieces: Operands, operand: Operand) -> int:
    flags = _WRITEABLE
    for index in range(pieces.count):
        own = at(Array, operand_at(pieces, index).owner).flags
        if own & _WARN_ON_WRITE or element_count(operand_at(pieces, index)) == 0:
            return 0
        flags &= own
    shape = local(Extents)
    strides = local(Extents)
    get_axes(operand, shape, strides, 1)
    dtype, base = new_reference(operand.dtype), new_reference(operand_at(pieces, 0).owner)
    kind, rank = NUMPY.array_type, operand.rank
    array = _new_from_descr(NUMPY.new_from_descr, kind, dtype, rank, shape, addressof(strides), operand.data, flags, 0)
    if array and _set_base(NUMPY.set_base, array, base) == 0:  # which takes the reference, even if it fails
        return array
    Py_DecRef(array if array else base)
    return 0


@compiled
def _pool_malloc(context: int, size: int) -> int:
    return take(size)


@compiled
def _pool_calloc(context: int, count: int, item: int) -> int:
    address = take(count * item)
    return memset(address, 0, count * item) if address else 0


@compiled
def _pool_realloc(context: int, old: int, size: int) -> int:
    address = take(size)
    if address and old:
        memcpy(address, old, min(size, capacity(old)))
        give_back(old)
    return address


@compiled
def _pool_free(context: int, address: int, size: int) -> None:
    if address:
        give_back(address)


@unit
def _fill_in(library: Library) -> None:
    library.describe = address_of(_describe)
    library.allocate = address_of(_allocate)
    library.count_owners = address_of(_count_owners)
    library.make_view = address_of(_view)
    NUMPY.handler.malloc = address_of(_pool_malloc)
    NUMPY.handler.calloc = address_of(_pool_calloc)
    NUMPY.handler.realloc = address_of(_pool_realloc)
    NUMPY.handler.free = address_of(_pool_free)


def _layouts_match() -> bool:
    if not np.__version__.startswith("2.") or np.ndarray.__basicsize__ < ctypes.sizeof(Array):
        return False
    sample = np.empty((3, 5), np.dtype("i2", metadata={"a": 1}).newbyteorder()).T
    array, dtype = at(Array, id(sample)), at(Dtype, id(sample.dtype))
    rows = np.dtype([("a", "i2", (3,))], align=True)
    struct, member = at(Dtype, id(rows)), at(Dtype, id(rows["a"]))
    return (
        (struct.names, struct.subarray, struct.flags & _ALIGNED_STRUCT) == (id(rows.names), 0, _ALIGNED_STRUCT)
        and (member.names, member.alignment) == (0, 2)
        and (array.data, array.rank, array.dtype, array.flags)
        == (sample.ctypes.data, 2, id(sample.dtype), sample.flags.num)
        and (tuple(array.shape[:2]), tuple(array.strides[:2])) == (sample.shape, sample.strides)
        and (dtype.number, dtype.item, dtype.byte_order) == (sample.dtype.num, 2, _SWAPPED)
        and dtype.metadata != 0
        and at(Dtype, id(np.dtype(object))).flags & _HOLDS_REFERENCES != 0
    )


@cache
def library() -> Library | None:
    """None if this NumPy is not laid out as expected."""
    if not (cpython.layouts_match() and _layouts_match()):
        return None
    open_capsule = python_api("PyCapsule_GetPointer", c_int64, ctypes.py_object, ctypes.c_char_p)
    api = words_at(open_capsule(np._core._multiarray_umath._ARRAY_API, None))  # type: ignore[attr-defined]
    for name, slot in _API_SLOTS.items():
        setattr(NUMPY, name, api[slot])
    NUMPY.array_type, NUMPY.dtype_metaclass = id(np.ndarray), id(type(np.dtype))
    NUMPY.default_handler = words_at(api[_DEFAULT_HANDLER_SLOT])[0]
    ctypes.memmove(NUMPY.handler.name, b"catenate", 8)
    NUMPY.handler.version = 1
    new_capsule = python_api("PyCapsule_New", c_int64, c_int64, ctypes.c_char_p, c_int64)
    NUMPY.pool_handler = new_capsule(addressof(NUMPY.handler), keep_forever(b"mem_handler"), 0)
    result = Library(array_type=NUMPY.array_type, memory_order=LIKE_NUMPY)
    joins = np.concatenate, np.stack, np.concatenate, np.hstack, np.vstack, np.dstack, np.column_stack
    result.joins[:] = list(map(id, keep_forever(joins)))
    loader.native(_fill_in)(result)
    return result
