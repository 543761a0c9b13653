"""PyOpenCL arrays."""

import operator
from typing import Any

from catenate.adapters.opencl import OPENCL
from catenate.backends.gpu.opencl_devices import pyopencl
from catenate.ops.calls import JoinCall
from catenate.ops.device_arrays import DeviceArrays


class OpenCLFamily(DeviceArrays):
    outline = operator.attrgetter("__class__", "shape", "dtype", "context")

    def scalar(self, value: Any, like: Any) -> Any:
        cl = pyopencl()
        data = cl.Buffer(like.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=value)
        return type(like)(like.queue or like.context, (), value.dtype, data=data)

    def run_join(self, call: JoinCall) -> Any:
        result = super().run_join(call)
        if call.out is None and (call.strategy.queue or result.queue is None):
            result.queue = call.strategy.queue or next((each.queue for each in call.arrays if each.queue), None)
        return result


FAMILY = OpenCLFamily(OPENCL)
