"""The options of a join, spelled with a library's own operators. Each function returns the inputs, changed."""

from typing import TYPE_CHECKING, Any

from catenate.core import rules
from catenate.core.options import per_input
from catenate.core.transforms import ELEMENTS, Element, Transform, arithmetic
from catenate.ops.calls import SCALARS, JoinCall
from catenate.planning.recipe import check_factors, padded_axes

if TYPE_CHECKING:
    from catenate.ops.namespace import NamespaceFamily


def _element(family: "NamespaceFamily", dtype: Any) -> Element:
    if family.dtype_name(dtype) not in ELEMENTS:
        raise TypeError(f"arithmetic cannot be done on dtype {dtype}")
    return ELEMENTS[family.dtype_name(dtype)]


def converted(family: "NamespaceFamily", xp: Any, call: JoinCall, arrays: list[Any]) -> list[Any]:
    options = call.options
    if call.out is not None and options.dtype is not None:
        raise TypeError("out and dtype cannot both be given")
    chosen = call.out.dtype if call.out is not None else options.dtype
    dtype = family.promote(xp, arrays) if chosen is None else family.dtype(xp, chosen)
    for index, array in enumerate(arrays):
        if not family.can_cast(xp, array.dtype, dtype, options.casting_in_force):
            message = f"input {index} has dtype {array.dtype}, which cannot be cast to {dtype}"
            raise TypeError(f"{message} under the rule {options.casting!r}")
    if options.transforms:
        raise TypeError(f"{family.reason}, so the engine cannot do this arithmetic")
    if not options.has_arithmetic:
        return [family.astype(xp, array, dtype) for array in arrays]
    target = _element(family, dtype)
    if chosen is None and target.is_integer:
        check_factors([array.dtype for array in arrays], dtype, options)
    low, high = options.clip or (None, None)
    scales, shifts = (
        per_input(options.scales, "scales", len(arrays)),
        per_input(options.shifts, "shifts", len(arrays)),
    )
    return [
        family.astype(
            xp, _apply(family, xp, arithmetic(_element(family, x.dtype), target, scale, shift, low, high), x), dtype
        )
        for x, scale, shift in zip(arrays, scales, shifts)
    ]


def _apply(family: "NamespaceFamily", xp: Any, transform: Transform, x: Any) -> Any:
    _, target, work, steps, _ = transform.conversion
    assert work is not None
    if work.size > 8 or (target.is_integer and target.size == 8 and not work.is_integer):
        raise TypeError(f"{family.reason}, and {family.name} cannot do this arithmetic on 64-bit integers exactly")
    x = family.astype(xp, x, family.dtype(xp, f"complex{16 * work.size}" if target.kind == "complex" else str(work)))
    for step, constant in zip(steps, transform.constants):
        if step in ("at_least", "at_most"):
            # Unlike `clip`, this gives no gradient at the bound itself, as ReLU and the engine do.
            x = xp.where(x <= constant if step == "at_least" else x >= constant, xp.full_like(x, constant), x)
        else:
            x = x * constant if step == "multiply" else x + constant
    if target.is_integer and not work.is_integer:
        x = xp.round(xp.clip(xp.where(xp.isnan(x), xp.zeros_like(x), x), min=target.range[0], max=target.range[1]))
    return x


def _axes(call: JoinCall, rank: int) -> tuple[int, list[int]]:
    """The joined axis of the result, and for each axis of an input its place in the result."""
    added = call.form == rules.STACK
    if call.axis is None or not -rank - added <= call.axis < rank + added:
        raise ValueError(f"axis is {call.axis}, but the result has {rank + added} axes")
    axis = call.axis % (rank + added)
    return axis, [k + (added and k >= axis) for k in range(rank)]


def broadcast(family: "NamespaceFamily", xp: Any, call: JoinCall, present: list[Any]) -> list[Any]:
    rank = max(max(array.ndim for array in present), int(call.form != rules.STACK))
    axis, places = _axes(call, rank)
    shape = [1] * rank
    for array in present:
        if array.ndim not in (0, rank):
            raise ValueError(f"an input has shape {tuple(array.shape)}, but others have {rank} axes")
        for k, extent in enumerate(array.shape):
            shape[k] = shape[k] if extent == 1 else extent
    result = []
    for array in call.arrays:
        if isinstance(array, SCALARS):
            array = family.full(xp, (), 0, present[0]) + array
        own = [(array.shape[k] if array.ndim else 1) if places[k] == axis else shape[k] for k in range(rank)]
        result.append(xp.broadcast_to(array, tuple(own)))
    return result


def padded(family: "NamespaceFamily", xp: Any, call: JoinCall, arrays: list[Any]) -> list[Any]:
    pad, rank = call.options.pad, arrays[0].ndim
    axis, places = _axes(call, rank)
    mask = padded_axes(pad, call.form, rank + (call.form == rules.STACK), axis)
    element = ELEMENTS.get(family.dtype_name(arrays[0].dtype))
    if (
        element
        and element.is_integer
        and not (element.range[0] <= pad.value <= element.range[1] and pad.value % 1 == 0)
    ):
        raise ValueError(f"pad is {pad.value!r}, which dtype {arrays[0].dtype} cannot hold")
    arrays = list(arrays)
    for k in [k for k in range(rank) if mask >> places[k] & 1]:
        longest = max(array.shape[k] for array in arrays)
        for index, array in enumerate(arrays):
            margin = [
                *array.shape[:k],
                longest + -longest % pad.multiple_of - array.shape[k],
                *array.shape[k + 1 :],
            ]
            parts = [array, family.full(xp, margin, pad.value, array)]
            arrays[index] = xp.concat(parts if pad.side == "end" else parts[::-1], axis=k)
    return arrays
