"""PyTorch tensors on CUDA devices."""

from typing import Any

import torch

from catenate.adapters.cuda import CudaAdapter
from catenate.adapters.torch import TorchAdapter


class TorchCudaAdapter(CudaAdapter, TorchAdapter):
    def current_stream(self, array: Any) -> int:
        return int(torch.cuda.current_stream(array.device).cuda_stream)

    def wait(self, array: Any) -> None:
        torch.cuda.synchronize(array.device)


TORCH_CUDA = TorchCudaAdapter()
