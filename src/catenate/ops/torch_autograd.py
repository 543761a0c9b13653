"""The engine's joins and splits as autograd functions. They keep shapes for the backward pass, never inputs."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from catenate.core import hooks, rules
from catenate.core.options import DEFAULTS, Options, per_input
from catenate.ops.arrays import Linear
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import join_again, split_again
from catenate.ops.join import concat, stack
from catenate.ops.split import split, unstack


def _boxes(call: JoinCall, shapes: list[Any], rank: int) -> tuple[int, list[tuple[int, ...]]]:
    """The joined axis, and each input's shape with the axes of the result."""
    if call.form == rules.FLAT:
        return 0, [(math.prod(shape),) for shape in shapes]
    assert call.axis is not None
    axis = call.axis % rank
    if call.form == rules.STACK:
        shapes = [(*shape[:axis], 1, *shape[axis:]) if shape else shape for shape in shapes]
    # A broadcast scalar, or the empty vector that PyTorch lets stand anywhere.
    return axis, [tuple(shape) if len(shape) == rank else (math.prod(shape),) * rank for shape in shapes]


class Join(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: JoinCall, *tensors: Any) -> Any:
        result = join_again(call)
        context.call = JoinCall(None, call.form, [], call.axis, None, call.options)
        context.shapes, context.dtypes = [x.shape for x in tensors], [x.dtype for x in tensors]
        if call.options.clip is not None:
            context.save_for_backward(result)  # as ReLU does
        return result

    @staticmethod
    def backward(context: Any, grad: Any) -> tuple[Any, ...]:
        options, shapes = context.call.options, context.shapes
        for result in context.saved_tensors:
            for bound, is_beyond in zip(options.clip, (torch.le, torch.ge)):
                if bound == 0 and is_beyond is torch.le:  # ReLU's own, which takes one pass and not three
                    grad = torch.ops.aten.threshold_backward(grad, result, 0)
                elif bound is not None:
                    grad = grad.masked_fill(is_beyond(result, bound), 0)
        axis, boxes = _boxes(context.call, shapes, grad.ndim)
        pieces = grad.split_with_sizes([box[axis] for box in boxes], axis)
        scales, gradients = per_input(options.scales, "scales", len(shapes)), []
        for piece, box, shape, dtype, scale, wanted in zip(
            pieces, boxes, shapes, context.dtypes, scales, context.needs_input_grad[1:]
        ):
            if wanted and options.pad is not None:
                for k, extent in enumerate(box):
                    piece = piece.narrow(k, piece.shape[k] - extent if options.pad.side == "start" else 0, extent)
            if wanted and piece.shape != shape:
                piece = (piece.sum_to_size(box) if options.broadcast and 0 not in box else piece).reshape(shape)
            if wanted and scale is not None:
                piece = piece * scale
            gradients.append((piece.real if piece.is_complex() and not dtype.is_complex else piece) if wanted else None)
        return None, *gradients


class Split(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: SplitCall, whole: Any) -> tuple[Any, ...]:
        context.join, context.axis = stack if call.form == rules.UNSTACK else concat, call.axis
        context.is_complex = whole.is_complex()
        return tuple(split_again(call))

    @staticmethod
    def backward(context: Any, *grads: Any) -> tuple[Any, ...]:
        grad = context.join(grads, context.axis)
        return None, grad if context.is_complex else grad.real


class Adjoint(torch.autograd.Function):  # type: ignore[misc]
    """Any linear function of tensors, given with its adjoint."""

    @staticmethod
    def forward(context: Any, forward: Linear, backward: Linear, *tensors: Any) -> tuple[Any, ...]:
        context.adjoint = backward
        return tuple(forward(list(tensors)))

    @staticmethod
    def backward(context: Any, *grads: Any) -> tuple[Any, ...]:
        return None, None, *context.adjoint(list(grads))


def tracked_join(form: int, tensors: Sequence[Any], axis: int | None, options: Options | None) -> Any:
    call = JoinCall(stack if form == rules.STACK else concat, form, list(tensors), axis, None, options or DEFAULTS)
    return Join.apply(call, *tensors)


def tracked_split(whole: Any, axis: Any, lengths: Sequence[int] | None, repays: bool) -> list[Any]:
    if not repays:
        return list(torch.split_with_sizes_copy(whole, lengths, axis) if lengths else torch.unbind_copy(whole, axis))
    call = (
        SplitCall(split, rules.SPLIT, whole, axis, None, list(lengths))
        if lengths
        else SplitCall(unstack, rules.UNSTACK, whole, axis)
    )
    return list(Split.apply(call, whole))


hooks.TRACKED_JOINS[torch.Tensor], hooks.TRACKED_SPLITS[torch.Tensor] = tracked_join, tracked_split
