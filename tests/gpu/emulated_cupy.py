"""As much of CuPy as catenate uses, on host memory, for the emulated driver."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np


class Device(contextlib.nullcontext):
    id = 0

    def synchronize(self):
        pass


class Pointer:
    def __init__(self, mem, ptr):
        self.mem, self.ptr = mem, ptr

    def __add__(self, offset):
        return Pointer(self.mem, self.ptr + offset)


def alloc(size):
    memory = np.full(size + 256, 0xCD, np.uint8)
    return Pointer(memory, memory.ctypes.data + -memory.ctypes.data % 256)


def _unwrapped(thing):
    return thing.host if isinstance(thing, ndarray) else list(map(_unwrapped, thing)) if type(thing) is list else thing


class ndarray:
    __module__ = "cupy"
    device = Device()

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.data = memptr
        self.host = np.ndarray(shape, dtype, memptr.mem, memptr.ptr - memptr.mem.ctypes.data, strides)
        self.shape, self.dtype, self.strides = self.host.shape, self.host.dtype, self.host.strides
        self.ndim = self.host.ndim

    def __array_function__(self, function, types, arguments, keywords):
        keywords = {name: _unwrapped(value) for name, value in keywords.items()}
        result = function(*map(_unwrapped, arguments), **keywords)
        return asarray(result) if isinstance(result, np.ndarray) else result

    def __getitem__(self, key):
        return asarray(self.host[key])

    def __setitem__(self, key, value):
        self.host[key] = _unwrapped(value)

    def reshape(self, shape):
        return asarray(self.host.reshape(shape))

    def astype(self, dtype, order):
        return asarray(self.host.astype(dtype))

    def get(self):
        return self.host.copy()


def asarray(host):
    array = ndarray(host.shape, host.dtype, alloc(host.nbytes))
    ctypes.memmove(array.data.ptr, host.tobytes(), host.nbytes)
    return array


def zeros(size, dtype):
    return asarray(np.zeros(size, dtype))


def empty_like(array):
    return asarray(np.empty(array.shape, array.dtype))


current = SimpleNamespace(ptr=0)
cuda = SimpleNamespace(alloc=alloc, Device=Device, get_current_stream=lambda: current)
