"""Neighbours in one buffer, seen as one view."""

from collections.abc import Sequence
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import rules, views
from catenate.core.operands import Operands
from catenate.core.options import Options
from catenate.core.spec import Spec
from catenate.planning.layout import DATA, Layout

_REASONS = {
    views.NOT_A_VECTOR: "is not C-contiguous, so it cannot be seen as a vector",
    views.OTHER_STRIDES: "has other extents or strides than the inputs beside it",
    views.NOT_ADJACENT: "does not begin where the one before it ends",
}


class NoView(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"copy is False, but {reason}")


def _in_order(view: Spec, wanted: Spec) -> bool:
    strides = zip(view.shape, view.byte_strides, wanted.byte_strides)
    return all(own == other for extent, own, other in strides if extent > 1)


def _strides(adapter: Adapter, arrays: Sequence[Any], present: list[int], layout: Layout) -> tuple[int, ...]:
    """Those of the view. The layout may be in other threads' use, so the rules get copies."""
    table, seam = layout.joint.table.copy(), rules.Seam.from_buffer_copy(layout.joint.seam)
    view = layout.output.as_operand()
    start = adapter.address(arrays[present[0]])
    table[present, DATA] = [adapter.address(arrays[index]) - start for index in present]
    verdict = views.fit_view(Operands(table.ctypes.data, len(table), layout.joint.pieces.capacity), seam, view)
    if verdict in _REASONS:
        raise NoView(f"input {seam.culprit} {_REASONS[verdict]}")
    step = view.axes[seam.axis].stride
    is_odd = verdict == views.ODD_GAP and abs(step) not in map(abs, adapter.owner_strides(arrays[present[0]]))
    if is_odd or (step < 0 and not adapter.has_negative_strides):
        raise NoView(f"input {present[1]} {_REASONS[views.NOT_ADJACENT]}")
    return tuple(axis.stride for axis in view.axes[: view.rank])


def joined_view(adapter: Adapter, arrays: Sequence[Any], layout: Layout, options: Options) -> Any:
    """The view whose elements are exactly those of `arrays`, or a NoView that says why there is none."""
    output = layout.output
    if options.has_arithmetic:
        raise NoView("scales, shifts and clip make new values")
    if not adapter.is_plain_data(output.dtype) and output.dtype.kind != "O":
        raise NoView(f"dtype {output.dtype} has no views")
    present = [index for index, spec in enumerate(layout.inputs) if 0 not in spec.shape] or [0]
    first = arrays[present[0]]
    for index in present:
        if layout.inputs[index].dtype != output.dtype:
            raise NoView(f"input {index} has dtype {layout.inputs[index].dtype}, and the result {output.dtype}")
        if adapter.owner(arrays[index]) is not adapter.owner(first):
            raise NoView(f"input {index} lies in another buffer than input {present[0]}")
    view = Spec.of(output.shape, output.dtype, _strides(adapter, arrays, present, layout), output.device)
    if options.order != "K" and not _in_order(view, output):
        raise NoView(f"the inputs do not lie in order {options.order!r}")
    # A view is writable only if all of its parts are.
    model = next((arrays[index] for index in present if not adapter.is_writable(arrays[index])), first)
    return adapter.view(model, view, adapter.address(first) - adapter.address(model))
