"""Tensors that must go through PyTorch's own operators."""

import functools
from typing import Any

import torch

from catenate.adapters.torch import TORCH
from catenate.core import rules
from catenate.ops.calls import JoinCall
from catenate.ops.namespace import NamespaceFamily


class TorchOperators(NamespaceFamily):
    name = "PyTorch"
    adapter = TORCH

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def namespace(self, array: Any) -> Any:
        return torch

    def dtype(self, xp: Any, value: Any) -> Any:
        return TORCH.dtype(value)

    def astype(self, xp: Any, array: Any, dtype: Any) -> Any:
        return array.to(dtype)

    def promote(self, xp: Any, arrays: list[Any]) -> Any:
        return functools.reduce(torch.promote_types, [array.dtype for array in arrays])

    def can_cast(self, xp: Any, source: Any, target: Any, casting: str) -> bool:
        return (
            TORCH.can_cast(source, target, casting)
            if casting == "safe"
            else super().can_cast(xp, source, target, casting)
        )

    def own_copy(self, xp: Any, view: Any, like: Any = None) -> Any:
        if isinstance(like, torch.Tensor) and not like.is_contiguous():
            return torch.empty_like(like, dtype=view.dtype, device=view.device).copy_(view)
        return view.clone(memory_format=torch.contiguous_format)

    def reorder(self, result: Any, order: str) -> Any:
        axes = list(range(result.ndim))
        if order == "channels_last" and result.ndim < 3:
            raise ValueError(f"order is 'channels_last', which needs at least 3 axes, but the result has {result.ndim}")
        slowest_first = axes if order == "C" else axes[::-1] if order == "F" else [0, *axes[2:], 1]
        return result.permute(slowest_first).contiguous().permute([slowest_first.index(k) for k in axes])

    def assign(self, out: Any, values: Any) -> Any:
        if out.numel() == 0:
            return torch.cat([values], out=out)
        if out.shape != values.shape:
            raise RuntimeError(f"out has shape {tuple(out.shape)}, but must have shape {tuple(values.shape)}")
        return out.copy_(values)

    def join_plainly(self, xp: Any, call: JoinCall, arrays: list[Any]) -> Any:
        if call.form <= rules.STACK:
            return (torch.stack if call.form == rules.STACK else torch.cat)(arrays, call.axis)
        return super().join_plainly(xp, call, arrays)

    def log(self, operation: str) -> None:
        if not torch.compiler.is_compiling():
            super().log(operation)


FAMILY = TorchOperators("a compiler is tracing the call")
