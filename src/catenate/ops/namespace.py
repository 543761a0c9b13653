"""Joins and splits spelled with a library's own operators, for tracers, autograd and devices without a back end.

Everything here is plain Python over shapes, so that `torch.compile` and `jax.jit` can trace it.
"""

import math
from typing import Any

from catenate.core import rules
from catenate.core.errors import log_hand_over
from catenate.core.options import ANY_STRATEGY, DEFAULTS, per_input
from catenate.ops import namespace_options
from catenate.ops.calls import SCALARS, JoinCall, SplitCall
from catenate.ops.families import Family


def _check_gradient(call: SplitCall, shapes: list[tuple[int, ...]]) -> None:
    rooms, pad = tuple(call.whole.shape), call.options.pad
    axis = (call.axis or 0) % len(rooms)
    boxes = [(math.prod(shape),) if call.axis is None else shape for shape in shapes]
    for index, box in enumerate(boxes):
        others = [(extent, room) for k, (extent, room) in enumerate(zip(box, rooms)) if k != axis]
        if len(box) != len(rooms) or any(extent > room if pad else extent != room for extent, room in others):
            raise ValueError(f"input {index} has shape {shapes[index]}, but grad has shape {rooms}")
    taken = sum([box[axis] for box in boxes])
    if boxes and taken != rooms[axis]:
        raise ValueError(f"grad has extent {rooms[axis]} on axis {axis}, but the inputs take {taken}")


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
        if options is DEFAULTS and call.out is None and not isinstance(arrays[0], SCALARS):
            return self.join_plainly(self.namespace(arrays[0]), call, arrays)
        present = [array for array in arrays if not isinstance(array, SCALARS)]
        xp = self.namespace(present[0])
        if options.broadcast:
            arrays = namespace_options.broadcast(self, xp, call, present)
        if options.own or options.dtype is not None or options.casting != "same_kind" or call.out is not None:
            arrays = namespace_options.converted(self, xp, call, arrays)
        if options.pad is not None:
            arrays = namespace_options.padded(self, xp, call, arrays)
        result = self.join_plainly(xp, call, arrays)
        if call.out is not None:
            return self.assign(call.out, result)
        return result if options.order == "K" else self.reorder(result, options.order)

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

    def views(self, call: SplitCall, shapes: list[tuple[int, ...]]) -> list[Any]:
        if call.inputs is not None:
            _check_gradient(call, shapes)
        xp = self.namespace(call.whole)
        views = [call.whole[key] for key in call.keys(shapes)]
        return [xp.reshape(view, shape) for view, shape in zip(views, shapes)] if call.axis is None else views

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
