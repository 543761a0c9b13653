"""Devices as the tests see them: NumPy arrays go up and come down with their strides and offsets."""

import ctypes

import numpy as np
import pyopencl as cl
import pyopencl.array
from support import assert_same

import catenate as ct


def _memory(array):
    """The bytes that an array spans, as far from a 16-byte boundary as they were, and where its first element is."""
    low, high = np.lib.array_utils.byte_bounds(array) if array.size else (array.ctypes.data,) * 2
    memory = np.frombuffer(bytes(low % 16) + ctypes.string_at(low, high - low) + bytes(not array.size), np.uint8)
    return memory.copy(), array.ctypes.data - low + low % 16


class Device:
    def plan(self, arrays, axis=0, **options):
        return ct.plan(arrays, axis, backend=self.backend, **options)

    def join(self, hosts, axis=0, **options):
        arrays = list(map(self.upload, hosts))
        return self.download(self.plan(arrays, axis, **options)(arrays))

    def check(self, hosts, axis=0, **options):
        assert_same(self.join(hosts, axis, **options), np.concatenate(hosts, axis), order=False)


class OpenCL(Device):
    backend = "opencl"

    def __init__(self):
        self.queue = cl.CommandQueue(cl.create_some_context(interactive=False))

    def upload(self, host, queue=None):
        (memory, offset), queue = _memory(host), queue or self.queue
        data = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=memory)
        return cl.array.Array(queue, host.shape, host.dtype, data=data, offset=offset, strides=host.strides)

    def download(self, array):
        assert isinstance(array, cl.array.Array)
        if not array.size:
            return np.empty(array.shape, array.dtype)
        memory = np.empty(array.base_data.size, np.uint8)
        cl.enqueue_copy(array.queue, memory, array.base_data, wait_for=array.events)
        return np.ndarray(array.shape, array.dtype, memory, array.offset, array.strides)


class CuPy(Device):
    backend = "cuda"

    def __init__(self, cupy):
        self.cupy = cupy

    def upload(self, host):
        memory, offset = _memory(host)
        return self.cupy.ndarray(host.shape, host.dtype, self.cupy.asarray(memory).data + offset, host.strides)

    def download(self, array):
        assert isinstance(array, self.cupy.ndarray)
        return array.get()
