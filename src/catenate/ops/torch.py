"""PyTorch tensors: which calls the engine takes, and PyTorch's own rules for `out`."""

import functools
from importlib import import_module
from typing import Any

import torch

from catenate.adapters.torch import TORCH, resize
from catenate.core import hooks, rules
from catenate.core.errors import Cause, Refusal
from catenate.core.options import ANY_STRATEGY
from catenate.core.spec import Spec, Status
from catenate.ops import placement
from catenate.ops.arrays import ArrayFamily, Linear
from catenate.ops.calls import SCALARS, JoinCall, SplitCall
from catenate.ops.families import Family, join_again, split_again
from catenate.ops.torch_autograd import Adjoint, Join, Split, tracked_split
from catenate.ops.torch_operators import TorchOperators
from catenate.ops.views import NoView

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def _watcher() -> str | None:
    """What would miss a raw write."""
    if torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return "a tracer or a function transform is active"
    if torch._C._len_torch_dispatch_stack() or torch._C._is_torch_function_mode_enabled():
        return "a dispatch or function mode is active"
    return "forward-mode differentiation is active" if torch.autograd.forward_ad._current_level >= 0 else None


def _is_tracked(tensors: list[Any]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _is_lazy(tensor: Any) -> bool:
    return bool(tensor.is_conj() or tensor.is_neg())


def _resolved(tensor: Any) -> Any:
    return tensor.resolve_conj().resolve_neg()


def _scalar(value: Any, dtype: Any, device: Any) -> Any:
    return torch.tensor(value, dtype=torch.result_type(torch.empty(0, dtype=dtype), value), device=device)


@functools.lru_cache(256, typed=True)
def _known_scalar(value: Any, dtype: Any, default_dtype: Any) -> Any:
    if reason := _watcher():  # it would make the constant its own
        raise TypeError(reason)
    return _scalar(value, dtype, "cpu")


hooks.NUMBERS[torch.Tensor] = lambda tensor: None if tensor.requires_grad else tensor.tolist()
hooks.SCALARS[torch.Tensor] = lambda value, dtype: _known_scalar(value, dtype, torch.get_default_dtype())


class TorchFamily(ArrayFamily):
    device_test = "is_cpu"

    def on_device_of(self, array: Any) -> Family:
        is_cuda = array.device.startswith("cuda") if isinstance(array, Spec) else array.is_cuda
        return import_module("catenate.ops.torch_cuda").FAMILY if is_cuda else self

    def takes(self, other: Family) -> bool:
        return isinstance(other, TorchFamily)  # so that the error for mixed devices names them

    def obstacle(self, tensors: list[Any]) -> str | None:
        """Why the engine cannot read or write these tensors."""
        for tensor in tensors:
            if type(tensor) not in _PLAIN_TYPES:
                return f"{type(tensor).__name__} is a subclass of Tensor"
            if not getattr(tensor, self.device_test):
                return f"device {tensor.device} has no back end"
            if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested or tensor._is_zerotensor():
                return "a tensor is not a plain strided one"
        if reason := _watcher():
            return reason
        for tensor in tensors:
            if not torch._C._has_storage(tensor) or torch._is_functional_tensor(tensor):
                return "a tensor is a wrapper without data of its own"
            size = tensor.untyped_storage().nbytes()
            end = tensor.nbytes if tensor.is_contiguous() else self.spec(tensor).span[1]
            if end and tensor.storage_offset() * tensor.itemsize + end > size:
                raise RuntimeError(f"a tensor of shape {tuple(tensor.shape)} has a storage shrunk to {size} bytes")
        return None

    def is_recorded(self, arrays: list[Any]) -> bool:
        return _is_tracked(arrays) or _watcher() is not None

    def is_movable(self, arrays: list[Any]) -> bool:
        return not (_is_tracked(arrays) or self.obstacle(arrays) or any(map(_is_lazy, arrays)))

    def with_gradient(self, forward: Linear, backward: Linear, arrays: list[Any]) -> list[Any] | None:
        if not _is_tracked(arrays) or self.obstacle(arrays) or any(map(_is_lazy, arrays)):
            return None
        return list(Adjoint.apply(forward, backward, *arrays))

    def allocate_buffer(self, spec: Spec, like: Any) -> Any:
        if spec.device == "cpu" and spec.nbytes >= placement.WORTH_POOLING:
            return placement.pooled(torch, spec).detach()
        return super().allocate_buffer(spec, like)

    def open_to_writes(self, whole: Any, like: Any) -> None:
        # Once one view is written with gradients, PyTorch takes the views made earlier for leaves and refuses them.
        if _is_tracked([like]) and self.adapter.is_inexact(whole.dtype):
            whole.view(-1)[:0].copy_(whole.new_empty(0).requires_grad_())

    def as_view(self, call: JoinCall) -> Any:
        if self.is_movable(call.arrays):
            return super().as_view(call)
        # A view of the base keeps its history, which is that of the inputs too if all are its plain views.
        base = call.arrays[0]._base
        if (
            base is not None
            and not _is_lazy(base)
            and all(x._base is base and x.grad_fn and not _is_lazy(x) and x.dtype == base.dtype for x in call.arrays)
        ):
            with torch.no_grad():
                view = super().as_view(call)
            return view if view is None else base.as_strided(view.shape, view.stride(), view.storage_offset())
        if call.options.copy is False:
            raise NoView("the inputs have lazy bits, or gradients that no one view can carry")
        return None

    def _tensors(self, call: JoinCall) -> list[Any]:
        """The inputs, all on one device. Where a call broadcasts, Python's scalars become tensors."""
        first, model = next(pair for pair in enumerate(call.arrays) if isinstance(pair[1], torch.Tensor | Spec))
        tensors = list(call.arrays)
        for index, array in enumerate(tensors):
            if call.options.broadcast and type(array) in SCALARS:
                tensors[index] = _scalar(array, model.dtype, model.device)
            elif not isinstance(array, torch.Tensor | Spec):
                raise TypeError(
                    f"input {index} is of type {type(array).__name__}, but input {first} is a PyTorch tensor"
                )
            elif str(array.device) != str(model.device):
                message = f"input {index} is on device {array.device}, but input {first} is on {model.device}"
                raise Refusal(Cause.DEVICE, message)
        return tensors

    def validate(self, call: JoinCall) -> Status:
        resizes = self._resizes_out(call)
        dtype = call.out.dtype if resizes and call.options.dtype is None else call.options.dtype
        call = call._replace(out=None, options=call.options._replace(dtype=dtype)) if resizes else call
        return super().validate(call._replace(arrays=self._tensors(call)))

    def _resizes_out(self, call: JoinCall) -> bool:
        out = call.out
        return isinstance(out, torch.Tensor) and out.numel() == 0 and not any(out is each for each in call.arrays)

    def _join_into_empty(self, call: JoinCall) -> Any:
        self.check_out(call.out, "out")
        if call.options.dtype is not None or call.out.device != call.arrays[0].device:
            super().validate(call)  # raises
        spec = self.validate(call).output
        assert spec is not None
        shape, strides = call.out.shape, call.out.stride()
        if shape == spec.shape:
            return super().join(call)
        resize(call.out, spec.shape, tuple(spec.element_strides))
        try:
            return super().join(call)
        except BaseException:
            resize(call.out, shape, strides)
            raise

    def hand_over_join(self, call: JoinCall, reason: object) -> Any:
        return TorchOperators(str(reason)).join(call._replace(strategy=ANY_STRATEGY))

    def hand_over_split(self, call: SplitCall, reason: object) -> list[Any]:
        return TorchOperators(str(reason)).split(call._replace(strategy=ANY_STRATEGY))

    def join(self, call: JoinCall) -> Any:
        tensors = self._tensors(call)
        if any(isinstance(tensor, Spec) for tensor in tensors):
            raise TypeError("a Spec has no data to join; use validate or plan")
        call, outs = call._replace(arrays=tensors), []
        if call.out is not None:
            if not isinstance(call.out, torch.Tensor):
                self.check_out(call.out, "out")
            outs = [call.out]
            if _is_tracked(tensors + outs):
                raise RuntimeError(f"{call.name}: out is given and a tensor requires grad, but out has no gradient")
        reason = self.obstacle(tensors + outs)
        if reason is None and call.form == rules.CONCAT and all(tensor.shape == (0,) for tensor in tensors):
            reason = None if call.axis in (0, -1) else "empty vectors may be joined on any axis"
        if reason is None and call.form == rules.HSTACK and any(tensor.shape == (0,) for tensor in tensors):
            reason = "empty vectors may stand among matrices" if any(tensor.ndim > 1 for tensor in tensors) else None
        if reason or any(map(_is_lazy, outs)):
            return self.hand_over_join(call, reason or "out has a lazy conjugate or negative bit")
        if not call.options.copy:
            return super().join(call)
        if any(map(_is_lazy, tensors)):
            return join_again(call._replace(arrays=list(map(_resolved, tensors))))
        if _is_tracked(tensors):
            return self._join_tracked(call)
        return self._join_into_empty(call) if self._resizes_out(call) else super().join(call)

    def _join_tracked(self, call: JoinCall) -> Any:
        if call.strategy == ANY_STRATEGY:
            self.connect(call)
            size, rows = sum(tensor.nbytes for tensor in call.arrays), call.rows(call.arrays[0].shape)
            if call.form > rules.FLAT or not (
                call.options.changed or rules.repays_python(size, len(call.arrays), rows)
            ):
                if call.options.changed:
                    self.validate(call)
                return self.hand_over_join(call, "a small join that needs gradients is quicker there")
        return Join.apply(call, *call.arrays)

    def split(self, call: SplitCall) -> list[Any]:
        for index, each in enumerate(call.inputs or ()):
            if not isinstance(each, torch.Tensor | Spec):
                raise TypeError(f"input {index} is of type {type(each).__name__}, but grad is a PyTorch tensor")
        outs = [out for out in call.out or () if isinstance(out, torch.Tensor)]
        if outs and _is_tracked([call.whole, *outs]):
            raise RuntimeError(f"{call.name}: out is given and a tensor requires grad, but out has no gradient")
        if reason := self.obstacle([call.whole, *outs]) or (any(map(_is_lazy, outs)) and "out has a lazy bit"):
            return self.hand_over_split(call, reason)
        if _is_lazy(call.whole):
            return split_again(call._replace(whole=_resolved(call.whole)))
        if not _is_tracked([call.whole]):
            return super().split(call)
        if call.form == rules.GRADIENT or call.out is not None or call.whole.numel() == 0:
            return self.hand_over_split(call, "the pieces need gradients of their own")
        self.connect(call)
        count = call.whole.shape[call.axis] if call.lengths is None else len(call.lengths)
        if call.dtype is None and not rules.repays_python(call.whole.nbytes, count, call.rows(call.whole.shape)):
            self.note_hand_over(call, "a small split that needs gradients is quicker there")
            return tracked_split(call.whole, call.axis, call.lengths, False)
        return list(Split.apply(call, call.whole))


FAMILY = TorchFamily(TORCH)
