"""PyTorch tensors on the CPU."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Cause, Refusal
from catenate.core.spec import Spec
from catenate.core.transforms import ELEMENTS, FLOAT32, Conversion, Element

_ERRORS: dict[Cause, type[Exception]] = {Cause.NO_INPUTS: ValueError, Cause.AXIS: IndexError, Cause.CAST: TypeError}


def resize(tensor: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
    """Give an empty tensor a shape, and strides that leave no gap."""
    if tensor.resize_(shape).stride() != strides:
        tensor.as_strided_(shape, strides)


def _counts_versions(tensor: Any) -> bool:
    """One that was made in inference mode does not, even after its data were replaced."""
    try:
        return bool(tensor._version >= 0)
    except RuntimeError:
        return False


class TorchAdapter(Adapter):
    name = "PyTorch"
    memory_order = rules.LIKE_TORCH
    has_negative_strides = False

    def dtype(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return value
        for name in (lambda: value if isinstance(value, str) else "", lambda: np.dtype(value).name):
            if isinstance(dtype := getattr(torch, name(), None), torch.dtype):
                return dtype
        raise TypeError(f"dtype is {value!r}, which PyTorch lacks")

    def element(self, dtype: Any) -> Element | None:
        return ELEMENTS.get(str(dtype).removeprefix("torch."))

    def promote(self, dtypes: Sequence[Any], wanted: Any = None) -> Any:
        return wanted or functools.reduce(torch.promote_types, dict.fromkeys(dtypes))

    def can_cast(self, source: Any, target: Any, casting: str) -> bool:
        if source == target or casting == "unsafe":
            return True
        if casting == "safe":
            return bool(torch.promote_types(source, target) == target)
        return casting == "same_kind" and torch.can_cast(source, target)

    def is_inexact(self, dtype: Any) -> bool:
        return bool(dtype.is_floating_point or dtype.is_complex)

    def encode(self, value: Any, dtype: Any) -> tuple[bytes, Any]:
        element = torch.tensor([value], dtype=dtype, device="cpu")
        return bytes(element.view(torch.uint8).tolist()), element.item()

    def plain_cast(self, source: Element, target: Element) -> Conversion:
        through_float32 = target.size == 2 and not target.is_integer
        return Conversion(source, target, FLOAT32 if through_float32 else None)

    def ignored_inputs(self, inputs: Sequence[Spec], form: int) -> list[int]:
        return [index for index, spec in enumerate(inputs) if spec.shape == (0,)] if form == rules.CONCAT else []

    def error(self, refusal: Refusal, message: str) -> Exception:
        return _ERRORS.get(refusal.cause, RuntimeError)(message)

    def is_array(self, thing: Any) -> bool:
        return isinstance(thing, torch.Tensor)

    def spec(self, array: Any) -> Spec:
        item = array.dtype.itemsize
        strides = tuple([stride * item for stride in array.stride()])
        return Spec.of(tuple(array.shape), array.dtype, strides, str(array.device))

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def allocate_plainly(self, spec: Spec, like: Any) -> Any:
        if spec.strides is None and 0 not in spec.shape:
            return torch.empty(spec.shape, dtype=spec.dtype, device=spec.device)
        return torch.empty_strided(spec.shape, spec.element_strides, dtype=spec.dtype, device=spec.device)

    def view(self, array: Any, spec: Spec, offset: int = 0) -> Any:
        item = spec.dtype.itemsize
        return array.as_strided(spec.shape, spec.element_strides, array.storage_offset() + offset // item)

    def owner(self, array: Any) -> Any:
        return array.untyped_storage()

    def owner_strides(self, array: Any) -> tuple[int, ...]:
        return () if array._base is None else self.spec(array._base).byte_strides

    def alias(self, array: Any) -> Any:
        return array.data

    def users(self, array: Any) -> int:
        return int(torch._C._storage_Use_Count(array.untyped_storage()._cdata))

    def scratch(self, spec: Spec, queue: Any) -> Any:
        room = torch.zeros(spec.span[1], dtype=torch.uint8, device=spec.device)
        return self.view(room.view(spec.dtype), spec)

    def is_writable(self, array: Any) -> bool:
        repeats = any(stride == 0 and extent > 1 for extent, stride in zip(array.shape, array.stride()))
        return not (repeats and array.numel()) and (torch.is_inference_mode_enabled() or _counts_versions(array))

    def written(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)

    def entry_library(self) -> Any:
        from catenate.backends.cpu.entry import torch_tensors

        return torch_tensors.library(resize) if self.backend == "cpu" else None


TORCH = TorchAdapter()
