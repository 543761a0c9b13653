"""NumPy as a `Library` of the compiled entry."""

from ctypes import addressof
from functools import cache

import numpy as np

from catenate.backends.cpu.entry.cpython import (
    Py_DecRef,
    PyErr_Clear,
    PyGC_Disable,
    PyGC_Enable,
    new_reference,
    type_of,
)
from catenate.backends.cpu.entry.library import DECLINED, ONE, SEVERAL, UNSURE, Library
from catenate.backends.cpu.entry.numpy_api import (
    C_CONTIGUOUS,
    NUMPY,
    SWAPPED,
    WARN_ON_WRITE,
    WRITEABLE,
    Array,
    Dtype,
    load_api,
    new_from_descr,
    set_base,
    set_handler,
)
from catenate.backends.cpu.entry.numpy_dtypes import is_same, is_servable
from catenate.backends.cpu.entry.numpy_pool import fill_handler, register_handler, use_pool
from catenate.backends.cpu.system import LINE, prefetch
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
    Words,
    at,
    compiled,
    keep_forever,
    local,
    unit,
)
from catenate.core.rules import LIKE_NUMPY
from catenate.core.settings import SMALLEST_POOLED
from catenate.jit import loader
from catenate.jit.declare import address_of

_FETCH_AHEAD = 16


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
        if array.head.type != array_type or (writable and array.flags & WARN_ON_WRITE):
            return DECLINED
        if array.dtype != seen:
            seen = array.dtype
            if not is_servable(seen, False):
                return DECLINED
            if table.dtype == 0:
                table.dtype = seen
            dtype = table.dtype if seen == table.dtype or is_same(seen, table.dtype) else seen
            table.uniform &= dtype == table.dtype and at(Dtype, seen).byte_order != SWAPPED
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
                flags &= ~C_CONTIGUOUS
    table.dense = flags & C_CONTIGUOUS != 0
    return DECLINED if writable and not flags & WRITEABLE else largest


@compiled
def _allocate(operand: Operand) -> int:
    shape = local(Extents)
    strides = local(Extents)
    get_axes(operand, shape, strides, 1)
    large = element_count(operand) * operand.item >= SMALLEST_POOLED
    # Setting the handler could start a collection, whose finalisers could drop the borrowed inputs.
    collects = large and PyGC_Disable() != 0
    pooled = large and use_pool()
    steps = 0 if is_dense(operand) else addressof(strides)
    dtype = new_reference(operand.dtype)
    array = new_from_descr(NUMPY.new_from_descr, NUMPY.array_type, dtype, operand.rank, shape, steps, 0, 0, 0)
    if pooled:
        if array == 0:
            PyErr_Clear()  # the handler cannot be set with an exception pending
        Py_DecRef(set_handler(NUMPY.set_handler, NUMPY.default_handler))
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
    flags = WRITEABLE
    for index in range(pieces.count):
        own = at(Array, operand_at(pieces, index).owner).flags
        if own & WARN_ON_WRITE or element_count(operand_at(pieces, index)) == 0:
            return 0
        flags &= own
    shape = local(Extents)
    strides = local(Extents)
    get_axes(operand, shape, strides, 1)
    dtype, base = new_reference(operand.dtype), new_reference(operand_at(pieces, 0).owner)
    kind, rank = NUMPY.array_type, operand.rank
    array = new_from_descr(NUMPY.new_from_descr, kind, dtype, rank, shape, addressof(strides), operand.data, flags, 0)
    if array and set_base(NUMPY.set_base, array, base) == 0:  # which takes the reference, even if it fails
        return array
    Py_DecRef(array if array else base)
    return 0


@unit
def _fill_in(library: Library) -> None:
    library.describe = address_of(_describe)
    library.allocate = address_of(_allocate)
    library.count_owners = address_of(_count_owners)
    library.make_view = address_of(_view)
    fill_handler()


@cache
def library() -> Library | None:
    if not load_api():
        return None
    register_handler()
    result = Library(array_type=NUMPY.array_type, memory_order=LIKE_NUMPY)
    joins = np.concatenate, np.stack, np.concatenate, np.hstack, np.vstack, np.dstack, np.column_stack
    result.joins[:] = list(map(id, keep_forever(joins)))
    loader.native(_fill_in)(result)
    return result
