"""NumPy arrays, and whatever NumPy would turn into one."""

import functools
from typing import Any

import numpy as np

from catenate.adapters.numpy import NUMPY
from catenate.core import hooks, rules
from catenate.core.errors import Cause, Refusal, log_hand_over
from catenate.core.operands import Operands
from catenate.core.spec import Spec, Status
from catenate.ops.arrays import ArrayFamily
from catenate.ops.calls import SCALARS, JoinCall, SplitCall
from catenate.ops.families import join_again, split_again
from catenate.planning import layout
from catenate.planning.recipe import memory_order


def _is_foreign(array: Any) -> bool:
    """Whether its type has a say in what NumPy's functions return. A memory map has none."""
    return type(array) not in (np.ndarray, np.memmap) and hasattr(array, "__array_function__")


def _scalar(value: Any, *dtypes: Any) -> Any:
    return np.asarray(value, np.result_type(*dtypes, value) if all(dtype.kind in "biufc" for dtype in dtypes) else None)


hooks.SCALARS[np.ndarray] = functools.lru_cache(256, typed=True)(_scalar)


def as_arrays(call: JoinCall) -> list[Any]:
    """Where a call broadcasts, Python's scalars take the dtype of the arrays, as in NumPy's arithmetic."""
    arrays = [each if type(each) in SCALARS or isinstance(each, Spec) else np.asarray(each) for each in call.arrays]
    dtypes = {each.dtype for each in arrays if type(each) not in SCALARS} if call.options.broadcast else set()
    for index, each in enumerate(arrays):
        if type(each) in SCALARS:
            try:
                arrays[index] = _scalar(each, *dtypes)
            except OverflowError as error:
                raise ValueError(f"input {index} is {each}, which the other inputs' dtype cannot hold") from error
        elif call.arrays[index] is None and call.form <= rules.STACK:
            raise Refusal(Cause.SHAPE, f"input {index} is None, but must be an array")
    return arrays


class NumPyFamily(ArrayFamily):
    def spec(self, array: Any) -> Spec:
        return super().spec(array if isinstance(array, np.ndarray | Spec) else np.asarray(array))

    def validate(self, call: JoinCall) -> Status:
        return super().validate(call._replace(arrays=as_arrays(call)))

    def join(self, call: JoinCall) -> Any:
        kinds = {type(each): each for each in [*call.arrays, call.out]}
        if Spec in kinds:
            raise TypeError("a Spec has no data to join; use validate or plan")
        if any(map(_is_foreign, kinds.values())):
            return self.hand_over_join(call, "an array is of a subclass or overrides NumPy's functions")
        if call.form == rules.FLAT and kinds.keys() & SCALARS:
            return self.hand_over_join(call, "Python scalars have promotion rules of their own")
        if type(call.out) is np.memmap:
            join_again(call._replace(out=np.asarray(call.out)))
            return call.out
        if any(type(each) is not np.ndarray for each in call.arrays):
            self.connect(call)
            return join_again(call._replace(arrays=as_arrays(call)))
        return super().join(call)

    def hand_over_join(self, call: JoinCall, reason: object) -> Any:
        if call.options.own and not call.options.has_arithmetic and {type(x) for x in call.arrays} == {np.ndarray}:
            # NumPy has no padding, so it does only the casts that no kernel can, such as between string lengths.
            dtype = getattr(self.validate(call).output, "dtype", None)
            if any(x.dtype != dtype for x in call.arrays):
                log_hand_over(f"a cast for {call.name}", self.name, reason)
                return join_again(call._replace(arrays=[x.astype(dtype, copy=False) for x in call.arrays]))
        self.note_hand_over(call, reason)
        options, out = call.options, call.out
        keywords: dict[str, Any] = {} if call.form > rules.FLAT else {"axis": call.axis}
        keywords |= {name: value for name, value in options.changed.items() if name in ("dtype", "casting")}
        function = getattr(np, "concatenate" if call.name == "concat" else call.name)
        if out is None:
            result = function(call.arrays, **keywords)
            return result if options.order == "K" else self._reordered(result, call)
        if not isinstance(out, np.ndarray):
            return function(call.arrays, out=out, **keywords)
        # NumPy may fail half way, or read an input that it has overwritten.
        self.check_out(out, "out")
        out[...] = function(call.arrays, out=np.empty_like(out), **keywords)
        return out

    def _reordered(self, result: Any, call: JoinCall) -> Any:
        spec = layout.arranged(
            result.shape, result.dtype, "cpu", Operands(), memory_order(NUMPY, call.options, result.ndim)
        )
        axes = np.argsort([-stride for stride in spec.byte_strides], stable=True)
        return result.transpose(axes).copy().transpose(np.argsort(axes))

    def split(self, call: SplitCall) -> list[Any]:
        if _is_foreign(call.whole):
            return self.hand_over_split(call, "the array is of a subclass or overrides NumPy's functions")
        if type(call.whole) is not np.ndarray:
            self.connect(call)
            return split_again(call._replace(whole=np.asarray(call.whole)))
        return super().split(call)

    def hand_over_split(self, call: SplitCall, reason: object) -> list[Any]:
        self.note_hand_over(call, reason)
        specs, outs, requests = self.checked_outs(call)
        pieces = [
            None if request == "null" else call.whole[key].reshape(spec.shape).astype(spec.dtype, order="C")
            for key, spec, request in zip(call.keys([spec.shape for spec in specs]), specs, requests)
        ]
        for index, (out, request) in enumerate(zip(outs, requests)):
            if out is not None:
                out[...] = out + pieces[index] if request == "add" else pieces[index]
                pieces[index] = out
        return pieces

    def shape(self, array: Any) -> tuple[int, ...]:
        return tuple(np.shape(array))


FAMILY = NumPyFamily(NUMPY)
