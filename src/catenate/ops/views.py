"""Neighbours in one buffer, seen as one view."""

from collections.abc import Sequence
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.operands import operand_at
from catenate.core.options import Options
from catenate.core.spec import Spec
from catenate.planning.layout import Layout


class NoView(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"copy is False, but {reason}")


def _in_order(view: Spec, wanted: Spec) -> bool:
    strides = zip(view.shape, view.byte_strides, wanted.byte_strides)
    return all(own == other for extent, own, other in strides if extent > 1)


def joined_view(adapter: Adapter, arrays: Sequence[Any], layout: Layout, options: Options) -> Any:
    """The view whose elements are exactly those of `arrays`, or a NoView that says why there is none."""
    output, seam = layout.output, layout.joint.seam
    if options.has_arithmetic:
        raise NoView("scales, shifts and clip make new values")
    if not adapter.is_plain_data(output.dtype) and output.dtype.kind != "O":
        raise NoView(f"dtype {output.dtype} has no views")
    present = [index for index, spec in enumerate(layout.inputs) if 0 not in spec.shape] or [0]
    axes = {}
    for index in present:
        spec, piece = layout.inputs[index], operand_at(layout.joint.pieces, index)
        if spec.dtype != output.dtype:
            raise NoView(f"input {index} has dtype {spec.dtype}, and the result {output.dtype}")
        if adapter.owner(arrays[index]) is not adapter.owner(arrays[present[0]]):
            raise NoView(f"input {index} lies in another buffer than input {present[0]}")
        axes[index] = [(axis.extent, axis.stride) for axis in piece.axes[: piece.rank]]
        if seam.form == rules.FLAT and spec.ndim != 1:
            if not _in_order(spec, spec._replace(strides=None)):
                raise NoView(f"input {index} is not C-contiguous, so it cannot be seen as a vector")
            axes[index] = [(spec.nbytes // spec.dtype.itemsize, spec.dtype.itemsize)]

    first, axis = present[0], seam.axis
    strides = [stride for _, stride in axes[first]]
    start = adapter.address(arrays[first])
    if long := [own[axis][1] for own in axes.values() if own[axis][0] > 1]:
        strides[axis] = long[0]
    elif len(present) > 1:
        # An axis of length 1 has no stride to speak of, so the gap must be one that leaves nothing out.
        gap = adapter.address(arrays[present[1]]) - start
        steps = {output.dtype.itemsize, *(abs(extent * stride) for extent, stride in axes[first] if extent > 1)}
        steps |= {abs(strides[axis]), *map(abs, adapter.owner_strides(arrays[first]))}
        strides[axis] = (
            gap if abs(gap) in steps and gap and (gap > 0 or adapter.has_negative_strides) else strides[axis]
        )

    length = 0
    for index, own in axes.items():
        for k, (extent, stride) in enumerate(own):
            if (k != axis and extent != output.shape[k]) or (extent > 1 and stride != strides[k]):
                raise NoView(f"input {index} has other extents or strides than input {first}")
        if adapter.address(arrays[index]) != start + length * strides[axis]:
            raise NoView(f"input {index} does not begin where the one before it ends")
        length += own[axis][0]
    view = Spec.of(output.shape, output.dtype, tuple(strides), output.device)
    if options.order != "K" and not _in_order(view, output):
        raise NoView(f"the inputs do not lie in order {options.order!r}")
    # A view is writable only if all of its parts are.
    model = next((index for index in present if not adapter.is_writable(arrays[index])), first)
    return adapter.view(arrays[model], view, start - adapter.address(arrays[model]))
