"""CuPy arrays. Their dtypes are NumPy's. Checking specs needs no CuPy."""

import sys
from typing import Any

from catenate.adapters.cuda import CudaAdapter
from catenate.adapters.numpy import NumPyAdapter
from catenate.backends.gpu.cuda_devices import stream_handle
from catenate.core import rules
from catenate.core.spec import Spec


def cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError("CUDA arrays with NumPy's dtypes need CuPy: pip install cupy-cuda13x") from error
    return cupy


class CuPyAdapter(CudaAdapter, NumPyAdapter):
    name = "CuPy"
    memory_order = rules.C_ORDER

    def is_array(self, thing: Any) -> bool:
        return "cupy" in sys.modules and isinstance(thing, cupy().ndarray)

    def spec(self, array: Any) -> Spec:
        return Spec.of(array.shape, array.dtype, array.strides, f"cuda:{array.device.id}")

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def allocate_plainly(self, spec: Spec, like: Any) -> Any:
        with like.device:
            return cupy().ndarray(spec.shape, spec.dtype, cupy().cuda.alloc(spec.nbytes), spec.byte_strides)

    def view(self, array: Any, spec: Spec, offset: int = 0) -> Any:
        return cupy().ndarray(spec.shape, spec.dtype, array.data + offset, spec.byte_strides)

    def owner(self, array: Any) -> Any:
        return array.data.mem

    def users(self, array: Any) -> int:
        return 0  # views need not refer to the array that they came from

    def scratch(self, spec: Spec, queue: Any) -> Any:
        (low, end), number = spec.span, spec.device.partition(":")[2]
        with cupy().cuda.Device(int(number) if number else None):
            return self.view(cupy().zeros(end - low, "uint8"), spec, -low)

    def is_writable(self, array: Any) -> bool:
        return True

    def current_stream(self, array: Any) -> int:
        with array.device:
            return stream_handle(cupy().cuda.get_current_stream())

    def wait(self, array: Any) -> None:
        array.device.synchronize()


CUPY = CuPyAdapter()
