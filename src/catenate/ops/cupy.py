"""CuPy arrays. NumPy's functions pass them on to CuPy's, so they are handed over as NumPy's own are."""

from typing import Any

from catenate.adapters.cuda import NOT_ASKED
from catenate.adapters.cupy import CUPY, cupy
from catenate.core.spec import Spec
from catenate.ops.arrays import ArrayFamily
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.cuda import CudaFamily
from catenate.ops.device_arrays import DeviceArrays
from catenate.ops.numpy import NumPyFamily


class _HandOver(NumPyFamily):
    def spec(self, array: Any) -> Spec:
        return ArrayFamily.spec(self, array)


class CuPyFamily(CudaFamily, DeviceArrays):
    def join(self, call: JoinCall) -> Any:
        if self.is_left_to_library(call):
            return self.hand_over_join(self.on_device(call), NOT_ASKED)
        return super().join(call)

    def split(self, call: SplitCall) -> list[Any]:
        return self.hand_over_split(call, NOT_ASKED) if self.is_left_to_library(call) else super().split(call)

    def hand_over_join(self, call: JoinCall, reason: object) -> Any:
        if call.out is None:
            return _HAND_OVER.hand_over_join(call, reason)
        # CuPy could read an input that it has overwritten.
        self.check_out(call.out, "out")
        call.out[...] = _HAND_OVER.hand_over_join(call._replace(out=cupy().empty_like(call.out)), reason)
        return call.out

    def hand_over_split(self, call: SplitCall, reason: object) -> list[Any]:
        return _HAND_OVER.hand_over_split(call, reason)

    def scalar(self, value: Any, like: Any) -> Any:
        with like.device:
            return cupy().asarray(value)


_HAND_OVER = _HandOver(CUPY)
FAMILY = CuPyFamily(CUPY)
