"""The pool as a memory handler for NumPy (NEP 49)."""

import ctypes
from ctypes import addressof, c_int64

from catenate.backends.cpu.entry.cpython import (
    Py_DecRef,
)
from catenate.backends.cpu.entry.numpy_api import (
    NUMPY,
    get_handler,
    set_handler,
)
from catenate.backends.cpu.pool import capacity, give_back, take
from catenate.backends.cpu.system import memcpy, memset
from catenate.core.records import (
    compiled,
    keep_forever,
    python_api,
)
from catenate.jit.declare import address_of


@compiled
def use_pool() -> bool:
    """Make the pool NumPy's allocator, unless the user has set one."""
    current = get_handler(NUMPY.get_handler)
    Py_DecRef(current)
    if current != NUMPY.default_handler:
        return False
    previous = set_handler(NUMPY.set_handler, NUMPY.pool_handler)
    Py_DecRef(previous)
    return previous != 0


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


@compiled
def fill_handler() -> None:
    NUMPY.handler.malloc = address_of(_pool_malloc)
    NUMPY.handler.calloc = address_of(_pool_calloc)
    NUMPY.handler.realloc = address_of(_pool_realloc)
    NUMPY.handler.free = address_of(_pool_free)


def register_handler() -> None:
    ctypes.memmove(NUMPY.handler.name, b"catenate", 8)
    NUMPY.handler.version = 1
    new_capsule = python_api("PyCapsule_New", c_int64, c_int64, ctypes.c_char_p, c_int64)
    NUMPY.pool_handler = new_capsule(addressof(NUMPY.handler), keep_forever(b"mem_handler"), 0)
