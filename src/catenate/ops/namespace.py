"""Joins and splits spelled with a library's own operators, for tracers, autograd and devices without a back end.

Everything here is plain Python over shapes, so that `torch.compile` and `jax.jit` can trace it.
"""

import itertools
import math
from typing import Any

from catenate.core import rules
from catenate.core.errors import log_hand_over
from catenate.core.options import ANY_STRATEGY, per_input
from catenate.core.transforms import ELEMENTS, Element, Transform, arithmetic
from catenate.ops.calls import SCALARS, JoinCall, SplitCall
from catenate.ops.families import Family
from catenate.planning.recipe import check_factors, padded_axes


class NamespaceFamily(Family):
    """Calls the functions of the Array API standard. Subclasses say where their library differs from it."""

    name = "Array API"
    reason = "the engine does not read this kind of array"

    def namespace(self, array: Any) -> Any:
        return array.__array_namespace__()

    def dtype(self, xp: Any, value: Any) -> Any:
        return getattr(xp, value) if isinstance(value, str) else value

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype).rpartition(".")[2]

    def astype(self, xp: Any, array: Any, dtype: Any) -> Any:
        return xp.astype(array, dtype, copy=False)

    def promote(self, xp: Any, arrays: list[Any]) -> Any:
        return xp.result_type(*arrays)

    def full(self, xp: Any, shape: Any, value: Any, like: Any) -> Any:
        return xp.full(tuple(shape), value, dtype=like.dtype, device=getattr(like, "device", None))

    def own_copy(self, xp: Any, view: Any, like: Any = None) -> Any:
        """A piece that shares no memory with the whole, laid out as `like` is where the library has layouts."""
        return xp.asarray(view, copy=True)

    def reorder(self, result: Any, order: str) -> Any:
        if order != "C":
            raise TypeError(f"order is {order!r}, but {self.name} arrays have no memory order to choose")
        return result

    def assign(self, out: Any, values: Any) -> Any:
        if tuple(out.shape) != tuple(values.shape):
            raise ValueError(f"out has shape {tuple(out.shape)}, but must have shape {tuple(values.shape)}")
        out[...] = values
        return out

    def join_plainly(self, xp: Any, call: JoinCall, arrays: list[Any]) -> Any:
        if call.form == rules.FLAT:
            return xp.concat([xp.reshape(array, (-1,)) for array in arrays], axis=0)
        if call.form <= rules.STACK:
            return (xp.stack if call.form == rules.STACK else xp.concat)(arrays, axis=call.axis)
        if not hasattr(xp, call.name):
            raise TypeError(f"{self.name} arrays are joined by their own library, which has no {call.name}")
        return getattr(xp, call.name)(arrays)

    def note(self, call: JoinCall | SplitCall) -> None:
        if call.strategy != ANY_STRATEGY or call.options.copy is False:
            wanted = "copy=False" if call.options.copy is False else "a plan's choices"
            raise ValueError(f"{self.reason}, so {self.name} must do this itself, and cannot keep to {wanted}")
        self.log(call.name)

    def log(self, operation: str) -> None:
        log_hand_over(operation, self.name, self.reason)

    def join(self, call: JoinCall) -> Any:
        self.note(call)
        options, arrays = call.options, call.arrays
        present = [array for array in arrays if not isinstance(array, SCALARS)]
        xp = self.namespace(present[0])
        if options.broadcast:
            arrays = self._broadcast(xp, call, present)
        if options.own or options.dtype is not None or options.casting != "same_kind" or call.out is not None:
            arrays = self._converted(xp, call, arrays)
        if options.pad is not None:
            arrays = self._padded(xp, call, arrays)
        result = self.join_plainly(xp, call, arrays)
        if call.out is not None:
            return self.assign(call.out, result)
        return result if options.order == "K" else self.reorder(result, options.order)

    def _element(self, dtype: Any) -> Element:
        if self.dtype_name(dtype) not in ELEMENTS:
            raise TypeError(f"arithmetic cannot be done on dtype {dtype}")
        return ELEMENTS[self.dtype_name(dtype)]

    def can_cast(self, xp: Any, source: Any, target: Any, casting: str) -> bool:
        if source == target or casting in ("unsafe", "no", "equiv"):
            return bool(source == target or casting == "unsafe")
        if casting == "safe":
            return bool(xp.can_cast(source, target))
        kinds = ["bool", "int", "float", "complex"]
        ranks = [
            max(i for i, kind in enumerate(kinds) if kind in self.dtype_name(d) or i == 0) for d in (source, target)
        ]
        return ranks[0] <= ranks[1]

    def _converted(self, xp: Any, call: JoinCall, arrays: list[Any]) -> list[Any]:
        options = call.options
        if call.out is not None and options.dtype is not None:
            raise TypeError("out and dtype cannot both be given")
        chosen = call.out.dtype if call.out is not None else options.dtype
        dtype = self.promote(xp, arrays) if chosen is None else self.dtype(xp, chosen)
        for index, array in enumerate(arrays):
            if not self.can_cast(xp, array.dtype, dtype, options.casting_in_force):
                message = f"input {index} has dtype {array.dtype}, which cannot be cast to {dtype}"
                raise TypeError(f"{message} under the rule {options.casting!r}")
        if options.transforms:
            raise TypeError(f"{self.reason}, so the engine cannot do this arithmetic")
        if not options.has_arithmetic:
            return [self.astype(xp, array, dtype) for array in arrays]
        target = self._element(dtype)
        if chosen is None and target.is_integer:
            check_factors([array.dtype for array in arrays], dtype, options)
        low, high = options.clip or (None, None)
        scales, shifts = (
            per_input(options.scales, "scales", len(arrays)),
            per_input(options.shifts, "shifts", len(arrays)),
        )
        return [
            self.astype(
                xp, self._apply(xp, arithmetic(self._element(x.dtype), target, scale, shift, low, high), x), dtype
            )
            for x, scale, shift in zip(arrays, scales, shifts)
        ]

    def _apply(self, xp: Any, transform: Transform, x: Any) -> Any:
        _, target, work, steps, _ = transform.conversion
        assert work is not None
        if work.size > 8 or (target.is_integer and target.size == 8 and not work.is_integer):
            raise TypeError(f"{self.reason}, and {self.name} cannot do this arithmetic on 64-bit integers exactly")
        x = self.astype(xp, x, self.dtype(xp, f"complex{16 * work.size}" if target.kind == "complex" else str(work)))
        for step, constant in zip(steps, transform.constants):
            if step in ("at_least", "at_most"):
                # Unlike `clip`, this gives no gradient at the bound itself, as ReLU and the engine do.
                x = xp.where(x <= constant if step == "at_least" else x >= constant, xp.full_like(x, constant), x)
            else:
                x = x * constant if step == "multiply" else x + constant
        if target.is_integer and not work.is_integer:
            x = xp.round(xp.clip(xp.where(xp.isnan(x), xp.zeros_like(x), x), min=target.range[0], max=target.range[1]))
        return x

    def _axes(self, call: JoinCall, rank: int) -> tuple[int, list[int]]:
        """The joined axis of the result, and for each axis of an input its place in the result."""
        added = call.form == rules.STACK
        if call.axis is None or not -rank - added <= call.axis < rank + added:
            raise ValueError(f"axis is {call.axis}, but the result has {rank + added} axes")
        axis = call.axis % (rank + added)
        return axis, [k + (added and k >= axis) for k in range(rank)]

    def _broadcast(self, xp: Any, call: JoinCall, present: list[Any]) -> list[Any]:
        rank = max(max(array.ndim for array in present), int(call.form != rules.STACK))
        axis, places = self._axes(call, rank)
        shape = [1] * rank
        for array in present:
            if array.ndim not in (0, rank):
                raise ValueError(f"an input has shape {tuple(array.shape)}, but others have {rank} axes")
            for k, extent in enumerate(array.shape):
                shape[k] = shape[k] if extent == 1 else extent
        result = []
        for array in call.arrays:
            if isinstance(array, SCALARS):
                array = self.full(xp, (), 0, present[0]) + array
            own = [(array.shape[k] if array.ndim else 1) if places[k] == axis else shape[k] for k in range(rank)]
            result.append(xp.broadcast_to(array, tuple(own)))
        return result

    def _padded(self, xp: Any, call: JoinCall, arrays: list[Any]) -> list[Any]:
        pad, rank = call.options.pad, arrays[0].ndim
        axis, places = self._axes(call, rank)
        mask = padded_axes(pad, call.form, rank + (call.form == rules.STACK), axis)
        element = ELEMENTS.get(self.dtype_name(arrays[0].dtype))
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
                parts = [array, self.full(xp, margin, pad.value, array)]
                arrays[index] = xp.concat(parts if pad.side == "end" else parts[::-1], axis=k)
        return arrays

    def views(self, call: SplitCall, shapes: list[tuple[int, ...]]) -> list[Any]:
        """The part of the whole that belongs to each piece, without its padding."""
        whole, xp, pad = call.whole, self.namespace(call.whole), call.options.pad
        axis = (call.axis or 0) % whole.ndim
        if call.form == rules.UNSTACK:
            shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes]
        boxes = [(math.prod(shape),) if call.axis is None else shape for shape in shapes]
        for index, box in enumerate(boxes):
            if len(box) != whole.ndim or any(
                k != axis and (extent > room if pad else extent != room)
                for k, (extent, room) in enumerate(zip(box, whole.shape))
            ):
                raise ValueError(f"input {index} has shape {shapes[index]}, but grad has shape {tuple(whole.shape)}")
        ends = list(itertools.accumulate([box[axis] for box in boxes]))
        if ends and ends[-1] != whole.shape[axis]:
            raise ValueError(f"grad has extent {whole.shape[axis]} on axis {axis}, but the inputs take {ends[-1]}")
        views = []
        for box, shape, end in zip(boxes, shapes, ends):
            at_start = pad is not None and pad.side == "start"
            key = [
                slice(room - extent, room) if at_start else slice(0, extent) for extent, room in zip(box, whole.shape)
            ]
            key[axis] = slice(end - box[axis], end)
            final = shape[:axis] + shape[axis + 1 :] if call.form == rules.UNSTACK else shape
            views.append(xp.reshape(whole[tuple(key)], final))
        return views

    def split(self, call: SplitCall) -> list[Any]:
        self.note(call)
        xp, shape = self.namespace(call.whole), tuple(call.whole.shape)
        if call.inputs is not None:
            shapes = [tuple(each.shape) for each in call.inputs]
        else:
            assert call.axis is not None
            before, after = shape[: call.axis], shape[call.axis + 1 :]
            cut = call.lengths is not None
            shapes = [(*before, n, *after) for n in call.lengths or ()] if cut else [before + after] * shape[call.axis]
        count = len(shapes)
        outs = [None] * count if call.out is None else per_input(tuple(call.out), "out", count)
        requests, scales = per_input(call.requests, "req", count), per_input(call.options.scales, "scales", count)
        pieces: list[Any] = []
        for index, view in enumerate(self.views(call, shapes)):
            like, out = None if call.inputs is None else call.inputs[index], outs[index]
            if out is None and requests[index] == "add":
                raise ValueError(f"req is 'add' for input {index}, but out holds no array to add to")
            if out is not None and tuple(out.shape) != shapes[index]:
                raise ValueError(f"out[{index}] has shape {tuple(out.shape)}, but the piece has shape {shapes[index]}")
            if requests[index] == "null" or (out is None and call.out is not None and like is None):
                pieces.append(None)
                continue
            view = view if scales[index] is None else view * scales[index]
            if like is not None and (
                "float" in self.dtype_name(like.dtype) or "complex" in self.dtype_name(like.dtype)
            ):
                view = self.astype(xp, view, self.dtype(xp, self.dtype_name(like.dtype)))
            elif call.dtype is not None:
                view = self.astype(xp, view, self.dtype(xp, call.dtype))
            pieces.append(self.own_copy(xp, view, like))
        return [
            piece if out is None or piece is None else self.assign(out, out + piece if request == "add" else piece)
            for piece, out, request in zip(pieces, outs, requests)
        ]


FAMILY = NamespaceFamily()
