"""PyOpenCL arrays. Their dtypes and memory orders are NumPy's."""

import functools
import math
from typing import Any

from catenate.adapters.numpy import NumPyAdapter
from catenate.backends.gpu import opencl_devices as devices
from catenate.core.options import Strategy
from catenate.core.program import Executable, Program
from catenate.core.spec import Spec


@functools.lru_cache(1024)
def _spec(shape: tuple[Any, ...], dtype: Any, strides: tuple[Any, ...], context: Any) -> Spec:
    return Spec.of(tuple(map(int, shape)), dtype, tuple(map(int, strides)), devices.name_of(context))


def _new_buffer(context: Any, allocator: Any, size: int) -> Any:
    cl = devices.pyopencl()
    try:
        return cl.Buffer(context, cl.mem_flags.READ_WRITE, size) if allocator is None else allocator(size)
    except cl.Error as error:
        device = context.devices[0]
        limit = f"its largest buffer is {device.max_mem_alloc_size:,} bytes"
        raise MemoryError(f"{device.name} cannot allocate {size:,} bytes; {limit} ({error})") from error


class OpenCLAdapter(NumPyAdapter):
    name = "PyOpenCL"
    backend = "opencl"

    def is_array(self, thing: Any) -> bool:
        return isinstance(thing, devices.pyopencl().array.Array)

    def spec(self, array: Any) -> Spec:
        describe = _spec if array.dtype.isbuiltin else _spec.__wrapped__
        return describe(array.shape, array.dtype, array.strides, array.context)

    def address(self, array: Any) -> int:
        """Buffers have no addresses, so each has a range of its own, past the 64 bits of shared virtual memory."""
        cl, data = devices.pyopencl(), array.base_data
        if not isinstance(data, cl.MemoryObjectHolder):
            return 0 if data is None else int(data.svm_ptr + array.offset)
        parent = data.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
        start = data.int_ptr << 64 if parent is None else (parent.int_ptr << 64) + data.get_info(cl.mem_info.OFFSET)
        return int(start + int(array.offset))

    def _over(self, data: Any, offset: int, spec: Spec, like: Any, events: list[Any]) -> Any:
        # The checked constructor takes longer than the rest of a small call.
        return type(like)(
            None,
            spec.shape,
            spec.dtype,
            allocator=like.allocator,
            data=data,
            offset=offset,
            strides=spec.byte_strides,
            events=events,
            _fast=True,
            _size=math.prod(spec.shape),
            _context=like.context,
            _queue=like.queue,
        )

    def allocate(self, spec: Spec, like: Any) -> Any:
        size = spec.nbytes
        return self._over(_new_buffer(like.context, like.allocator, size) if size else None, 0, spec, like, [])

    def view(self, array: Any, spec: Spec, offset: int = 0) -> Any:
        return self._over(array.base_data, array.offset + offset, spec, array, array.events)

    def owner(self, array: Any) -> Any:
        return array.base_data

    def users(self, array: Any) -> int:
        return 0  # views need not refer to the array that they came from

    def scratch(self, spec: Spec, queue: Any) -> Any:
        cl, queue = devices.pyopencl(), queue or devices.own_queue(spec.device)
        low, end = spec.span
        data = _new_buffer(queue.context, None, end - low or 1)
        cl.enqueue_fill_buffer(queue, data, b"\0", 0, data.size).wait()
        return cl.array.Array(queue, spec.shape, spec.dtype, data=data, offset=-low, strides=spec.byte_strides)

    def is_writable(self, array: Any) -> bool:
        cl, data = devices.pyopencl(), array.base_data
        return not (isinstance(data, cl.MemoryObjectHolder) and data.flags & cl.mem_flags.READ_ONLY)

    def wait(self, array: Any) -> None:
        array.finish()

    def prepare(self, program: Program, strategy: Strategy) -> Executable:
        devices.pyopencl()
        from catenate.backends.gpu.opencl import OpenCLExecutable

        return OpenCLExecutable(program, strategy)

    def entry_library(self) -> Any:
        return None


OPENCL = OpenCLAdapter()
