"""Inputs and checks that the test modules share."""

import ctypes
import math
import mmap
import os
import subprocess
import sys
import textwrap

import numpy as np

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]

_mprotect = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    ("mprotect", ctypes.pythonapi)
)


def noise(rng, shape, dtype):
    """Random bits, so that NaN payloads and misplaced bytes show."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "U":
        return np.asarray(rng.integers(0, 999, shape)).astype(dtype)
    return np.frombuffer(rng.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()


def values(rng, shape, dtype):
    """Small numbers that every dtype holds."""
    return np.asarray(rng.integers(0, 100, shape)).astype(dtype)


def scrambled(rng, array):
    """The same elements with other strides: permuted, reversed or with gaps."""
    order = rng.permutation(array.ndim) if rng.random() < 0.5 else np.arange(array.ndim)
    steps = rng.choice([1, 1, 1, 1, -1, 2, -2, 3], array.ndim)
    margins = rng.choice([0, 0, 0, 1, 5], array.ndim)
    room = np.zeros([array.shape[k] * abs(steps[k]) + margins[k] for k in order], array.dtype)
    view = room.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view = view[(*(slice(extent) for extent in array.shape), ...)]
    view[...] = array
    return view


def fenced(array, at_end):
    """A copy with the same strides that touches a page which can be neither read nor written."""
    low, high = np.lib.array_utils.byte_bounds(array)
    size, page = high - low, mmap.PAGESIZE
    room = size + -size % page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        assert _mprotect(memory.ctypes.data + fence, page, 0) == 0
    start = page + (room - size if at_end else 0)
    ctypes.memmove(memory.ctypes.data + start, low, size)
    return np.ndarray(array.shape, array.dtype, memory, start + array.ctypes.data - low, array.strides)


class Guarded:
    """An `out` amid bytes that must not change."""

    def __init__(self, shape, dtype, offset=0):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.memory = np.full(size + 320, 0xA5, np.uint8)
        self.start = 128 + -self.memory.ctypes.data % 64 + offset
        self.end = self.start + size
        self.out = self.memory[self.start : self.end].view(dtype).reshape(shape)

    def intact(self):
        return (self.memory[: self.start] == 0xA5).all() and (self.memory[self.end :] == 0xA5).all()


def telling_strides(array):
    return [stride for stride, extent in zip(array.strides, array.shape) if extent > 1 and array.size]


def assert_same(got, expected, order=True):
    """Bit for bit, with the same type, dtype, shape and memory order."""
    assert (type(got), got.dtype, got.shape) == (type(expected), expected.dtype, expected.shape)
    if got.ravel().tobytes() != expected.ravel().tobytes():
        np.testing.assert_array_equal(got, expected)
        raise AssertionError("the values are equal but their bits are not")
    if order:
        assert telling_strides(got) == telling_strides(expected)


def run_python(source, *options, **environment):
    """Run a program in a new interpreter, and return what it printed."""
    preamble = "import numpy as np\nimport catenate as ct\n"
    command = [sys.executable, *options, "-c", preamble + textwrap.dedent(source)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
