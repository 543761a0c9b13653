"""PyTorch tensors on CUDA devices."""

from typing import Any

from catenate.adapters.cuda import NOT_ASKED
from catenate.adapters.torch_cuda import TORCH_CUDA
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.cuda import CudaFamily
from catenate.ops.torch import TorchFamily


class _Unasked(TorchFamily):
    """Makes PyTorch's checks, and then hands over."""

    def obstacle(self, tensors: list[Any]) -> str | None:
        return NOT_ASKED


class TorchCudaFamily(CudaFamily, TorchFamily):
    device_test = "is_cuda"

    def join(self, call: JoinCall) -> Any:
        return _UNASKED.join(call) if self.is_left_to_library(call) else super().join(call)

    def split(self, call: SplitCall) -> list[Any]:
        return _UNASKED.split(call) if self.is_left_to_library(call) else super().split(call)


_UNASKED = _Unasked(TORCH_CUDA)
FAMILY = TorchCudaFamily(TORCH_CUDA)
